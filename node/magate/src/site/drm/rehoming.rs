//! The attempts of a job follow it to a new home.

use std::collections::BTreeSet;

use smartgrid_proto::wire::v1::QueueId;
use smartgrid_proto::{AttemptId, Deed, JobId, SiteId};

use super::Drm;
use super::held::{HeldRows, State};
use super::reminders::FIRST_REMINDER;
use crate::context::Context;

impl Drm {
    /// The jobs of which it holds attempts for a home.
    pub(crate) fn jobs_of(&self, home: SiteId) -> BTreeSet<JobId> {
        self.held.iter().filter(|(_, held)| held.home == home).map(|(id, _)| id.job).collect()
    }

    /// Reports to the home that a leader proof names from now on. What has not started is handed
    /// back instead; those attempts are returned, each with the queue that it came from.
    pub(crate) fn rehome(
        &mut self,
        cx: &mut Context,
        job: JobId,
        proof: &Deed,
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
