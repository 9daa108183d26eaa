//! Reading a job's tasks: in full, or as summaries without their values, paths and files.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use smartgrid_datastore::{Result, Store};
use smartgrid_proto::{
    Action, AttemptId, JobId, SiteId, SiteName, Span, StepId, Sweep, TaskIndex, Time, Timestamp,
};

use super::checks::CHECK;
use super::flow::Points;
use super::records::{BatchRecord, Batches, Results, TaskResult, batch_from};
use super::{Catalog, Status, TaskReport, TaskState, checkpoints};

/// The most results that one call for summaries reads, and the most tasks that it covers.
const ROWS: usize = 512;
const TASKS: u64 = 4096;

/// How a task stands, in short.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TaskSummary {
    /// The task.
    pub index: TaskIndex,
    /// Its step.
    pub step: StepId,
    /// Its state; none if a retry has set it aside, and not come to it again.
    pub state: Option<TaskState>,
    /// Where it is, or had its result.
    pub site: Option<SiteName>,
    /// When it ran, if that is known.
    pub run: Option<Run>,
}

/// When a task ran.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Run {
    /// The time for which it has run, as far as its home has seen.
    For(Span),
    /// When it started, by its site's clock, and how long it took.
    From(Timestamp, Span),
}

impl Catalog {
    /// The first tasks of a range, all of one batch. It reads a bounded number of rows, and gives
    /// nothing only if there are no such tasks.
    pub fn task_summaries(
        &self,
        store: &Store,
        now: Time,
        status: &Status,
        tasks: RangeInclusive<TaskIndex>,
    ) -> Result<Vec<TaskSummary>> {
        let (id, (first, last)) = (status.id, tasks.into_inner());
        let Some(record) = batch_from(store, id, first)? else {
            return Ok(Vec::new());
        };
        let from = record.indices.count_below(first.0);
        let indices = (from..record.indices.count().min(from + TASKS))
            .map(|position| TaskIndex(record.indices.at(position)));
        let mut indices = Vec::from_iter(indices.take_while(|&index| index <= last));
        let Some(&last) = indices.last() else { return Ok(Vec::new()) };
        let results = store.scan::<Results>((id, first)..=(id, last), ROWS)?;
        if let Some(&((_, last_read), _)) = results.get(ROWS - 1) {
            indices.retain(|&index| index <= last_read);
        }
        let mut results = BTreeMap::from_iter(results);
        let summary = |index| {
            let result = self.standing(status, &record, index, results.remove(&(id, index)));
            TaskSummary {
                index,
                step: record.step,
                state: result.as_ref().map(|result| result.state),
                run: result.as_ref().and_then(|result| self.run(now, status, result)),
                site: result.and_then(|result| result.placed).map(|(.., name)| name),
            }
        };
        Ok(indices.into_iter().map(summary).collect())
    }

    fn run(&self, now: Time, status: &Status, result: &TaskResult) -> Option<Run> {
        if let Some(outcome) = &result.outcome {
            let started = outcome.usage.started.filter(|_| !result.is_reused)?;
            return Some(Run::From(started, outcome.usage.wall));
        }
        let (attempt, ..) = result.placed.as_ref()?;
        let started = self.get(status.id)?.stats.as_ref()?.started(*attempt)?;
        Some(Run::For((now - started).into()))
    }

    /// The first `limit` tasks with an index of at least `first`.
    pub fn tasks(
        &self,
        store: &Store,
        id: JobId,
        mut first: TaskIndex,
        limit: usize,
    ) -> Result<Vec<TaskReport>> {
        let mut reports = Vec::new();
        let Some((status, plan)) = self.tentative_status(store, id)?.zip(self.plan(store, id)?)
        else {
            return Ok(reports);
        };
        while reports.len() < limit
            && let Some(record) = batch_from(store, id, first)?
        {
            if record.stub.is_some() && record.pass != status.pass {
                first = TaskIndex(record.indices.last()).next();
                continue;
            }
            let from = record.indices.count_below(first.0);
            let to =
                record.indices.count().min(from.saturating_add((limit - reports.len()) as u64));
            let [start, last] = [from, to - 1].map(|at| TaskIndex(record.indices.at(at)));
            let results = store.scan::<Results>((id, start)..=(id, last), usize::MAX)?;
            let (mut results, points) =
                (BTreeMap::from_iter(results), Points::of(store, id, &record)?);
            let sweep = points.sweep(&plan, record.step).filter(|_| record.stub.is_none());
            for position in from..to {
                let index = TaskIndex(record.indices.at(position));
                let Some(result) =
                    self.standing(&status, &record, index, results.remove(&(id, index)))
                else {
                    continue;
                };
                let inherited = (record.number, &record.values);
                let point = sweep.map(|_| points.point(&plan, record.step, inherited, position));
                let is_explained = result.state == TaskState::Skipped || record.stub.is_some();
                let current = result.placed.as_ref().map(|&(attempt, ..)| attempt);
                let previous = match result.attempts > u32::from(current.is_some()) {
                    true => Self::earlier_attempts(store, (id, index), current, 1)?.pop(),
                    false => None,
                };
                let action = plan.step(record.step).action();
                let may_have_saved = action.is_some_and(|it| !it.checkpoint.is_empty());
                reports.push(TaskReport {
                    previous: previous.map(|(_, earlier)| earlier),
                    checkpoint: may_have_saved
                        .then(|| checkpoints::stored(store, id, index))
                        .flatten(),
                    index,
                    step: plan.step(record.step).name.clone(),
                    path: if plan.only_command().is_some() {
                        String::new()
                    } else {
                        record.path.clone()
                    },
                    number: point.as_ref().map(|point| point.number),
                    inherited_number: record.number,
                    values: point.map_or_else(|| record.values.clone(), |point| point.values),
                    state: result.state,
                    attempts: result.attempts,
                    placed: result.placed,
                    outcome: result.outcome,
                    reason: record.reason.clone().filter(|_| is_explained),
                    reuse_key: result.key,
                    is_reused: result.is_reused,
                });
            }
            first = last.next();
        }
        Ok(reports)
    }

