//! How jobs come and go: submission, recovery, cancellation, retry, a change of home, pruning.

use std::ops::Bound;
use std::time::Duration;

use super::records::{JobCount, Jobs, LogEntry, OpenJobs};
use smartgrid_datastore::{Result, Store, table};
use smartgrid_proto::{Changes, JobId, Time, Timestamp};
use tracing::{error, info};

use super::analyzer::{Analyzer, clock_number};
use super::flow::{Walk, outdated};
use super::parking::Summary;
use super::queues::Queues;
use super::retention::Retention;
use super::{
    Catalog, Counters, Dependencies, IsReplicated, JobState, Kernel, Refused, Status, Submission,
    Tally, late, retention, reuse,
};
use crate::Effect;
use crate::context::Context;
use crate::external::selection::Experience;
use crate::timers::Timer;

table! {
    /// Has a row from a restore until the next start.
    Restored: () => (), in Restored;
}

/// How many jobs are read at a time at a start.
const PAGE: usize = 1024;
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
    pub(crate) fn recover(cx: &mut Context, is_replicated: IsReplicated) -> Result<Self> {
        let mut kernel = Self {
            retention: Retention::recover(cx, is_replicated)?,
            experience: Experience::recover(cx.store)?,
            analyzer: Analyzer::recover(cx)?,
            jobs: Catalog::new(cx.me().tag()),
            queues: Queues::default(),
            dependencies: Dependencies::default(),
            counters: Counters::new(),
            lately_read: Vec::new(),
        };
        reuse::drop_orphans(cx.store, is_replicated)?;
        let mut after = Bound::Unbounded;
        while let page @ [(first, ()), ..] =
            &cx.store.scan::<OpenJobs>((after, Bound::Unbounded), PAGE)?[..]
        {
            let (last, ()) = page[page.len() - 1];
            let mut parked = Summary::all(cx.store, *first, last)?;
            for &(id, ()) in page {
                if let Some(summary) = parked.remove(&id).filter(Summary::is_waiting) {
                    kernel.recover_parked(cx, id, summary);
                } else if !is_replicated(cx.store, id)? {
                    let job = kernel.jobs.load(cx.store, id, Time::START)?;
                    kernel.open(cx, job, Walk::Restart)?;
                }
            }
            kernel.park_waiting(cx.store);
            after = Bound::Excluded(last);
        }
        if cx.store.get::<Restored>(&())?.is_some() {
            // What waited when the backup was made may have run since.
            for id in Vec::from_iter(kernel.at_most_once_jobs()) {
                kernel.cancel(cx, id);
            }
            cx.store.delete::<Restored>(&());
        }
        kernel.jobs.clear_cache();
        // Nobody can have been watching these.
        let changed = std::mem::take(&mut kernel.jobs.changed);
        kernel.jobs.changed = changed.into_iter().filter(|&id| !kernel.jobs.is_open(id)).collect();
        cx.wake_by(Timer::Prune, cx.now);
        Ok(kernel)
    }

    /// The open jobs that have a task which may run only once.
    pub(crate) fn at_most_once_jobs(&self) -> impl Iterator<Item = JobId> {
        let parked = self.jobs.parked.iter().filter(|(_, job)| job.is_at_most_once);
        let loaded = self.jobs.open_jobs().filter(|job| job.is_at_most_once());
        loaded.map(|job| job.status.id).chain(parked.map(|(&id, _)| id))
    }

    /// Makes a backup of this age safe to go on from: no job's or attempt's number that the node
    /// may have used since is used again.
    pub(crate) fn mark_restored(store: &mut Store, age: Duration, at: Timestamp) -> Result<()> {
        let count = store.get::<JobCount>(&())?.unwrap_or(0);
        // The clock's microseconds also keep clear of other stores that were restored or copied.
        let count = (count + (age.as_secs() + 1) * MAX_JOBS_A_SECOND).max(clock_number(at));
        store.put::<JobCount>(&(), &count);
        for (id, ()) in store.scan::<OpenJobs>(.., usize::MAX)? {
            if let Some(mut row) = store.get::<Jobs>(&id)? {
                let skipped = MAX_ATTEMPTS.saturating_add(age.as_secs() as u32);
                row.last_attempt = row.last_attempt.saturating_add(skipped);
                store.put::<Jobs>(&id, &row);
            }
        }
        store.put::<Restored>(&(), &());
        Ok(())
    }

    /// Accepts a job, under an id that was reserved or else the next, and queues its first tasks.
    pub(crate) fn submit(
        &mut self,
        cx: &mut Context,
        submission: Submission,
        reserved: Option<JobId>,
    ) -> Result<JobId, Refused> {
        let job = self.analyzer.accept(cx, submission, reserved)?;
        let id = job.status.id;
        self.retention.reserved.remove(&id);
        self.open(cx, job, Walk::First)?;
        Ok(id)
    }

    /// Logs that a job is cancelled, unless it has ended.
    pub(crate) fn cancel(&mut self, cx: &mut Context, id: JobId) {
        self.unpark(cx, id);
        let Some(job) = self.jobs.get_mut(id).filter(|job| !job.status.cancelled) else { return };
        let mut tally = job.status.tally;
        job.flow.iter_mut().for_each(|flow| flow.record_skips(cx.store));
        let held = job.begun.values().filter(|task| task.leading().is_some()).count() as u64;
        tally.total = tally.total.max(tally.ended() + held);
        tally.cancelled += tally.total - tally.ended() - held;
        self.log(cx, id, LogEntry::Cancelled(tally));
    }

    /// Opens an ended job again. Its tasks that succeeded stand, unless they came after one that
    /// did not. All others run, or are skipped, anew.
    pub(crate) fn retry(
        &mut self,
        cx: &mut Context,
        id: JobId,
        changes: Changes,
    ) -> Result<(), NotRetried> {
        if self.jobs.is_open(id) {
            return Err(NotRetried::Open);
        }
        let mut job = self.jobs.load(cx.store, id, cx.now).map_err(Refused::from)?;
        if job.status.is_deleted {
            return Err(NotRetried::Elsewhere);
        } else if job.status.end == Some(JobState::Succeeded) {
            return Err(NotRetried::Succeeded);
        }
        job.update(changes)?;
        self.analyzer.has_room(cx, &job.quota_use)?;
        // In this order, since what came after a lost task has not seen its late result.
        outdated::discard(cx.store, &job.plan, &mut job.status)
            .and_then(|()| late::count_all(cx.store, &job.plan, &mut job.status, |_, _| true))
            .map_err(Refused::from)?;
        retention::forget_end(cx.store, &job.status);
        let status = &mut job.status;
        let succeeded = status.tally.succeeded;
        status.tally = Tally { total: succeeded, succeeded, ..Tally::default() };
        (status.pass, status.cancelled, status.end) = (status.pass + 1, false, None);
        (status.ended, status.fetched, status.is_held) = (None, None, false);
        status.sites.values_mut().for_each(|site| site.failed = 0);
        info!(job = %id, "job retried");
        cx.store.put::<Jobs>(&id, &job.row());
        cx.store.put::<OpenJobs>(&id, &());
        Ok(self.open(cx, job, Walk::Retry).map_err(Refused::from)?)
    }

    /// Goes on with a job whose rows are here, as after a restart.
    pub(crate) fn take_up(&mut self, cx: &mut Context, id: JobId) -> Result<()> {
        self.jobs.clear_cache();
        if cx.store.get::<OpenJobs>(&id)?.is_some() {
            let job = self.jobs.load(cx.store, id, cx.now)?;
            self.open(cx, job, Walk::Restart)?;
        }
        Ok(())
    }

    /// Decides no more about a job, and tells nobody.
    pub(crate) fn set_aside(&mut self, id: JobId) {
        self.pause(id, true);
        self.unload(id);
    }

    /// A job that is paused has no tasks in any queue.
    pub(crate) fn pause(&mut self, id: JobId, is_paused: bool) {
        if let Some(job) = self.jobs.get_mut(id) {
            job.is_paused = is_paused;
            self.queues.update(job);
        }
    }

    /// Takes how a replicated job stands by what is final. Nothing later is shown to anyone.
    pub(crate) fn publish(&mut self, cx: &mut Context, status: Status) {
        let (job, end) = (status.id, self.jobs.publish(status));
        self.dependencies.ended.extend(end.map(|end| (job, end)));
        cx.emit(Effect::Changed { job, ended: end.is_some() });
    }

    /// Deletes some rows of the jobs whose time is up.
    pub(crate) fn prune(&mut self, cx: &mut Context) {
        self.jobs.clear_cache();
        match self.retention.prune(cx) {
            Ok(next) => next.into_iter().for_each(|pause| cx.wake_within(Timer::Prune, pause)),
            Err(cause) => error!(%cause, "ended jobs cannot be pruned"),
        }
    }

    /// Deletes a job that has ended. One that is replicated is only marked, and goes when that is
    /// final.
    pub(crate) fn delete(&mut self, cx: &mut Context, id: JobId) -> Result<(), Refused> {
        if self.jobs.is_open(id) {
            return Err(Refused::Open(id));
        }
        self.jobs.clear_cache();
        if self.retention.is_replicated(cx.store, id)? {
            return Ok(super::control::amend(cx.store, id, |status| status.is_deleted = true)?);
        }
        cx.emit(Effect::Changed { job: id, ended: false });
        Ok(self.retention.cut_short(cx, id)?)
    }

    /// Makes a replicated job unknown here, whatever other rows it still has.
    pub(crate) fn forget(&mut self, store: &mut Store, id: JobId) -> Result<()> {
        self.jobs.clear_cache();
        self.jobs.unpublish(id);
        self.retention.forget(store, id)
    }
}
