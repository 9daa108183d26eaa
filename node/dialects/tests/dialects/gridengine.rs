//! Against output recorded from Grid Engine 8.1.9. What `but` puts in was not recorded.

use smartgrid_dialects::{System::GridEngine, *};
use smartgrid_proto::Shape;

use crate::transcript::*;

fn scene(name: &str) -> Scene {
    Scene::of(GridEngine, &[name])
}

/// A Grid Engine that spans machines, with `resources` as more rows of `qconf -sc`.
fn spanning(resources: &str) -> Scene {
    (scene("submit").but("$pe_slots", "$fill_up"))
        .but("control_slaves     FALSE", "control_slaves     TRUE")
        .but("\nslots               s ", &format!("\n{resources}\nslots s "))
}

#[test]
fn consumables_are_divided_as_the_administrator_defined_them() {
    let mut shell = spanning("m_mem_free m MEMORY <= YES YES 0 0\ngpu g INT <= YES JOB 0 0");
    assert_eq!(dialect(GridEngine).submit(&mut shell, &awkward()), Ok(BatchId("1".into())));
    shell.assert_said(&["-pe smp 9 -l m_mem_free=112M -l gpu=2 -l h_rt=3661", "-r n -m n"]);
}

#[test]
fn memory_that_is_not_consumable_is_asked_of_the_machine() {
    let mut shell = scene("submit");
    let request = asking(Shape { machines: 1, processes: 1, gpus: 0, ..awkward().shape });
    dialect(GridEngine).submit(&mut shell, &request).unwrap();
    shell.assert_said(&["-pe smp 7 -l mem_free=1000M"]);
}

#[test]
fn what_cannot_be_asked_for_is_refused() {
    for request in
        [asking(Shape { gpus: 1, ..small().shape }), asking(Shape { gpus: 0, ..awkward().shape })]
    {
        let outcome = dialect(GridEngine).submit(&mut scene("submit"), &request);
        assert!(matches!(outcome, Err(NotSubmitted::Refused(_))), "{outcome:?}");
    }
}

#[test]
fn held_jobs_and_those_in_error_are_stuck() {
    assert_eq!(state_of(GridEngine, scene("list"), "sg-running"), State::Running);
    assert_eq!(state_of(GridEngine, scene("list"), "sg-queued"), State::Queued);
    for shell in [scene("list"), scene("list").but("hqw", "Eqw")] {
        assert!(matches!(state_of(GridEngine, shell, "sg-held"), State::Stuck(_)));
    }
}

#[test]
fn the_accounting_record_tells_how_a_job_ended() {
    for (name, id, end) in [
        ("timeout", "1", End::TimedOut),
        ("finished", "2", End::Finished),
        ("exit", "3", failed("exit status 3")),
        ("signal", "4", failed("killed by signal 15")),
        ("running", "10", End::Cancelled),
    ] {
        let shell = scene(&format!("end-{name}"));
        assert_eq!(end_of(GridEngine, shell, &format!("sg-{name}"), id), Some(end));
    }
    let shell = scene("end-timeout").but("h_rt=2", "h_rt=600,h_vmem=1M");
    assert_eq!(end_of(GridEngine, shell, "sg-timeout", "1"), Some(End::OutOfMemory));
    assert_eq!(end_of(GridEngine, scene("end-unknown"), "sg-gone", "99"), None);
    assert_eq!(end_of(GridEngine, scene("end-exit"), "sg-old", "3"), None);
}

#[test]
fn a_job_that_has_reused_an_id_is_not_cancelled() {
    let mut shell = scene("cancel");
    let jobs = [job("sg-running", "10"), job("sg-old", "11"), job("sg-gone", "99")];
    assert_eq!(dialect(GridEngine).cancel(&mut shell, &jobs), Ok(()));
    assert_eq!(shell.last(), "qdel 10\n");
}

#[test]
fn a_survey_counts_the_slots_of_usable_queues() {
    let survey = |mut shell: Scene| dialect(GridEngine).survey(&mut shell).unwrap();
    let idle = survey(scene("survey"));
    assert_eq!((idle.machines, idle.cores, idle.free_cores, idle.machine_cores), (1, 2, 2, 2));
    assert_eq!(idle.memory.rounded(), "23.5G");
    let busy = survey(scene("survey-busy"));
    assert_eq!((busy.free_cores, busy.queued_cores), (0, 3));
    assert_eq!(survey(scene("survey").but("'state_string'>", "'state_string'>d")).machines, 0);
}

#[test]
fn a_name_that_xml_forbids_spoils_no_list() {
    let shell = scene("list").but("sg-held", "sg-\u{1b}held&amp;");
    assert_eq!(state_of(GridEngine, shell, "sg-running"), State::Running);
}
