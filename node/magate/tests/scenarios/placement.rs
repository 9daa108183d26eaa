//! Where tasks go, and in what order.

use std::time::Duration;

use smartgrid_datastore::meet::{Hints, SMALL_COMMUNITY, Searches};
use smartgrid_magate::{Event, Holdup, JobState, PullFailure, Standing, Submission};
use smartgrid_proto::message::{Refusal, Source};
use smartgrid_proto::{
    Blob, Capacity, FileEntry, FileKind, Hash, JobId, Mismatch, Plan, Query, Size, Step, Timestamp,
};

use crate::world::{World, at_most_once, changed, cores, secs, sweep, task};

fn standings(world: &World, job: JobId) -> Vec<(String, Standing)> {
    let (magate, store) = world.daemon(world.home_of(job));
    let sites = magate.explain(store, world.now, job).waits.remove(0).sites.into_iter();
    let mut named: Vec<_> = sites.map(|(_, name, standing)| (name.to_string(), standing)).collect();
    named.sort_by(|a, b| a.0.cmp(&b.0));
    named
}

const BLOB: Blob = Blob { hash: Hash([1; 32]), size: Size(1) };

/// The stand-in runner gives a task's inputs back as its outputs.
fn with_file(step: Step) -> Step {
    let entry =
        FileEntry::new("data".parse().unwrap(), FileKind::File { blob: BLOB, executable: false });
    let step = changed(step, |action| action.outputs = vec![entry.path.clone()]);
    Step { inputs: [entry].into(), ..step }
}

#[test]
fn a_home_that_has_room_runs_the_task_and_one_that_has_none_sends_it_away() {
    let mut world = World::new([cores(1), cores(8)]);
    let [first, second] = [(); 2].map(|()| world.submit(0, task(5000)));
    world.pass(Duration::from_millis(100));
    assert_eq!((world.sites_of(first), world.sites_of(second)), (vec![0], vec![1]));
}

#[test]
fn equal_jobs_fill_every_slot_and_start_in_order() {
    let mut world = World::new([2, 2, 2, 2].map(cores));
    let began = world.now;
    let jobs: Vec<JobId> = (0..40).map(|_| world.submit(0, task(1000))).collect();
    jobs.iter().for_each(|&job| assert_eq!(world.finish(job).state(), JobState::Succeeded));

    assert!(world.now - began < Duration::from_millis(5300), "five rounds of eight");
    let starts: Vec<_> = jobs.iter().map(|&job| world.runs_of(job)[0].at).collect();
    let in_order = |pair: &[_]| pair[0] <= pair[1] + Duration::from_millis(20);
    assert!(starts.windows(2).all(in_order), "but for the time that a grant travels: {starts:?}");
}

#[test]
fn a_waiting_task_runs_wherever_a_slot_is_free_first() {
    let mut world = World::new([0, 1, 1].map(cores));
    world.submit(1, task(600_000));
    world.submit(2, task(30_000));
    let job = world.submit(0, task(1000));
    world.pass(secs(5));
    assert!(matches!(
        standings(&world, job)[..],
        [_, (_, Standing::InWaitQueue(..)), (_, Standing::InWaitQueue(..))]
    ));

    world.pass(secs(26));
    assert_eq!(world.sites_of(job), [2]);
}

#[test]
fn a_search_widens_until_a_site_with_the_label_joins() {
    let labelled = Capacity { labels: [("gpu".into(), "big".into())].into(), ..cores(1) };
    let mut world = World::new([cores(1), labelled]);
    world.nodes[0].overlooks = Some(1);
    world.pass(secs(2));
    let step =
        changed(task(10), |action| action.needs.require = [("gpu".into(), "big".into())].into());
    let query = Query::Capable(step.action().unwrap().needs.clone());
    let job = world.submit(0, step);
    let round =
        |world: &World| world.daemon(0).1.row::<Searches>(&query).map(|search| search.round);

    assert!(matches!(
        standings(&world, job)[..],
        [(_, Standing::Unsuitable(Mismatch::Label { .. }))]
    ));
    assert_eq!(round(&world), Some(0));
    world.pass(secs(30));
    assert!(round(&world) > Some(1));

    world.nodes[0].overlooks = None;
    assert_eq!(world.finish(job).state(), JobState::Succeeded);
    assert_eq!(round(&world), None);
}

