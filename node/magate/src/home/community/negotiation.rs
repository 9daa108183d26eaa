//! One queue's negotiation with the sites that might run it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use smartgrid_proto::message::{Agreement, AgreementId, Backlog, Class, Command, QueueId, Refusal};
use smartgrid_proto::{Advert, Mismatch, Query, SiteId, Span, Time};

use super::offer::{MAX_BURST, Offer};
use crate::context::Context;
use crate::external::selection::{GrantLimit, Pick, Reservation, Shortlist};
use crate::external::{Candidate, Discovery, is_small_community};
use crate::home::kernel::{Granted, Kernel, QueueKey};
use crate::timers::{Backoff, Timer};

/// A queue waits at one busy site for each of its tasks. This is the least number of sites.
const MIN_BUSY_SITES: u64 = 2;
/// That least number doubles each time the queue has waited in vain, up to this.
const MAX_BUSY_SITES: u64 = 8;
/// The most sites that a queue deals with at once.
const MAX_OFFERS: u64 = 1024;
/// How long a queue waits behind busy sites before the Nest seeks a free one. It seeks again when
/// its age has doubled. When all sites are busy, that is in vain and costs many messages.
const SEEK_FREE_AFTER: Duration = Duration::from_secs(10);
/// How long a queue stands still before it first asks more sites, and widens its search.
const WIDEN_AFTER: Duration = Duration::from_secs(2);

/// A home's queues that stand still ask a site again so often in a row, and then once in this time.
const DOUBTS_IN_A_ROW: u32 = 32;
const DOUBT_PERIOD: Duration = Duration::from_secs(120);

/// What is left of that allowance: the time by which all of it will be back.
#[derive(Debug, Default)]
pub(super) struct Doubts(Time);

impl Doubts {
    fn take(&mut self, now: Time) -> bool {
        let is_left = self.0 < now + DOUBT_PERIOD * DOUBTS_IN_A_ROW;
        if is_left {
            self.0 = self.0.max(now) + DOUBT_PERIOD;
        }
        is_left
    }
}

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
    /// It is busy, and has the tasks in its wait queue: with this expected wait, and in this class.
    InWaitQueue(Span, Option<Class>),
    /// It could run them, and has not been asked.
    NotAsked,
    /// The job's site check runs there.
    Checking,
    /// The job's site check failed there, in this way.
    CheckFailed(String),
    /// It could run them, but others are preferred, for this reason.
    HeldBack(Reservation),
    /// It could run them, but its batch system does not answer, and said this.
    Troubled(String),
    /// It has the tasks in its wait queue, and its batch jobs are pending for this reason.
    Pending(String),
}

#[derive(Debug)]
pub(super) struct Negotiation {
    id: QueueId,
    pub(super) key: QueueKey,
    offers: BTreeMap<SiteId, Offer>,
    /// The sites that are not asked again before some time, and why.
    setbacks: BTreeMap<SiteId, (Time, Standing)>,
    /// The sites that had credit when no task that waited was for them.
    passed_over: BTreeSet<SiteId>,
    pub(super) opened: Time,
    /// That of the first task, as the sites were last told.
    priority: i32,
    /// Whether any site is weak, and so may get a task as a probe.
    pub(super) has_weak_site: bool,
    seek_free: Time,
    /// When to try harder, and whether a site has taken a task since the last time.
    widen: Backoff,
    has_moved: bool,
    busy_sites: u64,
    /// When the sites are next to be compared, which costs far more than the rest of a review.
    compare_by: Option<Time>,
    /// Whether it would ask a busy site, if it knew of another.
    lacks_sites: bool,
}

impl Negotiation {
    pub(super) fn new(id: QueueId, key: QueueKey, now: Time) -> Self {
        Self {
            id,
            key,
            offers: BTreeMap::new(),
            setbacks: BTreeMap::new(),
            passed_over: BTreeSet::new(),
            opened: now,
            priority: 0,
            has_weak_site: false,
            seek_free: now + SEEK_FREE_AFTER,
            widen: Backoff::after(now, WIDEN_AFTER),
            has_moved: false,
            busy_sites: MIN_BUSY_SITES,
            compare_by: Some(now),
            lacks_sites: true,
        }
    }

    /// Whether a site is not being left alone.
    pub(super) fn is_open_to(&self, now: Time, site: SiteId) -> bool {
        self.setbacks.get(&site).is_none_or(|(until, _)| *until <= now)
    }

    /// Whether a site has no offer, and is not being left alone.
    pub(super) fn may_ask(&self, now: Time, site: SiteId) -> bool {
        !self.offers.contains_key(&site)
            && !self.passed_over.contains(&site)
            && self.is_open_to(now, site)
    }

    /// The queue has changed, and may now have tasks for any site.
    pub(super) fn mark_dirty(&mut self) {
        self.passed_over.clear();
    }

