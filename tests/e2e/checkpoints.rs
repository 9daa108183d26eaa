//! A task with a checkpoint goes on where it has stopped, at any site.

use std::fs;

use rustix::process::Signal;

use crate::backends::beside;
use crate::cluster;
use crate::harness::{Lab, Node, eventually, within};
use crate::lending::{task, until_it_runs_at};

const EVERY_SECOND: [&str; 4] = ["--checkpoint", "state", "--checkpoint-every", "1s"];

/// Counts ten times a second until the gate opens, and notes each step on the board. Its sum is
/// right only if every attempt goes on from a whole state.
fn counter(lab: &Lab, home: &Node, flags: &[&str]) -> String {
    let board = lab.path("board");
    let script = format!(
        r#"mkdir -p state; n=0 sum=0; [ ! -e state/count ] || read n sum < state/count
        echo "from $n at $SMARTGRID_SITE"
        until [ -e {board:?}/gate ]; do
            n=$((n + 1)); sum=$((sum + n)); echo "$n $sum" > new; mv new state/count
            echo $n >> {board:?}/steps; echo "$n $sum" > answer; sleep 0.1
        done
        echo "$n $sum" > answer"#
    );
    home.submit(
        &[&EVERY_SECOND, flags, &["--output", "answer", "--", "sh", "-c", &script]].concat(),
    )
}

fn until_saved_beyond(home: &Node, job: &str, seconds: f64) -> f64 {
    let saved = || task(home, job)["checkpoint_s"].as_f64().unwrap_or(0.0);
    eventually("a new checkpoint is home", || saved() > seconds);
    saved()
}

/// Lets the counter end, checks its answer, and returns how many steps it has repeated.
fn finish(lab: &Lab, home: &Node, job: &str) -> usize {
    lab.open_gate();
    home.wait(job);
    home.run(&["fetch", job, "--to", "done"]).ok();
    let answer = fs::read_to_string(lab.path("work/done/answer")).unwrap();
    let n: usize = answer.split(' ').next().unwrap().parse().unwrap();
    assert_eq!(answer, format!("{n} {}\n", n * (n + 1) / 2));
    lab.board("steps").len().saturating_sub(n)
}

