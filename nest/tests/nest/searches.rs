//! Things to seek.

use smartgrid_datastore::meet::{Liveness, Sites};
use smartgrid_proto::{Needs, Query};

use crate::world::World;

/// Deals the nodes into equal groups, by a label.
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
