//! This node's links in the overlay, and their pheromones.

use std::collections::BTreeMap;

use fastrand::Rng;
use smartgrid_datastore::Store;
use smartgrid_datastore::meet::Neighbours;
use smartgrid_proto::message::NestMessage;
use smartgrid_proto::{HomeTag, SiteId, Time};

/// A node with fewer links takes any that it can get.
pub(crate) const MIN_DEGREE: usize = 4;
/// A node with this degree starts no more by the connection rule.
pub(crate) const FULL_DEGREE: usize = 6;
/// A node with this degree refuses further links.
pub(crate) const MAX_DEGREE: usize = NestMessage::MAX_LINKS;

/// The share of a pheromone that outlasts a round.
const PERSISTENCE: f32 = 0.9;

/// A link to a neighbour.
///
/// The mark that arrivals leave on it needs no field: it takes a fixed time to evaporate, so the
/// monitor goes by when the neighbour was last heard.
pub(crate) struct Link {
    pub(crate) since: Time,
    /// The neighbour's own neighbours, as of its latest message.
    pub(crate) beyond: Vec<HomeTag>,
    /// The mark of the ants that left this way.
    pheromone: f32,
}

#[derive(Default)]
pub(crate) struct Links {
    links: BTreeMap<SiteId, Link>,
    /// The sites that were asked for a link, and when.
    asked: BTreeMap<SiteId, Time>,
    /// The rows of [`Neighbours`] that may be out of date.
    dirty: Vec<SiteId>,
}

impl Links {
    pub(crate) fn degree(&self) -> usize {
        self.links.len()
    }

    /// The degree, should every open request be granted.
    pub(crate) fn promised(&self) -> usize {
        self.links.len() + self.asked.len()
    }

    pub(crate) fn contains(&self, site: SiteId) -> bool {
        self.links.contains_key(&site)
    }

    pub(crate) fn is_asked(&self, site: SiteId) -> bool {
        self.asked.contains_key(&site)
    }

    pub(crate) fn get_mut(&mut self, site: SiteId) -> Option<&mut Link> {
        self.links.get_mut(&site)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (SiteId, &Link)> {
        self.links.iter().map(|(site, link)| (*site, link))
    }

    pub(crate) fn sites(&self) -> impl Iterator<Item = SiteId> + '_ {
        self.links.keys().copied()
    }

    pub(crate) fn tags(&self) -> Vec<HomeTag> {
        self.links.keys().map(SiteId::tag).collect()
    }

    pub(crate) fn ask(&mut self, site: SiteId, now: Time) {
        self.asked.insert(site, now);
    }

    pub(crate) fn give_up_requests(&mut self, is_overdue: impl Fn(Time) -> bool) {
        self.asked.retain(|_, asked| !is_overdue(*asked));
    }

    pub(crate) fn add(&mut self, site: SiteId, beyond: Vec<HomeTag>, now: Time) {
        self.asked.remove(&site);
        self.links.insert(site, Link { since: now, beyond, pheromone: 0.0 });
        self.dirty.push(site);
        assert!(self.promised() <= MAX_DEGREE, "a link is added only where there is room");
    }

    /// Drops a link or the request for one, and tells whether it was a link.
    pub(crate) fn remove(&mut self, site: SiteId) -> bool {
        self.asked.remove(&site);
        self.dirty.push(site);
        self.links.remove(&site).is_some()
    }

    /// Rewrites the rows of [`Neighbours`] that have changed.
    pub(crate) fn flush(&mut self, store: &mut Store) {
        for site in std::mem::take(&mut self.dirty) {
            if self.contains(site) {
                store.set::<Neighbours>(site, ());
            } else {
                store.unset::<Neighbours>(&site);
            }
        }
    }

    pub(crate) fn evaporate(&mut self) {
        self.links.values_mut().for_each(|link| link.pheromone *= PERSISTENCE);
    }

    /// Picks an ant's way out, by preference a weakly marked one, and marks it.
    pub(crate) fn depart(
        &mut self,
        random: &mut Rng,
        has_visited: impl Fn(HomeTag) -> bool,
    ) -> Option<SiteId> {
        let open = self.links.iter_mut().filter(|(site, _)| !has_visited(site.tag()));
        let (_, site, link) = open
            .map(|(site, link)| (link.pheromone + random.f32(), *site, link))
            .min_by(|a, b| a.0.total_cmp(&b.0))?;
        link.pheromone += 1.0;
        Some(site)
    }
}
