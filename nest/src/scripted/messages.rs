//! The messages from other nests about scripted ants. Any of them may be lost, repeated or late.

use smartgrid_datastore::Store;
use smartgrid_proto::SiteId;
use smartgrid_proto::message::scripted::{AntMessage, AntPayload, MishapKind};

use super::MAX_HOSTED_BYTES;
use super::budget::capped;
use crate::Nest;

impl Nest {
    pub(crate) fn on_ant_message(&mut self, store: &mut Store, from: SiteId, message: AntMessage) {
        let AntMessage { ant, turn, ref payload } = message;
        if matches!(payload, AntPayload::Busy | AntPayload::Refused(_) | AntPayload::Back(_)) {
            self.on_answer(store, from, message);
        } else if let Some(payload) = self.on_request(store, from, message) {
            self.send_scripted(from, AntMessage { ant, turn, payload });
        }
        self.run_queued(store);
    }

    /// Handles a message from an ant's parent, and returns the answer if one is due at once.
    fn on_request(
        &mut self,
        store: &mut Store,
        from: SiteId,
        message: AntMessage,
    ) -> Option<AntPayload> {
        let (id, turn) = ((from, message.ant), message.turn);
        let Some(hosted) = self.scripted.ants.get_mut(&id) else {
            let AntPayload::Arrive(arrival) = message.payload else {
                return Some(AntPayload::Refused("the site has restarted, or given it up".into()));
            };
            let refusal = self.host(store, id, arrival).err()?;
            tracing::debug!(peer = %from.tag(), %refusal, "refused an ant");
            return Some(AntPayload::Refused(refusal.to_string()));
        };
        let is_next = hosted.answer.is_some() && turn.checked_sub(1) == Some(hosted.turn);
        match (message.payload, &mut hosted.answer) {
            (AntPayload::Resume(more), _) if is_next => hosted.resume(turn, Ok(capped(more))),
            (AntPayload::Recall(shortage), _) if is_next => hosted.resume(turn, Err(shortage)),
            _ if turn != hosted.turn => return None,
            (_, None) => return Some(AntPayload::Busy),
            // A short question must not draw a long answer without end.
            (_, Some(answer)) if self.now - answer.sent < self.settings.round => return None,
            (_, Some(answer)) => {
                answer.sent = self.now;
                return Some(AntPayload::Back(answer.back.clone()));
            }
        }
        self.advance(store, id);
        None
    }

    /// Handles a message about a child that this nest has sent on.
    fn on_answer(&mut self, store: &mut Store, from: SiteId, message: AntMessage) {
        let AntMessage { ant, turn, payload } = message;
        let room = MAX_HOSTED_BYTES.saturating_sub(self.scripted.bytes());
        let mut ants = self.scripted.ants.iter_mut();
        let Some((&id, hosted)) = ants.find(|(_, it)| it.awaits(from, ant, turn)) else { return };
        match payload {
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
