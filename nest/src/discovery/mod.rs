//! Finding sites: the searches of this node, and the ants that carry anyone's.

mod searches;
mod seekers;

use std::collections::{BTreeMap, VecDeque};

use smartgrid_proto::{Query, SiteId, Time};

use crate::state::directory::Directory;
use searches::SearchProgress;

/// How many sites that answer one search are safe from eviction.
const KEPT: usize = 8;

#[derive(Default)]
pub(crate) struct Discovery {
    searches: BTreeMap<Query, SearchProgress>,
    /// The walkers that this node has sent in this round.
    pub(crate) walkers: usize,
    /// When this node last started a flood.
    flooded: Option<Time>,
    /// The latest floods to have come by, oldest first.
    floods: VecDeque<u64>,
}

impl Discovery {
    /// The sites to keep for the sake of the searches: those last heard from in person.
    pub(crate) fn answers(&self, directory: &Directory) -> impl Iterator<Item = SiteId> {
        self.searches.keys().flat_map(|query| {
            let mut sites: Vec<_> =
                directory.matching(query).map(|(site, contact)| (contact.heard, site)).collect();
            sites.sort_unstable();
            sites.into_iter().rev().take(KEPT).map(|(_, site)| site)
        })
    }
}
