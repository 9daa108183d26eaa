//! Site checks: a job's command that must succeed at a site before its tasks go there.
//!
//! A check runs in the slot that its site's first credit was for, so it sees what a task would.
//! It is an attempt like any other, but of no task: it is neither counted nor listed.

use smartgrid_proto::wire::v1::WorkId;
use smartgrid_proto::{
    Action, Attempt, AttemptId, Content, Ending, JobId, Needs, Outcome, Point, SiteId, Step,
    TaskIndex, Work,
};

use super::records::{Check, Entry};
use super::{Granted, Kernel, OpenJob, QueueKey};
use crate::context::Context;

/// The task that a check's attempts name. No job has one of this index.
pub(super) const CHECK: TaskIndex = TaskIndex(u64::MAX);

/// A site that has handed a check back or failed it so often counts as not having passed it.
const MAX_UNFINISHED: u32 = 20;

impl OpenJob {
    pub(super) fn site_check(&self) -> Option<&Step> {
        Some(self.plan.step(self.plan.id(self.plan.job().site_check.as_ref()?)))
    }
}

impl Kernel {
    /// Whether a site may be offered a queue: its check there neither runs nor has failed.
    pub(crate) fn admits(&self, key: &QueueKey, site: SiteId) -> bool {
        let check = key.checked.and_then(|id| self.job(id)?.checks.get(&site));
        check.is_none_or(|check| *check == Check::Passed)
    }

    pub(super) fn grant_check(
        &mut self,
        cx: &mut Context,
        id: JobId,
        site: SiteId,
        needs: &Needs,
    ) -> Granted {
        let job = &self.jobs[&id];
        let step = job.site_check().expect("its queue is checked");
        // The site must have the tasks' application, but the check runs a command of its own.
        let needs = Needs { app: None, ..needs.clone() };
        let action = Action { needs, ..step.action().cloned().unwrap_or_default() };
        let work = Work { action, inputs: step.inputs.to_vec() }.into();
        let attempt = Attempt { task: CHECK, number: job.last_attempt + 1 };
        self.log(cx, id, Entry::Check(site, Some(Check::Running(attempt))));
        let (work_id, points) = (WorkId(cx.stamp()), vec![Point::default()]);
        Granted { job: id, attempts: vec![attempt], work_id, work, points }
    }

    /// A check has ended so; without an outcome of its own doing, it is run again, up to a limit.
    pub(super) fn check_ended(
        &mut self,
        cx: &mut Context,
        id: AttemptId,
        outcome: Option<&Outcome>,
    ) {
        let Some(open) = self.attempt(id) else { return };
        let verdict = |outcome: &Outcome| match last_words(&outcome.stderr) {
            _ if outcome.ending.is_success() => Check::Passed,
            Some(words) => Check::Failed(format!("{}: {words}", outcome.ending)),
            None => Check::Failed(outcome.ending.to_string()),
        };
        let is_its_own =
            |it: &Outcome| it.ending.fault().is_none() && it.ending != Ending::Cancelled;
        let unfinished =
            self.jobs[&id.job].unfinished_checks.get(&open.site).map_or(1, |it| it + 1);
        let check = match outcome {
            Some(outcome) if is_its_own(outcome) || unfinished >= MAX_UNFINISHED => {
                Some(verdict(outcome))
            }
            None if unfinished >= MAX_UNFINISHED => {
                Some(Check::Failed(format!("did not get to run in {unfinished} tries")))
            }
            _ => None,
        };
        self.stirred.extend(self.jobs[&id.job].queues());
        self.log(cx, id.job, Entry::Check(open.site, check));
    }
}

fn last_words(log: &Content) -> Option<String> {
    let Content::Inline(bytes) = log else { return None };
    Some(String::from_utf8_lossy(bytes).trim().lines().last()?.chars().take(200).collect())
}
