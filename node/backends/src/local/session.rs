//! The time that a daemon spends attached to one runner.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use smartgrid_datastore::{FileStore, Protection};
use smartgrid_proto::{
    Attempt, AttemptId, Ending, HomeTag, JobId, Launch, Outcome, Stream, TaskIndex,
};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};
use tokio::task::JoinSet;
use tokio::time::{Instant, MissedTickBehavior};

use super::checkpoints::{self, KnownFiles};
use super::connection::Connection;
use super::given::GivenRecords;
use super::inputs::{self, Wanted};
use super::install::{self, InstallOrder, Installer};
use super::outputs::Room;
use super::sharing::{Prepared, Sharing, Wait};
use super::task::TaskBuilder;
use super::{Event, InSpool, Inspection, PeekReply, Request, outputs, snapshot};
use crate::Settings;
use crate::account::Account;
use crate::protocol::{Extras, Greeting, Moment, Order, Remains, Report, Task};
use crate::runner::SpareLinks;
use crate::scratch::{SlotId, StageId};
use crate::shared::{Cache, Lease};

/// How often a full disk and the runner's files are looked at.
const LOOK: Duration = Duration::from_secs(1);
/// How long output waits for room. It may be that very output which fills the disk.
const PATIENCE: Duration = Duration::from_secs(3600);

/// An ended attempt whose files are still in scratch.
struct Unstored {
    remains: Box<Remains>,
    since: Instant,
    /// How long after that they were last tried.
    tried: Duration,
}

/// The two places between which files move.
pub(super) struct Places {
    pub files: FileStore,
    pub scratch: PathBuf,
    /// The owner of scratch.
    pub account: Account,
    pub given: GivenRecords,
}