    /// The tasks, among one page of batches from `first` on, whose name is `name` or ends in a
    /// slash and `name`; and where the next page begins. A task's name is its path and its number.
    pub fn tasks_named(
        &self,
        store: &Store,
        id: JobId,
        name: &str,
        first: TaskIndex,
    ) -> Result<(Vec<TaskIndex>, Option<TaskIndex>)> {
        const PAGE: usize = 512;
        let Some(plan) = self.plan(store, id)? else { return Ok((Vec::new(), None)) };
        let ends_in = |path: &str, end: &str| {
            end.is_empty()
                || path.strip_suffix(end).is_some_and(|it| it.is_empty() || it.ends_with('/'))
        };
        let (run, number) = name.rsplit_once('/').unwrap_or(("", name));
        let page = store.scan::<Batches>((id, first)..(id, CHECK), PAGE)?;
        let next = page.get(PAGE - 1).map(|((_, last), _)| last.next());
        let named = page.into_iter().filter_map(|(_, record)| {
            let Some(sweep) = plan.sweep(record.step).filter(|_| record.stub.is_none()) else {
                return ends_in(&record.path, name).then(|| record.first());
            };
            let number = number.parse().ok().filter(|_| ends_in(&record.path, run))?;
            let position = match sweep {
                Sweep::Array(array) => array.count_below(number),
                Sweep::ForEach(_) => number,
            };
            (position < record.indices.count() && sweep.number(position) == number)
                .then(|| TaskIndex(record.indices.at(position)))
        });
        Ok((named.collect(), next))
    }

    /// How a task stands, unless a retry has set it aside and not come to it again.
    fn standing(
        &self,
        status: &Status,
        record: &BatchRecord,
        index: TaskIndex,
        stored: Option<TaskResult>,
    ) -> Option<TaskResult> {
        let earlier = match stored {
            Some(result) if result.counts_in(status.pass) => return Some(result),
            _ if record.pass != status.pass => return None,
            stored => stored.map_or(0, |result| result.attempts),
        };
        let job = self.get(status.id);
        let progress = job.and_then(|job| job.progress(index)).unwrap_or_else(|| {
            let flow = job.and_then(|job| job.flow.as_ref());
            let state = match record.stub {
                Some(state) => state,
                None if record.is_closed || record.had_ended_at_cancel(index) => TaskState::Skipped,
                // A keeper cannot tell which of them still run.
                None if status.cancelled && (job.is_some() || status.has_ended()) => {
                    TaskState::Cancelled
                }
                None if flow.is_some_and(|flow| flow.has_skipped(index)) => TaskState::Skipped,
                None => TaskState::Waiting,
            };
            TaskResult::new(status.pass, state)
        });
        Some(TaskResult { attempts: earlier + progress.attempts, ..progress })
    }

    pub(crate) fn is_lost(&self, store: &Store, job: JobId, task: TaskIndex) -> Result<bool> {
        let result = store.get::<Results>(&(job, task))?;
        Ok(result.is_some_and(|result| result.state == TaskState::Lost))
    }

    /// What an attempt at this site ran, if its task is lost and still lacks its result.
    pub(crate) fn lost_action(
        &self,
        store: &Store,
        site: SiteId,
        AttemptId { job, attempt }: AttemptId,
    ) -> Option<Action> {
        let result = store.get::<Results>(&(job, attempt.task)).ok()??;
        let is_awaited = result.state == TaskState::Lost
            && result.outcome.is_none()
            && result.placed.is_some_and(|(lost, at, _)| (lost, at) == (attempt, site))
            && result.pass == self.tentative_status(store, job).ok()??.pass;
        let plan = is_awaited.then(|| self.plan(store, job).ok())???;
        let record = batch_from(store, job, attempt.task).ok()??;
        let (inherited, position) =
            ((record.number, &record.values), record.position_of(attempt.task)?);
        let point =
            Points::of(store, job, &record).ok()?.point(&plan, record.step, inherited, position);
        point.action(plan.step(record.step).action()?).ok()
    }
}
