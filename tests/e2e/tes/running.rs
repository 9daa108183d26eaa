//! Executors, and how tasks end.

use serde_json::json;

use super::{alone, assert_logged, each, read, sh, site, started, url};
use crate::harness::{Lab, eventually};

#[test]
fn each_executor_runs_where_its_image_is_allowed_and_finds_the_volumes() {
    let lab = Lab::new();
    let (home, ada) = started(site(&lab, "home", "localhost/tiny", &[]));
    let _other = started(site(&lab, "other", "localhost/rare", &["--join", &home.invite(&[])]));
    lab.write("in/a", "input\n");
    let id = ada.create(json!({
        "inputs": [{ "path": "/data/a", "url": url(&lab, "in/a") }],
        "volumes": ["/vol"],
        "outputs": [{ "path": "/all", "url": url(&lab, "out/all") }],
        "executors": [
            { "image": "localhost/rare", "command": ["sh", "-c", "echo left > vol/b; echo said"], "stdout": "/said" },
            { "image": "localhost/tiny", "command": ["cat", "data/a", "vol/b", "-"], "stdin": "/said", "stdout": "/all" },
        ],
    }));
    let log = ada.ends(&id, "COMPLETE");
    assert_eq!(read(&lab, "out/all").unwrap(), "input\nleft\nsaid\n");
    assert_eq!(log["metadata"], json!({ "site": "home", "site_0": "other", "site_1": "home" }));
    assert_eq!(
        log["outputs"],
        json!([{ "url": url(&lab, "out/all"), "path": "/all", "size_bytes": "16" }])
    );
}

#[test]
fn the_first_error_that_is_not_ignored_ends_a_task() {
    let lab = Lab::new();
    let (_node, ada) = alone(&lab);
    let mut ignored = sh("echo kept > out/a; exit 3");
    ignored["ignore_error"] = true.into();
    let id = ada.create(json!({
        "outputs": [{ "path": "/out/a", "url": url(&lab, "out/a") }],
        "executors": [ignored, sh("seq 100000; cat out/a; exit 4"), sh("true")],
    }));
    let log = ada.ends(&id, "EXECUTOR_ERROR");
    assert_eq!(each(&log["logs"], "exit_code"), json!([3, 4]));
    let tail = log["logs"][1]["stdout"].as_str().unwrap();
    assert!(tail.len() == 16 << 10 && tail.ends_with("100000\nkept\n"), "{tail}");
    assert_logged(&log, "executor 1 at home exited with code 4");
    assert_eq!(read(&lab, "out/a").unwrap(), "kept\n");
}

#[test]
fn an_ignored_error_does_not_hide_that_a_volume_cannot_be_handed_on() {
    let (_node, ada) = alone(&Lab::new());
    let mut ignored = sh("mkfifo vol/pipe; exit 3");
    ignored["ignore_error"] = true.into();
    let id = ada.create(json!({ "volumes": ["/vol"], "executors": [ignored, sh("true")] }));
    assert_logged(&ada.ends(&id, "SYSTEM_ERROR"), "vol/pipe is neither a file nor a directory");
}

#[test]
fn what_a_task_leaves_is_delivered_after_each_error_and_each_retry() {
    let lab = Lab::new();
    let (node, ada) = alone(&lab);
    let second = format!(
        "b={:?}; echo >> $b/runs; wc -l < $b/runs >> out/a; test -e $b/gate",
        lab.path("board")
    );
    let id = ada.create(json!({
        "outputs": [{ "path": "/out/a", "url": url(&lab, "out/a") }],
        "executors": [sh("echo first > out/a"), sh(&second)],
    }));
    ada.ends(&id, "EXECUTOR_ERROR");
    assert_eq!(read(&lab, "out/a").unwrap(), "first\n1\n");
    node.run(&["retry", &id]).ok();
    ada.ends(&id, "EXECUTOR_ERROR");
    assert_eq!(read(&lab, "out/a").unwrap(), "first\n2\n");
    lab.open_gate();
    node.run(&["retry", &id]).ok();
    assert_eq!(each(&ada.ends(&id, "COMPLETE")["logs"], "exit_code"), json!([0, 0]));
    assert_eq!(read(&lab, "out/a").unwrap(), "first\n3\n");
}

#[test]
fn a_cancelled_task_stops_and_one_that_has_ended_stays_as_it_is() {
    let lab = Lab::new();
    let (_node, ada) = alone(&lab);
    let done = ada.create(json!({ "executors": [sh("true")] }));
    let running = ada.create(json!({ "executors": [sh(&lab.gated("")), sh("true")] }));
    ada.ends(&done, "COMPLETE");
    eventually("it runs", || lab.board("started").len() == 1 && ada.state(&running) == "RUNNING");
    for (id, state) in [(&running, "CANCELED"), (&running, "CANCELED"), (&done, "COMPLETE")] {
        ada.cancel(id).ok();
        ada.ends(id, state);
    }
    assert!(!lab.processes().iter().any(|it| it.contains("board/gate")));
}

#[test]
fn a_task_that_no_site_can_run_says_why() {
    let (_node, ada) = alone(&Lab::new());
    let id =
        ada.create(json!({ "executors": [{ "image": "lab.example/tool", "command": ["true"] }] }));
    let reason = "home does not allow the image lab.example/tool";
    eventually("it says why", || {
        ada.full(&id)["logs"][0]["system_logs"].to_string().contains(reason)
    });
    assert_eq!(ada.state(&id), "QUEUED");
}

#[test]
fn the_command_line_submits_a_task_from_a_file() {
    let lab = Lab::new();
    let (node, _) = alone(&lab);
    lab.write("beside", "beside\n");
    let task = json!({
        "inputs": [{ "path": "/a", "url": "beside" }, { "path": "/b", "content": "inline\n" }],
        "outputs": [{ "path": "/out/c", "url": url(&lab, "out/c") }],
        "executors": [sh("cat a b > out/c")],
    });
    lab.write("task.json", task.to_string());
    assert_eq!(node.json(&["check", "task.json"])["format"], "tes");
    node.run(&["submit", "--wait", "task.json"]).says(0, &["smartgrid fetch"]);
    node.run(&["fetch", "last", "--to", "fetched"]).ok();
    assert_eq!(
        [read(&lab, "fetched/out/c"), read(&lab, "out/c")],
        [Some("beside\ninline\n".into()), None]
    );
}
