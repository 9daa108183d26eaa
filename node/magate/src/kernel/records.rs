//! What a home keeps on disk about its jobs.

use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize};
use smartgrid_datastore::table;
use smartgrid_proto::wire::v1::Agreement;
use smartgrid_proto::{
    Attempt, Ending, Hash, JobId, Outcome, PublicKey, Signed, SiteId, SiteName, Step, TaskIndex,
    Timestamp,
};

table! {
    /// The number of the newest job.
    pub(super) JobCount: () => u64, in JobCount;
}

table! {
    /// Each job's status as of its submission, and then as of its end.
    pub(super) Jobs: JobId => Status, in Jobs;
}

table! {
    /// The jobs whose logs are replayed at a start.
    pub(super) OpenJobs: JobId => (), in OpenJobs;
}

table! {
    /// Each job's log, by position.
    pub(super) Log: (JobId, u64) => Entry, in Log;
}

table! {
    /// The one result of each ended task. A task cancelled while it waited has no row.
    pub(super) Results: (JobId, TaskIndex) => TaskReport, in Results;
}

table! {
    /// The job that each idempotency key made.
    pub(super) Submissions: Hash => JobId, in Submissions;
}

/// One fact or decision in a job's log. The job's state is the replay of these.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) enum Entry {
    /// Always the first.
    Submitted(Arc<Step>),
    /// The grants that follow, to this site, use this agreement.
    Agreed { agreement: Signed<Agreement>, name: SiteName },
    /// These attempts were handed to a site.
    Granted { site: SiteId, attempts: Vec<Attempt> },
    /// Its site says that it runs.
    Started(Attempt),
    /// Its site says that it never started.
    Returned(Attempt),
    /// Its site fell silent. The task is issued again, but this attempt's result still counts.
    Abandoned(Attempt),
    /// It ended badly, and the task is issued again.
    Setback { attempt: Attempt, ending: Ending },
    /// The task has its result.
    Ended { task: TaskIndex, state: TaskState },
    /// The job was cancelled, and with it every task that no site holds.
    Cancelled,
}

/// How a job stands.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Status {
    /// The job.
    pub id: JobId,
    /// Its name, or else the start of its command.
    pub title: String,
    /// The key of the user who may act on it at any node.
    pub owner: Option<PublicKey>,
    /// When it was accepted, by its home's clock.
    pub submitted: Timestamp,
    /// Whether it was cancelled.
    pub cancelled: bool,
    /// Its tasks, by state.
    pub tally: Tally,
}

impl Status {
    /// The job's state. A cancelled job says so at once, while its tasks may still be stopping.
    pub fn state(&self) -> JobState {
        let Tally { total, succeeded, .. } = self.tally;
        match self.has_ended() {
            _ if self.cancelled => JobState::Cancelled,
            true if succeeded == total => JobState::Succeeded,
            true => JobState::Failed,
            false if self.tally.waiting() == total => JobState::Waiting,
            false => JobState::Running,
        }
    }

    /// Whether every task has its result.
    pub fn has_ended(&self) -> bool {
        self.tally.ended() == self.tally.total
    }
}

/// How many of a job's tasks are in each state.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the fields are named after the states")]
pub struct Tally {
    pub total: u64,
    pub running: u64,
    pub succeeded: u64,
    pub failed: u64,
    pub cancelled: u64,
    pub lost: u64,
}

impl Tally {
    /// The tasks that neither run nor have ended.
    pub fn waiting(&self) -> u64 {
        self.total - self.ended() - self.running
    }

    fn ended(&self) -> u64 {
        self.succeeded + self.failed + self.cancelled + self.lost
    }
}

/// The state of a job.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JobState {
    /// No task has started.
    Waiting,
    /// Some have started, and not all have ended.
    Running,
    /// Every task succeeded.
    Succeeded,
    /// Every task has ended, and some failed or were lost.
    Failed,
    /// A user cancelled it.
    Cancelled,
}

/// The state of a task.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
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

/// How a task stands; once it has ended, its result.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskReport {
    /// The task.
    pub index: TaskIndex,
    /// Its state.
    pub state: TaskState,
    /// How many attempts it has had, not counting those that were handed back unstarted.
    pub attempts: u32,
    /// The attempt that is under way or gave the result, with its site.
    pub placed: Option<(Attempt, SiteId, SiteName)>,
    /// What that attempt left behind.
    pub outcome: Option<Arc<Outcome>>,
}
