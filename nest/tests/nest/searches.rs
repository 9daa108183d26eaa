//! Things to seek, and what seeking them costs.

use smartgrid_datastore::meet::{Liveness, Search, Searches, Sites};
use smartgrid_proto::{Needs, Query};

use crate::world::{Traffic, World};

/// Deals the nodes into so many groups, by a label.
pub(crate) fn label(world: &mut World, one_in: usize) {
    for (index, node) in world.nodes.iter_mut().enumerate() {
        node.advert.capacity.labels.insert(format!("of-{one_in}"), (index % one_in).to_string());
    }
}

pub(crate) fn labelled(one_in: usize, group: usize) -> Query {
    let require = [(format!("of-{one_in}"), group.to_string())].into();
    Query::Capable(Needs { require, ..Needs::default() })
}

pub(crate) fn has_answer(world: &World, node: usize, query: &Query) -> bool {
    (world.store(node).rows::<Sites>())
        .any(|(_, site)| site.liveness == Liveness::Up && query.matches(&site.advert))
}

/// Searches for random groups from random nodes.
/// Returns the seconds that each hit took, and the mean of messages.
pub(crate) fn search(world: &mut World, one_in: usize, count: usize) -> (Vec<f64>, f64) {
    let mut times = Vec::new();
    let mut messages = 0;
    for _ in 0..count {
        // Asking for the same sites each time would spread them over the caches.
        let query = &labelled(one_in, world.random.usize(..one_in));
        let seekers = world.running().filter(|&node| !query.matches(&world.nodes[node].advert));
        let seekers: Vec<_> = seekers.collect();
        let node = seekers[world.random.usize(..seekers.len())];
        (world.traced, world.traffic) = (Some(node), Traffic::default());
        world.write(node, |store| store.set::<Searches>(query.clone(), Search::default()));
        times.extend(world.time(20.0, |world| has_answer(world, node, query)));
        world.write(node, |store| store.unset::<Searches>(query));
        // Walkers that are still under way count too.
        let mut counted = None;
        while counted.replace(world.traffic.seeking) != Some(world.traffic.seeking) {
            world.run(0.2);
        }
        messages += world.traffic.seeking + world.traffic.confirming;
    }
    times.sort_by(f64::total_cmp);
    (times, messages as f64 / count as f64)
}
