//! The overlay as a graph.

use std::collections::VecDeque;
use std::fmt;
use std::ops::RangeInclusive;

use crate::world::World;

/// The links among running nodes that both ends believe in.
pub(crate) struct Shape {
    running: Vec<usize>,
    links: Vec<Vec<usize>>,
}

impl Shape {
    pub(crate) fn of(world: &World) -> Self {
        let running: Vec<_> = world.running().collect();
        let mut claimed = vec![Vec::new(); world.nodes.len()];
        running.iter().for_each(|&node| claimed[node] = world.neighbours(node));
        let mutual = |(node, others): (usize, &Vec<usize>)| {
            others.iter().copied().filter(|&other| claimed[other].contains(&node)).collect()
        };
        Self { running, links: claimed.iter().enumerate().map(mutual).collect() }
    }

    pub(crate) fn edges(&self) -> usize {
        self.links.iter().map(Vec::len).sum::<usize>() / 2
    }

    pub(crate) fn degrees(&self) -> RangeInclusive<usize> {
        let degrees = || self.running.iter().map(|&node| self.links[node].len());
        degrees().min().unwrap()..=degrees().max().unwrap()
    }

    pub(crate) fn triangles(&self) -> usize {
        let corners = self.links.iter().flat_map(|others| {
            others.iter().flat_map(|&a| self.links[a].iter().filter(|b| others.contains(b)))
        });
        corners.count() / 6
    }

    pub(crate) fn is_connected(&self) -> bool {
        self.eccentricity(self.running[0], None).is_some()
    }

    /// `None` if the overlay is in pieces.
    pub(crate) fn diameter(&self) -> Option<usize> {
        self.running
            .iter()
            .try_fold(0, |most, &node| Some(most.max(self.eccentricity(node, None)?)))
    }

    pub(crate) fn has_bridge(&self) -> bool {
        self.running.iter().any(|&a| {
            self.links[a].iter().any(|&b| a < b && self.eccentricity(a, Some(b)).is_none())
        })
    }

    fn eccentricity(&self, from: usize, without_link_to: Option<usize>) -> Option<usize> {
        let mut distances = vec![None; self.links.len()];
        distances[from] = Some(0);
        let mut queue = VecDeque::from([(from, 0)]);
        while let Some((node, distance)) = queue.pop_front() {
            for &next in &self.links[node] {
                if distances[next].is_none() && (node, Some(next)) != (from, without_link_to) {
                    distances[next] = Some(distance + 1);
                    queue.push_back((next, distance + 1));
                }
            }
        }
        self.running.iter().try_fold(0, |most, &node| Some(most.max(distances[node]?)))
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (diameter, edges, degrees) = (self.diameter(), self.edges(), self.degrees());
        write!(f, "diameter {diameter:?}, {edges} edges, degree {degrees:?}")
    }
}

/// How nodes first know each other.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Topology {
    Path,
    Grid,
    Hypercube,
    /// Stars of 21 on a backbone.
    Lan,
    Star,
}

impl Topology {
    /// Starts every node at once, with its earlier neighbours in this graph to bootstrap from.
    pub(crate) fn start(self, world: &mut World) {
        let width = world.nodes.len().isqrt();
        for node in 0..world.nodes.len() {
            let peers = match self {
                Self::Path => vec![node.checked_sub(1)],
                Self::Grid => vec![(node % width > 0).then(|| node - 1), node.checked_sub(width)],
                Self::Hypercube => {
                    (0..16).map(|bit| Some(node ^ 1 << bit).filter(|&peer| peer < node)).collect()
                }
                Self::Lan if node % 21 == 0 => vec![node.checked_sub(21)],
                Self::Lan => vec![Some(node - node % 21)],
                Self::Star => vec![(node > 0).then_some(0)],
            };
            world.join(node, peers.into_iter().flatten());
        }
    }
}