    /// Has a review at this time compare the sites anew.
    pub(super) fn compare_by(&mut self, time: Time) {
        self.compare_by = Some(self.compare_by.map_or(time, |set| set.min(time)));
    }

    /// Begins a review, and says whether it needs a shortlist. `doubts` is the home's allowance for
    /// asking a site again.
    pub(super) fn begin_review(&mut self, now: Time, doubts: &mut Doubts) -> bool {
        let before = (self.setbacks.len(), self.busy_sites, self.passed_over.len());
        self.setbacks.retain(|_, (until, _)| *until > now);
        let (is_due, mut is_doubting) = (self.widen.due <= now, false);
        if is_due && std::mem::take(&mut self.has_moved) {
            // Its tasks may have shown that some site is too slow.
            self.compare_by(now);
        } else if is_due {
            self.busy_sites = MAX_BUSY_SITES.min(self.busy_sites * 2);
            self.mark_dirty();
            // Should a site have forgotten its agreement, a queue that stands still finds out.
            if let Some(offer) = self.offers.values_mut().min_by_key(|offer| offer.offered) {
                is_doubting = doubts.take(now);
                is_doubting.then(|| offer.doubt(now));
            }
        }
        let is_owed = self.offers.values().any(|offer| offer.is_unsettled());
        self.compare_by.take_if(|time| *time <= now).is_some()
            || before != (self.setbacks.len(), self.busy_sites, self.passed_over.len())
            || self.offers.is_empty()
            || is_doubting
            || is_owed
    }

    /// Withdraws the offers that the shortlist no longer allows, and returns the sites that may be
    /// asked.
    fn follow(&mut self, cx: &mut Context, list: Shortlist) -> Vec<Pick> {
        let is_curbed = |pick: &&Pick| {
            let offer = self.offers.get(&pick.candidate.advert.site());
            matches!(pick.limit, GrantLimit::Probe(_))
                && offer.is_some_and(|offer| offer.limit.most() > pick.limit.most())
        };
        let curbed = list.picks.iter().filter(is_curbed).map(|it| it.candidate.advert.site());
        for site in Vec::from_iter(curbed.chain(list.held_back)) {
            self.withdraw_from(cx, site);
        }
        if let Some(until) = list.until {
            self.compare_by(until);
        }
        self.has_weak_site = list.has_weak_site;
        let mut willing = list.picks;
        willing.retain(|pick| self.may_ask(cx.now, pick.candidate.advert.site()));
        willing
    }

    /// Makes and renews offers, and has the Nest search while they do not suffice.
    pub(super) fn review(
        &mut self,
        cx: &mut Context,
        backlog: Backlog,
        list: Option<Shortlist>,
        discovery: &mut Discovery,
    ) {
        let now = cx.now;
        if std::mem::replace(&mut self.priority, backlog.priority) != backlog.priority {
            self.offers.values_mut().for_each(|offer| offer.renew(now));
        }
        let is_time_to_widen = self.widen.take_due(now);
        if let Some(list) = list {
            let willing = self.follow(cx, list);
            self.open_offers(cx, backlog.waiting, willing);
        }
        let is_time_to_seek = now >= self.seek_free;
        if is_time_to_seek {
            self.seek_free = now + (now - self.opened);
        }
        if self.offers.is_empty() {
            let query = Query::Capable(self.key.needs.clone());
            discovery.seek(cx, self.id, Some(query), is_time_to_widen);
        } else {
            // In a small community, every change of load is heard anyway.
            let seeks = now >= self.opened + SEEK_FREE_AFTER && !is_small_community(cx.store);
            let query = seeks.then(|| Query::Free(self.key.needs.clone()));
            discovery.seek(cx, self.id, query, is_time_to_seek);
        }
        for (&site, offer) in &mut self.offers {
            if offer.take_due(now) {
                let (needs, user) = (self.key.needs.clone().into(), self.key.user);
                let backlog = offer.share_of(backlog);
                cx.command(site, Command::Offer { queue: self.id, needs, user, backlog });
            }
        }
        cx.wake_by(Timer::Negotiation(self.id), self.next_review(now));
    }

    fn open_offers(&mut self, cx: &Context, waiting: u64, willing: Vec<Pick>) {
        let mut uncovered =
            waiting.saturating_sub(self.offers.values().map(|offer| offer.expected(cx.now)).sum());
        for Pick { candidate: Candidate { advert, room, is_preferred, .. }, limit } in willing {
            let (site, offers) = (advert.site(), self.offers.len() as u64);
            let busy_sites = offers - u64::from(self.offers.contains_key(&cx.me()));
            let is_first = is_preferred && (site == cx.me() || busy_sites < MAX_BUSY_SITES);
            if uncovered == 0 || offers >= MAX_OFFERS {
                break;
            } else if room == 0
                && !is_first
                && site != cx.me()
                && busy_sites >= self.busy_sites.max(waiting)
            {
                continue;
            }
            // The others are asked only once a preferred site has answered, whatever its advert
            // says: it may have made the inputs a moment ago, and so have room again.
            let expected = if is_first { waiting } else { room.into() }.min(limit.most());
            uncovered = uncovered.saturating_sub(expected);
            self.offers.insert(site, Offer::new(advert, expected, limit, cx.now));
        }
        let busy_sites = self.offers.len() - usize::from(self.offers.contains_key(&cx.me()));
        self.lacks_sites = (busy_sites as u64) < self.busy_sites.max(waiting.min(MAX_OFFERS));
    }