#[test]
fn a_declining_site_says_why_and_whom_to_try() {
    let mut world = World::new([0, 1, 1].map(cores));
    world.nodes[1].settings.takes_guests = false;
    world.start(1);
    world.nodes[0].overlooks = Some(2);
    world.pass(secs(2));
    let unknown = world.id(2);

    let job = world.submit(0, task(10));
    world.pass(Duration::from_millis(50));
    assert_eq!(standings(&world, job)[1], ("s1".into(), Standing::Declined(Refusal::Unconfined)));
    assert!(world.daemon(0).1.row::<Hints>(&unknown).is_some());
}

#[test]
fn quick_tasks_are_fetched_ahead_so_that_no_slot_waits_for_the_network() {
    let mut world = World::new([0, 1].map(cores));
    let began = world.now;
    let job = world.submit(0, sweep(1000, 1));
    assert_eq!(world.finish(job).tally.succeeded, 1000);
    assert!(world.now - began < secs(2), "a round trip for each task would take over 10 s");
}

#[test]
fn tasks_fetched_ahead_are_handed_back_when_the_slot_stays_taken() {
    let mut world = World::new([0, 1, 1].map(cores));
    world.submit(2, task(10_000));
    world.submit(0, sweep(200, 1));
    let [long, last] = [600_000, 10].map(|millis| world.submit(0, task(millis)));
    world.finish(last);

    assert_eq!((world.sites_of(long), world.sites_of(last)), (vec![1], vec![2]));
    assert_eq!(world.runs_of(last)[0].launch.attempt.attempt.number, 2);
    assert_eq!(world.tasks(last)[0].attempts, 1);
}

#[test]
fn a_task_starts_once_its_inputs_are_there_and_ends_once_its_outputs_are_home() {
    let mut world = World::new([0, 1, 0].map(cores));
    world.pull.0 = secs(100);
    let job = world.submit(0, with_file(task(10)));
    let holdup = |world: &World| {
        world.daemon(0).0.explain(&world.daemon(0).1, world.now, job).holdups[0].2.clone()
    };
    let may_pull = |world: &World, at: usize, who: usize, blob| {
        world.may_pull(at, who, Source::file(job, blob))
    };

    world.pass(secs(90));
    assert_eq!((holdup(&world), world.runs.len()), (Holdup::Starting, 0));
    assert!(may_pull(&world, 0, 1, BLOB) && !may_pull(&world, 0, 2, BLOB));
    assert!(!may_pull(&world, 0, 1, Blob { hash: Hash([2; 32]), ..BLOB }));

    world.pass(secs(90));
    assert_eq!(
        (holdup(&world), world.status(job).state()),
        (Holdup::Collecting, JobState::Running)
    );
    assert!(may_pull(&world, 1, 0, BLOB) && !may_pull(&world, 1, 2, BLOB));
    assert_eq!(world.finish(job).state(), JobState::Succeeded);
}

#[test]
fn a_core_runs_other_work_while_a_tasks_inputs_are_on_their_way() {
    let mut world = World::new([0, 1].map(cores));
    world.pull.0 = secs(100);
    let slow = world.submit(0, with_file(task(10)));
    world.pass(secs(1));
    let began = world.now;
    for home in [0, 1] {
        let other = world.submit(home, task(10));
        assert_eq!(world.finish(other).state(), JobState::Succeeded);
    }
    assert!(world.now - began < secs(2));

    // It waits for the core for as long as its inputs took.
    world.submit(1, task(150_000));
    assert_eq!(world.finish(slow).state(), JobState::Succeeded);
    assert_eq!(world.runs_of(slow)[0].launch.attempt.attempt.number, 1);
    assert!(world.stopped_pulls.is_empty());
}

