//! The rule "commit, then send".

use std::collections::VecDeque;

use crate::{Mark, Store};

/// Holds each effect until all that was written before it is durable, so that a node never
/// tells the world something that a power cut could make it forget.
#[derive(Debug)]
pub struct Outbox<E>(VecDeque<(Mark, E)>);

impl<E> Default for Outbox<E> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<E> Outbox<E> {
    /// Adds an effect that depends on the writes made so far.
    pub fn push(&mut self, store: &Store, effect: E) {
        self.0.push_back((store.mark(), effect));
    }

    /// Whether no effect waits.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The oldest effect, if it may go.
    pub fn pop(&mut self, store: &Store) -> Option<E> {
        let (mark, _) = self.0.front()?;
        store.is_durable(*mark).then(|| self.0.pop_front())?.map(|(_, effect)| effect)
    }
}
