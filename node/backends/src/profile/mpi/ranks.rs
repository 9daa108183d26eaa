//! Whether the ranks of a task on one machine have ended.
//!
//! The launcher's end does not tell: it stays for as long as any process holds a rank's output open.

use std::io::Read;
use std::path::PathBuf;

use nix::unistd::{Pid, geteuid};

use crate::processes;
use crate::scratch::{self, SlotDir};

/// The variable that names the file to which each rank adds its process id.
pub(super) const VARIABLE: &str = "SMARTGRID_RANK_IDS";

/// More than the ids of all the processes that a machine can have.
const LONGEST: u64 = 1 << 20;

pub(crate) struct Ranks {
    pub(super) file: PathBuf,
}

impl Ranks {
    pub(super) fn new(slot: &SlotDir) -> Self {
        Self { file: slot.tmp().join(".smartgrid-ranks") }
    }

    /// Whether some have started, and none of those still runs.
    pub(crate) fn have_ended(&self) -> bool {
        let mut ids = String::new();
        _ = scratch::open_plain(&self.file, geteuid().as_raw())
            .and_then(|file| file.take(LONGEST).read_to_string(&mut ids));
        let has_ended =
            |id: &str| id.parse().is_ok_and(|id| processes::has_ended(Pid::from_raw(id)));
        !ids.is_empty() && ids.lines().all(has_ended)
    }
}
