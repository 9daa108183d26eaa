//! How links are made and lost: joining, refilling, bridging and leaving.

use smartgrid_datastore::Store;
use smartgrid_datastore::meet::{Claim, Claims};
use smartgrid_proto::message::NestPayload;
use smartgrid_proto::{Address, Advert, HomeTag, Signed, SiteId};

use crate::state::alpha::Graph;
use crate::state::directory::can_be_dialled;
use crate::state::links::{MAX_DEGREE, MIN_DEGREE};
use crate::{Effect, Nest};

/// How often an introduction is passed on in search of a node with room.
const INTRODUCTION_HOPS: u8 = 8;

/// The rounds for which messages from before a link may still arrive.
const GRACE: u32 = 2;

/// The fewest rounds between two bridges of one node. A healed partition gives cause for many at
/// once, and needs few.
const BRIDGE_PAUSE: u32 = 64;

impl Nest {
    pub(crate) fn dial_bootstrap(&mut self) {
        while let Some(address) = self.bootstrap.dial(self.links.degree() == 0, self.now) {
            self.effects.push_back(Effect::Dial(address));
        }
    }

    pub(crate) fn on_dialled(&mut self, address: &Address, site: SiteId) {
        let may_be_apart = self.bootstrap.answered(address, site);
        if site == self.id {
            return self.bootstrap.postpone(site, &mut self.random, self.now);
        }
        if may_be_apart || self.links.degree() == 0 {
            self.ask_for_sites(site);
            if self.links.promised() < MAX_DEGREE {
                self.ask_for_link(site, true);
            } else if self.is_stranger(site) {
                self.offer_neighbour(site);
            }
        } else {
            self.send_probe(site);
        }
    }

    /// In a small community each site tells its links to all, so a split is there to be seen.
    fn repair_split(&mut self) {
        let me = self.id.tag();
        let own = self.links.sites().map(|site| (me, site.tag()));
        let others = (self.directory.live())
            .flat_map(|(site, contact)| contact.links.iter().map(move |&tag| (site.tag(), tag)));
        let graph = Graph::new(own.chain(others));
        let ours = graph.around(me, usize::MAX);
        let apart = (self.directory.live()).filter(|(site, contact)| {
            !contact.links.is_empty() && ours.distance(site.tag()).is_none()
        });
        let apart: Vec<_> = apart.map(|(_, contact)| contact.advert().clone()).collect();
        if let Some(advert) = self.random.choice(&apart) {
            self.bridge(advert);
        }
    }

    pub(crate) fn bridge(&mut self, advert: &Signed<Advert>) {
        if self.is_recent(self.bridged, BRIDGE_PAUSE) {
            return;
        }
        self.bridged = Some(self.now);
        if self.links.promised() < MAX_DEGREE {
            self.ask_for_link(advert.site(), true);
        } else {
            self.pass_on(advert.clone(), INTRODUCTION_HOPS);
        }
    }

    pub(crate) fn ask_for_link(&mut self, site: SiteId, bridge: bool) {
        if self.is_stranger(site) && self.links.promised() < MAX_DEGREE {
            self.links.ask(site, self.now);
            self.send(site, NestPayload::Link { bridge });
        }
    }

    pub(crate) fn on_link(&mut self, asker: &Signed<Advert>, beyond: Vec<HomeTag>, bridge: bool) {
        let site = asker.site();
        if self.accept(site, beyond) {
            self.send(site, NestPayload::Linked);
        } else {
            self.send(site, NestPayload::Unlink);
            if bridge {
                self.pass_on(asker.clone(), INTRODUCTION_HOPS);
            }
        }
    }

    pub(crate) fn on_linked(&mut self, site: SiteId, beyond: Vec<HomeTag>) {
        if !self.accept(site, beyond) {
            self.send(site, NestPayload::Unlink);
        }
    }

    /// Links to a site, or finds a node nearby that has room to.
    pub(crate) fn introduce(&mut self, advert: Signed<Advert>, hops: u8) {
        if self.links.promised() < MAX_DEGREE {
            self.ask_for_link(advert.site(), false);
        } else if self.is_stranger(advert.site()) && hops > 0 {
            self.pass_on(advert, hops.min(INTRODUCTION_HOPS) - 1);
        }
    }

    fn pass_on(&mut self, site: Signed<Advert>, hops: u8) {
        if let Some(neighbour) = self.roomiest_neighbour() {
            self.send(neighbour, NestPayload::Introduce { site, hops });
        }
    }

    /// Those who join through this node may fill it before its own bootstrap peer answers. One of
    /// them must then make the link, or they would all stay an overlay of their own.
    fn offer_neighbour(&mut self, to: SiteId) {
        if let Some(contact) = self.roomiest_neighbour().and_then(|site| self.directory.get(site)) {
            let site = contact.advert().clone();
            self.send(to, NestPayload::Introduce { site, hops: INTRODUCTION_HOPS });
        }
    }

