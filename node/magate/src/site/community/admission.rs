//! A site's side of agreements: answers offers, takes grants, and gives credit.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use smartgrid_proto::message::{
    Agreement, AgreementId, Backlog, Command, Grant, MAX_HINTS, Order, QueueId, Refusal, Report,
};
use smartgrid_proto::{
    AttemptId, Epoch, JobId, LeaderProof, Load, Needs, PublicKey, Shape, SiteId, Span, Stamp, Time,
    Usage,
};
use tracing::debug;

use super::agreement::ActiveAgreement;
use super::ranking::QueueRanking;
use crate::context::Context;
use crate::external::{candidates, scripts};
use crate::limits::MAX_QUEUES;
use crate::policy::Caps;
use crate::site::Drm;
use crate::site::drm::{Origin, RETENTION, Task};
use crate::timers::Timer;

/// The most agreements of one home, which is more than one of its users can need, and of all homes.
const MAX_OF_A_HOME: usize = 2 * MAX_QUEUES;
const MAX_AGREEMENTS: usize = 2 * MAX_OF_A_HOME;
const START_BY: Span = Span::from_secs(2);

pub(super) type Key = (SiteId, QueueId);

#[derive(Debug, Default)]
pub(crate) struct Host {
    pub(super) agreements: BTreeMap<Key, ActiveAgreement>,
    pub(super) ranking: QueueRanking,
    /// The agreements whose slots or credit may be out of date.
    pub(super) dirty: BTreeSet<Key>,
    /// What was left free when slots were last shared out, unless the wait queue has changed since.
    pub(super) shared: Option<Load>,
    guests: BTreeMap<SiteId, Guest>,
}

/// A home that has agreements here.
#[derive(Debug, Default)]
struct Guest {
    agreements: usize,
    /// Its latest command. This can go with its last agreement, as no grant is taken without one.
    latest: Stamp,
}

impl Host {
    pub(crate) fn on_command(
        &mut self,
        cx: &mut Context,
        drm: &mut Drm,
        home: SiteId,
        stamp: Stamp,
        command: Command,
    ) {
        let overtaken = self.guests.get(&home).is_some_and(|guest| stamp <= guest.latest);
        match command {
            Command::Offer { .. } | Command::Withdraw(_) if overtaken => {}
            Command::Offer { queue, needs, user, backlog } => {
                self.on_offer(cx, drm, (home, queue), (*needs, user), backlog)
            }
            Command::Withdraw(queue) => {
                self.touch((home, queue), |agreement| agreement.renew(cx.now, Backlog::default()))
            }
            Command::Job { job, proof, attempts, order } => {
                let epoch = proof.as_deref().map(LeaderProof::epoch).unwrap_or_default();
                let attempts = attempts.into_iter().map(|attempt| AttemptId { job, attempt });
                match order {
                    _ if !drm.accepts_from(home, job, epoch) => {}
                    Order::Grant(grant) if !overtaken => {
                        self.on_grant(cx, drm, (home, job, epoch), attempts, grant)
                    }
                    // A grant that is not taken is answered as never started.
                    Order::Grant(_) => attempts.for_each(|id| drm.report(cx, home, id)),
                    Order::Audit => attempts.for_each(|id| drm.account_for(cx, home, id)),
                    Order::Release => attempts.for_each(|id| drm.release(cx, id)),
                    Order::Saved(ran) => attempts.for_each(|id| drm.on_confirmed(cx, id, ran)),
                    Order::Cancel => {
                        for id in attempts {
                            if let Some(queue) = drm.cancel(cx, home, id) {
                                self.touch((home, queue), |agreement| agreement.dequeue(id));
                            }
                        }
                    }
                }
            }
        }
        if let Some(guest) = self.guests.get_mut(&home) {
            guest.latest = guest.latest.max(stamp);
        }
    }

