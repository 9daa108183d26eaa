//! A few sites, and all that lies between their MaGates.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use smartgrid_datastore::meet::{Liveness, OwnAdvert, Site, Sites};
use smartgrid_datastore::{Disk, MemoryDisk, Store};
use smartgrid_magate::{
    Effect, Event, MaGate, Policy, PullFailure, Reading, Residence, Settings, Status, Submission,
    TaskReport, Transfer,
};
use smartgrid_proto::message::{MaGateMessage, Source};
use smartgrid_proto::{
    Action, Array, AttemptId, Capacity, Credentials, Ending, Inventory, Job, JobId, Keypair,
    LANE_PATIENCE, Lanes, Launch, Outcome, Plan, RunnerId, SiteId, Size, Slot, Step, Sweep, Table,
    TaskIndex, Time, Timestamp,
};

use crate::cluster::Cluster;

pub(crate) const GRACE: Duration = Duration::from_secs(60);
const SYNC: Duration = Duration::from_millis(1);

pub(crate) fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub(crate) fn cores(cores: u32) -> Capacity {
    Capacity { cores, memory: Size(8 << 30), ..Capacity::default() }
}

pub(crate) fn task(millis: u64) -> Step {
    let arguments = vec![millis.to_string(), "0".into()];
    Action { executable: "work".into(), arguments, ..Action::default() }.into()
}

pub(crate) fn sweep(tasks: u64, millis: u64) -> Step {
    Step { sweep: Some(Sweep::Array(Array::run(1, tasks))), ..task(millis) }
}

pub(crate) fn changed(mut step: Step, change: impl FnOnce(&mut Action)) -> Step {
    change(step.action_mut().unwrap());
    step
}

pub(crate) fn at_most_once(step: Step) -> Step {
    changed(step, |action| action.at_most_once = true)
}

/// How many milliseconds a launch runs at a site, and how it ends.
pub(crate) type Program = Box<dyn Fn(usize, &Launch) -> (u64, Outcome)>;

/// Takes the first from its first argument and the exit code from its second, and gives the inputs back as outputs.
fn by_its_arguments(_: usize, Launch { work, .. }: &Launch) -> (u64, Outcome) {
    let [millis, code] = [0, 1].map(|index| work.action.arguments[index].parse::<u64>().unwrap());
    (millis, Outcome { outputs: work.inputs.clone(), ..Outcome::bare(Ending::Exited(code as i32)) })
}

pub(crate) struct Node {
    pub(crate) settings: Settings,
    pub(crate) disk: Arc<MemoryDisk>,
    pub(crate) daemon: Option<(MaGate, Store)>,
    runner: RunnerId,
    /// What the runner holds, with the outcome of what has ended.
    held: BTreeMap<AttemptId, (Slot, Option<Outcome>)>,
    lanes: Lanes<Launch>,
    /// Every task here fails by the site's fault.
    pub(crate) is_broken: bool,
    /// No message gets in or out, and the others see it as down.
    pub(crate) is_cut_off: bool,
    /// How long its messages take.
    pub(crate) latency: Duration,
    /// A site that its Nest does not know.
    pub(crate) overlooks: Option<usize>,
    pub(crate) cluster: Cluster,
}

#[derive(Debug, Clone)]
pub(crate) struct Run {
    pub(crate) site: usize,
    pub(crate) launch: Launch,
    pub(crate) at: Time,
}

/// What a dishonest site sends in place of a true message.
pub(crate) type Lie = fn(&mut World, MaGateMessage) -> MaGateMessage;

type Happening = Box<dyn FnOnce(&mut World)>;

pub(crate) struct World {
    pub(crate) now: Time,
    pub(crate) nodes: Vec<Node>,
    pub(crate) random: fastrand::Rng,
    /// Every launch so far.
    pub(crate) runs: Vec<Run>,
    /// How many messages have been sent.
    pub(crate) sent: u64,
    /// While this is some, each message is added to it, with who sent it to whom.
    pub(crate) tapped: Option<Vec<(usize, usize, MaGateMessage)>>,
    /// The share of messages that are lost, and also the share that are late or repeated.
    pub(crate) mishaps: f64,
    pub(crate) liar: Option<(usize, Lie)>,
    pub(crate) pull: (Duration, Result<(), PullFailure>),
    pub(crate) stopped_pulls: Vec<Transfer>,
    pub(crate) purged: Vec<(usize, JobId)>,
    pub(crate) program: Program,
    agenda: BTreeMap<(Time, u64), Happening>,
    planned: u64,
}

