//! Jobs that use fields which some node's release does not have.

use smartgrid_magate::{Event, JobState, Standing, Submission};
use smartgrid_proto::message::{Command, MaGateMessage, Refusal, Report};
use smartgrid_proto::{Capacity, Job, Mismatch, Plan, Step, Timestamp};

use crate::world::{World, changed, cores, secs, task};

fn newer(count: u32) -> Capacity {
    Capacity { extensions: ["open_stdin".into()].into(), ..cores(count) }
}

fn with_open_stdin() -> Step {
    changed(task(1000), |it| it.open_stdin = true)
}

#[test]
fn an_unknown_optional_extension_outlasts_a_restart_and_reaches_the_task() {
    let mut world = World::new([0, 1].map(cores));
    let step = changed(task(1000), |it| it.unknown.put("colour", false, &7));
    let unknown = step.action().unwrap().unknown.clone();
    world.kill(1);
    let job = world.submit(0, step);
    world.pass(secs(1));
    world.kill(0);
    [0, 1].into_iter().for_each(|site| world.start(site));
    assert_eq!(world.finish(job).state(), JobState::Succeeded);
    assert_eq!(world.runs[0].launch.work.action.unknown, unknown);
}

#[test]
fn a_task_with_a_required_extension_goes_only_where_that_is_known() {
    let mut world = World::new([cores(4), cores(4), newer(1)]);
    world.kill(2);
    let (job, plain) = (world.submit(0, with_open_stdin()), world.submit(0, task(1000)));
    assert_eq!(world.finish(plain).state(), JobState::Succeeded);
    let (magate, store) = world.daemon(0);
    let standing = &magate.explain(store, world.now, job).waits[0].sites[0].2;
    assert_eq!(*standing, Standing::Unsuitable(Mismatch::Extension("open_stdin".into())));

    world.start(2);
    world.finish(job);
    assert_eq!(world.sites_of(job), [2]);
}

#[test]
fn a_site_that_is_offered_such_a_task_all_the_same_declines_it_by_name() {
    let mut world = World::new([cores(0), cores(1), newer(1)]);
    world.tapped = Some(Vec::new());
    let job = world.submit(0, with_open_stdin());
    world.finish(job);
    let mut sent = world.tapped.replace(Vec::new()).unwrap().into_iter().map(|it| it.2);
    let offer =
        sent.find(|it| matches!(it, MaGateMessage::Command { command: Command::Offer { .. }, .. }));

    world.tell(1, Event::Message { from: world.id(0), message: offer.unwrap() });
    world.pass(secs(1));
    let refusal = Refusal::Unsuitable(Mismatch::Extension("open_stdin".into()));
    assert!(world.tapped.unwrap().iter().any(|(.., message)| {
        matches!(message, MaGateMessage::Report(Report::Decline { reason, .. }) if *reason == refusal)
    }));
}

#[test]
fn a_node_that_lacks_a_required_extension_is_not_asked_to_keep_the_job() {
    let mut world = World::new([newer(1), newer(0), cores(0)]);
    world.pass(secs(1));
    let job = Job { replicate: Some(true), ..with_open_stdin().into() };
    let plan = Plan::new(job).unwrap();
    let submission = Submission::new(plan, Timestamp(0));
    let refused = world.with(0, |magate, store, now| magate.submit(store, now, submission));
    let refused = refused.unwrap_err().to_string();
    assert!(refused.contains("too old to know `open_stdin`"), "{refused}");
}
