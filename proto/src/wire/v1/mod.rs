//! Version 1 of the wire protocol. `proto/tests/golden` pins its bytes.
//!
//! A frame is a four-byte big-endian length and then one value in the [codec](crate::codec).

mod ants;
mod keeping;
mod scheduling;
pub mod scripted;
mod streams;

use serde::{Deserialize, Serialize};

pub use ants::*;
pub use keeping::*;
pub use scheduling::*;
pub use streams::*;

use crate::{Revocation, Signed};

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

/// What one node tells another.
///
/// The state machines stay correct when messages are lost, repeated or late.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Message {
    /// From Nest to Nest.
    Nest(NestMessage),
    /// From MaGate to MaGate.
    MaGate(MaGateMessage),
}
