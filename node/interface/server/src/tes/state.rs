//! How a task stands, by its record and its job.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smartgrid_magate::{Status, TaskReport};
use smartgrid_proto::{Attempt, Ending, JobId, JobState, TaskState};

use super::record::{Phase, Record};

/// The specification's `tesState`. No task here is ever in the last three.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub(crate) enum TesState {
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
pub(crate) struct TaskSnapshot {
    pub(crate) id: JobId,
    pub(crate) record: Record,
    pub(crate) job: Option<Status>,
    /// Those of its executors that its job has come to.
    pub(crate) reports: Vec<TaskReport>,
}

impl TaskSnapshot {
    /// Whether its last executor has ended, and what that has left is yet to go to its URLs.
    pub(crate) fn has_outputs_to_write(&self) -> bool {
        match (&self.record.phase, self.job.as_ref().map(Status::state)) {
            (Phase::Submitted | Phase::Started { .. }, Some(JobState::Succeeded)) => true,
            (Phase::Started { after_error }, Some(JobState::Failed)) => {
                let written = after_error.as_ref().map(|it| it.of);
                self.failed_attempt().is_some_and(|attempt| Some(attempt) != written)
            }
            _ => false,
        }
    }

    /// The attempt at an executor whose error has ended the task.
    pub(crate) fn failed_attempt(&self) -> Option<Attempt> {
        let report = self.reports.iter().find(|report| failed_by_itself(report))?;
        report.placed.as_ref().map(|&(attempt, ..)| attempt)
    }

    pub(crate) fn state(&self) -> TesState {
        match (&self.record.phase, &self.job) {
            (Phase::Abandoned { failure: None, .. }, _) => TesState::Canceled,
            (Phase::Delivered { failure: None, .. }, _) => TesState::Complete,
            (Phase::Abandoned { .. } | Phase::Delivered { .. }, _) => TesState::SystemError,
            (Phase::Fetching { .. }, _) | (_, None) => TesState::Queued,
            _ if self.has_outputs_to_write() => TesState::Running,
            (Phase::Submitted | Phase::Started { .. }, Some(job)) => match job.state() {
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
        |ending: &Ending| ending.is_own_doing() && !matches!(ending, Ending::BadOutput(_));
    report.state == TaskState::Failed
        && report.outcome.as_ref().is_some_and(|it| is_its_own(&it.ending))
}
