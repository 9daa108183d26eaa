//! The state machine's surface: what goes in, what comes out, and who handles what.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use fastrand::Rng;
use smartgrid_datastore::meet::{Hints, OwnAdvert, ReplicaPeers, Searches, Watched};
use smartgrid_datastore::{Result, Store, Trigger};
use smartgrid_proto::message::{NestMessage, NestPayload};
use smartgrid_proto::{Address, Advert, Signed, SiteId, Time};

use crate::Settings;
use crate::blatant::Colony;
use crate::discovery::Discovery;
use crate::monitor::Probe;
use crate::news::Broadcast;
use crate::scripted::ScriptedAnts;
use crate::state::bootstrap::Bootstrap;
use crate::state::directory::Directory;
use crate::state::links::Links;
use crate::state::peers::Peers;
use crate::twins::Pair;

/// The rounds between two looks at what changes slowly.
const SWEEP: u64 = 16;

/// What the network tells a Nest.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Event {
    /// A message arrived.
    Message {
        /// Its authenticated sender.
        from: SiteId,
        /// The message, with every advert verified.
        message: NestMessage,
    },
    /// An [`Effect::Dial`] reached a member. One that fails is not reported.
    Dialled {
        /// What was dialled.
        address: Address,
        /// Who listens there.
        site: SiteId,
    },
    /// A connection closed, perhaps harmlessly, or the dial for an [`Effect::Send`] failed.
    Disconnected(SiteId),
}

/// What a Nest asks of the network.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Effect {
    /// Send a message, dialling if need be. It may be lost, repeated or late.
    Send {
        /// A site that is connected, in `Sites`, or among the adverts of a recent message.
        to: SiteId,
        /// The message.
        message: NestMessage,
    },
    /// Connect to whoever listens there.
    Dial(Address),
    /// Drop the connections to a site that is presumed dead.
    Hangup(SiteId),
}

struct Triggers {
    advert: Trigger<OwnAdvert>,
    searches: Trigger<Searches>,
    watched: Trigger<Watched>,
    replica_peers: Trigger<ReplicaPeers>,
    hints: Trigger<Hints>,
}

/// A node's ant runtime.
pub struct Nest {
    pub(crate) settings: Settings,
    pub(crate) id: SiteId,
    pub(crate) advert: Signed<Advert>,
    /// The time of the call under way.
    pub(crate) now: Time,
    pub(crate) random: Rng,
    pub(crate) effects: VecDeque<Effect>,

    pub(crate) directory: Directory,
    pub(crate) peers: Peers,
    pub(crate) links: Links,
    pub(crate) bootstrap: Bootstrap,
    pub(crate) watched: BTreeSet<SiteId>,
    /// Those of them that are probed after a short silence, however steady they have been.
    pub(crate) closely_watched: BTreeSet<SiteId>,

    pub(crate) colony: Colony,
    pub(crate) discovery: Discovery,
    pub(crate) probes: BTreeMap<SiteId, Probe>,
    pub(crate) pairs: BTreeMap<SiteId, Pair>,
    pub(crate) broadcast: Broadcast,
    pub(crate) scripted: ScriptedAnts,
    /// When this node last built a bridge to what may be another overlay.
    pub(crate) bridged: Option<Time>,

    triggers: Triggers,
    rounds_done: u64,
    next_round: Time,
    next_wake: Time,
    has_left: bool,
}

impl Nest {
    /// Starts a Nest. It reaches out to its bootstrap and remembered peers at the first
    /// [`wake`](Self::wake).
    ///
    /// # Panics
    /// If the store has no [`OwnAdvert`].
    pub fn new(settings: Settings, seed: u64, store: &mut Store, now: Time) -> Result<Self> {
        let settings = settings.workable();
        let advert = store.row::<OwnAdvert>(&()).expect("the advert precedes the Nest").clone();
        let peers = Peers::load(store)?;
        let mut directory = Directory::default();
        for advert in peers.adverts() {
            directory.insert(advert, now);
        }
        directory.flush(store);
        Ok(Self {
            id: advert.site(),
            advert,
            now,
            random: Rng::with_seed(seed),
            effects: VecDeque::new(),
            directory,
            peers,
            links: Links::default(),
            bootstrap: Bootstrap::new(&settings.bootstrap, settings.round, now),
            watched: BTreeSet::new(),
            closely_watched: BTreeSet::new(),
            colony: Colony::default(),
            discovery: Discovery::default(),
            probes: BTreeMap::new(),
            pairs: BTreeMap::new(),
            broadcast: Broadcast::default(),
            scripted: ScriptedAnts::new(store),
            bridged: None,
            triggers: Triggers {
                advert: store.watch(),
                searches: store.watch(),
                watched: store.watch(),
                replica_peers: store.watch(),
                hints: store.watch(),
            },
            rounds_done: 0,
            next_round: now,
            next_wake: now,
            has_left: false,
            settings,
        })
    }

    /// Takes in what the network has to tell.
    pub fn handle(&mut self, store: &mut Store, now: Time, event: Event) {
        if self.has_left {
            return;
        }
        self.now = now;
        match event {
            Event::Message { from, message } => self.receive(store, from, message),
            Event::Dialled { address, site } => self.on_dialled(&address, site),
            Event::Disconnected(site) => self.on_disconnected(site),
        }
        self.finish_call(store);
    }

