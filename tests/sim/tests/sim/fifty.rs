//! The overlay of 50 nodes that join through one. Simulated nodes and real ones are both held to it.

use std::ops::RangeInclusive;

pub(crate) const NODES: usize = 50;
pub(crate) const DEGREE: RangeInclusive<usize> = 4..=8;
pub(crate) const DIAMETER: RangeInclusive<usize> = 4..=5;
/// Joining leaves more, until the ants have cut the short cycles.
pub(crate) const EDGES: RangeInclusive<usize> = 100..=125;