impl World {
    pub(crate) fn new(capacities: impl IntoIterator<Item = Capacity>) -> Self {
        let root = Keypair::from_seed([99; 32]);
        let node = |(number, capacity): (u8, Capacity)| {
            let key = Keypair::from_seed([number; 32]);
            let credentials = Credentials::found(
                &root,
                SiteId(key.public()),
                format!("s{number}").parse().unwrap(),
            );
            let addresses = Vec::new();
            Node {
                settings: Settings {
                    key,
                    credentials,
                    addresses,
                    capacity,
                    batch: None,
                    order: Default::default(),
                    priorities: Default::default(),
                    takes_submissions: true,
                    takes_guests: true,
                    guest_network: Default::default(),
                    grace: GRACE,
                    policy: Default::default(),
                },
                disk: Arc::default(),
                daemon: None,
                runner: RunnerId(0),
                held: BTreeMap::new(),
                lanes: Lanes::default(),
                is_broken: false,
                is_cut_off: false,
                latency: Duration::from_millis(5),
                overlooks: None,
                cluster: Cluster::default(),
            }
        };
        let mut world = Self {
            now: Time::START,
            nodes: (0..).zip(capacities).map(node).collect(),
            random: fastrand::Rng::with_seed(1),
            runs: Vec::new(),
            sent: 0,
            tapped: None,
            mishaps: 0.0,
            liar: None,
            pull: (Duration::from_millis(20), Ok(())),
            stopped_pulls: Vec::new(),
            purged: Vec::new(),
            program: Box::new(by_its_arguments),
            agenda: BTreeMap::new(),
            planned: 0,
        };
        (0..world.nodes.len()).for_each(|site| world.start(site));
        world.gossip();
        world
    }

    pub(crate) fn id(&self, site: usize) -> SiteId {
        SiteId(self.nodes[site].settings.key.public())
    }

    /// Starts a site's daemon, in place of any that runs.
    pub(crate) fn start(&mut self, site: usize) {
        self.start_with(site, |_, _, _| {});
    }

    /// As [`World::start`], with a call before the first wake.
    pub(crate) fn start_with(
        &mut self,
        site: usize,
        call: impl FnOnce(&mut MaGate, &mut Store, Time),
    ) {
        let node = &mut self.nodes[site];
        let mut store = Store::open(node.disk.clone()).unwrap();
        node.lanes.withdraw(|_, _| true);
        let attempts = node.held.iter().map(|(&id, (slot, _))| (id, slot.clone())).collect();
        let inventory =
            Inventory { runner: node.runner, attempts, allocations: node.cluster.inventory() };
        let mut magate = MaGate::new(
            node.settings.clone(),
            self.random.u64(..),
            inventory,
            &mut store,
            self.now,
        )
        .unwrap();
        node.cluster.events().for_each(|event| magate.handle(&mut store, self.now, event));
        for (&id, (_, outcome)) in &node.held {
            outcome.iter().for_each(|outcome| {
                magate.handle(&mut store, self.now, Event::Ended(id, outcome.clone()))
            });
        }
        call(&mut magate, &mut store, self.now);
        node.daemon = Some((magate, store));
        self.settle(site);
    }

    /// `kill -9`: what is not committed is lost, and the tasks run on.
    pub(crate) fn kill(&mut self, site: usize) {
        self.nodes[site].daemon = None;
    }

    pub(crate) fn cut_power(&mut self, site: usize) {
        self.kill(site);
        self.replace_runner(site);
    }

    pub(crate) fn replace_runner(&mut self, site: usize) {
        (self.nodes[site].held, self.nodes[site].lanes) = Default::default();
        self.nodes[site].runner.0 += 1;
        self.tell(
            site,
            Event::Attached(Inventory { runner: self.nodes[site].runner, ..Inventory::default() }),
        );
    }

