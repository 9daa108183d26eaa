//! The messages from other nests about scripted ants. Any of them may be lost, repeated or late.

use smartgrid_datastore::Store;
use smartgrid_proto::message::scripted::{AntMessage, AntPayload, Arrival, MishapKind};
use smartgrid_proto::{SiteId, Stamp};
use smartgrid_script::RunCause;

use super::budget::capped;
use super::hosted::HostedAnt;
use super::{AntId, MAX_HOSTED_BYTES};
use crate::Nest;

impl Nest {
    pub(crate) fn on_ant_message(&mut self, store: &mut Store, from: SiteId, message: AntMessage) {
        let AntMessage { ant, turn, word } = message;
        if matches!(word, AntPayload::Busy | AntPayload::Refused(_) | AntPayload::Back(_)) {
            self.on_answer(store, from, ant, turn, word);
        } else {
            self.on_request(store, (from, ant), turn, word);
        }
        self.run_queued(store);
    }

    fn on_request(
        &mut self,
        store: &mut Store,
        id @ (from, ant): AntId,
        turn: u32,
        word: AntPayload,
    ) {
        let (now, round) = (self.now, self.settings.round);
        let refused = |reason: String| AntMessage { ant, turn, word: AntPayload::Refused(reason) };
        let Some(hosted) = self.scripted.ants.get_mut(&id) else {
            let AntPayload::Arrive(Arrival { release, state, way, budget, time_left }) = word
            else {
                return self
                    .send_scripted(from, refused("the site has restarted, or given it up".into()));
            };
            return match self.admit(store, id, &release, time_left) {
                Ok((verified, visits)) => {
                    let cause = RunCause::Arrived(state);
                    self.start_hosting(
                        id,
                        HostedAnt::new(verified, visits, way, capped(budget), cause),
                    );
                }
                Err(refusal) => {
                    tracing::debug!(peer = %from.tag(), %refusal, "refused an ant");
                    self.send_scripted(from, refused(refusal.to_string()));
                }
            };
        };
        let is_next = hosted.answer.is_some() && turn.checked_sub(1) == Some(hosted.turn);
        match (word, &mut hosted.answer) {
            (AntPayload::Resume(more), _) if is_next => hosted.resume(turn, Ok(capped(more))),
            (AntPayload::Recall(shortage), _) if is_next => hosted.resume(turn, Err(shortage)),
            _ if turn != hosted.turn => return,
            (_, None) => {
                return self.send_scripted(from, AntMessage { ant, turn, word: AntPayload::Busy });
            }
            // A short question must not draw a long answer without end.
            (_, Some(answer)) if now - answer.sent < round => return,
            (_, Some(answer)) => {
                answer.sent = now;
                let word = AntPayload::Back(answer.back.clone());
                return self.send_scripted(from, AntMessage { ant, turn, word });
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
        let room = MAX_HOSTED_BYTES.saturating_sub(self.scripted.bytes());
        let mut ants = self.scripted.ants.iter_mut();
        let Some((&id, hosted)) = ants.find(|(_, it)| it.awaits(from, ant, turn)) else { return };
        match word {
            AntPayload::Back(back) => hosted.on_back(ant, back, room),
            AntPayload::Refused(reason) => {
                let fate =
                    if hosted.has_arrived(ant) { MishapKind::Lost } else { MishapKind::Refused };
                self.scripted.run_queue.extend(hosted.give_up(ant, fate, &reason).then_some(id));
            }
            _ => hosted.on_busy(ant),
        }
        self.advance(store, id);
    }
}
