//! The limit on scratch space that a task states. A disk that fills is tested in `host`, and end to end.

use smartgrid_proto::{Action, Content, Ending, Limit, Size, Work};

use crate::probe;
use crate::site::*;

const LIMIT: Size = Size(4 << 20);
const OVER: Ending = Ending::OverLimit(Limit::Disk(LIMIT));

pub(crate) fn all() -> Vec<libtest_mimic::Trial> {
    crate::trials![
        what_a_task_writes_counts_wherever_it_lies,
        files_in_a_locked_or_deep_directory_count,
        counting_leaves_a_locked_directory_locked,
        inputs_and_granted_directories_and_holes_do_not_count,
        a_runaway_leaves_the_start_and_the_end_of_its_log_and_no_output,
    ]
}

fn limited(work: impl Into<Work>) -> Work {
    let mut work = work.into();
    work.action.needs.disk = LIMIT;
    work
}

async fn what_a_task_writes_counts_wherever_it_lies() {
    let site = Site::new();
    let mut daemon = site.attach().await;
    let write = "head -c 3M /dev/urandom";
    for script in [
        format!("{write} >a; {write} >b"),
        format!("{write} >~/a; {write} >$TMPDIR/b; sleep 600"),
        format!("{write} >a; {write}"),
        format!("exec 3>a; rm a; {write} >&3; {write} >&3; sleep 600"),
    ] {
        assert_eq!(daemon.run(limited(sh(&script))).await.ending, OVER, "{script}");
    }
    assert_eq!(daemon.run(limited(probe::work(&site, "fill-tmpfile", ""))).await.ending, OVER);
}

async fn files_in_a_locked_or_deep_directory_count() {
    let site = Site::with(|it| it.readable.push("/usr".into()));
    let mut daemon = site.attach().await;
    let write = "head -c 5M /dev/zero";
    let deep =
        "perl -e 'mkdir q(d) x 200 and chdir q(d) x 200 for 1..30; open F, q(>f); print F 1 x 5e6'";
    for (script, is_guest) in [
        (format!("mkdir -p a/b; exec 3>a/b/f; chmod 0 a/b a; {write} >&3; sleep 20"), true),
        (format!("mkdir a; chmod 300 a; {write} >a/f"), false),
        (format!("exec 3>~/f; chmod 600 ~; {write} >&3"), false),
        (deep.into(), false),
    ] {
        let outcome = daemon.run_with(limited(sh(&script)), |it| it.is_guest = is_guest).await;
        assert_eq!(outcome.ending, OVER, "{script}");
    }
}

async fn counting_leaves_a_locked_directory_locked() {
    let site = Site::new();
    let script = "mkdir -p out/a; chmod 0 out/a";
    let action = Action { outputs: vec!["out".parse().unwrap()], ..sh(script) };
    let ending = site.attach().await.run(limited(action)).await.ending;
    assert!(ending.to_string().contains("out/a cannot be read"), "{ending}");
}

async fn inputs_and_granted_directories_and_holes_do_not_count() {
    let site = Site::new();
    let script =
        format!("cp in {}; truncate -s 1G sparse; head -c 3M in >a; ln a b", site.shared(""));
    let work =
        Work { inputs: vec![site.input("in", vec![1; 6 << 20], false)], action: sh(&script) };
    assert_eq!(site.attach().await.run(limited(work)).await.ending, Ending::Exited(0));
}

async fn a_runaway_leaves_the_start_and_the_end_of_its_log_and_no_output() {
    let site = Site::new();
    let script = "echo first; touch out; seq 400000; echo last; yes >out";
    let action = Action { outputs: vec!["out".parse().unwrap()], ..sh(script) };
    let outcome = site.attach().await.run(limited(action)).await;
    assert_eq!((&outcome.ending, outcome.outputs.len()), (&OVER, 0));
    let Content::Stored(log) = outcome.stdout else { panic!("the log is short") };
    let log = String::from_utf8(site.read(&outcome, log)).unwrap();
    assert!(log.starts_with("first\n") && log.ends_with("400000\nlast\n"));
    assert!(log.len() < 1_100_000 && log.contains("are left out here"));
}