    /// Calls a running MaGate.
    pub(crate) fn with<T>(
        &mut self,
        site: usize,
        call: impl FnOnce(&mut MaGate, &mut Store, Time) -> T,
    ) -> T {
        let (magate, store) = self.nodes[site].daemon.as_mut().expect("the daemon runs");
        let result = call(magate, store, self.now);
        self.settle(site);
        result
    }

    /// Submits a job, and waits until it would be acknowledged.
    pub(crate) fn submit(&mut self, site: usize, job: impl Into<Job>) -> JobId {
        self.submit_as(None, site, job)
    }

    pub(crate) fn submit_as(
        &mut self,
        user: Option<u8>,
        site: usize,
        job: impl Into<Job>,
    ) -> JobId {
        let submission = Submission {
            plan: Plan::new(job.into()).unwrap(),
            owner: user.map(|seed| Keypair::from_seed([seed; 32]).public()),
            user: None,
            idempotency_key: None,
            at: Timestamp(0),
            resumes: None,
        };
        let (id, mark) = self.with(site, |magate, store, now| {
            (magate.submit(store, now, submission).unwrap(), store.mark())
        });
        self.run_until(|world| world.daemon(site).1.is_durable(mark));
        id
    }

    pub(crate) fn daemon(&self, site: usize) -> &(MaGate, Store) {
        self.nodes[site].daemon.as_ref().expect("the daemon runs")
    }

    pub(crate) fn may_pull(&self, at: usize, who: usize, source: Source) -> bool {
        let (magate, store) = self.daemon(at);
        magate.may_pull(store, self.id(who), source)
    }

    /// The running sites that take themselves for a job's home.
    pub(crate) fn homes_of(&self, job: JobId) -> Vec<usize> {
        let is_home = |node: &Node| {
            node.daemon
                .as_ref()
                .is_some_and(|(it, store)| it.residence(store, job) == Residence::Here)
        };
        (0..self.nodes.len()).filter(|&site| is_home(&self.nodes[site])).collect()
    }

    pub(crate) fn home_of(&self, job: JobId) -> usize {
        let origin = || (0..self.nodes.len()).find(|&site| self.id(site).tag() == job.home);
        self.homes_of(job).first().copied().or_else(origin).unwrap()
    }

    pub(crate) fn status(&self, job: JobId) -> Status {
        let (magate, store) = self.daemon(self.home_of(job));
        magate.jobs().status(store, job).unwrap().expect("the job is known")
    }

    pub(crate) fn tasks(&self, job: JobId) -> Vec<TaskReport> {
        let (magate, store) = self.daemon(self.home_of(job));
        magate.jobs().tasks(store, job, TaskIndex(0), usize::MAX).unwrap()
    }

    pub(crate) fn runs_of(&self, job: JobId) -> Vec<&Run> {
        self.runs.iter().filter(|run| run.launch.attempt.job == job).collect()
    }

    pub(crate) fn sites_of(&self, job: JobId) -> Vec<usize> {
        self.runs_of(job).iter().map(|run| run.site).collect()
    }

    /// How many tasks run at a site.
    pub(crate) fn running_at(&self, site: usize) -> usize {
        self.nodes[site].held.values().filter(|(_, outcome)| outcome.is_none()).count()
    }

    /// How many tasks of a job run, anywhere.
    pub(crate) fn running_of(&self, job: JobId) -> usize {
        let held = self.nodes.iter().flat_map(|node| &node.held);
        held.filter(|(id, (_, outcome))| id.job == job && outcome.is_none()).count()
    }

    /// Changes a site's policy while it runs.
    pub(crate) fn set_policy(&mut self, site: usize, policy: Policy) {
        self.nodes[site].settings.policy = policy.clone();
        self.with(site, |magate, store, now| magate.reconfigure(store, now, policy, None, false));
    }

    pub(crate) fn finish(&mut self, job: JobId) -> Status {
        self.run_until(|world| world.status(job).has_ended());
        self.status(job)
    }

    pub(crate) fn pass(&mut self, span: Duration) {
        let end = self.now + span;
        self.after(span, |_| {});
        self.run_until(|world| world.now >= end);
    }

