//! A community in virtual time. A node learns only what its messages tell it, and has a clock of
//! its own; how long a task runs is known only to the stand-in for its runner.

mod background;
mod checkpoints;
mod conditions;
mod disk;
mod event_queue;
mod files;
mod hazards;
mod journal;
mod memory;
mod meter;
mod network;
mod node;
mod runner;

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use smartgrid_datastore::Store;
use smartgrid_magate::MaGate;
use smartgrid_proto::{Address, AttemptId, JobId, Keypair, Outcome, SiteId, Time};

use self::background::BackgroundWork;
use self::checkpoints::Saving;
pub(crate) use self::checkpoints::work_done;
pub(crate) use self::conditions::{Conditions, Latency, fraction};
use self::event_queue::EventQueue;
pub(crate) use self::hazards::{Hazards, InjectedBug};
pub(crate) use self::journal::{Fact, Fault};
pub(crate) use self::meter::Meter;
use self::network::Arrival;
pub(crate) use self::network::{Purpose, Traffic};
pub(crate) use self::node::{Node, Spec};
use self::runner::Order;
pub(crate) use self::runner::{Program, Run};

/// The most nodes in a world.
pub(crate) const MAX_NODES: usize = 100_000;
/// The most rounds for which a node stays down after churn has crashed it.
const DOWNTIME: u32 = 20;

pub(crate) struct World {
    pub(crate) nodes: Vec<Node>,
    pub(crate) conditions: Conditions,
    pub(crate) random: Rng,
    /// What has been sent so far.
    pub(crate) traffic: Traffic,
    /// Every attempt that has been launched.
    pub(crate) runs: BTreeMap<AttemptId, Run>,
    /// How many jobs have ended, by their homes' word.
    pub(crate) jobs_ended: usize,
    /// What is too costly to count all the time is counted while this is set.
    pub(crate) meter: Option<Meter>,
    /// Whether every BlåtAnt ant is lost on its first hop.
    pub(crate) loses_ants: bool,
    pub(crate) hazards: Hazards,
    /// What tasks do, if more than take time.
    pub(crate) program: Option<Program>,
    /// What has happened since it was last emptied, while it is set.
    pub(crate) journal: Option<Vec<Fact>>,
    now: Duration,
    event_queue: EventQueue<(usize, WorldEvent)>,
    run_times: BTreeMap<JobId, Duration>,
    /// The attempts that make checkpoints.
    saving: BTreeMap<AttemptId, Saving>,
    by_id: BTreeMap<SiteId, usize>,
    by_address: BTreeMap<Address, usize>,
}

enum WorldEvent {
    Alarm,
    Arrival(Arrival),
    TaskEnds(AttemptId, Box<Outcome>),
    CheckpointDue(AttemptId),
    LanePatienceEnds(AttemptId),
    /// It counts only while the daemon of this boot runs.
    Background(u32, Box<BackgroundWork>),
    Crash,
    Restart,
}

impl World {
    /// Makes a node for each spec, and starts none.
    pub(crate) fn new(conditions: Conditions, specs: impl IntoIterator<Item = Spec>) -> Self {
        let mut random = Rng::with_seed(conditions.seed);
        let mut key = || Keypair::from_seed(std::array::from_fn(|_| random.u8(..)));
        let root = key();
        let node = |(index, spec)| Node::new(index, spec, key(), &root);
        let nodes: Vec<Node> = specs.into_iter().enumerate().map(node).collect();
        Self {
            by_id: nodes.iter().map(Node::id).zip(0..).collect(),
            by_address: nodes.iter().map(|node| node.address().clone()).zip(0..).collect(),
            nodes,
            conditions,
            random,
            traffic: Traffic::default(),
            runs: BTreeMap::new(),
            jobs_ended: 0,
            meter: None,
            loses_ants: false,
            hazards: Hazards::default(),
            program: None,
            journal: None,
            now: Duration::ZERO,
            event_queue: EventQueue::new(),
            run_times: BTreeMap::new(),
            saving: BTreeMap::new(),
        }
    }

    pub(crate) fn now(&self) -> Duration {
        self.now
    }

    pub(crate) fn index_of(&self, site: SiteId) -> usize {
        self.by_id[&site]
    }

    /// Starts a node for the first time, with these others as its bootstrap peers.
    pub(crate) fn join(&mut self, node: usize, through: impl IntoIterator<Item = usize>) {
        let bootstrap =
            through.into_iter().map(|peer| self.nodes[peer].address().clone()).collect();
        self.nodes[node].nest_settings.bootstrap = bootstrap;
        self.start(node);
    }

    /// Starts all nodes at once. Each joins through a random earlier one, as invites would have it.
    pub(crate) fn join_all(&mut self) {
        for node in 0..self.nodes.len() {
            let inviter = (node > 0).then(|| self.random.usize(..node));
            self.join(node, inviter);
        }
    }

    fn schedule(&mut self, node: usize, after: Duration, event: WorldEvent) {
        self.event_queue.schedule(self.now + after, (node, event));
    }

