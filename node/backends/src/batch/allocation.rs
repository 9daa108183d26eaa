//! One allocation as the node sees it: the replay of its orders and its reports.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io;
use std::time::{Duration, Instant, SystemTime};

use smartgrid_dialects::{BatchId, End};
use smartgrid_proto::{
    AllocationNews, AttemptId, Checkpoint, Ending, Eviction, Hash, Launch, Outcome,
};

use super::endings;
use super::mail::{self, Mail};
use super::messages::{Order, PilotConfig, Report};
use super::spool::{self, AllocationDir};
use crate::{Error, removal};

/// A pilot with no task hears this often that the node is still there.
const HEARTBEAT: Duration = Duration::from_secs(15);

/// A pilot that has not stopped a task this long after its grace period may be suspended.
const UNRESPONSIVE_AFTER: Duration = Duration::from_secs(30);

/// What the driver has to pass on.
pub(super) enum AllocationEvent {
    Changed(AllocationNews),
    /// Its files are still in the spool.
    Ended(AttemptId, Box<Outcome>),
    /// Likewise.
    Saved(AttemptId, Checkpoint),
    Peeked(u64),
    /// The pilot ignores a cancellation, so only the batch system can stop its task.
    Unresponsive,
    /// It is a trial, and too short for a task.
    Outlasted,
}

struct AssignedAttempt {
    launch: Launch,
    state: AttemptState,
}

enum AttemptState {
    /// Its inputs are on their way to the spool.
    StagingInputs,
    /// It was sent to the pilot as the order with this number.
    Sent {
        order: u64,
        at: SystemTime,
        killed: Option<Box<Outcome>>,
    },
    Ended,
}

pub(super) struct Allocation {
    pub dir: AllocationDir,
    pub config: PilotConfig,
    /// The inputs that its tasks have used. The next may well use them too.
    pub inputs: BTreeSet<Hash>,
    pub has_pilot: bool,
    /// Whether the MaGate has let go of it or heard that it is gone.
    pub is_dismissed: bool,
    /// Whether the batch system is done with it.
    is_over: bool,
    attempts: BTreeMap<AttemptId, AssignedAttempt>,
    orders: Mail,
    orders_sent: u64,
    reports: Mail,
    last_order: Instant,
    /// Since when it has been told to stop its task.
    cancelled: Option<Instant>,
    last_activity: Instant,
    pub next_poll: Instant,
    pub events: Vec<AllocationEvent>,
}

impl Allocation {
    /// The mail is there before the pilot looks for it: NFS would remember that it was not.
    pub(super) fn create(dir: AllocationDir, config: PilotConfig) -> io::Result<Self> {
        fs::create_dir(&dir.0)?;
        File::create_new(dir.orders())?;
        File::create_new(dir.reports())?;
        config.write(&dir)?;
        Ok(Self::new(dir, config))
    }

    fn new(dir: AllocationDir, config: PilotConfig) -> Self {
        let now = Instant::now();
        Self {
            orders: Mail::new(dir.orders()),
            reports: Mail::new(dir.reports()),
            dir,
            config,
            inputs: BTreeSet::new(),
            has_pilot: false,
            is_dismissed: false,
            is_over: false,
            attempts: BTreeMap::new(),
            orders_sent: 0,
            last_order: now,
            cancelled: None,
            last_activity: now,
            next_poll: now,
            events: Vec::new(),
        }
    }

    /// Takes up one that an earlier daemon made. Its reports are read at the next poll.
    pub(super) fn resume(dir: AllocationDir) -> Result<Self, Error> {
        let mut allocation = Self::new(dir.clone(), PilotConfig::read(&dir)?);
        // Only the last launch can still run, and few orders follow that.
        let at = fs::metadata(dir.orders())?.modified()?;
        for order in allocation.orders.receive()? {
            allocation.orders_sent += 1;
            match order {
                Order::Launch(launch) => allocation.assign(launch, allocation.sent_at(at)),
                Order::Forget(attempt) => drop(allocation.attempts.remove(&attempt)),
                Order::Leave => allocation.is_dismissed = true,
                Order::Cancel(_) | Order::Evict(..) | Order::Peek { .. } | Order::Heartbeat => {}
            }
        }
        Ok(allocation)
    }

    pub(super) fn launches(&self) -> impl Iterator<Item = &Launch> {
        self.attempts.values().map(|assigned| &assigned.launch)
    }

