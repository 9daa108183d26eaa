//! Taking over the results of an earlier job.
//!
//! Its successes are copied into the new job's own rows before that is accepted, so the new job
//! needs the old one no more, at its home or at a keeper. Each task that becomes ready takes the
//! result with its key, if there is one left. So like tasks never share a result.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use smartgrid_datastore::{Result, Store, table};
use smartgrid_proto::codec::Extensions;
use smartgrid_proto::{
    Attempt, Hash, HomeTag, JobId, Object, Outcome, Plan, SiteId, SiteName, StepId, Sweep,
    TaskIndex, record,
};

use super::flow::Candidate;
use super::records::{self, Jobs, LogEntry, Results, TaskResult};
use super::{IsReplicated, Kernel, TaskReport, TaskState, retention};
use crate::context::Context;
use crate::timers::Timer;

/// How many tasks are looked up at a time, and the pause in which other work goes on.
const TASKS: usize = 512;
const PAUSE: Duration = Duration::from_millis(2);

/// A job; a reuse key; and the number and the index of the earlier task.
type Place = (JobId, (Hash, (u64, TaskIndex)));

table! {
    /// What each resumed job has not taken over yet.
    pub(super) Reusables: Place => Reusable, in Reusables;
}

/// A success of an earlier job.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Reusable {
    key: Hash,
    number: u64,
    task: TaskIndex,
    site: (SiteId, SiteName),
    /// Its small files are attached, and the others are in the new home's file store.
    pub outcome: Arc<Outcome>,
    unknown: Extensions,
}

record!(Reusable { fixed: [key, number, task, site, outcome] });

/// What a job takes results over from.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resumes {
    /// The earlier job.
    pub job: JobId,
    /// The steps whose tasks may read their numbers, so that those must be the same too.
    pub numbered: BTreeSet<StepId>,
    /// The steps that take nothing over, as their image's tag may have moved.
    pub unpinned: BTreeSet<StepId>,
}

impl Resumes {
    /// `reads_number` says whether a step is seen to read its tasks' numbers. An array's number is
    /// its value, so it always counts, also in the parts of a farm.
    pub fn new(job: JobId, plan: &Plan, mut reads_number: impl FnMut(StepId) -> bool) -> Self {
        let steps = 0..plan.job().steps.len();
        let has_array = steps.clone().any(|id| matches!(plan.sweep(id), Some(Sweep::Array(_))));
        let is_numbered = |&id: &StepId| {
            let is_in_list = matches!(plan.sweep(id), Some(Sweep::ForEach(_)));
            plan.step(id).action().is_some() && ((has_array && !is_in_list) || reads_number(id))
        };
        let is_unpinned = |&id: &StepId| {
            let image = plan.step(id).action().and_then(|it| it.needs.image.as_ref());
            image.is_some_and(|image| !image.is_pinned())
        };
        let unpinned = steps.clone().filter(is_unpinned).collect();
        Self { job, numbered: steps.filter(is_numbered).collect(), unpinned }
    }

    /// Takes a task's earlier result out of a job's rows, and stores it as the task's own.
    pub(super) fn take(&self, store: &mut Store, job: JobId, task: &Candidate) -> Result<bool> {
        let made = task.made.as_ref().filter(|_| !self.unpinned.contains(&task.step));
        let Some((key, point)) = made else { return Ok(false) };
        let is_numbered = point.values.is_empty() || self.numbered.contains(&task.step);
        let (low, high) = if is_numbered { (point.number, point.number) } else { (0, u64::MAX) };
        let [first, last] =
            [(low, 0), (high, u64::MAX)].map(|(it, at)| (job, (*key, (it, TaskIndex(at)))));
        let Some((place, earlier)) = store.scan::<Reusables>(first..=last, 1)?.pop() else {
            return Ok(false);
        };
        store.delete::<Reusables>(&place);
        let Reusable { site: (site, name), outcome, .. } = earlier;
        let result = TaskResult {
            placed: Some((Attempt { task: task.task, number: 0 }, site, name)),
            outcome: Some(retention::keep_files(store, job, outcome)),
            key: Some(*key),
            is_reused: true,
            ..TaskResult::new(0, TaskState::Succeeded)
        };
        store.put::<Results>(&(job, task.task), &result);
        Ok(true)
    }
}

impl Reusable {
    /// A task's result, if a later job can take it over. Its small files are not attached yet.
    pub fn of(task: &TaskReport) -> Option<Self> {
        let (_, site, name) = task.placed.clone()?;
        Some(Self {
            key: task.reuse_key.filter(|_| task.state == TaskState::Succeeded)?,
            number: task.number.unwrap_or(task.inherited_number),
            task: task.index,
            site: (site, name),
            outcome: task.outcome.clone()?,
            unknown: Extensions::default(),
        })
    }