enum Stage {
    /// Its data or its software is being laid out.
    Waiting(#[expect(dead_code, reason = "held to be dropped")] Wait),
    /// Its inputs are being placed. Dropping this stops that.
    Placing(Box<Task>, #[expect(dead_code, reason = "held to be dropped")] Wanted),
    /// The runner holds it. Those who read its files watch the `Arc`, which is replaced at its end.
    Sent(Arc<()>),
    /// It ended before the runner heard of it.
    Unsent,
}

/// The result of work on a blocking thread.
enum Moved {
    In(AttemptId, io::Result<StageId>),
    Out(AttemptId, Outcome),
    NoRoom(AttemptId, Unstored),
    /// A checkpoint has been saved or not. The attempt goes on, unless it has left these remains.
    Saved(AttemptId, io::Result<Option<Event>>, KnownFiles, Option<Box<Remains>>),
}

pub(super) struct Session<'a> {
    connection: Connection,
    links: SpareLinks,
    builder: TaskBuilder,
    places: Arc<Places>,
    events: &'a UnboundedSender<Event>,
    attempts: BTreeMap<AttemptId, Stage>,
    sharing: Sharing,
    latest_start: Option<Instant>,
    /// What keeps each attempt's data and software from being pruned.
    leases: BTreeMap<AttemptId, Vec<Arc<Lease>>>,
    install_orders: UnboundedReceiver<InstallOrder>,
    /// Who waits for each attempt that is an installer's.
    installs: BTreeMap<AttemptId, mpsc::Sender<Outcome>>,
    peeks: VecDeque<PeekReply>,
    inspections: VecDeque<(AttemptId, Inspection)>,
    known_files: BTreeMap<AttemptId, KnownFiles>,
    moving: JoinSet<Moved>,
    /// Those for which the node's disk had no room.
    unstored: BTreeMap<AttemptId, Unstored>,
    /// What keeps each attempt's files in the store until the MaGate knows of them.
    unclaimed: BTreeMap<AttemptId, Protection>,
}

impl<'a> Session<'a> {
    pub(super) fn new(
        (mut connection, greeting): (Connection, Greeting),
        settings: &Settings,
        spool: Option<&InSpool>,
        files: &FileStore,
        events: &'a UnboundedSender<Event>,
    ) -> Self {
        let builder = TaskBuilder::new(settings, &greeting);
        let engine = builder.engine().filter(|_| !connection.is_outdated);
        engine.into_iter().for_each(|it| connection.push(&Order::Sweep(it.into())));
        let Greeting { mut inventory, scratch, user, account, cgroup_fault } = greeting;
        if let Some(error) = cgroup_fault {
            tracing::warn!(error, "cannot make cgroups; tasks' limits are enforced by sampling");
        }
        if settings.scratch.canonicalize().ok().is_none_or(|wanted| wanted != scratch)
            || settings.user != user
        {
            tracing::warn!(
                "the runner keeps its `scratch` and `user` until the node restarts with no tasks"
            );
        }
        // Nobody waits for an earlier daemon's installers.
        let orphans = inventory.attempts.extract_if(.., |(id, _)| install::is_install(*id));
        orphans.for_each(|(id, _)| connection.push(&Order::Forget(id)));
        let attempts =
            inventory.attempts.iter().map(|(id, _)| (*id, Stage::Sent(Arc::default()))).collect();
        let given =
            GivenRecords::open(&settings.dir.given(), inventory.attempts.iter().map(|it| it.0));
        _ = events.send(Event::Attached(inventory));
        if connection.is_outdated {
            tracing::warn!("no task starts until those that ran before the upgrade have ended");
            _ = events.send(Event::Outdated);
        }
        let places =
            Arc::new(Places { files: files.clone(), scratch: scratch.into(), account, given });
        let cache = match spool {
            Some(spool) => Cache::in_spool(&spool.path, places.account.clone()),
            None => Cache::in_scratch(&places.scratch, places.account.clone()),
        };
        let (installer, install_orders) = Installer::new();
        let sharing = Sharing::new(
            cache,
            Arc::clone(&places),
            installer,
            crate::profile::Puller::of(settings),
        );
        let (leases, installs, peeks, moving, unstored, unclaimed) = Default::default();
        let links = SpareLinks::mended(&settings.dir);
        Self {
            connection,
            links,
            builder,
            places,
            events,
            attempts,
            sharing,
            latest_start: spool.map(|it| it.latest_start.into()),
            leases,
            install_orders,
            installs,
            peeks,
            inspections: VecDeque::new(),
            known_files: BTreeMap::new(),
            moving,
            unstored,
            unclaimed,
        }
    }

    /// Ends well when the daemon lets go, and with an error when another runner is needed.
    pub(super) async fn run(
        &mut self,
        requests: &mut UnboundedReceiver<Request>,
        pings: &mut UnboundedReceiver<PeekReply>,
    ) -> io::Result<()> {
        let mut looks = tokio::time::interval(LOOK);
        looks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            if self.has_seen_out() {
                self.connection.flush();
                return Err(io::ErrorKind::Unsupported.into());
            }
            tokio::select! {
                // Requests go first, so that a burst of them is one write.
                biased;
                request = requests.recv() => match request {
                    Some(request) => self.serve(request),
                    None => break,
                },
                Some(moved) = self.moving.join_next() => self.proceed(moved?),
                report = self.connection.receive() => self.on_report(report?),
                Some((attempt, prepared)) = self.sharing.next() => self.on_prepared(attempt, prepared),
                Some(order) = self.install_orders.recv() => self.on_install_order(order),
                Some(reply) = pings.recv() => self.ping(reply),
                _ = looks.tick() => {
                    self.links.mend_if_still_amiss();
                    self.collect_unstored();
                    self.sharing.prune_if_short();
                }
            }
        }
        for attempt in std::mem::take(&mut self.installs).into_keys() {
            self.serve(Request::Forget(attempt));
        }
        self.connection.flush();
        Ok(())
    }

    /// Whether the runner is outdated and holds nothing, so that it ends once it is let go.
    pub(super) fn has_seen_out(&self) -> bool {
        self.connection.is_outdated && self.attempts.is_empty()
    }

