//! One simulated node: the production state machines, and what outlives its daemon.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use smartgrid_datastore::{MemoryDisk, Store};
use smartgrid_magate::{Event, LineOrder, MaGate};
use smartgrid_nest::Nest;
use smartgrid_proto::{
    Address, Allocation, AttemptId, Capacity, Credentials, Inventory, Keypair, Outcome, SiteId,
    Time,
};

const INFALLIBLE: &str = "a disk in memory does not fail";

/// What an operator would set.
#[derive(Debug, Clone, Default)]
pub(crate) struct Spec {
    pub(crate) capacity: Capacity,
    pub(crate) order: LineOrder,
    pub(crate) nest: smartgrid_nest::Settings,
}

pub(crate) struct Node {
    /// Nodes on different sides hear nothing of each other.
    pub(crate) side: u8,
    pub(super) nest_settings: smartgrid_nest::Settings,
    pub(super) daemon: Option<Daemon>,
    pub(super) is_unplugged: bool,
    /// What its runner holds, with the outcome of what has ended.
    pub(super) tasks: BTreeMap<AttemptId, (Allocation, Option<Outcome>)>,
    settings: smartgrid_magate::Settings,
    pub(super) disk: Arc<MemoryDisk>,
}

pub(super) struct Daemon {
    pub(super) store: Store,
    pub(super) magate: MaGate,
    pub(super) nest: Nest,
    /// When the agenda will next wake it.
    pub(super) alarm: Option<Duration>,
    /// For each peer that it has talked to, when its latest message there arrives.
    pub(super) connections: BTreeMap<usize, Duration>,
    started: Duration,
}

impl Node {
    pub(super) fn new(index: usize, spec: Spec, key: Keypair, root: &Keypair) -> Self {
        let name = format!("n{index}");
        let settings = smartgrid_magate::Settings {
            credentials: Credentials::found(
                root,
                SiteId(key.public()),
                name.parse().expect("it is a plain word"),
            ),
            key,
            addresses: vec![
                format!("{name}.invalid:7411").parse().expect("it has a host and a port"),
            ],
            capacity: spec.capacity,
            order: spec.order,
            takes_submissions: true,
            takes_guests: true,
            grace: smartgrid_magate::Settings::DEFAULT_GRACE,
            policy: Default::default(),
            started: Default::default(),
        };
        let (tasks, disk) = (BTreeMap::new(), Arc::default());
        Self {
            side: 0,
            nest_settings: spec.nest,
            daemon: None,
            is_unplugged: false,
            tasks,
            settings,
            disk,
        }
    }

    pub(crate) fn id(&self) -> SiteId {
        self.settings.credentials.certificate().site
    }

    pub(super) fn address(&self) -> &Address {
        &self.settings.addresses[0]
    }

    /// Its Nest and its store, to look at, while it runs.
    pub(crate) fn inside(&self) -> Option<(&Nest, &Store)> {
        self.daemon.as_ref().map(|daemon| (&daemon.nest, &daemon.store))
    }

    pub(super) fn start(&mut self, now: Duration, random: &mut Rng) {
        let mut store = Store::open(self.disk.clone()).expect(INFALLIBLE);
        let attempts =
            self.tasks.iter().map(|(&attempt, (slot, _))| (attempt, slot.clone())).collect();
        let inventory = Inventory { attempts, ..Inventory::default() };
        let mut magate =
            MaGate::new(self.settings.clone(), random.u64(..), inventory, &mut store, Time::START)
                .expect(INFALLIBLE);
        let nest = Nest::new(self.nest_settings.clone(), random.u64(..), &mut store, Time::START)
            .expect(INFALLIBLE);
        for (&attempt, (_, outcome)) in &self.tasks {
            if let Some(outcome) = outcome {
                magate.handle(&mut store, Time::START, Event::Ended(attempt, outcome.clone()));
            }
        }
        self.daemon = Some(Daemon {
            store,
            magate,
            nest,
            alarm: None,
            connections: BTreeMap::new(),
            started: now,
        });
    }

    pub(super) fn leave(&mut self, now: Duration) {
        if let Some(daemon) = &mut self.daemon {
            let now = daemon.clock(now);
            daemon.magate.leave(&mut daemon.store, now);
            daemon.nest.leave(&mut daemon.store, now);
            daemon.store.commit().expect(INFALLIBLE);
        }
    }

    pub(super) fn unplug(&mut self) {
        (self.daemon, self.is_unplugged) = (None, true);
        self.tasks.clear();
    }
}

impl Daemon {
    pub(super) fn clock(&self, now: Duration) -> Time {
        Time::START + (now - self.started)
    }

    /// Wakes both machines until they rest, and returns when they are next due. A commit takes no
    /// time here: next to a message's, its third of a millisecond is nothing.
    pub(super) fn settle(&mut self, now: Duration) -> Duration {
        let now = self.clock(now);
        loop {
            self.magate.wake(&mut self.store, now);
            self.nest.wake(&mut self.store, now);
            if !self.store.is_durable(self.store.mark()) {
                self.store.commit().expect(INFALLIBLE);
            } else if !self.store.is_triggered() {
                break;
            }
        }
        let next = self.magate.next_wake().into_iter().fold(self.nest.next_wake(), Time::min);
        self.started + (next.max(now) - Time::START)
    }
}
