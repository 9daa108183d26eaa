//! Noticing twins: two nodes that run at once as one site, as after a machine has been cloned.
//!
//! A restart also gives a site a new boot count or new addresses, but then the old node is silent.
//! Either way the site is sent both adverts, and its MaGate decides what follows from them.

use smartgrid_datastore::Store;
use smartgrid_datastore::meet::{OwnNews, Twins};
use smartgrid_proto::message::NestPayload;
use smartgrid_proto::{Advert, Signed, Time};

use crate::Nest;

/// The rounds for which the messages of a node that has stopped may still arrive.
const LATE: u32 = 10;
/// The rounds in which a site that has restarted is sent its last advert from before.
const REMINDERS: u32 = 3;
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
    one.node() == other.node()
}

impl Nest {
    /// Notes which node a site's message comes from.
    pub(crate) fn note_node(&mut self, store: &mut Store, sender: &Signed<Advert>) {
        let (site, late) = (sender.site(), self.rounds(LATE));
        if let Some(pair) = self.pairs.get_mut(&site)
            && let Some(which) = pair.adverts.iter().position(|it| is_same_node(it, sender))
        {
            pair.heard[which] = self.now;
            if sender.version > pair.adverts[which].version {
                pair.adverts[which] = sender.clone();
            }
            if pair.heard.iter().all(|&heard| heard - pair.since > late) {
                name_twins(store, &pair.adverts);
            }
        } else if let Some(known) = self.directory.get(site)
            // An advert that only comes from the disk may have been migrated, which voids its signature.
            && known.heard.is_some()
            && !is_same_node(known.advert(), sender)
        {
            let adverts = [known.advert().clone(), sender.clone()];
            self.pairs.insert(site, Pair { adverts, since: self.now, heard: [self.now; 2] });
        }
    }

    /// Hands the MaGate those of this site's adverts that are not this node's.
    pub(crate) fn note_own_news(&self, store: &mut Store, news: &[Signed<Advert>]) {
        for advert in news.iter().filter(|it| it.site() == self.id) {
            if !is_same_node(advert, &self.advert) {
                store.set::<OwnNews>(advert.version, advert.clone());
            }
        }
    }

    /// Forgets the pairs of which one has stopped, and tells those that are new or twins.
    pub(crate) fn review_twins(&mut self, store: &mut Store) {
        for (site, pair) in std::mem::take(&mut self.pairs) {
            if !self.is_recent(pair.heard.into_iter().min(), SILENT) {
                store.unset::<Twins>(&site);
                continue;
            }
            let is_due =
                self.is_recent(Some(pair.since), REMINDERS) || store.row::<Twins>(&site).is_some();
            if is_due && self.directory.get(site).is_some() {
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
