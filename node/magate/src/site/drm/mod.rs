//! The DRM (distributed resource management): the attempts that this site holds, from their grant
//! until their home releases them.
//!
//! It launches an attempt only once its row is on disk, so that after any crash the site can say
//! truly whether the attempt may have run.

mod allocations;
mod checkpoints;
mod eviction;
mod held;
mod lanes;
mod pool;
mod recovery;
mod reminders;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use smartgrid_proto::message::{Progress, QueueId};
use smartgrid_proto::{
    AttemptId, Epoch, HomeTag, JobId, Lanes, Load, Object, Outcome, RunnerId, SiteId, Slot, Time,
};
use tracing::info;

pub(crate) use self::allocations::Wants;
pub use self::eviction::RunningAttempt;
use self::held::{HeldAttempt, HeldRows, State};
pub(crate) use self::held::{Origin, Task, Tenant};
use self::pool::Pool;
pub(crate) use self::reminders::RETENTION;
use self::reminders::{FIRST_REMINDER, HomeAccount};
use super::cache;
use super::lending::Lending;
use super::load::LoadAnalyzer;
use crate::context::Context;
use crate::{Effect, PullFailure, Transfer, Usage};

#[derive(Debug, Default)]
pub(crate) struct Drm {
    pub(crate) pool: Pool,
    pub(crate) lending: Lending,
    analyzer: LoadAnalyzer,
    runner: RunnerId,
    is_restored: bool,
    held: BTreeMap<AttemptId, HeldAttempt>,
    /// The pending attempts that have their row, and wait for a slot.
    prefetched: BTreeSet<AttemptId>,
    /// The pending attempts that have a slot, in the order of their grants.
    starting: Vec<AttemptId>,
    /// Since when each running attempt has run, as far as this daemon has seen.
    running: BTreeMap<AttemptId, Time>,
    /// The attempts that this daemon has launched, and that have not ended.
    lanes: Lanes<()>,
    accounts: BTreeMap<SiteId, HomeAccount>,
    /// How many attempts of other homes have started here.
    pub(crate) guests_started: u64,
}

impl Drm {
    /// Whether no attempt of a job here is from another home than this, or from a later epoch.
    pub(crate) fn accepts_from(&self, home: SiteId, job: JobId, epoch: Epoch) -> bool {
        let first = self.held.range(AttemptId::all_of(job)).next();
        first.is_none_or(|(_, held)| held.home == home && held.epoch <= epoch)
    }

    /// Whether this site holds anything of this job for that home.
    pub(crate) fn holds_for(&self, home: SiteId, job: JobId) -> bool {
        self.held.range(AttemptId::all_of(job)).next().is_some_and(|(_, held)| held.home == home)
    }

    /// Likewise for one file. The cache holds all files of the node that accepted the job, so a
    /// later home gets only those of the job's own attempts.
    pub(crate) fn holds_file_for(&self, home: SiteId, job: JobId, file: Object) -> bool {
        let mut held = self.held.range(AttemptId::all_of(job));
        self.holds_for(home, job)
            && (home.tag() == job.home || held.any(|(_, it)| it.state.products().contains(&file)))
    }

    /// Whether an attempt is not held already, and its home has not too many here.
    pub(crate) fn can_admit(&self, home: SiteId, id: AttemptId) -> bool {
        !self.held.contains_key(&id) && !self.is_full(home)
    }

    /// Takes an attempt on.
    pub(crate) fn admit(&mut self, cx: &mut Context, id: AttemptId, origin: Origin, task: Task) {
        let Origin { tenant: Tenant { home, user }, epoch, queue } = origin;
        let objects = Vec::from_iter(task.objects().filter(|_| home != cx.me()));
        let may_restart = !task.work.action.at_most_once;
        let state = State::Pending { task, slot: None, row: None };
        self.hold(id, HeldAttempt { home, user, epoch, queue: Some(queue), may_restart, state });
        if objects.is_empty() {
            self.write_row(cx, id);
        } else {
            cache::note(cx.store, id.job, objects.iter().copied());
            cx.emit(Effect::Pull { from: home, transfer: Transfer::Inputs(id), objects });
        }
    }