    /// The attempts that have not been forgotten.
    pub(super) fn into_attempts(self) -> Vec<AttemptId> {
        self.attempts.into_keys().filter(|it| !install::is_install(*it)).collect()
    }

    fn serve(&mut self, request: Request) {
        match request {
            Request::Launch(launch) => self.launch(launch),
            Request::Cancel(attempt) if self.unstored.remove(&attempt).is_some() => {
                self.proceed(Moved::Out(attempt, Outcome::bare(Ending::Cancelled)));
            }
            Request::Cancel(attempt) => match self.attempts.get(&attempt) {
                Some(Stage::Waiting(_) | Stage::Placing(..)) => {
                    self.end_unsent(attempt, Ending::Cancelled)
                }
                Some(Stage::Sent(_)) => self.connection.push(&Order::Cancel(attempt)),
                Some(Stage::Unsent) | None => {}
            },
            Request::Evict(attempt, why) => match self.attempts.get(&attempt) {
                Some(Stage::Waiting(_) | Stage::Placing(..)) => {
                    self.end_unsent(attempt, Ending::Evicted(why))
                }
                Some(Stage::Sent(_)) if self.connection.is_outdated => {
                    self.connection.push(&Order::Cancel(attempt))
                }
                Some(Stage::Sent(_)) => self.connection.push(&Order::Evict(attempt, why)),
                Some(Stage::Unsent) | None => {}
            },
            Request::Inspect(..) | Request::Visit(..) if self.connection.is_outdated => {}
            Request::Inspect(attempt, inspection) => {
                self.connection.push(&Order::Inspect(attempt));
                self.inspections.push_back((attempt, inspection));
            }
            Request::Visit(attempt, visit, socket) => {
                self.connection.files.outgoing.push(socket);
                self.connection.push(&Order::Visit(attempt, visit));
            }
            Request::Prune(retention) => self.sharing.prune(retention),
            Request::Purge(purge) => self.sharing.purge(purge),
            Request::Forget(attempt) => {
                if let Some(Stage::Sent(_)) = self.forget(attempt) {
                    self.connection.push(&Order::Forget(attempt));
                }
            }
            Request::Peek { attempt, stream, offset, reply } => match self.attempts.get(&attempt) {
                Some(Stage::Sent(_)) => {
                    self.connection.push(&Order::Peek { attempt, stream, offset });
                    self.peeks.push_back(reply);
                }
                stage => _ = reply.send(stage.map(|_| Vec::new())),
            },
        }
    }

    fn forget(&mut self, attempt: AttemptId) -> Option<Stage> {
        self.leases.remove(&attempt);
        self.known_files.remove(&attempt);
        self.unstored.remove(&attempt);
        self.unclaimed.remove(&attempt);
        self.places.given.forget(attempt);
        self.attempts.remove(&attempt)
    }

    /// The runner answers a peek even at an attempt that there has never been.
    fn ping(&mut self, reply: PeekReply) {
        let job = JobId { home: HomeTag([0; 5]), number: 0 };
        let attempt = AttemptId { job, attempt: Attempt { task: TaskIndex(0), number: 0 } };
        self.connection.push(&Order::Peek { attempt, stream: Stream::Stdout, offset: 0 });
        self.peeks.push_back(reply);
    }

    fn launch(&mut self, launch: Launch) {
        let attempt = launch.attempt;
        if self.attempts.contains_key(&attempt) {
            return;
        }
        if self.connection.is_outdated {
            return self.end_unsent(attempt, Ending::StartFault("it is being upgraded".into()));
        }
        if install::is_install(attempt) {
            return self.end_unsent(attempt, Ending::StartFault("no job has such a task".into()));
        }
        match self.sharing.prepare(&launch) {
            Ok(prepared) => self.start(prepared),
            Err(wait) => _ = self.attempts.insert(attempt, Stage::Waiting(wait)),
        }
    }

