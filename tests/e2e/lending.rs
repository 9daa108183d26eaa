//! Owners see what runs on their machines, and take them back.

use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::harness::{Lab, Node, eventually};

pub(crate) fn task(home: &Node, job: &str) -> Value {
    home.json(&["tasks", job])[0].clone()
}

pub(crate) fn until_it_runs_at(home: &Node, job: &str, site: &str) {
    eventually(&format!("it runs at {site}"), || {
        let task = task(home, job);
        task["state"] == "running" && task["site"] == site && task["wall_s"].is_number()
    });
}

fn gated(lab: &Lab, node: &Node, flags: &[&str]) -> String {
    node.submit(&[flags, &["--", "sh", "-c", &lab.gated("true")]].concat())
}

fn until_told(home: &Node, job: &str, words: &str) {
    eventually(words, || task(home, job)["previous"].as_str().is_some_and(|it| it.contains(words)));
}

#[test]
fn an_owner_sees_guests_and_evicts_them_at_no_cost_to_anyone() {
    let lab = Lab::new();
    let [home, mut owner] = lab.community([0, 2]);
    let (guest, own) = (gated(&lab, &home, &[]), gated(&lab, &owner, &[]));
    eventually("both have started", || lab.board("started").len() == 2);
    eventually("both are measured", || {
        let top = owner.json(&["top"]);
        [0, 1].iter().all(|at| top[at]["memory_bytes"].as_u64() > Some(0))
    });
    let top = owner.json(&["top"]);
    let shown = top.as_array().unwrap().iter().find(|it| it["job"] == *guest).unwrap();
    assert_eq!(
        [&shown["task"], &shown["home"], &shown["guest"]],
        [&json!(0), &json!("n0"), &json!(true)]
    );
    owner.run(&["top"]).prints(&[&guest, &own, "guest", "MEMORY"]);
    assert!(owner.log().contains(&format!("a guest's task starts job={guest}")));

    owner.run(&["evict", &own]).refuses(2, &["this site's own", "cancel"]);
    owner.run(&["evict"]).says(0, &["1 task(s) evicted", "--undo"]);
    assert_eq!(owner.json(&["top"]).as_array().unwrap().len(), 1);
    until_told(&home, &guest, "at site n1, it was evicted");
    owner.stop(Signal::KILL);
    owner.start();
    eventually("others know", || home.run(&["sites"]).ok().contains("up, no guests"));
    eventually("it says why", || {
        home.run(&["explain", &guest]).ok().contains("taken back by its owner")
    });
    owner.run(&["run", "--", "echo", "mine"]).prints(&["mine"]);
    assert_eq!(task(&home, &guest)["state"], "waiting");

    owner.run(&["evict", "--undo"]).ok();
    eventually("it starts again", || lab.board("started").len() == 3);
    owner.run(&["evict", &guest, "--for", "1s"]).says(0, &["1 task(s) evicted"]);
    eventually("it is back by itself", || lab.board("started").len() == 4);
    lab.open_gate();
    home.wait(&guest);
    assert_eq!(task(&owner, &own)["attempts"], 1);
    assert_eq!(home.json(&["sites"])[1]["success_rate"], 1.0);
}

#[test]
fn a_task_that_runs_at_most_once_goes_only_by_force() {
    let lab = Lab::new();
    let [home, owner] = lab.community([0, 1]);
    let job = gated(&lab, &home, &["--at-most-once"]);
    eventually("it has started", || lab.board("started").len() == 1);
    owner.run(&["evict"]).says(1, &["at most once", "--force"]);
    assert_eq!(owner.json(&["top"])[0]["leaving"], false);
    owner.run(&["evict", "--force"]).says(0, &["1 task(s) evicted"]);
    home.run(&["wait", &job]).says(1, &["evicted"]);
    assert_eq!(lab.board("started").len(), 1);
}

#[test]
fn a_guest_that_its_owner_kills_goes_elsewhere() {
    let lab = Lab::new();
    let [home, _owner] = lab.community([0, 1]);
    let job = gated(&lab, &home, &[]);
    eventually("it has run for a while", || task(&home, &job)["wall_s"].as_f64() > Some(0.5));
    let _other = home.admit("other", &["--cores", "1"]);
    home.until_it_sees(3);
    for process in lab.process_directories() {
        if std::fs::read_to_string(process.join("cmdline"))
            .is_ok_and(|it| it.contains("SMARTGRID_SCRIPT"))
        {
            let id = process.file_name().unwrap().to_str().unwrap().parse().unwrap();
            kill_process(Pid::from_raw(id).unwrap(), Signal::KILL).ok();
        }
    }
    until_it_runs_at(&home, &job, "other");
    until_told(&home, &job, "killed by signal 9");
    lab.open_gate();
    home.wait(&job);
}

#[test]
fn a_site_s_own_users_take_cores_back_and_its_hours_hold() {
    let lab = Lab::new();
    let [home, owner] = lab.community([0, 1]);
    owner.configure(r#"# preempt_after = "1m""#, r#"preempt_after = "1s""#);
    let job = gated(&lab, &home, &[]);
    until_it_runs_at(&home, &job, "n1");
    owner.run(&["run", "--site", "n1", "--", "echo", "mine"]).prints(&["mine"]);
    until_told(&home, &job, "pre-empted");

    until_it_runs_at(&home, &job, "n1");
    owner.configure("# lend_hours =", "lend_hours = [] #");
    until_told(&home, &job, "outside its hours");
    owner.configure("lend_hours = []", "lend_hours = ['Mon-Sun']");
    lab.open_gate();
    home.wait(&job);
}

#[test]
fn a_site_that_lends_when_idle_evicts_once_its_owner_is_back() {
    let lab = Lab::new();
    let [home, owner] = lab.community([0, 1]);
    let job = gated(&lab, &home, &[]);
    until_it_runs_at(&home, &job, "n1");
    // Typing is use, and takes no CPU from the other tests.
    let mut terminal = Command::new("script");
    terminal.args(["-qc", "read line", "/dev/null"]).stdin(Stdio::piped()).stdout(Stdio::null());
    let mut terminal = terminal.spawn().unwrap();
    owner.configure("# lend_when_idle", "lend_when_idle");
    until_told(&home, &job, "is in use");
    terminal.kill().and_then(|()| terminal.wait()).unwrap();
    owner.run(&["sites"]).prints(&["no guests while in use"]);
}
