//! Holding, changing, keeping and deleting jobs.

use smartgrid_magate::{JobState, KEEP_FETCHED, MaGate, Refused};
use smartgrid_proto::{Changes, JobId, Step};

use crate::world::{World, changed, cores, secs, sweep, task};

fn knows(world: &World, site: usize, job: JobId) -> bool {
    let (magate, store) = world.daemon(site);
    magate.jobs().status(store, job).unwrap().is_some()
}

#[test]
fn a_held_job_stays_so_through_a_restart_and_goes_on_when_released() {
    let mut world = World::new([cores(1)]);
    let job = world.submit(0, sweep(6, 10_000));
    world.pass(secs(1));
    world.with(0, |magate, store, now| magate.hold(store, now, job, true)).unwrap();
    world.pass(secs(1));
    world.start(0);
    world.pass(secs(100));
    assert_eq!((world.runs.len(), world.status(job).tally.waiting()), (1, 5));
    world.with(0, |magate, store, now| magate.hold(store, now, job, false)).unwrap();
    assert_eq!(world.finish(job).state(), JobState::Succeeded);
    let late = world.with(0, |magate, store, now| magate.hold(store, now, job, true));
    assert!(matches!(late, Err(Refused::Ended(_))));
}

#[test]
fn an_update_frees_a_job_that_fits_nowhere_and_outlasts_a_restart() {
    let mut world = World::new([cores(4)]);
    let large = changed(sweep(8, 10_000), |action| action.needs.cores = 99);
    let job = world.submit(0, Step { max_running: Some(4), ..large });
    world.pass(secs(5));
    let changes = Changes { cores: Some(1), max_running: Some(2), ..Changes::default() };
    world.with(0, |magate, store, now| magate.update(store, now, job, changes)).unwrap();
    for _ in 0..2 {
        world.pass(secs(12));
        assert_eq!(world.running_of(job), 2);
        world.start(0);
    }
    assert_eq!((world.finish(job).tally.succeeded, world.runs.len()), (8, 8));
}

#[test]
fn by_default_a_job_goes_only_some_time_after_it_was_fetched() {
    let mut world = World::new([cores(1)]);
    let jobs @ [fetched, unseen] = [(); 2].map(|()| world.submit(0, task(1)));
    world.pass(secs(1));
    world.with(0, |magate, store, now| magate.note_fetch(store, now, fetched)).unwrap();
    let left = jobs.map(|job| world.daemon(0).0.time_left(world.now, &world.status(job)));
    assert_eq!(left, [Some(KEEP_FETCHED), None]);
    world.now = world.now + KEEP_FETCHED;
    world.pass(secs(10));
    assert_eq!([knows(&world, 0, fetched), knows(&world, 0, unseen)], [false, true]);
}

#[test]
fn a_site_that_was_away_drops_a_deleted_job_when_it_is_back() {
    let mut world = World::new([cores(0), cores(1)]);
    let job = world.submit(0, task(1000));
    let early = world.with(0, |magate, store, now| magate.delete(store, now, job));
    assert!(matches!(early, Err(Refused::Open(_))));
    world.finish(job);
    world.kill(1);
    let sites = world.with(0, |magate, store, now| magate.delete(store, now, job)).unwrap();
    assert_eq!(sites.len(), 2);
    world.pass(secs(600));
    world.start(0);
    let is_awaited =
        |world: &World| MaGate::is_unconfirmed(&world.daemon(0).1, world.id(1), job).unwrap();
    assert!(!knows(&world, 0, job) && is_awaited(&world) && !world.purged.contains(&(1, job)));
    world.start(1);
    world.run_until(|world| !is_awaited(world));
    assert!(world.purged.contains(&(0, job)) && world.purged.contains(&(1, job)));
}
