//! One seat's part in a log: following, voting and standing.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use crate::leader::Progress;
use crate::{Body, Entry, Epoch, Memory, Message, Position};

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
    /// Sends a message, once the replica's [`Memory`] and its entries are on disk.
    fn send(&mut self, to: S, epoch: Epoch, message: Message<S, Self::Data>);
}

/// One seat's copy of a log.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Replica<S> {
    pub(crate) seat: S,
    pub(crate) memory: Memory<S>,
    /// While it leads: the other members, and the learners, who get the log but do not count.
    pub(crate) followers: BTreeMap<S, Progress>,
    /// While it stands: the other members who have voted for it.
    voters: BTreeSet<S>,
}

impl<S: Copy + Ord> Replica<S> {
    /// Goes on from what is remembered.
    pub fn new(seat: S, memory: Memory<S>) -> Self {
        let mut replica =
            Self { seat, memory, followers: BTreeMap::new(), voters: BTreeSet::new() };
        if replica.leads() {
            replica.gather_followers();
        }
        replica
    }

    /// What must be on disk.
    pub fn memory(&self) -> &Memory<S> {
        &self.memory
    }

    /// Its own seat.
    pub fn seat(&self) -> S {
        self.seat
    }

    /// The highest epoch that it has heard of.
    pub fn epoch(&self) -> Epoch {
        self.memory.epoch
    }

    /// The leader of that epoch, if it knows of one.
    pub fn leader(&self) -> Option<S> {
        self.memory.leader
    }

    /// Whether that is itself.
    pub fn leads(&self) -> bool {
        self.leader() == Some(self.seat)
    }

    /// Where its log ends.
    pub fn last(&self) -> Position {
        self.memory.position(self.memory.last)
    }

    /// The index of the last entry that it knows to be final.
    pub fn settled(&self) -> u64 {
        self.memory.settled
    }

    /// The members, by its own log. There are none until the founder has named them.
    pub fn roster(&self) -> &[S] {
        self.memory.roster()
    }

    /// How many other members make a majority with this one.
    pub fn allies_needed(&self) -> usize {
        (self.roster().len() / 2).max(1)
    }

    /// Hears of an epoch, and leaves its own if that is earlier.
    pub fn observe(&mut self, epoch: Epoch) {
        if epoch > self.epoch() {
            (self.memory.epoch, self.memory.voted, self.memory.leader) = (epoch, None, None);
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
        if self.roster().contains(&self.seat) && self.epoch() < Epoch(u32::MAX) {
            self.resign();
            self.memory.voted = Some(self.seat);
            for &member in self.roster().iter().filter(|&&member| member != self.seat) {
                driver.send(member, self.epoch(), Message::Canvass(self.last()));
            }
        }
    }

    /// Takes in a message that was sent in this epoch.
    pub fn hear<T: Driver<S>>(
        &mut self,
        driver: &mut T,
        from: S,
        epoch: Epoch,
        message: Message<S, T::Data>,
    ) {
        self.observe(epoch);
        let answer = match message {
            Message::Append { .. } | Message::Canvass(_) if epoch < self.epoch() => {
                Some(Message::Outdated)
            }
            _ if epoch < self.epoch() => None,
            Message::Append { .. } if self.leader().is_some_and(|leader| leader != from) => None,
            Message::Append { after, entries, settled } => {
                self.memory.leader = Some(from);
                self.follow(driver, after, entries, settled)
            }
            Message::Canvass(last) => self.vote(from, last).then_some(Message::Vote),
            Message::Vote => return self.count_vote(driver, from),
            Message::Holds { index, settled } => return self.held(driver, from, index, settled),
            Message::Lacks { index, retry } => return self.lacked(driver, from, index, retry),
            Message::Succeed if self.leader() == Some(from) => return self.stand(driver),
            Message::Succeed | Message::Outdated => None,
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
        let memory = &mut self.memory;
        if !memory.holds(after) {
            // Whatever else it has of the epoch at that index is likely to be wrong too.
            let retry = match after.index > memory.last {
                true => memory.last,
                false => memory.opening_of(after.index).index.saturating_sub(1).max(memory.settled),
            };
            return Some(Message::Lacks { index: after.index, retry });
        }
        let mut index = after.index;
        for entry in entries {
            index += 1;
            if memory.holds(Position { epoch: entry.epoch, index }) {
                continue;
            } else if index <= memory.settled {
                // No true leader contradicts what is final.
                return None;
            } else if index <= memory.last {
                driver.erase(index..=memory.last);
                memory.truncate(index - 1);
            }
            memory.push(&entry);
            driver.write(index, entry);
        }
        memory.settle(settled.min(index));
        Some(Message::Holds { index, settled: memory.settled })
    }

    fn vote(&mut self, candidate: S, last: Position) -> bool {
        let is_free = self.memory.voted.is_none_or(|voted| voted == candidate);
        let is_given = is_free && self.leader().is_none() && last >= self.last();
        if is_given {
            self.memory.voted = Some(candidate);
        }
        is_given
    }

    fn count_vote(&mut self, driver: &mut impl Driver<S>, voter: S) {
        let is_standing = self.memory.voted == Some(self.seat) && self.leader().is_none();
        if !is_standing || voter == self.seat || !self.roster().contains(&voter) {
            return;
        }
        self.voters.insert(voter);
        if self.voters.len() >= self.allies_needed() {
            self.voters.clear();
            self.memory.leader = Some(self.seat);
            self.gather_followers();
            self.push(driver, Body::Opening);
            self.ship(driver);
        }
    }
}
