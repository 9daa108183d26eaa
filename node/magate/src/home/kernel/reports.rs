//! Reading jobs, open and ended alike.

use std::collections::BTreeMap;
use std::sync::Arc;

use smartgrid_datastore::{Store, StoreError};
use smartgrid_proto::wire::v1::Agreement;
use smartgrid_proto::{
    Attempt, Blob, Entry, JobId, Plan, Signed, SiteId, SiteName, StepId, Sweep, TaskIndex,
};

use super::checks::CHECK;
use super::flow::Spread;
use super::records::{
    self, BatchRecord, Batches, Descriptions, Jobs, Log, Results, TaskResult, Yields,
};
use super::{Kernel, OpenJob, Status, TaskReport, TaskState};

/// Agreements, each with the name of its site.
pub type Agreements = Vec<(Signed<Agreement>, SiteName)>;

impl OpenJob {
    fn current_status(&self) -> Status {
        let mut status = self.status.clone();
        for (_, open) in
            self.begun.values().filter(|it| it.is_running()).flat_map(|it| it.leading())
        {
            status.sites.entry(self.site_name(open.site).clone()).or_default().running += 1;
        }
        status
    }

    /// How a task that has had a grant stands, unless it has ended.
    pub(super) fn progress(&self, index: TaskIndex) -> Option<TaskResult> {
        let task = self.begun.get(&index)?;
        let placed = task.leading().map(|(number, open)| {
            (Attempt { task: index, number }, open.site, self.site_name(open.site).clone())
        });
        let state = if task.is_running() { TaskState::Running } else { TaskState::Waiting };
        let (pass, attempts) = (self.status.pass, task.attempts);
        Some(TaskResult { pass, state, attempts, placed, outcome: None })
    }
}

impl Kernel {
    pub(crate) fn status(&self, store: &Store, id: JobId) -> Result<Option<Status>, StoreError> {
        match self.published.get(&id) {
            Some(status) => Ok(Some(status.clone())),
            None => self.tentative_status(store, id),
        }
    }

    /// How a job stands by its rows here, which for a replicated one may not be final.
    pub(crate) fn tentative_status(
        &self,
        store: &Store,
        id: JobId,
    ) -> Result<Option<Status>, StoreError> {
        if let Some(job) = self.job(id) {
            return Ok(Some(job.current_status()));
        }
        // The row of an open job is only where its log begins.
        let status = store.get::<Jobs>(&id)?.map(|checkpoint| checkpoint.status);
        Ok(status
            .map(|it| self.published.get(&id).filter(|_| !it.has_ended()).cloned().unwrap_or(it)))
    }

    /// The newest `limit` jobs with a number below `before`, oldest first.
    pub(crate) fn statuses(
        &self,
        store: &Store,
        before: u64,
        limit: usize,
    ) -> Result<Vec<Status>, StoreError> {
        let id = |number: u64| JobId { home: self.home, number };
        let stored = store.scan_back::<Jobs>(id(0)..id(before), limit)?;
        let stored = stored.into_iter();
        let current = |id| {
            self.published.get(&id).cloned().or_else(|| self.job(id).map(OpenJob::current_status))
        };
        Ok(stored.map(|(id, it)| current(id).unwrap_or(it.status)).collect())
    }

    pub(crate) fn plan(&self, store: &Store, id: JobId) -> Result<Option<Arc<Plan>>, StoreError> {
        if let Some(job) = self.job(id) {
            return Ok(Some(Arc::clone(&job.plan)));
        }
        let mut last_read = self.last_read.borrow_mut();
        if last_read.as_ref().is_none_or(|(last, _)| *last != id) {
            let plan = store.get::<Descriptions>(&id)?.map(Plan::resume).transpose();
            let plan = plan.map_err(|flaw| StoreError::Damaged(format!("in job {id}, {flaw}")))?;
            *last_read = plan.map(|plan| (id, Arc::new(plan)));
        }
        Ok(last_read.as_ref().map(|(_, plan)| Arc::clone(plan)))
    }

