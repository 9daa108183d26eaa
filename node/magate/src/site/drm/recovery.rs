//! Finding out what became of the held attempts, after a restart of the daemon or the runner.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use smartgrid_datastore::StoreError;
use smartgrid_proto::{AttemptId, Ending, Inventory, Outcome};

use super::Drm;
use super::allocations::BatchAllocations;
use super::held::{HeldAttempt, HeldRows, Row, State};
use super::pool::Pool;
use crate::Effect;
use crate::context::Context;
use crate::site::load::LoadAnalyzer;

fn interrupted() -> Outcome {
    Outcome::bare(Ending::SiteFault("the machine or its runner went down".into()))
}

impl Drm {
    /// Matches the rows on disk with what the runner holds.
    pub(crate) fn recover(cx: &mut Context, inventory: Inventory) -> Result<Self, StoreError> {
        let allocations =
            cx.settings.batch.map(|it| BatchAllocations::new(it, &inventory.berths, cx.now));
        let mut drm = Self {
            pool: Pool::new(cx.settings.capacity.clone(), allocations),
            analyzer: LoadAnalyzer::default(),
            runner: inventory.runner,
            held: BTreeMap::new(),
            prefetched: BTreeSet::new(),
            starting: Vec::new(),
            running: BTreeMap::new(),
            accounts: BTreeMap::new(),
            is_restored: false,
            guests_started: 0,
        };
        drm.count_restored_hours(cx, 0)?;
        let mut launched = BTreeMap::from_iter(inventory.attempts);
        for (id, Row { home, user, epoch, runner, outcome }) in
            cx.store.scan::<HeldRows>(.., usize::MAX)?
        {
            let state = match (outcome, launched.remove(&id)) {
                (Some(outcome), _) => State::Finished(outcome),
                (None, Some(slot)) => {
                    drm.pool.occupy(&slot);
                    drm.running.insert(id, cx.now);
                    State::Running { slot, work: None }
                }
                // It never started. Its home's next audit finds it unknown, which says just that.
                (None, None) if runner == drm.runner => {
                    cx.store.delete::<HeldRows>(&id);
                    continue;
                }
                (None, None) => State::Finished(interrupted().into()),
            };
            drm.hold(id, HeldAttempt { home, user, epoch, queue: None, state });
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
        let gone: Vec<AttemptId> = self.running.keys().copied().filter(is_gone).collect();
        for id in gone {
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
}