    /// What the batch system calls it, if that has been recorded.
    pub(super) fn batch_id(&self) -> Option<BatchId> {
        spool::read(&self.dir.batch_id()).ok()
    }

    /// The state of an attempt that was launched by the latest order.
    fn sent_at(&self, at: SystemTime) -> AttemptState {
        AttemptState::Sent { order: self.orders_sent, at, killed: None }
    }

    fn assign(&mut self, launch: Launch, state: AttemptState) {
        self.inputs.extend(launch.objects().map(|it| it.root().hash));
        self.attempts.insert(launch.attempt, AssignedAttempt { launch, state });
    }

    pub(super) fn admit(&mut self, launch: Launch) {
        self.assign(launch, AttemptState::StagingInputs);
    }

    /// Sends an attempt whose inputs have been placed, unless it has ended meanwhile.
    pub(super) fn send(&mut self, attempt: AttemptId, placed: io::Result<()>) {
        let Some(assigned) = self.attempts.get(&attempt) else { return };
        let AttemptState::StagingInputs = assigned.state else { return };
        let launch = assigned.launch.clone();
        let unsent = if let Err(error) = placed {
            Ending::StartFault(format!("cannot put its inputs in the spool: {error}"))
        } else if self.is_dismissed {
            endings::too_late()
        } else if let Err(error) = self.order(&Order::Launch(launch.clone())) {
            Ending::SiteFault(format!("cannot write to the spool: {error}"))
        } else {
            return self.assign(launch, self.sent_at(SystemTime::now()));
        };
        self.end(attempt, Outcome::bare(unsent));
    }

    /// Cancels an attempt, or evicts it for a reason.
    pub(super) fn stop(&mut self, attempt: AttemptId, why: Option<Eviction>) {
        match self.state(attempt) {
            Some(AttemptState::StagingInputs) => {
                self.end(attempt, Outcome::bare(why.map_or(Ending::Cancelled, Ending::Evicted)))
            }
            // The home repeats a cancellation until the attempt has ended.
            Some(AttemptState::Sent { .. }) => {
                // A last checkpoint can take long to reach the spool.
                if why.is_none() || !self.has_checkpoint(attempt) {
                    self.cancelled.get_or_insert_with(Instant::now);
                }
                _ = self
                    .order(&why.map_or(Order::Cancel(attempt), |why| Order::Evict(attempt, why)));
            }
            Some(AttemptState::Ended) | None => {}
        }
    }

    pub(super) fn forget(&mut self, attempt: AttemptId) {
        if self.attempts.remove(&attempt).is_some() {
            _ = self.order(&Order::Forget(attempt));
            _ = removal::remove(&self.dir.outputs(attempt));
        }
    }

    pub(super) fn has_checkpoint(&self, attempt: AttemptId) -> bool {
        self.attempts.get(&attempt).is_some_and(|it| !it.launch.work.action.checkpoint.is_empty())
    }

    pub(super) fn runs(&self, attempt: AttemptId) -> bool {
        matches!(self.state(attempt), Some(AttemptState::Sent { .. }))
    }

    fn state(&self, attempt: AttemptId) -> Option<&AttemptState> {
        self.attempts.get(&attempt).map(|it| &it.state)
    }

    pub(super) fn is_done(&self) -> bool {
        self.is_over && self.attempts.is_empty()
    }

    pub(super) fn order(&mut self, order: &Order) -> io::Result<()> {
        // An order that a power cut undoes would pass for proof that its task never started.
        let is_durable = matches!(order, Order::Launch(it) if it.work.action.at_most_once);
        self.orders.send(order, is_durable)?;
        let now = Instant::now();
        (self.orders_sent, self.last_order) = (self.orders_sent + 1, now);
        if !matches!(order, Order::Heartbeat | Order::Peek { .. }) {
            (self.last_activity, self.next_poll) = (now, now);
        }
        Ok(())
    }

    /// Reads its reports. A file system that fails says nothing about the pilot.
    pub(super) fn poll(&mut self, longest_pause: Duration) -> io::Result<()> {
        self.next_poll = Instant::now() + longest_pause;
        for report in self.reports.receive()? {
            if !matches!(report, Report::Peeked(_)) {
                self.last_activity = Instant::now();
            }
            self.on_report(report);
        }
        let patience = self.config.kill_grace.duration() + UNRESPONSIVE_AFTER;
        if self.cancelled.take_if(|since| since.elapsed() > patience).is_some() {
            self.dismiss(AllocationNews::Gone);
            self.events.push(AllocationEvent::Unresponsive);
        }
        let is_busy = self.attempts.keys().any(|&attempt| self.runs(attempt));
        if self.has_pilot && !self.is_dismissed && !is_busy && self.last_order.elapsed() > HEARTBEAT
        {
            self.order(&Order::Heartbeat)?;
        }
        self.next_poll = Instant::now() + mail::pause(self.last_activity, longest_pause);
        Ok(())
    }

