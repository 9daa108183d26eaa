//! One queue's dealings with the sites that might run it.

use std::collections::BTreeMap;
use std::time::Duration;

use smartgrid_proto::wire::v1::{Agreement, Command, Grant, Order, QueueId, Refusal};
use smartgrid_proto::{JobId, Mismatch, Needs, Query, Signed, SiteId, SiteName, Span, Time};
use tracing::debug;

use super::contract::LEASE;
use crate::alarms::{Alarm, Backoff};
use crate::context::Context;
use crate::external::Discovery;
use crate::kernel::{Candidate, Granted, Kernel, candidates};

/// A queue waits in line at so many busy sites. Sites with room are asked beyond that...
const MAX_BUSY_SITES: usize = 8;
/// ...up to so many in all.
const MAX_SITES: usize = 128;
/// For so long, the room in a site's advert counts as taken by our offer.
const PATIENCE: Duration = Duration::from_secs(1);
/// An offer is repeated so often, which renews its agreement.
const RENEWAL: Duration = LEASE.checked_div(3).unwrap();
/// A queue that waits so long behind busy sites has the Nest seek a free one.
const SEEK_FREE_AFTER: Duration = Duration::from_millis(500);
/// A search is first widened after so long without a grant.
const WIDEN_AFTER: Duration = Duration::from_secs(4);
/// The most attempts that one credit makes a home grant.
const MAX_BURST: u64 = 4096;

/// Where a site stands with respect to a job's waiting tasks.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Standing {
    /// It can never run them.
    Unsuitable(Mismatch),
    /// It could, but is down.
    Down,
    /// It could, but cannot be reached from here.
    Unreachable,
    /// It lately failed a task by its own fault, and is left alone for a while.
    Faulty(String),
    /// It declined the offer.
    Declined(Refusal),
    /// It has not answered the offer yet.
    Offered,
    /// It is busy. The tasks are in its line, and it expects a slot in about so long.
    InLine(Span),
    /// It could run them, and has not been asked.
    NotAsked,
}

#[derive(Debug)]
pub(super) struct Negotiation {
    id: QueueId,
    pub(super) needs: Needs,
    talks: BTreeMap<SiteId, Talk>,
    /// The sites that are not asked again before some time, and why.
    setbacks: BTreeMap<SiteId, (Time, Standing)>,
    opened: Time,
    widen: Backoff,
}

#[derive(Debug)]
struct Talk {
    name: SiteName,
    offered: Time,
    /// How many tasks the site is expected to take, until it answers.
    expected: u64,
    deal: Option<Deal>,
}

#[derive(Debug)]
struct Deal {
    agreement: Signed<Agreement>,
    bid: Span,
    granted: u64,
    /// The job whose step the site has.
    described: Option<JobId>,
}

impl Negotiation {
    pub(super) fn new(id: QueueId, needs: Needs, now: Time) -> Self {
        let widen = Backoff::after(now, WIDEN_AFTER);
        Self { id, needs, talks: BTreeMap::new(), setbacks: BTreeMap::new(), opened: now, widen }
    }

    /// Makes and renews offers, and has the Nest search while they do not suffice.
    pub(super) fn review(
        &mut self,
        cx: &mut Context,
        waiting: u64,
        discovery: &mut Discovery,
        shunned: impl Fn(SiteId) -> bool,
    ) {
        let now = cx.now;
        self.setbacks.retain(|_, (until, _)| *until > now);
        self.renew(cx, waiting);

        let mut uncovered =
            waiting.saturating_sub(self.talks.values().map(|talk| talk.expected).sum());
        let mut willing = candidates(cx, &self.needs);
        willing.retain(|each| {
            !shunned(each.advert.site()) && !self.setbacks.contains_key(&each.advert.site())
        });
        let nobody_willing = willing.is_empty();
        for candidate in willing {
            let limit = if candidate.room > 0 { MAX_SITES } else { MAX_BUSY_SITES };
            if uncovered == 0 || self.talks.len() >= limit {
                break;
            }
            if !self.talks.contains_key(&candidate.advert.site()) {
                uncovered = uncovered.saturating_sub(self.open_talk(cx, candidate, waiting));
            }
        }

        let query = if nobody_willing {
            Some(Query::Capable(self.needs.clone()))
        } else {
            (now >= self.opened + SEEK_FREE_AFTER).then(|| Query::Free(self.needs.clone()))
        };
        discovery.seek(cx, self.id, query, self.widen.take_due(now));
        cx.ring_by(Alarm::Negotiation(self.id), self.next_review(now));
    }

    /// Returns how many tasks the site is expected to take.
    fn open_talk(
        &mut self,
        cx: &mut Context,
        Candidate { advert, room }: Candidate,
        waiting: u64,
    ) -> u64 {
        let site = advert.site();
        // This site answers before anything else happens, so the others are asked only after it.
        let expected = if site == cx.me() { waiting } else { room.into() };
        self.talks.insert(
            site,
            Talk { name: advert.name().clone(), offered: cx.now, expected, deal: None },
        );
        cx.command(site, Command::Offer { queue: self.id, needs: self.needs.clone(), waiting });
        expected
    }

