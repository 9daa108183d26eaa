//! Forgetting jobs some time after their end, and knowing which files the others still use.
//!
//! Only the time for which the node runs counts. So neither a wrong clock nor a long outage can
//! cost a job.

use std::time::Duration;

use smartgrid_datastore::{Store, StoreError, table};
use smartgrid_proto::{Blob, Hash, HomeTag, JobId, TaskIndex, Time};
use tracing::{debug, error};

use super::records::{Batches, Descriptions, Jobs, Listings, Log, Results, Submissions, Yields};
use super::{Kernel, listing};
use crate::alarms::Alarm;
use crate::context::Context;

table! {
    /// The ended jobs, by the uptime at their end.
    Ends: (u64, JobId) => (), in Ends;
}

table! {
    /// The uptime when it was last noted.
    Uptimes: () => u64, in Uptime;
}

table! {
    /// The jobs that use each file. A row outlasts its job until its file is next asked about.
    FileUses: (Hash, JobId) => (), in FileUses;
}

/// So many rows are deleted at a time, with such pauses, so that other work goes on.
const ROWS: usize = 2000;
const PAUSE: Duration = Duration::from_millis(20);
/// While ended jobs are kept, the uptime is noted so often.
const NOTING: Duration = Duration::from_secs(3600);

/// Says whether a job is replicated, and so is not this node's to take up or to prune.
pub(crate) type IsReplicated = fn(&Store, JobId) -> Result<bool, StoreError>;

pub(super) fn note_files(store: &mut Store, job: JobId, blobs: impl Iterator<Item = Blob>) {
    blobs.for_each(|blob| store.put::<FileUses>(&(blob.hash, job), &()));
}

/// The milliseconds for which a node has run, over all its starts.
#[derive(Debug, Clone, Copy)]
pub(super) struct Uptime {
    earlier: u64,
    since: Time,
}

impl Uptime {
    pub(super) fn recover(cx: &Context) -> Result<Self, StoreError> {
        let last_end = cx.store.scan_back::<Ends>(.., 1)?.pop().map(|((ended, _), ())| ended);
        let earlier = cx.store.get::<Uptimes>(&())?.max(last_end).unwrap_or(0);
        Ok(Self { earlier, since: cx.now })
    }

    fn at(self, now: Time) -> u64 {
        self.earlier + (now - self.since).as_millis() as u64
    }
}

/// Returns the uptime at the end.
pub(super) fn note_end(cx: &mut Context, uptime: Uptime, job: JobId) -> u64 {
    let now = uptime.at(cx.now);
    cx.store.put::<Ends>(&(now, job), &());
    cx.ring_within(Alarm::Prune, cx.settings.policy.keep_jobs.min(NOTING));
    now
}

pub(super) fn forget_end(store: &mut Store, job: JobId, ended: Option<u64>) {
    ended.into_iter().for_each(|ended| store.delete::<Ends>(&(ended, job)));
}

impl Kernel {
    /// Deletes some rows of the jobs whose time is up.
    pub(crate) fn prune(&mut self, cx: &mut Context) {
        self.last_read.take();
        match prune_some(cx, self.is_replicated, self.uptime.at(cx.now)) {
            Ok(next) => next.into_iter().for_each(|pause| cx.ring_within(Alarm::Prune, pause)),
            Err(cause) => error!(%cause, "ended jobs cannot be pruned"),
        }
    }

    /// The milliseconds for which this node has run.
    pub(crate) fn uptime(&self, now: Time) -> u64 {
        self.uptime.at(now)
    }

    pub(crate) fn note_uptime(&self, cx: &mut Context) {
        cx.store.put::<Uptimes>(&(), &self.uptime(cx.now));
    }

    /// Makes a job unknown here, whatever other rows it still has.
    pub(crate) fn forget(&mut self, store: &mut Store, id: JobId) -> Result<(), StoreError> {
        self.last_read.take();
        self.published.remove(&id);
        forget(store, self.home, id)
    }

    /// Whether a file is among a job's inputs and results.
    pub(crate) fn names_file(store: &Store, job: JobId, file: Blob) -> bool {
        store.get::<FileUses>(&(file.hash, job)).is_ok_and(|row| row.is_some())
    }

    /// Whether a job that is still kept uses a file.
    pub(crate) fn uses_file(&self, store: &mut Store, hash: Hash) -> Result<bool, StoreError> {
        let all = [(0, 0), (u8::MAX, u64::MAX)]
            .map(|(tag, number)| (hash, JobId { home: HomeTag([tag; 5]), number }));
        let uses = store.scan::<FileUses>(all[0]..=all[1], ROWS)?;
        for (key @ (_, job), ()) in &uses {
            if store.get::<Jobs>(job)?.is_some() || (self.is_replicated)(store, *job)? {
                return Ok(true);
            }
            store.delete::<FileUses>(key);
        }
        Ok(uses.len() == ROWS)
    }
}

/// The job is gone with its summary, however long its other rows take.
fn forget(store: &mut Store, home: HomeTag, id: JobId) -> Result<(), StoreError> {
    if let Some(checkpoint) = store.get::<Jobs>(&id)? {
        debug!(job = %id, "job pruned");
        checkpoint.key.filter(|_| id.home == home).inspect(|key| store.delete::<Submissions>(key));
        listing::unlist(store, &checkpoint.status, home);
        store.delete::<Jobs>(&id);
        store.delete::<Descriptions>(&id);
    }
    Ok(())
}

/// Returns when there is more to do.
fn prune_some(
    cx: &mut Context,
    is_replicated: IsReplicated,
    now: u64,
) -> Result<Option<Duration>, StoreError> {
    let (keep, mut budget) = (cx.settings.policy.keep_jobs, ROWS);
    let (home, store) = (cx.me().tag(), &mut *cx.store);
    while let Some((key @ (ended, id), ())) = store.scan::<Ends>(.., 1)?.pop() {
        let age = Duration::from_millis(now.saturating_sub(ended));
        if age < keep {
            store.put::<Uptimes>(&(), &now);
            return Ok(Some(NOTING.min(keep - age)));
        }
        if is_replicated(store, id)? {
            // Its home drops it at all three nodes.
            store.delete::<Ends>(&key);
            continue;
        }
        forget(store, home, id)?;
        let (numbers, tasks) =
            ((id, 0)..=(id, u64::MAX), (id, TaskIndex(0))..=(id, TaskIndex(u64::MAX)));
        budget -= store.clear::<Log>(numbers.clone(), budget)?;
        budget -= store.clear::<Yields>(numbers, budget)?;
        budget -= store.clear::<Results>(tasks.clone(), budget)?;
        budget -= store.clear::<Batches>(tasks, budget)?;
        budget -=
            store.clear::<Listings>((id, Hash([0; 32]))..=(id, Hash([u8::MAX; 32])), budget)?;
        if budget == 0 {
            return Ok(Some(PAUSE));
        }
        store.delete::<Ends>(&key);
    }
    Ok(None)
}
