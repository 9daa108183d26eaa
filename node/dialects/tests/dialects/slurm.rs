//! Against output recorded from Slurm 22.05.8, and in one scene from 24.11.5.
//! What `but` puts in was not recorded.

use smartgrid_dialects::{System::Slurm, *};
use smartgrid_proto::{Size, Span};

use crate::transcript::*;

fn scene(name: &str) -> Scene {
    Scene::of(Slurm, &[name])
}

#[test]
fn needs_are_rounded_up_for_the_fullest_machine() {
    let mut shell = scene("submit");
    assert_eq!(dialect(Slurm).submit(&mut shell, &awkward()), Ok(BatchId("1".into())));
    shell.assert_said(&["--nodes=2 --ntasks=3 --cpus-per-task=3 --ntasks-per-node=2"]);
    shell.assert_said(&["--mem=667M --gres=gpu:2 --time=62", "--no-requeue"]);
}

#[test]
fn the_ways_to_wait_and_to_end_are_told_apart() {
    for (tag, state) in [
        ("sg-running", State::Running),
        ("sg-held", State::Stuck("JobHeldUser".into())),
        ("sg-wide", State::Stuck("PartitionConfig".into())),
        ("sg-finished", State::Ended(End::Finished)),
        ("sg-exit", State::Ended(failed("exit status 3"))),
        ("sg-signal", State::Ended(failed("killed by signal 9"))),
        ("sg-cancelled", State::Ended(End::Cancelled)),
        ("sg-timeout", State::Ended(End::TimedOut)),
        ("sg-queued", State::Ended(End::Preempted)),
        ("sg-node", State::Ended(End::MachineFailed)),
    ] {
        assert_eq!(state_of(Slurm, scene("list"), tag), state, "{tag}");
    }
    assert_eq!(state_of(Slurm, scene("list-early"), "sg-waiting"), State::Queued);
    let shell = scene("list").but("TIMEOUT", "OUT_OF_MEMORY");
    assert_eq!(state_of(Slurm, shell, "sg-timeout"), State::Ended(End::OutOfMemory));
}

#[test]
fn an_exit_status_is_read_as_later_releases_print_it() {
    for (tag, state) in [
        ("sg-running", State::Running),
        ("sg-waiting", State::Queued),
        ("sg-finished", State::Ended(End::Finished)),
        ("sg-exit", State::Ended(failed("exit status 3"))),
        ("sg-signal", State::Ended(failed("killed by signal 9"))),
        ("sg-wide", State::Ended(failed("Slurm could not start it: BadConstraints"))),
        ("sg-cancelled", State::Ended(End::Cancelled)),
        ("sg-queued", State::Ended(End::Preempted)),
        ("sg-node", State::Ended(End::MachineFailed)),
    ] {
        assert_eq!(state_of(Slurm, scene("list-24.11"), tag), state, "{tag}");
    }
    let state = |old, new, tag| state_of(Slurm, scene("list-24.11").but(old, new), tag);
    assert_eq!(state("|0:0|", "||", "sg-running"), State::Running);
    assert_eq!(
        state("|3:0|", "||", "sg-exit"),
        State::Ended(failed("Slurm's reason is NonZeroExitCode"))
    );
    let unstarted = State::Ended(failed("Slurm could not start it: JobLaunchFailure"));
    assert_eq!(state("3:0|NonZeroExitCode", "0:53|JobLaunchFailure", "sg-exit"), unstarted);
    assert_eq!(state("Resources", "waits for a|b", "sg-waiting"), State::Queued);
}

#[test]
fn a_job_that_has_reused_an_id_is_not_cancelled() {
    let mut shell = scene("cancel");
    let jobs = [job("sg-cancelled", "10"), job("sg-old", "1"), job("sg-gone", "99")];
    assert_eq!(dialect(Slurm).cancel(&mut shell, &jobs), Ok(()));
    assert_eq!(shell.last(), "scancel 10\n");
}

#[test]
fn a_job_sent_to_another_cluster_is_followed_there() {
    let directives = vec!["--clusters=far".into()];
    let slurm = Slurm.dialect(Options { directives, ..options() }).unwrap();
    let id = slurm.submit(&mut scene("submit").but("1\n", "Welcome\n10;far\n"), &small()).unwrap();
    assert_eq!(id.0, "10;far");
    assert!(slurm.list(&mut scene("list"), "sg-").unwrap().jobs.iter().any(|job| job.id == id));
    let mut shell = scene("cancel");
    slurm.cancel(&mut shell, &[("sg-cancelled".into(), id)]).unwrap();
    assert_eq!(shell.last(), "scancel --clusters=far 10\n");
}

#[test]
fn the_lack_of_an_accounting_database_is_no_trouble() {
    assert_eq!(end_of(Slurm, scene("pm"), "sg-exit", "3"), None);
}

#[test]
fn a_machine_that_is_down_and_a_job_that_is_held_do_not_count() {
    let cluster = dialect(Slurm).survey(&mut scene("survey-down")).unwrap();
    assert_eq!((cluster.machines, cluster.cores, cluster.free_cores), (1, 2, 0));
    assert_eq!((cluster.queued_cores, cluster.spans_machines), (2, false));
}

#[test]
fn a_survey_adds_up_the_default_partition() {
    let mut shell = scene("survey-idle")
        .but("(null)", "gpu:a100:4(S:0,2),mps:100")
        .but("|infinite|", "|1-02:00:00|");
    let expected = Cluster {
        machines: 2,
        cores: 4,
        free_cores: 4,
        memory: Size(8000 << 20),
        gpus: 8,
        machine_cores: 2,
        machine_memory: Size(4000 << 20),
        machine_gpus: 4,
        spans_machines: true,
        max_time: Some(Span::from_secs(26 * 3600)),
        queued_cores: 0,
        limits: JobLimits::default(),
    };
    assert_eq!(dialect(Slurm).survey(&mut shell), Ok(expected));
}
