//! Jobs that wait on disk.
//!
//! A job of which nothing has run, and which is not the next in any queue, is parked: it keeps its
//! place in the queues and its quota, and is read again as after a restart when its turn comes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use smartgrid_datastore::{Result, Store, StoreError, table};
use smartgrid_proto::{JobId, Time};
use tracing::error;

use super::flow::Walk;
use super::quota::QuotaUse;
use super::{Kernel, OpenJob, QueueKey};
use crate::context::Context;

table! {
    /// All that a start needs to know of each parked job.
    ParkedJobs: JobId => Summary, in ParkedJobs;
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Summary {
    priority: i32,
    tasks: u64,
    is_at_most_once: bool,
    quota_use: QuotaUse,
    /// How many of its tasks wait in each queue.
    queued: Vec<(QueueKey, u64)>,
    awaited: Vec<JobId>,
}

/// What stays in memory of a parked job.
#[derive(Debug, Clone, Copy)]
pub(crate) struct ParkedJob {
    opened: Time,
    pub(crate) tasks: u64,
    pub(super) is_at_most_once: bool,
}

impl Summary {
    fn of(job: &OpenJob) -> Self {
        let queued = job.queued.iter().map(|(needs, count)| (job.queue_for(needs), *count));
        Self {
            priority: job.plan.job().priority,
            tasks: job.status.tally.total,
            is_at_most_once: job.is_at_most_once(),
            quota_use: job.quota_use.clone(),
            queued: queued.collect(),
            awaited: job.awaited().collect(),
        }
    }

    /// Those of the jobs in a range.
    pub(super) fn all(store: &Store, first: JobId, last: JobId) -> Result<BTreeMap<JobId, Self>> {
        Ok(store.scan::<ParkedJobs>(first..=last, usize::MAX)?.into_iter().collect())
    }

    /// If not, the job could not be read when its turn came. A start tries again.
    pub(super) fn is_waiting(&self) -> bool {
        !self.queued.is_empty() || !self.awaited.is_empty()
    }

    fn in_memory(&self, opened: Time) -> ParkedJob {
        ParkedJob { opened, tasks: self.tasks, is_at_most_once: self.is_at_most_once }
    }
}

impl Kernel {
    /// Parks those of the jobs that have lately been read which only wait.
    pub(crate) fn park_waiting(&mut self, store: &mut Store) {
        while let Some(id) = self.lately_read.pop() {
            let only_waits = |job: &&OpenJob| {
                job.is_untouched()
                    && !self.queues.is_next(job)
                    && self
                        .retention
                        .is_replicated(store, id)
                        .is_ok_and(|is_replicated| !is_replicated)
            };
            if let Some(job) = self.jobs.get(id).filter(only_waits) {
                let (summary, opened) = (Summary::of(job), job.opened);
                store.put::<ParkedJobs>(&id, &summary);
                self.jobs.remove(id);
                self.jobs.parked.insert(id, summary.in_memory(opened));
            }
        }
    }

    /// Gives a job that was parked before the start its places again.
    pub(super) fn recover_parked(&mut self, cx: &mut Context, id: JobId, summary: Summary) {
        self.jobs.parked.insert(id, summary.in_memory(Time::START));
        self.analyzer.quotas.add(&summary.quota_use);
        self.dependencies.add(cx, id, summary.awaited.into_iter());
        for (key, count) in summary.queued {
            self.queues.set(key, (summary.priority, id, Time::START), [0, count]);
        }
    }

    /// Reads a job into memory, if it is parked.
    pub(crate) fn unpark(&mut self, cx: &mut Context, id: JobId) {
        if let Some(&parked) = self.jobs.parked.get(&id)
            && let Err(cause) = self.read_parked(cx, id, parked)
        {
            error!(job = %id, %cause, "a job cannot be read");
        }
    }

    fn read_parked(&mut self, cx: &mut Context, id: JobId, parked: ParkedJob) -> Result<()> {
        let lost = || StoreError::Damaged(format!("job {id} has lost its summary"));
        let mut summary = cx.store.get::<ParkedJobs>(&id)?.ok_or_else(lost)?;
        let has_changed = self.jobs.changed.contains(&id);
        let opened = self.jobs.load(cx.store, id, parked.opened).and_then(|mut job| {
            job.queued = summary.queued.iter().map(|(key, it)| (key.needs.clone(), *it)).collect();
            self.open(cx, job, Walk::Restart)
        });
        if opened.is_err() && !summary.queued.is_empty() {
            // It must not hold up the jobs behind it.
            for (key, count) in std::mem::take(&mut summary.queued) {
                self.queues.set(key, (summary.priority, id, parked.opened), [count, 0]);
            }
            cx.store.put::<ParkedJobs>(&id, &summary);
        }
        opened?;
        self.analyzer.quotas.remove(&summary.quota_use);
        self.jobs.parked.remove(&id);
        cx.store.delete::<ParkedJobs>(&id);
        if !has_changed && self.jobs.is_open(id) {
            self.jobs.changed.remove(&id);
        }
        Ok(())
    }
}
