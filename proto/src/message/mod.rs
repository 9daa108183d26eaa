//! What nodes say to each other. [`wire`](crate::wire) says how it travels.

mod ants;
mod inspection;
mod replication;
mod requests;
mod scheduling;
pub mod scripted;

use serde::{Deserialize, Serialize};

pub use ants::*;
pub use inspection::*;
pub use replication::*;
pub use requests::*;
pub use scheduling::*;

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
