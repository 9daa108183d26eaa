//! What a home would tell a user about a job, and whether that fits what it told before.

use std::collections::BTreeSet;

use smartgrid_datastore::Store;
use smartgrid_magate::{MaGate, Status, TaskReport, TaskState};
use smartgrid_proto::{JobId, StepName, TaskIndex, When};

use super::promise::{Checked, Promise};

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Snapshot {
    pub(super) status: Status,
    pub(super) tasks: Vec<TaskReport>,
    /// The steps that run after a failure. No step of the workload comes after one of them.
    after_failure: BTreeSet<StepName>,
}

impl Snapshot {
    pub(super) fn of(magate: &MaGate, store: &Store, job: JobId) -> Option<Self> {
        const READABLE: &str = "a home can read its own records";
        let status = magate.jobs().tentative_status(store, job).expect(READABLE)?;
        let plan = magate.jobs().plan(store, job).expect(READABLE);
        let steps = plan.iter().flat_map(|plan| &plan.job().steps);
        let after_failure = steps.filter(|it| it.when != When::Success).map(|it| it.name.clone());
        let tasks = magate.jobs().tasks(store, job, TaskIndex(0), usize::MAX).expect(READABLE);
        Some(Self { status, tasks, after_failure: after_failure.collect() })
    }

    pub(super) fn task(&self, index: TaskIndex) -> Option<&TaskReport> {
        self.tasks.iter().find(|task| task.index == index)
    }

    /// Whether a task's result holds through every retry.
    pub(super) fn is_lasting(&self, task: &TaskReport) -> bool {
        task.state == TaskState::Succeeded && !self.after_failure.contains(&task.step)
    }

    /// Only a retry takes anything back, and only a lost task gets its result late.
    pub(super) fn follows(&self, earlier: &Self) -> Checked {
        let (was, is) = (&earlier.status, &self.status);
        let (id, is_retried) = (is.id, is.pass > was.pass);
        let stands = is.pass == was.pass
            && (!was.has_ended()
                || is == was
                || (is.has_ended() && is.tally.lost < was.tally.lost))
            && (!was.cancelled || is.cancelled);
        Promise::ResultFinal
            .require(stands || is_retried, || format!("{id} was {was:?}, and is {is:?}"))?;
        for was in earlier.tasks.iter().filter(|task| task.state.has_ended()) {
            let is = self.task(was.index);
            let is_set_aside = is_retried && !self.is_lasting(was);
            Promise::ResultFinal
                .require(is_set_aside || is.is_some_and(|is| agrees(was, is)), || {
                    format!("task {} of {id} was {was:?}, and is {is:?}", was.index)
                })?;
        }
        Ok(())
    }

    /// For a job that was held, and that nobody has released.
    pub(super) fn is_still_held(&self, earlier: &Self) -> Checked {
        let is_granted = |task: &TaskReport| {
            !task.is_reused && task.attempts > earlier.task(task.index).map_or(0, |it| it.attempts)
        };
        let stands = self.status.is_held && !self.tasks.iter().any(is_granted);
        let is_over = self.status.has_ended() || self.status.pass > earlier.status.pass;
        Promise::HoldStands
            .require(stands || is_over, || format!("it was {earlier:?}, and is {self:?}"))
    }

    /// For a job that has ended.
    pub(super) fn adds_up(&self) -> Checked {
        use TaskState::{Cancelled, Failed, Lost, Skipped, Succeeded};
        let Status { id, tally, .. } = self.status;
        let count = |state| self.tasks.iter().filter(|task| task.state == state).count() as u64;
        let listed = [Succeeded, Failed, Cancelled, Lost, Skipped].map(count);
        let matches = listed
            == [tally.succeeded, tally.failed, tally.cancelled, tally.lost, tally.skipped]
            && [self.tasks.len() as u64, listed.iter().sum()] == [tally.total; 2]
            && tally.running == 0;
        Promise::TalliesMatch.require(matches, || {
            let states = Vec::from_iter(self.tasks.iter().map(|task| task.state));
            format!("{id} has {tally:?}, and lists {states:?}")
        })
    }
}

/// Whether a later report says the same, or adds what became of a lost attempt.
pub(super) fn agrees(was: &TaskReport, is: &TaskReport) -> bool {
    let is_late = was.state == TaskState::Lost
        && was.placed == is.placed
        && is.outcome.is_some()
        && (was.outcome.is_none() || was.outcome == is.outcome);
    was == is || is_late
}
