//! A home's side of one offer, and of the agreement that it leads to.

use std::time::Duration;

use smartgrid_datastore::meet::Hints;
use smartgrid_proto::message::{Agreement, Backlog, Class, Grant, Order, WorkId};
use smartgrid_proto::{Advert, Signed, Span, Time};
use tracing::debug;

use crate::context::Context;
use crate::external::selection::GrantLimit;
use crate::home::kernel::{Granted, Kernel, QueueKey};
use crate::limits::LEASE;
use crate::timers::Backoff;

/// Half the time after which an unanswered offer is first repeated. Until then, the room in the
/// site's advert counts as taken by it.
const PATIENCE: Duration = Duration::from_secs(1);
/// How long to wait for slots that a site expects soon, before other sites are asked. Every cluster
/// would otherwise start a batch job for the same task.
const SOON: Duration = Duration::from_secs(10);
/// The time between renewals of an agreement that is not used.
const RENEWAL: Duration = LEASE.checked_div(3).unwrap();
/// The most attempts that one credit makes a home grant.
pub(super) const MAX_BURST: u64 = 4096;

/// What a site expects for a queue that it has put in its wait queue.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Bid {
    pub(crate) wait: Span,
    pub(crate) class: Option<Class>,
    /// For how many tasks its batch system should have slots within seconds.
    pub(crate) soon: u32,
}

#[derive(Debug)]
pub(super) struct Offer {
    advert: Signed<Advert>,
    /// When the offer was last sent, and when it is next due.
    pub(super) offered: Option<Time>,
    resend: Backoff,
    /// How many tasks the site is expected to take: until it answers, and then until some time.
    expected: u64,
    expected_by: Option<Time>,
    accepted: Option<Accepted>,
    pub(super) limit: GrantLimit,
}

#[derive(Debug)]
struct Accepted {
    agreement: Signed<Agreement>,
    bid: Bid,
    granted: u64,
    /// The work that the site was last sent.
    described: Option<WorkId>,
}

impl Offer {
    pub(super) fn new(advert: Signed<Advert>, expected: u64, limit: GrantLimit, now: Time) -> Self {
        let resend = Backoff::at_once(now, PATIENCE);
        Self { advert, offered: None, resend, expected, expected_by: None, accepted: None, limit }
    }

    /// What the site is told waits. It keeps slots for no more than that.
    pub(super) fn share_of(&self, backlog: Backlog) -> Backlog {
        within(self.limit, backlog)
    }

    pub(super) fn expected(&self, now: Time) -> u64 {
        if self.expected_by.is_some_and(|time| time <= now) { 0 } else { self.expected }
    }

    /// Whether the site has not answered, or has promised slots. Others may have to be asked instead.
    pub(super) fn is_unsettled(&self) -> bool {
        self.accepted.is_none() || self.expected_by.is_some()
    }

    /// When it next calls for a review.
    pub(super) fn next_turn(&self, now: Time) -> Time {
        self.expected_by.filter(|&time| time > now).into_iter().fold(self.resend.due, Time::min)
    }

    pub(super) fn agreement(&self) -> Option<&Agreement> {
        Some(&self.accepted.as_ref()?.agreement)
    }

    pub(super) fn bid(&self) -> Option<Bid> {
        Some(self.accepted.as_ref()?.bid)
    }

    /// Whether the offer is to be sent now.
    pub(super) fn take_due(&mut self, now: Time) -> bool {
        let due = self.resend.take_due(now);
        if due && self.offered.replace(now).is_some() {
            self.expected = 0;
        }
        due
    }

    /// Has the offer repeated soon, but not in a tight loop.
    pub(super) fn doubt(&mut self, now: Time) {
        let rested = self.offered.map_or(now, |offered| now.max(offered + PATIENCE));
        self.resend.hasten(now, rested - now);
    }

    pub(super) fn on_accept(
        &mut self,
        now: Time,
        agreement: &Signed<Agreement>,
        granted: u64,
        bid: Bid,
    ) {
        if self.accepted.is_none() {
            self.expected = u64::from(bid.soon).min(self.limit.most());
            self.expected_by = (bid.soon > 0).then(|| now + SOON);
        }
        self.resend = Backoff::at_once(now + RENEWAL, PATIENCE);
        match &mut self.accepted {
            Some(accepted) if accepted.agreement.id == agreement.id => accepted.bid = bid,
            // An answer that comes late must not displace a newer agreement.
            Some(accepted) if accepted.agreement.id > agreement.id => {}
            accepted => {
                *accepted =
                    Some(Accepted { agreement: agreement.clone(), bid, granted, described: None })
            }
        }
    }

    /// Whether the site keeps slots for more than it has been granted.
    pub(super) fn is_owed(&self, credit: u64) -> bool {
        self.accepted.as_ref().is_some_and(|accepted| credit > accepted.granted)
    }

    /// Has the offer sent again at once, as what waits has changed in kind.
    pub(super) fn renew(&mut self, now: Time) {
        self.resend = Backoff::at_once(now, PATIENCE);
    }

    /// Grants the queue's oldest tasks, as far as the credit goes.
    pub(super) fn spend(
        &mut self,
        cx: &mut Context,
        kernel: &mut Kernel,
        key: &QueueKey,
        credit: u64,
    ) -> Vec<Granted> {
        let (mut grants, site) = (Vec::new(), self.advert.site());
        let Some(accepted) = &mut self.accepted else { return grants };
        let mut unspent =
            credit.saturating_sub(accepted.granted).min(MAX_BURST).min(self.limit.most());

        let terms = (&accepted.agreement, self.advert.name());
        while unspent > 0
            && let Some(granted) = kernel.grant(cx, key, terms, (unspent as usize, self.limit))
        {
            let tasks = granted.attempts.len() as u64;
            debug!(job = %granted.job, peer = %site.tag(), tasks, "granted");
            unspent -= tasks;
            accepted.granted += tasks;
            self.limit.spend(tasks);
            self.expected = self.expected.saturating_sub(tasks);
            let is_new = accepted.described.replace(granted.work_id) != Some(granted.work_id);
            // While a site is being checked, it is to keep no slot for the queue.
            let backlog = kernel.jobs.admits(key, site).then(|| kernel.queues.backlog(cx.now, key));
            let grant = Grant {
                queue: accepted.agreement.queue,
                agreement: accepted.agreement.id,
                granted: accepted.granted,
                backlog: within(self.limit, backlog.unwrap_or_default()),
                work_id: granted.work_id,
                work: is_new.then(|| granted.work.clone()),
                points: granted.points.clone(),
                unknown: Default::default(),
            };
            cx.order(site, granted.job, granted.attempts.clone(), Order::Grant(grant));
            self.resend = Backoff::at_once(cx.now + RENEWAL, PATIENCE);
            grants.push(granted);
        }
        if !grants.is_empty() && !cx.is_up(site) {
            // The Nest has dropped it since the offer, and would have to seek it to watch it.
            cx.store.set::<Hints>(site, self.advert.clone());
        }
        grants
    }
}

fn within(limit: GrantLimit, backlog: Backlog) -> Backlog {
    Backlog { waiting: backlog.waiting.min(limit.most()), ..backlog }
}