    fn on_offer(
        &mut self,
        cx: &mut Context,
        drm: &mut Drm,
        key @ (home, queue): Key,
        (needs, user): (Needs, Option<PublicKey>),
        backlog: Backlog,
    ) {
        if !self.agreements.contains_key(&key) {
            let wall_time = needs.time.into_iter().chain(drm.pool.capacity.max_time).min();
            let shape = Shape::of(&needs, &drm.pool.capacity, wall_time);
            let checked = self.check(cx, drm, home, &needs).and_then(|caps| {
                scripts::admit(cx, (home, user), &needs, backlog.waiting)?;
                refusal(cx, drm, shape).map_or(Ok(caps), Err)
            });
            let caps = match checked {
                Ok(caps) => caps,
                Err(reason) => return decline(cx, key, &needs, reason),
            };
            let (id, site) = (AgreementId(cx.stamp()), cx.me());
            let terms = Agreement {
                id,
                site,
                home,
                queue,
                needs,
                start_by: START_BY,
                wall_time,
                retention: RETENTION,
            };
            let cores = caps
                .map_or(u32::MAX, |it| it.guests.min(it.site).min(it.user))
                .min(drm.pool.capacity.cores);
            let mut agreement =
                ActiveAgreement::new(cx.settings.key.sign(terms), user, caps, shape, cores, cx.now);
            agreement.renew(cx.now, backlog);
            self.ranking.admit(cx, &mut agreement);
            self.agreements.insert(key, agreement);
            self.guests.entry(home).or_default().agreements += 1;
        }
        self.touch(key, |agreement| agreement.renew(cx.now, backlog));
        self.share_slots(cx, drm);

        let (load, as_of) = (drm.load(cx.now, self.cores_up_to(cx, drm, key)), cx.stamp());
        let agreement = self.agreements.get_mut(&key).expect("it was just made");
        agreement.fill_slots(cx.now, drm);
        agreement.raise_credit(cx.now);
        let ActiveAgreement { granted, credit, .. } = *agreement;
        let is_coming = agreement.shape.is_some() && drm.pool.capacity.trouble.is_none();
        let soon = if is_coming { load.room_for(&agreement.terms.needs) } else { 0 };
        let (class, agreement) = (self.ranking.class(cx, agreement), agreement.terms.clone());
        cx.report(home, Report::Accept { agreement, granted, credit, load, as_of, class, soon });
    }

    /// The homes that have agreements here.
    pub(super) fn homes(&self) -> impl Iterator<Item = SiteId> {
        self.guests.keys().copied()
    }

    /// This site's own policy.
    fn check(
        &self,
        cx: &Context,
        drm: &Drm,
        home: SiteId,
        needs: &Needs,
    ) -> Result<Option<Caps>, Refusal> {
        let (site, capacity) = (cx.settings, &drm.pool.capacity);
        needs.check(site.id(), site.name(), capacity).map_err(Refusal::Unsuitable)?;
        let (is_ours, names_it) = (cx.is_ours(home), |word: &String| cx.answers_to(home, word));
        if !is_ours && !site.takes_guests {
            return Err(Refusal::Unconfined);
        }
        let has = self.guests.get(&home).map_or(0, |guest| guest.agreements);
        if has >= MAX_OF_A_HOME || self.agreements.len() >= MAX_AGREEMENTS || drm.is_full(home) {
            return Err(Refusal::Full);
        }
        if is_ours {
            return if site.policy.refuses(names_it) { Err(Refusal::Unwelcome) } else { Ok(None) };
        }
        if let Some(why) = capacity.not_lending {
            return Err(Refusal::NotLending(why));
        }
        if !site.guest_network.allows(needs) {
            return Err(Refusal::Network);
        }
        if !site.policy.guests_may_span && needs.machines_at(capacity) > Some(1) {
            return Err(Refusal::Spanning);
        }
        let caps = site.policy.caps(names_it, capacity.cores)?;
        match caps.guests.min(caps.site).min(caps.user) {
            most if !(1..=most).contains(&needs.cores) => Err(Refusal::OverCap(most)),
            _ => Ok(Some(caps)),
        }
    }

