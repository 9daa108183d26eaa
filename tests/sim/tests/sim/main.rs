//! Small seeded experiments, run through the built simulator as a user would.

mod ant;
mod discovery;
mod faults;
mod fifty;
mod lending;
mod overlay;
mod priority;
mod selection;
mod trace;

use std::process::{Command, Output};

use serde_json::Value;

fn run(arguments: &str) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_smartgrid-sim"));
    command.args(arguments.split_whitespace()).output().unwrap()
}

#[track_caller]
fn text(arguments: &str) -> String {
    let Output { status, stdout, stderr } = run(arguments);
    assert!(status.success(), "{}", String::from_utf8_lossy(&stderr));
    String::from_utf8(stdout).unwrap()
}

#[track_caller]
fn json(arguments: &str) -> Value {
    serde_json::from_str(&text(&format!("{arguments} --json"))).unwrap()
}

#[track_caller]
fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}

#[test]
fn the_same_seed_gives_the_same_bytes_and_another_does_not() {
    for experiment in [
        "overlay --topology grid --nodes 16 --rounds 30 --kill 0.3 --loss 0.02 --churn 0.01",
        "discovery --nodes 12 --matching 0.1 --queries 200 --cold-queries 1 --churn 0.02",
        "faults --seeds 3",
        "priority",
    ] {
        let with = |seed: u8| text(&format!("{experiment} --json --seed {seed}"));
        let first = with(1);
        assert_eq!(first, with(1));
        assert_ne!(first, with(2));
    }
}

#[test]
fn a_bad_option_is_named_and_nothing_runs() {
    let small = "overlay --topology path --nodes 10 --rounds 10";
    for (arguments, says) in [
        ("overlay --topology ring --nodes 10 --rounds 10", "hypercube"),
        ("overlay --topology path --nodes 0 --rounds 10", "--nodes"),
        ("overlay --topology path --nodes 10 --rounds 0", "--rounds"),
        (&format!("{small} --d 1"), "--d"),
        (&format!("{small} --kill 30"), "from 0 to 1"),
        (&format!("{small} --kill 1"), "would leave none"),
        (&format!("{small} --kill 0.1 --leave 0.1"), "cannot be used with"),
        (&format!("{small} --at 3"), "--kill"),
        (&format!("{small} --partition 5"), "after round 10"),
        (&format!("{small} --edges /"), "cannot write /"),
        ("discovery --nodes 1 --matching 0.5", "--nodes"),
        ("discovery --nodes 10 --matching 0", "above 0"),
        ("priority --plot /", "cannot write /"),
        ("priority --loss 0.1", "no network"),
        ("faults --seeds 0", "--seeds"),
        ("faults --seeds 1 --plant weeds", "early-commit"),
        ("faults --seeds 1 --loss 0.1", "draws its own"),
        ("faults --seeds 2 --story", "--seeds 1"),
        ("faults --seeds 2 --seed 18446744073709551615", "lower --seed"),
    ] {
        let Output { status, stdout, stderr } = run(arguments);
        let stderr = String::from_utf8(stderr).unwrap();
        assert_eq!((status.code(), stdout.len()), (Some(2), 0), "{arguments}");
        assert!(stderr.contains(says), "{arguments}: {stderr}");
    }
}
