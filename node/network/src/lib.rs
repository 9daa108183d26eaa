//! A node's connections to the other members: libp2p over TCP, with noise, yamux and relays.
//!
//! This crate lets in members only, checks every signature in a message before passing it on,
//! and moves files. It decides nothing: whom to talk to, who is alive and who may read a file is
//! for the Nest and the MaGate.

mod address_book;
mod files;
mod frame;
mod handshake;
mod identity;
mod inspection;
mod join;
mod links;
mod listen;
mod network;
mod probe;
mod reach;
mod revocation_filter;
mod revocations;
mod streams;
mod swarm_driver;
#[cfg(test)]
mod tests;
mod versions;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use files::{Cargo, PullError, PullRequest};
pub use inspection::InspectCall;
pub use join::{JoinCall, JoinError, join};
pub use listen::{ListenError, reachable_at};
pub use network::{Event, Network, Settings, Unreachable};
pub use probe::{Probe, reached_at};

pub use versions::VersionMismatch;

/// A stream to a member.
pub type Stream = tokio_util::compat::Compat<libp2p::Stream>;

fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}
