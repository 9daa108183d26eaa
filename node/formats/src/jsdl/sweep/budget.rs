//! How far a file may expand.

use smartgrid_proto::limits;

use crate::Result;
use crate::diagnostic::within;
use crate::jsdl::element::Element;

/// The cost of a file's sweeps so far. Work is charged before it is done, so a small file
/// cannot take much time or memory.
#[derive(Default)]
pub(crate) struct SweepBudget {
    bytes: u64,
    pub(super) steps: u64,
    tasks: u64,
    /// The steps that have been made.
    pub(super) made: crate::Budget,
}

impl SweepBudget {
    /// Charges for text that is read again or copied. An element that is visited counts as a byte.
    pub(super) fn spend(&mut self, cause: Element, bytes: usize) -> Result<()> {
        self.bytes = self.bytes.saturating_add(bytes as u64);
        if self.bytes > limits::JOB_BYTES as u64 {
            let limit = limits::JOB_BYTES >> 20;
            return Err(cause.error(format!("the file expands past the limit of {limit} MiB")));
        }
        Ok(())
    }

    pub(super) fn add_tasks(&mut self, cause: Element, tasks: u64) -> Result<()> {
        self.tasks = self.tasks.saturating_add(tasks);
        within(cause.offset(), "tasks", self.tasks, limits::TASKS)
    }

    /// Checks that `steps` more steps would fit.
    pub(super) fn allow_steps(&self, cause: Element, steps: u64) -> Result<()> {
        within(cause.offset(), "steps", self.steps.saturating_add(steps), limits::STEPS as u64)
    }
}
