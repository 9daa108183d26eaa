//! How the queues in a site's line compare. Of each key here, the lower goes first.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use smartgrid_proto::Time;
use smartgrid_proto::wire::v1::Class;

use super::agreement::{Contract, User};
use super::holdings::{Holdings, Share};
use crate::LineOrder;
use crate::context::Context;
use crate::external::priority::Classifier;

/// By class, and first in, first out within one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
    class: Reverse<u8>,
    waited: Reverse<Duration>,
    ticket: u64,
}

/// How a queue stands among its user's own.
pub(super) type Preference = (Reverse<i32>, Place);

/// How it stands against other users' queues. Its user's priority is no part of that.
pub(super) type Claim = (Option<Share>, Place);

#[derive(Debug, Default)]
pub(super) struct Ranking {
    classifier: Classifier,
    /// The users in the line who have had a slot: when last, and the ticket that they drew then.
    served: BTreeMap<User, (Time, u64)>,
    /// Tickets tell apart those who have waited equally long.
    tickets: u64,
}

impl Place {
    /// The place of one that has waited so long since it was put in that class.
    fn aged(cx: &Context, class: u8, waited: Duration, ticket: u64) -> Self {
        let priorities = &cx.settings.priorities;
        let risen = waited.as_millis() / priorities.ageing.as_millis().max(1);
        let class = (u128::from(class) + risen).min(u128::from(priorities.classes.count() - 1));
        Self { class: Reverse(class as u8), waited: Reverse(waited), ticket }
    }
}

impl Ranking {
    /// Puts a new queue in the line, and lets the classifier learn from it.
    pub(super) fn admit(&mut self, cx: &Context, contract: &mut Contract) {
        let priorities = &cx.settings.priorities;
        self.classifier.admit(&priorities.classes, contract.measure(&priorities.measure));
        contract.ticket = self.draw_ticket();
    }

    /// Sends a queue that has been given a slot to the back, and its user too.
    pub(super) fn note_slot(&mut self, now: Time, contract: &mut Contract) {
        contract.ticket = self.draw_ticket();
        self.served.insert(contract.user(), (now, contract.ticket));
    }

    /// A user's last queue has left the line.
    pub(super) fn forget(&mut self, user: User) {
        self.served.remove(&user);
    }

    fn draw_ticket(&mut self) -> u64 {
        self.tickets += 1;
        self.tickets
    }

    /// The class that a queue has risen to, unless the site has no use for classes.
    pub(super) fn class(&self, cx: &Context, contract: &Contract) -> Option<Class> {
        let (site, Reverse(class)) = (cx.settings, self.place(cx, contract).class);
        let of = site.priorities.classes.count();
        (site.order != LineOrder::Fifo && of > 1).then_some(Class { rank: class + 1, of })
    }

    /// All queues are held against the thresholds as they are now, so that moving those never
    /// puts a lower measure in a higher class.
    pub(super) fn place(&self, cx: &Context, contract: &Contract) -> Place {
        let (site, ticket) = (cx.settings, contract.ticket);
        if site.order == LineOrder::Fifo {
            return Place { class: Reverse(0), waited: Reverse(contract.age(cx.now)), ticket };
        }
        let measure = contract.measure(&site.priorities.measure);
        let class = self.classifier.class_of(&site.priorities.classes, measure);
        Place::aged(cx, class, contract.wait_for_turn(cx.now), ticket)
    }

    pub(super) fn preference(&self, cx: &Context, contract: &Contract) -> Preference {
        (Reverse(contract.priority), self.place(cx, contract))
    }

    /// In a fair line, a user who has had a slot goes to the back of the lowest class. A flood of
    /// short tasks would otherwise win every tie, and on one core there are only ties.
    pub(super) fn claim(&self, cx: &Context, holdings: &Holdings, contract: &Contract) -> Claim {
        if cx.settings.order != LineOrder::Fair {
            return (None, self.place(cx, contract));
        }
        let place = match self.served.get(&contract.user()) {
            Some(&(at, ticket)) => Place::aged(cx, 0, cx.now - at, ticket),
            None => self.place(cx, contract),
        };
        (Some(holdings.share(contract.tenant)), place)
    }
}
