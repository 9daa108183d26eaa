//! Classes and users' priorities in a site's wait queue, and how they go with its fair shares.

use smartgrid_datastore::meet::{SMALL_COMMUNITY, Searches};
use smartgrid_magate::{
    Classes, JobState, Priorities, Settings, Standing, Target, Thresholds, WaitOrder,
};
use smartgrid_proto::message::Class;
use smartgrid_proto::{Capacity, Job, JobId, Span, Step};

use crate::world::{World, changed, cores, secs, sweep, task};

const MINUTE: u64 = 60;
const HOUR: u64 = 3600;

/// Site 0 has these cores, and two guests.
fn site(slots: u32, set: impl FnOnce(&mut Settings)) -> World {
    let mut world = World::new([slots, 0, 0].map(cores));
    set(&mut world.nodes[0].settings);
    world.start(0);
    world.pass(secs(2));
    world
}

/// Its one core is taken for a minute, so that a wait queue forms.
fn busy_site(set: impl FnOnce(&mut Settings)) -> World {
    let mut world = site(1, set);
    world.submit(0, task(60_000));
    world
}

fn asking(seconds: u64, step: Step) -> Step {
    changed(step, |action| action.needs.time = Some(Span::from_secs(seconds)))
}

fn ranked(priority: i32, step: Step) -> Job {
    Job { priority, ..step.into() }
}

/// Submits jobs of a second, each by its home, time limit and priority. Returns their indices in
/// the order in which they started.
fn starts<const N: usize>(mut world: World, jobs: [(usize, u64, i32); N]) -> [usize; N] {
    let ids = jobs.map(|(home, time, priority)| {
        world.pass(secs(1));
        world.submit(home, ranked(priority, asking(time, task(1000))))
    });
    ids.iter().for_each(|&job| drop(world.finish(job)));
    let mut order = std::array::from_fn(|index| index);
    order.sort_by_key(|&index| world.runs_of(ids[index])[0].at);
    order
}

fn one_users<const N: usize>(times: [u64; N]) -> [(usize, u64, i32); N] {
    times.map(|time| (0, time, 0))
}

/// Site 0's bid for a job, and the class that it gave it.
fn standing(world: &World, job: JobId) -> (Span, Option<Class>) {
    let (magate, store) = world.daemon(world.home_of(job));
    let sites = magate.explain(store, world.now, job).waits.pop().unwrap().sites;
    let queued = sites.into_iter().find_map(|(_, _, standing)| match standing {
        Standing::InWaitQueue(bid, class) => Some((bid, class)),
        _ => None,
    });
    queued.expect("it is in the wait queue")
}

#[test]
fn short_tasks_overtake_long_ones_unless_the_site_says_otherwise() {
    let jobs = one_users([9 * HOUR, HOUR, MINUTE]);
    assert_eq!(starts(busy_site(|_| {}), jobs), [2, 1, 0]);
    assert_eq!(starts(busy_site(|site| site.order = WaitOrder::Fifo), jobs), [0, 1, 2]);

    let near_an_hour = "-max(time - 1h, 1h - time)".parse().unwrap();
    assert_eq!(starts(busy_site(|site| site.priorities.measure = near_an_hour), jobs), [1, 2, 0]);
}

#[test]
fn within_a_class_the_first_in_is_the_first_out_whatever_its_queue() {
    let within_an_hour = Classes::Fixed(Thresholds::new(vec![-3600.0]).unwrap());
    let world = busy_site(|site| site.priorities.classes = within_an_hour);
    let jobs = one_users([9 * HOUR, HOUR, HOUR, 2 * HOUR, MINUTE, HOUR, 9 * HOUR]);
    assert_eq!(starts(world, jobs), [1, 2, 4, 5, 0, 3, 6]);
}

#[test]
fn a_long_task_rises_through_an_endless_stream_of_short_ones() {
    // The short ones are the long one's user's own, or each another newcomer's.
    for (order, users) in
        [(WaitOrder::Fair, 0..1), (WaitOrder::Fair, 1..200), (WaitOrder::Classes, 1..2)]
    {
        let classes = Classes::Fixed(Thresholds::new(vec![-7200.0, -3600.0]).unwrap());
        let priorities = Priorities { classes, ageing: secs(100), ..Priorities::default() };
        let mut world = busy_site(|site| (site.order, site.priorities) = (order, priorities));
        let (long, since) = (world.submit_as(Some(0), 0, asking(9 * HOUR, task(10))), world.now);
        for user in users.clone().cycle().take(150) {
            world.submit_as(Some(user), 0, asking(MINUTE, task(3000)));
            world.pass(secs(2));
        }
        let waited = world.runs_of(long)[0].at - since;
        assert!((secs(199)..secs(204)).contains(&waited), "{order:?}, {users:?}: {waited:?}");
    }
}