    /// From here on, a crash may leave it in doubt whether the attempt ran. So this waits for the
    /// inputs, which can take long.
    fn write_row(&mut self, cx: &mut Context, id: AttemptId) {
        let Some(held) = self.held.get_mut(&id) else { return };
        let stored = held.row(self.runner, None);
        if let State::Pending { row, slot, .. } = &mut held.state {
            cx.store.put::<HeldRows>(&id, &stored);
            *row = Some(cx.store.mark());
            self.prefetched.extend(slot.is_none().then_some(id));
        }
    }

    /// Takes note that an attempt's inputs have arrived, or hands it back. Returns its queue.
    pub(crate) fn on_inputs_pulled(
        &mut self,
        cx: &mut Context,
        id: AttemptId,
        result: Result<(), PullFailure>,
    ) -> Option<(SiteId, QueueId)> {
        let &HeldAttempt { home, queue, .. } =
            self.held.get(&id).filter(|_| self.is_pulling(id))?;
        match result {
            Ok(()) => self.write_row(cx, id),
            Err(failure) => {
                self.hand_back(cx, id, Some(format!("its inputs did not arrive: {failure}")))
            }
        }
        Some((home, queue?))
    }

    /// Whether an attempt waits for its inputs.
    pub(crate) fn is_pulling(&self, id: AttemptId) -> bool {
        self.held.get(&id).is_some_and(|it| matches!(it.state, State::Pending { row: None, .. }))
    }

    /// Frees the slot of a pending attempt.
    pub(crate) fn unassign(&mut self, id: AttemptId) {
        if let Some(HeldAttempt { state: State::Pending { slot, .. }, .. }) = self.held.get_mut(&id)
        {
            slot.take().inspect(|slot| self.pool.give_back(slot));
            self.starting.retain(|&other| other != id);
        }
    }

    /// Gives a pending attempt its slot.
    pub(crate) fn assign(&mut self, id: AttemptId, given: Slot) {
        let Some(HeldAttempt { state: State::Pending { slot: slot @ None, .. }, .. }) =
            self.held.get_mut(&id)
        else {
            unreachable!("only pending attempts wait for a slot");
        };
        *slot = Some(given);
        self.prefetched.remove(&id);
        self.starting.push(id);
    }

    /// Whether no slot waits for a commit, and each has more than its next attempt at hand.
    pub(crate) fn is_stocked(&self) -> bool {
        let queued: usize = self.lanes.running().map(|(.., queued)| queued).sum();
        self.starting.is_empty() && self.prefetched.len() + queued > self.running.len()
    }

    /// Launches the attempts that lack nothing.
    pub(crate) fn launch_ready(&mut self, cx: &mut Context) {
        for id in std::mem::take(&mut self.starting) {
            let Some(held) = self.held.get(&id) else { continue };
            let State::Pending { task, slot: Some(slot), row } = &held.state else { continue };
            if row.is_some_and(|row| cx.store.is_durable(row)) {
                let launch = task.launch(cx, (id, held.home), slot, id);
                if launch.is_guest {
                    let (job, task, peer) = (id.job, id.attempt.task, cx.name_of(held.home));
                    let (program, cores) = (&launch.work.action.executable, slot.cores);
                    info!(%job, %task, %peer, ?program, cores, "a guest's task starts");
                }
                cx.launch(launch);
                self.lanes.enter(id, id, ());
                self.note_start(cx, id, slot.clone());
            } else {
                self.starting.push(id);
            }
        }
    }

