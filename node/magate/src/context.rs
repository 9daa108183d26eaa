//! What every component is handed: the store, the time, and the ways out.

use std::collections::VecDeque;
use std::time::Duration;

use smartgrid_datastore::meet::{Liveness, Sites};
use smartgrid_datastore::{Outbox, Store};
use smartgrid_proto::wire::v1::{Command, MaGateMessage, Order, Progress, Report};
use smartgrid_proto::{Attempt, AttemptId, JobId, Launch, SiteId, Span, Stamp, Time};

use crate::alarms::{Alarm, Alarms};
use crate::keeping::Gates;
use crate::{Counters, Effect, Settings};

/// The part of a MaGate that its components share.
#[derive(Debug)]
pub(crate) struct Shared {
    pub(crate) settings: Settings,
    pub(crate) alarms: Alarms,
    pub(crate) counters: Counters,
    pub(crate) gates: Gates,
    pub(crate) is_disk_full: bool,
    /// The longest that a task may run: by the operator's word, and by the batch system's.
    pub(crate) max_times: [Option<Span>; 2],
    /// Messages to this very site. They need not wait for a commit: what they cause is written
    /// later to the same store, and so is never durable before what caused them.
    pub(crate) loopback: VecDeque<MaGateMessage>,
    launches: VecDeque<Launch>,
    outbox: Outbox<Effect>,
    stamp: Stamp,
    random: fastrand::Rng,
}

impl Shared {
    pub(crate) fn new(settings: Settings, seed: u64, boot: u32) -> Self {
        Self {
            max_times: [settings.capacity.max_time, None],
            settings,
            alarms: Alarms::default(),
            counters: Counters::new(),
            gates: Gates::default(),
            is_disk_full: false,
            loopback: VecDeque::new(),
            launches: VecDeque::new(),
            outbox: Outbox::default(),
            stamp: Stamp { boot, sequence: 0 },
            random: fastrand::Rng::with_seed(seed),
        }
    }

    pub(crate) fn context<'a>(&'a mut self, store: &'a mut Store, now: Time) -> Context<'a> {
        Context { store, now, shared: self }
    }

    pub(crate) fn apply_max_times(&mut self) {
        self.settings.capacity.max_time = self.max_times.into_iter().flatten().min();
    }

    pub(crate) fn is_up(&self, store: &Store, site: SiteId) -> bool {
        site == self.settings.id()
            || store.row::<Sites>(&site).is_some_and(|row| row.liveness == Liveness::Up)
    }

    pub(crate) fn poll_effect(&mut self, store: &Store) -> Option<Effect> {
        self.launches.pop_front().map(Effect::Launch).or_else(|| self.outbox.pop(store))
    }
}

pub(crate) struct Context<'a> {
    pub(crate) store: &'a mut Store,
    pub(crate) now: Time,
    pub(crate) shared: &'a mut Shared,
}

impl Context<'_> {
    pub(crate) fn settings(&self) -> &Settings {
        &self.shared.settings
    }

    pub(crate) fn me(&self) -> SiteId {
        self.settings().id()
    }

    pub(crate) fn is_up(&self, site: SiteId) -> bool {
        self.shared.is_up(self.store, site)
    }

    /// Whether a site is known to be down, as opposed to up or unknown.
    pub(crate) fn is_down(&self, site: SiteId) -> bool {
        self.store.row::<Sites>(&site).is_some_and(|row| row.liveness == Liveness::Down)
    }

    /// A stamp that this node has never used.
    pub(crate) fn stamp(&mut self) -> Stamp {
        self.shared.stamp.advance()
    }

    pub(crate) fn random(&mut self) -> &mut fastrand::Rng {
        &mut self.shared.random
    }

    pub(crate) fn ring_by(&mut self, alarm: Alarm, time: Time) {
        self.shared.alarms.ring_by(alarm, time);
    }

    pub(crate) fn ring_within(&mut self, alarm: Alarm, span: Duration) {
        self.ring_by(alarm, self.now + span);
    }

    /// Emits an effect once everything written so far is durable.
    pub(crate) fn emit(&mut self, effect: Effect) {
        self.shared.outbox.push(self.store, effect);
    }

    /// Emits a launch at once. It depends only on its own attempt's row, which the caller has
    /// seen committed; waiting for later writes would idle a slot for one sync each task.
    pub(crate) fn launch(&mut self, launch: Launch) {
        self.shared.launches.push_back(launch);
    }

    /// Commands a site, once what that follows from is final.
    pub(crate) fn command(&mut self, site: SiteId, command: Command) {
        if let Some(command) = self.shared.gates.pass(self.store, self.now, site, command) {
            self.dispatch(site, command);
        }
    }

    /// Sends the commands that need wait no longer.
    pub(crate) fn release_commands(&mut self) {
        let (free, next) = self.shared.gates.release(self.now);
        free.into_iter().for_each(|(site, command)| self.dispatch(site, command));
        next.into_iter().for_each(|time| self.ring_by(Alarm::Gates, time));
    }

    fn dispatch(&mut self, site: SiteId, command: Command) {
        let stamp = self.stamp();
        self.send(site, MaGateMessage::Command { stamp, command });
    }

    /// Commands a site about a job that is at home here.
    pub(crate) fn order(&mut self, site: SiteId, job: JobId, attempts: Vec<Attempt>, order: Order) {
        let deed = self.shared.gates.deed(job);
        self.command(site, Command::Job { job, deed, attempts, order });
    }

    pub(crate) fn report(&mut self, home: SiteId, report: Report) {
        self.send(home, MaGateMessage::Report(report));
    }

    pub(crate) fn report_progress(&mut self, home: SiteId, id: AttemptId, progress: Progress) {
        self.report(home, Report::Attempt { job: id.job, attempt: id.attempt, progress });
    }

    pub(crate) fn send(&mut self, to: SiteId, message: MaGateMessage) {
        if to == self.me() {
            self.shared.loopback.push_back(message);
        } else {
            self.emit(Effect::Send { to, message });
        }
    }
}