    fn on_prepared(&mut self, attempt: AttemptId, prepared: Result<Prepared, Ending>) {
        if let Some(Stage::Waiting(_)) = self.attempts.get(&attempt) {
            let is_late = self.latest_start.is_some_and(|it| it < Instant::now());
            match prepared {
                Ok(it) if is_late && it.launch.max_time.is_some() => {
                    self.end_unsent(attempt, crate::batch::too_late());
                }
                Ok(prepared) => self.start(prepared),
                Err(ending) => self.end_unsent(attempt, ending),
            }
        }
    }

    fn on_install_order(&mut self, order: InstallOrder) {
        match order {
            InstallOrder::Start(prepared, installer) => {
                self.installs.insert(prepared.launch.attempt, installer);
                self.start(*prepared);
            }
            InstallOrder::Cancel(attempt) => self.serve(Request::Cancel(attempt)),
        }
    }

    fn start(&mut self, prepared: Prepared) {
        let (task, Prepared { launch, leases, .. }) = (self.builder.task(&prepared), prepared);
        let attempt = launch.attempt;
        self.leases.extend((!leases.is_empty()).then_some((attempt, leases)));
        match task {
            Err(ending) => self.end_unsent(attempt, ending),
            Ok(task) if !inputs::is_needed(&launch) => self.send(task),
            Ok(task) => {
                let (wanted, places) = (Wanted::default(), Arc::clone(&self.places));
                let interest = wanted.interest();
                self.attempts.insert(attempt, Stage::Placing(task, wanted));
                self.moving.spawn_blocking(move || {
                    let placed = inputs::place(&places, &launch, &interest);
                    Moved::In(attempt, placed)
                });
            }
        }
    }

    fn send(&mut self, task: Box<Task>) {
        self.attempts.insert(task.attempt, Stage::Sent(Arc::default()));
        self.connection.push(&Order::Launch(task));
    }

    fn on_report(&mut self, report: Report) {
        match report {
            Report::Peeked(bytes) => {
                if let Some(reply) = self.peeks.pop_front() {
                    _ = reply.send(bytes.map(serde_bytes::ByteBuf::into_vec));
                }
            }
            Report::Ended(attempt, remains) => self.on_end(attempt, remains, Extras::default()),
            Report::EndedWith(attempt, remains, extras) => self.on_end(attempt, remains, extras),
            Report::Paused(attempt, slot, moment) => self.save(attempt, slot, moment, None),
            Report::Inspected(found) => match self.inspections.pop_front().zip(found) {
                Some(((_, Inspection::Usage(reply)), (_, usage))) => _ = reply.send(usage),
                Some(((attempt, Inspection::Files(paths, reply)), (slot, _))) => {
                    if let Some(Stage::Sent(running)) = self.attempts.get(&attempt) {
                        let (places, running) = (Arc::clone(&self.places), Arc::downgrade(running));
                        _ = snapshot::open(places, (slot, running), paths).map(|it| reply.send(it));
                    }
                }
                None => {}
            },
            Report::Unstarted(attempt) => {
                if self.forget(attempt).is_some() {
                    _ = self.events.send(Event::Unstarted(attempt));
                }
            }
        }
    }

    fn on_end(&mut self, attempt: AttemptId, remains: Box<Remains>, extras: Extras) {
        if let Some(Stage::Sent(running)) = self.attempts.get_mut(&attempt) {
            *running = Arc::default();
        }
        match (remains.slot, extras.checkpoint) {
            (Some(slot), Some(moment)) => self.save(attempt, slot, moment, Some(remains)),
            (Some(_), None) => self.collect(attempt, remains, Instant::now()),
            (None, _) => {
                let (outcome, _) = outputs::collect(&self.places, attempt, &remains, extras.taken);
                self.proceed(Moved::Out(attempt, outcome));
            }
        }
    }

