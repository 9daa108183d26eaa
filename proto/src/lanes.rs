//! Attempts that take turns in one slot.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use crate::AttemptId;

/// The lanes of a site. A lane is named after its first attempt, and runs one at a time.
///
/// The DRM queues short tasks behind one that runs, so that the runner can start each without
/// asking. Both keep these books.
#[derive(Debug)]
pub struct Lanes<T>(BTreeMap<AttemptId, Lane<T>>);

/// A runner gives back an attempt that has waited in a lane for this long.
pub const LANE_PATIENCE: Duration = Duration::from_millis(200);

#[derive(Debug)]
struct Lane<T> {
    name: AttemptId,
    queued: VecDeque<(AttemptId, T)>,
}

impl<T> Default for Lanes<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T> Lanes<T> {
    /// Queues an attempt. If its lane is free, it runs now, and its item is returned.
    pub fn enter(&mut self, name: AttemptId, attempt: AttemptId, item: T) -> Option<T> {
        match self.0.values_mut().find(|lane| lane.name == name) {
            Some(lane) => lane.queued.push_back((attempt, item)),
            None => {
                self.0.insert(attempt, Lane { name, queued: VecDeque::new() });
                return Some(item);
            }
        }
        None
    }

    /// Takes out an attempt that ran, and returns the one that runs in its place.
    pub fn leave(&mut self, attempt: AttemptId) -> Option<(AttemptId, T)> {
        let mut lane = self.0.remove(&attempt)?;
        let (next, item) = lane.queued.pop_front()?;
        self.0.insert(next, lane);
        Some((next, item))
    }

    /// Takes out the queued attempts that `goes` picks.
    pub fn withdraw(&mut self, goes: impl Fn(AttemptId, &T) -> bool) -> Vec<(AttemptId, T)> {
        let mut gone = Vec::new();
        for Lane { queued, .. } in self.0.values_mut() {
            while let Some(at) = queued.iter().position(|(attempt, item)| goes(*attempt, item)) {
                gone.extend(queued.remove(at));
            }
        }
        gone
    }

    /// Each running attempt, with the name of its lane and how many are queued behind it.
    pub fn running(&self) -> impl Iterator<Item = (AttemptId, AttemptId, usize)> {
        self.0.iter().map(|(&attempt, lane)| (attempt, lane.name, lane.queued.len()))
    }

    /// How many are queued behind a running attempt.
    pub fn behind(&self, attempt: AttemptId) -> usize {
        self.0.get(&attempt).map_or(0, |lane| lane.queued.len())
    }

    /// The item of the first queued attempt in each lane.
    pub fn next_items(&self) -> impl Iterator<Item = &T> {
        self.0.values().filter_map(|lane| Some(&lane.queued.front()?.1))
    }
}
