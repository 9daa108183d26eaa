//! How the queues in a site's wait queue compare. Of each key here, the lower goes first.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use smartgrid_proto::Time;
use smartgrid_proto::message::Class;

use super::agreement::{ActiveAgreement, UserId};
use super::holdings::{Holdings, Share};
use crate::WaitOrder;
use crate::context::Context;
use crate::external::priority::Classifier;

/// By class, and first in, first out within one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct QueuePlace {
    class: Reverse<u8>,
    waited: Reverse<Duration>,
    ticket: u64,
}

/// How a queue stands among its user's own.
pub(super) type Preference = (Reverse<i32>, QueuePlace);

/// How it stands against other users' queues. Its user's priority is no part of that.
pub(super) type Claim = (Option<Share>, QueuePlace);

#[derive(Debug, Default)]
pub(super) struct QueueRanking {
    classifier: Classifier,
    /// The users in the wait queue who have had a slot: when last, and the ticket that they drew
    /// then.
    served: BTreeMap<UserId, (Time, u64)>,
    /// Tickets tell apart those who have waited equally long.
    tickets: u64,
}

impl QueuePlace {
    /// The place of a queue that was put in `class`, and has risen since by waiting.
    fn aged(cx: &Context, class: u8, waited: Duration, ticket: u64) -> Self {
        let priorities = &cx.settings.priorities;
        let risen = waited.as_millis() / priorities.ageing.as_millis().max(1);
        let class = (u128::from(class) + risen).min(u128::from(priorities.classes.count() - 1));
        Self { class: Reverse(class as u8), waited: Reverse(waited), ticket }
    }
}

impl QueueRanking {
    /// Puts a new queue in the wait queue, and lets the classifier learn from it.
    pub(super) fn admit(&mut self, cx: &Context, agreement: &mut ActiveAgreement) {
        let priorities = &cx.settings.priorities;
        self.classifier.admit(&priorities.classes, agreement.measure(&priorities.measure));
        agreement.ticket = self.draw_ticket();
    }

    /// Sends a queue that has been given a slot to the back, and its user too.
    pub(super) fn note_slot(&mut self, now: Time, agreement: &mut ActiveAgreement) {
        agreement.ticket = self.draw_ticket();
        self.served.insert(agreement.user(), (now, agreement.ticket));
    }

    /// A user's last queue has left the wait queue.
    pub(super) fn forget(&mut self, user: UserId) {
        self.served.remove(&user);
    }

    fn draw_ticket(&mut self) -> u64 {
        self.tickets += 1;
        self.tickets
    }

    /// The class that a queue has risen to, unless the site has no use for classes.
    pub(super) fn class(&self, cx: &Context, agreement: &ActiveAgreement) -> Option<Class> {
        let (site, Reverse(class)) = (cx.settings, self.place(cx, agreement).class);
        let of = site.priorities.classes.count();
        (site.order != WaitOrder::Fifo && of > 1).then_some(Class { rank: class + 1, of })
    }

    /// All queues are held against the thresholds as they are now, so that moving those never
    /// puts a lower measure in a higher class.
    pub(super) fn place(&self, cx: &Context, agreement: &ActiveAgreement) -> QueuePlace {
        let (site, ticket) = (cx.settings, agreement.ticket);
        if site.order == WaitOrder::Fifo {
            let waited = Reverse(agreement.age(cx.now));
            return QueuePlace { class: Reverse(0), waited, ticket };
        }
        let measure = agreement.measure(&site.priorities.measure);
        let class = self.classifier.class_of(&site.priorities.classes, measure);
        QueuePlace::aged(cx, class, agreement.wait_for_turn(cx.now), ticket)
    }

    pub(super) fn preference(&self, cx: &Context, agreement: &ActiveAgreement) -> Preference {
        (Reverse(agreement.priority), self.place(cx, agreement))
    }

    /// In a fair wait queue, a user who has had a slot goes to the back of the lowest class. A
    /// flood of short tasks would otherwise win every tie, and on one core there are only ties.
    pub(super) fn claim(
        &self,
        cx: &Context,
        holdings: &Holdings,
        agreement: &ActiveAgreement,
    ) -> Claim {
        if cx.settings.order != WaitOrder::Fair {
            // What is taken from a guest must not go to the next guest.
            let own_first =
                cx.settings.policy.preempt_after.map(|_| (agreement.caps.is_some(), 0, 0));
            return (own_first, self.place(cx, agreement));
        }
        let place = match self.served.get(&agreement.user()) {
            Some(&(at, ticket)) => QueuePlace::aged(cx, 0, cx.now - at, ticket),
            None => self.place(cx, agreement),
        };
        (Some(holdings.share(agreement.tenant)), place)
    }
}