    fn start(&mut self, node: usize) {
        self.nodes[node].start(self.now, self.hazards.bug, &mut self.random);
        if self.conditions.churn > 0.0 {
            let rounds = (1.0 - self.random.f64()).ln() / (1.0 - self.conditions.churn).ln();
            let uptime = self.nodes[node].nest_settings.round.mul_f64(rounds.clamp(1.0, 1e9));
            self.schedule(node, uptime, WorldEvent::Crash);
        }
        self.settle(node, Purpose::Upkeep);
    }

    /// Stops a node cleanly, for good.
    pub(crate) fn leave(&mut self, node: usize) {
        self.nodes[node].leave(self.now);
        self.carry_out(node, Purpose::Upkeep);
        self.close_connections(node);
        self.nodes[node].unplug();
    }

    /// Acts on a node as its API would, unless it is down.
    pub(crate) fn call<T>(
        &mut self,
        node: usize,
        purpose: Purpose,
        call: impl FnOnce(&mut MaGate, &mut Store, Time) -> T,
    ) -> Option<T> {
        let daemon = self.nodes[node].daemon.as_mut()?;
        let now = daemon.clock(self.now);
        let result = call(&mut daemon.magate, &mut daemon.store, now);
        self.settle(node, purpose);
        Some(result)
    }

    pub(crate) fn run_for(&mut self, span: Duration) {
        self.run_until(self.now + span);
    }

    pub(crate) fn run_until(&mut self, end: Duration) {
        while self.step_until(end).is_some() {}
    }

    /// Lets the next thing happen and returns its node, or else lets the time pass until `end`.
    pub(crate) fn step_until(&mut self, end: Duration) -> Option<usize> {
        let Some((at, (node, event))) = self.event_queue.next_until(end) else {
            self.now = self.now.max(end);
            return None;
        };
        self.now = at;
        match event {
            WorldEvent::Alarm => self.on_alarm(node),
            WorldEvent::Arrival(arrival) => self.arrive(node, arrival),
            WorldEvent::TaskEnds(attempt, outcome) => self.end_task(node, attempt, *outcome),
            WorldEvent::CheckpointDue(attempt) => self.save_checkpoint(node, attempt),
            WorldEvent::LanePatienceEnds(attempt) => self.give_back(node, attempt),
            WorldEvent::Background(boot, work) => self.finish_background(node, boot, *work),
            WorldEvent::Crash | WorldEvent::Restart if self.nodes[node].is_unplugged => {}
            WorldEvent::Crash => self.crash(node),
            WorldEvent::Restart => self.start(node),
        }
        Some(node)
    }

    fn crash(&mut self, node: usize) {
        self.kill(node);
        let downtime = self.nodes[node].nest_settings.round.mul_f64(self.random.f64()) * DOWNTIME;
        self.schedule(node, downtime, WorldEvent::Restart);
    }

    fn on_alarm(&mut self, node: usize) {
        let now = self.now;
        let daemon = self.nodes[node].daemon.as_mut();
        let Some(daemon) = daemon.filter(|it| it.alarm == Some(now)) else { return };
        daemon.alarm = None;
        let is_magates = daemon.magate.next_wake().is_some_and(|due| due <= daemon.clock(now));
        self.settle(node, if is_magates { Purpose::Scheduling } else { Purpose::Upkeep });
    }

    /// Lets a node come to rest after something has happened to it, for this purpose.
    fn settle(&mut self, node: usize, purpose: Purpose) {
        let Node { daemon: Some(daemon), slow_disk, .. } = &mut self.nodes[node] else { return };
        let due = daemon.settle(self.now, slow_disk.is_none());
        if let Some(meter) = &mut self.meter {
            meter.look_at(node, &daemon.nest);
        }
        if daemon.alarm.is_none_or(|set| due < set) {
            daemon.alarm = Some(due);
            self.event_queue.schedule(due, (node, WorldEvent::Alarm));
        }
        self.begin_commit(node);
        self.carry_out(node, purpose);
    }

    fn carry_out(&mut self, node: usize, purpose: Purpose) {
        use smartgrid_magate::Effect;
        while let Some(daemon) = &mut self.nodes[node].daemon
            && let Some(effect) = daemon.magate.poll_effect(&daemon.store)
        {
            match effect {
                Effect::Send { to, message } => self.send_for_magate(node, to, message),
                Effect::Launch(launch) => self.order(node, Order::Launch(launch.into())),
                Effect::Cancel(attempt) => self.order(node, Order::Cancel(attempt)),
                Effect::Evict(attempt, why) => self.order(node, Order::Evict(attempt, why)),
                Effect::Discard(home, tree) => self.begin_discard(node, home, tree),
                Effect::Forget(attempt) => self.order(node, Order::Forget(attempt)),
                Effect::Changed { ended, .. } => self.jobs_ended += usize::from(ended),
                Effect::Pull { from, transfer, objects } => {
                    self.begin_pull(node, from, transfer, objects)
                }
                // The MaGate must bear a pull that is answered all the same.
                Effect::StopPull(_) => {}
                Effect::Read(ticket, files) => self.read(node, ticket, files),
                Effect::Purge(job) => self.purge(node, job),
                Effect::Acquire(..) | Effect::Release(_) => {
                    unreachable!("no site here has a batch system")
                }
            }
        }
        while let Some(effect) =
            self.nodes[node].daemon.as_mut().and_then(|daemon| daemon.nest.poll_effect())
        {
            self.act_for_nest(node, effect, purpose);
        }
    }
}
