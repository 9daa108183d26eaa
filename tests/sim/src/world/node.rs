//! One simulated node: the production state machines, and what outlives its daemon.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use smartgrid_datastore::{Disk, Key, MemoryDisk, Store, TableId};
use smartgrid_magate::{Event, MaGate, WaitOrder};
use smartgrid_nest::Nest;
use smartgrid_proto::{
    Address, AttemptId, Capacity, Credentials, Inventory, JobId, Keypair, Lanes, Launch, Object,
    Outcome, RunnerId, SiteId, SiteName, Slot, Stamp, Time, Timestamp,
};

use super::InjectedBug;
use super::disk::SlowDisk;

pub(super) const INFALLIBLE: &str = "a disk in memory does not fail";

/// What an operator would set.
#[derive(Debug, Clone, Default)]
pub(crate) struct Spec {
    pub(crate) capacity: Capacity,
    pub(crate) order: WaitOrder,
    pub(crate) policy: smartgrid_magate::Policy,
    pub(crate) nest: smartgrid_nest::Settings,
    pub(crate) grace: Option<Duration>,
    /// The most that its disk takes to write, and again to sync. Without it, commits take no time.
    pub(crate) slowest_write: Option<Duration>,
}

pub(crate) struct Node {
    /// Nodes on different sides hear nothing of each other.
    pub(crate) side: u8,
    pub(super) nest_settings: smartgrid_nest::Settings,
    pub(super) daemon: Option<Daemon>,
    pub(super) is_unplugged: bool,
    /// What its runner holds, with the outcome of what has ended.
    pub(super) tasks: BTreeMap<AttemptId, (Slot, Option<Outcome>)>,
    pub(super) lanes: Lanes<Launch>,
    pub(super) runner: RunnerId,
    /// What its file store holds. The real one syncs each file before it tells of it.
    pub(crate) files: BTreeSet<Object>,
    /// The deleted jobs whose files it has been told to drop.
    pub(crate) purged: BTreeSet<JobId>,
    pub(super) settings: smartgrid_magate::Settings,
    wall_clock_at_start: Timestamp,
    pub(super) disk: Arc<MemoryDisk>,
    /// Takes the place of `disk`.
    pub(super) slow_disk: Option<Arc<SlowDisk>>,
}

pub(super) struct Daemon {
    pub(super) store: Store,
    pub(super) magate: MaGate,
    pub(super) nest: Nest,
    /// When the event queue will next wake it.
    pub(super) alarm: Option<Duration>,
    /// For each peer that it has talked to, when its latest message there arrives.
    pub(super) connections: BTreeMap<usize, Duration>,
    /// The latest stamp that [`InjectedBug::FreshStamps`] gave a command.
    pub(super) injected_stamp: Stamp,
    started: Duration,
    /// How far its clock has jumped ahead.
    pub(super) jumped: Duration,
}

impl Spec {
    /// A site that has this, and the defaults otherwise.
    pub(crate) fn with(capacity: Capacity) -> Self {
        Self { capacity, ..Self::default() }
    }
}

