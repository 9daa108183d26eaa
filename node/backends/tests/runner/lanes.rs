//! Tasks that wait at the runner for the one before them.

use smartgrid_backends::Event;
use smartgrid_proto::{AttemptId, Ending};

use crate::site::{Daemon, Site, sh, text};

pub(crate) fn all() -> Vec<libtest_mimic::Trial> {
    crate::trials![
        the_tasks_of_a_lane_run_one_after_another_or_are_given_back,
        a_task_behind_a_long_one_is_given_back_and_can_be_launched_again,
        a_new_daemon_finds_that_what_waited_has_never_started,
    ]
}

fn behind(daemon: &mut Daemon, lane: AttemptId, script: &str) -> AttemptId {
    daemon.start_with(sh(script), |launch| launch.lane = lane)
}

async fn the_tasks_of_a_lane_run_one_after_another_or_are_given_back() {
    let site = Site::new();
    let mut daemon = site.attach().await;
    let script = "date +%s%N; date +%s%N";
    let first = daemon.start(sh(script));
    (0..20).for_each(|_| _ = behind(&mut daemon, first, script));
    let (mut times, mut ended) = (Vec::new(), Vec::new());
    for _ in 0..=20 {
        match daemon.event().await {
            Event::Ended { attempt, outcome } => {
                ended.push(attempt);
                times.extend(text(&outcome.stdout).lines().map(|it| it.parse::<u128>().unwrap()));
            }
            Event::Unstarted(attempt) => assert_ne!(attempt, first),
            other => panic!("{other:?}"),
        }
    }
    assert!(ended.is_sorted() && times.is_sorted(), "{ended:?} {times:?}");
    assert_eq!(times.len(), 2 * ended.len());
}

async fn a_task_behind_a_long_one_is_given_back_and_can_be_launched_again() {
    let site = Site::new();
    let mut daemon = site.attach().await;
    let long = daemon.start(sh("sleep 600"));
    let queued = behind(&mut daemon, long, "echo ran");
    assert_eq!(daemon.event().await, Event::Unstarted(queued));

    let outcome = daemon.run_with(sh("echo ran"), |launch| launch.attempt = queued).await;
    assert_eq!(text(&outcome.stdout), "ran\n");
    daemon.local.cancel(long);
    assert_eq!(daemon.outcome(long).await.ending, Ending::Cancelled);
}

async fn a_new_daemon_finds_that_what_waited_has_never_started() {
    let site = Site::new();
    let mut daemon = site.attach().await;
    let long = daemon.start(sh("echo begun; sleep 600"));
    daemon.first_line(long).await;
    behind(&mut daemon, long, "true");
    drop(daemon);

    let mut daemon = site.attach().await;
    assert_eq!(Vec::from_iter(daemon.inventory.attempts.iter().map(|it| it.0)), [long]);
    daemon.local.cancel(long);
    daemon.outcome(long).await;
    let next = daemon.start_with(sh("true"), |it| it.attempt.job.number = 2);
    daemon.outcome(next).await;
}
