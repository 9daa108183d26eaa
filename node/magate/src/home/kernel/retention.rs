//! Forgetting jobs some time after their end, and knowing which files the others still use.
//!
//! Unless the policy sets a time for all jobs, one stays until its results have been fetched, and
//! [`KEEP_FETCHED`] longer. Only the time for which the node runs counts. So neither a wrong clock
//! nor a long outage can cost a job.

use std::collections::BTreeSet;
use std::ops::Bound;
use std::sync::Arc;
use std::time::Duration;

use smartgrid_datastore::{JobWrite, Mark, Result, SmallFiles, Store, table};
use smartgrid_proto::{
    AttemptId, Blob, Hash, HomeTag, JobId, Object, Outcome, TaskIndex, Time, Tree,
};
use tracing::debug;

use super::checkpoints::Checkpoints;
use super::earlier::EarlierAttempts;
use super::records::{Batches, Descriptions, Jobs, Listings, Log, Results, Submissions, Yields};
use super::reuse::Reusables;
use super::{Status, catalog, control};
use crate::UsedFile;
use crate::context::Context;
use crate::timers::Timer;

table! {
    /// The ended jobs, by the uptime at their end.
    Ends: (u64, JobId) => (), in Ends;

    /// Those whose results have been fetched, by the uptime then.
    Fetches: (u64, JobId) => (), in Fetches;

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
/// How many jobs are looked at at a time.
const JOBS: usize = 128;
/// How often the uptime is stored while ended jobs are kept.
const UPTIME_PERIOD: Duration = Duration::from_secs(3600);

/// How long a job is kept by default, once its results have been fetched.
pub const KEEP_FETCHED: Duration = Duration::from_secs(30 * 24 * 3600);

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

/// Keeps them no longer.
pub(super) fn forget_files(store: &mut Store, job: JobId, objects: impl Iterator<Item = Object>) {
    for key in objects.map(|object| (object.root().hash, job)) {
        store.delete::<FileUses>(&key);
        store.delete::<TreeUses>(&key);
    }
}

type FileUse = (Hash, JobId);

/// The files of some jobs among one page of all jobs' files, and where the next page begins.
pub fn files_used_by(
    store: &Store,
    jobs: &BTreeSet<JobId>,
    after: Option<FileUse>,
) -> Result<(Vec<UsedFile>, Option<FileUse>)> {
    let from = after.map_or(Bound::Unbounded, Bound::Excluded);
    let page = store.scan::<FileUses>((from, Bound::Unbounded), ROWS)?;
    let theirs = page.iter().filter(|((_, job), ())| jobs.contains(job));
    let files =
        theirs.map(|(key @ (hash, job), ())| Ok((*job, *hash, store.get::<TreeUses>(key)?)));
    Ok((files.collect::<Result<_>>()?, page.get(ROWS - 1).map(|(key, ())| *key)))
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

pub(super) fn forget_end(store: &mut Store, job: &Status) {
    job.ended.into_iter().for_each(|ended| store.delete::<Ends>(&(ended, job.id)));
    job.fetched.into_iter().for_each(|fetched| store.delete::<Fetches>(&(fetched, job.id)));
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
    let outcome = outcome.or(write.value::<Reusables>().map(|earlier| earlier.outcome));
    let outcome = outcome.or(write.value::<EarlierAttempts>().map(|earlier| earlier.outcome));
    let checkpoint = write.value::<Checkpoints>().map(|it| Object::Tree(it.files));
    let sent = job.iter().flat_map(|job| job.objects());
    let yielded = write.value::<Yields>().into_iter().flatten().filter_map(|it| it.object());
    sent.chain(outcome.iter().flat_map(|it| it.objects()))
        .chain(yielded)
        .chain(checkpoint)
        .collect()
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
    /// The jobs that have files, and are about to be accepted.
    pub(super) reserved: BTreeSet<JobId>,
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
            reserved: BTreeSet::new(),
        })
    }

    /// The milliseconds for which this node has run, over all its starts.
    pub(crate) fn uptime(&self, now: Time) -> u64 {
        self.earlier_uptime + (now - self.started).as_millis() as u64
    }

    /// Starts a job's retention, and returns the uptime at its end.
    pub(super) fn note_end(&self, cx: &mut Context, job: JobId) -> u64 {
        // 0 marks the jobs whose rows are being deleted.
        let now = self.uptime(cx.now).max(1);
        cx.store.put::<Ends>(&(now, job), &());
        if let Some(keep) = cx.settings.policy.keep_jobs {
            cx.wake_within(Timer::Prune, keep.min(UPTIME_PERIOD));
        }
        now
    }

    /// Notes that all of an ended job's results have been fetched.
    pub(crate) fn note_fetch(&self, cx: &mut Context, job: JobId) -> Result<()> {
        let is_news = |it: Status| it.has_ended() && it.fetched.is_none();
        if cx.store.get::<Jobs>(&job)?.is_some_and(|it| is_news(it.status)) {
            let now = self.uptime(cx.now);
            control::amend(cx.store, job, |status| status.fetched = Some(now))?;
            cx.store.put::<Fetches>(&(now, job), &());
            self.note_uptime(cx);
            cx.wake_within(Timer::Prune, UPTIME_PERIOD);
        }
        Ok(())
    }

    /// The time for which a job that is not replicated is still kept, unless that has no end yet.
    pub(crate) fn time_left(
        &self,
        now: Time,
        keep: Option<Duration>,
        job: &Status,
    ) -> Option<Duration> {
        let since = if keep.is_some() { job.ended } else { job.fetched }?;
        Some(keep.unwrap_or(KEEP_FETCHED).saturating_sub(self.age(now, since)))
    }

    /// The time that has passed since an uptime.
    pub(crate) fn age(&self, now: Time, since: u64) -> Duration {
        Duration::from_millis(self.uptime(now).saturating_sub(since))
    }

    pub(crate) fn note_uptime(&self, cx: &mut Context) {
        cx.store.put::<Uptimes>(&(), &self.uptime(cx.now));
    }

    pub(super) fn is_replicated(&self, store: &Store, job: JobId) -> Result<bool> {
        (self.is_replicated)(store, job)
    }

    /// Makes an ended job unknown, and has its rows deleted.
    pub(super) fn cut_short(&self, cx: &mut Context, job: JobId) -> Result<()> {
        self.forget(cx.store, job)?;
        cx.store.put::<Ends>(&(0, job), &());
        cx.wake_by(Timer::Prune, cx.now);
        Ok(())
    }

    /// Whether a job is at home or kept here, or is about to be.
    pub(crate) fn is_kept(&self, store: &Store, job: JobId) -> Result<bool> {
        Ok(store.get::<Jobs>(&job)?.is_some()
            || self.reserved.contains(&job)
            || self.is_replicated(store, job)?)
    }

    /// The trees that the jobs which are still kept use, each with the cache that it lies in.
    /// It forgets those of other jobs, unless those jobs' files are about to be dropped.
    pub(crate) fn used_trees(
        &self,
        store: &mut Store,
        is_recalled: impl Fn(&Store, JobId) -> bool,
    ) -> Result<BTreeSet<(HomeTag, Tree)>> {
        let mut trees = BTreeSet::new();
        for (key @ (_, job), tree) in store.scan::<TreeUses>(.., usize::MAX)? {
            if self.is_kept(store, job)? {
                trees.insert((job.home, tree));
            } else if !is_recalled(store, job) {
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
        if let Some(row) = store.get::<Jobs>(&id)? {
            debug!(job = %id, "job pruned");
            if let Some(key) = row.key.filter(|_| id.home == self.home) {
                store.delete::<Submissions>(&key);
            }
            forget_end(store, &row.status);
            catalog::unlist(store, &row.status, self.home);
            store.delete::<Jobs>(&id);
            store.delete::<Descriptions>(&id);
        }
        Ok(())
    }

    /// Deletes some rows of the jobs whose time is up. Returns when there is more to do.
    pub(super) fn prune(&mut self, cx: &mut Context) -> Result<Option<Duration>> {
        // Deletions must not pile up in memory faster than the disk takes them.
        if !cx.store.is_durable(self.pruned) {
            return Ok(Some(PAUSE));
        }
        let next = self.expire_some(cx)?;
        let is_done = self.delete_some(cx.store)?;
        if !is_done || next == Some(PAUSE) {
            self.pruned = cx.store.mark();
            return Ok(Some(PAUSE));
        }
        Ok(next)
    }

    /// Forgets some of the jobs whose time is up. Returns when there is more to do.
    fn expire_some(&self, cx: &mut Context) -> Result<Option<Duration>> {
        let keep = cx.settings.policy.keep_jobs;
        let oldest = match keep {
            Some(_) => cx.store.scan::<Ends>(.., JOBS)?,
            None => cx.store.scan::<Fetches>(.., JOBS)?,
        };
        for (key @ (since, id), ()) in &oldest {
            let left = keep.unwrap_or(KEEP_FETCHED).saturating_sub(self.age(cx.now, *since));
            let is_known = cx.store.get::<Jobs>(id)?.is_some();
            if is_known && !left.is_zero() {
                self.note_uptime(cx);
                return Ok(Some(UPTIME_PERIOD.min(left)));
            }
            cx.store.delete::<Fetches>(key);
            cx.store.delete::<Ends>(key);
            // The home of a replicated job drops it at all three nodes.
            if !self.is_replicated(cx.store, *id)? {
                self.forget(cx.store, *id)?;
                cx.store.put::<Ends>(&(0, *id), &());
            }
        }
        Ok((oldest.len() == JOBS).then_some(PAUSE))
    }

    /// Deletes some rows of the jobs that have been forgotten, and says whether that was all.
    fn delete_some(&self, store: &mut Store) -> Result<bool> {
        let mut budget = ROWS;
        let oldest = store.scan::<Ends>(.., JOBS)?;
        for &(key @ (_, id), ()) in &oldest {
            if self.is_kept(store, id)? {
                return Ok(true);
            }
            let (numbers, tasks) =
                ((id, 0)..=(id, u64::MAX), (id, TaskIndex(0))..=(id, TaskIndex(u64::MAX)));
            budget -= drop_small_files(store, id, budget)?;
            budget -= store.clear::<Log>(numbers.clone(), budget)?;
            budget -= store.clear::<Yields>(numbers, budget)?;
            budget -= store.clear::<Results>(tasks.clone(), budget)?;
            budget -= store.clear::<Checkpoints>(tasks.clone(), budget)?;
            budget -= store.clear::<EarlierAttempts>(AttemptId::all_of(id), budget)?;
            budget -= store.clear::<Batches>(tasks, budget)?;
            budget -=
                store.clear::<Listings>((id, Hash([0; 32]))..=(id, Hash([u8::MAX; 32])), budget)?;
            if budget == 0 {
                return Ok(false);
            }
            store.delete::<Ends>(&key);
        }
        Ok(oldest.len() < JOBS)
    }
}
