//! The BlåtAnt ants, and the two rules by which a node rewires on what they show it.

use smartgrid_proto::HomeTag;
use smartgrid_proto::message::{Footprint, NestMessage, NestPayload};

use crate::Nest;
use crate::state::alpha::{Alpha, Graph};
use crate::state::directory::can_be_dialled;
use crate::state::links::{FULL_DEGREE, MIN_DEGREE};

/// The hops that an ant lives.
const LIFETIME: u8 = 25;

/// The rounds between a node's ants just after one of its links changed. Each ant doubles it.
const MIN_PERIOD: u32 = 16;
/// The most rounds between a node's ants.
const MAX_PERIOD: u32 = 256;

/// A node that wants a link makes one for only 1 in `CONNECT_ONE_IN` ants. A link reaches only as
/// far as its ant has come, so links must be made a few at a time, each building on earlier ones.
const CONNECT_ONE_IN: u32 = 12;

/// The rounds for which the alpha table trusts an entry.
const ALPHA_LIFETIME: u32 = 60;

/// A node's ants, and what ants have told it.
pub(crate) struct Colony {
    pub(crate) alpha: Alpha,
    /// The mean of the rounds between two ants.
    period: u32,
    /// The rounds until the next. A node sends none before its first link.
    countdown: u32,
}

impl Default for Colony {
    fn default() -> Self {
        Self { alpha: Alpha::default(), period: MIN_PERIOD, countdown: u32::MAX }
    }
}

impl Nest {
    /// A link has changed, so others may need to.
    pub(crate) fn speed_up_ants(&mut self) {
        self.colony.period = MIN_PERIOD;
        if self.colony.countdown >= MIN_PERIOD {
            self.colony.countdown = self.random.u32(..MIN_PERIOD);
        }
    }

    pub(crate) fn send_ant_if_due(&mut self) {
        let colony = &mut self.colony;
        if colony.countdown > 0 {
            colony.countdown -= 1;
            return;
        }
        colony.countdown = self.random.u32(colony.period / 2..colony.period * 3 / 2);
        colony.period = MAX_PERIOD.min(colony.period * 2);
        self.send_ant(Vec::new(), LIFETIME);
    }

    pub(crate) fn on_ant(&mut self, trail: Vec<Footprint>, hops: u8) {
        let (now, lifetime) = (self.now, self.rounds(ALPHA_LIFETIME));
        self.colony.alpha.expire(now, lifetime);
        for step in &trail {
            self.colony.alpha.note(step.advert.site().tag(), &step.links, now);
        }
        self.learn_adverts(trail.iter().map(|step| &step.advert));
        self.disconnect();
        self.connect(&trail);
        self.send_ant(trail, hops.min(LIFETIME));
    }

    /// An ant never returns to a site on its trail, so in a tiny community it dies young.
    fn send_ant(&mut self, mut trail: Vec<Footprint>, hops: u8) {
        let Some(hops) = hops.checked_sub(1) else { return };
        let visited: Vec<_> = trail.iter().map(|step| step.advert.site().tag()).collect();
        let Some(next) = self.links.depart(&mut self.random, |tag| visited.contains(&tag)) else {
            return;
        };
        if trail.len() == NestMessage::MAX_TRAIL {
            trail.remove(0);
        }
        trail.push(Footprint { advert: self.advert.clone(), links: self.links.tags() });
        self.send(next, NestPayload::Ant { trail, hops });
    }

    /// The connection rule: link to a site whose known distance is at least 2D − 1.
    fn connect(&mut self, trail: &[Footprint]) {
        // With a higher D, an ant that shows a far site is rare enough by itself.
        let one_in = if self.settings.d <= 4 { CONNECT_ONE_IN } else { 1 };
        if self.links.promised() >= FULL_DEGREE || self.random.u32(..one_in) > 0 {
            return;
        }
        let me = self.id.tag();
        let own = self.links.sites().map(|site| (me, site.tag()));
        let graph = Graph::new(self.foreign_edges().chain(own));
        let near = graph.around(me, 2 * usize::from(self.settings.d) - 2);
        let far = trail.iter().filter(|step| {
            near.distance(step.advert.site().tag()).is_none()
                && step.links.len() < NestMessage::MAX_LINKS
                && can_be_dialled(&step.advert)
                && self.directory.is_up(step.advert.site())
        });
        // The least linked, to even out the degrees; of those, the one furthest back.
        if let Some(step) = far.min_by_key(|step| step.links.len()) {
            self.ask_for_link(step.advert.site(), false);
        }
    }

    /// The disconnection rule: cut the link to j if another neighbour k has d(j, k) + 1 ≤ D
    /// without this node.
    ///
    /// Only sites with lower ids count as a way round. Any link on such a way is in its turn cut
    /// only for a way through still lower ids, so no number of simultaneous cuts splits the
    /// overlay, however old the alpha table.
    fn disconnect(&mut self) {
        let me = self.id.tag();
        let lower = || self.links.iter().filter(|(site, _)| site.tag() < me);
        if self.links.degree() <= MIN_DEGREE || lower().count() < 2 {
            return;
        }
        let graph = Graph::new(self.foreign_edges().filter(|&(a, b)| a < me && b < me));
        let redundant = lower().filter(|(_, link)| link.beyond.len() > MIN_DEGREE);
        let redundant = redundant.filter_map(|(j, link)| {
            // A cut that leaves either end wanting a link starts a new one, which is likely to
            // close another cycle of the longest kind. Sparing those lets the overlay settle.
            let is_spare = self.links.degree().min(link.beyond.len()) > FULL_DEGREE;
            let radius = usize::from(self.settings.d) - if is_spare { 1 } else { 2 };
            let near = graph.around(j.tag(), radius);
            let others = lower().filter(|&(k, _)| k != j);
            let detour = others.filter_map(|(k, _)| near.distance(k.tag())).min()?;
            Some((detour, std::cmp::Reverse(link.beyond.len()), j))
        });
        if let Some((.., site)) = redundant.min() {
            self.drop_link(site);
            self.send(site, NestPayload::Unlink);
        }
    }

    /// The known links between other sites.
    fn foreign_edges(&self) -> impl Iterator<Item = (HomeTag, HomeTag)> {
        let me = self.id.tag();
        let near = (self.links.iter())
            .flat_map(|(site, link)| link.beyond.iter().map(move |&other| (site.tag(), other)));
        near.chain(self.colony.alpha.edges()).filter(move |&(a, b)| a != me && b != me)
    }
}
