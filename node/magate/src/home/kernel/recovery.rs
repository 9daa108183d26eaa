//! Taking jobs up again: the open ones at a start, and an ended one that is retried.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use smartgrid_datastore::{Store, StoreError, table};
use smartgrid_proto::{JobId, Step, Time};
use tracing::info;

use super::flow::{Walk, outdated};
use super::quota::Quotas;
use super::records::{JobCount, Jobs, Log, OpenJobs};
use super::{Counters, IsReplicated, JobState, Kernel, OpenJob, Refused, Tally, late, retention};
use crate::alarms::Alarm;
use crate::context::Context;
use crate::external::selection::Experience;

table! {
    /// Has a row from a restore until the next start.
    Restored: () => (), in Restored;
}

/// More than any node accepts, and more than any task is given.
const MAX_JOBS_A_SECOND: u64 = 10_000;
const MAX_ATTEMPTS: u32 = 1_000_000;

/// Why a job was not retried.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant means")]
pub enum NotRetried {
    #[error("it has not ended")]
    Open,
    #[error("it has succeeded")]
    Succeeded,
    #[error("it is at home elsewhere")]
    Elsewhere,
    #[error(transparent)]
    Refused(#[from] Refused),
}

impl Kernel {
    /// Replays the log of every job that had not ended, and walks its flow again.
    pub(crate) fn recover(
        cx: &mut Context,
        is_replicated: IsReplicated,
    ) -> Result<Self, StoreError> {
        let mut kernel = Self {
            home: cx.me().tag(),
            uptime: retention::Uptime::recover(cx)?,
            experience: Experience::recover(cx.store)?,
            job_count: cx.store.get::<JobCount>(&())?.unwrap_or(0),
            jobs: BTreeMap::new(),
            quotas: Quotas::default(),
            counters: Counters::new(),
            is_replicated,
            queues: BTreeMap::new(),
            stirred: BTreeSet::new(),
            changed: BTreeSet::new(),
            awaited: BTreeSet::new(),
            ended: Vec::new(),
            published: BTreeMap::new(),
            last_read: RefCell::new(None),
        };
        for (id, ()) in cx.store.scan::<OpenJobs>(.., usize::MAX)? {
            if !is_replicated(cx.store, id)? {
                let job = kernel.load(cx.store, id, Time::START)?;
                kernel.open(cx, job, Walk::Restart)?;
            }
        }
        if cx.store.get::<Restored>(&())?.is_some() {
            // What waited when the backup was made may have run since.
            let is_once = |job: &&OpenJob| {
                job.plan.job().steps.iter().filter_map(Step::action).any(|it| it.at_most_once)
            };
            for id in Vec::from_iter(kernel.open_jobs().filter(is_once).map(|job| job.status.id)) {
                kernel.cancel(cx, id);
            }
            cx.store.delete::<Restored>(&());
        }
        kernel.last_read.take();
        // Nobody can have been watching these.
        kernel.changed.retain(|job| !kernel.jobs.contains_key(job));
        cx.ring_by(Alarm::Prune, cx.now);
        Ok(kernel)
    }

    /// Makes a store that is so old safe to go on from: no job's or attempt's number that the node
    /// may have used since is used again.
    pub(crate) fn mark_restored(store: &mut Store, age: Duration) -> Result<(), StoreError> {
        let count = store.get::<JobCount>(&())?.unwrap_or(0);
        store.put::<JobCount>(&(), &(count + (age.as_secs() + 1) * MAX_JOBS_A_SECOND));
        for (id, ()) in store.scan::<OpenJobs>(.., usize::MAX)? {
            if let Some(mut checkpoint) = store.get::<Jobs>(&id)? {
                checkpoint.last_attempt += MAX_ATTEMPTS + age.as_secs() as u32;
                store.put::<Jobs>(&id, &checkpoint);
            }
        }
        store.put::<Restored>(&(), &());
        Ok(())
    }

    /// Opens an ended job again. Its tasks that succeeded stand, unless they came after one that
    /// did not. All others run, or are skipped, anew.
    pub(crate) fn retry(&mut self, cx: &mut Context, id: JobId) -> Result<(), NotRetried> {
        if self.jobs.contains_key(&id) {
            return Err(NotRetried::Open);
        }
        let mut job = self.load(cx.store, id, cx.now).map_err(Refused::from)?;
        if job.status.end == Some(JobState::Succeeded) {
            return Err(NotRetried::Succeeded);
        }
        self.has_room(cx, &job.claim)?;
        // In this order, since what came after a lost task has not seen its late result.
        outdated::discard(cx.store, &job.plan, &mut job.status)
            .and_then(|()| late::count_all(cx.store, &job.plan, &mut job.status, |_, _| true))
            .map_err(Refused::from)?;
        retention::forget_end(cx.store, id, job.status.ended.take());
        let status = &mut job.status;
        let succeeded = status.tally.succeeded;
        status.tally = Tally { total: succeeded, succeeded, ..Tally::default() };
        (status.pass, status.cancelled, status.end) = (status.pass + 1, false, None);
        status.sites.values_mut().for_each(|site| site.failed = 0);
        info!(job = %id, "job retried");
        cx.store.put::<Jobs>(&id, &job.checkpoint());
        cx.store.put::<OpenJobs>(&id, &());
        Ok(self.open(cx, job, Walk::Retry).map_err(Refused::from)?)
    }

    pub(super) fn load(
        &self,
        store: &Store,
        id: JobId,
        opened: Time,
    ) -> Result<OpenJob, StoreError> {
        let (checkpoint, plan) = (store.get::<Jobs>(&id)?.zip(self.plan(store, id)?))
            .ok_or_else(|| StoreError::Damaged(format!("job {id} has lost its description")))?;
        let mut job = OpenJob::new(checkpoint, plan, opened);
        loop {
            let rows = store.scan::<Log>((id, job.log_length)..=(id, u64::MAX), 1024)?;
            if rows.is_empty() {
                return Ok(job);
            }
            for ((_, position), entries) in rows {
                if position != job.log_length {
                    return Err(StoreError::Damaged(format!("the log of job {id} has a gap")));
                }
                entries.iter().for_each(|entry| job.apply(entry));
            }
        }
    }
}
