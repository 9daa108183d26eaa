//! Checkpoints: the files that let a task go on in its next attempt, at any site.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::{Attached, AttemptId, RelPath, Span, Tree, limits};

/// What an attempt's checkpoint paths held at one moment.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoint {
    /// The files, by their paths in the task's directory, and a [stamp](Self::stamp).
    pub files: Tree,
    /// How long the attempt had run. Of two checkpoints of one attempt, the higher is the newer.
    pub ran: Span,
    /// The end of its standard output and of its standard error, in case its site is never heard
    /// of again.
    pub logs: [ByteBuf; 2],
}

impl Checkpoint {
    /// The time between checkpoints, unless a job says.
    pub const USUAL_INTERVAL: Span = Span::from_secs(600);
    /// The most bytes of each log that it holds.
    pub const LOG_BYTES: u64 = Attached::MAX_FILE.0;

    /// The name of an empty directory that each checkpoint's tree holds. No other tree is then
    /// equal to it, so it can be dropped without asking what else a job has.
    pub fn stamp(attempt: AttemptId, ran: Span) -> RelPath {
        let name = format!(".checkpoint-{attempt}-{}", ran.duration().as_millis());
        name.parse().expect("it is a plain name")
    }

    /// Whether it is within the limits.
    pub fn fits(&self) -> bool {
        self.files.entries as usize <= limits::TREE_ENTRIES
            && self.logs.iter().all(|log| log.len() as u64 <= Self::LOG_BYTES)
    }
}

/// The checkpoint that an attempt starts from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resume {
    /// Its files. Only those at the task's checkpoint paths are put in place.
    pub files: Tree,
    /// How much of the task's own time limit earlier attempts have used.
    pub used: Span,
}
