//! What goes into a MaGate, and what comes out.

use smartgrid_proto::wire::v1::MaGateMessage;
use smartgrid_proto::{AttemptId, Blob, Inventory, JobId, Launch, Outcome, SiteId};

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
    /// An [`Effect::Pull`] is over. On success, every file is durable.
    Pulled(Transfer, Result<(), PullFailure>),
    /// The runner died, and this one has taken its place.
    Attached(Inventory),
    /// A launched attempt has ended, and the files of its outcome are durable.
    Ended(AttemptId, Outcome),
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
        blobs: Vec<Blob>,
    },
    /// Have the runner start an attempt.
    Launch(Launch),
    /// Have the runner stop an attempt.
    Cancel(AttemptId),
    /// Let the runner drop an ended attempt.
    Forget(AttemptId),
    /// Wake those who wait for a job.
    Changed {
        /// The job.
        job: JobId,
        /// Whether this was its last change.
        ended: bool,
    },
}

/// Why files move.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Transfer {
    /// A job's inputs come to a site that runs it.
    Inputs(JobId),
    /// An attempt's outputs come home.
    Outputs(AttemptId),
}

impl Transfer {
    /// The job that the files belong to.
    pub fn job(self) -> JobId {
        match self {
            Self::Inputs(job) => job,
            Self::Outputs(attempt) => attempt.job,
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
