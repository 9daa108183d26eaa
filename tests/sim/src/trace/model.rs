//! The site model, and the two schedules that a community is compared with.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::time::Duration;

use serde::Serialize;

use super::swf::TraceJob;
use crate::report::rounded;

/// Each site's slots: as many as would make its own jobs keep it this busy over the trace's span.
pub(super) fn slots(jobs: &[TraceJob], load: f64) -> BTreeMap<i64, f64> {
    let span = jobs.last().map_or(0.0, |job| job.submit.as_secs_f64());
    let mut work = BTreeMap::<i64, f64>::new();
    jobs.iter().for_each(|job| *work.entry(job.site).or_default() += job.run.as_secs_f64());
    work.into_iter().map(|(site, work)| (site, (work / (span * load)).ceil())).collect()
}

/// Each job's start, if each pool of slots serves its jobs first in, first out, without delay.
pub(super) fn ideal_starts<P: Ord>(
    jobs: &[TraceJob],
    slots: &BTreeMap<P, u32>,
    pool_of: impl Fn(&TraceJob) -> P,
) -> Vec<Duration> {
    let mut busy_until = BTreeMap::<P, BinaryHeap<Reverse<Duration>>>::new();
    let start = |job: &TraceJob| {
        let size = slots[&pool_of(job)] as usize;
        let pool = busy_until.entry(pool_of(job)).or_default();
        let free = if pool.len() < size { None } else { pool.pop() };
        let start = free.map_or(job.submit, |Reverse(free)| free.max(job.submit));
        pool.push(Reverse(start + job.run));
        start
    };
    jobs.iter().map(start).collect()
}

/// How many jobs wait and how many run, from each moment at which that changes.
pub(super) fn occupancy(jobs: &[TraceJob], starts: &[Duration]) -> Vec<(Duration, i64, i64)> {
    let changes = jobs
        .iter()
        .zip(starts)
        .flat_map(|(job, &start)| [(job.submit, 1, 0), (start, -1, 1), (start + job.run, 0, -1)]);
    let mut changes: Vec<(Duration, i64, i64)> = changes.collect();
    changes.sort_by_key(|&(time, ..)| time);
    let (mut waiting, mut running) = (0, 0);
    let apply = |(time, more_waiting, more_running)| {
        waiting += more_waiting;
        running += more_running;
        (time, waiting, running)
    };
    changes.into_iter().map(apply).collect()
}

/// The seconds that a job waits, on average, while a slot somewhere is free for it. In a central
/// queue there are none.
pub(super) fn needless_wait(jobs: &[TraceJob], starts: &[Duration], slots: u32) -> f64 {
    let needless = |pair: &[(Duration, i64, i64)]| {
        let (since, waiting, running) = pair[0];
        waiting.min(i64::from(slots) - running) as f64 * (pair[1].0 - since).as_secs_f64()
    };
    occupancy(jobs, starts).windows(2).map(needless).sum::<f64>() / jobs.len() as f64
}

#[derive(Debug, Clone, Copy, Serialize)]
pub(super) struct Waits {
    pub(super) mean_wait_s: f64,
    pub(super) p95_wait_s: f64,
    pub(super) longest_wait_s: f64,
    /// Of max(1, (wait + run) / max(run, 10 s)).
    pub(super) mean_bounded_slowdown: f64,
}

impl Waits {
    /// There must be at least one job.
    pub(super) fn of(jobs: &[TraceJob], starts: &[Duration]) -> Self {
        let wait = |(job, start): (&TraceJob, &Duration)| (*start - job.submit).as_secs_f64();
        let mut waits: Vec<f64> = jobs.iter().zip(starts).map(wait).collect();
        let slowdown = |(job, wait): (&TraceJob, &f64)| {
            ((wait + job.run.as_secs_f64()) / job.run.as_secs_f64().max(10.0)).max(1.0)
        };
        let slowdowns: f64 = jobs.iter().zip(&waits).map(slowdown).sum();
        waits.sort_by(f64::total_cmp);
        let count = waits.len() as f64;
        Self {
            mean_wait_s: rounded(waits.iter().sum::<f64>() / count, 1),
            p95_wait_s: rounded(waits[(0.95 * count) as usize], 1),
            longest_wait_s: rounded(waits[waits.len() - 1], 1),
            mean_bounded_slowdown: rounded(slowdowns / count, 2),
        }
    }
}
