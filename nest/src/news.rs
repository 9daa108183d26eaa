//! How adverts spread: this site's own, and what it hears of others.
//!
//! In a small community, two nodes that meet tell each other whom they know, and each greets the
//! sites that are new to it. That goes on until everyone has met everyone.

use smartgrid_datastore::Store;
use smartgrid_datastore::meet::{Hints, Liveness, SMALL_COMMUNITY};
use smartgrid_proto::message::{NestMessage, NestPayload};
use smartgrid_proto::{Advert, Capacity, HomeTag, Signed, SiteId, Time};

use crate::Nest;
use crate::state::directory::can_be_dialled;

// One answer must be able to show a newcomer that the community is large.
const _: () = assert!(NestMessage::MAX_SITES > SMALL_COMMUNITY);

/// The fewest rounds between two probes of a down site that others say is alive.
const HEARSAY_PAUSE: u32 = 4;

/// Paces this site's advert on its way to those who are not neighbours.
#[derive(Default)]
pub(crate) struct Broadcast {
    is_pending: bool,
    not_before: Time,
}

impl Broadcast {
    pub(crate) fn next_due(&self) -> Option<Time> {
        self.is_pending.then_some(self.not_before)
    }
}

fn news(sites: Vec<Signed<Advert>>) -> NestPayload {
    NestPayload::News { sites, knows: None }
}

impl Nest {
    /// Takes on a changed advert, and tells the neighbours. In a large community, only room at a
    /// site that had none is news worth a message. Any other change of load rides on the next.
    pub(crate) fn publish(&mut self, advert: &Signed<Advert>) {
        let old = std::mem::replace(&mut self.advert, advert.clone());
        let is_news = (old.load.free_cores == 0 && advert.load.free_cores > 0)
            || (&advert.addresses, &advert.relays) != (&old.addresses, &old.relays)
            || advert.capacity != Capacity { saved: advert.capacity.saved, ..old.capacity.clone() };
        if old != *advert && (self.directory.is_small() || is_news) {
            self.broadcast.is_pending = true;
            for site in self.links.sites().collect::<Vec<_>>() {
                self.send(site, news(Vec::new()));
            }
        }
    }

    /// Tells the rest of a small community, at most twice a round. A large one has it from ants.
    pub(crate) fn broadcast_advert(&mut self) {
        if self.broadcast.next_due().is_none_or(|due| due > self.now) {
            return;
        }
        self.broadcast =
            Broadcast { is_pending: false, not_before: self.now + self.settings.round / 2 };
        if self.directory.is_small() {
            for site in self.live_sites() {
                if !self.links.contains(site) {
                    self.send(site, news(Vec::new()));
                }
            }
        }
    }

    pub(crate) fn send_probe(&mut self, site: SiteId) {
        let knows = self.directory.is_small().then(|| self.known_tags());
        self.send(site, NestPayload::Probe { knows });
    }

    /// Probes a site, and asks whom it knows, whatever the size of the community.
    pub(crate) fn ask_for_sites(&mut self, site: SiteId) {
        self.send(site, NestPayload::Probe { knows: Some(self.known_tags()) });
    }

    pub(crate) fn on_probe(&mut self, from: SiteId, knows: Option<Vec<HomeTag>>) {
        let Some(mut theirs) = knows else { return self.send(from, news(Vec::new())) };
        let sites = self.live_except(from, &mut theirs);
        let knows = self.directory.is_small().then(|| self.known_tags()).filter(|ours| {
            theirs.iter().any(|tag| *tag != self.id.tag() && ours.binary_search(tag).is_err())
        });
        self.send(from, NestPayload::News { sites, knows });
    }

    pub(crate) fn on_news(
        &mut self,
        from: SiteId,
        sites: &[Signed<Advert>],
        knows: Option<Vec<HomeTag>>,
    ) {
        self.bootstrap.postpone(from, &mut self.random, self.now);
        if let Some(mut theirs) = knows {
            let sites = self.live_except(from, &mut theirs);
            if !sites.is_empty() {
                self.send(from, news(sites));
            }
        }
        self.learn_adverts(sites);
    }

    /// Takes in adverts of sites that somebody else holds to be alive.
    pub(crate) fn learn_adverts<'a>(
        &mut self,
        adverts: impl IntoIterator<Item = &'a Signed<Advert>>,
    ) {
        let mut strangers = Vec::new();
        for advert in adverts {
            let site = advert.site();
            if site == self.id {
                continue;
            }
            let old = self.directory.get(site);
            let before = old.map(|old| (old.is_up(), old.advert().version.boot, old.last_probe));
            let contact = self.directory.insert(advert, self.now);
            match before {
                Some((true, ..)) => contact.seen = self.now,
                // It is of no use until it calls.
                _ if !can_be_dialled(advert) => {}
                Some((false, boot, last_probe)) => {
                    if advert.version.boot > boot || !self.is_recent(last_probe, HEARSAY_PAUSE) {
                        self.probe_once(site);
                    }
                }
                None => {
                    self.directory.mark(site, Liveness::Up, self.now);
                    self.peers.note(advert);
                    strangers.push(site);
                }
            }
        }
        if !strangers.is_empty() {
            self.refill();
        }
        if self.directory.is_small() {
            strangers.into_iter().for_each(|site| self.probe(site));
        }
    }

    /// A newcomer greets everyone, but cannot reach those who are hidden: they must greet it.
    pub(crate) fn tell_those_who_dial_out(&mut self, newcomer: &Signed<Advert>) {
        if !self.directory.is_small() {
            return;
        }
        let hidden = self.links.sites().filter(|&site| {
            site != newcomer.site()
                && self.directory.get(site).is_some_and(|other| other.advert().is_hidden())
        });
        for site in hidden.collect::<Vec<_>>() {
            self.send(site, news(vec![newcomer.clone()]));
        }
    }

    pub(crate) fn take_hints(&mut self, store: &mut Store) {
        let hints: Vec<_> = store.rows::<Hints>().map(|(key, hint)| (*key, hint.clone())).collect();
        for (key, advert) in hints {
            store.unset::<Hints>(&key);
            let site = advert.site();
            if site == self.id {
                continue;
            }
            let contact = self.directory.insert(&advert, self.now);
            let (is_up, heard, last_probe) = (contact.is_up(), contact.heard, contact.last_probe);
            if is_up && !self.is_recent(heard, 1) {
                self.probe(site);
            } else if !is_up && !self.is_recent(last_probe, 1) {
                self.probe_once(site);
            }
        }
    }

    pub(crate) fn live_sites(&self) -> Vec<SiteId> {
        self.directory.live().map(|(site, _)| site).collect()
    }

    /// The sites of which hearsay would change nothing, in order.
    fn known_tags(&self) -> Vec<HomeTag> {
        (self.directory.iter())
            .filter(|(_, contact)| contact.is_up() || !can_be_dialled(contact.advert()))
            .map(|(site, _)| site.tag())
            .take(NestMessage::MAX_SITES)
            .collect()
    }

    /// As many live sites as fit a message, among those that the asker does not know.
    fn live_except(&mut self, asker: SiteId, known: &mut [HomeTag]) -> Vec<Signed<Advert>> {
        known.sort_unstable();
        let mut sites: Vec<_> = (self.directory.live())
            .filter(|(site, _)| *site != asker && known.binary_search(&site.tag()).is_err())
            .map(|(_, contact)| contact.advert().clone())
            .collect();
        self.random.shuffle(&mut sites);
        sites.truncate(NestMessage::MAX_SITES);
        sites
    }
}
