//! A community whose sites are dealt into groups, and searches for those groups.

use std::time::Duration;

use smartgrid_datastore::meet::{Liveness, Search, Searches, Sites};
use smartgrid_proto::{Capacity, Needs, Query};

use crate::world::{Conditions, Purpose, Spec, World};

pub(super) const ROUND: Duration = Duration::from_secs(1);
/// A query that has no answer by then is a miss.
const DEADLINE: Duration = Duration::from_secs(60);
/// How often the seekers look at their tables.
const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// One node in `SEEKERS` seeks at a time: few enough that they hardly help each other.
const SEEKERS: usize = 20;
const LABEL: &str = "group";

/// What some queries came to.
#[derive(Default)]
pub(super) struct Tally {
    pub(super) queries: usize,
    /// How long each hit took.
    pub(super) hits: Vec<Duration>,
    pub(super) messages: u64,
}

pub(super) struct Community {
    pub(super) world: World,
    /// Each node's group. Those left over are in one that nobody seeks.
    group_of: Vec<usize>,
    groups: usize,
}

impl Community {
    pub(super) fn start(nodes: usize, group_size: usize, conditions: Conditions) -> Self {
        let mut group_of: Vec<_> = (0..nodes).map(|place| place / group_size).collect();
        fastrand::Rng::with_seed(!conditions.seed).shuffle(&mut group_of);
        let spec = |group: &usize| {
            let labels = [(LABEL.into(), group.to_string())].into();
            Spec::with(Capacity { cores: 1, labels, ..Capacity::default() })
        };
        let mut world = World::new(conditions, group_of.iter().map(spec));
        world.join_all();
        Self { world, group_of, groups: nodes / group_size }
    }

    /// Has up to `most` nodes start a search at the same instant, and sees those to their end.
    pub(super) fn volley(&mut self, most: usize, tally: &mut Tally) {
        let mut open = self.draw_queries(most);
        tally.queries += open.len();
        let (began, sent) = (self.world.now(), self.messages());
        open.iter().for_each(|(node, query)| self.seek(*node, query));
        while !open.is_empty() {
            let waited = self.world.now() - began;
            open.retain(|(node, query)| {
                let is_hit = self.has_answer(*node, query);
                if is_hit {
                    tally.hits.push(waited);
                    // A match that an ant has just brought is yet to be confirmed, at a cost.
                    self.seek(*node, query);
                } else if waited < DEADLINE {
                    return true;
                }
                self.world
                    .call(*node, Purpose::Upkeep, |_, store, _| store.unset::<Searches>(query));
                false
            });
            self.world.run_for(POLL_INTERVAL);
        }
        // Walkers and confirmations that are still under way count too.
        let mut counted = None;
        while counted.replace(self.messages()) != Some(self.messages()) {
            self.world.run_for(ROUND);
        }
        tally.messages += self.messages() - sent;
    }

    /// Different nodes, each with a group other than its own while there is one. They seek
    /// different groups as far as there are enough.
    fn draw_queries(&mut self, most: usize) -> Vec<(usize, Query)> {
        let mut nodes = Vec::from_iter(0..self.group_of.len());
        self.world.random.shuffle(&mut nodes);
        let count = most.min(nodes.len().div_ceil(SEEKERS));
        let first = self.world.random.usize(..self.groups);
        let draw = |turn: usize| {
            let group = (first + turn) % self.groups;
            let outsider = nodes.iter().position(|&node| self.group_of[node] != group);
            let require = [(LABEL.into(), group.to_string())].into();
            let query = Query::Capable(Needs { require, ..Needs::default() });
            (nodes.swap_remove(outsider.unwrap_or(0)), query)
        };
        (0..count).map(draw).collect()
    }

    /// Leaves a request for the Nest, as the MaGate does.
    fn seek(&mut self, node: usize, query: &Query) {
        self.world.call(node, Purpose::Discovery, |_, store, _| {
            store.set::<Searches>(query.clone(), Search::default());
        });
    }

    /// Whether the node holds a matching site to be up, and is right.
    fn has_answer(&self, node: usize, query: &Query) -> bool {
        let Some((_, store)) = self.world.nodes[node].inside() else { return false };
        store.rows::<Sites>().any(|(&id, site)| {
            site.liveness == Liveness::Up
                && query.matches(&site.advert)
                && self.world.nodes[self.world.index_of(id)].inside().is_some()
        })
    }

    fn messages(&self) -> u64 {
        self.world.traffic[Purpose::Discovery]
    }
}
