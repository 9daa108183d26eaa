//! Learned selection against plain matchmaking.

use crate::{json, number, run, text};

#[test]
fn the_default_ends_a_sweep_much_sooner_than_plain_matchmaking_and_wastes_few_attempts() {
    let policies = json("selection --tasks 200 --seeds 2");
    let figure = |policy: &str, name: &str| number(&policies[policy][name]);
    assert!(figure("default", "makespan_s") <= 0.7 * figure("trs", "makespan_s"), "{policies}");
    assert!(figure("default", "success_rate") >= 0.93, "{policies}");
    assert!(figure("trs", "success_rate") < 0.86, "{policies}");
}

#[test]
fn a_flow_on_a_changing_grid_gives_the_same_bytes_for_the_same_seed() {
    let arguments = "selection --tasks 30 --seeds 1 --flow --swap --free-slots";
    assert_eq!(text(arguments), text(arguments));
    assert_eq!(run("selection --scenario 7").status.code(), Some(2));
}

#[test]
fn a_script_is_measured_beside_the_strategies_unless_it_fails() {
    let directory = tempfile::tempdir().unwrap();
    let with = |body: &str| {
        let file = directory.path().join("rank.rhai");
        std::fs::write(&file, format!("fn rank(site, task, learned) {{ {body} }}")).unwrap();
        format!("selection --tasks 40 --seeds 1 --policy {}", file.display())
    };
    let perverse = json(&with("-learned.fitness"));
    let makespan = |policy: &str| number(&perverse[policy]["makespan_s"]);
    assert!(makespan("script") > makespan("default"), "{perverse}");
    let failed = run(&with("site.coers"));
    assert_eq!(failed.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&failed.stderr).contains("coers"));
}
