//! Taking cores back from guests for a site's own users, once those have waited for a set time.

use std::time::Duration;

use smartgrid_proto::message::QueueId;
use smartgrid_proto::{AttemptId, Eviction, Load, Needs, Size, Slot, Stamp};

use super::Host;
use crate::RunningAttempt;
use crate::context::Context;
use crate::site::Drm;
use crate::timers::Timer;

/// After this time, other sites may have taken most of the tasks that were said to wait.
const FRESH: Duration = Duration::from_secs(1);

impl Host {
    pub(crate) fn preempt(&self, cx: &mut Context, drm: &mut Drm) {
        let Some(patience) = cx.settings.policy.preempt_after else { return };
        let ours = self.homes().filter(|&home| cx.is_ours(home));
        let own = ours.flat_map(|home| {
            let later = self.agreements.range((home, QueueId(Stamp::default()))..);
            later.take_while(move |(key, _)| key.0 == home).map(|(_, agreement)| agreement)
        });
        let (due, early): (Vec<_>, Vec<_>) =
            own.filter(|it| it.wants_a_slot()).partition(|it| it.since + patience <= cx.now);
        early.into_iter().for_each(|it| cx.wake_by(Timer::Preempt, it.since + patience));
        if due.is_empty() {
            return;
        }
        let (leaving, mut guests): (Vec<_>, Vec<_>) =
            drm.running(cx.store, cx.settings, cx.now).into_iter().partition(|it| it.is_leaving);
        guests.retain(|it| it.is_guest && it.may_restart);
        let mut spare = leaving.iter().fold(drm.pool.free(), |spare, it| with(spare, &it.slot));
        for agreement in due {
            let wanted =
                if cx.now - agreement.renewed < FRESH { agreement.slots_wanted() } else { 1 };
            for _ in 0..wanted {
                let needs = &agreement.terms.needs;
                let Some((victims, room)) = make_room(spare, needs, &guests) else { break };
                guests.retain(|it| !victims.contains(&it.id));
                victims.into_iter().for_each(|id| drm.evict(cx, id, Eviction::Preempted));
                spare = room.less(needs);
            }
        }
    }
}

/// The youngest guests that must go for a task to fit, and what is free then. None goes in vain.
fn make_room(
    mut spare: Load,
    needs: &Needs,
    guests: &[RunningAttempt],
) -> Option<(Vec<AttemptId>, Load)> {
    let mut victims = Vec::new();
    while spare.room_for(needs) == 0 {
        let helps = |slot: &Slot| match spare {
            _ if spare.free_gpus < needs.gpus => !slot.gpus.is_empty(),
            _ if spare.free_memory < needs.memory => slot.memory > Size(0),
            _ => true,
        };
        let victim = guests.iter().find(|it| helps(&it.slot) && !victims.contains(&it.id))?;
        victims.push(victim.id);
        spare = with(spare, &victim.slot);
    }
    Some((victims, spare))
}

fn with(spare: Load, slot: &Slot) -> Load {
    Load {
        free_cores: spare.free_cores + slot.cores,
        free_memory: Size(spare.free_memory.0 + slot.memory.0),
        free_gpus: spare.free_gpus + slot.gpus.len() as u32,
        ..spare
    }
}