impl Node {
    pub(super) fn new(index: usize, spec: Spec, key: Keypair, root: &Keypair) -> Self {
        let name: SiteName = format!("n{index}").parse().expect("it is a plain word");
        let address = format!("{name}.invalid:7411").parse().expect("it has a host and a port");
        let settings = smartgrid_magate::Settings {
            credentials: Credentials::found(root, SiteId(key.public()), name),
            key,
            addresses: vec![address],
            capacity: spec.capacity,
            batch: None,
            order: spec.order,
            priorities: Default::default(),
            takes_submissions: true,
            takes_guests: true,
            guest_network: Default::default(),
            grace: spec.grace.unwrap_or(smartgrid_magate::Settings::DEFAULT_GRACE),
            policy: spec.policy,
        };
        let (tasks, disk) = (BTreeMap::new(), Arc::default());
        Self {
            side: 0,
            nest_settings: spec.nest,
            daemon: None,
            is_unplugged: false,
            tasks,
            lanes: Lanes::default(),
            runner: RunnerId::default(),
            files: BTreeSet::new(),
            purged: BTreeSet::new(),
            settings,
            wall_clock_at_start: Timestamp::default(),
            disk,
            slow_disk: spec.slowest_write.map(|slowest| Arc::new(SlowDisk::new(slowest))),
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

    /// Its MaGate and its store, to look at, while it runs.
    pub(crate) fn magate(&self) -> Option<(&MaGate, &Store)> {
        self.daemon.as_ref().map(|daemon| (&daemon.magate, &daemon.store))
    }

    /// Tells its daemon from every earlier one, while it runs.
    pub(crate) fn boot(&self) -> Option<u32> {
        self.daemon.as_ref().map(|daemon| daemon.store.boot())
    }

    pub(crate) fn capacity(&self) -> &Capacity {
        &self.settings.capacity
    }

    pub(crate) fn wall_clock(&self, now: Duration) -> Option<Timestamp> {
        Some(self.wall_clock_at_start + (self.daemon.as_ref()?.clock(now) - Time::START).into())
    }

    /// Takes effect at its next start.
    pub(crate) fn set_wall_clock(&mut self, time: Timestamp) {
        self.wall_clock_at_start = time;
    }

    /// Whether a power cut could now cost it a write.
    pub(crate) fn is_busy(&self) -> bool {
        self.magate().is_some_and(|(_, store)| !store.is_durable(store.mark()))
            || self.slow_disk.as_ref().is_some_and(|disk| disk.unsynced() > 0)
    }

    /// The slots of the tasks that really run.
    pub(crate) fn slots(&self) -> impl Iterator<Item = &Slot> {
        self.tasks.values().filter(|(_, outcome)| outcome.is_none()).map(|(slot, _)| slot)
    }

    /// The attempts that its runner has not been told to forget.
    pub(crate) fn attempts(&self) -> impl Iterator<Item = AttemptId> {
        self.tasks.keys().copied()
    }

    fn disk(&self) -> Arc<dyn Disk> {
        match &self.slow_disk {
            Some(slow) => slow.clone(),
            None => self.disk.clone(),
        }
    }

    /// Whether its file store has an object, or its disk has it among a job's small files.
    pub(crate) fn has_file(&self, job: JobId, object: Object) -> bool {
        let mut key = vec![TableId::SmallFiles as u8];
        (job, object.root().hash).write(&mut key);
        self.files.contains(&object) || self.disk().get(&key).expect(INFALLIBLE).is_some()
    }

    pub(super) fn replace_runner(&mut self) -> RunnerId {
        (self.tasks, self.lanes) = Default::default();
        self.runner.0 += 1;
        self.runner
    }

    pub(super) fn start(&mut self, now: Duration, bug: Option<InjectedBug>, random: &mut Rng) {
        let mut store = Store::open(self.disk()).expect(INFALLIBLE);
        // The runner drops what waits in its lanes before it lets a new daemon in.
        self.lanes.withdraw(|_, _| true);
        let hides_running = bug == Some(InjectedBug::ShortInventory);
        let listed = self.tasks.iter().filter(|(_, (_, end))| end.is_some() || !hides_running);
        let attempts = listed.map(|(&attempt, (slot, _))| (attempt, slot.clone())).collect();
        let inventory = Inventory { runner: self.runner, attempts, allocations: Vec::new() };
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
            injected_stamp: Stamp::default(),
            started: now,
            jumped: Duration::ZERO,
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

    /// Ends it for good, with its tasks. Nothing tells the others.
    pub(crate) fn unplug(&mut self) {
        (self.daemon, self.is_unplugged) = (None, true);
        (self.tasks, self.lanes) = Default::default();
    }
}

impl Daemon {
    pub(super) fn clock(&self, now: Duration) -> Time {
        Time::START + (now - self.started + self.jumped)
    }

    /// Wakes both machines until they rest, and returns when they are next due. With `commits`,
    /// a commit takes no time: next to a message's, its third of a millisecond is nothing.
    pub(super) fn settle(&mut self, now: Duration, commits: bool) -> Duration {
        let clock = self.clock(now);
        loop {
            self.magate.wake(&mut self.store, clock);
            self.nest.wake(&mut self.store, clock);
            if commits && !self.store.is_durable(self.store.mark()) {
                self.store.commit().expect(INFALLIBLE);
            } else if !self.store.is_triggered() {
                break;
            }
        }
        let next = self.magate.next_wake().into_iter().fold(self.nest.next_wake(), Time::min);
        now + (next.max(clock) - clock)
    }
}
