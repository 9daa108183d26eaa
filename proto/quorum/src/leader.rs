//! What a replica does while it leads: it extends the log, ships it, and changes the roster.

use crate::{Body, Driver, Entry, MEMBERS, Message, Replica};

/// How far a follower has got. One append is under way at a time, so that what gathers meanwhile
/// shares the next.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct Progress {
    /// What it is known to hold, and to know as final.
    holds: u64,
    settled: u64,
    /// The index that the next append comes after.
    after: u64,
    /// The last index in the append that is under way.
    awaited: Option<u64>,
}

impl<S: Copy + Ord> Replica<S> {
    /// Adds entries to the log.
    ///
    /// # Panics
    /// Unless it leads.
    pub fn append<T: Driver<S>>(
        &mut self,
        driver: &mut T,
        data: impl IntoIterator<Item = T::Data>,
    ) {
        assert!(self.leads(), "only the leader extends the log");
        data.into_iter().for_each(|data| self.push(driver, Body::Data(data)));
        self.ship(driver);
    }

    /// Names the other members of a new log. Nothing is shipped before, and so the founder can
    /// still give the log up; nor is anything final before this is.
    ///
    /// # Panics
    /// Unless it leads a log that has no roster.
    pub fn found(&mut self, driver: &mut impl Driver<S>, others: [S; MEMBERS - 1]) {
        assert!(self.leads() && self.roster().is_empty(), "a log is founded once");
        self.followers.extend(others.map(|member| (member, Progress::default())));
        self.push(driver, Body::Roster([self.id].into_iter().chain(others).collect()));
        self.ship(driver);
    }

    /// Ships the log to a node that need not be on the roster, for as long as this replica runs and leads.
    pub fn add_follower(&mut self, member: S) {
        if self.leads() && member != self.id {
            let after = self.hard_state.last;
            self.followers.entry(member).or_insert(Progress { after, ..Progress::default() });
        }
    }

    /// Ships no more to a node, unless it is on the roster.
    pub fn remove_follower(&mut self, member: S) {
        if !self.roster().contains(&member) {
            self.followers.remove(&member);
        }
    }

    /// Whether the roster may change. Its last change must be final, and so must an entry of this
    /// epoch: a change that an earlier leader began could otherwise come back.
    pub fn can_change_roster(&self) -> bool {
        self.leads()
            && self.hard_state.is_roster_settled()
            && self.hard_state.position(self.settled()).epoch == self.epoch()
    }

    /// Adds a fourth member, if the roster may change.
    pub fn add(&mut self, driver: &mut impl Driver<S>, member: S) {
        let roster = self.roster();
        if self.can_change_roster() && roster.len() == MEMBERS && !roster.contains(&member) {
            let roster = [roster, &[member]].concat();
            self.add_follower(member);
            self.push(driver, Body::Roster(roster));
            self.ship(driver);
        }
    }

    /// Whether every member but this one is known to hold the roster, and to know it as final.
    pub fn is_roster_known_but_to(&self, other: S) -> bool {
        let mut lagging = self.followers.iter().filter(|(_, it)| it.settled < self.roster_index());
        lagging.all(|(member, _)| *member == other || !self.roster().contains(member))
    }

    /// Takes another member off a roster of four, if that may change.
    pub fn remove(&mut self, driver: &mut impl Driver<S>, member: S) {
        let rest = Vec::from_iter(self.roster().iter().copied().filter(|&it| it != member));
        let is_other = member != self.id && self.roster().contains(&member);
        if self.can_change_roster() && is_other && rest.len() == MEMBERS {
            self.followers.remove(&member);
            self.push(driver, Body::Roster(rest));
            self.ship(driver);
        }
    }

    /// Asks a member to take the lead, which it will get if it holds the whole log.
    pub fn hand_over(&self, driver: &mut impl Driver<S>, to: S) {
        if self.followers.contains_key(&to) {
            driver.send(to, self.epoch(), Message::TakeOver);
        }
    }

    /// Each follower, with the index up to which it is known to hold the log.
    pub fn followers(&self) -> impl Iterator<Item = (S, u64)> {
        self.followers.iter().map(|(&member, progress)| (member, progress.holds))
    }

    /// The followers that lack an entry, or word of what is final.
    pub fn laggards(&self) -> impl Iterator<Item = S> {
        let lags = |it: &Progress| it.holds < self.hard_state.last || it.settled < self.settled();
        self.followers.iter().filter(move |(_, it)| lags(it)).map(|(&member, _)| member)
    }

    /// Sends a follower what it lacks, even if that is nothing, or is thought to be on its way.
    pub fn repeat(&mut self, driver: &mut impl Driver<S>, to: S) {
        let hard_state = &self.hard_state;
        let Some(progress) =
            self.followers.get_mut(&to).filter(|_| !hard_state.roster().is_empty())
        else {
            return;
        };
        let entries = match progress.after < hard_state.last {
            true => driver.read(progress.after + 1..=hard_state.last),
            false => Vec::new(),
        };
        progress.awaited = Some(progress.after + entries.len() as u64);
        let (after, settled) = (hard_state.position(progress.after), hard_state.settled);
        driver.send(to, hard_state.epoch, Message::Append { after, entries, settled });
    }

    pub(crate) fn gather_followers(&mut self) {
        self.roster().to_vec().into_iter().for_each(|member| self.add_follower(member));
    }

    pub(crate) fn push<T: Driver<S>>(&mut self, driver: &mut T, body: Body<S, T::Data>) {
        let entry = Entry { epoch: self.epoch(), body };
        self.hard_state.push(&entry);
        driver.write(self.hard_state.last, entry);
    }

    pub(crate) fn ship(&mut self, driver: &mut impl Driver<S>) {
        let is_ready = |it: &Progress| it.awaited.is_none() && it.after < self.hard_state.last;
        let ready = self.followers.iter().filter(|(_, it)| is_ready(it)).map(|(&member, _)| member);
        Vec::from_iter(ready).into_iter().for_each(|member| self.repeat(driver, member));
    }

    pub(crate) fn held(&mut self, driver: &mut impl Driver<S>, from: S, index: u64, settled: u64) {
        let Some(progress) =
            self.followers.get_mut(&from).filter(|_| index <= self.hard_state.last)
        else {
            return;
        };
        progress.holds = progress.holds.max(index);
        progress.settled = progress.settled.max(settled);
        progress.after = progress.after.max(index);
        progress.awaited.take_if(|awaited| *awaited <= index);

        let members = self.followers().filter(|(member, _)| self.roster().contains(member));
        let mut held = Vec::from_iter(members.map(|(_, holds)| holds));
        held.sort_unstable();
        // An entry of an earlier epoch could still be overwritten, however many hold it.
        if let Some(&index) = held.iter().rev().nth(self.allies_needed() - 1)
            && self.hard_state.has_roster_by(index)
            && self.hard_state.position(index).epoch == self.epoch()
        {
            self.hard_state.settle(index);
        }
        self.ship(driver);
    }

    pub(crate) fn lacked(&mut self, driver: &mut impl Driver<S>, from: S, index: u64, retry: u64) {
        if let Some(progress) = self.followers.get_mut(&from)
            && progress.after == index
            && (progress.holds..index).contains(&retry.max(progress.holds))
        {
            progress.after = retry.max(progress.holds);
            self.repeat(driver, from);
        }
    }
}