    /// Puts it among a job's rows.
    pub(super) fn offer(&self, store: &mut Store, job: JobId) {
        retention::note_files(store, job, self.outcome.objects());
        store.put::<Reusables>(&(job, (self.key, (self.number, self.task))), self);
    }
}

pub(super) fn all_of(job: JobId) -> RangeInclusive<Place> {
    let place = |byte, number| (job, (Hash([byte; 32]), (number, TaskIndex(number))));
    place(0, 0)..=place(u8::MAX, u64::MAX)
}

/// Drops what a job has not taken over, and returns the files of that.
fn drop_rest(store: &mut Store, job: JobId) -> Result<BTreeSet<Object>> {
    let (mut files, (mut from, last)) = (BTreeSet::new(), all_of(job).into_inner());
    while let page @ [_, ..] = &store.scan::<Reusables>(from..=last, TASKS)?[..] {
        for (place, unused) in page {
            files.extend(unused.outcome.objects());
            store.delete::<Reusables>(place);
            from = *place;
        }
    }
    Ok(files)
}

/// Drops the results that were copied for jobs which a crash has kept from being accepted.
pub(super) fn drop_orphans(store: &mut Store, is_replicated: IsReplicated) -> Result<()> {
    let mut from = JobId { home: HomeTag([0; 5]), number: 0 };
    while let Some(((job, _), _)) = store.scan::<Reusables>(*all_of(from).start().., 1)?.pop() {
        if store.get::<Jobs>(&job)?.is_none() && !is_replicated(store, job)? {
            drop_rest(store, job)?;
        }
        let Some(number) = job.number.checked_add(1) else { break };
        from = JobId { number, ..job };
    }
    Ok(())
}

impl Kernel {
    /// Copies earlier results for a job whose id has been reserved.
    pub(crate) fn offer_reuse(&mut self, store: &mut Store, id: JobId, results: &[Reusable]) {
        self.retention.reserved.insert(id);
        results.iter().for_each(|result| result.offer(store, id));
    }

    /// Drops those again, unless the job has been accepted.
    pub(crate) fn withdraw_reuse(&mut self, store: &mut Store, id: JobId) -> Result<()> {
        if self.retention.reserved.remove(&id) {
            drop_rest(store, id)?;
        }
        Ok(())
    }

    /// Looks up some of a job's ready tasks among the earlier results.
    pub(crate) fn reuse_some(&mut self, cx: &mut Context, id: JobId) {
        let is_going = |job: &&super::OpenJob| !job.is_paused && !job.status.cancelled;
        let resumes = self.jobs.get(id).filter(is_going).and_then(|it| it.status.resumes.clone());
        let Some(resumes) = resumes else { return };
        // Results must not pile up in memory faster than the disk takes them.
        for _ in 0..if cx.store.is_busy() { 0 } else { TASKS } {
            let Some(flow) = self.jobs.get_mut(id).and_then(|job| job.flow.as_mut()) else {
                return;
            };
            let stamp = cx.stamp();
            let taken = flow.next_unchecked(cx.store, stamp).and_then(|next| {
                next.map(|it| Ok((it.task, resumes.take(cx.store, id, &it)?))).transpose()
            });
            match taken {
                Ok(Some((task, true))) => self.log(cx, id, LogEntry::Reused(task)),
                Ok(Some((_, false))) => {}
                Ok(None) => break,
                Err(cause) => return self.stall(id, &cause),
            }
        }
        if self.jobs.get(id).is_some() {
            self.drive(cx, id, |_, _| Ok(()));
        }
    }

    /// Has a job's ready tasks looked up, if any have not been.
    pub(crate) fn reuse_soon(&self, cx: &mut Context, id: JobId) {
        if self.jobs.get(id).and_then(|job| job.flow.as_ref()).is_some_and(|it| it.has_unchecked())
        {
            cx.wake_within(Timer::Reuse(id), PAUSE);
        }
    }

    /// At a resumed job's end: it keeps nothing of the earlier job that it has not taken over. Only
    /// a replicated one keeps the files, which its log names.
    pub(super) fn end_reuse(&self, store: &mut Store, id: JobId) -> Result<()> {
        let mut unused = drop_rest(store, id)?;
        if unused.is_empty() || self.retention.is_replicated(store, id)? {
            return Ok(());
        }
        self.jobs[id].plan.job().objects().for_each(|input| _ = unused.remove(&input));
        let mut batches = Vec::new();
        records::each_batch(store, id, |_, batch| batches.push(batch))?;
        for batch in batches {
            batch.results(store, id, |_, result| {
                result
                    .outcome
                    .iter()
                    .flat_map(|it| it.objects())
                    .for_each(|it| _ = unused.remove(&it));
                true
            })?;
        }
        retention::forget_files(store, id, unused.into_iter());
        Ok(())
    }
}
