//! Noticing twins: two nodes that run at once as one site, as after a machine has been cloned.
//!
//! A restart also gives a site a new boot count or new addresses, but then the old node is silent.

use smartgrid_datastore::Store;
use smartgrid_datastore::meet::Twins;
use smartgrid_proto::message::NestPayload;
use smartgrid_proto::{Advert, Signed, Time};

use crate::Nest;

/// The rounds for which the messages of a node that has stopped may still arrive.
const LATE: u32 = 10;
/// The rounds of silence after which one of the two counts as stopped.
const SILENT: u32 = 120;

/// Two nodes that have spoken as one site.
pub(crate) struct Pair {
    adverts: [Signed<Advert>; 2],
    /// When the second appeared, and when each last spoke.
    since: Time,
    heard: [Time; 2],
}

fn is_same_node(one: &Advert, other: &Advert) -> bool {
    (one.version.boot, &one.addresses) == (other.version.boot, &other.addresses)
}

impl Nest {
    /// Notes which node a site's message comes from.
    pub(crate) fn note_node(&mut self, store: &mut Store, sender: &Signed<Advert>) {
        let (site, late) = (sender.site(), self.rounds(LATE));
        if let Some(pair) = self.pairs.get_mut(&site)
            && let Some(which) = pair.adverts.iter().position(|it| is_same_node(it, sender))
        {
            pair.heard[which] = self.now;
            if pair.heard.iter().all(|&heard| heard - pair.since > late) {
                name_twins(store, &pair.adverts);
            }
        } else if let Some(known) = self.directory.get(site)
            && !is_same_node(known.advert(), sender)
        {
            self.note_pair([known.advert().clone(), sender.clone()]);
        }
    }

    /// No member sends a site its own adverts as news, unless it has a twin.
    pub(crate) fn note_own_twin(&mut self, store: &mut Store, news: &[Signed<Advert>]) {
        let is_twin =
            |it: &&Signed<Advert>| it.site() == self.id && !is_same_node(it, &self.advert);
        if let Some(twin) = news.iter().find(is_twin) {
            let adverts = [self.advert.clone(), twin.clone()];
            name_twins(store, &adverts);
            self.note_pair(adverts);
        }
    }

    fn note_pair(&mut self, adverts: [Signed<Advert>; 2]) {
        let (site, now) = (adverts[0].site(), self.now);
        self.pairs.insert(site, Pair { adverts, since: now, heard: [now; 2] });
    }

    /// Forgets the pairs of which one has stopped, and tells the twins among the others.
    pub(crate) fn review_twins(&mut self, store: &mut Store) {
        for (site, pair) in std::mem::take(&mut self.pairs) {
            if !self.is_recent(pair.heard.into_iter().min(), SILENT) {
                store.unset::<Twins>(&site);
                continue;
            }
            if store.row::<Twins>(&site).is_some() && self.directory.get(site).is_some() {
                self.send(site, NestPayload::News { sites: pair.adverts.to_vec(), knows: None });
            }
            self.pairs.insert(site, pair);
        }
    }
}

fn name_twins(store: &mut Store, adverts: &[Signed<Advert>; 2]) {
    let (site, name) = (adverts[0].site(), adverts[0].name());
    if store.row::<Twins>(&site).is_none() {
        let [one, other] = adverts.each_ref().map(|advert| advert.location());
        tracing::error!(peer = %site.tag(), %name, one, other, "a site runs in two places at once");
        store.set::<Twins>(site, adverts.clone());
    }
}
