//! Reading jobs, open and ended alike.

use std::collections::BTreeMap;
use std::sync::Arc;

use smartgrid_datastore::{Store, StoreError};
use smartgrid_proto::{Blob, JobId, SiteId, Step, TaskIndex};

use super::Kernel;
use super::records::{Entry, Jobs, Log, Results, Status, TaskReport, TaskState};

impl Kernel {
    pub(crate) fn status(&self, store: &Store, id: JobId) -> Result<Option<Status>, StoreError> {
        match self.job(id) {
            Some(job) => Ok(Some(job.status.clone())),
            None => store.get::<Jobs>(&id),
        }
    }

    /// The newest `limit` jobs with a number below `before`, oldest first.
    pub(crate) fn statuses(
        &self,
        store: &Store,
        before: u64,
        limit: usize,
    ) -> Result<Vec<Status>, StoreError> {
        let id = |number: u64| JobId { home: self.home, number };
        let end = before.min(self.job_count + 1);
        let stored = store.scan::<Jobs>(id(end.saturating_sub(limit as u64))..id(end), limit)?;
        let current =
            |(id, stored): (JobId, Status)| self.job(id).map_or(stored, |job| job.status.clone());
        Ok(stored.into_iter().map(current).collect())
    }

    pub(crate) fn step(&self, store: &Store, id: JobId) -> Result<Option<Arc<Step>>, StoreError> {
        if let Some(job) = self.job(id) {
            return Ok(Some(Arc::clone(&job.step)));
        }
        Ok(match store.get::<Log>(&(id, 0))? {
            Some(Entry::Submitted(step)) => Some(step),
            _ => None,
        })
    }

    /// The first `limit` tasks with an index of at least `first`.
    pub(crate) fn tasks(
        &self,
        store: &Store,
        id: JobId,
        first: TaskIndex,
        limit: usize,
    ) -> Result<Vec<TaskReport>, StoreError> {
        let Some((status, step)) = self.status(store, id)?.zip(self.step(store, id)?) else {
            return Ok(Vec::new());
        };
        let indices: Vec<TaskIndex> = step.tasks().iter_from(first).take(limit).collect();
        let last = indices.last().copied().unwrap_or(first);
        let mut results =
            BTreeMap::from_iter(store.scan::<Results>((id, first)..=(id, last), limit)?);
        let state = if status.cancelled { TaskState::Cancelled } else { TaskState::Waiting };
        let report = |index: TaskIndex| {
            let begun = results.remove(&(id, index)).or_else(|| self.job(id)?.report(index));
            begun.unwrap_or(TaskReport { index, state, attempts: 0, placed: None, outcome: None })
        };
        Ok(indices.into_iter().map(report).collect())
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

    /// How many older jobs wait in the same queue as this one, if it waits.
    pub(crate) fn jobs_ahead(&self, id: JobId) -> Option<usize> {
        let queue = self.queues.get(&self.job(id)?.step.needs)?;
        queue.jobs.contains(&id).then(|| queue.jobs.range(..id).count())
    }

    /// Whether this is an input of an open job that has been granted to this site.
    pub(crate) fn is_input_for(&self, site: SiteId, id: JobId, blob: Blob) -> bool {
        self.job(id).is_some_and(|job| job.sites.contains_key(&site) && job.inputs.contains(&blob))
    }
}
