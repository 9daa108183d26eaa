//! What goes into a MaGate, and what comes out.

use smartgrid_proto::message::MaGateMessage;
use smartgrid_proto::{
    AllocationId, AllocationNews, AttemptId, Blob, Checkpoint, Eviction, Form, Hash, HomeTag,
    Inventory, JobId, Launch, Object, Outcome, Shape, SiteId, Span, Stamp, Survey, Table, Tree,
};

/// Something that happened outside the MaGate.
#[derive(Debug, Clone)]
pub enum Event {
    /// A member's message, with its signatures checked.
    Message {
        /// The sender.
        from: SiteId,
        /// What it says.
        message: MaGateMessage,
    },
    /// A connection closed or could not be made, so messages may have been lost.
    Disconnected(SiteId),
    /// The routers through which this site can be reached have changed.
    Relays(Vec<SiteId>),
    /// The addresses of its host have.
    Moved(Vec<smartgrid_proto::Address>),
    /// An [`Effect::Pull`] is over. On success, every file is durable.
    Pulled(Transfer, Result<(), PullFailure>),
    /// The runner died, and this one has taken its place.
    Attached(Inventory),
    /// The runner is an earlier release's, and starts no task. Another will take its place.
    RunnerOutdated,
    /// A launched attempt has ended, and the files of its outcome are durable.
    Ended(AttemptId, Outcome),
    /// A running attempt has a checkpoint, whose files are durable.
    Saved(AttemptId, Checkpoint),
    /// The runner has given back an attempt that waited in its [lane](smartgrid_proto::Lanes).
    Unstarted(AttemptId),
    /// An [`Effect::Read`] has given a table for each file, or this complaint.
    Read(Ticket, Result<Vec<Table>, String>),
    /// An [`Effect::Purge`] is done.
    Purged(JobId),
    /// Something has become of an allocation.
    Allocation(AllocationId, AllocationNews),
    /// The site's batch system has been asked how it stands.
    Surveyed(Survey),
}

/// Something that the MaGate wants done.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Effect {
    /// Send a message. It may be lost.
    Send {
        /// The receiver.
        to: SiteId,
        /// What it says.
        message: MaGateMessage,
    },
    /// Bring those of these files that are missing into the file store.
    Pull {
        /// The site that has them.
        from: SiteId,
        /// What they are.
        transfer: Transfer,
        /// The files.
        objects: Vec<Object>,
    },
    /// Give up an [`Effect::Pull`]. It may still be answered.
    StopPull(Transfer),
    /// Read the values of a sweep from files in the file store.
    Read(Ticket, Vec<Reading>),
    /// Drop the files of a job that is deleted or no longer kept here, as far as no other needs them.
    Purge(JobId),
    /// Drop the files of a checkpoint from a home's cache, as far as nothing needs them.
    Discard(HomeTag, Tree),
    /// Have the runner start an attempt.
    Launch(Launch),
    /// Have the runner stop an attempt.
    Cancel(AttemptId),
    /// Likewise, but with a last checkpoint.
    Evict(AttemptId, Eviction),
    /// Let the runner drop an ended attempt.
    Forget(AttemptId),
    /// Ask the batch system for an allocation.
    Acquire(AllocationId, Shape),
    /// Give up an allocation that runs no task. No more is said of it.
    Release(AllocationId),
    /// Wake those who wait for a job.
    Changed {
        /// The job.
        job: JobId,
        /// Whether this was its last change.
        ended: bool,
    },
}

/// Names the run of a step that waits for files to be read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket {
    /// Its job.
    pub job: JobId,
    pub(crate) pass: u32,
    pub(crate) run: Hash,
}

/// A file that an earlier step wrote, and that lists values.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Reading {
    /// The values' name, unless the file names its own columns.
    pub name: String,
    /// What the step calls the file.
    pub path: String,
    /// How it lists them.
    pub form: Form,
    /// Its content.
    pub blob: Blob,
}

/// Why files move.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Transfer {
    /// An attempt's inputs come to its site.
    Inputs(AttemptId),
    /// An attempt's outputs come home.
    Outputs(AttemptId),
    /// The checkpoint that an attempt has made after this time comes home.
    Checkpoint(AttemptId, Span),
    /// A replicated job's files come to a keeper, under this ticket.
    Copies(JobId, Stamp),
}

impl Transfer {
    /// The job that the files belong to.
    pub fn job(self) -> JobId {
        match self {
            Self::Inputs(attempt) | Self::Outputs(attempt) | Self::Checkpoint(attempt, _) => {
                attempt.job
            }
            Self::Copies(job, _) => job,
        }
    }
}

/// Why files did not arrive.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum PullFailure {
    /// Asking again will not help.
    #[error("the other site has lost a file, or sent the wrong bytes")]
    Unavailable,
    /// The network or this node's disk failed.
    #[error("{0}")]
    Interrupted(String),
}

/// A file that a job has used, with its tree if it is the listing of one.
pub type UsedFile = (JobId, Hash, Option<Tree>);
