//! How nodes first know each other.

use clap::ValueEnum;
use serde::Serialize;

/// The nodes of one star of a LAN, its centre included. 61 of them make 1,281 nodes.
const LAN_STAR: usize = 21;

#[derive(Debug, Clone, Copy, ValueEnum, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Topology {
    /// Each node knows the one before it
    Path,
    /// Each knows the one to its left and the one above
    Grid,
    /// Each knows those whose numbers differ from its own in one bit
    Hypercube,
    /// Stars of 21 nodes, whose centres form a path
    Lan,
    /// All join through node 0
    Star,
}

impl Topology {
    /// A node's bootstrap peers: its neighbours in this graph that have lower numbers.
    pub(super) fn peers(self, node: usize, nodes: usize) -> Vec<usize> {
        let width = nodes.isqrt();
        match self {
            _ if node == 0 => Vec::new(),
            Self::Path => vec![node - 1],
            Self::Grid => {
                let left = (!node.is_multiple_of(width)).then(|| node - 1);
                left.into_iter().chain(node.checked_sub(width)).collect()
            }
            Self::Hypercube => (0..=node.ilog2())
                .map(|bit| node ^ (1 << bit))
                .filter(|&peer| peer < node)
                .collect(),
            Self::Lan if node.is_multiple_of(LAN_STAR) => vec![node - LAN_STAR],
            Self::Lan => vec![node - node % LAN_STAR],
            Self::Star => vec![0],
        }
    }

    pub(super) fn links(self, nodes: usize) -> impl Iterator<Item = (usize, usize)> {
        (0..nodes)
            .flat_map(move |node| self.peers(node, nodes).into_iter().map(move |peer| (peer, node)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::overlay::shape::Shape;

    #[test]
    fn each_graph_has_its_known_links_diameter_and_bridges() {
        for (topology, nodes, expected) in [
            (Topology::Path, 200, (199, Some(199), 199)),
            (Topology::Grid, 1024, (1984, Some(62), 0)),
            (Topology::Hypercube, 1024, (5120, Some(10), 0)),
            (Topology::Lan, 1281, (1280, Some(62), 1280)),
            (Topology::Star, 70, (69, Some(2), 69)),
        ] {
            let shape = Shape::new(0..nodes, topology.links(nodes));
            assert_eq!((shape.edges(), shape.diameter(), shape.bridges()), expected);
        }
    }

    #[test]
    fn each_graph_is_connected_at_any_size() {
        for topology in Topology::value_variants() {
            for nodes in 1..50 {
                assert!(Shape::new(0..nodes, topology.links(nodes)).is_connected());
            }
        }
    }
}
