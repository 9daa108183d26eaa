//! Nodes that are killed, and what they had promised.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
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
fn each_of_2000_tasks_runs_once_although_five_daemons_are_killed_25_times() {
    let lab = Lab::new();
    let mut nodes = lab.community([2; 5]);
    let board = lab.path("board");
    let board = board.display();
    // Each gate lets 80 more tasks through, so that every kill meets the sweep at full speed.
    let script = format!(
        "until [ -e {board}/gate$((SMARTGRID_TASK / 80)) ]; do sleep 0.05; done; \
         echo $SMARTGRID_TASK >> {board}/ran; echo $SMARTGRID_TASK"
    );
    let job = nodes[0].submit(&["--array", "0-1999", "--", "sh", "-c", &script]);
    for round in 0..25 {
        std::fs::write(lab.path(&format!("board/gate{round}")), "").unwrap();
        let midway = round * 80 + round * 37 % 60;
        eventually("the sweep goes on", || lab.board("ran").len() >= midway);
        let victim = &mut nodes[[0, 1, 2, 0, 3, 4][round % 6]];
        victim.stop(Signal::KILL);
        victim.start();
    }
    nodes[0].wait(&job);

    let mut ran = Vec::from_iter(lab.board("ran").iter().map(|it| it.parse::<u32>().unwrap()));
    ran.sort();
    assert_eq!(ran, Vec::from_iter(0..2000));
    let logs = nodes[0].run(&["logs", &job]).ok();
    assert_eq!(Vec::from_iter(logs.lines().map(|it| it.parse::<u32>().unwrap())), ran);
    assert_eq!(nodes[0].json(&["status", &job])["tasks"]["succeeded"], 2000);
    assert_eq!(BTreeSet::from_iter(nodes[0].sites_of(&job)).len(), 5);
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

    // Even a node that comes back without cores sees its tasks out.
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
    let _successor = home.admit("successor", &["--cores", "1"]);
    home.wait(&job);
    assert_eq!(home.sites_of(&job), ["successor"]);
    assert_eq!(home.sees(), ["home", "successor"]);
}

#[test]
fn a_stopped_node_without_tasks_leaves_no_process() {
    let lab = Lab::new();
    let [mut home] = lab.community([2]);
    home.run(&["run", "--", "true"]).ok();
    let processes = lab.process_directories();
    assert!(processes.len() > 1);
    assert_eq!(home.stop(Signal::TERM), Some(0));
    let is_gone = |it: &PathBuf| std::fs::read(it.join("cmdline")).unwrap_or_default().is_empty();
    eventually("the runner has gone too", || processes.iter().all(is_gone));
    assert_eq!(lab.processes(), Vec::<String>::new());
}
