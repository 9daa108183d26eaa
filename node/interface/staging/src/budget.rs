//! The limits on staging a whole job. A directory counts once for each step that is sent it.

use std::cell::{Cell, RefCell};

use smartgrid_api::Problem;
use smartgrid_formats::Budget;
use smartgrid_proto::limits;

use crate::{Result, bad_input};

/// The most times that paths are filled with a point's values.
const MAX_FILLS: u64 = 4 * limits::TASKS;

#[derive(Default)]
pub(crate) struct StagingBudget {
    entries: RefCell<Budget>,
    fills: Cell<u64>,
}

impl StagingBudget {
    /// Counts a file or a directory, and the `bytes` in its paths.
    pub(crate) fn add_entry(&self, bytes: usize) -> Result<()> {
        self.add(bytes, 1)
    }

    pub(crate) fn add_points(&self, count: u64) -> Result<()> {
        self.fills.update(|sum| sum.saturating_add(count));
        if self.fills.get() > MAX_FILLS {
            let message = format!("the job's paths take values more than {MAX_FILLS} times");
            return Err(bad_input(message).hint("split it into several jobs"));
        }
        Ok(())
    }

    /// Fails if a limit has been passed.
    pub(crate) fn check(&self) -> Result<()> {
        self.add(0, 0).and_then(|()| self.add_points(0))
    }

    fn add(&self, bytes: usize, items: usize) -> Result<()> {
        let added = self.entries.borrow_mut().add(bytes, items);
        added.map_err(|past| Problem { hint: past.hint, ..bad_input(past.message) })
    }
}
