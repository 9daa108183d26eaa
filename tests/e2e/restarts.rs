//! Nodes that are killed, and what they had promised.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use rustix::process::Signal;

use crate::harness::{Lab, eventually};

#[test]
fn after_kill_9_every_acknowledged_job_is_still_there_and_runs_exactly_once() {
    let lab = Lab::new();
    let mut nodes = lab.community([1, 2]);
    let script = lab.gated("echo $SMARTGRID_JOB");
    let mut jobs = Vec::new();
    for victim in [0, 1, 0] {
        jobs.extend((0..8).map(|_| nodes[0].submit(&["--", "sh", "-c", &script])));
        eventually("every slot is taken", || lab.board("started").len() == 3);
        nodes[victim].stop(Signal::KILL);
        nodes[victim].start();
    }
    let listed = nodes[0].json(&["jobs"]);
    assert_eq!(
        listed
            .as_array()
            .unwrap()
            .iter()
            .map(|job| job["id"].as_str().unwrap())
            .collect::<Vec<_>>(),
        jobs
    );

    // Once more while jobs are ending and starting.
    lab.open_gate();
    eventually("some have ended", || lab.board("started").len() > 6);
    nodes[0].stop(Signal::KILL);
    nodes[0].start();
    for job in &jobs {
        nodes[0].wait(job);
        assert_eq!(nodes[0].run(&["logs", job]).ok(), format!("{job}\n"));
    }
    let started = lab.board("started");
    assert_eq!((started.len(), BTreeSet::from_iter(&started).len()), (24, 24));
}

#[test]
fn a_task_that_ends_while_both_daemons_are_down_brings_its_files_home_later() {
    let lab = Lab::new();
    let [mut home, mut site] = lab.community([0, 1]);
    let then = format!("seq 5000 | tee out; echo > {}/ended", lab.path("board").display());
    let job =
        home.submit(&["--at-most-once", "--output", "out", "--", "sh", "-c", &lab.gated(&then)]);
    eventually("it runs", || lab.board("started").len() == 1);
    home.stop(Signal::KILL);
    assert_eq!(site.stop(Signal::TERM), Some(0));
    lab.open_gate();
    eventually("it ends", || lab.board("ended").len() == 1);

    site.start();
    site.run(&["status", &job]).refuses(3, &["site n0, the home of job", "cannot be reached"]);
    home.start();
    home.wait(&job);
    home.run(&["fetch", &job, "--to", "."]).ok();
    assert_eq!(
        std::fs::read_to_string(lab.path("work/out")).unwrap(),
        home.run(&["logs", &job]).ok()
    );
    assert_eq!(lab.board("started").len(), 1);
}

#[test]
fn run_sees_a_restart_of_its_node_through_and_prints_each_byte_once() {
    let lab = Lab::new();
    let [mut home] = lab.community([1]);
    let script = format!("echo early; {}", lab.gated("echo late"));
    let mut run =
        home.command(&["run", "--", "sh", "-c", &script]).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(run.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(lines.next().unwrap(), "early");

    // Taking the cores away is how an operator drains a site.
    home.stop(Signal::TERM);
    home.configure("cores = 1", "cores = 0");
    home.start();
    lab.open_gate();
    assert_eq!(lines.collect::<Vec<_>>(), ["late"]);
    assert!(run.wait().unwrap().success());
    assert_eq!(lab.board("started").len(), 1);
}

#[test]
fn when_a_whole_site_dies_its_task_finishes_elsewhere() {
    let lab = Lab::new();
    let mut home = lab.init("home", &["--cores", "0"]);
    home.configure("# grace = \"60s\"", "grace = \"1s\"");
    home.start();
    let mut doomed = home.admit("doomed", &["--cores", "1"]);
    let job = home.submit(&["--", "sh", "-c", &lab.gated("true")]);
    eventually("it runs", || lab.board("started").len() == 1);

    doomed.power_off();
    lab.open_gate();
    let _heir = home.admit("heir", &["--cores", "1"]);
    home.wait(&job);
    assert_eq!(home.sites_of(&job), ["heir"]);
    assert_eq!(home.sees(), ["heir", "home"]);
}

#[test]
fn a_stopped_node_without_tasks_leaves_no_process() {
    let lab = Lab::new();
    let [mut home] = lab.community([2]);
    home.run(&["run", "--", "true"]).ok();
    assert!(lab.processes().len() > 1);
    assert_eq!(home.stop(Signal::TERM), Some(0));
    eventually("the runner has gone too", || lab.processes().is_empty());
}
