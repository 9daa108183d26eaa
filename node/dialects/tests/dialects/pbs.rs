//! No real PBS has run any of this. documented/pbs.txt is written after OpenPBS's qstat(1B), with
//! the exit statuses and substates of its `job.h`.

use smartgrid_dialects::{System::Pbs, *};
use smartgrid_proto::{Size, Span};

use crate::transcript::*;

fn scene(name: &str) -> Scene {
    Scene::of(Pbs, &[name])
}

#[test]
fn each_machine_is_a_chunk() {
    let mut shell = scene("submit");
    assert_eq!(dialect(Pbs).submit(&mut shell, &awkward()), Ok(BatchId("1.head".into())));
    shell.assert_said(&["select=2:ncpus=6:mpiprocs=2:mem=667mb:ngpus=2 -l place=scatter"]);
    shell.assert_said(&["walltime=01:01:01", "-r n -m n"]);
}

#[test]
fn a_job_that_ends_during_a_query_does_not_spoil_it() {
    assert_eq!(state_of(Pbs, scene("list"), "sg-running"), State::Running);
    assert_eq!(state_of(Pbs, scene("list"), "sg-queued"), State::Queued);
    let why = "Can Never Run: Insufficient amount of resource: ncpus (R: 64 A: 8 T: 8)";
    assert_eq!(state_of(Pbs, scene("list"), "sg-wide"), State::Stuck(why.into()));
}

#[test]
fn the_exit_status_tells_how_a_job_ended() {
    for (status, end) in [
        ("= 0", End::Finished),
        ("= 3", failed("exit status 3")),
        ("= 265", failed("killed by signal 9")),
        ("= -29", End::TimedOut),
        ("= -27", End::OutOfMemory),
        ("= -20", End::MachineFailed),
    ] {
        assert_eq!(
            end_of(Pbs, scene("end-exit").but("= 3", status), "sg-exit", "3.head"),
            Some(end)
        );
    }
    let deleted = scene("end-exit").but("= 93", "= 91").but("= 3", "= 271");
    let comment =
        "comment = Job run at Fri Jan 01 at 10:00 on (a) and terminated by Scheduler@head";
    let preempted = deleted.clone().but("queue = workq", comment);
    assert_eq!(end_of(Pbs, preempted, "sg-exit", "3.head"), Some(End::Preempted));
    assert_eq!(end_of(Pbs, deleted, "sg-exit", "3.head"), Some(End::Cancelled));
    assert_eq!(end_of(Pbs, scene("end-exit"), "sg-old", "3.head"), None);
    assert_eq!(end_of(Pbs, scene("no-history"), "sg-exit", "3.head"), None);
}

#[test]
fn a_job_that_has_reused_an_id_is_not_cancelled() {
    let mut shell = Scene::of(Pbs, &["list", "cancel"]);
    let jobs = [job("sg-running", "10.head"), job("sg-old", "11.head")];
    assert_eq!(dialect(Pbs).cancel(&mut shell, &jobs), Ok(()));
    assert_eq!(shell.last(), "qdel 10.head\n");
}

#[test]
fn a_survey_follows_a_routing_queue_and_joins_virtual_nodes() {
    let expected = Cluster {
        machines: 2,
        cores: 12,
        free_cores: 6,
        memory: Size(24 << 30),
        gpus: 1,
        machine_cores: 8,
        machine_memory: Size(16 << 30),
        machine_gpus: 1,
        spans_machines: true,
        max_time: Some(Span::from_secs(48 * 3600)),
        queued_cores: 6,
        limits: JobLimits::default(),
    };
    let mut shell = scene("survey");
    assert_eq!(dialect(Pbs).survey(&mut shell), Ok(expected));
    assert_eq!(shell.calls.len(), 3, "no jobs are fetched");
}
