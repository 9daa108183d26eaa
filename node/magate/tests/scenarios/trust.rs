//! A member that speaks of a job which is none of its business.

use smartgrid_magate::{Event, JobState};
use smartgrid_proto::message::{
    Backlog, Command, MaGateMessage, Order, Progress, QueueId, Report, Source,
};
use smartgrid_proto::{Ending, JobId, Needs, Outcome, Stamp};

use crate::world::{World, changed, cores, secs, task};

/// A job of site 0 that runs at site 1, and its grant, which site 2 has somehow come by.
fn overheard() -> (World, JobId, MaGateMessage) {
    let mut world = World::new([0, 1, 0].map(cores));
    world.tapped = Some(Vec::new());
    let job = world.submit(0, task(60_000));
    world.pass(secs(2));
    let is_grant = |message: &MaGateMessage| {
        matches!(
            message,
            MaGateMessage::Command { command: Command::Job { order: Order::Grant(_), .. }, .. }
        )
    };
    let grant = world.tapped.take().unwrap().into_iter().map(|it| it.2).find(is_grant).unwrap();
    (world, job, grant)
}

/// How the job ends if a message comes from some site.
fn after(
    from: usize,
    to: usize,
    forge: impl Fn(&World, MaGateMessage) -> MaGateMessage,
) -> (JobState, usize) {
    let (mut world, job, grant) = overheard();
    let event = Event::Message { from: world.id(from), message: forge(&world, grant) };
    world.tell(to, event);
    (world.finish(job).state(), world.runs.len())
}

const UNHARMED: (JobState, usize) = (JobState::Succeeded, 1);

#[test]
fn only_the_site_that_was_granted_a_task_can_give_its_result() {
    let failure = |world: &World, _| {
        let id = world.runs[0].launch.attempt;
        let progress = Progress::Finished(Outcome::bare(Ending::Exited(1)).into());
        MaGateMessage::Report(Report::Attempt { job: id.job, attempt: id.attempt, progress })
    };
    assert_eq!(after(2, 0, failure), UNHARMED);
    assert_eq!(after(1, 0, failure), (JobState::Failed, 1));
}

#[test]
fn only_its_home_can_stop_a_task() {
    for forged in [Order::Cancel, Order::Release] {
        let command = |_: &World, mut grant| {
            if let MaGateMessage::Command { command: Command::Job { order, .. }, .. } = &mut grant {
                *order = forged.clone();
            }
            grant
        };
        assert_eq!(after(2, 1, command), UNHARMED);
        assert!(forged != Order::Cancel || after(0, 1, command) != UNHARMED);
    }
}

#[test]
fn only_its_home_can_read_a_tasks_log_at_the_site() {
    let (world, ..) = overheard();
    let log = Source::Log {
        attempt: world.runs[0].launch.attempt,
        stream: smartgrid_proto::Stream::Stdout,
    };
    assert_eq!([0, 2].map(|site| world.may_pull(1, site, log)), [true, false]);
}

#[test]
fn a_site_that_a_job_does_not_allow_hears_nothing_of_it() {
    let mut world = World::new([0, 1, 4].map(cores));
    world.tapped = Some(Vec::new());
    let only_there =
        changed(crate::world::sweep(20, 5000), |action| action.needs.sites = ["s1".into()].into());
    let job = world.submit(0, only_there);
    assert_eq!(world.finish(job).tally.succeeded, 20);
    assert!(world.tapped.unwrap().iter().all(|&(_, to, _)| to != 2));
}

#[test]
fn a_site_that_is_named_like_anothers_id_does_not_pass_for_it() {
    let world = World::new([0, 0].map(cores));
    let word = world.id(0).to_string();
    let name = word.parse().unwrap();
    assert_eq!([0, 1].map(|site| world.id(site).answers_to(&name, &word)), [true, false]);
}

#[test]
fn a_command_that_no_home_would_make_gets_no_answer() {
    let (mut world, job, _) = overheard();
    let attempts = vec![world.runs[0].launch.attempt.attempt; 200_000];
    let job = JobId { home: world.id(2).tag(), ..job };
    let needs = Needs { sites: ["x".repeat(1 << 20)].into(), ..Needs::default() }.into();
    let (queue, backlog, sent) = (QueueId(Stamp::default()), Backlog::default(), world.sent);
    for command in [
        Command::Job { job, proof: None, attempts, order: Order::Audit },
        Command::Offer { queue, needs, user: None, backlog },
    ] {
        let message = MaGateMessage::Command { stamp: Stamp::default(), command };
        world.tell(1, Event::Message { from: world.id(2), message });
    }
    assert_eq!(world.sent, sent);
}