    fn next_review(&self, now: Time) -> Time {
        let offers = self.offers.values().map(|offer| offer.next_turn(now));
        let setbacks = self.setbacks.values().map(|&(until, _)| until);
        offers
            .chain(setbacks)
            .chain(self.compare_by)
            .fold(self.widen.due.min(self.seek_free), Time::min)
    }

    /// The offer that an agreement answers, if any.
    pub(super) fn offer_for(&mut self, agreement: &Agreement) -> Option<&mut Offer> {
        self.offers.get_mut(&agreement.site).filter(|_| agreement.needs == self.key.needs)
    }

    /// Says whether a site's new advert calls for a review.
    pub(super) fn on_advert(&mut self, now: Time, advert: &Advert) -> bool {
        let has_room = advert.load.room_for(&self.key.needs) > 0;
        match self.offers.get_mut(&advert.site()) {
            // A site that has room would have given credit, had it not forgotten its agreement.
            Some(offer)
                if has_room
                    && offer.agreement().is_some_and(|terms| terms.id.0 < advert.version) =>
            {
                offer.doubt(now);
                true
            }
            Some(_) => false,
            None if advert.check(&self.key.needs).is_ok() => {
                // It may have declined only because it was drained, or was not lending.
                let is_outdated = |why: &Standing| match why {
                    Standing::Declined(Refusal::Unsuitable(_)) => true,
                    Standing::Declined(Refusal::NotLending(_)) => {
                        advert.capacity.not_lending.is_none()
                    }
                    _ => false,
                };
                self.setbacks.retain(|&site, (_, why)| site != advert.site() || !is_outdated(why));
                has_room || self.lacks_sites
            }
            None => false,
        }
    }

    pub(super) fn has_offer(&self, site: SiteId) -> bool {
        self.offers.contains_key(&site)
    }

    /// Grants the oldest tasks to a site, as far as its credit goes, unless that is under an
    /// agreement that no longer counts.
    pub(super) fn spend(
        &mut self,
        cx: &mut Context,
        kernel: &mut Kernel,
        site: SiteId,
        agreement: AgreementId,
        credit: u64,
    ) -> Option<Vec<Granted>> {
        let offer = self.offers.get_mut(&site)?;
        offer.agreement().filter(|terms| terms.id == agreement)?;
        let grants = offer.spend(cx, kernel, &self.key, credit);
        self.has_moved |= !grants.is_empty();
        let backlog = offer.share_of(kernel.queues.backlog(cx.now, &self.key));
        if backlog.waiting == 0 || !kernel.jobs.admits(&self.key, site) {
            if grants.is_empty() {
                self.withdraw_from(cx, site);
            } else {
                // The last grant has told the site so, which withdraws the agreement.
                self.offers.remove(&site);
            }
        } else if offer.is_owed(credit)
            && grants.iter().map(|it| it.attempts.len() as u64).sum::<u64>() < MAX_BURST
        {
            self.passed_over.insert(site);
            self.withdraw_from(cx, site);
        }
        Some(grants)
    }

    /// Drops the offer to a site, if there is one, and leaves it alone for a while.
    pub(super) fn set_back(&mut self, site: SiteId, until: Time, why: Standing) -> bool {
        let had_offer = self.offers.remove(&site).is_some();
        if had_offer {
            self.setbacks.insert(site, (until, why));
        }
        had_offer
    }

    /// Starts afresh with a site, so that the next review asks it again.
    pub(super) fn forget(&mut self, site: SiteId) {
        self.offers.remove(&site);
        self.setbacks.remove(&site);
    }

    pub(super) fn withdraw_from(&mut self, cx: &mut Context, site: SiteId) {
        if self.offers.remove(&site).is_some() {
            cx.command(site, Command::Withdraw(self.id));
        }
    }

    pub(super) fn close(self, cx: &mut Context, discovery: &mut Discovery) {
        for site in self.offers.into_keys() {
            cx.command(site, Command::Withdraw(self.id));
        }
        discovery.seek(cx, self.id, None, false);
    }

    pub(super) fn standing(&self, site: SiteId) -> Standing {
        match self.offers.get(&site).map(Offer::bid) {
            Some(Some(bid)) => Standing::InWaitQueue(bid.wait, bid.class),
            Some(None) => Standing::Offered,
            None => self.setbacks.get(&site).map_or(Standing::NotAsked, |(_, why)| why.clone()),
        }
    }
}
