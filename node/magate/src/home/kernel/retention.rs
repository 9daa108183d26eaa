//! Forgetting jobs some time after their end, and knowing which files the others still use.
//!
//! Only the time for which the node runs counts. So neither a wrong clock nor a long outage can
//! cost a job.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use smartgrid_datastore::{JobWrite, Mark, Result, SmallFiles, Store, table};
use smartgrid_proto::{Blob, Hash, HomeTag, JobId, Object, Outcome, TaskIndex, Time, Tree};
use tracing::debug;

use super::catalog;
use super::records::{Batches, Descriptions, Jobs, Listings, Log, Results, Submissions, Yields};
use crate::context::Context;
use crate::timers::Timer;

table! {
    /// The ended jobs, by the uptime at their end.
    Ends: (u64, JobId) => (), in Ends;

    /// The uptime when it was last noted.
    Uptimes: () => u64, in Uptime;

    /// The jobs that use each file. A row outlasts its job until its file is next asked about.
    FileUses: (Hash, JobId) => (), in FileUses;

    /// The trees among those files, by their listings. All that they hold is kept with them.
    TreeUses: (Hash, JobId) => Tree, in TreeUses;
}

/// How many rows are deleted at a time, and the pause in which other work goes on.
const ROWS: usize = 2000;
const PAUSE: Duration = Duration::from_millis(20);
/// How often the uptime is stored while ended jobs are kept.
const UPTIME_PERIOD: Duration = Duration::from_secs(3600);

/// Says whether a job is replicated, and so is not this node's to take up or to prune.
pub(crate) type IsReplicated = fn(&Store, JobId) -> Result<bool>;

/// Keeps these files for as long as the job.
pub(crate) fn note_files(store: &mut Store, job: JobId, objects: impl Iterator<Item = Object>) {
    for object in objects {
        store.put::<FileUses>(&(object.root().hash, job), &());
        if let Object::Tree(tree) = object {
            store.put::<TreeUses>(&(tree.listing.hash, job), &tree);
        }
    }
}

/// Keeps an outcome's files for as long as the job, and returns it with none attached.
pub(super) fn keep_files(store: &mut Store, job: JobId, outcome: Arc<Outcome>) -> Arc<Outcome> {
    note_files(store, job, outcome.objects());
    if outcome.attached.is_empty() {
        return outcome;
    }
    for (blob, bytes) in outcome.attached_files() {
        store.put::<SmallFiles>(&(job, blob.hash), &bytes.to_vec().into());
    }
    Arc::new(Outcome { attached: Default::default(), ..Outcome::clone(&outcome) })
}

/// Deletes up to `limit` of a job's small files, and says how many there were.
pub(crate) fn drop_small_files(store: &mut Store, job: JobId, limit: usize) -> Result<usize> {
    store.clear::<SmallFiles>((job, Hash([0; 32]))..=(job, Hash([u8::MAX; 32])), limit)
}

pub(super) fn forget_end(store: &mut Store, job: JobId, ended: Option<u64>) {
    ended.into_iter().for_each(|ended| store.delete::<Ends>(&(ended, job)));
}

/// Whether a file is among a job's inputs and results.
pub(crate) fn names_file(store: &Store, job: JobId, file: Object) -> bool {
    let key = (file.root().hash, job);
    match file {
        Object::Blob(Blob { hash, .. }) => {
            store.get::<FileUses>(&key).is_ok_and(|row| row.is_some())
                || store.get::<SmallFiles>(&(job, hash)).is_ok_and(|row| row.is_some())
        }
        Object::Tree(tree) => store.get::<TreeUses>(&key).is_ok_and(|row| row == Some(tree)),
    }
}

/// The files that a job needs kept once this has been written.
pub(crate) fn files_named_by(write: &JobWrite) -> Vec<Object> {
    let job = write.value::<Descriptions>();
    let outcome = write.value::<Results>().and_then(|result| result.outcome);
    let sent = job.iter().flat_map(|job| job.objects());
    let yielded = write.value::<Yields>().into_iter().flatten().filter_map(|it| it.object());
    sent.chain(outcome.iter().flat_map(|it| it.objects())).chain(yielded).collect()
}

#[derive(Debug)]
pub(crate) struct Retention {
    home: HomeTag,
    is_replicated: IsReplicated,
    /// The uptime before this start, and when this start was.
    earlier_uptime: u64,
    started: Time,
    /// The point after the latest deletions.
    pruned: Mark,
}

impl Retention {
    pub(super) fn recover(cx: &Context, is_replicated: IsReplicated) -> Result<Self> {
        let last_end = cx.store.scan_back::<Ends>(.., 1)?.pop().map(|((ended, _), ())| ended);
        let earlier_uptime = cx.store.get::<Uptimes>(&())?.max(last_end).unwrap_or(0);
        Ok(Self {
            home: cx.me().tag(),
            is_replicated,
            earlier_uptime,
            started: cx.now,
            pruned: Mark::default(),
        })
    }

    /// The milliseconds for which this node has run, over all its starts.
    pub(crate) fn uptime(&self, now: Time) -> u64 {
        self.earlier_uptime + (now - self.started).as_millis() as u64
    }