    /// Records a launched attempt's outcome, and returns its queue and how long it held its slot.
    pub(crate) fn on_ended(
        &mut self,
        cx: &mut Context,
        id: AttemptId,
        outcome: Outcome,
    ) -> Option<((SiteId, QueueId), Duration)> {
        let launched = self.held.get(&id).filter(|held| held.state.is_launched());
        let ended = launched.map(|held| (held.home, held.queue)).and_then(|(home, queue)| {
            // Its end may overtake that of the attempt before it in its lane.
            let ran =
                self.running.get(&id).map_or(outcome.usage.wall.duration(), |&at| cx.now - at);
            self.analyzer.observe(ran);
            self.finish(cx, id, outcome);
            Some(((home, queue?), ran))
        });
        cx.emit(Effect::Forget(id));
        ended
    }

    fn finish(&mut self, cx: &mut Context, id: AttemptId, mut outcome: Outcome) {
        let Some(HeldAttempt { home, state, .. }) = self.held.get(&id) else { return };
        let resumed = state.task().and_then(|task| Some(task.resume?.files));
        let mut spent = Vec::from_iter(resumed);
        if let State::Running { checkpoints, .. } = state {
            spent.extend(checkpoints.trees());
            if !outcome.ending.is_success() {
                outcome.checkpoint = checkpoints.unsaved();
            }
        }
        if cx.is_guest(*home, id.job) {
            let (job, task, peer) = (id.job, id.attempt.task, cx.name_of(*home));
            let smartgrid_proto::Usage { wall, cpu, .. } = outcome.usage;
            info!(%job, %task, %peer, %wall, %cpu, "a guest's task {}", outcome.ending.kind());
        }
        let (home, outcome) = (*home, Arc::new(outcome));
        let cores = state.slot().map(|slot| slot.cores);
        if let Some(cores) = cores.or(state.task().map(|task| task.work.action.needs.cores)) {
            Usage::book(cx, home, |account| &mut account.given, cores, &outcome);
            self.vacate(cx, id);
        }
        if home != cx.me() {
            cache::note(cx.store, id.job, outcome.objects());
        }
        let held = self.held.get_mut(&id).expect("it has just been found");
        held.state = State::Finished(Arc::clone(&outcome));
        cx.store.put::<HeldRows>(&id, &held.row(self.runner, Some(Arc::clone(&outcome))));
        cx.report_progress(home, id, Progress::Finished(outcome));
        self.remind_within(cx, home, FIRST_REMINDER);
        self.keep_results(cx, home);
        spent.into_iter().for_each(|tree| checkpoints::discard(cx, id, tree));
    }

    /// Tells a home how an attempt stands. One that is not here has never started here.
    pub(crate) fn report(&self, cx: &mut Context, home: SiteId, id: AttemptId) {
        let never_started = Some(Progress::Returned { fault: None });
        let progress = self.held.get(&id).map_or(never_started, |held| held.state.progress());
        if let Some(progress) = progress {
            cx.report_progress(home, id, progress);
        }
    }

    /// Stops an attempt or hands it back. In the latter case, returns the queue that it came from.
    pub(crate) fn cancel(
        &mut self,
        cx: &mut Context,
        home: SiteId,
        id: AttemptId,
    ) -> Option<QueueId> {
        match self.held.get_mut(&id) {
            Some(&mut HeldAttempt { queue, state: State::Pending { .. }, .. }) => {
                self.hand_back(cx, id, None);
                return queue;
            }
            Some(HeldAttempt { state: State::Queued { is_leaving, .. }, .. }) => {
                *is_leaving = true;
                cx.emit(Effect::Cancel(id));
            }
            Some(HeldAttempt { state: State::Running { .. }, .. }) => cx.emit(Effect::Cancel(id)),
            _ => self.account_for(cx, home, id),
        }
        None
    }

    /// Returns a pending attempt to its home.
    pub(crate) fn hand_back(&mut self, cx: &mut Context, id: AttemptId, fault: Option<String>) {
        if let Some(held) = self.remove(cx, id) {
            let State::Pending { row, slot, .. } = held.state else {
                unreachable!("only what never started is handed back");
            };
            slot.inspect(|slot| self.pool.give_back(slot));
            if row.is_none() {
                cx.emit(Effect::StopPull(Transfer::Inputs(id)));
            }
            cx.report_progress(held.home, id, Progress::Returned { fault });
        }
    }

