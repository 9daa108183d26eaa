//! The ways in which a task ends.

use std::path::Path;

use nix::sys::signal::Signal;
use smartgrid_proto::{Action, Ending, Span, Work};

use crate::site::*;

pub(crate) fn all() -> Vec<libtest_mimic::Trial> {
    crate::trials![
        an_exit_code_or_a_signal_is_recorded,
        a_script_without_an_interpreter_line_runs_under_sh,
        a_program_that_cannot_start_is_explained,
        cancelling_sends_term_to_the_whole_tree_and_keeps_the_output,
        a_task_that_ignores_term_is_killed_after_the_grace,
        cancelling_works_while_inputs_are_being_placed,
        wall_time_is_enforced,
        deleted_scratch_is_the_site_s_fault_whatever_the_exit_code,
        a_task_dies_with_its_helper_and_the_next_one_runs,
    ]
}

async fn an_exit_code_or_a_signal_is_recorded() {
    let site = Site::new();
    let mut daemon = site.attach().await;
    assert_eq!(daemon.run(sh("exit 42")).await.ending, Ending::Exited(42));
    assert_eq!(daemon.run(sh("kill -USR1 $$")).await.ending, Ending::Signalled(libc::SIGUSR1));
}

async fn a_script_without_an_interpreter_line_runs_under_sh() {
    let site = Site::new();
    let inputs = vec![site.input("greet", "echo hello $1", true)];
    let outcome =
        site.attach().await.run(Work { inputs, action: command("./greet", &["you"]) }).await;
    assert_eq!(text(&outcome.stdout), "hello you\n");
}

async fn a_program_that_cannot_start_is_explained() {
    let site = Site::new();
    let mut daemon = site.attach().await;
    let inputs = vec![
        site.input("plain", "#!/bin/sh\n", false),
        site.input("crlf", "#!/usr/bin/env sh\r\n", true),
        site.input("orphan", "#!/no/such/shell -e\n", true),
        site.input("foreign", b"\x7fELF\0\0", true),
    ];
    for (program, code, cause) in [
        ("no-such-program", 127, "--input"),
        ("/no/such/program", 127, "`readable`"),
        ("plain", 126, "chmod +x"),
        ("./crlf", 126, "CRLF"),
        ("./orphan", 126, "the interpreter /no/such/shell,"),
        ("./foreign", 126, "is not a program for"),
        ("/usr", 126, "is a directory"),
    ] {
        let step = Work { inputs: inputs.clone(), action: command(program, &[]) };
        let ending = daemon.run(step).await.ending;
        assert!(matches!(ending, Ending::NotFound(_) | Ending::NotRunnable(_)), "{ending}");
        assert_eq!(ending.exit_code(), Some(code), "{ending}");
        assert!(ending.to_string().contains(cause), "{ending}");
    }
}

async fn cancelling_sends_term_to_the_whole_tree_and_keeps_the_output() {
    let site = Site::new();
    let mut daemon = site.attach().await;
    let child = "trap \"echo saved; exit\" TERM; echo ready; while :; do sleep 0.01; done";
    let attempt = daemon.start(sh(&format!("setsid sh -c '{child}' & wait")));
    daemon.first_line(attempt).await;
    daemon.local.cancel(attempt);
    let outcome = daemon.outcome(attempt).await;
    assert_eq!((outcome.ending, &*text(&outcome.stdout)), (Ending::Cancelled, "ready\nsaved\n"));

    daemon.local.cancel(attempt);
    daemon.sh("true").await;
}

async fn a_task_that_ignores_term_is_killed_after_the_grace() {
    let site = Site::with(|it| it.kill_grace = Span::from_millis(20));
    let mut daemon = site.attach().await;
    let attempt = daemon.start(sh("trap '' TERM; sleep 600 & echo $$ $!; wait"));
    let pids = daemon.pids(&site, attempt).await;
    daemon.local.cancel(attempt);
    assert_eq!(daemon.outcome(attempt).await.ending, Ending::Cancelled);
    assert!(!pids.iter().any(|pid| is_alive(pid)));
}

async fn cancelling_works_while_inputs_are_being_placed() {
    let site = Site::new();
    let mut daemon = site.attach().await;
    let inputs = vec![site.input("data", vec![0; 1 << 20], false)];
    let attempt = daemon.start(Work { inputs, action: command("touch", &[&site.shared("ran")]) });
    daemon.local.cancel(attempt);
    assert_eq!(daemon.outcome(attempt).await.ending, Ending::Cancelled);
    daemon.sh("true").await;
    assert!(!Path::new(&site.shared("ran")).exists());
}

async fn wall_time_is_enforced() {
    let site = Site::with(|it| it.kill_grace = Span::from_millis(20));
    let mut daemon = site.attach().await;
    let limit = Span::from_millis(30);
    for script in ["sleep 600", "kill -STOP $$", "while :; do echo chatter; done"] {
        let outcome = daemon.run_with(sh(script), |launch| launch.max_time = Some(limit)).await;
        assert_eq!(outcome.ending, Ending::TimedOut(limit), "{script}");
    }
    let forever = Some(Span::from_millis(u64::MAX));
    assert!(daemon.run_with(sh("true"), |it| it.max_time = forever).await.ending.is_success());
}

async fn a_task_dies_with_its_helper_and_the_next_one_runs() {
    let site = Site::new();
    let mut daemon = site.attach().await;
    let bystander = daemon.start(sh("echo $$; exec sleep 600"));
    let bystander = daemon.pids(&site, bystander).await.remove(0);
    for blow in [Signal::SIGKILL, Signal::SIGSTOP] {
        let attempt = daemon.start(sh("setsid sleep 600 & echo $$ $!; wait"));
        let (line, pids) = (daemon.first_line(attempt).await, daemon.pids(&site, attempt).await);
        signal(&parent_of(&pids[0]), blow);
        let outcome = daemon.outcome(attempt).await;
        assert_eq!(outcome.ending, Ending::Signalled(9));
        assert_eq!(text(&outcome.stdout).trim(), line.join(" "));
        assert!(!pids.iter().any(|pid| is_alive(pid)));
        daemon.sh("true").await;
    }
    assert!(is_alive(&bystander));
}

async fn deleted_scratch_is_the_site_s_fault_whatever_the_exit_code() {
    let site = Site::new();
    let mut daemon = site.attach().await;
    for (then, outputs) in [("touch file", &[][..]), ("true", &["out"]), ("true", &[])] {
        let outputs = outputs.iter().map(|it| it.parse().unwrap()).collect();
        let script = format!("touch here; sleep 600 & echo $!; wait; {then}");
        let attempt = daemon.start(Action { outputs, ..sh(&script) });
        let sleeper = daemon.pids(&site, attempt).await.remove(0);
        std::fs::remove_dir_all(site.work_with("here").parent().unwrap()).unwrap();
        signal(&sleeper, Signal::SIGKILL);
        let ending = daemon.outcome(attempt).await.ending;
        assert_eq!(ending.fault(), Some("its scratch directory was deleted"), "{ending}");
        daemon.local.forget(attempt);
        daemon.sh("touch file").await;
    }
}
