//! What each round brings for scripted ants: new operations, questions after silent ones, and ends.

use smartgrid_datastore::Store;
use smartgrid_proto::message::scripted::MishapKind;

use super::{AntId, ROUND_OPERATIONS};
use crate::Nest;

/// The rounds for which a last answer is kept, in case that it was lost.
const LINGER: u32 = 12;
/// The rounds after their life's end in which ants may still come back.
const GRACE: u32 = 60;

impl Nest {
    pub(crate) fn tend_guests(&mut self, store: &mut Store) {
        let guests = &mut self.guests;
        guests.allowance = guests.allowance.min(0) + ROUND_OPERATIONS;
        guests.notes.expire(self.now);
        guests.ledger.forget_the_old(self.now);
        for ant in Vec::from_iter(guests.stays.keys().copied()) {
            self.tend_stay(ant);
            self.advance(store, ant);
        }
        self.run_line(store);
    }

    fn tend_stay(&mut self, id: AntId) {
        let (now, linger, grace) = (self.now, self.rounds(LINGER), self.rounds(GRACE));
        let Some(stay) = self.guests.stays.get_mut(&id) else { return };
        let is_late = now >= stay.brood.deadline + grace;
        if let Some(answer) = &stay.answer {
            if is_late || (answer.back.waiting == 0 && now - answer.sent >= linger) {
                self.guests.stays.remove(&id);
            }
            return;
        }
        let (letters, silent) = stay.inquire();
        let (lost, reason) = match is_late {
            true => (stay.absent(), "it is not back long after the release's lifetime"),
            false => (silent, "the site does not answer"),
        };
        for ant in lost {
            self.guests.line.extend(stay.give_up(ant, MishapKind::Lost, reason).then_some(id));
        }
        letters.into_iter().for_each(|(to, letter)| self.post(to, letter));
    }
}
