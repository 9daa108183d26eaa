//! How a site shares itself out. The world itself checks that nothing is oversubscribed.

use smartgrid_magate::{JobState, TaskState, WaitOrder};
use smartgrid_proto::{Capacity, Needs, Size, Span, Step};

use crate::world::{World, changed, cores, secs, sweep, task};

fn needing(needs: Needs, step: Step) -> Step {
    changed(step, |action| action.needs = needs)
}

#[test]
fn the_scarcest_resource_limits_what_runs_at_once() {
    let at_once = |needs: Needs| {
        let mut world = World::new([Capacity { gpus: 5, ..cores(8) }]);
        let job = world.submit(0, needing(needs, sweep(20, 10_000)));
        world.pass(secs(1));
        let running = world.running_at(0);
        assert_eq!(world.finish(job).tally.succeeded, 20);
        running
    };
    assert_eq!(at_once(Needs::default()), 8);
    assert_eq!(at_once(Needs { cores: 3, ..Needs::default() }), 2);
    assert_eq!(at_once(Needs { memory: Size(2 << 30), ..Needs::default() }), 4);
    assert_eq!(at_once(Needs { gpus: 1, ..Needs::default() }), 5);
}

#[test]
fn a_commit_can_wait_only_while_short_tasks_are_in_stock() {
    let is_stocked = |world: &World| world.daemon(0).0.site().is_stocked();
    let mut world = World::new([cores(2)]);
    let long = world.submit(0, sweep(6, 1000));
    world.run_until(|world| is_stocked(world) || world.status(long).has_ended());
    assert!(!is_stocked(&world));

    let short = world.submit(0, sweep(500, 2));
    world.run_until(is_stocked);
    world.with(0, |magate, store, now| magate.cancel(store, now, short));
    world.finish(short);
    assert!(!is_stocked(&world));
}

#[test]
fn narrow_tasks_do_not_starve_a_wide_one() {
    for [first, second, home] in [[1, 2, 3], [1, 2, 2], [1, 1, 1], [0, 1, 0]] {
        let mut world = World::new([4, 0, 0, 0].map(cores));
        world.submit(first, sweep(10_000, 700));
        world.submit(second, sweep(10_000, 1100));
        world.pass(secs(5));
        let wide = world.submit(home, needing(Needs { cores: 4, ..Needs::default() }, task(1000)));
        world.pass(secs(5));
        assert_eq!(world.status(wide).state(), JobState::Succeeded, "from {home}");
    }
}

#[test]
fn a_task_that_waits_for_a_gpu_leaves_the_other_cores_in_use() {
    let mut world = World::new([Capacity { gpus: 1, ..cores(4) }]);
    world.submit(0, needing(Needs { gpus: 1, ..Needs::default() }, sweep(2, 600_000)));
    world.submit(0, sweep(100, 1000));
    world.pass(secs(5));
    assert_eq!(world.running_at(0), 4);
}

#[test]
fn a_wide_task_is_not_starved_behind_one_that_waits_for_memory() {
    let mut world = World::new([cores(4)]);
    world
        .submit(0, needing(Needs { memory: Size(7 << 30), ..Needs::default() }, sweep(3, 600_000)));
    world.submit(0, sweep(10_000, 700));
    world.submit(0, needing(Needs { memory: Size(1), ..Needs::default() }, sweep(10_000, 1100)));
    world.pass(secs(5));
    let wide = world.submit(0, needing(Needs { cores: 3, ..Needs::default() }, task(1000)));
    world.pass(secs(5));
    assert_eq!(world.status(wide).state(), JobState::Succeeded);
}

#[test]
fn a_sweep_does_not_keep_another_home_waiting() {
    let mut world = World::new([0, 0, 2].map(cores));
    world.submit(0, sweep(100_000, 1000));
    world.pass(secs(3));
    let job = world.submit(1, task(10));
    world.pass(secs(3));
    assert_eq!(world.status(job).state(), JobState::Succeeded);
}

#[test]
fn the_longest_wall_time_of_the_site_applies_to_a_task_that_states_none() {
    let mut world = World::new([Capacity { max_time: Some(Span::from_secs(60)), ..cores(2) }]);
    world.submit(0, task(10));
    world
        .submit(0, needing(Needs { time: Some(Span::from_secs(5)), ..Needs::default() }, task(10)));
    world.pass(secs(1));
    let limits: Vec<_> =
        world.runs.iter().map(|run| run.launch.time_limit().map(|it| it.0)).collect();
    assert_eq!(limits, [60, 5].map(|seconds| Some(Span::from_secs(seconds))));
}

#[test]
fn cancelling_stops_what_runs_and_drops_what_waits() {
    let mut world = World::new([1, 1].map(cores));
    let job = world.submit(0, sweep(1_000_000, 600_000));
    world.pass(secs(1));
    world.with(0, |magate, store, now| magate.cancel(store, now, job));
    assert_eq!(world.status(job).state(), JobState::Cancelled);

    world.pass(secs(1));
    assert_eq!(world.status(job).tally.cancelled, 1_000_000);
    assert_eq!((world.runs.len(), world.running_at(0), world.running_at(1)), (2, 0, 0));
}

#[test]
fn a_task_that_fails_runs_again_only_as_its_job_asks() {
    let mut world = World::new([cores(1)]);
    for retries in [0, 2] {
        let job = world.submit(
            0,
            changed(task(10), |action| {
                (action.retries, action.arguments[1]) = (retries, "3".into())
            }),
        );
        world.finish(job);
        let report = &world.tasks(job)[0];
        assert_eq!((report.state, report.attempts), (TaskState::Failed, retries + 1));
        assert_eq!(world.runs_of(job).len() as u32, retries + 1);
    }
}

#[test]
fn a_first_in_first_out_site_serves_the_oldest_task_whatever_its_home() {
    let order_of_homes = |order: WaitOrder| {
        let mut world = World::new([0, 0, 1].map(cores));
        world.nodes[2].settings.order = order;
        world.start(2);
        world.pass(secs(2));
        let mut last = None;
        for home in [0, 0, 0, 1, 1, 0, 1] {
            last = Some(world.submit(home, task(60_000)));
            world.pass(secs(1));
        }
        world.finish(last.unwrap());
        Vec::from_iter(world.runs.iter().map(|run| world.home_of(run.launch.attempt.job)))
    };
    assert_eq!(order_of_homes(WaitOrder::Fifo), [0, 0, 0, 1, 1, 0, 1]);
    assert_eq!(order_of_homes(WaitOrder::Fair)[..5], [0, 0, 1, 0, 1]);
}