    fn on_grant(
        &mut self,
        cx: &mut Context,
        drm: &mut Drm,
        (home, job, epoch): (SiteId, JobId, Epoch),
        attempts: impl Iterator<Item = AttemptId>,
        mut grant: Grant,
    ) {
        let key @ (_, queue) = (home, grant.queue);
        let Some(agreement) =
            self.agreements.get_mut(&key).filter(|each| each.terms.id == grant.agreement)
        else {
            attempts.for_each(|id| drm.report(cx, home, id));
            return report_lapse(cx, key);
        };
        if cx.is_guest(home, job) && drm.lending.refusal(job).is_some() {
            let reason = drm.lending.closure().map_or(Refusal::JobEvicted, Refusal::NotLending);
            decline(cx, key, &agreement.terms.needs, reason);
            attempts.for_each(|id| drm.report(cx, home, id));
            return self.end(cx, drm, key);
        }
        let (points, max_time) = (std::mem::take(&mut grant.points), agreement.terms.wall_time);
        let work = agreement.note_grant(cx.now, job, grant);
        let mut tasks = points.iter().map(|point| {
            let work = work.as_ref()?.at(point).ok()?;
            Some(Task { number: point.number, work, resume: point.resume, max_time })
        });
        let origin = Origin { tenant: agreement.tenant, epoch, queue };
        let mut took_all = true;
        for id in attempts {
            match tasks.next().flatten() {
                Some(task) if agreement.has_room() && drm.can_admit(home, id) => {
                    drm.admit(cx, id, origin, task);
                    agreement.enqueue(cx.now, id);
                }
                _ => {
                    drm.report(cx, home, id);
                    took_all = false;
                }
            }
        }
        agreement.fill_slots(cx.now, drm);
        self.dirty.insert(key);
        // Going on would only have the home grant the same again.
        if !took_all {
            self.lapse(cx, drm, key);
        }
    }

    fn touch(&mut self, key: Key, change: impl FnOnce(&mut ActiveAgreement)) {
        if let Some(agreement) = self.agreements.get_mut(&key) {
            change(agreement);
            self.dirty.insert(key);
        }
    }

    /// An attempt from this queue has ended. A success comes with how long it held its slot.
    pub(crate) fn on_ended(&mut self, now: Time, key: Key, success: Option<(Duration, Usage)>) {
        self.touch(key, |agreement| agreement.note_ending(now, success));
    }

    /// An attempt from this queue is back from the runner, and pending again.
    pub(crate) fn on_unstarted(
        &mut self,
        cx: &mut Context,
        drm: &mut Drm,
        key: Key,
        id: AttemptId,
    ) {
        if !self.agreements.contains_key(&key) {
            drm.hand_back(cx, id, None);
        }
        self.touch(key, |agreement| agreement.requeue(cx.now, id));
    }

    /// Lets a queue keep its slots from task to task, while no other waits. Says whether any
    /// attempt went to the runner.
    pub(crate) fn fill_lanes(&mut self, cx: &mut Context, drm: &mut Drm) -> bool {
        let is_alone = self.agreements.len() == 1;
        let only = self.agreements.iter_mut().next().filter(|_| is_alone);
        only.is_some_and(|(&key, agreement)| {
            let has_filled = agreement.fill_lanes(cx, drm);
            if has_filled {
                self.ranking.note_slot(cx.now, agreement);
                self.dirty.insert(key);
            }
            has_filled
        })
    }

    /// Ends the agreements for which the batch system gives no allocation.
    pub(crate) fn decline_refused(&mut self, cx: &mut Context, drm: &mut Drm) {
        let refused = |(&key, it): (&Key, &ActiveAgreement)| {
            Some((key, it.terms.clone(), refusal(cx, drm, it.shape)?))
        };
        for (key, terms, reason) in Vec::from_iter(self.agreements.iter().filter_map(refused)) {
            decline(cx, key, &terms.needs, reason);
            self.end(cx, drm, key);
        }
    }

    /// An attempt from this queue was handed back before it had a slot.
    pub(crate) fn on_handed_back(&mut self, key: Key, id: AttemptId) {
        self.touch(key, |agreement| agreement.dequeue(id));
    }

    pub(crate) fn on_inputs_arrived(&mut self, now: Time, key: Key, id: AttemptId) {
        self.touch(key, |agreement| agreement.note_inputs(now, id));
    }