    /// Starts a job's retention, and returns the uptime at its end.
    pub(super) fn note_end(&self, cx: &mut Context, job: JobId) -> u64 {
        let now = self.uptime(cx.now);
        cx.store.put::<Ends>(&(now, job), &());
        cx.wake_within(Timer::Prune, cx.settings.policy.keep_jobs.min(UPTIME_PERIOD));
        now
    }

    pub(crate) fn note_uptime(&self, cx: &mut Context) {
        cx.store.put::<Uptimes>(&(), &self.uptime(cx.now));
    }

    pub(super) fn is_replicated(&self, store: &Store, job: JobId) -> Result<bool> {
        (self.is_replicated)(store, job)
    }

    /// Ends a job's retention, if it has begun and the job is this node's to prune.
    pub(super) fn cut_short(&self, cx: &mut Context, job: JobId) -> Result<bool> {
        let ended = cx.store.get::<Jobs>(&job)?.and_then(|checkpoint| checkpoint.status.ended);
        if ended.is_none() || self.is_replicated(cx.store, job)? {
            return Ok(false);
        }
        self.forget(cx.store, job)?;
        forget_end(cx.store, job, ended);
        cx.store.put::<Ends>(&(0, job), &());
        cx.wake_by(Timer::Prune, cx.now);
        Ok(true)
    }

    fn is_kept(&self, store: &Store, job: JobId) -> Result<bool> {
        Ok(store.get::<Jobs>(&job)?.is_some() || self.is_replicated(store, job)?)
    }

    /// The trees that the jobs which are still kept use, each with the cache that it lies in.
    pub(crate) fn used_trees(&self, store: &mut Store) -> Result<BTreeSet<(HomeTag, Tree)>> {
        let mut trees = BTreeSet::new();
        for (key @ (_, job), tree) in store.scan::<TreeUses>(.., usize::MAX)? {
            if self.is_kept(store, job)? {
                trees.insert((job.home, tree));
            } else {
                store.delete::<TreeUses>(&key);
            }
        }
        Ok(trees)
    }

    /// Whether a job that is still kept uses a file.
    pub(crate) fn uses_file(&self, store: &mut Store, hash: Hash) -> Result<bool> {
        let all = [(0, 0), (u8::MAX, u64::MAX)]
            .map(|(tag, number)| (hash, JobId { home: HomeTag([tag; 5]), number }));
        let uses = store.scan::<FileUses>(all[0]..=all[1], ROWS)?;
        for (key @ (_, job), ()) in &uses {
            if self.is_kept(store, *job)? {
                return Ok(true);
            }
            store.delete::<FileUses>(key);
        }
        Ok(uses.len() == ROWS)
    }

    /// Makes a job unknown here, whatever other rows it still has.
    pub(super) fn forget(&self, store: &mut Store, id: JobId) -> Result<()> {
        if let Some(checkpoint) = store.get::<Jobs>(&id)? {
            debug!(job = %id, "job pruned");
            if let Some(key) = checkpoint.key.filter(|_| id.home == self.home) {
                store.delete::<Submissions>(&key);
            }
            catalog::unlist(store, &checkpoint.status, self.home);
            store.delete::<Jobs>(&id);
            store.delete::<Descriptions>(&id);
        }
        Ok(())
    }

    /// Deletes some rows of the jobs whose time is up. Returns when there is more to do.
    pub(super) fn prune(&mut self, cx: &mut Context) -> Result<Option<Duration>> {
        let (keep, mut budget) = (cx.settings.policy.keep_jobs, ROWS);
        let (now, store) = (self.uptime(cx.now), &mut *cx.store);
        // Deletions must not pile up in memory faster than the disk takes them.
        if !store.is_durable(self.pruned) {
            return Ok(Some(PAUSE));
        }
        while let Some((key @ (ended, id), ())) = store.scan::<Ends>(.., 1)?.pop() {
            let age = Duration::from_millis(now.saturating_sub(ended));
            if age < keep && store.get::<Jobs>(&id)?.is_some() {
                store.put::<Uptimes>(&(), &now);
                return Ok(Some(UPTIME_PERIOD.min(keep - age)));
            }
            if self.is_replicated(store, id)? {
                // Its home drops it at all three nodes.
                store.delete::<Ends>(&key);
                continue;
            }
            self.forget(store, id)?;
            let (numbers, tasks) =
                ((id, 0)..=(id, u64::MAX), (id, TaskIndex(0))..=(id, TaskIndex(u64::MAX)));
            budget -= drop_small_files(store, id, budget)?;
            budget -= store.clear::<Log>(numbers.clone(), budget)?;
            budget -= store.clear::<Yields>(numbers, budget)?;
            budget -= store.clear::<Results>(tasks.clone(), budget)?;
            budget -= store.clear::<Batches>(tasks, budget)?;
            budget -=
                store.clear::<Listings>((id, Hash([0; 32]))..=(id, Hash([u8::MAX; 32])), budget)?;
            if budget == 0 {
                self.pruned = store.mark();
                return Ok(Some(PAUSE));
            }
            store.delete::<Ends>(&key);
        }
        Ok(None)
    }
}
