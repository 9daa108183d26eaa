//! How [messages](crate::message) travel: the kinds of stream between two nodes, and their frames.
//!
//! A frame is a four-byte big-endian length and then one value in the [codec](crate::codec).

use serde::{Deserialize, Serialize};

use crate::codec::Extensions;
use crate::message::{Message, Referral};
use crate::{Advert, Credentials, Hash, Revocation, Signed, Timestamp};

/// The version that this release speaks. New fields and messages do not need another.
pub const VERSION: u32 = 2;

/// What a stream is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    /// A [`Hello`] and its [`HelloAnswer`], then [`ControlFrame`]s each way.
    Control,
    /// A [request to join](crate::message::JoinRequest) and its answer. Strangers get no other.
    Join,
    /// A [`Pull`](crate::message::Pull), its [`PullAnswer`], and then the bytes.
    Files,
    /// One request to the HTTP API, made for a job that is at home at the other end.
    Api,
    /// A [`ProbeRequest`], its [`ProbeAnswer`], and then what was [`Reached`].
    Probe,
    /// An [`Inspect`](crate::message::Inspect), its answer, and then what was asked for.
    Inspect,
}

impl Protocol {
    /// All of them.
    pub const ALL: [Self; 6] =
        [Self::Control, Self::Join, Self::Files, Self::Api, Self::Probe, Self::Inspect];

    /// The name of its streams in a version, such as `/smartgrid/control/2`.
    pub fn stream_name(self, version: u32) -> String {
        format!("/smartgrid/{self:?}/{version}").to_lowercase()
    }
}

/// Proves that the sender is a member.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Hello {
    /// Must be those of the key that secures the connection.
    pub credentials: Credentials,
    /// Whether the sender relays for members that only dial out.
    pub router: bool,
    /// The digest of the sender's revocations. A receiver whose own differs sends all that it has.
    pub revocations: Hash,
    /// The fields of a later release.
    pub unknown: Extensions,
}

/// The other end's hello, or the revocation for which it turns the caller away.
pub type HelloAnswer = Result<Hello, Signed<Revocation>>;

/// One frame of a control stream, after the [`Hello`]s.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum ControlFrame {
    /// The sender's last, which asks the receiver to finish too.
    Goodbye,
    /// For the Nest or the MaGate.
    Message(Message),
    /// One that the receiver may not know.
    Revocation(Signed<Revocation>),
}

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

/// Whether bytes follow.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum PullAnswer {
    /// This many do.
    Follows(u64),
    /// The bytes are not here, or not the sender's to read.
    Refused,
    /// Another site has them.
    Elsewhere(Box<Referral>),
    /// They are on their way here.
    Coming,
    /// Their hash, under the key that was given.
    Proof(Hash),
}