    fn renew(&mut self, cx: &mut Context, waiting: u64) {
        for (&site, talk) in &mut self.talks {
            if cx.now >= talk.offered + PATIENCE {
                talk.expected = 0;
            }
            if cx.now >= talk.offered + RENEWAL {
                talk.offered = cx.now;
                cx.command(
                    site,
                    Command::Offer { queue: self.id, needs: self.needs.clone(), waiting },
                );
            }
        }
    }

    fn next_review(&self, now: Time) -> Time {
        let talks = self
            .talks
            .values()
            .map(|talk| talk.offered + if talk.expected > 0 { PATIENCE } else { RENEWAL });
        let setbacks = self.setbacks.values().map(|&(until, _)| until);
        let seek = Some(self.opened + SEEK_FREE_AFTER).filter(|&time| time > now);
        talks.chain(setbacks).chain(seek).fold(self.widen.due, Time::min)
    }

    /// Takes note of an agreement, and says whether it answers our offer.
    pub(super) fn accepted(
        &mut self,
        agreement: &Signed<Agreement>,
        granted: u64,
        bid: Span,
    ) -> bool {
        let Some(talk) =
            self.talks.get_mut(&agreement.site).filter(|_| agreement.needs == self.needs)
        else {
            return false;
        };
        talk.expected = 0;
        match &mut talk.deal {
            Some(deal) if deal.agreement.id == agreement.id => deal.bid = bid,
            // An answer that comes late must not displace a newer agreement.
            Some(deal) if deal.agreement.id > agreement.id => {}
            deal => {
                *deal = Some(Deal { agreement: agreement.clone(), bid, granted, described: None })
            }
        }
        true
    }

    pub(super) fn agreement(&self, site: SiteId) -> Option<&Agreement> {
        Some(&self.talks.get(&site)?.deal.as_ref()?.agreement)
    }

    /// Grants the oldest tasks to a site, as far as its credit goes.
    pub(super) fn spend(
        &mut self,
        cx: &mut Context,
        kernel: &mut Kernel,
        site: SiteId,
        credit: u64,
    ) -> Vec<Granted> {
        let mut grants = Vec::new();
        let Some(Talk { name, deal: Some(deal), .. }) = self.talks.get_mut(&site) else {
            return grants;
        };
        let mut unspent = credit.saturating_sub(deal.granted).min(MAX_BURST);
        while unspent > 0
            && let Some(granted) = kernel.grant(cx, &deal.agreement, name, unspent as usize)
        {
            debug!(job = %granted.job, peer = %site.tag(), tasks = granted.attempts.len(), "granted");
            unspent -= granted.attempts.len() as u64;
            deal.granted += granted.attempts.len() as u64;
            let is_new = deal.described.replace(granted.job) != Some(granted.job);
            let grant = Grant {
                queue: self.id,
                agreement: deal.agreement.id,
                granted: deal.granted,
                waiting: kernel.waiting(&self.needs),
                step: is_new.then(|| granted.step.clone()),
            };
            cx.order(site, granted.job, granted.attempts.clone(), Order::Grant(grant));
            grants.push(granted);
        }
        if !grants.is_empty() {
            self.widen = Backoff::after(cx.now, WIDEN_AFTER);
            if kernel.waiting(&self.needs) == 0 {
                // The last grant has told the site so, which withdraws the agreement.
                self.talks.remove(&site);
            }
        }
        grants
    }

    /// Ends the talk with a site, if there is one, and leaves it alone for a while.
    pub(super) fn set_back(&mut self, site: SiteId, until: Time, why: Standing) -> bool {
        let talked = self.talks.remove(&site).is_some();
        if talked {
            self.setbacks.insert(site, (until, why));
        }
        talked
    }

    /// Starts afresh with a site, so that the next review asks it again.
    pub(super) fn forget(&mut self, site: SiteId) {
        self.talks.remove(&site);
        self.setbacks.remove(&site);
    }

    pub(super) fn withdraw_from(&mut self, cx: &mut Context, site: SiteId) {
        if self.talks.remove(&site).is_some() {
            cx.command(site, Command::Withdraw(self.id));
        }
    }

    pub(super) fn close(self, cx: &mut Context, discovery: &mut Discovery) {
        for site in self.talks.into_keys() {
            cx.command(site, Command::Withdraw(self.id));
        }
        discovery.seek(cx, self.id, None, false);
    }

    pub(super) fn is_talking_to(&self, site: SiteId) -> bool {
        self.talks.contains_key(&site)
    }

    pub(super) fn standing(&self, site: SiteId) -> Option<Standing> {
        match self.talks.get(&site) {
            Some(Talk { deal: Some(deal), .. }) => Some(Standing::InLine(deal.bid)),
            Some(_) => Some(Standing::Offered),
            None => self.setbacks.get(&site).map(|(_, why)| why.clone()),
        }
    }
}
