//! The kinds of stream between two nodes, and the frames that open each.

use serde::{Deserialize, Serialize};

use crate::{AttemptId, Blob, Credentials, JobId, SiteName, Stream, Voucher};

/// What a stream is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    /// One [`Hello`] each way, then [`Message`](super::Message)s for as long as the connection lasts.
    Control,
    /// A [`JoinRequest`] and its [`JoinAnswer`]. It is all that a peer without a certificate gets.
    Join,
    /// A [`Pull`], its [`PullAnswer`], and then the bytes.
    Files,
    /// One request to the HTTP API, made for a job that is at home at the other end.
    Api,
}

impl Protocol {
    /// All of them.
    pub const ALL: [Self; 4] = [Self::Control, Self::Join, Self::Files, Self::Api];
}

impl AsRef<str> for Protocol {
    fn as_ref(&self) -> &str {
        match self {
            Self::Control => "/smartgrid/control/1",
            Self::Join => "/smartgrid/join/1",
            Self::Files => "/smartgrid/files/1",
            Self::Api => "/smartgrid/api/1",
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
}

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
    /// So many do.
    Follows(u64),
    /// The bytes are not here, or not the sender's to read.
    Refused,
}
