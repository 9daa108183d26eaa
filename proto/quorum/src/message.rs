//! What a log holds, and what its replicas say to each other.

use serde::{Deserialize, Serialize};

/// Rises whenever a log is to get a new leader. An epoch has at most one.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Epoch(pub u32);

/// Names an entry. Of two logs, the one whose last position is higher is the more complete.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Position {
    /// The epoch in which it was made.
    pub epoch: Epoch,
    /// Counts from 1.
    pub index: u64,
}

/// One entry of a log.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Entry<S, D> {
    /// The epoch in which it was made.
    pub epoch: Epoch,
    /// What it says.
    pub body: Body<S, D>,
}

/// What an entry says.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Body<S, D> {
    /// An elected leader's first. What earlier leaders left becomes final only with this.
    Opening,
    /// The members from here on, whether or not this entry is final.
    Roster(Vec<S>),
    /// The driver's.
    Data(D),
}

/// A message between replicas. It may be lost, repeated or late.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Message<S, D> {
    /// From the leader: more of its log, or just word of what is final.
    Append {
        /// The entry that comes before these.
        after: Position,
        /// The entries.
        entries: Vec<Entry<S, D>>,
        /// The index of the last entry that is known to be final.
        settled: u64,
    },
    /// The follower holds the leader's log up to this index.
    Holds {
        /// The index.
        index: u64,
        /// As far as the follower knows.
        settled: u64,
    },
    /// The follower does not hold the entry that an append came after.
    Lacks {
        /// That entry's index.
        index: u64,
        /// The one to try instead.
        retry: u64,
    },
    /// A candidate, whose log ends here, asks for a vote.
    RequestVote(Position),
    /// It gets one.
    Vote,
    /// The leader asks a member to succeed it.
    TakeOver,
    /// The answer to a message of an earlier epoch.
    Outdated,
}
