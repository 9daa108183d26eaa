//! The checkpoint that each task goes on from, and dropping those that newer ones have replaced.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use smartgrid_datastore::{JobWrite, Mark, Result, Store, table};
use smartgrid_proto::{
    AttemptId, Checkpoint, Hash, JobId, Object, Resume, Size, Span, TaskIndex, Tree,
};
use tracing::debug;

use super::records::LogEntry;
use super::{Catalog, Kernel, OpenJob, Phase, retention};
use crate::Effect;
use crate::context::Context;

table! {
    pub(super) Checkpoints: (JobId, TaskIndex) => SavedCheckpoint, in Checkpoints;
}

/// A task's latest checkpoint, at its home.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct SavedCheckpoint {
    /// Its files.
    pub files: Tree,
    /// The number of the attempt that made it, and how long that had run.
    made: (u32, Span),
    /// The time that the attempts before that one had used.
    used_before: Span,
    /// The job's pass and the task's failures by then. Each retry has the whole time limit anew.
    retries: (u32, u32),
    /// The task's reuse key. A retry can give the task other inputs, which this does not go with.
    key: Hash,
}

impl SavedCheckpoint {
    /// How long the task had run, in all the attempts that led to it.
    pub fn ran(&self) -> Span {
        self.used_before.duration().saturating_add(self.made.1.duration()).into()
    }

    fn used(&self, retries: (u32, u32)) -> Span {
        if self.retries == retries { self.ran() } else { Duration::ZERO.into() }
    }
}

/// The trees of the checkpoints that have been replaced, each with the point of that write. A
/// replicated job keeps one until that is final.
#[derive(Debug, Default)]
pub(crate) struct Replaced(BTreeMap<JobId, Vec<(Mark, Tree)>>);

impl Replaced {
    fn add(&mut self, store: &Store, job: JobId, old: Option<SavedCheckpoint>, new: Option<Tree>) {
        if let Some(old) = old.filter(|old| Some(old.files) != new) {
            self.0.entry(job).or_default().push((store.mark(), old.files));
        }
    }

    /// Takes note of a write that the job's home has made, before it is made here.
    pub(super) fn before_replay(&mut self, store: &Store, write: &JobWrite) -> Result<()> {
        if let Some(key @ (job, _)) = write.key::<Checkpoints>() {
            let new = write.value::<Checkpoints>().map(|it| it.files);
            self.add(store, job, store.get::<Checkpoints>(&key)?, new);
        }
        Ok(())
    }

    /// Drops those of a job whose replacement `is_final`, and returns their size.
    pub(crate) fn drop_final(
        &mut self,
        cx: &mut Context,
        job: JobId,
        is_final: impl Fn(&Context, Mark) -> bool,
    ) -> Size {
        let Some(all) = self.0.get_mut(&job) else { return Size(0) };
        let mut dropped = Vec::from_iter(all.extract_if(.., |(mark, _)| is_final(cx, *mark)));
        if all.is_empty() {
            self.0.remove(&job);
        }
        dropped.retain(|&(_, tree)| retention::names_file(cx.store, job, Object::Tree(tree)));
        let objects = || dropped.iter().map(|&(_, tree)| Object::Tree(tree));
        retention::forget_files(cx.store, job, objects());
        dropped.iter().for_each(|&(_, tree)| cx.emit(Effect::Discard(job.home, tree)));
        Object::total(objects())
    }

    /// The writes that replaced a job's may be undone, so they stay for as long as the job.
    pub(crate) fn keep(&mut self, job: JobId) {
        self.0.remove(&job);
    }
}

/// A task's row, if its files are here. A keeper is not sent those of a row that has been replaced.
pub(super) fn stored(store: &Store, job: JobId, task: TaskIndex) -> Option<SavedCheckpoint> {
    let row = store.get::<Checkpoints>(&(job, task)).ok()??;
    retention::names_file(store, job, Object::Tree(row.files)).then_some(row)
}

impl OpenJob {
    fn has_checkpoint(&self, task: TaskIndex) -> bool {
        self.begun.contains_key(&task) && !self.action_of(task).checkpoint.is_empty()
    }

    fn retries(&self, task: TaskIndex) -> (u32, u32) {
        (self.status.pass, self.begun[&task].failures.len() as u32)
    }

    /// The checkpoint of a task that has been granted, if it is of the same work.
    fn checkpoint(&self, store: &Store, task: TaskIndex) -> Option<SavedCheckpoint> {
        let key = self.flow.as_ref().filter(|_| self.has_checkpoint(task))?.reuse_key(task)?;
        stored(store, self.status.id, task).filter(|row| row.key == key)
    }