#[test]
#[ignore = "needs root and Slurm"]
fn a_counter_outlasts_an_eviction_a_dead_site_and_slurm_s_time_limit() {
    beside(&["slurm"], || {
        let lab = cluster::lab();
        let mut home = lab.init("home", &["--cores", "0"]);
        home.configure(r#"# grace = "60s""#, r#"grace = "2s""#);
        home.start();
        let first = home.admit("first", &["--cores", "1"]);
        let job = counter(&lab, &home, &[]);
        let saved = until_saved_beyond(&home, &job, 1.0);
        let mut second = home.admit("second", &["--cores", "1"]);
        first.run(&["evict"]).ok();
        until_it_runs_at(&home, &job, "second");

        cluster::admin("scontrol update partition=main MaxTime=1");
        let mut third = cluster::site(&lab, "third", "slurm", &["--join", &home.invite(&[])]);
        third.start();
        let saved = until_saved_beyond(&home, &job, saved + 3.0);
        until_saved_beyond(&home, &job, saved);
        let id = second.daemon().id();
        kill_tree(id);
        second.power_off();
        within(std::time::Duration::from_secs(150), "it meets the limit", || {
            task(&home, &job)["previous"].as_str().is_some_and(|it| it.contains("time limit"))
        });
        until_it_runs_at(&home, &job, "third");
        let repeated = finish(&lab, &home, &job);
        // Only the dead site loses work: an interval, and the one whose checkpoint was on its way.
        assert!(repeated <= 20, "{repeated} steps were repeated");
        let logs = home.run(&["logs", &job]).ok();
        let sites = Vec::from_iter(logs.lines().map(|line| line.rsplit(' ').next().unwrap()));
        assert_eq!(sites, ["first", "second", "third", "third"]);
    });
}

/// `kill -9` for a process and all its descendants.
fn kill_tree(id: u32) {
    let threads = fs::read_dir(format!("/proc/{id}/task")).into_iter().flatten().flatten();
    let children = String::from_iter(
        threads.filter_map(|it| fs::read_to_string(it.path().join("children")).ok()),
    );
    rustix::process::kill_process(rustix::process::Pid::from_raw(id as i32).unwrap(), Signal::KILL)
        .ok();
    children.split_whitespace().for_each(|child| kill_tree(child.parse().unwrap()));
}

#[test]
fn an_evicted_counter_repeats_nothing_and_its_files_can_be_fetched_meanwhile() {
    let lab = Lab::new();
    let [home, site] = lab.community([0, 1]);
    let job = counter(&lab, &home, &[]);
    let mut followed = home.command(&["logs", &job, "--follow"]);
    let followed = followed
        .stdout(std::process::Stdio::piped())
        .stderr(std::process::Stdio::null())
        .spawn()
        .unwrap();
    until_saved_beyond(&home, &job, 0.0);
    home.run(&["fetch", &job, "--to", "done"]).says(0, &["has not ended", "done/_running"]);
    assert!(
        ["answer", "state/count"]
            .iter()
            .all(|it| lab.path("work/done/_running").join(it).is_file())
    );

    site.run(&["evict"]).ok();
    eventually("it waits", || task(&home, &job)["state"] == "waiting");
    home.run(&["fetch", &job, "--to", "done"]).prints(&["done/_checkpoint/state/count"]);
    let count = fs::read_to_string(lab.path("work/done/_checkpoint/state/count")).unwrap();
    let _other = home.admit("other", &["--cores", "1"]);
    until_it_runs_at(&home, &job, "other");
    assert_eq!(finish(&lab, &home, &job), 0);
    assert!(
        !lab.path("work/done/_running").exists() && !lab.path("work/done/_checkpoint").exists()
    );

    let expected = format!("from 0 at n1\nfrom {} at other\n", count.split(' ').next().unwrap());
    assert_eq!(String::from_utf8(followed.wait_with_output().unwrap().stdout).unwrap(), expected);
    let logs = home.run(&["logs", &job]);
    logs.says(0, &["task 0: at site n1, it was evicted"]);
    assert_eq!(logs.ok(), expected);
}

#[test]
fn a_replicated_job_s_checkpoint_outlives_its_home_and_its_site() {
    let lab = Lab::new();
    let mut home = lab.found("home", &["--cores", "0"]);
    let [keeper, _other] = ["keeper", "other"].map(|name| {
        let mut node = lab.init(name, &["--cores", "0", "--join", &home.invite(&[])]);
        node.configure(r#"# grace = "60s""#, r#"grace = "2s""#);
        node.start();
        node
    });
    let mut site = home.admit("site", &["--cores", "1"]);
    let spare = home.admit("spare", &["--cores", "1"]);
    home.until_it_sees(5);
    spare.run(&["evict"]).ok();
    let job = counter(&lab, &home, &["--keeper", "keeper", "--keeper", "other"]);
    until_saved_beyond(&home, &job, 1.5);
    [&mut home, &mut site].into_iter().for_each(Node::power_off);
    spare.run(&["evict", "--undo"]).ok();
    until_it_runs_at(&keeper, &job, "spare");
    finish(&lab, &keeper, &job);
    let logs = keeper.run(&["logs", &job]).ok();
    assert!(logs.contains("at spare") && !logs.contains("from 0 at spare"), "{logs}");
}

#[test]
fn a_site_s_time_limit_is_outlasted_but_not_the_task_s_own() {
    let lab = Lab::new();
    let mut node = lab.init("n0", &["--cores", "1"]);
    node.configure(r#"# max_time = "48h""#, r#"max_time = "1s""#);
    node.start();
    let script = r#"n=$(cat state || echo 0); echo $n; trap 'echo $((n + 1)) > state; exit' TERM; sleep 600 & wait"#;
    let ran =
        node.run(&["run", "--checkpoint", "state", "--time", "2500ms", "--", "sh", "-c", script]);
    ran.says(1, &["met its site's time limit of 1s"]);
    assert_eq!(ran.text(), "0\n1\n2\n");
    node.run(&["retry", "last", "--wait"]).says(1, &["2s 500ms"]);
    assert_eq!(node.run(&["logs", "last"]).ok(), "0\n1\n2\n3\n4\n5\n");
}

#[test]
fn a_checkpoint_is_whole_though_its_task_writes_all_the_time() {
    let lab = Lab::new();
    let [home, mut site] = lab.community([0, 1]);
    // Each file is written in place, in two pieces.
    let script = "mkdir -p state; [ -e state/big ] || head -c 3000000 /dev/urandom > state/big
        if [ -e state/a ]; then cat state/a; exit; fi
        while :; do n=$((n + 1)); { echo $n; sleep 0.02; echo $n; } > state/a; sleep 0.02; done";
    let job = home.submit(&[&EVERY_SECOND[..], &["--", "sh", "-c", script]].concat());
    let mut saved = 0.0;
    for _ in 0..3 {
        saved = until_saved_beyond(&home, &job, saved);
    }
    let stored = |node: &Node| {
        walkdir::WalkDir::new(node.dir().join("files"))
            .into_iter()
            .flatten()
            .filter(|it| it.file_type().is_file())
            .count()
    };
    eventually("old checkpoints go", || stored(&home) <= 4 && stored(&site) <= 4);
    site.power_off();
    site.start();
    home.wait(&job);
    let logs = home.run(&["logs", &job]).ok();
    assert!(
        matches!(Vec::from_iter(logs.lines())[..], [first, second] if first == second),
        "{logs}"
    );
}

#[test]
fn the_logs_of_earlier_attempts_are_kept() {
    let lab = Lab::new();
    let [node] = lab.community([1]);
    let script = format!(
        "echo x >> {0:?}; wc -l < {0:?}; [ $(wc -l < {0:?}) = 3 ]",
        lab.path("board/tries")
    );
    let job = node.submit(&[
        "--retries",
        "2",
        "--retry-delay",
        "1ms",
        "--wait",
        "--",
        "sh",
        "-c",
        &script,
    ]);
    assert_eq!(node.run(&["logs", &job]).ok(), "3\n");
    let all = node.run(&["logs", &job, "--all-attempts"]);
    all.says(0, &["task 0: at site n0, it exited with"]);
    assert_eq!(all.ok(), "1\n2\n3\n");
}

#[test]
fn a_checkpoint_that_cannot_work_is_refused() {
    let lab = Lab::new();
    let check = |flags: &[&str]| lab.run(&[&["check"], flags, &["--", "true"]].concat());
    check(&["--checkpoint-every", "1m"]).refuses(2, &["needs a `checkpoint`"]);
    check(&["--checkpoint", "state", "--at-most-once"]).refuses(2, &["no next attempt"]);
    check(&["--checkpoint", "../state"]).refuses(2, &["--checkpoint"]);
    check(&["--checkpoint", "state/", "--checkpoint-every", "5m"]).prints(&["state", "5m"]);
}