    fn roomiest_neighbour(&mut self) -> Option<SiteId> {
        // The random part settles ties.
        let links = self.links.iter();
        let (site, _) = links.min_by_key(|(_, link)| (link.beyond.len(), self.random.u8(..)))?;
        Some(site)
    }

    /// Repairs a link that only one end believes in, after a lost message or a restart.
    pub(crate) fn compare_links(
        &mut self,
        site: SiteId,
        theirs: &[HomeTag],
        payload: &NestPayload,
    ) {
        if self.directory.is_small()
            && let Some(contact) = self.directory.get_mut(site)
        {
            theirs.clone_into(&mut contact.links);
        }
        let is_claimed = theirs.contains(&self.id.tag());
        let (is_asked, grace) = (self.links.is_asked(site), self.rounds(GRACE));
        match (self.links.get_mut(site), payload) {
            (Some(link), _) if is_claimed => theirs.clone_into(&mut link.beyond),
            (_, NestPayload::Link { .. } | NestPayload::Linked | NestPayload::Leave { .. }) => {}
            (Some(link), _) if self.now - link.since >= grace => self.drop_link(site),
            (None, _) if is_claimed && is_asked => self.on_linked(site, theirs.to_vec()),
            (None, _) if is_claimed => self.send(site, NestPayload::Unlink),
            _ => {}
        }
    }

    /// Writes down whom a site says it is linked to, if it speaks often enough for that to stay true.
    pub(crate) fn note_claim(&self, store: &mut Store, site: SiteId, theirs: &[HomeTag]) {
        if !self.directory.is_small() && !self.links.contains(site) {
            store.unset::<Claims>(&site);
        } else if store.row::<Claims>(&site).is_none_or(|claim| claim.links != theirs) {
            store.set::<Claims>(site, Claim { links: theirs.to_vec(), since: self.now });
        }
    }

    pub(crate) fn maintain_links(&mut self, is_sweep: bool) {
        let (now, round) = (self.now, self.settings.round);
        self.links.give_up_requests(|asked| now - asked >= round);
        self.links.evaporate();
        self.refill();
        if self.links.degree() == 0 {
            self.bootstrap.dial_soon(now);
        } else if is_sweep && self.directory.is_small() {
            self.repair_split();
        }
    }

    /// Asks known sites for links while there are too few.
    pub(crate) fn refill(&mut self) {
        let missing = MIN_DEGREE.saturating_sub(self.links.promised());
        if missing == 0 {
            return;
        }
        let mut candidates = self.live_sites();
        candidates.retain(|&site| self.is_stranger(site));
        self.random.shuffle(&mut candidates);
        for site in candidates.into_iter().take(missing) {
            self.ask_for_link(site, false);
            // After a mass failure, this weeds the dead out of the candidates.
            self.probe(site);
        }
    }

    pub(crate) fn announce_leave(&mut self) {
        let advert = |site| Some(self.directory.get(site)?.advert().clone());
        let ring: Vec<_> = self.links.sites().filter_map(advert).collect();
        for (neighbour, next) in ring.iter().zip(ring.iter().cycle().skip(1)) {
            let successor = (next != neighbour).then(|| next.clone());
            self.send(neighbour.site(), NestPayload::Leave { successor });
        }
        let is_small = self.directory.is_small();
        for site in self.live_sites() {
            if !self.links.contains(site) && (is_small || self.watched.contains(&site)) {
                self.send(site, NestPayload::Leave { successor: None });
            }
        }
    }

    pub(crate) fn on_leave(&mut self, site: SiteId, successor: Option<Signed<Advert>>) {
        tracing::info!(peer = %site.tag(), "a site has left");
        self.mark_down(site);
        if let Some(successor) = successor.filter(|successor| can_be_dialled(successor)) {
            self.ask_for_link(successor.site(), true);
        }
    }

    /// Makes a link if there is room, and tells whether there now is one.
    fn accept(&mut self, site: SiteId, beyond: Vec<HomeTag>) -> bool {
        if let Some(link) = self.links.get_mut(site) {
            link.since = self.now;
            return true;
        }
        let has_room = self.links.is_asked(site) || self.links.promised() < MAX_DEGREE;
        if has_room {
            tracing::debug!(peer = %site.tag(), "linked");
            self.links.add(site, beyond, self.now);
            self.speed_up_ants();
        }
        has_room
    }

    pub(crate) fn drop_link(&mut self, site: SiteId) {
        if self.links.remove(site) {
            tracing::debug!(peer = %site.tag(), "unlinked");
            self.speed_up_ants();
        }
    }

    fn is_stranger(&self, site: SiteId) -> bool {
        site != self.id && !self.links.contains(site) && !self.links.is_asked(site)
    }
}
