//! Against output recorded from HTCondor 23.9.6.

use smartgrid_dialects::{System::HtCondor, *};
use smartgrid_proto::Shape;

use crate::transcript::*;

fn scene(name: &str) -> Scene {
    Scene::of(HtCondor, &[name])
}

#[test]
fn a_job_gets_all_it_needs_in_one_slot() {
    let mut shell = scene("submit");
    let outcome = dialect(HtCondor).submit(&mut shell, &awkward());
    assert!(matches!(outcome, Err(NotSubmitted::Refused(_))));
    let outcome =
        dialect(HtCondor).submit(&mut shell, &asking(Shape { machines: 1, ..awkward().shape }));
    assert_eq!(outcome, Ok(BatchId("1".into())));
    shell.assert_said(&["request_cpus = 9\nrequest_memory = 1000\nrequest_gpus = 2\n"]);
    shell.assert_said(&["allowed_job_duration = 3661\n"]);
}

#[test]
fn a_path_is_never_taken_for_a_macro() {
    let mut shell = scene("submit");
    let request = Request { directory: "/a/$$(b)".into(), ..small() };
    dialect(HtCondor).submit(&mut shell, &request).unwrap();
    shell.assert_said(&[r"/a/\044\044\050b\051"]);
}

#[test]
fn a_job_held_before_it_starts_is_stuck() {
    assert_eq!(state_of(HtCondor, scene("list"), "sg-running"), State::Running);
    assert_eq!(state_of(HtCondor, scene("list"), "sg-queued"), State::Queued);
    assert!(matches!(state_of(HtCondor, scene("list"), "sg-held"), State::Stuck(_)));
}

#[test]
fn the_history_tells_how_a_job_ended() {
    for (name, id, end) in [
        ("timeout", "1", End::TimedOut),
        ("finished", "2", End::Finished),
        ("exit", "3", failed("exit status 3")),
        ("signal", "4", failed("killed by signal 15")),
        ("running", "10", End::Cancelled),
        ("evicted", "12", End::Preempted),
    ] {
        let shell = scene(&format!("end-{name}"));
        assert_eq!(end_of(HtCondor, shell, &format!("sg-{name}"), id), Some(end));
    }
    assert_eq!(end_of(HtCondor, scene("end-unknown"), "sg-gone", "99"), None);
    assert_eq!(end_of(HtCondor, scene("end-exit"), "sg-old", "3"), None);
}

#[test]
fn a_job_is_removed_by_its_id_and_tag_together() {
    let mut shell = scene("cancel");
    assert_eq!(dialect(HtCondor).cancel(&mut shell, &[job("sg-running", "10")]), Ok(()));
    shell.assert_said(&[r#"(ClusterId == 10 && JobBatchName =?= "sg-running")"#]);
}

#[test]
fn a_partitionable_slot_counts_whole_while_it_is_in_use() {
    let cluster = dialect(HtCondor).survey(&mut scene("survey-busy")).unwrap();
    assert_eq!((cluster.machines, cluster.cores, cluster.machine_cores), (1, 2, 2));
    assert_eq!((cluster.free_cores, cluster.queued_cores), (0, 2));
}
