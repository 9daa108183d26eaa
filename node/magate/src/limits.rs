//! The limits that more than one role goes by.

use std::time::Duration;

/// The most different sets of needs among one user's jobs. Each is a queue, negotiated on its own.
pub(crate) const MAX_QUEUES: usize = 4096;

/// The most replicated jobs that one node has accepted, and the most that it keeps for others.
pub(crate) const MAX_KEPT: usize = 20_000;
/// An agreement lapses when its home has neither renewed nor used it for this time. It can be
/// long, since a place in a wait queue costs nothing until its turn comes.
pub(crate) const LEASE: Duration = Duration::from_secs(6 * 3600);
