//! The peers that a node remembers on disk, to rejoin through.

use std::collections::BTreeMap;

use smartgrid_datastore::{Result, Store, table};
use smartgrid_proto::{Advert, Signed, SiteId};

use super::directory::{Directory, can_be_dialled};

const CAPACITY: usize = 32;

table! {
    PeerTable: SiteId => Signed<Advert>, in Peers;
}

pub(crate) struct Peers {
    adverts: BTreeMap<SiteId, Signed<Advert>>,
    /// The rows on disk that are out of date.
    dirty: Vec<SiteId>,
}

impl Peers {
    pub(crate) fn load(store: &Store) -> Result<Self> {
        let adverts = store.scan::<PeerTable>(.., CAPACITY)?.into_iter().collect();
        Ok(Self { adverts, dirty: Vec::new() })
    }

    pub(crate) fn contains(&self, site: SiteId) -> bool {
        self.adverts.contains_key(&site)
    }

    pub(crate) fn sites(&self) -> impl Iterator<Item = SiteId> + '_ {
        self.adverts.keys().copied()
    }

    pub(crate) fn adverts(&self) -> impl Iterator<Item = &Signed<Advert>> {
        self.adverts.values()
    }

    /// Remembers a site if there is room, or where a remembered one has moved to. A change of
    /// load is not worth a write.
    pub(crate) fn note(&mut self, advert: &Signed<Advert>) {
        let is_news = match self.adverts.get(&advert.site()) {
            Some(old) => old.addresses != advert.addresses || old.relays != advert.relays,
            None => self.adverts.len() < CAPACITY && can_be_dialled(advert),
        };
        if is_news {
            self.adverts.insert(advert.site(), advert.clone());
            self.dirty.push(advert.site());
        }
    }

    /// Remembers a site in place of another if need be. Live peers lead back to the community
    /// after a restart, and dead ones across a partition, so whichever are more give way.
    pub(crate) fn force_insert(&mut self, advert: &Signed<Advert>, directory: &Directory) {
        if self.adverts.len() >= CAPACITY && !self.contains(advert.site()) && can_be_dialled(advert)
        {
            let (up, down): (Vec<SiteId>, _) =
                self.adverts.keys().partition(|&&site| directory.is_up(site));
            let more = if up.len() > down.len() { up } else { down };
            let seen = |site: &SiteId| directory.get(*site).map(|contact| contact.seen);
            if let Some(oldest) = more.into_iter().min_by_key(seen) {
                self.forget(oldest);
            }
        }
        self.note(advert);
    }

    /// Whether over half of the table is down, so that a restart might find none alive.
    pub(crate) fn is_mostly_down(&self, directory: &Directory) -> bool {
        self.adverts.keys().filter(|&&site| !directory.is_up(site)).count() > CAPACITY / 2
    }

    pub(crate) fn forget(&mut self, site: SiteId) {
        if self.adverts.remove(&site).is_some() {
            self.dirty.push(site);
        }
    }

    pub(crate) fn flush(&mut self, store: &mut Store) {
        for site in std::mem::take(&mut self.dirty) {
            match self.adverts.get(&site) {
                Some(advert) => store.put::<PeerTable>(&site, advert),
                None => store.delete::<PeerTable>(&site),
            }
        }
    }
}
