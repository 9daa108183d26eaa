//! Jobs that wait on disk.

use std::ops::Bound::{Excluded, Included};

use smartgrid_datastore::{Disk, TableId};
use smartgrid_magate::{JobState, NotRetried, TaskState};
use smartgrid_proto::{Job, JobId};

use crate::world::{World, cores, secs, sweep, task};

fn parked(world: &mut World) -> usize {
    world.pass(secs(1));
    let table = TableId::ParkedJobs as u8;
    let rows = (Included(vec![table]), Excluded(vec![table + 1]));
    world.nodes[0].disk.scan(rows, usize::MAX).unwrap().len()
}

#[test]
fn jobs_behind_the_next_wait_on_disk_and_keep_their_order_through_a_restart() {
    let mut world = World::new([cores(1)]);
    let mut jobs = vec![world.submit(0, task(60_000))];
    for priority in [2, 0, 1, 0, 1] {
        jobs.push(world.submit(0, Job { priority, ..sweep(2, 1000).into() }));
    }
    assert_eq!(parked(&mut world), 4);
    world.kill(0);
    world.start(0);
    assert_eq!(parked(&mut world), 4);
    let metrics = world.daemon(0).0.metrics(world.now);
    assert_eq!((metrics.jobs_waiting, metrics.tasks_waiting), (5, 10));

    world.finish(jobs[4]);
    let mut order = Vec::from_iter(world.runs.iter().map(|run| run.launch.attempt.job));
    order.dedup();
    assert_eq!(order, [0, 1, 3, 5, 2, 4].map(|at| jobs[at]));
    assert_eq!(parked(&mut world), 0);
}

#[test]
fn a_job_on_disk_is_shown_and_cancelled_like_any_other() {
    let mut world = World::new([cores(0)]);
    let [_, job]: [JobId; 2] = [(); 2].map(|()| world.submit(0, sweep(3, 10)));
    assert_eq!(parked(&mut world), 1);
    let status = world.status(job);
    assert_eq!((status.state(), status.tally.waiting()), (JobState::Waiting, 3));
    assert_eq!(Vec::from_iter(world.tasks(job).iter().map(|it| it.state)), [TaskState::Waiting; 3]);
    let explanation = world.with(0, |magate, store, now| {
        assert!(matches!(magate.retry(store, now, job, Default::default()), Err(NotRetried::Open)));
        magate.load(store, now, job);
        magate.explain(store, now, job)
    });
    assert_eq!(explanation.waits[0].jobs_ahead, 1);
    assert_eq!(parked(&mut world), 1);

    world.with(0, |magate, store, now| magate.cancel(store, now, job));
    assert_eq!(world.finish(job).tally.cancelled, 3);
    assert_eq!(parked(&mut world), 0);
}

#[test]
fn a_job_that_waits_for_others_does_so_on_disk() {
    let mut world = World::new([cores(2)]);
    let after = Vec::from([10_000, 30_000].map(|millis| world.submit(0, task(millis))));
    let last = world.submit(0, Job { after: after.clone(), ..task(10).into() });
    world.finish(after[0]);
    assert_eq!(parked(&mut world), 1);
    world.kill(0);
    world.start(0);
    assert_eq!(world.finish(last).state(), JobState::Succeeded);
    assert!(world.status(after[1]).has_ended());
}
