//! A home's side of agreements: one negotiation for each of the kernel's queues.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use smartgrid_datastore::meet::Hints;
use smartgrid_proto::message::{Agreement, AgreementId, Command, Progress, QueueId, Refusal};
use smartgrid_proto::{Advert, Signed, SiteId, Time};
use tracing::{debug, warn};

use super::negotiation::{Doubts, Negotiation, Standing};
use super::{Bid, Supervisor};
use crate::context::Context;
use crate::external::Discovery;
use crate::home::kernel::{Kernel, QueueKey};
use crate::home::matchmaker::Matchmaker;

/// The pause before a site that declined is asked again.
const AFTER_DECLINE: Duration = Duration::from_secs(30);
/// The same for a site that could not be reached, or let an agreement lapse.
const AFTER_LAPSE: Duration = Duration::from_secs(2);
/// How long a site that fails a task is left alone. It doubles with each fault in a row.
const FIRST_PENALTY: Duration = Duration::from_secs(1);
const LONGEST_PENALTY: Duration = Duration::from_secs(300);

#[derive(Debug, Default)]
pub(crate) struct Broker {
    negotiations: BTreeMap<QueueId, Negotiation>,
    by_key: BTreeMap<QueueKey, QueueId>,
    /// The negotiations to review before the MaGate rests: those that have news, and those that
    /// are only due.
    dirty: BTreeSet<QueueId>,
    due: BTreeSet<QueueId>,
    doubts: Doubts,
    penalties: BTreeMap<SiteId, Penalty>,
    discovery: Discovery,
    pub(crate) matchmaker: Matchmaker,
}

#[derive(Debug)]
struct Penalty {
    until: Time,
    length: Duration,
    fault: String,
}

impl Broker {
    /// Follows the kernel's queues, and reviews one negotiation if any is dirty. Says whether it
    /// did, since this site's answer must then be heard before the next.
    pub(crate) fn step(&mut self, cx: &mut Context, kernel: &mut Kernel) -> bool {
        for key in kernel.queues.take_dirty() {
            let id = *self.by_key.entry(key.clone()).or_insert_with(|| QueueId(cx.stamp()));
            let new = || Negotiation::new(id, key, cx.now);
            self.negotiations.entry(id).or_insert_with(new).mark_dirty();
            self.dirty.insert(id);
        }
        let has_news = !self.dirty.is_empty();
        let Some(id) = self.dirty.pop_first().or_else(|| self.due.pop_first()) else {
            return false;
        };
        let Some(negotiation) = self.negotiations.get_mut(&id) else { return true };
        let compares = negotiation.begin_review(cx.now, &mut self.doubts) || has_news;
        let inputs = (compares && self.matchmaker.knows_of_files())
            .then(|| kernel.next_inputs(cx, &negotiation.key));
        let (now, key) = (cx.now, &negotiation.key);
        let backlog = kernel.queues.backlog(now, key);
        if backlog.waiting == 0 {
            self.by_key.remove(key);
            if let Some(negotiation) = self.negotiations.remove(&id) {
                negotiation.close(cx, &mut self.discovery);
            }
            return true;
        }

        if !compares {
            negotiation.review(cx, backlog, None, &mut self.discovery);
            return true;
        }

        self.penalties.retain(|_, penalty| now < penalty.until + LONGEST_PENALTY);
        let penalty_end = |penalty: &Penalty| Some(penalty.until).filter(|&until| until > now);
        let admits = |site| negotiation.is_open_to(now, site) && kernel.jobs.admits(key, site);
        let all = self.matchmaker.candidates(cx, &key.needs, &inputs.unwrap_or_default(), admits);
        let mut list = kernel.shortlist(cx, (key, negotiation.opened), all);
        let is_penalised = |site| self.penalties.get(&site).and_then(penalty_end).is_some();
        list.picks.retain(|pick| !is_penalised(pick.candidate.advert.site()));
        if let Some(end) = self.penalties.values().filter_map(penalty_end).min() {
            negotiation.compare_by(end);
        }
        negotiation.review(cx, backlog, Some(list), &mut self.discovery);
        true
    }

    pub(crate) fn review_soon(&mut self, queue: QueueId) {
        self.due.insert(queue);
    }

    /// Takes note of a site's agreement. Its credit comes separately.
    pub(crate) fn on_accept(
        &mut self,
        cx: &mut Context,
        from: SiteId,
        agreement: &Signed<Agreement>,
        granted: u64,
        bid: Bid,
    ) {
        if (agreement.site, agreement.home) == (from, cx.me())
            && let Some(negotiation) = self.negotiations.get_mut(&agreement.queue)
            && let Some(offer) = negotiation.offer_for(agreement)
        {
            // Only a first answer changes how many tasks the site is expected to take.
            let reviews = if offer.agreement().is_none() { &mut self.dirty } else { &mut self.due };
            reviews.insert(agreement.queue);
            offer.on_accept(cx.now, agreement, granted, bid);
        }
    }

    /// Spends a site's credit, or gives it up if the queue has no more use for the site.
    pub(crate) fn on_credit(
        &mut self,
        cx: &mut Context,
        kernel: &mut Kernel,
        supervisor: &mut Supervisor,
        from: SiteId,
        (queue, agreement): (QueueId, AgreementId),
        credit: u64,
    ) {
        let Some(negotiation) = self.negotiations.get_mut(&queue).filter(|it| it.has_offer(from))
        else {
            if credit > 0 {
                cx.command(from, Command::Withdraw(queue));
            }
            return;
        };
        let Some(grants) = negotiation.spend(cx, kernel, from, agreement, credit) else { return };
        let wants_probe = negotiation.has_weak_site && kernel.experience.is_probe_due();
        if wants_probe || !negotiation.has_offer(from) {
            self.dirty.insert(queue);
        }
        for granted in grants {
            supervisor.on_grant(cx, from, granted.job, &granted.attempts);
            if from != cx.me() {
                self.matchmaker.note_files(from, granted.objects());
            }
        }
    }