#[test]
fn a_site_that_is_downloading_takes_only_a_few_tasks_more() {
    let mut world = World::new([0, 1].map(cores));
    world.pull.0 = secs(100);
    let job = world.submit(0, with_file(sweep(50, 10)));
    world.pass(secs(90));
    let holdups = world.daemon(0).0.explain(&world.daemon(0).1, world.now, job).holdups;
    assert_eq!(holdups.iter().filter(|it| it.2 == Holdup::Starting).count(), 2);
}

#[test]
fn a_site_that_is_downloading_reports_to_a_home_that_is_down_only_once() {
    let mut world = World::new([0, 1].map(cores));
    world.pull.0 = secs(100);
    world.submit(0, with_file(sweep(50, 10)));
    world.pass(secs(2));
    world.tell(1, Event::Disconnected(world.id(0)));
    let sent = world.sent;
    (0..10).for_each(|_| world.tell(1, Event::Disconnected(world.id(0))));
    assert_eq!(world.sent, sent);
}

#[test]
fn a_job_whose_inputs_never_arrive_fails_and_says_so() {
    let mut world = World::new([0, 1].map(cores));
    world.pull.1 = Err(PullFailure::Unavailable);
    let job = world.submit(0, at_most_once(with_file(task(10))));
    assert_eq!(world.finish(job).tally.failed, 1);
    assert!(
        world.tasks(job)[0]
            .outcome
            .as_ref()
            .unwrap()
            .ending
            .to_string()
            .contains("inputs did not arrive")
    );
}

#[test]
fn a_site_cannot_send_home_a_file_that_the_job_did_not_declare() {
    let mut world = World::new([0, 1].map(cores));
    let job = world.submit(0, changed(with_file(task(10)), |action| action.outputs.clear()));
    assert_eq!(world.finish(job).tally.failed, 1);
    assert_eq!(world.tasks(job)[0].outcome.as_ref().unwrap().outputs, []);
}

#[test]
fn a_repeated_submission_makes_no_second_job() {
    let mut world = World::new([cores(1)]);
    let submit = |world: &mut World, key: &str| {
        let plan = Plan::new(task(10).into()).unwrap();
        let submission = Submission {
            resumes: None,
            plan,
            owner: None,
            user: None,
            idempotency_key: Some(key.into()),
            at: Timestamp(0),
        };
        world.with(0, |magate, store, now| magate.submit(store, now, submission).unwrap())
    };
    let first = submit(&mut world, "a");
    world.pass(secs(1));
    world.start(0);
    assert_eq!(submit(&mut world, "a"), first);
    assert_eq!(submit(&mut world, "b").number, first.number + 1);
}

#[test]
fn a_remote_task_costs_six_messages_however_long_it_runs() {
    let mut world = World::new([0, 1].map(cores));
    let job = world.submit(0, task(7_200_000));
    world.finish(job);
    world.pass(secs(60));
    assert_eq!(world.sent, 6, "offer, accept, grant, started, finished, release");
}

#[test]
fn in_a_large_community_a_busy_site_tells_its_wait_queue_of_an_idle_one() {
    let mut world =
        World::new([0, 1, 1].map(cores).into_iter().chain(vec![cores(0); SMALL_COMMUNITY]));
    let idle = world.id(2);
    world.nodes[0].overlooks = Some(2);
    world.submit(1, task(600_000));
    world.submit(2, task(4000));
    world.pass(secs(2));
    let job = world.submit(0, task(10));

    world.run_until(|world| world.daemon(0).1.row::<Hints>(&idle).is_some());
    assert_eq!(world.status(job).state(), JobState::Waiting);
    assert_eq!(world.daemon(0).1.row::<Hints>(&idle).unwrap().load.free_cores, 1);
}

#[test]
fn a_site_that_goes_down_while_it_fetches_inputs_knows_that_the_task_never_started() {
    let mut world = World::new([0, 1].map(cores));
    world.pull.0 = secs(100);
    let job = world.submit(0, at_most_once(with_file(task(10))));
    world.pass(secs(30));
    world.cut_power(1);
    world.start(1);
    assert_eq!((world.finish(job).state(), world.runs.len()), (JobState::Succeeded, 1));
}
