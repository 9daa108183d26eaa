//! What a replica must not forget.

use serde::{Deserialize, Serialize};

use crate::{Body, Entry, Epoch, Position};

/// A replica's vote, and the shape of its log.
///
/// It must be on disk, with the entries, before any message that followed it is sent. Only a
/// leader's news of what is final can wait, as it would learn that again.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct HardState<S> {
    pub(crate) epoch: Epoch,
    pub(crate) voted: Option<S>,
    /// A leader that restarts goes on in its epoch, since it has lost nothing that it has sent.
    pub(crate) leader: Option<S>,
    pub(crate) last: u64,
    pub(crate) settled: u64,
    /// The first entry of each epoch.
    openings: Vec<Position>,
    /// The latest roster that is final and those after it, each with its index.
    rosters: Vec<(u64, Vec<S>)>,
}

impl<S> Default for HardState<S> {
    fn default() -> Self {
        Self {
            epoch: Epoch::default(),
            voted: None,
            leader: None,
            last: 0,
            settled: 0,
            openings: Vec::new(),
            rosters: Vec::new(),
        }
    }
}

impl<S: Clone> HardState<S> {
    /// That of the first leader of a new log.
    pub fn of_founder(member: S) -> Self {
        Self { voted: Some(member.clone()), leader: Some(member), ..Self::default() }
    }

    /// Whether the two differ at most in what is known to be final.
    pub fn is_like(&self, other: &Self) -> bool
    where
        S: PartialEq,
    {
        (self.epoch, &self.voted, &self.leader, self.position(self.last))
            == (other.epoch, &other.voted, &other.leader, other.position(other.last))
    }

    /// The first entry of the epoch in which the one at this index was made.
    pub(crate) fn opening_of(&self, index: u64) -> Position {
        let earlier = self.openings.iter().rev().find(|opening| opening.index <= index);
        earlier.copied().unwrap_or_default()
    }

    pub(crate) fn position(&self, index: u64) -> Position {
        Position { index, ..self.opening_of(index) }
    }

    pub(crate) fn holds(&self, position: Position) -> bool {
        position.index <= self.last && self.position(position.index) == position
    }

    pub(crate) fn roster(&self) -> &[S] {
        self.rosters.last().map_or(&[], |(_, roster)| roster)
    }

    /// The index of the entry that names the roster.
    pub(crate) fn roster_index(&self) -> u64 {
        self.rosters.last().map_or(0, |&(index, _)| index)
    }

    pub(crate) fn is_roster_settled(&self) -> bool {
        self.rosters.last().is_some_and(|&(index, _)| index <= self.settled)
    }

    /// Whether a follower that holds the log up to `index` has a roster, and so could go on with it.
    pub(crate) fn has_roster_by(&self, index: u64) -> bool {
        self.rosters.first().is_some_and(|&(first, _)| first <= index)
    }

    pub(crate) fn push<D>(&mut self, Entry { epoch, body }: &Entry<S, D>) {
        self.last += 1;
        if self.openings.last().is_none_or(|opening| opening.epoch != *epoch) {
            self.openings.push(Position { epoch: *epoch, index: self.last });
        }
        if let Body::Roster(roster) = body {
            self.rosters.push((self.last, roster.clone()));
        }
    }

    /// Drops the entries after this index, none of which may be final.
    pub(crate) fn truncate(&mut self, last: u64) {
        assert!(last >= self.settled, "a final entry is never taken back");
        self.last = last;
        self.openings.retain(|opening| opening.index <= last);
        self.rosters.retain(|&(index, _)| index <= last);
    }

    pub(crate) fn settle(&mut self, index: u64) {
        self.settled = self.settled.max(index);
        let settled = self.rosters.partition_point(|&(index, _)| index <= self.settled);
        self.rosters.drain(..settled.saturating_sub(1));
    }
}
