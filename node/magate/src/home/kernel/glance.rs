//! A look at many tasks that leaves out all that is dear to find: their values, paths and files.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use smartgrid_datastore::{Store, StoreError};
use smartgrid_proto::{SiteName, Span, StepId, TaskIndex, Time, Timestamp};

use super::checks::CHECK;
use super::records::{Batches, Results, TaskResult};
use super::{Kernel, Status, TaskState};

/// The most results that one glance reads, and the most tasks that it covers.
const ROWS: usize = 512;
const TASKS: u64 = 4096;

/// How a task stands, in short.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Glance {
    /// The task.
    pub index: TaskIndex,
    /// Its step.
    pub step: StepId,
    /// Its state; none if a retry has set it aside, and not come to it again.
    pub state: Option<TaskState>,
    /// Where it is, or had its result.
    pub site: Option<SiteName>,
    /// When it ran, if that is known.
    pub run: Option<Run>,
}

/// When a task ran.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Run {
    /// It has run for so long, as far as its home has seen.
    For(Span),
    /// It started then, by its site's clock, and took so long.
    From(Timestamp, Span),
}

impl Kernel {
    /// The first tasks of a range, all of one batch.
    pub(crate) fn glance(
        &self,
        store: &Store,
        now: Time,
        status: &Status,
        tasks: RangeInclusive<TaskIndex>,
    ) -> Result<Vec<Glance>, StoreError> {
        let (id, (first, last)) = (status.id, tasks.into_inner());
        let Some((_, record)) = store.scan::<Batches>((id, first)..(id, CHECK), 1)?.pop() else {
            return Ok(Vec::new());
        };
        let from = record.indices.count_below(first.0);
        let indices = (from..record.indices.count().min(from + TASKS))
            .map(|position| TaskIndex(record.indices.at(position)));
        let mut indices = Vec::from_iter(indices.take_while(|&index| index <= last));
        let Some(&last) = indices.last() else { return Ok(Vec::new()) };
        let results = store.scan::<Results>((id, first)..=(id, last), ROWS)?;
        if let Some(&((_, last_read), _)) = results.get(ROWS - 1) {
            indices.retain(|&index| index <= last_read);
        }
        let mut results = BTreeMap::from_iter(results);
        let glance = |index| {
            let result = self.standing(status, &record, index, results.remove(&(id, index)));
            Glance {
                index,
                step: record.step,
                state: result.as_ref().map(|result| result.state),
                run: result.as_ref().and_then(|result| self.run(now, status, result)),
                site: result.and_then(|result| result.placed).map(|(.., name)| name),
            }
        };
        Ok(indices.into_iter().map(glance).collect())
    }

    fn run(&self, now: Time, status: &Status, result: &TaskResult) -> Option<Run> {
        if let Some(outcome) = &result.outcome {
            return Some(Run::From(outcome.usage.started?, outcome.usage.wall));
        }
        let (attempt, ..) = result.placed.as_ref()?;
        let started = self.job(status.id)?.watch.as_ref()?.started(*attempt)?;
        Some(Run::For((now - started).into()))
    }
}
