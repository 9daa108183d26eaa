//! The kinds of stream between two nodes, and the frames that open each.

use serde::{Deserialize, Serialize};

use crate::{
    Advert, AttemptId, Blob, Credentials, Hash, JobId, Revocation, Signed, SiteName, Stream,
    Timestamp, Voucher,
};

/// What a stream is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    /// A [`Hello`] and its [`HelloAnswer`], then [`ControlFrame`](super::ControlFrame)s each way.
    Control,
    /// A [`JoinRequest`] and its [`JoinAnswer`]. It is all that a peer without a certificate gets.
    Join,
    /// A [`Pull`], its [`PullAnswer`], and then the bytes.
    Files,
    /// One request to the HTTP API, made for a job that is at home at the other end.
    Api,
    /// A [`ProbeRequest`], its [`ProbeAnswer`], and then what was [`Reached`].
    Probe,
}

impl Protocol {
    /// All of them.
    pub const ALL: [Self; 5] = [Self::Control, Self::Join, Self::Files, Self::Api, Self::Probe];

    /// What it is called in a stream's name, such as `/smartgrid/control/1`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Control => "control",
            Self::Join => "join",
            Self::Files => "files",
            Self::Api => "api",
            Self::Probe => "probe",
        }
    }
}

/// Proves that the sender is a member.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hello {
    /// Must be those of the key that secures the connection.
    pub credentials: Credentials,
    /// Whether the sender relays for members that only dial out.
    pub router: bool,
    /// The digest of the sender's revocations. A receiver whose own differs sends all that it has.
    pub revocations: Hash,
}

/// The other end's hello, or the revocation for which it turns the caller away.
pub type HelloAnswer = Result<Hello, Signed<Revocation>>;

/// Asks a member to dial the sender back.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProbeRequest {
    /// Must be the sender's own.
    pub advert: Signed<Advert>,
}

/// Comes at once, so that it times the round trip.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum ProbeAnswer {
    /// The member dials, and this is the time by its clock.
    Dialling(Timestamp),
    /// It has answered too many probes of late.
    TooOften,
}

/// For each address of a probe's advert, whether its site answered there.
pub type Reached = Vec<bool>;

/// Asks an inviter to certify the key that secures the connection.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct JoinRequest {
    /// From the invite.
    pub voucher: Voucher,
    /// The name that the new site wants.
    pub name: SiteName,
}

/// An inviter's answer.
pub type JoinAnswer = Result<Credentials, JoinRefusal>;

/// Why an inviter signs no certificate.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant means")]
pub enum JoinRefusal {
    #[error("the inviter does not know this invite")]
    Unknown,
    #[error("the invite has expired")]
    Expired,
    #[error("the invite has been used up")]
    UsedUp,
    #[error("another site has that name")]
    NameTaken,
}

/// Asks for some bytes of a job that the sender is a party to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pull {
    /// Which.
    pub source: Source,
    /// How many of them the sender already has.
    pub offset: u64,
}

/// What can be pulled.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Source {
    /// An input, from the job's home; or an output, from the site that holds it.
    File {
        /// The job.
        job: JobId,
        /// The file.
        blob: Blob,
    },
    /// What a running attempt has written so far.
    Log {
        /// The attempt.
        attempt: AttemptId,
        /// Which of its logs.
        stream: Stream,
    },
}

/// Whether bytes follow.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum PullAnswer {
    /// This many do.
    Follows(u64),
    /// The bytes are not here, or not the sender's to read.
    Refused,
}
