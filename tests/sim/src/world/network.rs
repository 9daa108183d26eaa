//! The stand-in for the network. As over TCP, one node's messages to another keep their order
//! unless a hazard holds one up, and a connection takes time to make.

use std::ops::Index;
use std::time::Duration;

use smartgrid_magate as magate;
use smartgrid_nest as nest;
use smartgrid_proto::message::{MaGateMessage, Message, NestPayload};
use smartgrid_proto::{Address, SiteId};

use super::{Fact, Fault, InjectedBug, World, WorldEvent};

/// TCP, noise and the hello: three round trips.
const HANDSHAKE_LEGS: u32 = 6;
/// The idle time after which the real network closes a connection.
const IDLE_TIMEOUT: Duration = Duration::from_secs(300);
/// A late or repeated message is held up for at most one of these, in milliseconds. The longest
/// outlasts a home's wait for a grant to be confirmed.
const HOLDUPS: [u64; 3] = [300, 3000, 30_000];

/// Why a message is sent. An answer has the purpose of what it answers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// Between MaGates, and whatever they make a Nest send other than the next two.
    Scheduling,
    /// Discovery ants, their finds, and the probes that confirm a find.
    Discovery,
    /// A changed advert.
    Advert,
    /// All that a Nest sends of its own accord.
    Upkeep,
    /// Scripted ants, and the messages about them.
    Scripted,
}

/// How many messages have been sent for each purpose.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Traffic([u64; 5]);

impl Index<Purpose> for Traffic {
    type Output = u64;

    fn index(&self, purpose: Purpose) -> &u64 {
        &self.0[purpose as usize]
    }
}

pub(super) enum Arrival {
    Message { from: SiteId, message: Box<Message>, purpose: Purpose },
    Dialled { address: Address, site: SiteId },
    Disconnected(SiteId),
}

impl World {
    pub(super) fn send_for_magate(&mut self, node: usize, to: SiteId, message: MaGateMessage) {
        let to = self.by_id[&to];
        self.note(|| Fact::Sent { from: node, to, message: message.clone() });
        self.send(node, to, Message::MaGate(message), Purpose::Scheduling);
    }

    /// `cause` is the purpose of whatever woke the node.
    pub(super) fn act_for_nest(&mut self, node: usize, effect: nest::Effect, cause: Purpose) {
        match effect {
            nest::Effect::Send { to, message } => {
                let purpose = match message.payload {
                    NestPayload::Ant { .. } if self.loses_ants => return,
                    NestPayload::Seek(_) | NestPayload::Found { .. } => Purpose::Discovery,
                    NestPayload::Scripted(_) => Purpose::Scripted,
                    NestPayload::Probe { .. } | NestPayload::News { .. }
                        if cause == Purpose::Scripted =>
                    {
                        Purpose::Upkeep
                    }
                    NestPayload::News { .. } if cause == Purpose::Scheduling => Purpose::Advert,
                    NestPayload::Probe { .. } | NestPayload::News { .. } => cause,
                    _ => Purpose::Upkeep,
                };
                self.send(node, self.by_id[&to], Message::Nest(message), purpose);
            }
            nest::Effect::Dial(address) => {
                let peer = self.by_address[&address];
                if peer != node
                    && let Some(connected) = self.connect(node, peer)
                {
                    let site = self.nodes[peer].id();
                    self.deliver(connected, node, Arrival::Dialled { address, site });
                }
            }
            nest::Effect::Hangup(site) => self.hang_up(node, self.by_id[&site]),
        }
    }

    fn send(&mut self, node: usize, peer: usize, message: Message, purpose: Purpose) {
        self.traffic.0[purpose as usize] += 1;
        if let Some(meter) = &mut self.meter {
            meter.weigh(&message);
        }
        let latency = self.conditions.latency.draw(&mut self.random);
        if let Some(free) = self.connect(node, peer) {
            let arrives = free.max(self.now + latency);
            self.note_connection(node, peer, arrives);
            if self.chance(self.conditions.loss) {
                return self.note_fault(Fault::MessageLost);
            }
            let (from, message) = (self.nodes[node].id(), Box::new(message));
            if self.chance(self.hazards.repeated) {
                let (again, message) =
                    (self.hold_up(arrives, Fault::MessageRepeated), message.clone());
                self.deliver(again, peer, Arrival::Message { from, message, purpose });
            }
            let is_late = self.chance(self.hazards.late);
            let arrives = if is_late { self.hold_up(arrives, Fault::MessageLate) } else { arrives };
            self.deliver(arrives, peer, Arrival::Message { from, message, purpose });
        } else if self.can_hear(node, peer) {
            // The host is there, and refuses the connection.
            let refusal = Arrival::Disconnected(self.nodes[peer].id());
            self.deliver(self.now + 2 * latency, node, refusal);
        }
    }

