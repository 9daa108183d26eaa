//! Going through any number of tasks without holding up the event loop.

use std::collections::VecDeque;
use std::ops::{ControlFlow, Range};

use smartgrid_datastore::{Result, Store};
use smartgrid_magate::{MaGate, Status, TaskReport, TaskSummary};
use smartgrid_proto::{JobId, TaskIndex, Time};

use crate::http::error::not_at_home;
use crate::scheduler::Scheduler;

/// About how many rows one call on the event loop reads.
const ROWS_PER_CALL: usize = 500;
/// How many tasks without a row cost as much as one with a row.
const ROWLESS_TASKS_PER_ROW: usize = 8;

/// The summaries of some consecutive tasks, while the event loop holds still.
pub(super) struct TaskPage<'a> {
    magate: &'a MaGate,
    store: &'a Store,
    job: JobId,
    /// The job has no other tasks from this index to the last of these.
    pub(super) from: u64,
    pub(super) tasks: &'a [TaskSummary],
}

impl TaskPage<'_> {
    /// The full reports of `count` tasks, from an index on.
    pub(super) fn reports(&self, from: TaskIndex, count: usize) -> Result<Vec<TaskReport>> {
        self.magate.jobs().tasks(self.store, self.job, from, count)
    }
}

impl Scheduler {
    /// Shows the tasks in some ranges to `visit`, in order, and gives what it has gathered.
    pub(super) async fn scan_tasks<S, V>(
        &self,
        job: &Status,
        ranges: VecDeque<Range<u64>>,
        gathered: S,
        visit: V,
    ) -> crate::Result<S>
    where
        S: Send + 'static,
        V: Fn(&mut S, TaskPage) -> Result<ControlFlow<()>> + Send + 'static,
    {
        let mut scan = Scan { job: job.clone(), ranges, gathered, visit };
        while !scan.ranges.is_empty() {
            let advance =
                move |magate: &MaGate, store: &Store, now| scan.advance(magate, store, now);
            scan = self.read_once(job.id, advance).await?.ok_or_else(|| not_at_home(job.id))??;
        }
        Ok(scan.gathered)
    }
}

struct Scan<S, V> {
    job: Status,
    ranges: VecDeque<Range<u64>>,
    gathered: S,
    visit: V,
}

impl<S, V: Fn(&mut S, TaskPage) -> Result<ControlFlow<()>>> Scan<S, V> {
    fn advance(mut self, magate: &MaGate, store: &Store, now: Time) -> Result<Self> {
        let mut rows = 0;
        while rows < ROWS_PER_CALL
            && let Some(Range { start, end }) = self.ranges.pop_front()
        {
            let range = TaskIndex(start)..=TaskIndex(end - 1);
            let tasks = magate.jobs().task_summaries(store, now, &self.job, range)?;
            rows += 2
                + tasks.len() / ROWLESS_TASKS_PER_ROW
                + tasks.iter().filter(|it| it.site.is_some()).count();
            if let Some(next) = tasks.last().map(|it| it.index.next().0).filter(|&it| it < end) {
                self.ranges.push_front(next..end);
            }
            let page = TaskPage { magate, store, job: self.job.id, from: start, tasks: &tasks };
            if (self.visit)(&mut self.gathered, page)?.is_break() {
                self.ranges.clear();
            }
        }
        Ok(self)
    }
}
