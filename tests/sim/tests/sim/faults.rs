//! `faults`.

use serde_json::Value;

use crate::{json, run};

/// Tries seeds until the planted bug breaks this promise, and returns the report of that. No seed
/// is fixed here, as any change to the state machines changes what each seed does.
#[track_caller]
fn caught(plant: &str, promise: &str) -> Value {
    for first in (1..400).step_by(4) {
        let output = run(&format!("faults --seeds 4 --seed {first} --plant {plant} --json"));
        let summary: Value = serde_json::from_slice(&output.stdout).unwrap();
        let breaches = summary["breaches"].as_array().unwrap();
        assert_eq!(output.status.code(), Some(i32::from(!breaches.is_empty())));
        if let Some(breach) = breaches.iter().find(|breach| breach["promise"] == promise) {
            return breach.clone();
        }
    }
    panic!("{plant} never broke {promise}");
}

#[test]
fn the_promises_hold_through_every_kind_of_fault() {
    let summary = json("faults --seeds 30");
    assert_eq!(summary["broken"], 0);
    // One seed in about twenty has these, which is too few to count on here.
    let rare = ["older_attempt_won", "stopped_for_rival"];
    for counts in ["faults", "outcomes"] {
        for (what, count) in summary[counts].as_object().unwrap() {
            assert!(count != 0 || rare.contains(&what.as_str()), "no seed saw {what}");
        }
    }
}

#[test]
fn a_commit_reported_before_it_is_durable_loses_an_acknowledged_job() {
    caught("early-commit", "job-kept");
}

#[test]
fn stamps_that_fence_nothing_let_a_repeated_grant_launch_twice() {
    caught("fresh-stamps", "launched-once");
}

#[test]
fn an_inventory_that_hides_a_start_lets_an_at_most_once_task_start_twice() {
    caught("short-inventory", "at-most-once");
}

#[test]
fn votes_that_count_twice_make_two_homes_in_one_epoch() {
    // With this bug, a healed community may hold elections for hours.
    caught("stolen-votes --no-healing", "one-home");
}

#[test]
fn a_checkpoint_that_counts_before_it_has_arrived_is_not_there_when_needed() {
    caught("early-checkpoint", "checkpoint-kept");
}

#[test]
fn a_broken_promise_is_reported_with_a_command_that_breaks_it_again() {
    let breach = caught("short-inventory", "not-oversubscribed");
    let [rerun, says, how] = ["rerun", "says", "how"].map(|key| breach[key].as_str().unwrap());
    let again = run(&format!("{} --story", rerun.strip_prefix("smartgrid-sim").unwrap()));
    let [stdout, stderr] = [again.stdout, again.stderr].map(|it| String::from_utf8(it).unwrap());
    assert_eq!(again.status.code(), Some(1));
    assert!(stdout.contains(&format!("seed {}: {how}", breach["seed"])), "{stdout}");
    assert!([says, rerun, "goes down: Kill"].iter().all(|it| stderr.contains(it)), "{stderr}");
}
