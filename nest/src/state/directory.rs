//! The known sites: the advert cache, which the MaGate sees as [`Sites`].

use std::collections::BTreeMap;

use smartgrid_datastore::Store;
use smartgrid_datastore::meet::{Claims, Liveness, SMALL_COMMUNITY, Site, Sites};
use smartgrid_proto::{Advert, HomeTag, Query, Signed, SiteId, Time};

/// Whether a site can be reached without a connection that it opened.
pub(crate) fn can_be_dialled(advert: &Advert) -> bool {
    !advert.addresses.is_empty() || !advert.relays.is_empty()
}

/// One known site.
pub(crate) struct Contact {
    advert: Signed<Advert>,
    liveness: Liveness,
    /// When it was last known to be alive or, if it is down, when it went down.
    pub(crate) seen: Time,
    /// When it last came up, restarted, lost its connection or left a probe unanswered.
    pub(crate) steady_since: Time,
    /// When it last sent a message here.
    pub(crate) heard: Option<Time>,
    /// When it was last probed in doubt: while down, after silence, or after a failure.
    pub(crate) last_probe: Option<Time>,
    /// Its neighbours as of its latest message. Kept up only in a small community.
    pub(crate) links: Vec<HomeTag>,
}

impl Contact {
    pub(crate) fn advert(&self) -> &Signed<Advert> {
        &self.advert
    }

    pub(crate) fn is_up(&self) -> bool {
        self.liveness == Liveness::Up
    }
}

#[derive(Default)]
pub(crate) struct Directory {
    contacts: BTreeMap<SiteId, Contact>,
    up: usize,
    /// Whether a site has been added, or one may have been unpinned, since the last eviction.
    may_shrink: bool,
    /// The rows of [`Sites`] that may be out of date.
    dirty: Vec<SiteId>,
}

impl Directory {
    pub(crate) fn get(&self, site: SiteId) -> Option<&Contact> {
        self.contacts.get(&site)
    }

    pub(crate) fn get_mut(&mut self, site: SiteId) -> Option<&mut Contact> {
        self.contacts.get_mut(&site)
    }

    pub(crate) fn is_up(&self, site: SiteId) -> bool {
        self.get(site).is_some_and(Contact::is_up)
    }

    /// In a small community, every node keeps in touch with every other.
    pub(crate) fn is_small(&self) -> bool {
        self.up <= SMALL_COMMUNITY
    }

    pub(crate) fn all_up(&self) -> bool {
        self.up == self.contacts.len()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (SiteId, &Contact)> {
        self.contacts.iter().map(|(site, contact)| (*site, contact))
    }

    pub(crate) fn live(&self) -> impl Iterator<Item = (SiteId, &Contact)> {
        self.iter().filter(|(_, contact)| contact.is_up())
    }

    pub(crate) fn matching(&self, query: &Query) -> impl Iterator<Item = (SiteId, &Contact)> {
        self.live().filter(move |(site, contact)| match query {
            // Spares a look at each advert.
            Query::Site(tag) => site.tag() == *tag,
            _ => query.matches(&contact.advert),
        })
    }

    /// Stores an advert unless a newer one is known. A site that was unknown starts out down.
    pub(crate) fn insert(&mut self, advert: &Signed<Advert>, now: Time) -> &mut Contact {
        let site = advert.site();
        let contact = self.contacts.entry(site).or_insert_with(|| {
            self.dirty.push(site);
            self.may_shrink = true;
            Contact {
                advert: advert.clone(),
                liveness: Liveness::Down,
                seen: now,
                steady_since: now,
                heard: None,
                last_probe: None,
                links: Vec::new(),
            }
        });
        if advert.version > contact.advert.version {
            if advert.version.boot > contact.advert.version.boot {
                contact.steady_since = now;
            }
            contact.advert = advert.clone();
            self.dirty.push(site);
        }
        contact
    }

    /// Records whether a known site is alive, as of now.
    pub(crate) fn mark(&mut self, site: SiteId, liveness: Liveness, now: Time) {
        let Some(contact) = self.contacts.get_mut(&site) else { return };
        contact.seen = now;
        if std::mem::replace(&mut contact.liveness, liveness) != liveness {
            contact.steady_since = now;
            self.up = if contact.is_up() { self.up + 1 } else { self.up - 1 };
            self.dirty.push(site);
        }
    }

    pub(crate) fn remove(&mut self, site: SiteId) {
        if let Some(contact) = self.contacts.remove(&site) {
            self.up -= usize::from(contact.is_up());
            self.dirty.push(site);
        }
    }

    /// Notes that sites which were pinned may no longer be.
    pub(crate) fn allow_eviction(&mut self) {
        self.may_shrink = true;
    }

    /// Whether an eviction is worth its cost. Pinned sites can keep the table large for days.
    pub(crate) fn is_overfull(&self, capacity: usize) -> bool {
        self.may_shrink && self.contacts.len() > capacity
    }

    /// Shrinks to `capacity`, dropping the sites not seen for longest. Pinned sites stay, and
    /// exceed the capacity rather than leave the others less than half of it.
    pub(crate) fn evict(&mut self, capacity: usize, mut pinned: Vec<SiteId>) {
        self.may_shrink = false;
        // It is a few sorted runs, which a stable sort merely merges.
        pinned.sort();
        // Both are in order, so one pass tells them apart.
        let mut pinned = pinned.iter().peekable();
        let mut unpinned = Vec::with_capacity(self.contacts.len());
        for (site, contact) in self.iter() {
            while pinned.next_if(|&&pin| pin < site).is_some() {}
            if pinned.next_if_eq(&&site).is_none() {
                unpinned.push((contact.seen, site));
            }
        }
        let excess = self.contacts.len().saturating_sub(capacity);
        let excess = excess.min(unpinned.len().saturating_sub(capacity / 2));
        if excess > 0 {
            unpinned.select_nth_unstable_by_key(excess, |(seen, _)| *seen);
            unpinned[..excess].iter().for_each(|(_, site)| self.remove(*site));
        }
    }

    /// Rewrites the rows of [`Sites`] that have changed.
    pub(crate) fn flush(&mut self, store: &mut Store) {
        for site in std::mem::take(&mut self.dirty) {
            let Some(Contact { advert, liveness, .. }) = self.contacts.get(&site) else {
                store.unset::<Sites>(&site);
                store.unset::<Claims>(&site);
                continue;
            };
            let row = Site { advert: advert.clone(), liveness: *liveness };
            if store.row::<Sites>(&site) != Some(&row) {
                store.set::<Sites>(site, row);
            }
        }
    }
}
