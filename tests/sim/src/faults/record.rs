//! What the checker knows of one job, and the promises that concern it alone.

use std::collections::{BTreeMap, BTreeSet};

use smartgrid_magate::{JobState, TaskReport, TaskState};
use smartgrid_proto::{Attempt, AttemptId, Epoch, Job, TaskIndex};

use super::counts::Milestone;
use super::custody::ReplicaHistory;
use super::promise::{Checked, Promise, Violation};
use super::snapshot::Snapshot;

/// A `retry` begins a new pass, in which all that did not succeed may happen anew.
#[derive(Debug, Default)]
pub(super) struct JobRecord {
    /// The node that accepted it, and its latest home.
    pub(super) origin: usize,
    pub(super) home: usize,
    pub(super) history: ReplicaHistory,
    /// The epoch of the home that has last shown it.
    pub(super) epoch: Epoch,
    pub(super) job: Job,
    pub(super) is_acknowledged: bool,
    pub(super) was_released: bool,
    /// The nodes that have launched any of its tasks.
    pub(super) sites: BTreeSet<usize>,
    /// The latest snapshot that commands can follow from. Of a replicated job it is final; of another,
    /// it may not even be durable.
    pub(super) written: Option<Snapshot>,
    /// The latest one that a user could have had.
    pub(super) shown: Option<Snapshot>,
    /// The pass in which each attempt was granted.
    granted: BTreeMap<Attempt, u32>,
    /// The passes in which a task had a result that makes its other attempts useless.
    decided: BTreeSet<(TaskIndex, u32)>,
    /// The latest pass in which a user cancelled it.
    cancelled: Option<u32>,
    /// The attempts that have started.
    started: BTreeSet<Attempt>,
}

impl JobRecord {
    pub(super) fn new(home: usize, job: Job) -> Self {
        Self { origin: home, home, job, ..Self::default() }
    }

    pub(super) fn pass(&self) -> u32 {
        self.written.as_ref().map_or(0, |snapshot| snapshot.status.pass)
    }

    fn pass_of(&self, attempt: Attempt) -> u32 {
        self.granted.get(&attempt).copied().unwrap_or(self.pass())
    }

    pub(super) fn has_ended(&self) -> bool {
        self.shown.as_ref().is_some_and(|snapshot| snapshot.status.has_ended())
    }

    pub(super) fn is_held(&self) -> bool {
        self.written.as_ref().is_some_and(|snapshot| snapshot.status.is_held)
    }

    pub(super) fn has_succeeded(&self) -> bool {
        self.written.as_ref().is_some_and(|it| it.status.end == Some(JobState::Succeeded))
    }

    pub(super) fn note_cancel(&mut self, pass: u32) {
        self.cancelled = self.cancelled.max(Some(pass));
    }

    /// Learns what its home has decided. It is called after every write, and so sees every grant.
    pub(super) fn note_written(&mut self, snapshot: Snapshot) {
        let pass = snapshot.status.pass;
        // A crash may have undone a result.
        self.decided.retain(|&(_, of)| of < pass);
        for task in &snapshot.tasks {
            match (task.state, &task.placed) {
                (TaskState::Waiting | TaskState::Running, Some((attempt, ..))) => {
                    self.granted.insert(*attempt, pass);
                    // A second copy shows only in the count, beside the attempt that leads.
                    let before =
                        self.written.as_ref().and_then(|snapshot| snapshot.task(task.index));
                    if before
                        .is_some_and(|it| it.placed == task.placed && it.attempts < task.attempts)
                    {
                        let of_task = self.granted.keys().filter(|it| it.task == task.index);
                        let number = of_task.map(|it| it.number + 1).max().unwrap_or(1);
                        self.granted.insert(Attempt { number, ..*attempt }, pass);
                    }
                }
                (TaskState::Succeeded | TaskState::Failed, _) => {
                    self.decided.insert((task.index, pass));
                }
                _ => {}
            }
        }
        self.written = Some(snapshot);
    }

    /// How many tasks were shown as lost without a result, and have one in this snapshot.
    pub(super) fn late_results(&self, snapshot: &Snapshot) -> u64 {
        let shown = self.shown.iter().flat_map(|shown| &shown.tasks);
        let lost = shown.filter(|was| was.state == TaskState::Lost && was.outcome.is_none());
        let has_result = |was: &&TaskReport| {
            let is = snapshot.task(was.index);
            is.is_some_and(|is| is.placed == was.placed && is.outcome.is_some())
        };
        lost.filter(has_result).count() as u64
    }

    /// A user may now see this.
    pub(super) fn show(&mut self, snapshot: Snapshot) -> Checked {
        if let Some(earlier) = &self.shown {
            snapshot.follows(earlier)?;
            if earlier.status.is_held && !self.was_released {
                snapshot.is_still_held(earlier)?;
            }
        }
        if snapshot.status.has_ended() {
            snapshot.adds_up()?;
        }
        self.shown = Some(snapshot);
        Ok(())
    }

    /// A grant from before a success may still be on its way after it, so this goes by what the
    /// home had granted until then.
    pub(super) fn check_grant(&mut self, id @ AttemptId { attempt, .. }: AttemptId) -> Checked {
        let task = self.written.as_ref().and_then(|snapshot| snapshot.task(attempt.task));
        let has_succeeded = task.is_some_and(|task| task.state == TaskState::Succeeded);
        if !has_succeeded {
            self.granted.insert(attempt, self.pass_of(attempt));
        }
        Promise::SuccessFinal.require(self.granted.contains_key(&attempt), || {
            format!("{id} was granted after its task had succeeded")
        })
    }

    /// Notes a start, and returns whether its task has started before in the same pass.
    pub(super) fn note_start(&mut self, attempt: Attempt) -> bool {
        let is_twin = |&other: &Attempt| {
            other.task == attempt.task && self.pass_of(other) == self.pass_of(attempt)
        };
        let is_again = self.started.iter().any(is_twin);
        self.started.insert(attempt);
        is_again
    }

    /// Whether a later attempt at the same task has started.
    pub(super) fn was_overtaken(&self, attempt: Attempt) -> bool {
        self.started.iter().any(|other| other.task == attempt.task && *other > attempt)
    }

    /// Why a running attempt may be stopped.
    pub(super) fn reason_to_stop(
        &self,
        id @ AttemptId { attempt, .. }: AttemptId,
    ) -> Result<Milestone, Violation> {
        let (task, pass) = (attempt.task, self.pass_of(attempt));
        if self.cancelled >= Some(pass) {
            Ok(Milestone::StoppedForCancel)
        } else if self.decided.range((task, pass)..=(task, u32::MAX)).next().is_some() {
            Ok(Milestone::StoppedForRival)
        } else {
            let how =
                format!("{id} was stopped, with its task undecided and its job not cancelled");
            Err(Violation(Promise::NoKillForSilence, how))
        }
    }
}