    pub(crate) fn release(&mut self, cx: &mut Context, id: AttemptId) {
        if let Some(HeldAttempt { state: State::Finished(outcome), .. }) = self.held.get(&id) {
            let last = outcome.checkpoint.as_ref().map(|it| it.files);
            self.remove(cx, id);
            last.into_iter().for_each(|tree| checkpoints::discard(cx, id, tree));
        }
    }

    /// The attempts of a job that it holds, each with its home.
    pub(crate) fn attempts_of(&self, job: JobId) -> Vec<(SiteId, AttemptId)> {
        self.held.range(AttemptId::all_of(job)).map(|(&id, held)| (held.home, id)).collect()
    }

    fn held_for(&self, home: SiteId) -> impl Iterator<Item = (AttemptId, &State)> {
        self.held.iter().filter(move |(_, it)| it.home == home).map(|(&id, it)| (id, &it.state))
    }

    fn hold(&mut self, id: AttemptId, held: HeldAttempt) {
        self.open_account(held.home);
        self.held.insert(id, held);
    }

    fn remove(&mut self, cx: &mut Context, id: AttemptId) -> Option<HeldAttempt> {
        let held = self.held.remove(&id)?;
        cx.store.delete::<HeldRows>(&id);
        self.prefetched.remove(&id);
        self.close_account(held.home);
        Some(held)
    }

    /// The cores of each attempt that has a slot.
    pub(crate) fn tenants(&self) -> impl Iterator<Item = (Tenant, u32)> + '_ {
        let held = self.running.keys().chain(&self.starting).filter_map(|id| self.held.get(id));
        held.filter_map(|it| {
            Some((Tenant { home: it.home, user: it.user }, it.state.slot()?.cores))
        })
    }

    /// The home of each attempt that has not ended, and whether it runs.
    pub(crate) fn guests(&self) -> impl Iterator<Item = (SiteId, bool)> + '_ {
        self.held.values().filter_map(|held| match held.state {
            State::Pending { .. } | State::Queued { .. } => Some((held.home, false)),
            State::Running { .. } => Some((held.home, true)),
            State::Finished(_) => None,
        })
    }

    /// How many results their homes have yet to collect.
    pub(crate) fn uncollected(&self) -> usize {
        self.held.values().filter(|held| matches!(held.state, State::Finished(_))).count()
    }

    /// The files of the attempts that it holds, each with the home whose cache holds it.
    pub(crate) fn files(&self) -> impl Iterator<Item = (HomeTag, Object)> + '_ {
        self.held
            .iter()
            .flat_map(|(id, held)| held.state.files().into_iter().map(|it| (id.job.home, it)))
    }

    /// Stops and drops all that it holds for a home, none of which may be pending.
    pub(crate) fn expel(&mut self, cx: &mut Context, home: SiteId) {
        for id in Vec::from_iter(self.held_for(home).map(|(id, _)| id)) {
            self.cancel(cx, home, id);
            self.release(cx, id);
        }
    }

    /// How busy the site is, with the wait until `cores` more have been given out.
    pub(crate) fn load(&self, now: Time, cores: u64) -> Load {
        let running = self.running.len() as u32;
        let total: Duration = self.running.values().map(|&since| now - since).sum();
        let running_for = total.checked_div(running).unwrap_or_default();
        let wait_for =
            |cores: u64| self.analyzer.wait_for(cores, self.pool.capacity.cores, running_for);
        let load = Load { running, wait: wait_for(cores), ..self.pool.free() };
        let Some(allocations) = &self.pool.allocations else { return load };
        let (queued_cores, least) = allocations.queue(now);
        let wait = wait_for(cores.saturating_add(queued_cores)).max(least.into());
        Load { free_cores: load.free_cores.min(allocations.free_cores()), wait, ..load }
    }
}
