//! How a task stands, by its record and its job.

use serde::Deserialize;
use serde::Serialize;
use smartgrid_api::MAX_PAGE;
use smartgrid_datastore::Store;
use smartgrid_datastore::StoreError;
use smartgrid_magate::MaGate;
use smartgrid_magate::Status;
use smartgrid_magate::TaskReport;
use smartgrid_proto::Ending;
use smartgrid_proto::JobId;
use smartgrid_proto::JobState;
use smartgrid_proto::TaskIndex;
use smartgrid_proto::TaskState;

use super::record::Phase;
use super::record::Record;
use super::record::Records;

/// The specification's `tesState`. No task here is ever in the last three.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub(super) enum TesState {
    Queued,
    Initializing,
    Running,
    Complete,
    ExecutorError,
    SystemError,
    Canceling,
    Canceled,
    Paused,
    Preempted,
    Unknown,
}

/// A task at one moment.
pub(super) struct TaskSnapshot {
    pub(super) id: JobId,
    pub(super) record: Record,
    pub(super) job: Option<Status>,
    /// Those of its executors that its job has come to.
    pub(super) reports: Vec<TaskReport>,
}

impl TaskSnapshot {
    pub(super) fn find(
        magate: &MaGate,
        store: &Store,
        id: JobId,
    ) -> Result<Option<Self>, StoreError> {
        store.get::<Records>(&id)?.map_or(Ok(None), |record| Self::of(magate, store, id, record))
    }

    /// `None` if its job has been pruned.
    pub(super) fn of(
        magate: &MaGate,
        store: &Store,
        id: JobId,
        record: Record,
    ) -> Result<Option<Self>, StoreError> {
        let job = magate.status(store, id)?;
        if job.is_none() && matches!(record.phase, Phase::Submitted | Phase::Delivered { .. }) {
            return Ok(None);
        }
        let reports = magate.tasks(store, id, TaskIndex(0), MAX_PAGE)?;
        Ok(Some(Self { id, record, job, reports }))
    }

    pub(super) fn state(&self) -> TesState {
        match (&self.record.phase, &self.job) {
            (Phase::Abandoned { failure: None, .. }, _) => TesState::Canceled,
            (Phase::Delivered { failure: None, .. }, _) => TesState::Complete,
            (Phase::Abandoned { .. } | Phase::Delivered { .. }, _) => TesState::SystemError,
            (Phase::Fetching { .. }, _) | (_, None) => TesState::Queued,
            (Phase::Submitted, Some(job)) => match job.state() {
                JobState::Waiting if self.reports.iter().any(|it| it.placed.is_some()) => {
                    TesState::Initializing
                }
                JobState::Waiting => TesState::Queued,
                JobState::Running | JobState::Succeeded => TesState::Running,
                JobState::Failed if self.reports.iter().any(failed_by_itself) => {
                    TesState::ExecutorError
                }
                JobState::Failed => TesState::SystemError,
                JobState::Cancelled if job.has_ended() => TesState::Canceled,
                JobState::Cancelled => TesState::Canceling,
            },
        }
    }
}

fn failed_by_itself(report: &TaskReport) -> bool {
    let is_its_own =
        |ending: &Ending| ending.fault().is_none() && !matches!(ending, Ending::BadOutput(_));
    report.state == TaskState::Failed
        && report.outcome.as_ref().is_some_and(|it| is_its_own(&it.ending))
}