    /// Shares out the free slots, and tells the homes whose credit has risen.
    pub(crate) fn serve(&mut self, cx: &mut Context, drm: &mut Drm) {
        self.share_slots(cx, drm);
        while let Some(key @ (home, queue)) = self.dirty.pop_first() {
            let Some(agreement) = self.agreements.get_mut(&key) else { continue };
            agreement.fill_slots(cx.now, drm);
            if agreement.is_spent() {
                self.end(cx, drm, key);
            } else {
                if agreement.raise_credit(cx.now) {
                    let (id, credit) = (agreement.terms.id, agreement.credit);
                    cx.report(home, Report::Credit { queue, agreement: id, credit });
                }
                if let Some(deadline) = agreement.next_deadline() {
                    cx.wake_by(Timer::Agreement(home, queue), deadline);
                }
            }
            self.share_slots(cx, drm);
        }
    }

    /// Applies an agreement's time limits.
    pub(crate) fn review(&mut self, cx: &mut Context, drm: &mut Drm, key: Key) {
        match self.agreements.get(&key) {
            Some(agreement) if agreement.lapses_at().is_some_and(|at| at <= cx.now) => {
                self.fall_silent(cx, drm, key)
            }
            _ => self.touch(key, |agreement| {
                agreement.return_overdue(cx, drm);
                agreement.free_stalled_slots(cx.now, drm);
            }),
        }
    }

    pub(crate) fn lapse_where(
        &mut self,
        cx: &mut Context,
        drm: &mut Drm,
        is_void: impl Fn(&Agreement) -> bool,
    ) {
        let void = self.agreements.iter().filter(|(_, it)| is_void(&it.terms));
        let keys = Vec::from_iter(void.map(|(&key, _)| key));
        keys.into_iter().for_each(|key| self.lapse(cx, drm, key));
    }

    pub(crate) fn on_disconnected(&mut self, cx: &mut Context, drm: &mut Drm, home: SiteId) {
        let keys = Vec::from_iter(self.agreements.keys().filter(|key| key.0 == home).copied());
        keys.into_iter().for_each(|key| self.fall_silent(cx, drm, key));
    }

    /// An agreement whose home is not heard lapses. But downloads go on, as it may well be they that
    /// fill the home's line.
    fn fall_silent(&mut self, cx: &mut Context, drm: &mut Drm, key: Key) {
        if let Some(agreement) = self.agreements.get(&key).filter(|it| it.is_downloading()) {
            // Only once: to a home that is down, each report ends in another broken connection.
            if agreement.has_backlog() {
                report_lapse(cx, key);
            }
            self.touch(key, |agreement| agreement.renew(cx.now, Backlog::default()));
        } else {
            self.lapse(cx, drm, key);
        }
    }

    fn lapse(&mut self, cx: &mut Context, drm: &mut Drm, key: Key) {
        report_lapse(cx, key);
        self.end(cx, drm, key);
    }

    fn end(&mut self, cx: &mut Context, drm: &mut Drm, key @ (home, _): Key) {
        let Some(agreement) = self.agreements.remove(&key) else { return };
        let from_home = self.agreements.range((home, QueueId(Stamp::default()))..);
        let mut of_home = from_home.take_while(|(key, _)| key.0 == home);
        if of_home.all(|(_, other)| other.user() != agreement.user()) {
            self.ranking.forget(agreement.user());
        }
        agreement.end(cx, drm);
        self.shared = None;
        let guest = self.guests.get_mut(&home).expect("an agreement has a guest");
        guest.agreements -= 1;
        if guest.agreements == 0 {
            self.guests.remove(&home);
        }
    }
}

fn refusal(cx: &Context, drm: &Drm, shape: Option<Shape>) -> Option<Refusal> {
    Some(Refusal::Batch(drm.pool.allocations.as_ref()?.refusal(cx.now, shape?)?.into()))
}

fn report_lapse(cx: &mut Context, (home, queue): Key) {
    cx.report(home, Report::Decline { queue, reason: Refusal::Lapsed, hints: Vec::new() });
}

/// Declines an offer, with a hint of whom to try.
fn decline(cx: &mut Context, (home, queue): Key, needs: &Needs, reason: Refusal) {
    debug!(peer = %home.tag(), %reason, "declining an offer");
    let me = cx.me();
    let others =
        candidates(cx, needs, |site| site != me && site != home, |advert| (advert.load, 0));
    let hints = others.into_iter().take(MAX_HINTS).map(|candidate| candidate.advert).collect();
    cx.report(home, Report::Decline { queue, reason, hints });
}
