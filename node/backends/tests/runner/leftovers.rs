//! Processes that outlive a task's first one.

use smartgrid_proto::{Action, Ending, Outcome, Span};

use crate::site::*;

pub(crate) fn all() -> Vec<libtest_mimic::Trial> {
    crate::trials![
        a_writer_finishes_even_if_it_has_detached_and_closed_its_logs,
        a_writer_that_makes_progress_outlasts_an_idle_process,
        forgotten_processes_are_killed_and_reported_even_if_they_detach,
        a_task_fails_if_what_is_killed_was_writing_an_output,
        a_task_can_be_cancelled_while_its_leftovers_run,
    ]
}

/// Follows `&` or a pipe, and waits until the task's first process has ended.
pub(crate) const OUTLIVE: &str = "while kill -0 $$ 2>/dev/null; do sleep 0.01; done";

pub(crate) fn with_output(output: &str, script: &str) -> Action {
    Action { outputs: vec![output.parse().unwrap()], ..sh(script) }
}

pub(crate) fn only_file(site: &Site, outcome: &Outcome) -> String {
    let blob = outcome.outputs.iter().find_map(|entry| entry.blob()).unwrap();
    String::from_utf8(site.read(outcome, blob)).unwrap()
}

async fn a_writer_finishes_even_if_it_has_detached_and_closed_its_logs() {
    let site = Site::new();
    let mut daemon = site.attach().await;
    for (code, script) in [
        (0, format!("({OUTLIVE}; echo late) >out &")),
        (0, format!("setsid sh -c \"{OUTLIVE}; echo late >out\" <&- >&- 2>&- &")),
        (3, format!("({OUTLIVE}; echo late >out) & exit 3")),
    ] {
        let outcome = daemon.run(with_output("out", &script)).await;
        assert_eq!((&outcome.ending, &*text(&outcome.stderr)), (&Ending::Exited(code), ""));
        assert_eq!(only_file(&site, &outcome), "late\n");
    }
    assert_eq!(daemon.sh(&format!("({OUTLIVE}; echo late) &")).await, "late\n");
}

async fn a_writer_that_makes_progress_outlasts_an_idle_process() {
    let site = Site::new();
    let script =
        "mkdir out; sleep 600 & for n in $(seq 16); do printf . >>out/dots; sleep 0.5; done &";
    let outcome = site.attach().await.run(with_output("out", script)).await;
    assert_eq!((&outcome.ending, only_file(&site, &outcome)), (&Ending::Exited(0), ".".repeat(16)));
}

async fn forgotten_processes_are_killed_and_reported_even_if_they_detach() {
    let site = Site::new();
    let script =
        "touch out; sleep 600 <out >&2 & echo $!; setsid sh -c 'sleep 600 & echo $!' | head -n 1";
    let mut daemon = site.attach().await;
    let attempt = daemon.start(with_output("out", &format!("echo $({script})")));
    let (pids, outcome) = (daemon.pids(&site, attempt).await, daemon.outcome(attempt).await);
    assert_eq!(outcome.ending, Ending::Exited(0));
    assert_eq!(Vec::from_iter(pids.iter().map(|pid| is_alive(pid))), [false, false]);
    let said = text(&outcome.stderr);
    assert!(said.contains("background processes (sleep) were still running"), "{said}");
}

async fn a_task_fails_if_what_is_killed_was_writing_an_output() {
    let site = Site::new();
    let mut daemon = site.attach().await;
    // The time limit ends the wait, and is not what failed the task.
    let limit = Some(Span::from_secs(8));
    for (ignore_error, code) in [(false, 0), (true, 3)] {
        let script = format!("mkdir out; sleep 600 >out/part & exit {code}");
        let action = Action { ignore_error, ..with_output("out", &script) };
        let ending = daemon.run_with(action, |launch| launch.max_time = limit).await.ending;
        let Ending::BadOutput(cause) = ending else { panic!("{ending}") };
        assert!(
            cause.contains("out/part may be cut short") && cause.contains("(sleep)"),
            "{cause}"
        );
    }
}

async fn a_task_can_be_cancelled_while_its_leftovers_run() {
    let site = Site::new();
    let mut daemon = site.attach().await;
    let script = format!("({OUTLIVE}; echo alone; while echo >>out; do sleep 0.1; done) &");
    let attempt = daemon.start(with_output("out", &script));
    daemon.first_line(attempt).await;
    daemon.local.cancel(attempt);
    assert_eq!(daemon.outcome(attempt).await.ending, Ending::Cancelled);
}
