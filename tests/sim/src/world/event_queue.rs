//! What is yet to happen, in order.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

/// Events that are due at the same time happen in the order in which they were planned.
pub(super) struct EventQueue<T> {
    /// The time in nanoseconds, the order of planning, and the place in `events`.
    due: BinaryHeap<Reverse<(u64, u64, usize)>>,
    events: Vec<Option<T>>,
    vacant: Vec<usize>,
    planned: u64,
}

impl<T> EventQueue<T> {
    pub(super) fn new() -> Self {
        Self { due: BinaryHeap::new(), events: Vec::new(), vacant: Vec::new(), planned: 0 }
    }

    pub(super) fn schedule(&mut self, at: Duration, item: T) {
        let place = self.vacant.pop().unwrap_or_else(|| {
            self.events.push(None);
            self.events.len() - 1
        });
        self.events[place] = Some(item);
        self.planned += 1;
        self.due.push(Reverse((at.as_nanos().try_into().unwrap_or(u64::MAX), self.planned, place)));
    }

    /// Takes the next event, unless it is due after `end`.
    pub(super) fn next_until(&mut self, end: Duration) -> Option<(Duration, T)> {
        let &Reverse((nanos, _, place)) = self.due.peek()?;
        let at = Some(Duration::from_nanos(nanos)).filter(|&at| at <= end)?;
        self.due.pop();
        self.vacant.push(place);
        Some((at, self.events[place].take().expect("a planned event is in its place")))
    }
}