    pub(crate) fn run_until(&mut self, done: impl Fn(&Self) -> bool) {
        let deadline = self.now + secs(3 * 3600);
        while !done(self) {
            assert!(self.now < deadline, "it never came to pass");
            let alarm =
                |(site, node): (usize, &Node)| Some((node.daemon.as_ref()?.0.next_wake()?, site));
            let alarm = self.nodes.iter().enumerate().filter_map(alarm).min();
            let (&(planned, _), _) =
                self.agenda.first_key_value().expect("gossip goes on for ever");
            if let Some((time, site)) = alarm.filter(|&(time, _)| time < planned) {
                self.now = self.now.max(time);
                self.settle(site);
            } else {
                self.now = planned;
                self.agenda.pop_first().unwrap().1(self);
            }
        }
    }

    fn after(&mut self, delay: Duration, action: impl FnOnce(&mut Self) + 'static) {
        self.planned += 1;
        self.agenda.insert((self.now + delay, self.planned), Box::new(action));
    }

    /// As [`World::after`], but only if this very daemon still runs then.
    fn later_at(&mut self, site: usize, delay: Duration, action: impl FnOnce(&mut Self) + 'static) {
        let boot = self.daemon(site).1.boot();
        self.after(delay, move |world| {
            if world.nodes[site].daemon.as_ref().is_some_and(|(_, store)| store.boot() == boot) {
                action(world);
            }
        });
    }

    /// Stands in for the Nests.
    fn gossip(&mut self) {
        for site in 0..self.nodes.len() {
            for other in (0..self.nodes.len()).filter(|&other| other != site) {
                let id = self.id(other);
                let heard =
                    self.nodes[other].daemon.as_ref().filter(|_| self.can_talk(site, other));
                let heard = heard.map(|(_, store)| store.row::<OwnAdvert>(&()).unwrap().clone());
                let is_unknown = self.nodes[site].overlooks == Some(other);
                let Some((_, store)) = &mut self.nodes[site].daemon else { continue };
                let old = store.row::<Sites>(&id).cloned();
                let new = match heard {
                    _ if is_unknown => None,
                    Some(advert) => Some(Site { advert, liveness: Liveness::Up }),
                    None => old.clone().map(|row| Site { liveness: Liveness::Down, ..row }),
                };
                if new != old {
                    match new {
                        Some(row) => store.set::<Sites>(id, row),
                        None => store.unset::<Sites>(&id),
                    }
                    self.settle(site);
                }
            }
        }
        (0..self.nodes.len()).for_each(|site| self.schedule_batch_jobs(site));
        self.after(secs(1), Self::gossip);
    }

    fn can_talk(&self, a: usize, b: usize) -> bool {
        !self.nodes[a].is_cut_off && !self.nodes[b].is_cut_off
    }

    pub(crate) fn tell(&mut self, site: usize, event: Event) {
        if self.nodes[site].daemon.is_some() {
            self.with(site, |magate, store, now| magate.handle(store, now, event));
        }
    }

    fn settle(&mut self, site: usize) {
        let Some((magate, store)) = &mut self.nodes[site].daemon else { return };
        magate.wake(store, self.now);
        let effects: Vec<Effect> = std::iter::from_fn(|| magate.poll_effect(store)).collect();
        if let Some(batch) = store.take_batch() {
            self.later_at(site, SYNC, move |world| {
                world.nodes[site].disk.commit(&batch).unwrap();
                world.with(site, |_, store, _| store.committed(batch));
            });
        }
        effects.into_iter().for_each(|effect| self.carry_out(site, effect));
    }

