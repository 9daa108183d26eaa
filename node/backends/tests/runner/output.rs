//! The limit on a task's logs and outputs.

use smartgrid_proto::{Action, Content, Ending, Limit, Size};

use crate::site::*;

const LIMIT: Size = Size(5000);
const OVER: Ending = Ending::OverLimit(Limit::Output(LIMIT));

pub(crate) fn all() -> Vec<libtest_mimic::Trial> {
    crate::trials![
        a_task_whose_log_passes_the_limit_is_stopped_and_the_start_is_kept,
        the_two_logs_share_the_limit_to_the_byte,
        outputs_get_what_the_logs_leave_and_those_that_fit_come_back,
        a_named_stream_counts_once_and_an_undeclared_file_not_at_all,
        the_next_task_of_a_helper_inherits_neither_bytes_nor_modes,
    ]
}

fn site() -> Site {
    Site::with(|it| it.max_output = LIMIT)
}

async fn a_task_whose_log_passes_the_limit_is_stopped_and_the_start_is_kept() {
    let site = site();
    let mut daemon = site.attach().await;
    let outcome = daemon.run(sh("trap '' TERM; seq 100000; sleep 600")).await;
    assert_eq!(outcome.ending, OVER);
    let Content::Stored(blob) = outcome.stdout else { panic!("{outcome:?}") };
    let written: String = (1..2000).map(|number| format!("{number}\n")).collect();
    assert_eq!(site.read(&outcome, blob), written.as_bytes()[..5000]);
    daemon.sh("echo the next has room").await;
}

async fn the_two_logs_share_the_limit_to_the_byte() {
    let site = site();
    let mut daemon = site.attach().await;
    for (bytes, ending) in [(2000, Ending::Exited(0)), (2001, OVER)] {
        let script = format!("head -c 3000 /dev/zero; head -c {bytes} /dev/zero >&2");
        assert_eq!(daemon.run(sh(&script)).await.ending, ending);
    }
}

async fn outputs_get_what_the_logs_leave_and_those_that_fit_come_back() {
    let site = site();
    let mut daemon = site.attach().await;
    for (bytes, ending, back) in
        [("1000", Ending::Exited(0), &["a", "b"][..]), ("1001", OVER, &["a"]), ("1G", OVER, &["a"])]
    {
        let script = format!("head -c 2000 /dev/zero | tee a; truncate -s {bytes} b");
        let outputs = ["a", "b"].map(|path| path.parse().unwrap()).into();
        let outcome = daemon.run(Action { outputs, ..sh(&script) }).await;
        assert_eq!(outcome.ending, ending);
        assert_eq!(outcome.outputs.iter().map(|it| it.path.to_string()).collect::<Vec<_>>(), back);
    }
}

async fn a_named_stream_counts_once_and_an_undeclared_file_not_at_all() {
    let site = site();
    let script = "head -c 5000 /dev/zero | tee spare";
    let outcome =
        site.attach().await.run(Action { stdout: "log".parse().ok(), ..sh(script) }).await;
    assert_eq!((outcome.ending, outcome.outputs.len()), (Ending::Exited(0), 1));
}

async fn the_next_task_of_a_helper_inherits_neither_bytes_nor_modes() {
    let site = Site::with(|it| it.max_output = Size(200));
    let mut daemon = site.attach().await;
    let look = "stat -c '%i %w' .; grep flags /proc/self/fdinfo/1";
    let before = daemon.sh(look).await;
    let flood = "dd if=/dev/zero bs=60000 count=9 oflag=nonblock 2> /dev/null";
    assert_eq!(daemon.run(sh(flood)).await.ending, Ending::OverLimit(Limit::Output(Size(200))));
    assert_eq!(daemon.sh(look).await, before);
}
