//! The overlay's measures, round by round.

use super::shape::Shape;

#[derive(Clone, Copy)]
pub(super) struct Sample {
    pub(super) nodes: usize,
    pub(super) edges: usize,
    /// `None` while the overlay is in pieces.
    pub(super) diameter: Option<usize>,
}

pub(super) struct History {
    /// One for the end of each round, after one for the starting graph.
    pub(super) samples: Vec<Sample>,
    pub(super) latest: Shape,
}

impl Sample {
    fn of(shape: &Shape) -> Self {
        Self { nodes: shape.nodes(), edges: shape.edges(), diameter: shape.diameter() }
    }
}

impl History {
    pub(super) fn new(start: Shape) -> Self {
        Self { samples: vec![Sample::of(&start)], latest: start }
    }

    pub(super) fn record(&mut self, shape: Shape) {
        // A settled overlay need not be measured again.
        self.samples.push(if shape == self.latest { self.last() } else { Sample::of(&shape) });
        self.latest = shape;
    }

    pub(super) fn last(&self) -> Sample {
        self.samples[self.samples.len() - 1]
    }

    /// The first round at whose end the nodes had linked up into one overlay.
    pub(super) fn formed(&self) -> Option<usize> {
        (1..self.samples.len()).find(|&round| self.samples[round].diameter.is_some())
    }

    /// The first round from which something held to the end.
    pub(super) fn holds_from(&self, holds: impl Fn(Sample) -> bool) -> Option<usize> {
        (1..self.samples.len()).rev().take_while(|&round| holds(self.samples[round])).last()
    }
}
