//! `overlay`.

use std::collections::BTreeMap;
use std::fs;

use serde_json::{Value, json};

use crate::{fifty, json, number, text};

#[track_caller]
fn assert_small_world(found: &Value) {
    let figure = |name: &str| number(&found[name]);
    assert!(figure("diameter") <= 6.0 && figure("bridges") == 0.0, "{found}");
    assert!(figure("min_degree") >= 4.0 && figure("max_degree") <= 8.0, "{found}");
    assert!(figure("edges") <= 3.3 * figure("running"), "{found}");
}

#[test]
fn ants_shorten_a_path_and_never_split_it() {
    let found = json("overlay --topology path --nodes 150 --rounds 50");
    assert_small_world(&found);
    assert!(found["connected_throughout"] == true && found["formed_in_round"] == 1, "{found}");
    assert!(number(&found["target_held_from_round"]) > 1.0, "{found}");
}

#[test]
fn the_papers_graphs_stay_connected_with_the_papers_d() {
    for topology in ["grid", "hypercube", "lan"] {
        let found = json(&format!("overlay --topology {topology} --nodes 64 --d 6 --rounds 30"));
        assert_eq!(found["connected_throughout"], true, "{found}");
        assert!(number(&found["diameter"]) <= 11.0 && found["bridges"] == 0, "{found}");
    }
}

#[test]
fn fifty_nodes_that_join_through_one_make_no_hub_of_it() {
    let nodes = fifty::NODES;
    let found = json(&format!("overlay --topology star --nodes {nodes} --rounds 40 --latency 1-2"));
    let figure = |name: &str| number(&found[name]) as usize;
    for degree in ["min_degree", "max_degree", "bootstrap_degree"] {
        assert!(fifty::DEGREE.contains(&figure(degree)), "{found}");
    }
    assert!(fifty::DIAMETER.contains(&figure("diameter")), "{found}");
    assert!(fifty::EDGES.contains(&figure("edges")), "{found}");
}

#[test]
fn links_stop_changing_and_upkeep_falls() {
    let after =
        |rounds: u32| json(&format!("overlay --topology path --nodes 60 --rounds {rounds}"));
    let (young, old) = (after(20), after(300));
    for figure in ["link_changes", "bytes_per_node_and_round"] {
        assert!(number(&old[figure]) < number(&young[figure]), "{young} {old}");
    }
}

#[test]
fn the_survivors_of_a_mass_failure_link_up_again() {
    let found = json("overlay --topology grid --nodes 100 --rounds 120 --at 30 --kill 0.8");
    assert!(found["running"] == 20 && found["connected_throughout"] == false, "{found}");
    assert_small_world(&found);
    let since = |what: &str| number(&found["fault"][what]);
    assert!(since("rounds_from_detection") < since("rounds_from_fault"), "{found}");
    assert!(since("rounds_from_detection") <= 15.0, "{found}");
}

#[test]
fn nodes_that_leave_cleanly_are_missed_at_once() {
    let found = json("overlay --topology grid --nodes 40 --rounds 20 --leave 0.5");
    assert!(found["running"] == 20 && found["fault"]["detected_in_round"] == 11, "{found}");
    assert!(number(&found["fault"]["rounds_from_fault"]) <= 2.0, "{found}");
}

#[test]
fn a_partition_heals() {
    let found = json("overlay --topology grid --nodes 36 --rounds 80 --at 10 --partition 30");
    assert!(found["connected"] == true && found["connected_throughout"] == false, "{found}");
    assert!(number(&found["fault"]["rounds_from_fault"]) <= 30.0, "{found}");
}

#[test]
fn nodes_that_hear_nothing_are_reported_as_never_connected() {
    let found = json("overlay --topology path --nodes 5 --rounds 5 --loss 1");
    let figures = ["connected", "connected_throughout", "diameter", "edges"].map(|it| &found[it]);
    assert_eq!(json!(figures), json!([false, false, null, 0]));
}

#[test]
fn the_files_show_the_overlay_that_the_summary_tells_of() {
    let directory = tempfile::tempdir().unwrap();
    let [edges, plot] = ["edges", "plot.svg"].map(|name| directory.path().join(name));
    let files = format!("--edges {} --plot {}", edges.display(), plot.display());
    let found = json(&format!("overlay --topology lan --nodes 30 --rounds 30 --kill 0.2 {files}"));

    let mut degrees = BTreeMap::<u32, u32>::new();
    for line in fs::read_to_string(edges).unwrap().lines() {
        let (a, b) = line.split_once(' ').unwrap();
        [a, b].iter().for_each(|end| *degrees.entry(end.parse().unwrap()).or_default() += 1);
    }
    assert_eq!(degrees.len(), 24);
    assert_eq!(found["edges"], degrees.values().sum::<u32>() / 2);
    assert_eq!(found["max_degree"], *degrees.values().max().unwrap());
    assert!(fs::read_to_string(&plot).unwrap().contains("Lan of 30 nodes"));

    let alone = text(&format!("overlay --topology grid --nodes 1 --rounds 1 {files}"));
    assert!(alone.contains("throughout, from round 1"), "{alone}");
}
