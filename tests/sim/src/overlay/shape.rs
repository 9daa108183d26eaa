//! The overlay as a graph, seen from outside.

use petgraph::algo::{bridges, connected_components};
use petgraph::graph::{NodeIndex, UnGraph};

use crate::world::World;

#[derive(PartialEq, Eq)]
pub(super) struct Shape {
    /// The numbers of the running nodes, in order.
    nodes: Vec<usize>,
    /// Between places in `nodes`.
    links: Vec<(usize, usize)>,
}

impl Shape {
    /// The links among running nodes that both ends believe in, and that can carry a message.
    pub(super) fn of(world: &World) -> Self {
        let claims: Vec<Vec<usize>> =
            (0..world.nodes.len()).map(|node| neighbours(world, node).collect()).collect();
        let running = || (0..claims.len()).filter(|&node| world.nodes[node].inside().is_some());
        let claimed = running().flat_map(|a| claims[a].iter().map(move |&b| (a, b)));
        let works = |&(a, b): &(usize, usize)| {
            a < b && claims[b].contains(&a) && world.nodes[a].side == world.nodes[b].side
        };
        Self::new(running(), claimed.filter(works))
    }

    pub(super) fn new(
        nodes: impl Iterator<Item = usize>,
        links: impl Iterator<Item = (usize, usize)>,
    ) -> Self {
        let nodes: Vec<_> = nodes.collect();
        let place = |node| nodes.binary_search(&node).expect("a link joins two of the nodes");
        let mut links: Vec<_> = links.map(|(a, b)| (place(a), place(b))).collect();
        links.sort_unstable();
        Self { nodes, links }
    }

    pub(super) fn nodes(&self) -> usize {
        self.nodes.len()
    }

    pub(super) fn edges(&self) -> usize {
        self.links.len()
    }

    /// Each link by the numbers of its ends.
    pub(super) fn links(&self) -> impl Iterator<Item = (usize, usize)> {
        self.links.iter().map(|&(a, b)| (self.nodes[a], self.nodes[b]))
    }

    /// Each node's number and its degree.
    pub(super) fn degrees(&self) -> impl Iterator<Item = (usize, usize)> {
        self.nodes.iter().copied().zip(self.adjacency().into_iter().map(|others| others.len()))
    }

    pub(super) fn is_connected(&self) -> bool {
        connected_components(&self.graph()) == 1
    }

    pub(super) fn bridges(&self) -> usize {
        bridges(&self.graph()).count()
    }

    /// The exact diameter, unless the overlay is in pieces.
    pub(super) fn diameter(&self) -> Option<usize> {
        if !self.is_connected() {
            return None;
        }
        let (adjacency, all) = (self.adjacency(), Vec::from_iter(0..self.nodes()));
        all.chunks(u128::BITS as usize).map(|sources| furthest(&adjacency, sources)).max()
    }

    fn adjacency(&self) -> Vec<Vec<usize>> {
        let mut adjacency = vec![Vec::new(); self.nodes()];
        for &(a, b) in &self.links {
            adjacency[a].push(b);
            adjacency[b].push(a);
        }
        adjacency
    }

    fn graph(&self) -> UnGraph<(), ()> {
        let mut graph = UnGraph::with_capacity(self.nodes(), self.edges());
        let places: Vec<NodeIndex> = self.nodes.iter().map(|_| graph.add_node(())).collect();
        graph.extend_with_edges(self.links.iter().map(|&(a, b)| (places[a], places[b])));
        graph
    }
}

/// The nodes that this one believes it is linked to.
pub(super) fn neighbours(world: &World, node: usize) -> impl Iterator<Item = usize> {
    let sites = world.nodes[node].inside().into_iter().flat_map(|(nest, _)| nest.neighbours());
    sites.map(|site| world.index_of(site))
}

/// The greatest distance from any of the sources: their breadth-first searches run as one, with a
/// bit for each.
fn furthest(adjacency: &[Vec<usize>], sources: &[usize]) -> usize {
    let mut reached = vec![0_u128; adjacency.len()];
    let mut arriving = reached.clone();
    let mut frontier: Vec<_> =
        sources.iter().zip(0..).map(|(&node, bit)| (node, 1 << bit)).collect();
    let mut next = Vec::new();
    let mut levels = 0;
    while !frontier.is_empty() {
        levels += 1;
        frontier.iter().for_each(|&(node, searches)| reached[node] |= searches);
        for (node, searches) in frontier.drain(..) {
            for &other in &adjacency[node] {
                let new = searches & !reached[other];
                if new != 0 && arriving[other] == 0 {
                    next.push(other);
                }
                arriving[other] |= new;
            }
        }
        frontier.extend(next.drain(..).map(|node| (node, std::mem::take(&mut arriving[node]))));
    }
    levels - 1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_triangles_have_a_diameter_only_with_a_bridge_between_them() {
        let nodes = || [0, 1, 2, 7, 8, 9].into_iter();
        let triangles = [(0, 1), (1, 2), (0, 2), (7, 8), (8, 9), (7, 9)].into_iter();
        assert_eq!(Shape::new(nodes(), triangles.clone()).diameter(), None);
        let joined = Shape::new(nodes(), triangles.chain([(2, 7)]));
        assert_eq!((joined.diameter(), joined.bridges()), (Some(3), 1));
    }
}
