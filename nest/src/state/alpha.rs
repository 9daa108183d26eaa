//! The alpha table: the part of the overlay that passing ants have lately shown this node.

use std::collections::VecDeque;
use std::time::Duration;

use smartgrid_proto::{HomeTag, Time};

const CAPACITY: usize = 28;

struct AlphaRow {
    site: HomeTag,
    links: Vec<HomeTag>,
    noted: Time,
}

/// Oldest first.
#[derive(Default)]
pub(crate) struct Alpha(VecDeque<AlphaRow>);

impl Alpha {
    pub(crate) fn note(&mut self, site: HomeTag, links: &[HomeTag], now: Time) {
        self.forget(site);
        if self.0.len() == CAPACITY {
            self.0.pop_front();
        }
        self.0.push_back(AlphaRow { site, links: links.to_vec(), noted: now });
    }

    pub(crate) fn forget(&mut self, site: HomeTag) {
        self.0.retain(|entry| entry.site != site);
    }

    pub(crate) fn expire(&mut self, now: Time, lifetime: Duration) {
        self.0.retain(|entry| now - entry.noted < lifetime);
    }

    pub(crate) fn edges(&self) -> impl Iterator<Item = (HomeTag, HomeTag)> {
        self.0.iter().flat_map(|entry| entry.links.iter().map(|&other| (entry.site, other)))
    }
}

/// A partial view of the overlay. Its distances are never shorter than the true ones were.
pub(crate) struct Graph {
    /// Each edge in both directions, sorted.
    arcs: Vec<(u64, u64)>,
}

impl Graph {
    pub(crate) fn new(edges: impl Iterator<Item = (HomeTag, HomeTag)>) -> Self {
        let mut arcs = Vec::new();
        for (a, b) in edges.map(|(a, b)| (number(a), number(b))) {
            arcs.extend([(a, b), (b, a)]);
        }
        arcs.sort_unstable();
        Self { arcs }
    }

    /// Finds the distances from a site to all that lie within `radius` of it.
    pub(crate) fn around(&self, centre: HomeTag, radius: usize) -> Ball<'_> {
        let mut distances = vec![None; self.arcs.len()];
        let mut queue = VecDeque::from([(number(centre), 0)]);
        while let Some((site, distance)) = queue.pop_front() {
            let Some(first) = self.first_arc(site) else { continue };
            if distances[first].is_none() {
                distances[first] = Some(distance);
                if distance < radius {
                    let arcs = self.arcs[first..].iter().take_while(|arc| arc.0 == site);
                    queue.extend(arcs.map(|arc| (arc.1, distance + 1)));
                }
            }
        }
        Ball { graph: self, distances }
    }

    fn first_arc(&self, site: u64) -> Option<usize> {
        let index = self.arcs.partition_point(|arc| arc.0 < site);
        (self.arcs.get(index)?.0 == site).then_some(index)
    }
}

/// The sites near one site.
pub(crate) struct Ball<'a> {
    graph: &'a Graph,
    /// A site's distance is at the index of its first arc.
    distances: Vec<Option<usize>>,
}

impl Ball<'_> {
    pub(crate) fn distance(&self, site: HomeTag) -> Option<usize> {
        self.distances[self.graph.first_arc(number(site))?]
    }
}

/// Numbers sort several times faster than bytes.
fn number(HomeTag([a, b, c, d, e]): HomeTag) -> u64 {
    u64::from_be_bytes([0, 0, 0, a, b, c, d, e])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tag(number: u8) -> HomeTag {
        HomeTag([number; 5])
    }

    #[test]
    fn distances_take_shortcuts_either_way_and_end_at_the_radius() {
        let edges = [(1, 2), (2, 3), (3, 4), (4, 5), (5, 6), (4, 1), (8, 9)];
        let graph = Graph::new(edges.into_iter().map(|(a, b)| (tag(a), tag(b))));
        let ball = graph.around(tag(1), 2);
        assert_eq!(
            [1, 3, 4, 5, 6, 7, 8].map(|site| ball.distance(tag(site))),
            [Some(0), Some(2), Some(1), Some(2), None, None, None]
        );
    }

    #[test]
    fn a_full_table_drops_what_it_heard_of_longest_ago() {
        let mut alpha = Alpha::default();
        for site in (0..CAPACITY as u8).chain([0, 100]) {
            alpha.note(tag(site), &[tag(200)], Time::START);
        }
        let sites: Vec<_> = alpha.edges().map(|(site, _)| site).collect();
        assert_eq!(sites.len(), CAPACITY);
        assert!(sites.contains(&tag(0)) && !sites.contains(&tag(1)));
    }
}