    fn on_report(&mut self, report: Report) {
        match report {
            Report::Up => {
                self.has_pilot = true;
                self.notify(AllocationNews::Up);
            }
            Report::Spent => self.notify(AllocationNews::Spent),
            Report::Saved(attempt, checkpoint) => {
                self.events
                    .retain(|it| !matches!(it, AllocationEvent::Saved(its, _) if *its == attempt));
                self.events.extend(
                    self.runs(attempt).then_some(AllocationEvent::Saved(attempt, checkpoint)),
                );
            }
            Report::Ended(attempt, mut outcome) => {
                let launch = self.attempts.get(&attempt).map(|it| &it.launch);
                let is_outlasted = match outcome.ending {
                    Ending::TimedOut(limit) => {
                        launch.is_some_and(|it| it.work.action.needs.time != Some(limit))
                    }
                    Ending::Evicted(Eviction::TimeLimit(_)) => true,
                    _ => false,
                };
                if is_outlasted && self.config.trial.has_longer_queue {
                    self.events.push(AllocationEvent::Outlasted);
                    if let Ending::TimedOut(_) = outcome.ending {
                        outcome.ending = Ending::Evicted(Eviction::Batch);
                    }
                }
                self.end(attempt, outcome)
            }
            Report::Killed(attempt, outcome) => {
                let state = self.attempts.get_mut(&attempt).map(|it| &mut it.state);
                if let Some(AttemptState::Sent { killed, .. }) = state {
                    *killed = Some(outcome.into());
                }
            }
            Report::Peeked(number) => self.events.push(AllocationEvent::Peeked(number)),
            Report::Left { orders_read } => {
                self.dismiss(AllocationNews::Gone);
                for (&attempt, AssignedAttempt { state, .. }) in &mut self.attempts {
                    if matches!(*state, AttemptState::Sent { order, .. } if order > orders_read) {
                        (*state, self.cancelled) = (AttemptState::Ended, None);
                        let outcome = Outcome::bare(endings::too_late());
                        self.events.push(AllocationEvent::Ended(attempt, outcome.into()));
                    }
                }
            }
        }
    }

    /// The batch system is done with it, and all its reports have been read.
    pub(super) fn conclude(&mut self, end: Option<&End>) {
        self.is_over = true;
        let was_accepted = end.is_some() || self.dir.batch_id().exists();
        self.dismiss(match self.has_pilot || !was_accepted {
            true => AllocationNews::Gone,
            false => {
                AllocationNews::Refused(endings::startup_failure(end, self.dir.last_log_line()))
            }
        });
        for (&attempt, AssignedAttempt { launch, state }) in &mut self.attempts {
            if let AttemptState::Sent { at, killed, .. } = state {
                let (ran, killed) = (at.elapsed().unwrap_or_default(), killed.take());
                let seen = killed.as_ref().map(|it| it.ending.clone());
                let ending = if self.config.trial.is_one() && end == Some(&End::TimedOut) {
                    self.events.push(AllocationEvent::Outlasted);
                    Ending::Evicted(Eviction::Batch)
                } else {
                    endings::ending(launch, ran, seen, end)
                };
                let outcome = match killed {
                    Some(outcome) => Outcome { ending, ..*outcome },
                    None => Outcome::bare(ending),
                };
                self.events.push(AllocationEvent::Ended(attempt, outcome.into()));
                *state = AttemptState::Ended;
            }
        }
    }

    pub(super) fn dismiss(&mut self, news: AllocationNews) {
        self.notify(news);
        self.is_dismissed = true;
    }

    fn notify(&mut self, news: AllocationNews) {
        self.events.extend((!self.is_dismissed).then_some(AllocationEvent::Changed(news)));
    }

    fn end(&mut self, attempt: AttemptId, outcome: Outcome) {
        if let Some(assigned) =
            self.attempts.get_mut(&attempt).filter(|it| !matches!(it.state, AttemptState::Ended))
        {
            (assigned.state, self.cancelled) = (AttemptState::Ended, None);
            self.events.push(AllocationEvent::Ended(attempt, outcome.into()));
        }
    }
}
