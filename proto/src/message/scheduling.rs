//! What MaGates say to each other: a home sends commands, an executing site sends reports.
//!
//! There are two layers. *Agreements* say where there is room; they live in memory and are simply
//! negotiated again when either side forgets one. *Attempts* say what runs; both sides have them
//! on disk before they speak of them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::ReplicationMessage;
use crate::codec::Extensions;
use crate::{
    Advert, Attempt, Checkpoint, JobId, LeaderProof, Load, Mismatch, Needs, NotLending, Outcome,
    Point, PublicKey, Signable, Signed, SiteId, Span, Stamp, Work,
};

/// The most sites that a declining site suggests.
pub const MAX_HINTS: usize = 3;

/// A message from MaGate to MaGate.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum MaGateMessage {
    /// From a home to a site.
    Command {
        /// Rises with every command. A site refuses a grant that a later command has overtaken,
        /// so the highest stamp seen is the tombstone of all that was recalled before it came.
        stamp: Stamp,
        /// What the home wants.
        command: Command,
    },
    /// From a site to a home.
    Report(Report),
    /// From the home of a job that waits for another, to that one's home.
    Inquiry(JobId),
    /// The answer to an inquiry, once there is one.
    JobEnd(JobId, JobEnd),
    /// About a replicated job.
    Replication(JobId, ReplicationMessage),
    /// From the home of a job that has been deleted, with its proof: drop all that is left of it.
    Recall(JobId, Option<Box<LeaderProof>>),
    /// The answer, once that is done.
    Recalled(JobId),
}

/// What has become of a job.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum JobEnd {
    /// It succeeded.
    Succeeded,
    /// It failed.
    Failed,
    /// It was cancelled.
    Cancelled,
    /// Its home knows no such job.
    Unknown,
}

/// Names a home's queue of equal tasks. It is never reused.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct QueueId(pub Stamp);

/// Names an agreement among those of its site, which chooses it. It is never reused.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct AgreementId(pub Stamp);

/// Names a [`Work`] among those of its home. It is never reused.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct WorkId(pub Stamp);

/// What waits in a queue.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Backlog {
    /// How many tasks.
    pub waiting: u64,
    /// For how long the first has.
    pub waited: Span,
    /// How the first ranks among its user's own.
    pub priority: i32,
}

/// One of a site's priority classes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Class {
    /// Which, counted from 1 for the lowest.
    pub rank: u8,
    /// How many the site has.
    pub of: u8,
}

/// What a home asks of a site.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Command {
    /// Asks for an agreement, or renews the one that this queue has.
    Offer {
        /// The queue.
        queue: QueueId,
        /// What each of its tasks needs.
        needs: Box<Needs>,
        /// Whose tasks they are, by the home's word.
        user: Option<PublicKey>,
        /// What waits in it.
        backlog: Backlog,
    },
    /// Gives up a queue's agreement and its credit. What was granted stays granted.
    Withdraw(QueueId),
    /// Concerns the attempts of one job.
    Job {
        /// The job.
        job: JobId,
        /// Proves the sender's epoch as the job's home. The first, that of the node which the
        /// job's id names, needs none.
        proof: Option<Box<LeaderProof>>,
        /// The attempts.
        attempts: Vec<Attempt>,
        /// What to do with them.
        order: Order,
    },
}

/// What a site is to do with some attempts.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Order {
    /// Run them.
    Grant(Grant),
    /// Hand back those that have not started, and stop the others.
    Cancel,
    /// Say how each stands.
    Audit,
    /// Forget them: the home has their results on disk, or has no use for them.
    Release,
    /// Offer a newer checkpoint than the one made after this time, which is safe or of no use.
    Saved(Span),
}

/// The terms under which attempts are handed to a site.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Grant {
    /// The queue that they come from.
    pub queue: QueueId,
    /// The agreement whose credit they use.
    pub agreement: AgreementId,
    /// How many attempts have been granted under it, these included.
    pub granted: u64,
    /// What still waits in the queue. With nothing, the agreement is withdrawn.
    pub backlog: Backlog,
    /// Names what the attempts share.
    pub work_id: WorkId,
    /// What they share; left out when the agreement's previous grant had the same.
    pub work: Option<Arc<Work>>,
    /// What is each one's own, in their order.
    pub points: Vec<Point>,
    /// The fields of a later release.
    pub unknown: Extensions,
}

