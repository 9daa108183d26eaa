//! The discovery ants: walkers that consult caches, and floods.

use smartgrid_proto::message::{Movement, NestMessage, NestPayload, Seeker};
use smartgrid_proto::{Advert, Query, Signed, SiteId};

use crate::Nest;
use crate::state::directory::can_be_dialled;

const WALK_HOPS: u8 = 32;
/// Room that none of so many caches knows of is soon taken, and a busy community has none at all.
const HOPS_FOR_ROOM: u8 = 6;
const FLOOD_HOPS: u8 = 5;

/// How many floods a node tells apart.
const FLOODS_REMEMBERED: usize = 64;

impl Nest {
    pub(super) fn send_walker(&mut self, query: &Query) {
        let hops = if matches!(query, Query::Free(_)) { HOPS_FOR_ROOM } else { WALK_HOPS };
        let seeker = self.seeker(query, Movement::Walk { visited: Vec::new() }, hops);
        self.forward(self.id, seeker);
    }

    pub(super) fn flood(&mut self, query: &Query) {
        let movement = Movement::Flood { id: self.random.u64(..) };
        self.forward(self.id, self.seeker(query, movement, FLOOD_HOPS));
    }

    fn seeker(&self, query: &Query, movement: Movement, hops: u8) -> Box<Seeker> {
        let known = self.directory.matching(query).map(|(site, _)| site.tag());
        Box::new(Seeker {
            origin: self.id,
            reply_to: self.advert.clone(),
            query: query.clone(),
            except: known.take(NestMessage::MAX_SITES).collect(),
            movement,
            hops,
        })
    }

    pub(crate) fn on_seeker(&mut self, from: SiteId, mut seeker: Box<Seeker>) {
        if seeker.origin == self.id || !self.is_new_seeker(&seeker.movement) {
            return;
        }
        if from == seeker.origin && !can_be_dialled(&seeker.reply_to) {
            seeker.reply_to = self.advert.clone();
        }
        let sites = self.finds(&seeker);
        if sites.is_empty() {
            self.forward(from, seeker);
        } else if seeker.reply_to.site() == self.id {
            self.on_found(seeker.origin, sites);
        } else {
            self.send(seeker.reply_to.site(), NestPayload::Found { origin: seeker.origin, sites });
        }
    }

    pub(crate) fn on_found(&mut self, origin: SiteId, sites: Vec<Signed<Advert>>) {
        if origin != self.id {
            if self.links.contains(origin) {
                self.send(origin, NestPayload::Found { origin, sites });
            }
            return;
        }
        for advert in sites {
            let site = advert.site();
            let known = self.directory.get(site);
            let is_confirmed = known
                .is_some_and(|known| known.is_up() && known.advert().version >= advert.version);
            if site == self.id || is_confirmed {
                continue;
            }
            if known.is_some() {
                // The site may have moved, and the network dials by the table.
                self.directory.insert(&advert, self.now);
            }
            // Only its answer makes it count as up.
            self.send_probe(site);
        }
    }

    fn is_new_seeker(&mut self, movement: &Movement) -> bool {
        let Movement::Flood { id } = movement else { return true };
        let floods = &mut self.discovery.floods;
        if floods.contains(id) {
            return false;
        }
        if floods.len() == FLOODS_REMEMBERED {
            floods.pop_front();
        }
        floods.push_back(*id);
        true
    }

    /// What this node can offer: itself, or else the freshest of its cache.
    fn finds(&self, seeker: &Seeker) -> Vec<Signed<Advert>> {
        let is_news = |site: SiteId| site != seeker.origin && !seeker.except.contains(&site.tag());
        if is_news(self.id) && seeker.query.matches(&self.advert) {
            return vec![self.advert.clone()];
        }
        if let Movement::Flood { .. } = seeker.movement {
            // The same site is in a great many caches.
            return Vec::new();
        }
        let mut hits: Vec<_> = (self.directory.matching(&seeker.query))
            .filter(|&(site, hit)| is_news(site) && can_be_dialled(hit.advert()))
            .map(|(_, hit)| hit)
            .collect();
        hits.sort_by_key(|hit| std::cmp::Reverse(hit.seen));
        hits.into_iter().take(NestMessage::MAX_FOUND).map(|hit| hit.advert().clone()).collect()
    }

    fn forward(&mut self, from: SiteId, mut seeker: Box<Seeker>) {
        let Some(hops) = seeker.hops.checked_sub(1) else { return };
        match &mut seeker.movement {
            Movement::Walk { visited } => {
                visited.push(self.id.tag());
                if visited.len() <= usize::from(WALK_HOPS)
                    && let Some(next) =
                        self.links.depart(&mut self.random, |tag| visited.contains(&tag))
                {
                    seeker.hops = hops;
                    self.send(next, NestPayload::Seek(seeker));
                }
            }
            Movement::Flood { .. } => {
                seeker.hops = hops.min(FLOOD_HOPS - 1);
                for next in self.links.sites().filter(|&site| site != from).collect::<Vec<_>>() {
                    self.send(next, NestPayload::Seek(seeker.clone()));
                }
            }
        }
    }
}