    /// Reads every trigger and does whatever is due. It costs next to nothing when nothing is.
    pub fn wake(&mut self, store: &mut Store, now: Time) {
        let advert = store.changes(&self.triggers.advert).is_some();
        let searches = store.changes(&self.triggers.searches).is_some();
        let replica_peers = store.changes(&self.triggers.replica_peers).is_some();
        let watched = store.changes(&self.triggers.watched).is_some() || replica_peers;
        let hints = store.changes(&self.triggers.hints).is_some();
        let releases = store.changes(&self.scripted.releases).is_some();
        if !(advert || searches || watched || hints || releases || self.next_wake <= now) {
            return;
        }
        if self.has_left {
            self.next_wake = now + self.settings.round;
            return;
        }
        self.now = now;

        if advert && let Some(advert) = store.row::<OwnAdvert>(&()) {
            self.publish(advert);
        }
        if watched {
            self.watched = store.rows::<Watched>().map(|(site, ())| *site).collect();
            self.watched.extend(store.rows::<ReplicaPeers>().map(|(site, _)| site));
            let close = store.rows::<ReplicaPeers>().filter(|(_, is_open)| **is_open);
            self.closely_watched = close.map(|(site, _)| *site).collect();
            self.watched.remove(&self.id);
        }
        if hints {
            self.take_hints(store);
        }
        let is_new_round = self.next_round <= now;
        if is_new_round {
            self.begin_round();
            self.maintain_scripted(store);
            self.review_twins(store);
        }
        if releases {
            self.take_releases(store);
        }
        if searches || watched || is_new_round {
            self.advance_searches(store);
        }
        self.dial_bootstrap();
        self.repeat_probes();
        self.broadcast_advert();
        self.finish_call(store);
    }

    /// When to call [`wake`](Self::wake) at the latest. Any other call may bring it forward.
    pub fn next_wake(&self) -> Time {
        self.next_wake
    }

    /// Says goodbye and links the neighbours in a ring. The Nest does nothing after this.
    pub fn leave(&mut self, store: &mut Store, now: Time) {
        if !std::mem::replace(&mut self.has_left, true) {
            self.now = now;
            self.announce_leave();
            self.finish_call(store);
        }
    }

    /// Takes the next thing to do.
    pub fn poll_effect(&mut self) -> Option<Effect> {
        let effect = self.effects.pop_front();
        if effect.is_none() {
            // A burst must not cost memory for good.
            self.effects.shrink_to(8);
        }
        effect
    }

    /// The sites that this one is linked to in the overlay.
    pub fn neighbours(&self) -> impl Iterator<Item = SiteId> + '_ {
        self.links.sites()
    }

    fn receive(&mut self, store: &mut Store, from: SiteId, message: NestMessage) {
        if from == self.id || message.sender.site() != from || !message.is_bounded() {
            tracing::debug!(peer = %from.tag(), "ignored a malformed message");
            return;
        }
        let NestMessage { sender, links, payload } = message;
        self.note_node(store, &sender);
        if !self.note_sender(&sender, &payload) {
            return;
        }
        self.compare_links(from, &links, &payload);
        self.note_claim(store, from, &links);
        match payload {
            NestPayload::Probe { knows } => self.on_probe(from, knows),
            NestPayload::News { sites, knows } => {
                self.note_own_news(store, &sites);
                self.on_news(from, &sites, knows)
            }
            NestPayload::Suspect(site) => self.on_suspect(site),
            NestPayload::Link { bridge } => self.on_link(&sender, links, bridge),
            NestPayload::Linked => self.on_linked(from, links),
            // The next round refills: to do so at once would race through a community without room.
            NestPayload::Unlink => self.drop_link(from),
            NestPayload::Introduce { site, hops } => self.introduce(site, hops),
            NestPayload::Leave { successor } => self.on_leave(from, successor),
            NestPayload::Ant { trail, hops } => self.on_ant(trail, hops),
            NestPayload::Seek(seeker) => self.on_seeker(from, seeker),
            NestPayload::Found { origin, sites } => self.on_found(origin, sites),
            NestPayload::Scripted(message) => self.on_ant_message(store, from, *message),
        }
    }

    fn begin_round(&mut self) {
        self.next_round = self.now + self.settings.round;
        let is_sweep = self.rounds_done.is_multiple_of(SWEEP);
        self.monitor(is_sweep);
        self.maintain_links(is_sweep);
        self.send_ant_if_due();
        self.discovery.walkers = 0;
        self.directory.allow_eviction();
        self.rounds_done += 1;
    }

    /// Ends a call: restores the bounds, writes what changed, and finds the next thing due.
    fn finish_call(&mut self, store: &mut Store) {
        if self.directory.is_overfull(self.settings.cache) {
            let pinned = (self.peers.sites().chain(self.links.sites()))
                .chain(self.watched.iter().copied())
                .chain(self.discovery.answers(&self.directory));
            self.directory.evict(self.settings.cache, pinned.collect());
        }
        self.directory.flush(store);
        self.peers.flush(store);
        self.links.flush(store);
        let next_probe = self.probes.values().map(|probe| probe.due).min();
        let timers = [self.bootstrap.next_dial(), next_probe, self.broadcast.next_due()];
        self.next_wake = timers.into_iter().flatten().fold(self.next_round, Time::min);
    }

    pub(crate) fn send(&mut self, to: SiteId, payload: NestPayload) {
        let message =
            NestMessage { sender: self.advert.clone(), links: self.links.tags(), payload };
        self.effects.push_back(Effect::Send { to, message });
    }

    pub(crate) fn rounds(&self, count: u32) -> Duration {
        self.settings.round.saturating_mul(count)
    }

    /// Whether something happened less than `rounds` rounds ago.
    pub(crate) fn is_recent(&self, time: Option<Time>, rounds: u32) -> bool {
        time.is_some_and(|time| self.now - time < self.rounds(rounds))
    }
}
