//! One member's part in a log: following, voting and standing.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use crate::leader::Progress;
use crate::{Body, Entry, Epoch, HardState, Message, Position};

/// Keeps a replica's entries, and carries its messages.
pub trait Driver<S> {
    /// What the log is for.
    type Data;

    /// Stores the entry after the last.
    fn write(&mut self, index: u64, entry: Entry<S, Self::Data>);
    /// Drops the last entries.
    fn erase(&mut self, indices: RangeInclusive<u64>);
    /// The first of these entries, as many as one message should hold.
    fn read(&self, indices: RangeInclusive<u64>) -> Vec<Entry<S, Self::Data>>;
    /// Sends a message, once the replica's [`HardState`] and its entries are on disk.
    fn send(&mut self, to: S, epoch: Epoch, message: Message<S, Self::Data>);
}

/// One member's copy of a log.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Replica<S> {
    pub(crate) id: S,
    pub(crate) hard_state: HardState<S>,
    /// While it leads: the other members, and the learners, who get the log but do not count.
    pub(crate) followers: BTreeMap<S, Progress>,
    /// While it stands: the other members who have voted for it.
    voters: BTreeSet<S>,
}

impl<S: Copy + Ord> Replica<S> {
    /// Goes on from what is remembered.
    pub fn new(id: S, hard_state: HardState<S>) -> Self {
        let mut replica =
            Self { id, hard_state, followers: BTreeMap::new(), voters: BTreeSet::new() };
        if replica.leads() {
            replica.gather_followers();
        }
        replica
    }

    /// What must be on disk.
    pub fn hard_state(&self) -> &HardState<S> {
        &self.hard_state
    }

    /// Its own member.
    pub fn id(&self) -> S {
        self.id
    }

    /// The highest epoch that it has heard of.
    pub fn epoch(&self) -> Epoch {
        self.hard_state.epoch
    }

    /// The leader of that epoch, if it knows of one.
    pub fn leader(&self) -> Option<S> {
        self.hard_state.leader
    }

    /// Whom it has voted for in that epoch.
    pub fn voted(&self) -> Option<S> {
        self.hard_state.voted
    }

    /// Whether it is that leader itself.
    pub fn leads(&self) -> bool {
        self.leader() == Some(self.id)
    }

    /// Where its log ends.
    pub fn last(&self) -> Position {
        self.hard_state.position(self.hard_state.last)
    }

    /// The index of the last entry that it knows to be final.
    pub fn settled(&self) -> u64 {
        self.hard_state.settled
    }

    /// The members, by its own log. There are none until the founder has named them.
    pub fn roster(&self) -> &[S] {
        self.hard_state.roster()
    }

    /// The index of the entry that names them.
    pub fn roster_index(&self) -> u64 {
        self.hard_state.roster_index()
    }

    /// How many other members make a majority with this one.
    pub fn allies_needed(&self) -> usize {
        (self.roster().len() / 2).max(1)
    }

    /// Hears of an epoch, and leaves its own if that is earlier.
    pub fn observe(&mut self, epoch: Epoch) {
        if epoch > self.epoch() {
            (self.hard_state.epoch, self.hard_state.voted, self.hard_state.leader) =
                (epoch, None, None);
            self.followers.clear();
            self.voters.clear();
        }
    }

    /// Leaves its epoch, and so its lead, without standing for the next.
    pub fn resign(&mut self) {
        self.observe(Epoch(self.epoch().0.saturating_add(1)));
    }

    /// Asks the other members to make it the leader of a new epoch, if it is a member itself.
    pub fn stand(&mut self, driver: &mut impl Driver<S>) {
        if self.roster().contains(&self.id) && self.epoch() < Epoch(u32::MAX) {
            self.resign();
            self.hard_state.voted = Some(self.id);
            for &member in self.roster().iter().filter(|&&member| member != self.id) {
                driver.send(member, self.epoch(), Message::RequestVote(self.last()));
            }
        }
    }

    /// Takes in a message that was sent in this epoch.
    pub fn handle<T: Driver<S>>(
        &mut self,
        driver: &mut T,
        from: S,
        epoch: Epoch,
        message: Message<S, T::Data>,
    ) {
        self.observe(epoch);
        let answer = match message {
            Message::Append { .. } | Message::RequestVote(_) if epoch < self.epoch() => {
                Some(Message::Outdated)
            }
            _ if epoch < self.epoch() => None,
            Message::Append { .. } if self.leader().is_some_and(|leader| leader != from) => None,
            Message::Append { after, entries, settled } => {
                self.hard_state.leader = Some(from);
                self.follow(driver, after, entries, settled)
            }
            Message::RequestVote(last) => self.vote(from, last).then_some(Message::Vote),
            Message::Vote => return self.count_vote(driver, from),
            Message::Holds { index, settled } => return self.held(driver, from, index, settled),
            Message::Lacks { index, retry } => return self.lacked(driver, from, index, retry),
            Message::TakeOver if self.leader() == Some(from) => return self.stand(driver),
            Message::TakeOver | Message::Outdated => None,
        };
        if let Some(answer) = answer {
            driver.send(from, self.epoch(), answer);
        }
    }

    fn follow<T: Driver<S>>(
        &mut self,
        driver: &mut T,
        after: Position,
        entries: Vec<Entry<S, T::Data>>,
        settled: u64,
    ) -> Option<Message<S, T::Data>> {
        let hard_state = &mut self.hard_state;
        if !hard_state.holds(after) {
            // Whatever else it has of the epoch at that index is likely to be wrong too.
            let retry = match after.index > hard_state.last {
                true => hard_state.last,
                false => hard_state
                    .opening_of(after.index)
                    .index
                    .saturating_sub(1)
                    .max(hard_state.settled),
            };
            return Some(Message::Lacks { index: after.index, retry });
        }
        let mut index = after.index;
        for entry in entries {
            index += 1;
            if hard_state.holds(Position { epoch: entry.epoch, index }) {
                continue;
            } else if index <= hard_state.settled {
                // No true leader contradicts what is final.
                return None;
            } else if index <= hard_state.last {
                driver.erase(index..=hard_state.last);
                hard_state.truncate(index - 1);
            }
            hard_state.push(&entry);
            driver.write(index, entry);
        }
        hard_state.settle(settled.min(index));
        Some(Message::Holds { index, settled: hard_state.settled })
    }

    fn vote(&mut self, candidate: S, last: Position) -> bool {
        let is_free = self.hard_state.voted.is_none_or(|voted| voted == candidate);
        let is_given = is_free && self.leader().is_none() && last >= self.last();
        if is_given {
            self.hard_state.voted = Some(candidate);
        }
        is_given
    }

    fn count_vote(&mut self, driver: &mut impl Driver<S>, voter: S) {
        let is_standing = self.hard_state.voted == Some(self.id) && self.leader().is_none();
        if !is_standing || voter == self.id || !self.roster().contains(&voter) {
            return;
        }
        self.voters.insert(voter);
        if self.voters.len() >= self.allies_needed() {
            self.voters.clear();
            self.hard_state.leader = Some(self.id);
            self.gather_followers();
            self.push(driver, Body::Opening);
            self.ship(driver);
        }
    }
}
