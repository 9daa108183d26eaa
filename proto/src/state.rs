//! The states of jobs and tasks.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The state of a job.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum JobState {
    /// No task has started.
    Waiting,
    /// Some have started, and not all have ended.
    Running,
    /// Every task that was to run has succeeded.
    Succeeded,
    /// Every task has ended, and some failed or were lost; or a job that it waited for failed.
    Failed,
    /// A user cancelled it.
    Cancelled,
}

/// The state of a task.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum TaskState {
    /// It waits for a site, or at one.
    Waiting,
    /// It runs, or its output is on its way home.
    Running,
    /// It exited with 0, and its output is home.
    Succeeded,
    /// Its last attempt ended otherwise.
    Failed,
    /// Its job was cancelled before it ended.
    Cancelled,
    /// It may run at most once, and whether it did is unknown.
    Lost,
    /// It did not run, because of how others ended.
    Skipped,
}

impl fmt::Display for JobState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

impl fmt::Display for TaskState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

impl TaskState {
    /// Whether the state is final.
    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Waiting | Self::Running)
    }
}
