//! Going through any number of tasks without holding up the event loop.

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::ops::Range;

use smartgrid_datastore::Store;
use smartgrid_datastore::StoreError;
use smartgrid_magate::MaGate;
use smartgrid_magate::Status;
use smartgrid_magate::TaskSummary;
use smartgrid_proto::TaskIndex;
use smartgrid_proto::Time;

use crate::Node;
use crate::http::error::ApiError;
use crate::jobs::custody::not_at_home;

/// About how many rows one call on the event loop reads.
const ROWS_PER_CALL: usize = 500;
/// How many tasks without a row cost as much as one with a row.
const ROWLESS_TASKS_PER_ROW: usize = 8;

/// Some tasks in a row, within the event loop.
pub(super) struct TaskPage<'a> {
    pub(super) magate: &'a MaGate,
    pub(super) store: &'a Store,
    /// The job has no other tasks from this index to the last of these.
    pub(super) from: u64,
    pub(super) tasks: &'a [TaskSummary],
}

/// Shows the tasks in some ranges to `visit`, in order, and gives what it has gathered.
pub(super) async fn scan<S, V>(
    node: &Node,
    job: &Status,
    ranges: VecDeque<Range<u64>>,
    gathered: S,
    visit: V,
) -> Result<S, ApiError>
where
    S: Send + 'static,
    V: Fn(&mut S, TaskPage) -> Result<ControlFlow<()>, StoreError> + Send + 'static,
{
    let mut scan = Scan { job: job.clone(), ranges, gathered, visit };
    while !scan.ranges.is_empty() {
        let turn = move |magate: &MaGate, store: &Store, now| scan.turn(magate, store, now);
        scan = node.read_once(job.id, turn).await?.ok_or_else(|| not_at_home(job.id))??;
    }
    Ok(scan.gathered)
}

struct Scan<S, V> {
    job: Status,
    ranges: VecDeque<Range<u64>>,
    gathered: S,
    visit: V,
}

impl<S, V: Fn(&mut S, TaskPage) -> Result<ControlFlow<()>, StoreError>> Scan<S, V> {
    fn turn(mut self, magate: &MaGate, store: &Store, now: Time) -> Result<Self, StoreError> {
        let mut rows = 0;
        while rows < ROWS_PER_CALL
            && let Some(Range { start, end }) = self.ranges.pop_front()
        {
            let range = TaskIndex(start)..=TaskIndex(end - 1);
            let tasks = magate.task_summaries(store, now, &self.job, range)?;
            rows += 2
                + tasks.len() / ROWLESS_TASKS_PER_ROW
                + tasks.iter().filter(|it| it.site.is_some()).count();
            if let Some(next) = tasks.last().map(|it| it.index.next().0).filter(|&it| it < end) {
                self.ranges.push_front(next..end);
            }
            let page = TaskPage { magate, store, from: start, tasks: &tasks };
            if (self.visit)(&mut self.gathered, page)?.is_break() {
                self.ranges.clear();
            }
        }
        Ok(self)
    }
}
