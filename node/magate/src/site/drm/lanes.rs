//! Queueing short tasks at the runner, so that no slot waits for this node between two of them.

use std::time::Duration;

use smartgrid_proto::message::{Progress, QueueId};
use smartgrid_proto::{AttemptId, SiteId, Slot};

use super::Drm;
use super::held::State;
use crate::context::Context;

/// The most attempts that are queued behind one that runs.
const DEPTH: usize = 12;
/// Nothing is queued behind an attempt that has run for this long, as it may well be a long one.
const SUSPECT: Duration = Duration::from_millis(50);

impl Drm {
    /// Queues a pending attempt behind a running one of the same queue, and says whether it could.
    pub(crate) fn queue_behind(&mut self, cx: &mut Context, id: AttemptId) -> bool {
        let Some(held) = self.held.get(&id) else { return false };
        let State::Pending { task, slot: None, row: Some(row) } = &held.state else { return false };
        // Were the runner to die, nobody could say whether it had started.
        if task.work.action.at_most_once || !cx.store.is_durable(*row) {
            return false;
        }
        let is_open = |&(head, _, queued): &(AttemptId, AttemptId, usize)| {
            let (its, since) = (&self.held[&head], self.running[&head]);
            queued < DEPTH
                && (its.home, its.queue) == (held.home, held.queue)
                && cx.now - since < SUSPECT
        };
        let lane = self.lanes.running().filter(is_open).min_by_key(|&(.., queued)| queued);
        let Some((head, lane, _)) = lane else { return false };
        let slot = self.held[&head].state.slot().expect("a running attempt has a slot");
        let (launch, task) = (task.launch(cx, (id, held.home), slot, lane), task.clone());
        cx.launch(launch);
        self.set_state(id, State::Queued { task, is_leaving: false });
        self.prefetched.remove(&id);
        self.lanes.enter(lane, id, ());
        true
    }

    /// Notes that an attempt runs in a slot, and tells its home.
    pub(super) fn note_start(&mut self, cx: &mut Context, id: AttemptId, slot: Slot) {
        let held = self.held.get_mut(&id).expect("only a held attempt starts");
        let is_leaving = matches!(held.state, State::Queued { is_leaving: true, .. });
        held.state = State::running(slot, held.state.task().cloned(), is_leaving);
        self.running.insert(id, cx.now);
        self.guests_started += u64::from(held.home != cx.me());
        cx.report_progress(held.home, id, Progress::Started);
    }

    /// Takes an attempt out of its lane. Its slot, if it has one, goes to the next there or is free.
    pub(super) fn vacate(&mut self, cx: &mut Context, id: AttemptId) {
        self.running.remove(&id);
        match self.held.get(&id).and_then(|held| held.state.slot()) {
            Some(slot) => match self.lanes.leave(id) {
                Some((next, ())) => self.note_start(cx, next, slot.clone()),
                None => self.pool.give_back(slot),
            },
            None => drop(self.lanes.withdraw(|other, ()| other == id)),
        }
    }

    /// Takes back an attempt that the runner has not started. Returns its queue if it is pending
    /// again, and else hands it back.
    pub(crate) fn on_unstarted(
        &mut self,
        cx: &mut Context,
        id: AttemptId,
    ) -> Option<(SiteId, QueueId)> {
        let held = self.held.get(&id)?;
        let (home, queue) = (held.home, held.queue);
        let task = match &held.state {
            State::Queued { task, is_leaving: false } => Some(task.clone()),
            State::Queued { .. } | State::Running { .. } => None,
            State::Pending { .. } | State::Finished(_) => return None,
        };
        self.vacate(cx, id);
        let Some((task, queue)) = task.zip(queue) else {
            self.remove(cx, id);
            cx.report_progress(home, id, Progress::Returned { fault: None });
            return None;
        };
        self.set_state(id, State::Pending { task, slot: None, row: Some(Default::default()) });
        self.prefetched.insert(id);
        Some((home, queue))
    }

    fn set_state(&mut self, id: AttemptId, state: State) {
        self.held.get_mut(&id).expect("it has just been found").state = state;
    }
}