    fn hold_up(&mut self, arrives: Duration, fault: Fault) -> Duration {
        self.note_fault(fault);
        let longest = HOLDUPS[self.random.usize(..HOLDUPS.len())];
        arrives + Duration::from_millis(self.random.u64(1..=longest))
    }

    /// Whether what the node sends gets to the peer's machine.
    pub(super) fn can_hear(&self, node: usize, peer: usize) -> bool {
        !self.nodes[peer].is_unplugged
            && self.nodes[node].side == self.nodes[peer].side
            && !self.hazards.cuts.contains(&(node, peer))
    }

    /// The earliest that something sent to a peer now can arrive, if it can at all.
    fn connect(&mut self, node: usize, peer: usize) -> Option<Duration> {
        self.nodes[peer].daemon.as_ref().filter(|_| self.can_hear(node, peer))?;
        let last = |from: usize, to: usize| {
            self.nodes[from].daemon.as_ref()?.connections.get(&to).copied()
        };
        let is_open =
            |last: Option<Duration>| last.is_some_and(|last| self.now < last + IDLE_TIMEOUT);
        let ours = last(node, peer);
        if is_open(ours) || is_open(last(peer, node)) {
            return Some(ours.unwrap_or(self.now));
        }
        let ready =
            self.now + self.conditions.latency.draw(&mut self.random) * (HANDSHAKE_LEGS + 1);
        self.note_connection(node, peer, ready);
        self.note_connection(peer, node, self.now);
        Some(ready)
    }

    fn note_connection(&mut self, node: usize, peer: usize, last_arrival: Duration) {
        let Some(daemon) = &mut self.nodes[node].daemon else { return };
        if daemon.connections.insert(peer, last_arrival).is_none()
            && daemon.connections.len().is_multiple_of(64)
        {
            daemon.connections.retain(|_, &mut last| self.now < last + IDLE_TIMEOUT);
        }
    }

    pub(super) fn close_connections(&mut self, node: usize) {
        let Some(daemon) = &self.nodes[node].daemon else { return };
        for peer in Vec::from_iter(daemon.connections.keys().copied()) {
            self.hang_up(node, peer);
        }
    }

    pub(crate) fn hang_up(&mut self, node: usize, peer: usize) {
        let mut forget =
            |from: usize, to: usize| self.nodes[from].daemon.as_mut()?.connections.remove(&to);
        let (ours, theirs) = (forget(node, peer), forget(peer, node));
        if let Some(last) = ours.max(theirs).filter(|&last| self.now < last + IDLE_TIMEOUT) {
            let noticed = last.max(self.now + self.conditions.latency.draw(&mut self.random));
            self.deliver(self.now, node, Arrival::Disconnected(self.nodes[peer].id()));
            if self.can_hear(node, peer) {
                self.deliver(noticed, peer, Arrival::Disconnected(self.nodes[node].id()));
            }
        }
    }

    fn deliver(&mut self, at: Duration, node: usize, arrival: Arrival) {
        self.event_queue.schedule(at.max(self.now), (node, WorldEvent::Arrival(arrival)));
    }

    pub(super) fn arrive(&mut self, node: usize, arrival: Arrival) {
        let forged = match &arrival {
            Arrival::Message { from, message, .. } => match &**message {
                Message::MaGate(message) => self.forge(*from, node, message),
                Message::Nest(_) => None,
            },
            _ => None,
        };
        let Some(daemon) = &mut self.nodes[node].daemon else { return };
        let (now, store) = (daemon.clock(self.now), &mut daemon.store);
        let mut cause = Purpose::Upkeep;
        match arrival {
            Arrival::Message { from, message, purpose } => {
                cause = purpose;
                match *message {
                    Message::Nest(message) => {
                        daemon.nest.handle(store, now, nest::Event::Message { from, message })
                    }
                    Message::MaGate(mut message) => {
                        if let MaGateMessage::Command { stamp, .. } = &mut message
                            && self.hazards.bug == Some(InjectedBug::FreshStamps)
                        {
                            *stamp = daemon.injected_stamp.advance();
                        }
                        for message in forged.into_iter().chain([message]) {
                            let event = magate::Event::Message { from, message };
                            daemon.magate.handle(store, now, event);
                        }
                    }
                }
            }
            Arrival::Dialled { address, site } => {
                daemon.nest.handle(store, now, nest::Event::Dialled { address, site })
            }
            Arrival::Disconnected(site) => {
                daemon.nest.handle(store, now, nest::Event::Disconnected(site));
                daemon.magate.handle(store, now, magate::Event::Disconnected(site));
            }
        }
        self.settle(node, cause);
    }
}
