//! How a job's home and its two keepers agree on one log.
//!
//! This is Raft without heartbeats or timers: the driver knows who is alive, and says when to stand
//! or to repeat. So a job that does nothing costs nothing, and a node can keep thousands. A roster
//! has three members, and four while one is being replaced: the newcomer joins before the other
//! leaves, so that no single loss can ever end the majority.
//!
//! A member `S` never loses its state: a node that has lost it joins as a new member.
//! A replica knows only the shape of its log. The entries, with their data `D`, are the driver's.
//!
//! `tests/model.rs` explores these very types with a model checker.

#![deny(clippy::disallowed_methods, clippy::disallowed_types)]

mod hard_state;
mod leader;
mod message;
mod replica;

pub use hard_state::HardState;
pub use message::{Body, Entry, Epoch, Message, Position};
pub use replica::{Driver, Replica};

/// The members of a roster in which nobody is being replaced.
pub const MEMBERS: usize = 3;
