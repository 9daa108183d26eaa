//! How jobs end, and what the commands say of them.

use std::fs;
use std::process::Stdio;

use rustix::process::Signal;
use serde_json::json;

use crate::harness::{Lab, eventually, signal};

#[test]
fn the_exit_status_tells_the_truth() {
    let lab = Lab::new();
    let [home, _site] = &lab.community([0, 1]);
    let task = || home.json(&["tasks", "last"])[0].clone();

    home.run(&["run", "--", "sh", "-c", "exit 3"]).says(3, &["task 0 at n1 exited with code 3"]);
    assert_eq!(
        (&task()["state"], &task()["exit_code"], &task()["attempts"]),
        (&json!("failed"), &json!(3), &json!(1))
    );
    assert!(
        task()["peak_memory_bytes"].as_u64() > Some(0)
            && task()["cpu_s"].is_f64()
            && task()["started"].is_string()
    );
    home.run(&["wait", "last"]).says(1, &["failed"]);

    home.run(&["run", "--", "sh", "-c", "kill -TERM $$"]).says(143, &["signal 15"]);
    assert_eq!((&task()["exit_code"], &task()["signal"]), (&json!(null), &json!(15)));

    home.run(&["run", "--time", "200ms", "--", "sleep", "600"])
        .says(1, &["time limit of 200ms", "--time"]);
    home.run(&["submit", "--wait", "--output", "result.txt", "--", "true"])
        .says(1, &["result.txt"]);
    home.run(&["submit", "--wait", "--retries", "2", "--", "false"])
        .says(1, &["exited with code 1"]);
    assert_eq!(task()["attempts"], 3);
    assert_eq!(home.json(&["jobs"]).as_array().unwrap().len(), 5);
}

#[test]
fn a_task_that_runs_into_its_confinement_is_told_what_helps() {
    let lab = Lab::new();
    let [home] = &lab.community([1]);
    lab.write("data/table.csv", "");
    home.run(&["run", "--", "sh", "-c", "ls data"]).says(2, &["hint:", "--input"]);
    let key = home.dir().join("node.key");
    home.run(&["run", "--", "cat", key.to_str().unwrap()]).says(1, &["hint:", "`readable`"]);
    let dial = format!("echo > /dev/tcp/{}", home.address.replace(':', "/"));
    home.run(&["run", "--", "bash", "-c", &dial]).says(1, &["Connection refused", "--network"]);
    home.run(&["run", "--network", "--", "bash", "-c", &dial]).ok();
}

#[test]
fn an_array_gives_its_logs_in_order_and_its_files_by_task() {
    let lab = Lab::new();
    let [home, _site] = &lab.community([1, 2]);
    let script = "echo $SMARTGRID_TASK | tee n";
    let ran =
        home.run(&["run", "--array", "1-120,999", "--output", "n", "--", "sh", "-c", script]).ok();
    assert_eq!(ran, (1..=120).chain([999]).map(|n| format!("{n}\n")).collect::<String>());
    assert_eq!(home.run(&["logs", "last", "--task", "999"]).ok(), "999\n");
    home.run(&["logs", "last", "--task", "121"]).refuses(2, &["has no task 121"]);

    home.run(&["fetch", "last", "--to", "."]).ok();
    assert_eq!(fs::read_to_string(lab.path("work/77/n")).unwrap(), "77\n");
}

#[test]
fn long_lists_come_whole() {
    let lab = Lab::new();
    let [home] = &lab.community([0]);
    home.submit(&["--array", "1-2500", "--", "true"]);
    let tasks = home.json(&["tasks", "last"]);
    assert_eq!((tasks.as_array().unwrap().len(), &tasks[2499]["index"]), (2500, &json!(2500)));
}

#[test]
fn tasks_that_run_together_have_gpus_of_their_own() {
    let lab = Lab::new();
    let mut home = lab.init("home", &["--cores", "4"]);
    home.configure("# gpus = 0", "gpus = 2");
    home.start();
    home.submit(&[
        "--gpus",
        "1",
        "--array",
        "1-2",
        "--",
        "sh",
        "-c",
        &lab.gated("echo $CUDA_VISIBLE_DEVICES"),
    ]);
    eventually("both run", || lab.board("started").len() == 2);
    lab.open_gate();

    let devices = home.run(&["logs", "last", "--follow"]).ok();
    let devices: Vec<&str> = devices.split_whitespace().collect();
    assert!(devices.len() == 2 && devices[0] != devices[1], "{devices:?}");
}

#[test]
fn cancelling_ends_the_whole_process_tree_at_another_site_and_keeps_the_output() {
    let lab = Lab::new();
    let [home, _site] = &lab.community([0, 1]);
    let script = format!("echo begun; setsid sleep 6001 & sleep 6002 & {}", lab.gated("true"));
    let job = home.submit(&["--array", "1-3", "--", "sh", "-c", &script]);
    let sleepers = || lab.processes().iter().filter(|line| line.starts_with("sleep 600")).count();
    eventually("its children run", || sleepers() == 2);

    home.run(&["cancel", &job]).says(0, &["cancelled"]);
    assert_eq!(sleepers(), 0);
    home.run(&["wait", &job]).says(1, &["3 cancelled"]);
    assert_eq!(home.run(&["logs", &job]).ok(), "begun\n");
}

#[test]
fn interrupting_run_cancels_its_job() {
    let lab = Lab::new();
    let [home] = &lab.community([1]);
    let mut run = home
        .command(&["run", "--", "sh", "-c", &lab.gated("true")])
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    eventually("it runs", || lab.board("started").len() == 1);
    signal(&run, Signal::INT);
    assert_eq!(run.wait().unwrap().code(), Some(130));
    assert_eq!(home.json(&["status", "last"])["state"], "cancelled");
}
