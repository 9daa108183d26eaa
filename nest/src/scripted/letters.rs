//! What other nests say about scripted ants. Any of it may be lost, repeated or late.

use smartgrid_datastore::Store;
use smartgrid_proto::message::scripted::{AntMessage, AntPayload, Arrival, MishapKind};
use smartgrid_proto::{SiteId, Stamp};
use smartgrid_script::Occasion;

use super::budget::capped;
use super::stay::{self, Stay};
use super::{AntId, MAX_HELD};
use crate::Nest;

impl Nest {
    pub(crate) fn on_letter(&mut self, store: &mut Store, from: SiteId, letter: AntMessage) {
        match letter.word {
            AntPayload::Arrive(_)
            | AntPayload::Resume(_)
            | AntPayload::Recall(_)
            | AntPayload::Ask => self.on_call(store, (from, letter.ant), letter.turn, letter.word),
            AntPayload::Busy | AntPayload::Refused(_) | AntPayload::Back(_) => {
                self.on_answer(store, from, letter.ant, letter.turn, letter.word)
            }
        }
        self.run_line(store);
    }

    fn on_call(&mut self, store: &mut Store, id @ (from, ant): AntId, turn: u32, word: AntPayload) {
        let (now, round) = (self.now, self.settings.round);
        let refused = |reason: String| AntMessage { ant, turn, word: AntPayload::Refused(reason) };
        let Some(stay) = self.guests.stays.get_mut(&id) else {
            let AntPayload::Arrive(Arrival { release, state, way, budget, time_left }) = word
            else {
                return self.post(from, refused("the site has restarted, or given it up".into()));
            };
            return match self.admit(store, id, &release, time_left) {
                Ok((brood, visits)) => {
                    let occasion = Occasion::Arrived(state);
                    self.lodge(id, Stay::new(brood, visits, way, capped(budget), occasion));
                }
                Err(refusal) => {
                    tracing::debug!(peer = %from.tag(), %refusal, "refused an ant");
                    self.post(from, refused(refusal.to_string()));
                }
            };
        };
        let is_next = stay.answer.is_some() && turn.checked_sub(1) == Some(stay.turn);
        match (word, &mut stay.answer) {
            (AntPayload::Resume(more), _) if is_next => stay.resume(turn, Ok(capped(more))),
            (AntPayload::Recall(shortage), _) if is_next => stay.resume(turn, Err(shortage)),
            _ if turn != stay.turn => return,
            (_, None) => return self.post(from, AntMessage { ant, turn, word: AntPayload::Busy }),
            // A short question must not draw a long answer without end.
            (_, Some(answer)) if now - answer.sent < round => return,
            (_, Some(answer)) => {
                answer.sent = now;
                let letter = stay::back(ant, turn, answer.back.clone());
                return self.post(from, letter);
            }
        }
        self.advance(store, id);
    }

    fn on_answer(
        &mut self,
        store: &mut Store,
        from: SiteId,
        ant: Stamp,
        turn: u32,
        word: AntPayload,
    ) {
        let room = MAX_HELD.saturating_sub(self.guests.held());
        let mut stays = self.guests.stays.iter_mut();
        let Some((&id, stay)) = stays.find(|(_, it)| it.awaits(from, ant, turn)) else { return };
        match word {
            AntPayload::Back(back) => stay.on_back(ant, back, room),
            AntPayload::Refused(reason) => {
                let fate =
                    if stay.has_arrived(ant) { MishapKind::Lost } else { MishapKind::Refused };
                self.guests.line.extend(stay.give_up(ant, fate, &reason).then_some(id));
            }
            _ => stay.on_busy(ant),
        }
        self.advance(store, id);
    }
}
