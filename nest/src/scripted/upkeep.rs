//! The work of each round for scripted ants: a new allowance of operations, repeats, and timeouts.

use smartgrid_datastore::Store;
use smartgrid_proto::message::scripted::MishapKind;

use super::{AntId, ROUND_OPERATIONS};
use crate::Nest;

/// The rounds for which a last answer is kept, in case that it was lost.
const LINGER: u32 = 12;
/// The rounds after their life's end in which ants may still come back.
const GRACE: u32 = 60;

impl Nest {
    pub(crate) fn maintain_scripted(&mut self, store: &mut Store) {
        let scripted = &mut self.scripted;
        scripted.allowance = scripted.allowance.min(0) + ROUND_OPERATIONS;
        scripted.notes.expire(self.now);
        scripted.ledger.expire(self.now);
        for ant in Vec::from_iter(scripted.ants.keys().copied()) {
            self.check_timeouts(ant);
            self.advance(store, ant);
        }
        self.run_queued(store);
    }

    fn check_timeouts(&mut self, id: AntId) {
        let (now, linger, grace) = (self.now, self.rounds(LINGER), self.rounds(GRACE));
        let Some(hosted) = self.scripted.ants.get_mut(&id) else { return };
        let is_late = now >= hosted.verified.deadline + grace;
        if let Some(answer) = &hosted.answer {
            if is_late || (answer.back.waiting == 0 && now - answer.sent >= linger) {
                self.scripted.ants.remove(&id);
            }
            return;
        }
        let (messages, silent) = hosted.poll_children();
        let (lost, reason) = if is_late {
            (hosted.unfinished_children(), "it is not back long after the release's lifetime")
        } else {
            (silent, "the site does not answer")
        };
        for ant in lost {
            let is_run_due = hosted.give_up(ant, MishapKind::Lost, reason);
            self.scripted.run_queue.extend(is_run_due.then_some(id));
        }
        messages.into_iter().for_each(|(to, message)| self.send_scripted(to, message));
    }
}