    fn save(
        &mut self,
        attempt: AttemptId,
        slot: SlotId,
        moment: Box<Moment>,
        remains: Option<Box<Remains>>,
    ) {
        let places = Arc::clone(&self.places);
        let mut known = self.known_files.remove(&attempt).unwrap_or_default();
        self.moving.spawn_blocking(move || {
            let saved = checkpoints::save(&places, (attempt, slot), &moment, &mut known);
            Moved::Saved(attempt, saved, known, remains)
        });
    }

    /// Stores the files that an attempt has left in a slot.
    fn collect(&mut self, attempt: AttemptId, remains: Box<Remains>, since: Instant) {
        if self.attempts.contains_key(&attempt) {
            self.unclaimed.insert(attempt, self.places.files.protect_new_files());
        }
        let (places, tried) = (Arc::clone(&self.places), since.elapsed());
        self.moving.spawn_blocking(move || {
            match outputs::collect(&places, attempt, &remains, Vec::new()) {
                (_, Room::Lacking) if tried < PATIENCE => {
                    Moved::NoRoom(attempt, Unstored { remains, since, tried })
                }
                (outcome, _) => Moved::Out(attempt, outcome),
            }
        });
    }

    /// The pauses double, as a try at a large file fills the disk for a moment.
    fn collect_unstored(&mut self) {
        for (attempt, it) in std::mem::take(&mut self.unstored) {
            let waited = it.since.elapsed();
            if waited >= PATIENCE || (waited >= it.tried * 2 && !self.places.files.is_full()) {
                self.collect(attempt, it.remains, it.since);
            } else {
                self.unstored.insert(attempt, it);
            }
        }
    }

    fn proceed(&mut self, moved: Moved) {
        match moved {
            // Once it is forgotten, its files may have gone while they were being read.
            Moved::Out(attempt, outcome) => {
                if self.attempts.contains_key(&attempt) {
                    self.report_end(attempt, outcome);
                }
            }
            Moved::Saved(attempt, ..) if !self.attempts.contains_key(&attempt) => {}
            Moved::Saved(attempt, saved, known, remains) => {
                self.known_files.insert(attempt, known);
                let saved = saved.map(|event| event.is_some_and(|it| self.events.send(it).is_ok()));
                let saved = saved.map_err(|error| error.to_string()).inspect_err(|error| {
                    tracing::warn!(job = %attempt.job, error, "a checkpoint cannot be saved")
                });
                match remains {
                    Some(remains) => self.collect(attempt, remains, Instant::now()),
                    None => self.connection.push(&Order::Resume(attempt, saved)),
                }
            }
            Moved::NoRoom(attempt, remains) => {
                self.unclaimed.remove(&attempt);
                if self.attempts.contains_key(&attempt) {
                    self.unstored.insert(attempt, remains);
                }
            }
            Moved::In(attempt, placed) => match (self.attempts.remove(&attempt), placed) {
                (Some(Stage::Placing(task, _)), Ok(inputs)) => {
                    self.send(Box::new(Task { inputs: Some(inputs), ..*task }));
                }
                (Some(Stage::Placing(..)), Err(error)) => {
                    let cause = format!("cannot place its inputs in scratch: {error}");
                    self.end_unsent(attempt, Ending::StartFault(cause));
                }
                (stage, placed) => {
                    self.attempts.extend(stage.map(|stage| (attempt, stage)));
                    if let Ok(unwanted) = placed {
                        let places = Arc::clone(&self.places);
                        tokio::task::spawn_blocking(move || inputs::remove(&places, unwanted));
                    }
                }
            },
        }
    }

    fn end_unsent(&mut self, attempt: AttemptId, ending: Ending) {
        self.attempts.insert(attempt, Stage::Unsent);
        self.report_end(attempt, Outcome::bare(ending));
    }

    fn report_end(&mut self, attempt: AttemptId, outcome: Outcome) {
        match self.installs.remove(&attempt) {
            Some(installer) => {
                _ = installer.send(outcome);
                self.serve(Request::Forget(attempt));
            }
            None => _ = self.events.send(Event::Ended { attempt, outcome }),
        }
    }
}
