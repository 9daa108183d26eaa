//! Takes the adverts of revoked sites out of a message, whose sender may not have heard yet.

use smartgrid_proto::message::scripted::AntPayload;
use smartgrid_proto::message::{MaGateMessage, Message, NestPayload, Report};
use smartgrid_proto::{Advert, Revocations, Signed};

/// What is left of a message, unless it was all about a revoked site.
pub(crate) fn without_revoked(mut message: Message, revocations: &Revocations) -> Option<Message> {
    let stays = |advert: &Signed<Advert>| revocations.admits(&advert.credentials);
    match &mut message {
        Message::Nest(nest) if !stays(&nest.sender) => return None,
        Message::Nest(nest) => match &mut nest.payload {
            NestPayload::News { sites, .. } | NestPayload::Found { sites, .. } => {
                sites.retain(stays)
            }
            NestPayload::Leave { successor } => {
                drop(successor.take_if(|successor| !stays(successor)))
            }
            NestPayload::Ant { trail, .. } => {
                // With a gap in it, a trail would show a link that does not exist.
                let last = trail.iter().rposition(|step| !stays(&step.advert));
                trail.drain(..last.map_or(0, |at| at + 1));
            }
            NestPayload::Introduce { site, .. } => stays(site).then_some(())?,
            NestPayload::Seek(seeker) => stays(&seeker.reply_to).then_some(())?,
            NestPayload::Scripted(scripted) => {
                let is_void = matches!(&scripted.payload, AntPayload::Arrive(ant) if !revocations.admits(&ant.release.signer));
                (!is_void && scripted.adverts().iter().all(stays)).then_some(())?
            }
            NestPayload::Probe { .. }
            | NestPayload::Suspect(_)
            | NestPayload::Link { .. }
            | NestPayload::Linked
            | NestPayload::Unlink => {}
        },
        Message::MaGate(MaGateMessage::Report(Report::Decline { hints, .. })) => {
            hints.retain(stays)
        }
        Message::MaGate(MaGateMessage::Report(Report::Refer { idle, .. })) => {
            stays(idle).then_some(())?
        }
        Message::MaGate(_) => {}
    }
    Some(message)
}
