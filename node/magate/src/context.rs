//! What every part is handed: the store, the time, the settings to read, and the ways out.

use std::collections::VecDeque;
use std::time::Duration;

use smartgrid_datastore::meet::{Liveness, Sites};
use smartgrid_datastore::{Outbox, Store};
use smartgrid_proto::message::{Command, MaGateMessage, Order, Progress, Report};
use smartgrid_proto::{
    Attempt, AttemptId, ClosedReason, JobId, Launch, SiteId, SiteName, Stamp, Time,
};

use crate::barrier::CommitBarrier;
use crate::timers::{Timer, Timers};
use crate::{Effect, Settings};

/// Why the node takes no new work, if it does not.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Availability {
    pub(crate) is_drained: bool,
    pub(crate) is_disk_full: bool,
    pub(crate) is_upgrading: bool,
}

impl Availability {
    pub(crate) fn closure(self) -> Option<ClosedReason> {
        self.is_drained
            .then_some(ClosedReason::Drained)
            .or(self.is_disk_full.then_some(ClosedReason::DiskFull))
            .or(self.is_upgrading.then_some(ClosedReason::Upgrading))
    }
}

/// What the parts have asked for and has not left yet, and their source of stamps and chance.
#[derive(Debug)]
pub(crate) struct Runtime {
    pub(crate) timers: Timers,
    pub(crate) barrier: CommitBarrier,
    /// Messages to this very site. They need not wait for a commit: what they cause is written
    /// later to the same store, and so is never durable before what caused them.
    pub(crate) loopback: VecDeque<MaGateMessage>,
    launches: VecDeque<Launch>,
    outbox: Outbox<Effect>,
    stamp: Stamp,
    random: fastrand::Rng,
}

impl Runtime {
    pub(crate) fn new(seed: u64, boot: u32) -> Self {
        Self {
            timers: Timers::default(),
            barrier: CommitBarrier::default(),
            loopback: VecDeque::new(),
            launches: VecDeque::new(),
            outbox: Outbox::default(),
            stamp: Stamp { boot, sequence: 0 },
            random: fastrand::Rng::with_seed(seed),
        }
    }

    pub(crate) fn poll_effect(&mut self, store: &Store) -> Option<Effect> {
        self.launches.pop_front().map(Effect::Launch).or_else(|| self.outbox.pop(store))
    }
}

pub(crate) struct Context<'a> {
    pub(crate) store: &'a mut Store,
    pub(crate) now: Time,
    pub(crate) settings: &'a Settings,
    pub(crate) availability: Availability,
    pub(crate) runtime: &'a mut Runtime,
}

impl Context<'_> {
    pub(crate) fn me(&self) -> SiteId {
        self.settings.id()
    }

    pub(crate) fn is_up(&self, site: SiteId) -> bool {
        is_up(self.store, self.me(), site)
    }

    /// Whether a site is known to be down, as opposed to up or unknown.
    pub(crate) fn is_down(&self, site: SiteId) -> bool {
        self.store.row::<Sites>(&site).is_some_and(|row| row.liveness == Liveness::Down)
    }

    pub(crate) fn is_ours(&self, site: SiteId) -> bool {
        self.settings.is_ours(self.store, site)
    }

    pub(crate) fn is_guest(&self, home: SiteId, job: JobId) -> bool {
        self.settings.is_guest(self.store, home, job)
    }

    /// Whether a word names a known site, or its group.
    pub(crate) fn answers_to(&self, site: SiteId, word: &str) -> bool {
        self.store.row::<Sites>(&site).is_some_and(|it| it.advert.answers_to(word))
    }

    /// What people call a site.
    pub(crate) fn name_of(&self, site: SiteId) -> SiteName {
        let own = (site == self.me()).then(|| self.settings.name());
        let known = own.or_else(|| Some(self.store.row::<Sites>(&site)?.advert.name()));
        known.cloned().unwrap_or_else(|| site.tag().into())
    }

    /// Whether a replicated job waits for its keepers, so that nothing is decided about it.
    pub(crate) fn is_paused(&self, job: JobId) -> bool {
        self.runtime.barrier.is_paused(job)
    }

    /// A stamp that this node has never used.
    pub(crate) fn stamp(&mut self) -> Stamp {
        self.runtime.stamp.advance()
    }

    pub(crate) fn random(&mut self) -> &mut fastrand::Rng {
        &mut self.runtime.random
    }

    pub(crate) fn wake_by(&mut self, timer: Timer, time: Time) {
        self.runtime.timers.wake_by(timer, time);
    }

    pub(crate) fn wake_within(&mut self, timer: Timer, span: Duration) {
        self.wake_by(timer, self.now + span);
    }

    /// Emits an effect once everything written so far is durable.
    pub(crate) fn emit(&mut self, effect: Effect) {
        self.runtime.outbox.push(self.store, effect);
    }

    /// Emits a launch at once. It depends only on its own attempt's row, which the caller has
    /// seen committed; waiting for later writes would idle a slot for one sync each task.
    pub(crate) fn launch(&mut self, launch: Launch) {
        self.runtime.launches.push_back(launch);
    }

    /// Commands a site, once what that follows from is final.
    pub(crate) fn command(&mut self, site: SiteId, command: Command) {
        if let Some(command) = self.runtime.barrier.pass(self.store, self.now, site, command) {
            self.dispatch(site, command);
        }
    }

    /// Sends the commands that need wait no longer.
    pub(crate) fn release_commands(&mut self) {
        let (free, next) = self.runtime.barrier.release(self.now);
        free.into_iter().for_each(|(site, command)| self.dispatch(site, command));
        next.into_iter().for_each(|time| self.wake_by(Timer::Barrier, time));
    }

    fn dispatch(&mut self, site: SiteId, command: Command) {
        let stamp = self.stamp();
        self.send(site, MaGateMessage::Command { stamp, command });
    }

    /// Commands a site about a job that is at home here.
    pub(crate) fn order(&mut self, site: SiteId, job: JobId, attempts: Vec<Attempt>, order: Order) {
        let proof = self.runtime.barrier.proof(job).map(Box::new);
        self.command(site, Command::Job { job, proof, attempts, order });
    }

    pub(crate) fn report(&mut self, home: SiteId, report: Report) {
        self.send(home, MaGateMessage::Report(report));
    }

    pub(crate) fn report_progress(&mut self, home: SiteId, id: AttemptId, progress: Progress) {
        self.report(home, Report::Attempt { job: id.job, attempt: id.attempt, progress });
    }

    pub(crate) fn send(&mut self, to: SiteId, message: MaGateMessage) {
        if to == self.me() {
            self.runtime.loopback.push_back(message);
        } else {
            self.emit(Effect::Send { to, message });
        }
    }
}

/// Whether a site is this one, or is known to be up.
pub(crate) fn is_up(store: &Store, me: SiteId, site: SiteId) -> bool {
    site == me || store.row::<Sites>(&site).is_some_and(|row| row.liveness == Liveness::Up)
}
