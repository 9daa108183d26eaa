//! The overlay as a graph.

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

    pub(crate) fn least_degree(&self) -> usize {
        self.running.iter().map(|&node| self.links[node].len()).min().unwrap()
    }

    pub(crate) fn triangles(&self) -> usize {
        let corners = self.links.iter().flat_map(|others| {
            others.iter().flat_map(|&a| self.links[a].iter().filter(|b| others.contains(b)))
        });
        corners.count() / 6
    }

    pub(crate) fn is_connected(&self) -> bool {
        let mut reached = vec![false; self.links.len()];
        let mut open = vec![self.running[0]];
        while let Some(node) = open.pop() {
            if !std::mem::replace(&mut reached[node], true) {
                open.extend(&self.links[node]);
            }
        }
        self.running.iter().all(|&node| reached[node])
    }
}
