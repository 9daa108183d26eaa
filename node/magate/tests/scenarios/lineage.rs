//! Stores that are put back, and twins.

use std::ops::Bound::Unbounded;
use std::sync::Arc;

use smartgrid_datastore::meet::{OwnAdvert, OwnNews};
use smartgrid_datastore::{Disk, MemoryDisk, Store};
use smartgrid_magate::{JobState, MaGate, Refused, Submission};
use smartgrid_proto::{Advert, JobId, Plan, Signed, Timestamp};

use crate::world::{World, at_most_once, cores, secs, sweep, task};

const NOW: Timestamp = Timestamp(1_800_000_000_000);

/// A node with one core, alone in its world.
fn node() -> World {
    World::new([cores(1)])
}

fn advert(world: &World) -> Signed<Advert> {
    world.daemon(0).1.row::<OwnAdvert>(&()).unwrap().clone()
}

/// A member sends the node one of its site's adverts.
fn show(world: &mut World, advert: &Signed<Advert>) {
    world.with(0, |_, store, _| store.set::<OwnNews>(advert.version, advert.clone()));
    world.pass(secs(1));
}

fn submit(world: &mut World) -> Result<JobId, Refused> {
    let at = Timestamp(NOW.0 + (world.now - smartgrid_proto::Time::START).as_millis() as u64);
    let submission = Submission::new(Plan::new(task(10).into()).unwrap(), at);
    world.with(0, |magate, store, now| magate.submit(store, now, submission))
}

/// The same site, from a snapshot of its disk.
fn clone_of(world: &World) -> World {
    let mut clone = node();
    clone.kill(0);
    let rows = world.nodes[0].disk.scan((Unbounded, Unbounded), usize::MAX).unwrap();
    clone.nodes[0].disk = Arc::new(MemoryDisk::from_iter(rows));
    clone.nodes[0].settings.addresses = vec!["clone.test:1".parse().unwrap()];
    clone
}

/// Starts the node as after a restore.
fn restore(world: &mut World) {
    world.kill(0);
    let mut store = Store::open(world.nodes[0].disk.clone()).unwrap();
    MaGate::mark_restored(&mut store, secs(70), NOW).unwrap();
    store.commit().unwrap();
    world.start(0);
}

fn exchange(one: &mut World, other: &mut World) {
    for _ in 0..3 {
        show(one, &advert(other));
        show(other, &advert(one));
    }
}

/// Two nodes with one open job that have been told of each other. The first yields.
fn twins() -> (World, World, JobId) {
    let mut original = node();
    let job = original.submit(0, sweep(1000, 1000));
    let mut clone = clone_of(&original);
    restore(&mut clone);
    exchange(&mut original, &mut clone);
    (original, clone, job)
}

#[test]
fn a_node_that_doubts_its_store_repeats_no_number() {
    let mut first = node();
    let mut numbers = vec![first.submit(0, task(10)).number];
    let snapshot = clone_of(&first);
    numbers.push(first.submit(0, task(10)).number);
    // The clock is wrong the last time.
    for age in [100, 200, 0] {
        let mut world = clone_of(&snapshot);
        world.start(0);
        world.with(0, |magate, store, now| magate.doubt_store(store, now, secs(age), NOW));
        numbers.push(world.submit(0, task(10)).number);
    }
    assert_eq!(numbers, [1, 2, 100_001, 200_001, NOW.0 * 1000 + 1]);
}

#[test]
fn an_advert_shows_that_the_store_was_put_back_and_does_so_only_once() {
    let mut lost = node();
    lost.submit(0, sweep(100, 1000));
    let mut world = clone_of(&lost);
    lost.pass(secs(70));
    world.start(0);
    show(&mut world, &advert(&lost));
    assert!(world.daemon(0).0.is_store_put_back());

    restore(&mut world);
    show(&mut world, &advert(&lost));
    assert!(!world.daemon(0).0.is_store_put_back());
}

#[test]
fn no_at_most_once_task_starts_before_members_can_tell_that_the_store_was_put_back() {
    let mut lost = World::new([cores(0)]);
    let job = lost.submit(0, at_most_once(task(10)));
    let worlds = [0; 2].map(|_| clone_of(&lost));
    lost.submit(0, task(10));
    lost.pass(secs(70));
    let runs = [true, false].into_iter().zip(worlds).map(|(is_told, mut world)| {
        world.start_with(0, |magate, store, now| magate.doubt_store(store, now, secs(9), NOW));
        world.pass(secs(2));
        if is_told {
            show(&mut world, &advert(&lost));
        }
        world.pass(secs(60));
        world.runs_of(job).len()
    });
    assert_eq!(Vec::from_iter(runs), [0, 1]);
}

#[test]
fn the_adverts_of_its_own_past_change_nothing() {
    let (mut world, mut adverts) = (node(), Vec::new());
    let job = world.submit(0, sweep(400, 1000));
    for _ in 0..3 {
        world.pass(secs(59));
        for _ in 0..3 {
            world.pass(secs(1));
            adverts.push(advert(&world));
        }
        world.start(0);
        adverts.iter().for_each(|advert| show(&mut world, advert));
        assert!(!world.daemon(0).0.is_store_put_back());
    }
    assert_eq!(submit(&mut world).unwrap().number, 2);
    assert_eq!(world.finish(job).state(), JobState::Succeeded);
}

#[test]
fn one_twin_takes_no_jobs_and_starts_no_tasks_until_the_other_stops() {
    let (mut original, mut clone, job) = twins();
    original.pass(secs(5));
    let before = [original.runs.len(), clone.runs.len()];
    (0..50).for_each(|_| exchange(&mut original, &mut clone));
    assert!(original.runs.len() == before[0] && clone.runs.len() > before[1] + 100);
    assert!(matches!(submit(&mut original), Err(Refused::Twin(at)) if at == "clone.test:1"));
    let theirs = submit(&mut clone).unwrap();

    assert_eq!(original.finish(job).tally.succeeded, 1000);
    original.start(0);
    assert!(submit(&mut original).unwrap().number > theirs.number);
}

#[test]
fn a_member_cannot_stop_a_site_with_the_adverts_of_a_twin_that_has_stopped() {
    let (mut original, mut clone, _) = twins();
    let adverts = [0; 5].map(|_| {
        exchange(&mut original, &mut clone);
        advert(&clone)
    });
    for advert in adverts.iter().cycle().take(250) {
        show(&mut original, advert);
    }
    assert!(submit(&mut original).is_ok());
    original.start(0);
    adverts.iter().for_each(|advert| show(&mut original, advert));
    assert!(submit(&mut original).is_ok() && !original.daemon(0).0.is_store_put_back());
}

#[test]
fn a_twin_that_alone_is_told_keeps_clear_of_the_others_numbers() {
    let mut original = node();
    let mut clone = clone_of(&original);
    clone.start(0);
    show(&mut original, &advert(&clone));
    assert_ne!(submit(&mut original).unwrap(), submit(&mut clone).unwrap());
}
