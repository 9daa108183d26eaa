//! The held attempts after a restart of the daemon or the runner, a restore, or a change of home.

use super::reminders::FIRST_REMINDER;
use super::{Drm, RETENTION};
use crate::timers::Timer;
use smartgrid_datastore::{Result, Store, table};
use smartgrid_proto::message::{Progress, QueueId};
use smartgrid_proto::{AttemptId, Ending, Inventory, JobId, LeaderProof, Outcome, SiteId};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::allocations::BatchAllocations;
use super::held::{HeldAttempt, HeldRows, Row, State};
use super::pool::Pool;
use crate::Effect;
use crate::context::Context;
use crate::site::lending::Lending;

table! {
    /// A site that was restored from a backup cannot tell what it started after that was made. This
    /// is for how many more hours of running a home may ask about such an attempt.
    RestoredHours: () => u64, in RestoredHours;
}

const HOUR: Duration = Duration::from_secs(3600);

fn interrupted() -> Outcome {
    Outcome::bare(Ending::SiteFault("the machine or its runner went down".into()))
}

impl Drm {
    /// Matches the rows on disk with what the runner holds.
    pub(crate) fn recover(cx: &mut Context, inventory: Inventory) -> Result<Self> {
        let allocations =
            cx.settings.batch.map(|it| BatchAllocations::new(it, &inventory.allocations, cx.now));
        let pool = Pool::new(cx.settings.capacity.clone(), allocations);
        let lending = Lending::recover(cx.store)?;
        let mut drm = Self { pool, lending, runner: inventory.runner, ..Self::default() };
        drm.count_restored_hours(cx, 0)?;
        let mut launched = BTreeMap::from_iter(inventory.attempts);
        for (id, Row { home, user, epoch, runner, outcome, may_restart, .. }) in
            cx.store.scan::<HeldRows>(.., usize::MAX)?
        {
            let state = match (outcome, launched.remove(&id)) {
                (Some(outcome), _) => State::Finished(outcome),
                (None, Some(slot)) => {
                    drm.pool.occupy(&slot);
                    drm.running.insert(id, cx.now);
                    State::running(slot, None, false)
                }
                // It never started. Its home's next audit finds it unknown, which says just that.
                (None, None) if runner == drm.runner => {
                    cx.store.delete::<HeldRows>(&id);
                    continue;
                }
                (None, None) => State::Finished(interrupted().into()),
            };
            drm.hold(id, HeldAttempt { home, user, epoch, queue: None, may_restart, state });
            drm.remind_within(cx, home, Duration::ZERO);
            drm.keep_results(cx, home);
        }
        // These were released before the runner heard so, and their ends are reported again.
        launched.into_keys().for_each(|id| cx.emit(Effect::Cancel(id)));
        Ok(drm)
    }

    /// Carries on with another runner: what the old one ran is gone.
    pub(crate) fn attach(&mut self, cx: &mut Context, inventory: Inventory) {
        self.hand_back_pending(cx);
        self.runner = inventory.runner;
        let is_gone = |id: &AttemptId| inventory.attempts.iter().all(|(kept, _)| kept != id);
        // The queued ones go first, or they would count as started. The launch of one may have
        // reached the new runner, which has not listed it.
        let queued = self.lanes.withdraw(|_, ()| true).into_iter().map(|(id, ())| id);
        for id in Vec::from_iter(queued.chain(self.running.keys().copied().filter(is_gone))) {
            // Its launch may have crossed the news, and reached the new runner.
            cx.emit(Effect::Cancel(id));
            self.finish(cx, id, interrupted());
        }
    }

    /// Hands back all that has not started. The agreements must have been dissolved first.
    pub(crate) fn hand_back_pending(&mut self, cx: &mut Context) {
        for id in std::mem::take(&mut self.starting) {
            self.hand_back(cx, id, None);
        }
    }

    pub(crate) fn mark_restored(store: &mut Store) {
        store.put::<RestoredHours>(&(), &(RETENTION.duration().as_secs() / HOUR.as_secs()));
    }

    pub(crate) fn is_restored(&self) -> bool {
        self.is_restored
    }

    /// Counts `hours` off the time for which the site is in doubt.
    pub(crate) fn count_restored_hours(&mut self, cx: &mut Context, hours: u64) -> Result<()> {
        let left = cx.store.get::<RestoredHours>(&())?.map(|left| left.saturating_sub(hours));
        self.is_restored = left > Some(0);
        match left {
            None => {}
            Some(0) => cx.store.delete::<RestoredHours>(&()),
            Some(left) => {
                cx.store.put::<RestoredHours>(&(), &left);
                cx.wake_within(Timer::RestoreHour, HOUR);
            }
        }
        Ok(())
    }

    /// As [`Drm::report`], for an attempt that may have been granted long ago.
    pub(crate) fn account_for(&self, cx: &mut Context, home: SiteId, id: AttemptId) {
        if self.is_restored && !self.held.contains_key(&id) {
            let fault = Ending::SiteFault("it was restored from a backup".into());
            cx.report_progress(home, id, Progress::Finished(Outcome::bare(fault).into()));
        } else {
            self.report(cx, home, id);
        }
    }

    /// The jobs of which it holds attempts for a home.
    pub(crate) fn jobs_of(&self, home: SiteId) -> BTreeSet<JobId> {
        self.held_for(home).map(|(id, _)| id.job).collect()
    }

    /// Reports to the home that a leader proof names from now on. What has not started is handed
    /// back instead; those attempts are returned, each with the queue that it came from.
    pub(crate) fn rehome(
        &mut self,
        cx: &mut Context,
        job: JobId,
        proof: &LeaderProof,
    ) -> Vec<((SiteId, QueueId), AttemptId)> {
        let (home, epoch, mut handed_back) = (proof.home(), proof.epoch(), Vec::new());
        let earlier =
            self.held.range(AttemptId::all_of(job)).filter(|(_, held)| held.epoch < epoch);
        for id in Vec::from_iter(earlier.map(|(&id, _)| id)) {
            let held = self.held.get_mut(&id).expect("it was just found");
            if let State::Pending { .. } = held.state {
                handed_back.extend(held.queue.map(|queue| ((held.home, queue), id)));
                self.hand_back(cx, id, None);
                continue;
            }
            let former = std::mem::replace(&mut held.home, home);
            (held.epoch, held.queue) = (epoch, None);
            // A row that cannot be read is put right when its attempt ends.
            if let Ok(Some(mut row)) = cx.store.get::<HeldRows>(&id) {
                (row.home, row.epoch) = (home, epoch);
                cx.store.put::<HeldRows>(&id, &row);
            }
            self.close_account(former);
            self.open_account(home);
            self.remind_within(cx, home, FIRST_REMINDER);
            self.keep_results(cx, home);
        }
        handed_back
    }
}
