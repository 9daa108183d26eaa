//! A seeded community of Nests, each with a store and a clock of its own.

mod network;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use smartgrid_datastore::meet::{Liveness, OwnAdvert, Site, Sites};
use smartgrid_datastore::{MemoryDisk, Store};
use smartgrid_nest::{Effect, Event, Nest, Settings};
use smartgrid_proto::message::NestMessage;
use smartgrid_proto::{
    Address, Advert, Capacity, Credentials, Keypair, Load, Signed, SiteId, Stamp, Time,
};

/// One-way latencies in milliseconds.
pub(crate) const LOOPBACK: Range<u64> = 1..3;
pub(crate) const INTERNET: Range<u64> = 10..100;

pub(crate) struct Node {
    pub(crate) id: SiteId,
    pub(crate) settings: Settings,
    /// What it advertises from its next start on.
    pub(crate) advert: Advert,
    /// Nodes on different sides hear nothing of each other.
    pub(crate) side: u8,
    pub(crate) key: Keypair,
    disk: Arc<MemoryDisk>,
    process: Option<Process>,
}

struct Process {
    nest: Nest,
    store: Store,
    /// Each has a clock of its own.
    started: u64,
    alarm: Option<u64>,
    connections: BTreeSet<usize>,
}

enum Happening {
    Alarm,
    Event(Event),
}

#[derive(Default, Clone, Copy)]
pub(crate) struct Traffic {
    pub(crate) messages: u64,
    pub(crate) dials: u64,
    pub(crate) ants: u64,
    /// Discovery ants and their finds.
    pub(crate) seeking: u64,
    /// The flooding ones among them.
    pub(crate) flooding: u64,
    /// Probes and their answers that concern [`World::traced`] and no neighbour of it.
    pub(crate) confirming: u64,
    pub(crate) link_changes: u64,
}

pub(crate) struct World {
    pub(crate) nodes: Vec<Node>,
    pub(crate) random: Rng,
    /// The share of messages that are lost, and of those that are repeated.
    pub(crate) loss: f64,
    pub(crate) traffic: Traffic,
    pub(crate) traced: Option<usize>,
    /// A node whose messages often differ from true ones.
    pub(crate) liar: Option<usize>,
    latency: Range<u64>,
    now: u64,
    agenda: BTreeMap<u64, Vec<(usize, Happening)>>,
    by_id: BTreeMap<SiteId, usize>,
    by_address: BTreeMap<Address, usize>,
}

impl World {
    /// Makes nodes, and starts none.
    pub(crate) fn new(size: usize, latency: Range<u64>, seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let nodes: Vec<_> = (0..size).map(|index| Node::new(index, &mut random)).collect();
        Self {
            by_id: nodes.iter().enumerate().map(|(index, node)| (node.id, index)).collect(),
            by_address: BTreeMap::new(),
            nodes,
            random,
            loss: 0.0,
            traffic: Traffic::default(),
            traced: None,
            liar: None,
            latency,
            now: 0,
            agenda: BTreeMap::new(),
        }
    }

    /// Nodes that joined as a chain and have been left alone for a minute.
    pub(crate) fn settled(size: usize, latency: Range<u64>, seed: u64) -> Self {
        let mut world = Self::new(size, latency, seed);
        world.start_as_chain();
        world.run(60.0);
        world
    }

    /// Starts every node at once, each with the one before it as its bootstrap peer.
    pub(crate) fn start_as_chain(&mut self) {
        (0..self.nodes.len()).for_each(|node| self.join(node, node.checked_sub(1)));
    }

    pub(crate) fn join(&mut self, node: usize, through: impl IntoIterator<Item = usize>) {
        let addresses =
            through.into_iter().map(|peer| self.nodes[peer].advert.addresses[0].clone());
        self.nodes[node].settings.bootstrap = addresses.collect();
        self.start(node);
    }

    pub(crate) fn start(&mut self, index: usize) {
        let node = &mut self.nodes[index];
        let mut store = Store::open(node.disk.clone()).unwrap();
        node.advert.version = Stamp { boot: store.boot(), sequence: 0 };
        store.set::<OwnAdvert>((), node.key.sign(node.advert.clone()));
        let nest = Nest::new(node.settings.clone(), self.random.u64(..), &mut store, Time::START);
        let (nest, connections) = (nest.unwrap(), BTreeSet::new());
        node.process = Some(Process { nest, store, started: self.now, alarm: None, connections });
        self.by_address.extend(node.advert.addresses.iter().map(|at| (at.clone(), index)));
        self.step(index, None);
    }

    /// Ends the process. Its connections close, and dials to it fail.
    pub(crate) fn kill(&mut self, node: usize) {
        for peer in self.process(node).connections.clone() {
            self.hang_up(node, peer);
        }
        self.by_address.retain(|_, listener| *listener != node);
        self.nodes[node].process = None;
    }

    /// Cuts the power. Nothing tells of it.
    pub(crate) fn unplug(&mut self, node: usize) {
        self.nodes[node].process = None;
    }

    /// Shuts down cleanly, and then falls silent.
    pub(crate) fn leave(&mut self, node: usize) {
        let now = self.clock(node);
        let Process { nest, store, .. } = self.process(node);
        nest.leave(store, now);
        self.step(node, None);
        self.unplug(node);
    }

    /// Does what a MaGate would.
    pub(crate) fn write(&mut self, node: usize, write: impl FnOnce(&mut Store)) {
        write(&mut self.process(node).store);
        self.step(node, None);
    }

    pub(crate) fn advertise(&mut self, node: usize, change: impl FnOnce(&mut Advert)) {
        change(&mut self.nodes[node].advert);
        self.nodes[node].advert.version.advance();
        let advert = self.advert(node);
        self.write(node, |store| store.set::<OwnAdvert>((), advert));
    }

