//! Draining, a full disk, and forgetting what has ended.

use std::ops::Bound::Unbounded;

use smartgrid_datastore::{Disk, Store};
use smartgrid_magate::{JobState, MaGate, Policy};
use smartgrid_proto::{Job, JobId};

use crate::world::{World, at_most_once, changed, cores, secs, sweep, task};

fn drain(world: &mut World, site: usize, is_drained: bool) {
    world.with(site, |magate, store, now| magate.drain(store, now, is_drained).unwrap());
}

#[test]
fn a_drained_site_finishes_what_runs_and_starts_nothing_even_after_a_restart() {
    for home in [0, 1] {
        let mut world = World::new([2, 1].map(cores));
        let job = world.submit(home, sweep(10, 20_000));
        world.pass(secs(5));
        drain(&mut world, 0, true);
        world.pass(secs(30));
        world.start(0);
        assert_eq!(world.finish(job).tally.succeeded, 10);
        let here = world.sites_of(job).iter().filter(|&&site| site == 0).count();
        assert_eq!((here, world.runs.len()), (2, 10));

        drain(&mut world, 0, false);
        let wide = world.submit(home, changed(task(10), |action| action.needs.cores = 2));
        assert_eq!(world.finish(wide).state(), JobState::Succeeded);
    }
}

#[test]
fn a_site_takes_no_task_while_its_disk_is_full() {
    let mut world = World::new([0, 1].map(cores));
    let fill = |world: &mut World, is_full: bool| {
        world.with(1, |magate, store, now| magate.set_disk_full(store, now, is_full).unwrap());
    };
    fill(&mut world, true);
    let job = world.submit(0, task(10));
    world.pass(secs(600));
    assert!(world.runs.is_empty());
    fill(&mut world, false);
    world.pass(secs(3));
    assert_eq!(world.status(job).state(), JobState::Succeeded);
}

#[test]
fn a_home_hands_out_no_task_while_its_disk_is_full() {
    let mut world = World::new([0, 1].map(cores));
    let fill = |world: &mut World, is_full: bool| {
        world.with(0, |magate, store, now| magate.set_disk_full(store, now, is_full).unwrap());
    };
    let job = world.submit(0, sweep(10, 10_000));
    world.pass(secs(5));
    fill(&mut world, true);
    world.pass(secs(600));
    assert_eq!((world.runs.len(), world.status(job).tally.succeeded), (1, 1));
    fill(&mut world, false);
    assert_eq!(world.finish(job).state(), JobState::Succeeded);
}

fn is_known(world: &World, job: JobId) -> bool {
    let (magate, store) = world.daemon(0);
    magate.jobs().status(store, job).unwrap().is_some()
}

fn rows(world: &World) -> usize {
    world.nodes[0].disk.scan((Unbounded, Unbounded), usize::MAX).unwrap().len()
}

#[test]
fn an_ended_job_is_forgotten_row_for_row_when_its_time_is_up() {
    let mut world = World::new([cores(8)]);
    world.set_policy(0, Policy { keep_jobs: Some(secs(100)), ..Policy::default() });
    let open = world.submit(0, task(9_000_000));
    let mut rows_after = |tasks: u64| {
        let job = world.submit(0, sweep(tasks, 10));
        world.finish(job);
        world.pass(secs(98));
        assert!(is_known(&world, job));
        world.pass(secs(4));
        assert!(!is_known(&world, job) && is_known(&world, open));
        rows(&world)
    };
    assert_eq!(rows_after(1), rows_after(5000));
}

#[test]
fn only_the_time_for_which_a_home_runs_counts_against_its_jobs() {
    let mut world = World::new([cores(1)]);
    world.set_policy(0, Policy { keep_jobs: Some(secs(5000)), ..Policy::default() });
    let job = world.submit(0, task(10));
    world.pass(secs(3700));
    world.kill(0);
    world.pass(secs(10_000));
    world.start(0);
    world.pass(secs(1200));
    assert!(is_known(&world, job));
    world.pass(secs(300));
    assert!(!is_known(&world, job));
}

#[test]
fn a_retried_job_is_kept_from_its_last_end() {
    let mut world = World::new([cores(1)]);
    world.set_policy(0, Policy { keep_jobs: Some(secs(100)), ..Policy::default() });
    let job = world.submit(0, changed(task(50_000), |action| action.arguments[1] = "1".into()));
    world.finish(job);
    world.pass(secs(90));
    world.with(0, |magate, store, now| magate.retry(store, now, job, Default::default()).unwrap());
    world.pass(secs(145));
    assert_eq!(world.status(job).state(), JobState::Failed);
    world.pass(secs(10));
    assert!(!is_known(&world, job));
}

#[test]
fn a_job_can_be_retried_after_the_one_before_it_is_forgotten() {
    let mut world = World::new([cores(1)]);
    world.set_policy(0, Policy { keep_jobs: Some(secs(100)), ..Policy::default() });
    let first = world.submit(0, task(10));
    let failing = changed(task(50_000), |action| action.arguments[1] = "1".into());
    let second = world.submit(0, Job { after: [first].into(), ..failing.into() });
    world.pass(secs(120));
    assert!(!is_known(&world, first));
    world.with(0, |magate, store, now| {
        magate.retry(store, now, second, Default::default()).unwrap()
    });
    world.finish(second);
    assert_eq!(world.runs_of(second).len(), 2);
}

#[test]
fn a_restored_site_does_not_claim_that_a_task_never_started() {
    let mut world = World::new([0, 1].map(cores));
    let jobs = [at_most_once(task(60_000)), task(60_000)].map(|step| {
        let job = world.submit(0, step);
        world.pass(secs(5));
        world.cut_power(1);
        world.nodes[1].disk = Default::default();
        let mut store = Store::open(world.nodes[1].disk.clone()).unwrap();
        store.skip_to_boot(100 * job.number as u32);
        MaGate::mark_restored(&mut store, secs(5), smartgrid_proto::Timestamp(0)).unwrap();
        store.commit().unwrap();
        world.start(1);
        let tally = world.finish(job).tally;
        (tally.lost, tally.succeeded, world.runs_of(job).len())
    });
    assert_eq!(jobs, [(1, 0, 1), (0, 1, 2)]);
}
