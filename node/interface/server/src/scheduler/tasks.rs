//! Reading a job's tasks and results.

use smartgrid_magate::TaskReport;
use smartgrid_proto::{Entry, JobId, StepId, TaskIndex};

use super::Scheduler;
use crate::http::error::ApiError;

impl Scheduler {
    /// Up to `limit` of a job's tasks, from an index on.
    pub(crate) async fn tasks(
        &self,
        job: JobId,
        first: TaskIndex,
        limit: usize,
    ) -> Result<Vec<TaskReport>, ApiError> {
        Ok(self.read(job, move |magate, store, _| magate.tasks(store, job, first, limit)).await??)
    }

    pub(crate) async fn task(
        &self,
        job: JobId,
        index: TaskIndex,
    ) -> Result<Option<TaskReport>, ApiError> {
        Ok(self.tasks(job, index, 1).await?.pop().filter(|report| report.index == index))
    }

    /// Up to `limit` of the tasks whose name is, or ends in, this one.
    pub(crate) async fn tasks_named(
        &self,
        job: JobId,
        name: String,
        (first, limit): (TaskIndex, usize),
    ) -> Result<Vec<TaskReport>, ApiError> {
        let (mut reports, mut next) = (Vec::new(), Some(first));
        while let Some(from) = next.filter(|_| reports.len() < limit) {
            let name = name.clone();
            let found;
            (found, next) = self
                .read(job, move |magate, store, _| magate.tasks_named(store, job, &name, from))
                .await??;
            for index in
                found.into_iter().filter(|&index| index >= first).take(limit - reports.len())
            {
                reports.extend(self.task(job, index).await?);
            }
        }
        Ok(reports)
    }

    /// The files that one of a job's outermost skeletons has yielded.
    pub(crate) async fn yielded(&self, job: JobId, step: StepId) -> Result<Vec<Entry>, ApiError> {
        Ok(self.read(job, move |magate, store, _| magate.yielded(store, job, step)).await??)
    }
}