    /// Hands a node a made-up message, and returns what it does about it.
    pub(crate) fn tell(&mut self, node: usize, from: usize, message: NestMessage) -> Vec<Effect> {
        self.inject(node, Event::Message { from: self.nodes[from].id, message })
    }

    pub(crate) fn inject(&mut self, node: usize, event: Event) -> Vec<Effect> {
        let now = self.clock(node);
        let Process { nest, store, .. } = self.process(node);
        nest.handle(store, now, event.clone());
        let effects: Vec<_> = std::iter::from_fn(|| nest.poll_effect()).collect();
        effects.iter().for_each(|effect| self.perform(node, effect.clone(), Some(&event)));
        self.step(node, None);
        effects
    }

    pub(crate) fn run(&mut self, seconds: f64) {
        self.run_until(self.now + millis(seconds));
    }

    fn run_until(&mut self, end: u64) {
        while let Some(due) = self.agenda.first_entry().filter(|due| *due.key() <= end) {
            self.now = *due.key();
            for (node, happening) in due.remove() {
                let Some(process) = &self.nodes[node].process else { continue };
                match happening {
                    Happening::Event(event) => self.step(node, Some(event)),
                    Happening::Alarm if process.alarm == Some(self.now) => self.step(node, None),
                    Happening::Alarm => {}
                }
            }
        }
        self.now = end;
    }

    /// The seconds until a condition holds, looked at a hundred times within the limit.
    pub(crate) fn time(&mut self, limit: f64, holds: impl Fn(&Self) -> bool) -> Option<f64> {
        let (start, limit) = (self.now, millis(limit));
        (0..=100).map(|step| limit * step / 100).find_map(|elapsed| {
            self.run_until(start + elapsed);
            holds(self).then_some(elapsed as f64 / 1000.0)
        })
    }

    #[track_caller]
    pub(crate) fn within(&mut self, seconds: f64, holds: impl Fn(&Self) -> bool) {
        assert!(self.time(seconds, holds).is_some(), "not within {seconds} s");
    }

    /// What the whole community sends in the coming seconds.
    pub(crate) fn measure(&mut self, seconds: f64) -> Traffic {
        self.traffic = Traffic::default();
        self.run(seconds);
        self.traffic
    }

    pub(crate) fn running(&self) -> impl Iterator<Item = usize> + '_ {
        (0..self.nodes.len()).filter(|&node| self.nodes[node].process.is_some())
    }

    pub(crate) fn advert(&self, node: usize) -> Signed<Advert> {
        self.nodes[node].key.sign(self.nodes[node].advert.clone())
    }

    pub(crate) fn store(&self, node: usize) -> &Store {
        &self.nodes[node].process.as_ref().unwrap().store
    }

    pub(crate) fn row(&self, node: usize, of: usize) -> Option<&Site> {
        self.store(node).row::<Sites>(&self.nodes[of].id)
    }

    pub(crate) fn sees(&self, node: usize, of: usize, liveness: Liveness) -> bool {
        self.row(node, of).is_some_and(|row| row.liveness == liveness)
    }

    pub(crate) fn all_see(&self, of: usize, liveness: Liveness) -> bool {
        self.running().all(|node| node == of || self.sees(node, of, liveness))
    }

    pub(crate) fn all_know_all(&self) -> bool {
        self.running().all(|node| self.all_see(node, Liveness::Up))
    }

    pub(crate) fn neighbours(&self, node: usize) -> Vec<usize> {
        let nest = &self.nodes[node].process.as_ref().unwrap().nest;
        nest.neighbours().map(|site| self.by_id[&site]).collect()
    }

    fn process(&mut self, node: usize) -> &mut Process {
        self.nodes[node].process.as_mut().unwrap()
    }

    fn clock(&mut self, node: usize) -> Time {
        Time::START + Duration::from_millis(self.now - self.process(node).started)
    }

    fn step(&mut self, node: usize, event: Option<Event>) {
        let now = self.clock(node);
        let Process { nest, store, started, alarm, .. } = self.process(node);
        let before: Vec<_> = nest.neighbours().collect();
        if let Some(event) = event.clone() {
            nest.handle(store, now, event);
        }
        while store.is_triggered() || nest.next_wake() <= now {
            nest.wake(store, now);
        }
        store.commit().unwrap();

        let kept = nest.neighbours().filter(|site| before.contains(site)).count();
        let changed_ends = before.len() + nest.neighbours().count() - 2 * kept;
        let due = *started + (nest.next_wake() - Time::START).as_micros().div_ceil(1000) as u64;
        if alarm.replace(due) != Some(due) {
            self.agenda.entry(due).or_default().push((node, Happening::Alarm));
        }
        self.traffic.link_changes += changed_ends as u64;
        while let Some(effect) = self.process(node).nest.poll_effect() {
            self.perform(node, effect, event.as_ref());
        }
    }
}

impl Node {
    fn new(index: usize, random: &mut Rng) -> Self {
        let key = Keypair::from_seed(std::array::from_fn(|_| random.u8(..)));
        let (id, root) = (SiteId(key.public()), Keypair::from_seed([0; 32]));
        let advert = Advert {
            credentials: Credentials::found(&root, id, format!("n{index}").parse().unwrap()),
            version: Stamp::default(),
            addresses: vec![format!("n{index}.test:7411").parse().unwrap()],
            relays: Vec::new(),
            capacity: Capacity { cores: 4, ..Capacity::default() },
            load: Load::default(),
        };
        let (settings, disk) = (Settings::default(), Arc::default());
        Self { id, settings, advert, side: 0, key, disk, process: None }
    }
}

fn millis(seconds: f64) -> u64 {
    (seconds * 1000.0).round() as u64
}