#[test]
fn an_old_sweep_does_not_keep_its_users_short_task_waiting() {
    let mut world = site(1, |site| site.priorities.ageing = secs(10));
    world.submit(0, asking(9 * HOUR, sweep(10_000, 1000)));
    world.pass(secs(100));
    let short = world.submit(0, asking(MINUTE, task(10)));
    world.pass(secs(2));
    assert_eq!(world.status(short).state(), JobState::Succeeded);
}

#[test]
fn a_users_priority_outweighs_the_classes_of_their_own_tasks() {
    let jobs = [(1, MINUTE, -1), (1, HOUR, 0), (1, 9 * HOUR, 5), (1, MINUTE / 2, 0)];
    assert_eq!(starts(busy_site(|_| {}), jobs), [2, 3, 1, 0]);
    assert_eq!(starts(busy_site(|site| site.order = WaitOrder::Fifo), jobs), [2, 1, 3, 0]);
}

#[test]
fn a_users_priority_gains_nothing_over_another_user() {
    for order in [WaitOrder::Fair, WaitOrder::Classes, WaitOrder::Fifo] {
        // Nor can the ranked task take the place of its user's older and shorter one.
        let jobs = [(1, MINUTE, 0), (2, HOUR, i32::MIN), (1, HOUR, i32::MAX)];
        assert_eq!(starts(busy_site(|site| site.order = order), jobs), [1, 2, 0], "{order:?}");
    }
}

#[test]
fn a_favourite_that_waits_for_a_gpu_leaves_the_cores_to_its_users_other_tasks() {
    let mut world = site(4, |site| site.capacity.gpus = 1);
    world.submit(0, ranked(9, changed(sweep(2, 600_000), |action| action.needs.gpus = 1)));
    world.submit(0, sweep(100, 1000));
    world.pass(secs(5));
    assert_eq!(world.running_at(0), 4);
}

#[test]
fn classes_give_a_guest_the_first_turn_and_only_a_wait_queue_of_classes_gives_it_all() {
    let jobs = [(1, 9 * HOUR, 0), (2, MINUTE, 0), (2, MINUTE + 1, 0), (0, 99 * HOUR, 0)];
    let within_an_hour = || Classes::Fixed(Thresholds::new(vec![-3600.0]).unwrap());
    let world =
        |order| busy_site(|site| (site.order, site.priorities.classes) = (order, within_an_hour()));
    assert_eq!(starts(world(WaitOrder::Fair), jobs), [3, 1, 0, 2]);
    assert_eq!(starts(world(WaitOrder::Classes), jobs), [1, 2, 0, 3]);
}

#[test]
fn a_flood_of_short_tasks_shuts_out_neither_a_long_task_nor_a_wide_one() {
    for (slots, home) in [(1, 1), (1, 2), (4, 1), (4, 2)] {
        let mut world = site(slots, |_| {});
        world.submit_as(Some(7), 1, asking(MINUTE, sweep(100_000, 700)));
        world.pass(secs(5));
        let wide = changed(task(10), |action| action.needs.cores = slots);
        let job = world.submit_as(Some(8), home, asking(9 * HOUR, wide));
        world.pass(secs(3));
        assert_eq!(world.status(job).state(), JobState::Succeeded, "{slots} cores, from {home}");
    }
}

#[test]
fn the_home_hears_the_class_and_a_bid_that_follows_the_place_in_the_line() {
    let standings = |mut world: World| {
        [HOUR, 9 * HOUR, MINUTE].map(|time| {
            let job = world.submit(1, asking(time, task(10)));
            world.pass(secs(1));
            standing(&world, job)
        })
    };
    let [first, long, short] = standings(busy_site(|_| {}));
    assert_eq!([long.1, short.1], [3, 5].map(|rank| Some(Class { rank, of: 5 })));
    assert!(short.0 == first.0 && long.0 > short.0);

    let one_class = Classes::Tuned(Target::new(&[1.0]).unwrap());
    for world in [
        busy_site(|site| site.order = WaitOrder::Fifo),
        busy_site(|site| site.priorities.classes = one_class),
    ] {
        let [_, long, short] = standings(world);
        assert!(short.1.is_none() && short.0 > long.0);
    }
}

#[test]
fn queues_share_a_search_for_room_unless_their_time_limits_rule_out_a_site() {
    let hasty = Capacity { max_time: Some(Span::from_secs(HOUR)), ..cores(0) };
    // Only a large community is searched for room.
    let others = std::iter::repeat_n(cores(0), SMALL_COMMUNITY);
    let mut world = World::new([cores(1), hasty].into_iter().chain(others));
    world.submit(0, task(600_000));
    let jobs = [MINUTE, 2 * MINUTE, 9 * HOUR].map(|time| world.submit(0, asking(time, task(10))));
    let searches = jobs.map(|job| {
        world.pass(secs(30));
        let searches = world.daemon(0).1.count::<Searches>();
        world.with(0, |magate, store, now| magate.cancel(store, now, job));
        searches
    });
    assert_eq!((searches, world.daemon(0).1.count::<Searches>()), ([2, 2, 1], 0));
}
