//! Version 1 of the wire protocol. `proto/tests/golden` pins its bytes.
//!
//! A frame is a four-byte big-endian length and then one value in the [codec](crate::codec).

mod ants;
mod scheduling;
mod streams;

use serde::{Deserialize, Serialize};

pub use ants::*;
pub use scheduling::*;
pub use streams::*;

/// One frame of a control stream, after the [`Hello`]. `None` is the sender's last, and asks the
/// receiver to finish too.
pub type ControlFrame = Option<Message>;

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
