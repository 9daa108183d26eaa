//! A network that keeps the promises of the real one and no more: a site is reached only over an
//! open connection or at the address in a known advert, and messages overtake each other.

use smartgrid_golden::mutated;
use smartgrid_nest::{Effect, Event};
use smartgrid_proto::message::{Movement, NestMessage, NestPayload};
use smartgrid_proto::{Advert, Signed};

use super::{Happening, World};

impl World {
    pub(super) fn perform(&mut self, node: usize, effect: Effect, cause: Option<&Event>) {
        match effect {
            Effect::Send { to, message } => self.send(node, self.by_id[&to], message, cause),
            Effect::Dial(address) => {
                self.traffic.dials += 1;
                if let Some(&peer) = self.by_address.get(&address)
                    && self.connect(node, peer)
                {
                    self.deliver(node, Event::Dialled { address, site: self.nodes[peer].id });
                }
            }
            Effect::Hangup(site) => self.hang_up(node, self.by_id[&site]),
        }
    }

    fn send(&mut self, node: usize, to: usize, message: NestMessage, cause: Option<&Event>) {
        assert!(node != to && message.is_bounded());
        self.count(node, to, &message);
        let id = self.nodes[to].id;
        if !self.process(node).connections.contains(&to) {
            let carried = match cause {
                Some(Event::Message { message, .. }) => message.adverts(),
                _ => Vec::new(),
            };
            let known = carried.into_iter().chain(self.row(node, to).map(|row| &row.advert));
            let advert = known.filter(|advert| advert.site() == id).max_by_key(|it| it.version);
            let addresses = advert.iter().flat_map(|advert| &advert.addresses);
            if !addresses.filter_map(|at| self.by_address.get(at)).any(|&peer| peer == to) {
                return self.deliver(node, Event::Disconnected(id));
            }
        }
        if self.connect(node, to) && self.random.f64() >= self.loss {
            let message = if self.liar == Some(node) { self.lie(node, message) } else { message };
            let event = Event::Message { from: self.nodes[node].id, message };
            if self.random.f64() < self.loss {
                self.deliver(to, event.clone());
            }
            self.deliver(to, event);
        }
    }

    /// The network lets through only genuine adverts, so the liar can change none but its own.
    fn lie(&mut self, node: usize, message: NestMessage) -> NestMessage {
        let mut lie = mutated(&mut self.random, &message);
        if self.random.u8(..4) == 0 {
            let Advert { credentials, .. } = self.nodes[node].advert.clone();
            let advert = Advert { credentials, ..mutated(&mut self.random, &*message.sender) };
            lie.sender = self.nodes[node].key.sign(advert);
        }
        let is_genuine =
            |it: &&Signed<Advert>| message.adverts().contains(it) || it.is_signed_by(it.site().0);
        if self.random.bool() && lie.adverts().iter().all(is_genuine) { lie } else { message }
    }

    fn count(&mut self, node: usize, to: usize, message: &NestMessage) {
        self.traffic.messages += 1;
        match &message.payload {
            NestPayload::Ant { .. } => self.traffic.ants += 1,
            NestPayload::Seek(seeker) => {
                self.traffic.seeking += 1;
                self.traffic.flooding +=
                    u64::from(matches!(seeker.movement, Movement::Flood { .. }));
            }
            NestPayload::Found { .. } => self.traffic.seeking += 1,
            NestPayload::Probe { .. }
                if self.traced == Some(node) && !self.neighbours(node).contains(&to) =>
            {
                self.traffic.confirming += 2;
            }
            _ => {}
        }
    }

    fn connect(&mut self, a: usize, b: usize) -> bool {
        let is_open = self.nodes[b].process.is_some() && self.nodes[a].side == self.nodes[b].side;
        if is_open && self.process(a).connections.insert(b) {
            self.process(b).connections.insert(a);
        }
        is_open
    }

    pub(super) fn hang_up(&mut self, node: usize, peer: usize) {
        self.process(node).connections.remove(&peer);
        let is_told = self.nodes[node].side == self.nodes[peer].side;
        if let Some(process) = &mut self.nodes[peer].process
            && process.connections.remove(&node)
            && is_told
        {
            self.deliver(peer, Event::Disconnected(self.nodes[node].id));
        }
    }

    fn deliver(&mut self, node: usize, event: Event) {
        let due = self.now + self.random.u64(self.latency.clone());
        self.agenda.entry(due).or_default().push((node, Happening::Event(event)));
    }
}
