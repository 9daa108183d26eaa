//! Short tasks that wait at the runner. The world itself checks that nothing is oversubscribed.

use smartgrid_magate::JobState;
use smartgrid_proto::{Ending, Outcome, Timestamp};

use crate::world::{Run, World, at_most_once, changed, cores, secs, sweep, task};

/// A world whose runners time their tasks. Each takes its first argument, but for every `long`th.
fn timed(sites: [u32; 2], long: u64) -> World {
    let mut world = World::new(sites.map(cores));
    world.program = Box::new(move |_, launch| {
        let mut outcome = Outcome::bare(Ending::Exited(0));
        outcome.usage.started = Some(Timestamp(1));
        let millis = launch.work.action.arguments[0].parse().unwrap();
        (if launch.number % long == long - 1 { 5000 } else { millis }, outcome)
    });
    world
}

fn was_queued(run: &&Run) -> bool {
    run.launch.lane != run.launch.attempt
}

#[test]
fn only_short_tasks_that_may_run_again_are_queued_at_the_runner() {
    for (step, is_queued) in
        [(sweep(500, 2), true), (sweep(500, 40), false), (at_most_once(sweep(500, 2)), false)]
    {
        let mut world = timed([0, 2], u64::MAX);
        let job = world.submit(0, step);
        assert_eq!(world.finish(job).tally.succeeded, 500);
        let queued = world.runs.iter().filter(was_queued).count();
        assert!(if is_queued { queued > 400 } else { queued == 0 }, "{queued}");
    }
}

#[test]
fn what_waits_behind_a_long_task_takes_another_slot() {
    let mut world = timed([2, 0], 300);
    let (job, began) = (world.submit(0, sweep(500, 2)), world.now);
    assert_eq!(world.finish(job).tally.succeeded, 500);
    assert!(world.runs.iter().all(|run| run.at < began + secs(2)));
    assert_eq!(world.runs.len(), 500);
}

#[test]
fn a_sweep_of_short_tasks_gives_way_to_another_queue_and_to_a_cancellation() {
    let mut world = timed([2, 0], u64::MAX);
    let flood = world.submit(0, sweep(1_000_000, 2));
    world.run_until(|world| world.runs.iter().filter(was_queued).count() > 50);
    let wide = world.submit(0, changed(task(2), |action| action.needs.cores = 2));
    world.pass(secs(1));
    assert_eq!(world.status(wide).state(), JobState::Succeeded);

    world.with(0, |magate, store, now| magate.cancel(store, now, flood));
    let started = world.runs.len();
    assert_eq!(world.finish(flood).state(), JobState::Cancelled);
    assert!(world.runs.len() <= started + 4);
}

#[test]
fn no_task_of_a_lane_runs_twice_or_is_lost_when_the_daemon_dies() {
    for home in [0, 1] {
        let mut world = timed([0, 2], u64::MAX);
        let job = world.submit(home, sweep(600, 2));
        for ran in [100, 333] {
            world.run_until(|world| world.runs.len() >= ran);
            world.kill(1);
            world.start(1);
        }
        assert_eq!(world.finish(job).tally.succeeded, 600);
        assert_eq!(world.runs.len(), 600);
    }
}
