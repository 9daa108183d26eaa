//! The tasks that wait at the runner for the one before them, and the reports that wait meanwhile.

use std::time::{Duration, Instant};

use smartgrid_proto::{AttemptId, LANE_PATIENCE};

use super::serve::Runner;
use crate::protocol::{Report, Task};

/// While a lane has this many more tasks, the daemon need not be woken for each end.
const AMPLE: usize = 5;
/// It hears of an end after this long in any case.
const REPORT_DELAY: Duration = Duration::from_millis(10);

/// A task that waits, and since when.
pub(super) type Queued = (Box<Task>, Instant);

impl Runner {
    /// Starts a task, unless another of its lane runs.
    pub(super) fn enqueue(&mut self, task: Box<Task>) {
        if let Some((task, _)) = self.lanes.enter(task.lane, task.attempt, (task, Instant::now())) {
            self.launch(*task);
        }
    }

    /// Starts the next task in the lane of one that has ended, and reports that end in due time.
    pub(super) fn go_on_after(&mut self, attempt: AttemptId, report: Option<Report>) {
        let is_urgent = self.lanes.behind(attempt) <= AMPLE;
        self.unsent.extend(report.map(|report| (report, Instant::now())));
        if let Some((_, (next, _))) = self.lanes.leave(attempt) {
            self.launch(*next);
        }
        if is_urgent {
            self.send_reports();
        }
    }

    /// Gives back the waiting tasks that `goes` picks.
    pub(super) fn give_back(&mut self, goes: impl Fn(AttemptId, &Queued) -> bool) {
        for (attempt, (task, _)) in self.lanes.withdraw(goes) {
            if let Some(inputs) = task.inputs {
                self.root.discard(inputs.under(self.root.path()));
            }
            self.report(Report::Unstarted(attempt));
        }
    }

    /// Does what is due, and says how long it is until more will be.
    pub(super) fn mind_lanes(&mut self) -> Duration {
        let now = Instant::now();
        self.give_back(|_, (_, since)| *since + LANE_PATIENCE <= now);
        if self.unsent.first().is_some_and(|(_, since)| *since + REPORT_DELAY <= now) {
            self.send_reports();
        }
        let tasks = self.lanes.next_items().map(|(_, since)| *since + LANE_PATIENCE);
        let reports = self.unsent.first().map(|(_, since)| *since + REPORT_DELAY);
        tasks.chain(reports).min().map_or(Duration::MAX, |due| due - now)
    }
}