    /// The agreements in one page of a job's log, and where the next page begins.
    pub(crate) fn agreements(
        store: &Store,
        id: JobId,
        from: u64,
    ) -> Result<(Agreements, Option<u64>), StoreError> {
        const PAGE: usize = 512;
        let page = store.scan::<Log>((id, from)..=(id, u64::MAX), PAGE)?;
        let next = page.get(PAGE - 1).map(|((_, position), _)| position + 1);
        let agreed = page.into_iter().flat_map(|(_, row)| row).filter_map(|entry| match entry {
            records::Entry::Agreed { agreement, name } => Some((agreement, name)),
            _ => None,
        });
        Ok((agreed.collect(), next))
    }

    /// What one of a job's outermost skeletons has yielded.
    pub(crate) fn yielded(
        store: &Store,
        id: JobId,
        step: StepId,
    ) -> Result<Vec<Entry>, StoreError> {
        Ok(store.get::<Yields>(&(id, step as u64))?.unwrap_or_default())
    }

    /// The first `limit` tasks with an index of at least `first`.
    pub(crate) fn tasks(
        &self,
        store: &Store,
        id: JobId,
        mut first: TaskIndex,
        limit: usize,
    ) -> Result<Vec<TaskReport>, StoreError> {
        let mut reports = Vec::new();
        let Some((status, plan)) = self.tentative_status(store, id)?.zip(self.plan(store, id)?)
        else {
            return Ok(reports);
        };
        while reports.len() < limit
            && let Some((_, record)) = store.scan::<Batches>((id, first)..(id, CHECK), 1)?.pop()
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
            let (mut results, spread) =
                (BTreeMap::from_iter(results), Spread::of(store, id, &record)?);
            let sweep = spread.sweep(&plan, record.step).filter(|_| record.stub.is_none());
            for position in from..to {
                let index = TaskIndex(record.indices.at(position));
                let Some(result) =
                    self.standing(&status, &record, index, results.remove(&(id, index)))
                else {
                    continue;
                };
                let inherited = (record.number, &record.values);
                let point = sweep.map(|_| spread.point(&plan, record.step, inherited, position));
                let is_explained = result.state == TaskState::Skipped || record.stub.is_some();
                reports.push(TaskReport {
                    index,
                    step: plan.step(record.step).name.clone(),
                    path: plan
                        .only_command()
                        .map_or_else(|| record.path.clone(), |_| String::new()),
                    number: point.as_ref().map(|point| point.number),
                    values: point.map_or_else(|| record.values.clone(), |point| point.values),
                    state: result.state,
                    attempts: result.attempts,
                    placed: result.placed,
                    outcome: result.outcome,
                    reason: record.reason.clone().filter(|_| is_explained),
                });
            }
            first = last.next();
        }
        Ok(reports)
    }

    /// The tasks, among one page of batches from `first` on, whose name is `name` or ends in a
    /// slash and `name`; and where the next page begins. A task's name is its path and its number.
    pub(crate) fn tasks_named(
        &self,
        store: &Store,
        id: JobId,
        name: &str,
        first: TaskIndex,
    ) -> Result<(Vec<TaskIndex>, Option<TaskIndex>), StoreError> {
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
    pub(super) fn standing(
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
        let job = self.job(status.id);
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
            TaskResult { pass: status.pass, state, attempts: 0, placed: None, outcome: None }
        });
        Some(TaskResult { attempts: earlier + progress.attempts, ..progress })
    }

    pub(crate) fn is_lost(
        &self,
        store: &Store,
        job: JobId,
        task: TaskIndex,
    ) -> Result<bool, StoreError> {
        Ok(store
            .get::<Results>(&(job, task))?
            .is_some_and(|result| result.state == TaskState::Lost))
    }

    /// Whether this is an input of an attempt that this site holds.
    pub(crate) fn is_input_for(&self, site: SiteId, id: JobId, blob: Blob) -> bool {
        let Some(job) = self.job(id) else { return false };
        let mut held = job.attempts().filter(|(_, open)| open.site == site);
        held.any(|(Attempt { task, .. }, _)| match (job.site_check(), &job.flow) {
            (Some(check), _) if task == CHECK => {
                check.inputs.iter().any(|it| it.blob() == Some(blob))
            }
            (_, flow) => flow.as_ref().is_some_and(|flow| flow.is_input(task, blob)),
        })
    }
}
