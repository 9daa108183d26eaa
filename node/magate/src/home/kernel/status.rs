//! How jobs and tasks stand.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smartgrid_proto::codec::Extensions;
use smartgrid_proto::message::JobEnd;
use smartgrid_proto::{
    Attempt, Changes, Hash, HomeTag, JobId, Outcome, PublicKey, SiteId, SiteName, StepName,
    TaskIndex, Timestamp, Values, record,
};

use super::{EarlierAttempt, Resumes, SavedCheckpoint};
use crate::{User, UserName};

pub use smartgrid_proto::{JobState, TaskState};

/// How a job stands.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Status {
    /// The job.
    pub id: JobId,
    /// Its name, or else the start of its command.
    pub title: String,
    /// The key of the user who may act on it at any node.
    pub owner: Option<PublicKey>,
    /// Who submitted it, unless the operator did.
    pub user: Option<User>,
    /// When it was accepted, by its home's clock.
    pub submitted: Timestamp,
    /// How often it has been retried.
    pub pass: u32,
    /// Whether it was cancelled.
    pub cancelled: bool,
    /// Its state, once all its tasks have ended.
    pub end: Option<JobState>,
    /// Its home's uptime then, in milliseconds.
    pub(crate) ended: Option<u64>,
    /// How many tasks it will have, unless only a run can tell.
    pub planned: Option<u64>,
    /// The tasks that it has so far, by state.
    pub tally: Tally,
    /// Those that run or ran, by site.
    pub sites: BTreeMap<SiteName, SiteTally>,
    /// Whether none of its tasks is granted until it is released.
    pub is_held: bool,
    /// What has been changed of it since its submission.
    pub changes: Option<Box<Changes>>,
    /// The job whose results it takes over.
    pub resumes: Option<Box<Resumes>>,
    /// How many of its successes it has taken over.
    pub reused: u64,
    /// Its home's uptime when its results were first fetched.
    pub fetched: Option<u64>,
    /// Whether it is replicated, and is to be deleted once that is final.
    pub(crate) is_deleted: bool,
    /// The fields of a later release.
    pub(crate) unknown: Extensions,
}

record!(Status {
    fixed: [id, title, owner, user, submitted, pass, cancelled, end, ended, planned, tally, sites],
    optional: [is_held, changes, resumes, reused, fetched, is_deleted],
});

impl Status {
    /// The job's state. A cancelled job says so at once, while its tasks may still be stopping.
    pub fn state(&self) -> JobState {
        match self.end {
            _ if self.cancelled => JobState::Cancelled,
            Some(state) => state,
            None if self.tally.waiting() == self.tally.total => JobState::Waiting,
            None => JobState::Running,
        }
    }

    /// The user who submitted it, if that was at this node. Another node's names mean nothing.
    pub fn user_at(&self, node: HomeTag) -> Option<&UserName> {
        self.user.as_ref().filter(|_| self.id.home == node).map(|user| &user.name)
    }

    /// Whose fair share it uses.
    pub(crate) fn account(&self) -> Option<PublicKey> {
        self.user.as_ref().map(|user| user.key).or(self.owner)
    }

    /// What the jobs that wait for it are told, once it has ended.
    pub(crate) fn job_end(&self) -> Option<JobEnd> {
        self.end.map(|state| match state {
            JobState::Succeeded => JobEnd::Succeeded,
            JobState::Cancelled => JobEnd::Cancelled,
            _ => JobEnd::Failed,
        })
    }

    /// Whether every task has ended, and there will be no more.
    pub fn has_ended(&self) -> bool {
        self.end.is_some()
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
    pub skipped: u64,
}

impl Tally {
    /// The tasks that neither run nor have ended.
    pub fn waiting(&self) -> u64 {
        self.total.saturating_sub(self.ended() + self.running)
    }

    pub(super) fn ended(&self) -> u64 {
        self.succeeded + self.failed + self.cancelled + self.lost + self.skipped
    }

    /// Counts `count` more tasks as having ended in `state`.
    pub(super) fn add(&mut self, state: TaskState, count: u64) {
        *match state {
            TaskState::Succeeded => &mut self.succeeded,
            TaskState::Failed => &mut self.failed,
            TaskState::Cancelled => &mut self.cancelled,
            TaskState::Lost => &mut self.lost,
            TaskState::Skipped => &mut self.skipped,
            TaskState::Waiting | TaskState::Running => unreachable!("a task ends in a final state"),
        } += count;
    }
}

/// How many of a job's tasks run at one site, and how many have had their result there.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the fields are named after the states")]
pub struct SiteTally {
    pub running: u64,
    pub succeeded: u64,
    pub failed: u64,
}

/// How a task stands; once it has ended, its result.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TaskReport {
    /// The task.
    pub index: TaskIndex,
    /// Its step.
    pub step: StepName,
    /// Which run of that step it belongs to, such as `search/3/do/evaluate`. It is empty in
    /// a job of one command.
    pub path: String,
    /// Its number, if its step is a sweep.
    pub number: Option<u64>,
    /// Otherwise it has that of the point which it lies in, or 0.
    pub inherited_number: u64,
    /// Its values.
    pub values: Values,
    /// Its state.
    pub state: TaskState,
    /// How many attempts it has had, not counting those that were handed back unstarted.
    pub attempts: u32,
    /// The attempt that is under way or gave the result, with its site.
    pub placed: Option<(Attempt, SiteId, SiteName)>,
    /// What that attempt left behind.
    pub outcome: Option<Arc<Outcome>>,
    /// The attempt before that one.
    pub previous: Option<EarlierAttempt>,
    /// The checkpoint that its next attempt would go on from.
    pub checkpoint: Option<SavedCheckpoint>,
    /// Why it was skipped, or failed without an attempt.
    pub reason: Option<String>,
    /// What a later job's task must have to take this success over.
    pub reuse_key: Option<Hash>,
    /// Whether its result is from an earlier job.
    pub is_reused: bool,
}