    pub(crate) fn on_decline(
        &mut self,
        cx: &mut Context,
        from: SiteId,
        queue: QueueId,
        reason: Refusal,
        hints: Vec<Signed<Advert>>,
    ) {
        let Some(negotiation) = self.negotiations.get_mut(&queue) else { return };
        debug!(peer = %from.tag(), %reason, "offer declined");
        let pause = if reason == Refusal::Lapsed { AFTER_LAPSE } else { AFTER_DECLINE };
        if negotiation.set_back(from, cx.now + pause, Standing::Declined(reason)) {
            self.dirty.insert(queue);
            for hint in hints {
                cx.store.set::<Hints>(hint.site(), hint);
            }
        }
    }

    /// A busy site tells of an idle one. The Nest confirms it, and so brings it to a review.
    pub(crate) fn on_referral(
        &self,
        cx: &mut Context,
        from: SiteId,
        queue: QueueId,
        idle: Signed<Advert>,
    ) {
        let is_news = |negotiation: &Negotiation| {
            negotiation.has_offer(from) && negotiation.may_ask(cx.now, idle.site())
        };
        if self.negotiations.get(&queue).is_some_and(is_news) {
            cx.store.set::<Hints>(idle.site(), idle);
        }
    }

    pub(crate) fn on_disconnected(&mut self, cx: &Context, site: SiteId) {
        for (&id, negotiation) in &mut self.negotiations {
            if negotiation.set_back(site, cx.now + AFTER_LAPSE, Standing::Unreachable) {
                self.dirty.insert(id);
            }
        }
    }

    /// A site has come up, gone down or restarted, so what was agreed with it is void.
    pub(crate) fn on_site_changed(&mut self, site: SiteId) {
        self.negotiations.values_mut().for_each(|negotiation| negotiation.forget(site));
        self.dirty.extend(self.negotiations.keys());
    }

    /// A live site is newly known, or has a new advert.
    pub(crate) fn on_advert(&mut self, now: Time, advert: &Advert) {
        for (&id, negotiation) in &mut self.negotiations {
            if negotiation.on_advert(now, advert) {
                self.dirty.insert(id);
            }
        }
    }

    /// Whether a site has room for the tasks of a queue that could ask it.
    pub(crate) fn could_use(&self, now: Time, advert: &Advert) -> bool {
        self.negotiations.values().any(|it| {
            it.may_ask(now, advert.site())
                && advert.load.room_for(&it.key.needs) > 0
                && advert.check(&it.key.needs).is_ok()
        })
    }

    /// Lets what became of an attempt count for or against its site.
    pub(crate) fn rate_site(&mut self, cx: &mut Context, site: SiteId, progress: &Progress) {
        if !progress.is_running() {
            // A slot has come free there, so the load that it last reported is out of date.
            self.matchmaker.forget(site);
        }
        if let Progress::Finished(outcome) = progress
            && site != cx.me()
        {
            self.matchmaker.note_files(site, outcome.objects());
        }
        match progress {
            Progress::Returned { fault: Some(fault) } => self.penalise(cx, site, fault),
            Progress::Finished(outcome) => {
                if let Some(fault) = outcome.ending.fault() {
                    self.penalise(cx, site, fault);
                } else if self.penalties.get(&site).is_some_and(|it| it.until <= cx.now) {
                    self.penalties.remove(&site);
                }
            }
            Progress::Started | Progress::Saved(_) | Progress::Returned { fault: None } => {}
        }
    }

    /// Leaves a site that has failed a task alone for a while, so that the task goes elsewhere.
    fn penalise(&mut self, cx: &mut Context, site: SiteId, fault: &str) {
        let length = match self.penalties.get(&site) {
            Some(penalty) if penalty.until > cx.now => return,
            Some(penalty) => (penalty.length * 2).min(LONGEST_PENALTY),
            None => FIRST_PENALTY,
        };
        warn!(peer = %site.tag(), fault, "a site failed a task");
        self.penalties
            .insert(site, Penalty { until: cx.now + length, length, fault: fault.to_owned() });
        for (&id, negotiation) in &mut self.negotiations {
            negotiation.withdraw_from(cx, site);
            self.dirty.insert(id);
        }
    }

    /// Whether a site counts among those that a queue could go to.
    pub(crate) fn is_open_to(&self, now: Time, key: &QueueKey, site: SiteId) -> bool {
        self.negotiation(key).is_none_or(|negotiation| negotiation.is_open_to(now, site))
    }

    fn negotiation(&self, key: &QueueKey) -> Option<&Negotiation> {
        self.negotiations.get(self.by_key.get(key)?)
    }

    /// Where a live, suitable site stands with a queue.
    pub(crate) fn standing(&self, now: Time, key: &QueueKey, site: SiteId) -> Standing {
        match self.penalties.get(&site) {
            Some(penalty) if penalty.until > now => Standing::Faulty(penalty.fault.clone()),
            _ => self.negotiation(key).map_or(Standing::NotAsked, |it| it.standing(site)),
        }
    }
}
