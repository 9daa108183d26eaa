//! An at-most-once task that finishes after its site was given up.

use smartgrid_magate::{JobState, TaskState};
use smartgrid_proto::JobId;

use crate::sums::{self, finish, job, retry};
use crate::world::{GRACE, World, secs};

const ONCE: &str = "command = ['mix', '30000'], outputs = ['v'], at_most_once = true, site = 's1'";

/// Submits a flow, and lets site 1 be silent for longer than the grace period.
fn after_a_silence(flow: &str) -> (World, JobId) {
    let (mut world, _) = sums::world([0, 1, 1]);
    let job = world.submit(0, job(&flow.replace("ONCE", ONCE)));
    world.pass(secs(5));
    world.nodes[1].is_cut_off = true;
    world.pass(GRACE * 2);
    assert_eq!(world.tasks(job)[0].state, TaskState::Lost);
    world.nodes[1].is_cut_off = false;
    world.pass(secs(30));
    assert_eq!(world.tasks(job)[0].outcome.as_ref().expect("it is kept").outputs.len(), 1);
    (world, job)
}

#[test]
fn its_result_becomes_that_of_its_ended_job() {
    let (mut world, job) = after_a_silence("steps.a = { ONCE }");
    world.start(0);
    let status = finish(&mut world, job);
    assert_eq!((status.state(), status.tally.lost, world.runs.len()), (JobState::Succeeded, 0, 1));
}

#[test]
fn its_result_counts_when_a_job_that_still_ran_ends() {
    let other = "steps.b = { command = ['mix', '900000'], site = 's2' }";
    let (mut world, job) = after_a_silence(&format!("steps.a = {{ ONCE }}\n{other}"));
    world.start(0);
    assert_eq!(finish(&mut world, job).state(), JobState::Succeeded);
}

#[test]
fn a_retry_goes_on_from_its_result_without_running_it_again() {
    let (mut world, job) = after_a_silence(
        "steps.a = { ONCE }
         steps.b = { command = ['mix'], after = 'a' }
         steps.c = { command = ['mix'], after = 'a', when = 'always' }",
    );
    assert_eq!(finish(&mut world, job).state(), JobState::Failed);
    let earlier = world.runs.len();
    retry(&mut world, job);
    assert_eq!(finish(&mut world, job).state(), JobState::Succeeded);
    let inputs = world.runs[earlier..].iter().map(|run| run.launch.work.inputs[0].path.as_str());
    assert_eq!(Vec::from_iter(inputs), ["a/v", "a/v"]);
}
