//! Reading a job's tasks and results.

use rangemap::RangeSet;
use smartgrid_api::MAX_PAGE;
use smartgrid_magate::{Catalog, EarlierAttempt, TaskReport};
use smartgrid_proto::{Attempt, FileEntry, JobId, StepId, TaskIndex};

use super::Scheduler;
use crate::Result;

impl Scheduler {
    /// Up to `limit` of a job's tasks, from an index on.
    pub(crate) async fn tasks(
        &self,
        job: JobId,
        first: TaskIndex,
        limit: usize,
    ) -> Result<Vec<TaskReport>> {
        Ok(self
            .read(job, move |magate, store, _| magate.jobs().tasks(store, job, first, limit))
            .await??)
    }

    pub(crate) async fn task(&self, job: JobId, index: TaskIndex) -> Result<Option<TaskReport>> {
        Ok(self.tasks(job, index, 1).await?.pop().filter(|report| report.index == index))
    }

    /// Up to `limit` of the tasks whose name is, or ends in, this one.
    pub(crate) async fn tasks_named(
        &self,
        job: JobId,
        name: String,
        (first, limit): (TaskIndex, usize),
    ) -> Result<Vec<TaskReport>> {
        let (mut reports, mut next) = (Vec::new(), Some(first));
        while let Some(from) = next.filter(|_| reports.len() < limit) {
            let name = name.clone();
            let found;
            (found, next) = self
                .read(job, move |magate, store, _| {
                    magate.jobs().tasks_named(store, job, &name, from)
                })
                .await??;
            for index in
                found.into_iter().filter(|&index| index >= first).take(limit - reports.len())
            {
                reports.extend(self.task(job, index).await?);
            }
        }
        Ok(reports)
    }

    /// The last `limit` of a task's attempts before its current one, oldest first.
    pub(crate) async fn earlier_attempts(
        &self,
        job: JobId,
        task: &TaskReport,
        limit: usize,
    ) -> Result<Vec<(Attempt, EarlierAttempt)>> {
        let (index, current) = (task.index, task.placed.as_ref().map(|it| it.0));
        Ok(self
            .read(job, move |_, store, _| {
                Catalog::earlier_attempts(store, (job, index), current, limit)
            })
            .await??)
    }

    /// The files that one of a job's outermost skeletons has yielded.
    pub(crate) async fn yielded(&self, job: JobId, step: StepId) -> Result<Vec<FileEntry>> {
        Ok(self.read(job, move |_, store, _| Catalog::yielded(store, job, step)).await??)
    }
}

/// Goes through all of a job's tasks, a page at a time so that the event loop is never held up.
pub(crate) struct AllTasks<'a> {
    scheduler: &'a Scheduler,
    job: JobId,
    /// The indices that are still to be read.
    unread: RangeSet<u64>,
    page: std::vec::IntoIter<TaskReport>,
}

impl<'a> AllTasks<'a> {
    pub(crate) fn new(scheduler: &'a Scheduler, job: JobId) -> Self {
        Self::around(scheduler, job, RangeSet::from_iter(std::iter::once(0..u64::MAX)))
    }

    /// Only the pages that begin at one of these indices.
    pub(crate) fn around(scheduler: &'a Scheduler, job: JobId, unread: RangeSet<u64>) -> Self {
        Self { scheduler, job, unread, page: Vec::new().into_iter() }
    }

    pub(crate) async fn next(&mut self) -> Result<Option<TaskReport>> {
        if self.page.len() == 0
            && let Some(first) = self.unread.first().map(|range| range.start)
        {
            let page = self.scheduler.tasks(self.job, TaskIndex(first), MAX_PAGE).await?;
            self.unread.remove(0..page.last().map_or(u64::MAX, |last| last.index.next().0));
            self.page = page.into_iter();
        }
        Ok(self.page.next())
    }
}