    /// What the next attempt of such a task starts from.
    pub(super) fn resume(&self, store: &Store, task: TaskIndex) -> Option<Resume> {
        let row = self.checkpoint(store, task)?;
        Some(Resume { files: row.files, used: row.used(self.retries(task)) })
    }

    /// Whether this attempt, or a later one, has made its task's checkpoint.
    pub(super) fn has_progressed(&self, store: &Store, id: AttemptId) -> bool {
        self.checkpoint(store, id.attempt.task).is_some_and(|it| it.made.0 >= id.attempt.number)
    }
}

impl Catalog {
    /// Whether another attempt at the same task may be fetching the checkpoint that it has now.
    pub(crate) fn is_checkpoint_in_use(&self, id: AttemptId) -> bool {
        let mut attempts = self[id.job].attempts_of(id.attempt.task);
        attempts.any(|(other, open)| other != id.attempt && open.phase == Phase::Granted)
    }

    /// Whether an open attempt's checkpoint would replace its task's.
    pub(crate) fn is_newer(&self, store: &Store, id: AttemptId, new: &Checkpoint) -> bool {
        let (job, task) = (&self[id.job], id.attempt.task);
        job.has_checkpoint(task)
            && new.fits()
            && !retention::names_file(store, id.job, Object::Tree(new.files))
            && job.checkpoint(store, task).is_none_or(|it| it.made < (id.attempt.number, new.ran))
    }
}

impl Kernel {
    /// Makes an open attempt's checkpoint its task's, if it is the newest. Its files are here.
    pub(crate) fn save_checkpoint(
        &mut self,
        cx: &mut Context,
        id: AttemptId,
        new: Arc<Checkpoint>,
    ) {
        let (job, task) = (&self.jobs[id.job], id.attempt.task);
        let is_wanted =
            self.jobs.is_newer(cx.store, id, &new) && !self.jobs.is_checkpoint_in_use(id);
        let Some(key) = job.flow.as_ref().filter(|_| is_wanted).and_then(|it| it.reuse_key(task))
        else {
            return cx.emit(Effect::Discard(id.job.home, new.files));
        };
        let (retries, number) = (job.retries(task), id.attempt.number);
        let used_before = job.checkpoint(cx.store, task).map_or_else(Span::default, |old| {
            if old.made.0 == number { old.used_before } else { old.used(retries) }
        });
        debug!(job = %id.job, %task, ran = %new.ran, "checkpoint saved");
        retention::note_files(cx.store, id.job, [Object::Tree(new.files)].into_iter());
        let row = SavedCheckpoint {
            files: new.files,
            made: (number, new.ran),
            used_before,
            retries,
            key,
        };
        self.replace_checkpoint(cx, id.job, task, Some(row));
        self.jobs[id.job].change(task, |task| task.last_seen = Some((number, new)));
        if !self.jobs[id.job].begun[&task].faults.is_empty() {
            self.log(cx, id.job, LogEntry::Progressed(task));
        }
    }

    /// Counts all the time of an attempt that has met its site's limit, however old its checkpoint.
    pub(super) fn count_time(&mut self, cx: &mut Context, id: AttemptId, limit: Span) {
        let own = |row: &SavedCheckpoint| row.made.0 == id.attempt.number;
        if let Some(mut row) = self.jobs[id.job].checkpoint(cx.store, id.attempt.task).filter(own) {
            row.made.1 = row.made.1.max(limit);
            cx.store.put::<Checkpoints>(&(id.job, id.attempt.task), &row);
        }
    }

    /// Drops the checkpoint of a task that has succeeded.
    pub(super) fn drop_checkpoint(&mut self, cx: &mut Context, job: JobId, task: TaskIndex) {
        if self.jobs[job].has_checkpoint(task) {
            self.replace_checkpoint(cx, job, task, None);
        }
    }

    fn replace_checkpoint(
        &mut self,
        cx: &mut Context,
        job: JobId,
        task: TaskIndex,
        new: Option<SavedCheckpoint>,
    ) {
        let old = stored(cx.store, job, task);
        match &new {
            Some(row) => cx.store.put::<Checkpoints>(&(job, task), row),
            None => cx.store.delete::<Checkpoints>(&(job, task)),
        }
        self.jobs.replaced.add(cx.store, job, old, new.map(|it| it.files));
        if cx.store.mark_of(job).is_none() {
            self.jobs.replaced.drop_final(cx, job, |_, _| true);
        }
    }
}
