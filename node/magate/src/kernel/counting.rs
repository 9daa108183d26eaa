//! What each entry of a job's log adds to the node's [`Counters`](crate::Counters).

use super::records::Entry;
use super::{JobState, OpenJob, TaskState};
use crate::context::Context;

/// Takes the job as it is before the entry. A replay counts nothing.
pub(super) fn count(cx: &mut Context, job: &OpenJob, entry: &Entry) {
    let (me, counters) = (cx.me(), &mut cx.shared.counters);
    match entry {
        &Entry::Started(attempt) => {
            let is_here = job.attempt(attempt).is_some_and(|open| open.site == me);
            *if is_here { &mut counters.at_home } else { &mut counters.abroad } += 1;
            let is_first = job.begun.get(&attempt.task).is_some_and(|task| task.attempts == 1);
            if is_first && job.status.state() == JobState::Waiting {
                counters.waits.observe(cx.now - job.opened);
            }
        }
        Entry::Ended { state: TaskState::Succeeded, .. } => counters.succeeded += 1,
        Entry::Ended { state: TaskState::Failed | TaskState::Lost, .. } => counters.failed += 1,
        Entry::Setback { .. } => counters.setbacks += 1,
        Entry::Abandoned(_) => counters.abandoned += 1,
        Entry::Returned(_) => counters.returned += 1,
        _ => {}
    }
}
