//! Whose doing an attempt's ending is, where its home can tell better than its site.

use std::time::Duration;

use smartgrid_proto::{AttemptId, Ending, Eviction, Outcome, Span};

use super::OpenJob;
use crate::context::Context;

/// What `kill` and `kill -9` send.
const KILL_SIGNALS: [i32; 2] = [15, 9];
/// Nobody finds and kills a process this quickly.
const REACTION: Span = Span::from_millis(250);
/// A task that has been killed so often is no longer taken for a victim.
const MAX_KILLS: usize = 3;

/// The ending that counts for an open attempt.
pub(super) fn ending(cx: &Context, job: &OpenJob, id: AttemptId, outcome: &Outcome) -> Ending {
    match outcome.ending {
        Ending::Cancelled if !job.status.cancelled => {
            Ending::SiteFault("it was stopped unasked".into())
        }
        // Its next attempt would get no further.
        Ending::Evicted(Eviction::TimeLimit(limit))
            if !job.has_progressed(cx.store, id) && !job.has_rival(id.attempt) =>
        {
            Ending::TimedOut(limit)
        }
        _ => kill(cx, job, id, outcome).map_or_else(|| outcome.ending.clone(), Ending::Evicted),
    }
}

/// The kernel does not say who sent a signal. So a guest that dies of one counts as killed by its
/// machine's owner, unless it has died so after about the same time before.
fn kill(cx: &Context, job: &OpenJob, id: AttemptId, outcome: &Outcome) -> Option<Eviction> {
    // A shell whose child is killed exits with the same status.
    let signal =
        outcome.ending.exit_code()?.checked_sub(128).filter(|it| KILL_SIGNALS.contains(it))?;
    let (task, after) = (&job.begun[&id.attempt.task], outcome.usage.wall);
    let site = task.open[&id.attempt.number].site;
    let is_alike = |other: &Span| {
        let margin = (after.duration() / 10).max(Duration::from_millis(100));
        other.duration().abs_diff(after.duration()) <= margin
    };
    let is_victim = site != cx.me()
        && site.tag() != id.job.home
        && !job.status.cancelled
        && !job.action_of(id.attempt.task).at_most_once
        && (outcome.usage.started.is_none() || after >= REACTION)
        && task.kills.len() < MAX_KILLS
        && !task.kills.iter().any(is_alike);
    is_victim.then_some(Eviction::Killed { signal, after })
}