/// What a site tells a home.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Report {
    /// Answers an offer with a place in the site's wait queue.
    Accept {
        /// The terms.
        agreement: Signed<Agreement>,
        /// How many attempts the site has been granted under it so far.
        granted: u64,
        /// As in [`Report::Credit`].
        credit: u64,
        /// How busy the site is now. Its wait is the site's bid: how long it expects the queue to
        /// wait for more credit.
        load: Load,
        /// The version that an advert made now would have.
        as_of: Stamp,
        /// The priority class that the site has given the queue, unless it has no classes.
        class: Option<Class>,
        /// For how many more tasks it expects slots within seconds, from its batch system.
        soon: u32,
    },
    /// Refuses an offer, or ends an agreement.
    Decline {
        /// The queue.
        queue: QueueId,
        /// Why.
        reason: Refusal,
        /// Sites that the home might try instead.
        hints: Vec<Signed<Advert>>,
    },
    /// The site has room.
    Credit {
        /// The queue.
        queue: QueueId,
        /// Its agreement.
        agreement: AgreementId,
        /// How many attempts may be granted under the agreement, from its start.
        credit: u64,
    },
    /// How an attempt stands.
    Attempt {
        /// Its job.
        job: JobId,
        /// The attempt.
        attempt: Attempt,
        /// Its state.
        progress: Progress,
    },
    /// Another site has room for a queue that waits in this one's wait queue.
    Refer {
        /// The queue.
        queue: QueueId,
        /// The other site.
        idle: Signed<Advert>,
    },
}

/// How an attempt stands at its site.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Progress {
    /// It runs.
    Started,
    /// It never started and never will.
    Returned {
        /// What went wrong at the site, if that is why.
        fault: Option<String>,
    },
    /// It has ended. The site holds the outcome's files until the home releases it.
    Finished(Arc<Outcome>),
    /// It runs, and has a checkpoint. The site holds that until the home says [`Order::Saved`].
    Saved(Arc<Checkpoint>),
}

impl Progress {
    /// Whether the attempt runs.
    pub fn is_running(&self) -> bool {
        matches!(self, Self::Started | Self::Saved(_))
    }
}

/// A site's promise to run the tasks of one queue, as it gives credit for them.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Agreement {
    /// Names it.
    pub id: AgreementId,
    /// The site that runs the tasks, and signs this.
    pub site: SiteId,
    /// The home of the tasks.
    pub home: SiteId,
    /// Their queue there.
    pub queue: QueueId,
    /// What each is given.
    pub needs: Needs,
    /// An attempt that has not been given a slot this long after its grant is handed back.
    pub start_by: Span,
    /// An attempt is stopped this long after its actual start.
    pub wall_time: Option<Span>,
    /// A result waits at least this long for its home.
    pub retention: Span,
}

impl Signable for Agreement {
    const DOMAIN: &'static str = "agreement/2";
}

/// Why a site declines.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant means")]
pub enum Refusal {
    #[error(transparent)]
    Unsuitable(Mismatch),
    #[error("cannot confine tasks, so it takes no work from other sites")]
    Unconfined,
    #[error("holds as many agreements or results of this home as it will")]
    Full,
    #[error("let the agreement lapse")]
    Lapsed,
    #[error("takes no work from this home")]
    Unwelcome,
    #[error("lends this home or user at most {0} of its cores")]
    OverCap(u32),
    #[error("gets no slot for it from its batch system: {0}")]
    Batch(String),
    #[error("lets no task of another site span its machines")]
    Spanning,
    #[error("has a policy against it: {0}")]
    Script(String),
    #[error("cannot keep such a task to public addresses, so it gives a guest's no network")]
    Network,
    #[error(transparent)]
    NotLending(NotLending),
    #[error("has had a job of this queue evicted by its owner")]
    JobEvicted,
}
