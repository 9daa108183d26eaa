//! Requests that would take far more memory than their length.

use serde_json::json;

use super::http::{Caller, serving};
use crate::harness::Lab;

/// A job's body, with so many copies of an item in the place of `ITEMS`.
fn body(steps: &str, item: &str, count: usize) -> String {
    let items = format!("{item},").repeat(count);
    format!(r#"{{"job":{{"steps":[{}]}}}}"#, steps.replace("ITEMS", items.trim_end_matches(',')))
}

#[test]
fn they_are_refused_at_a_limit_by_a_node_with_little_memory() {
    let lab = Lab::new().through(["prlimit", "--data=805306368"].map(String::from).into());
    let home = serving(&lab, 1);
    let user = Caller::user(&home, "ada");
    let arguments = r#"{"body":{"run":{"executable":"a","arguments":[ITEMS]}}}"#;
    let many_arguments = body(arguments, r#""""#, 100_000);
    let full_step = &many_arguments[r#"{"job":{"steps":["#.len()..many_arguments.len() - 3];
    let ranges = r#"{"sweep":{"array":"ITEMS"}}"#;
    for (request, limit) in [
        (body("ITEMS", "{}", 12_000_000), "over 10000 steps"),
        (body(arguments, r#""""#, 12_000_000), "items in one list"),
        (body("ITEMS", full_step, 120), "of memory"),
        (body(ranges, "1-2", 10_000_000), "a text of over 4M"),
        (body("ITEMS", r#"{"sweep":{"array":"0-199990:2,1"}}"#, 10_000), "of memory"),
        (body(r#"{"sweep":{"for_each":[ITEMS]}}"#, "[]", 12_000_000), "items in one list"),
        (body(r#"{"ITEMS":1}"#, "k", 60_000_000), "a text of over 4M"),
    ] {
        user.send("POST", "/jobs", request.as_bytes()).refuses(413, limit);
    }
    for (request, cause) in [
        (
            body(r#"{"body":{"run":{"executable":"a"}},"sweep":{"for_each":[ITEMS]}}"#, "[]", 9),
            "one axis",
        ),
        (
            body(r#"{"body":{"run":{"executable":"a"}},"picks":[ITEMS]}"#, r#""a""#, 20_000),
            "to pick",
        ),
    ] {
        user.send("POST", "/jobs", request.as_bytes()).refuses(400, cause);
    }
    assert_eq!(user.get("/jobs").ok(), json!([]));
    home.wait(&user.submit("small", "true"));
}

#[test]
fn a_job_file_whose_steps_multiply_its_defaults_is_refused_by_a_node_with_little_memory() {
    let lab = Lab::new().through(["prlimit", "--data=805306368"].map(String::from).into());
    let home = serving(&lab, 1);
    let user = Caller::user(&home, "ada");
    let env = (0..9).map(|at| format!("env.v{at} = '{}'\n", "x".repeat(100_000)));
    let steps = (0..9000).map(|at| format!("steps.s{at}.command = ['true']\n"));
    let blob = user.send("POST", "/files", String::from_iter(env.chain(steps)).as_bytes()).ok();
    let file =
        json!({ "path": "job.toml", "kind": { "file": { "blob": blob, "executable": false } } });
    for route in ["/job-files/check", "/job-files"] {
        user.post(route, json!({ "path": "job.toml", "files": [file] }))
            .refuses(400, "expands past the limit");
    }
    home.wait(&user.submit("small", "true"));
}
