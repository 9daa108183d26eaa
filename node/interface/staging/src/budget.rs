//! The limits on staging a whole job. An input counts once for each step that is sent it.

use std::cell::{Cell, RefCell};

use smartgrid_api::Problem;
use smartgrid_formats::Budget;
use smartgrid_proto::limits;

use crate::{Result, bad_input};

/// The most times that paths are filled with a point's values.
const MAX_FILLS: u64 = 4 * limits::TASKS;

/// The most files and directories that are found for a job.
const MAX_WALKED: usize = 5 * limits::TREE_ENTRIES;

#[derive(Default)]
pub(crate) struct StagingBudget {
    entries: RefCell<Budget>,
    fills: Cell<u64>,
    walked: Cell<usize>,
}

impl StagingBudget {
    /// Counts a file or a directory, and the `bytes` in its paths.
    pub(crate) fn add_entry(&self, bytes: usize) -> Result<()> {
        self.add(bytes, 1)
    }

    pub(crate) fn add_walked(&self) -> Result<()> {
        self.walked.update(|sum| sum + 1);
        self.check_walked()
    }

    fn check_walked(&self) -> Result<()> {
        if self.walked.get() > MAX_WALKED {
            let message =
                format!("the job's inputs hold more than {MAX_WALKED} files and directories");
            return Err(bad_input(message)
                .hint("an input counts for each of its steps, and `data` only once"));
        }
        Ok(())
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
        self.add(0, 0).and_then(|()| self.add_points(0)).and_then(|()| self.check_walked())
    }

    fn add(&self, bytes: usize, items: usize) -> Result<()> {
        let added = self.entries.borrow_mut().add(bytes, items);
        added.map_err(|past| Problem { hint: past.hint, ..bad_input(past.message) })
    }
}
