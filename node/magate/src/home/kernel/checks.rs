//! Site checks: a job's command that must succeed at a site before its tasks go there.
//!
//! A check runs in the slot that its site's first credit was for, so it sees what a task would.
//! It is an attempt like any other, but of no task: it is neither counted nor listed.

use smartgrid_proto::message::WorkId;
use smartgrid_proto::{Action, Attempt, Content, Needs, Outcome, Point, SiteId, TaskIndex, Work};

use super::records::{Check, LogEntry};
use super::{Granted, OpenJob};
use crate::context::Context;

/// The task that a check's attempts name. No job has one of this index.
pub(super) const CHECK: TaskIndex = TaskIndex(u64::MAX);

/// How often a site may leave a check unfinished before it counts as having failed it.
const MAX_UNFINISHED: u32 = 20;

/// A grant of the check to a site, with the entry that logs it.
pub(super) fn grant(
    cx: &mut Context,
    job: &OpenJob,
    site: SiteId,
    needs: &Needs,
) -> (Granted, LogEntry) {
    let step = job.site_check().expect("its queue is checked");
    // The site must have the tasks' application, but the check runs a command of its own.
    let needs = Needs { app: None, ..needs.clone() };
    let action = Action { needs, ..step.action().cloned().unwrap_or_default() };
    let work = Work { action, inputs: step.inputs.to_vec() }.into();
    let attempt = Attempt { task: CHECK, number: job.last_attempt + 1 };

    let (work_id, points) = (WorkId(cx.stamp()), vec![Point::default()]);
    let granted = Granted { job: job.status.id, attempts: vec![attempt], work_id, work, points };
    (granted, LogEntry::Check(site, Some(Check::Running(attempt))))
}

/// How a check stands once it has ended. Without an outcome of its own doing it is to run again,
/// up to a limit.
pub(super) fn state_after(job: &OpenJob, site: SiteId, outcome: Option<&Outcome>) -> Option<Check> {
    let verdict = |outcome: &Outcome| match last_line(&outcome.stderr) {
        _ if outcome.ending.is_success() => Check::Passed,
        Some(words) => Check::Failed(format!("{}: {words}", outcome.ending)),
        None => Check::Failed(outcome.ending.to_string()),
    };
    let unfinished = job.unfinished_checks.get(&site).map_or(1, |it| it + 1);
    match outcome {
        Some(outcome) if outcome.ending.is_own_doing() || unfinished >= MAX_UNFINISHED => {
            Some(verdict(outcome))
        }
        None if unfinished >= MAX_UNFINISHED => {
            Some(Check::Failed(format!("did not get to run in {unfinished} tries")))
        }
        _ => None,
    }
}

fn last_line(log: &Content) -> Option<String> {
    let Content::Inline(bytes) = log else { return None };
    Some(String::from_utf8_lossy(bytes).trim().lines().last()?.chars().take(200).collect())
}
