//! What the nodes that hold a replicated job say to each other, and to those who seek it.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::{
    Credentials, Endorsements, Epoch, JobCertificate, LeaderProof, Member, Object, Signed, Size,
    Span, Stamp,
};

/// A message about one replicated job.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum ReplicationMessage {
    /// From its home: asks a site to keep the job, which is this large by now. The first home needs
    /// no proof while the first roster lasts.
    Enlist(Box<ReplicaSetup>, Size, Option<LeaderProof>),
    /// The answer: when the site became a member, or why it declines.
    Enlisted(Result<Stamp, KeeperRefusal>),
    /// From one member to another.
    Member(Box<MemberMessage>),
    /// The answer of a site that has lost the copy with which it became a member then.
    Gone(Stamp),
    /// From any node: asks for the job's leader proof.
    Where,
    /// The latest that the sender knows.
    LeaderProof(LeaderProof),
}

/// All that a keeper is told when it becomes a member.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReplicaSetup {
    /// The credentials of the node that accepted the job.
    pub origin: Credentials,
    /// Says who signs the job's first roster.
    pub certificate: Signed<JobCertificate>,
    /// The secret half of the job's own key, which only a job from store format 1 has.
    pub secret: Option<Secret>,
    /// How long the job is kept after its end.
    pub keep: Span,
    /// The store format of the node that accepted it, at that time.
    pub format: u32,
}

/// The seed of a job's key.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Secret(pub [u8; 32]);

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret")
    }
}

/// What one member tells another.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct MemberMessage {
    /// When the sender became a member.
    pub from: Stamp,
    /// When the receiver did.
    pub to: Stamp,
    /// All that the sender knows of the job's rosters and homes.
    pub endorsements: Endorsements,
    /// The sender's epoch.
    pub epoch: Epoch,
    /// What it says.
    pub payload: MemberPayload,
}

/// What a [`MemberMessage`] says.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum MemberPayload {
    /// Something about the log or a vote.
    Quorum(smartgrid_quorum::Message<Member, ChangeChunk>),
    /// The sender, whose log ends here, is not sure that the job has a home. The home answers with
    /// its log; a member that misses the home too, with support.
    Doubt(smartgrid_quorum::Position),
    /// The sender would vote for the receiver. Asking first keeps one that is merely cut off from
    /// deposing a home that the others hear.
    Support,
    /// From the home: the receiver is to leave, and erase its copy. The home's log ended here.
    Dismiss(smartgrid_quorum::Position),
    /// From a keeper: it wants to be replaced, for this reason; or no longer does.
    Trouble(Option<String>),
}

/// A change to a job, or a part of one that is too large for an entry.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChangeChunk {
    /// The store format of the writes. A log outlasts a migration, since its copies must stay equal.
    pub format: u32,
    /// The encoded writes to the job's rows.
    pub writes: ByteBuf,
    /// The files that they name. A keeper has them before it takes the entry.
    pub files: Vec<Object>,
    /// In a change's last chunk: how the job then stands, encoded as in the store.
    pub status: Option<ByteBuf>,
}

/// Why a site does not keep a job.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant means")]
pub enum KeeperRefusal {
    #[error("keeps no jobs for now")]
    Closed,
    #[error("takes no work from this home")]
    Unwelcome,
    #[error("has only {} of its `keeper_quota` left", .0.rounded())]
    NoRoom(Size),
    #[error("keeps as many jobs as a node can")]
    Full,
    #[error("runs a smartgrid too old to read the job")]
    TooOld,
}
