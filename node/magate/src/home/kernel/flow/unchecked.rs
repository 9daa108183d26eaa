//! The tasks of a resumed job that may run, and for which an earlier result has yet to be sought.

use smartgrid_datastore::{Result, Store};
use smartgrid_proto::{Hash, Point, Stamp, StepId, TaskIndex};

use super::Flow;

/// A task that may have been done before.
#[derive(Debug)]
pub(crate) struct Candidate {
    pub(crate) task: TaskIndex,
    pub(crate) step: StepId,
    /// Its reuse key and its point, unless it cannot be made.
    pub(crate) made: Option<(Hash, Point)>,
}

impl Flow {
    pub(crate) fn has_unchecked(&self) -> bool {
        !self.unchecked.is_empty()
    }

    /// Queues the next of them. It runs, unless it is now given a result.
    pub(crate) fn next_unchecked(
        &mut self,
        store: &Store,
        stamp: Stamp,
    ) -> Result<Option<Candidate>> {
        let Some(&first) = self.unchecked.first() else { return Ok(None) };
        let position = self.batches[&first].unchecked.iter().next().expect("it is listed");
        let point = self.make(store, stamp, first, position)?.ok();
        let batch = self.batch_mut(first);
        batch.own.remove(&position);
        batch.unchecked.set(position, false);
        batch.queued.set(position, true);
        let (task, step) = (TaskIndex(batch.record.indices.at(position)), batch.call.step);
        let made = batch.keys.remove(&position).zip(point);
        self.update_ready(first);
        Ok(Some(Candidate { task, step, made }))
    }

    /// How many known tasks of each batch wait for other steps.
    pub(crate) fn blocked_tasks(&self) -> impl Iterator<Item = (StepId, u64)> {
        self.batches.values().map(|batch| (batch.call.step, batch.blocked.count()))
    }
}