    fn carry_out(&mut self, site: usize, effect: Effect) {
        match effect {
            Effect::Send { to, message } => {
                self.sent += 1;
                let found = (0..self.nodes.len()).find(|&other| self.id(other) == to);
                let (from, Some(to)) = (self.id(site), found) else {
                    return assert!(self.liar.is_some(), "there is no site {to}");
                };
                let message = match self.liar {
                    Some((liar, lie)) if liar == site => lie(self, message),
                    _ => message,
                };
                self.tapped.iter_mut().for_each(|all| all.push((site, to, message.clone())));
                let on_time =
                    (self.random.f64() >= self.mishaps).then_some(self.nodes[site].latency);
                let late = (self.random.f64() < self.mishaps)
                    .then(|| Duration::from_millis(self.random.u64(1..20_000)));
                for delay in on_time.into_iter().chain(late) {
                    let event = Event::Message { from, message: message.clone() };
                    self.after(delay, move |world| {
                        if world.can_talk(site, to) {
                            world.tell(to, event);
                        }
                    });
                }
            }
            Effect::Discard(..) | Effect::Evict(..) => {
                unreachable!("the fault simulator has those")
            }
            Effect::Pull { transfer, .. } => {
                let (takes, result) = self.pull.clone();
                self.later_at(site, takes, move |world| {
                    world.tell(site, Event::Pulled(transfer, result))
                });
            }
            Effect::Purge(job) => {
                self.purged.push((site, job));
                self.later_at(site, Duration::ZERO, move |world| {
                    world.tell(site, Event::Purged(job))
                })
            }
            Effect::StopPull(transfer) => self.stopped_pulls.push(transfer),
            // A file lists as many lines as it has bytes.
            Effect::Read(ticket, files) => {
                let lines = |file: Reading| {
                    Table::list(
                        &file.name,
                        (0..file.blob.size.0).map(|it| it.to_string()).collect(),
                    )
                };
                let event = Event::Read(ticket, Ok(files.into_iter().map(lines).collect()));
                self.later_at(site, SYNC * 5, move |world| world.tell(site, event));
            }
            Effect::Launch(launch) => {
                let id = launch.attempt;
                match self.nodes[site].lanes.enter(launch.lane, id, launch) {
                    Some(launch) => self.launch(site, launch),
                    None => self.after(LANE_PATIENCE, move |world| world.give_back(site, id)),
                }
            }
            Effect::Cancel(id) => {
                self.give_back(site, id);
                self.end_after(SYNC, site, id, Outcome::bare(Ending::Cancelled))
            }
            Effect::Forget(id) => drop(self.nodes[site].held.remove(&id)),
            Effect::Acquire(id, shape) => self.nodes[site].cluster.submit(id, shape),
            Effect::Release(id) => self.nodes[site].cluster.cancel(id),
            Effect::Changed { .. } => {}
        }
    }

    fn give_back(&mut self, site: usize, id: AttemptId) {
        if !self.nodes[site].lanes.withdraw(|queued, _| queued == id).is_empty() {
            self.later_at(site, Duration::ZERO, move |world| {
                world.tell(site, Event::Unstarted(id))
            });
        }
    }

    fn launch(&mut self, site: usize, launch: Launch) {
        let id = launch.attempt;
        let is_new = self.runs.iter().all(|run| run.launch.attempt != id);
        assert!(is_new || self.liar.is_some(), "{id} is launched twice");
        let node = &mut self.nodes[site];
        node.held.insert(id, (launch.slot.clone(), None));
        let slots: Vec<&Slot> =
            node.held.values().filter(|(_, ended)| ended.is_none()).map(|(slot, _)| slot).collect();
        let mut gpus: Vec<u32> = slots.iter().flat_map(|slot| slot.gpus.clone()).collect();
        gpus.sort_unstable();
        let has = &node.settings.capacity;
        assert!(
            slots.iter().map(|slot| slot.cores).sum::<u32>() <= has.cores,
            "cores are oversubscribed"
        );
        assert!(
            slots.iter().map(|slot| slot.memory.0).sum::<u64>() <= has.memory.0,
            "memory is oversubscribed"
        );
        assert!(
            gpus.is_sorted_by(|a, b| a < b) && gpus.iter().all(|&gpu| gpu < has.gpus),
            "a GPU is shared"
        );

        let (millis, mut outcome) = (self.program)(site, &launch);
        outcome.usage.wall = Duration::from_millis(millis).into();
        if node.is_broken {
            self.end_after(
                SYNC,
                site,
                id,
                Outcome::bare(Ending::StartFault("its scratch disk is broken".into())),
            );
        } else {
            self.end_after(Duration::from_millis(millis), site, id, outcome);
        }
        self.runs.push(Run { site, launch, at: self.now });
    }

    fn end_after(&mut self, delay: Duration, site: usize, id: AttemptId, outcome: Outcome) {
        self.after(delay, move |world| {
            if let Some((_, ended @ None)) = world.nodes[site].held.get_mut(&id) {
                *ended = Some(outcome.clone());
                if let Some((_, next)) = world.nodes[site].lanes.leave(id) {
                    world.launch(site, next);
                }
                world.tell(site, Event::Ended(id, outcome));
            }
        });
    }
}
