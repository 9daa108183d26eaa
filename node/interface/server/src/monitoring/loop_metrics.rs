//! What only the event loop sees, and counts for `/metrics`: ants, and commits.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use smartgrid_magate::Histogram;
use smartgrid_proto::message::{NestMessage, NestPayload};

/// A handle on the counts.
#[derive(Debug, Clone)]
pub struct LoopMetrics(Arc<Mutex<LoopCounts>>);

/// Which way a message goes.
#[derive(Debug, Clone, Copy)]
pub enum Direction {
    /// To this node.
    In,
    /// From it.
    Out,
}

#[derive(Debug, Clone)]
pub(crate) struct LoopCounts {
    /// For each of [`LoopCounts::ANTS`], by direction.
    pub(crate) ants: [[u64; 2]; 3],
    pub(crate) commits: Histogram,
}

impl LoopCounts {
    pub(crate) const ANTS: [&str; 3] = ["overlay", "discovery", "monitoring"];
}

impl Default for LoopMetrics {
    fn default() -> Self {
        let bounds = [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0];
        let counts = LoopCounts { ants: Default::default(), commits: Histogram::new(&bounds) };
        Self(Arc::new(counts.into()))
    }
}

impl LoopMetrics {
    /// Counts a Nest's message, if it is an ant.
    pub fn nest_message(&self, direction: Direction, message: &NestMessage) {
        let kind = match message.payload {
            NestPayload::Ant { .. } => 0,
            NestPayload::Seek(_) => 1,
            NestPayload::Probe { .. } => 2,
            _ => return,
        };
        self.read().ants[kind][direction as usize] += 1;
    }

    /// Counts a commit, with the time that it took.
    pub fn commit(&self, took: Duration) {
        self.read().commits.observe(took);
    }

    pub(crate) fn read(&self) -> MutexGuard<'_, LoopCounts> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
