//! What each entry of a job's log adds to the node's [`Counters`].

use std::time::Duration;

use super::records::LogEntry;
use super::{JobState, OpenJob, TaskState};
use crate::context::Context;

/// Counts how many spans of time fell within each of some bounds.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Histogram {
    /// Each bound in seconds, rising, with how many spans were no longer.
    pub buckets: Vec<(f64, u64)>,
    /// How many there were in all.
    pub count: u64,
    /// Their total.
    pub sum: Duration,
}

impl Histogram {
    /// An empty one with these bounds, in seconds.
    pub fn new(bounds: &[f64]) -> Self {
        Self { buckets: bounds.iter().map(|&bound| (bound, 0)).collect(), ..Self::default() }
    }

    /// Counts one more.
    pub fn observe(&mut self, span: Duration) {
        let within = self.buckets.iter_mut().filter(|(bound, _)| span.as_secs_f64() <= *bound);
        within.for_each(|(_, count)| *count += 1);
        (self.count, self.sum) = (self.count + 1, self.sum.saturating_add(span));
    }
}

/// What has happened since the node started. All but `guests` are about its own jobs.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Counters {
    /// Tasks whose result was a success.
    pub succeeded: u64,
    /// Tasks that failed for good, or were lost.
    pub failed: u64,
    /// Attempts that ended badly, after which their tasks were issued again.
    pub setbacks: u64,
    /// Attempts whose sites fell silent, likewise.
    pub abandoned: u64,
    /// Attempts that were handed back unstarted.
    pub returned: u64,
    /// Attempts that started here.
    pub at_home: u64,
    /// Attempts that started at other sites.
    pub abroad: u64,
    /// Other homes' attempts that started here.
    pub guests: u64,
    /// The times that it was elected the home of a replicated job.
    pub takeovers: u64,
    /// From a job's acceptance, or the node's start if that was later, to its first task's start.
    pub waits: Histogram,
}

impl Counters {
    pub(crate) fn new() -> Self {
        let bounds = [0.01, 0.1, 1.0, 10.0, 60.0, 600.0, 3600.0, 21_600.0, 86_400.0];
        Self { waits: Histogram::new(&bounds), ..Self::default() }
    }
}

/// Takes the job as it is before the entry. A replay counts nothing.
pub(super) fn count(cx: &Context, counters: &mut Counters, job: &OpenJob, entry: &LogEntry) {
    match entry {
        &LogEntry::Started(attempt) => {
            let is_here = job.attempt(attempt).is_some_and(|open| open.site == cx.me());
            *if is_here { &mut counters.at_home } else { &mut counters.abroad } += 1;
            let is_first = job.begun.get(&attempt.task).is_some_and(|task| task.attempts == 1);
            if is_first && job.status.state() == JobState::Waiting {
                counters.waits.observe(cx.now - job.opened);
            }
        }
        LogEntry::Ended { state: TaskState::Succeeded, .. } => counters.succeeded += 1,
        LogEntry::Ended { state: TaskState::Failed | TaskState::Lost, .. } => counters.failed += 1,
        LogEntry::Setback { .. } => counters.setbacks += 1,
        LogEntry::Abandoned(_) => counters.abandoned += 1,
        LogEntry::Returned(_) => counters.returned += 1,
        _ => {}
    }
}
