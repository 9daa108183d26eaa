//! Sending guests' running tasks away.

use std::cmp::Reverse;
use std::time::Duration;

use smartgrid_datastore::Store;
use smartgrid_proto::{AttemptId, Eviction, PublicKey, SiteId, Slot, Time};
use tracing::info;

use super::Drm;
use super::held::{HeldAttempt, State};
use crate::context::Context;
use crate::{Effect, Settings};

/// An attempt that runs at this site.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RunningAttempt {
    /// The attempt.
    pub id: AttemptId,
    /// Its home.
    pub home: SiteId,
    /// Whose it is, by its home's word.
    pub user: Option<PublicKey>,
    /// Whether its job is another site's.
    pub is_guest: bool,
    /// Whether its task can be issued again, as one that runs at most once cannot.
    pub may_restart: bool,
    /// Whether it has been evicted, and is being given its grace.
    pub is_leaving: bool,
    /// Its share of the site.
    pub slot: Slot,
    /// How long this daemon has seen it run.
    pub age: Duration,
}

impl Drm {
    /// The attempts that run, the youngest first.
    pub(crate) fn running(&self, store: &Store, me: &Settings, now: Time) -> Vec<RunningAttempt> {
        let describe = |(&id, &since): (&AttemptId, &Time)| {
            let &HeldAttempt { home, user, may_restart, ref state, .. } = self.held.get(&id)?;
            let &State::Running { ref slot, is_leaving, .. } = state else { return None };
            let (is_guest, slot, age) =
                (me.is_guest(store, home, id.job), slot.clone(), now - since);
            Some(RunningAttempt { id, home, user, is_guest, may_restart, is_leaving, slot, age })
        };
        let mut all = Vec::from_iter(self.running.iter().filter_map(describe));
        all.sort_by_key(|it| (it.age, Reverse(it.id)));
        all
    }

    /// Evicts the guests that are not welcome now, but for those that run at most once.
    pub(crate) fn evict_unwelcome(&mut self, cx: &mut Context) {
        let is_launched = |held: &HeldAttempt| held.may_restart && held.state.is_launched();
        let launched = self.held.iter().filter(|(_, held)| is_launched(held));
        let guests = launched.filter(|&(&id, held)| cx.is_guest(held.home, id.job));
        let unwelcome = guests.filter_map(|(&id, _)| Some((id, self.lending.refusal(id.job)?)));
        for (id, why) in Vec::from_iter(unwelcome) {
            self.evict(cx, id, Eviction::NotLending(why));
        }
    }

    /// Has an attempt stopped, if the runner has it.
    pub(crate) fn evict(&mut self, cx: &mut Context, id: AttemptId, why: Eviction) {
        let Some(HeldAttempt { home, state, .. }) = self.held.get_mut(&id) else { return };
        if let State::Running { is_leaving, .. } | State::Queued { is_leaving, .. } = state
            && !std::mem::replace(is_leaving, true)
        {
            info!(job = %id.job, task = %id.attempt.task, peer = %home.tag(), "a guest's task is told to leave");
            cx.emit(Effect::Evict(id, why));
        }
    }
}
