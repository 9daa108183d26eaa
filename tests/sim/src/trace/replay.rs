//! Replaying a trace through a community.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use smartgrid_datastore::Store;
use smartgrid_magate::{MaGate, TaskState};
use smartgrid_proto::{AttemptId, Capacity, JobId, Keypair, Needs, PublicKey, TaskIndex};

use super::swf::TraceJob;
use crate::report::{Failure, Progress};
use crate::world::{Conditions, Purpose, Spec, Traffic, World};

/// The rounds in which the community forms before the first job.
const WARM_UP: u32 = 200;
/// The pause before a user whose node is down tries again.
const RETRY: Duration = Duration::from_secs(10);

pub(super) struct Replay {
    /// Where and when each job started, by the attempt that gave its result.
    pub(super) schedule: Vec<(i64, Duration)>,
    /// What was sent from the first submission to the last result.
    pub(super) traffic: Traffic,
    pub(super) lasted: Duration,
}

/// `spec` is every site's but for its slots.
pub(super) fn replay(
    jobs: &[TraceJob],
    slots: &BTreeMap<i64, u32>,
    spec: &Spec,
    conditions: Conditions,
) -> Result<Replay, Failure> {
    let sized =
        |&cores: &u32| Spec { capacity: Capacity { cores, ..Capacity::default() }, ..spec.clone() };
    let mut world = World::new(conditions, slots.values().map(sized));
    let sites: Vec<i64> = slots.keys().copied().collect();
    world.join_all();
    world.run_for(spec.nest.round * WARM_UP);
    world.traffic = Traffic::default();

    let (first, zero) = (jobs[0].submit, world.now());
    let home_of =
        |job: &TraceJob| sites.binary_search(&job.site).expect("every job's site has slots");
    let mut progress = Progress::new();
    let ids = submit_all(&mut world, jobs, home_of, &mut progress)?;

    // Even one slot alone would be done by then.
    let patience = world.now()
        + jobs.iter().map(|job| job.run + RETRY).sum::<Duration>()
        + spec.nest.round * WARM_UP;
    while world.jobs_ended < jobs.len() {
        if world.now() > patience {
            let open = jobs.len() - world.jobs_ended;
            return Err(Failure::Stuck(format!("{open} jobs never ended")));
        }
        world.run_for(RETRY);
        progress.tick(world.jobs_ended, jobs.len(), "jobs ended");
    }
    let (traffic, lasted) = (world.traffic, world.now() - zero);

    let mut schedule = Vec::new();
    for (job, id) in jobs.iter().zip(ids) {
        let attempt = result_of(&mut world, home_of(job), id);
        let run = attempt.and_then(|attempt| world.runs.get(&attempt));
        let run =
            run.ok_or_else(|| Failure::Stuck(format!("job {} did not succeed", job.number)))?;
        schedule.push((sites[run.node], run.start - zero + first));
    }
    Ok(Replay { schedule, traffic, lasted })
}

fn submit_all(
    world: &mut World,
    jobs: &[TraceJob],
    home_of: impl Fn(&TraceJob) -> usize,
    progress: &mut Progress,
) -> Result<Vec<JobId>, Failure> {
    let zero = world.now();
    let mut due: VecDeque<(Duration, usize)> =
        jobs.iter().map(|job| zero + (job.submit - jobs[0].submit)).zip(0..).collect();
    let (mut ids, mut keys) = (BTreeMap::new(), BTreeMap::new());
    let mut key_of = |user| *keys.entry(user).or_insert_with(|| key(user));
    while let Some((at, index)) = due.pop_front() {
        world.run_until(at);
        let job = &jobs[index];
        match world.submit(home_of(job), job.user.map(&mut key_of), needs(job), job.run) {
            Some(Ok(id)) => drop(ids.insert(index, id)),
            Some(Err(refused)) => {
                return Err(Failure::Stuck(format!("job {} was refused: {refused}", job.number)));
            }
            None => {
                let place = due.partition_point(|&(other, _)| other <= at + RETRY);
                due.insert(place, (at + RETRY, index));
            }
        }
        progress.tick(world.jobs_ended, jobs.len(), "jobs ended");
    }
    Ok(ids.into_values().collect())
}

/// A key that is the same for all jobs of the trace's user.
fn key(user: i64) -> PublicKey {
    let mut seed = [0; 32];
    seed[..8].copy_from_slice(&user.to_le_bytes());
    Keypair::from_seed(seed).public()
}

/// What the job's user stated. Its run time is no part of that.
fn needs(job: &TraceJob) -> Needs {
    Needs { time: job.requested, ..Needs::default() }
}

/// The attempt that made a job succeed, as its home tells a user.
fn result_of(world: &mut World, home: usize, job: JobId) -> Option<AttemptId> {
    let first_task = |magate: &mut MaGate, store: &mut Store, _| {
        magate.jobs().tasks(store, job, TaskIndex(0), 1)
    };
    loop {
        if let Some(tasks) = world.call(home, Purpose::Upkeep, first_task) {
            let task = tasks.ok()?.pop().filter(|task| task.state == TaskState::Succeeded)?;
            return Some(AttemptId { job, attempt: task.placed?.0 });
        }
        world.run_for(RETRY);
    }
}
