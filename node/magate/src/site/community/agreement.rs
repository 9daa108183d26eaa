//! A site's side of one agreement: its credit, and the attempts that wait for a slot under it.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use smartgrid_proto::message::{Agreement, Backlog, Grant, WorkId};
use smartgrid_proto::{
    AttemptId, JobId, Needs, PublicKey, Shape, Signed, SiteId, Slot, Span, Time, Usage, Work,
};

use crate::context::Context;
use crate::external::priority::Measure;
use crate::limits::LEASE;
use crate::policy::Caps;
use crate::site::Drm;
use crate::site::drm::Tenant;

/// An agreement lapses if its home leaves a slot empty for this time.
const SLOT_LEASE: Duration = Duration::from_secs(5);

/// A site takes as many tasks ahead as have both started and ended within this time. Short tasks
/// thus never wait for a round trip or a commit, and long ones stay at home, in order, until a slot
/// is free.
const QUICK: Duration = Duration::from_millis(100);
const MAX_PREFETCH: usize = 64;

/// Tasks that are as short as this are queued at the runner.
const SHORT: Span = Span::from_millis(10);

/// An attempt keeps its slot for this long while its inputs are on their way.
const SLOT_FOR_DOWNLOAD: Duration = Duration::from_millis(500);

/// One user of one home.
pub(super) type UserId = (SiteId, Option<PublicKey>);

#[derive(Debug)]
pub(super) struct ActiveAgreement {
    pub(super) terms: Signed<Agreement>,
    pub(super) tenant: Tenant,
    /// `None` for this site's own queues.
    pub(super) caps: Option<Caps>,
    /// That of its allocations, at a site with a batch system.
    pub(super) shape: Option<Shape>,
    /// How many attempts have been granted. `credit` is how many may be.
    pub(super) granted: u64,
    pub(super) credit: u64,
    /// How many tasks waited at home when it last said. With none, it has withdrawn.
    waiting: u64,
    /// When the agreement was made.
    pub(super) since: Time,
    /// When the home last said what waits, and how long the first had waited by then.
    pub(super) renewed: Time,
    waited: Duration,
    /// How that one ranks among its user's own.
    pub(super) priority: i32,
    /// Breaks ties in the wait queue: the lower number goes first.
    pub(super) ticket: u64,
    /// When it last got a slot, unless a new job has been granted since.
    served: Option<Time>,
    /// The job of the latest grant.
    job: Option<JobId>,
    /// The slots set aside for credit, and since when none has been filled.
    slots: Vec<Slot>,
    slots_since: Time,
    /// The attempts that wait for a slot, and when each is handed back.
    ahead: VecDeque<(AttemptId, Time)>,
    /// Those that have a slot and wait for their inputs, and since when.
    starting: BTreeMap<AttemptId, Time>,
    /// Those that have given up their slot until their inputs are here, and since when they wait.
    downloading: BTreeMap<AttemptId, Time>,
    /// With so many of those it takes no more: twice as many as can run here at once.
    most_downloading: u64,
    /// The work of the latest grant.
    described: Option<(WorkId, Arc<Work>)>,
    /// When the latest quick attempts ended.
    endings: VecDeque<Time>,
    /// Whether the latest attempt was a short success.
    is_short: bool,
    /// The most cores that its tasks may have.
    allowed_cores: u32,
}

impl ActiveAgreement {
    pub(super) fn new(
        terms: Signed<Agreement>,
        user: Option<PublicKey>,
        caps: Option<Caps>,
        shape: Option<Shape>,
        allowed_cores: u32,
        now: Time,
    ) -> Self {
        Self {
            tenant: Tenant { home: terms.home, user },
            caps,
            shape,
            most_downloading: 2 * u64::from(
                (allowed_cores / terms.needs.cores.max(1)).clamp(1, MAX_PREFETCH as u32),
            ),
            terms,
            granted: 0,
            credit: 0,
            waiting: 0,
            since: now,
            renewed: now,
            waited: Duration::ZERO,
            priority: 0,
            ticket: 0,
            served: None,
            job: None,
            slots: Vec::new(),
            slots_since: now,
            ahead: VecDeque::new(),
            starting: BTreeMap::new(),
            downloading: BTreeMap::new(),
            described: None,
            endings: VecDeque::new(),
            is_short: false,
            allowed_cores,
        }
    }

    pub(super) fn user(&self) -> UserId {
        (self.tenant.home, self.tenant.user)
    }

    pub(super) fn measure(&self, measure: &Measure) -> f64 {
        measure.of(&self.terms.needs, self.terms.wall_time, self.waiting)
    }

    /// How long its first task has waited, unless another site has taken that since.
    pub(super) fn age(&self, now: Time) -> Duration {
        self.waited + (now - self.renewed)
    }

    /// Its age; but a job that comes back for more counts from its latest slot. All tasks of a
    /// sweep are equally old, and it would otherwise hold the head of the wait queue to its end.
    pub(super) fn wait_for_turn(&self, now: Time) -> Duration {
        self.served.map_or(Duration::MAX, |at| now - at).min(self.age(now))
    }

    /// Takes note of what waits at home.
    pub(super) fn renew(&mut self, now: Time, Backlog { waiting, waited, priority }: Backlog) {
        (self.renewed, self.waiting, self.waited) = (now, waiting, waited.duration());
        if waiting == 0 {
            self.credit = self.granted;
        } else {
            self.priority = priority;
        }
    }

    /// Takes note of a grant, and returns what it runs unless that was lost on the way.
    pub(super) fn note_grant(&mut self, now: Time, job: JobId, grant: Grant) -> Option<Arc<Work>> {
        if self.job.replace(job) != Some(job) {
            self.served = None;
        }
        self.granted = self.granted.max(grant.granted);
        self.renew(now, grant.backlog);
        if let Some(work) = grant.work {
            // A site check has its tasks' needs, but no application.
            let (needs, agreed) = (&work.action.needs, &self.terms.needs);
            let has_needs = needs == agreed || *needs == Needs { app: None, ..agreed.clone() };
            let is_as_agreed = has_needs && work.validate().is_ok();
            self.described = is_as_agreed.then_some((grant.work_id, work));
        }
        let described = self.described.as_ref().filter(|(id, _)| *id == grant.work_id);
        described.map(|(_, work)| Arc::clone(work))
    }

    /// Whether one more attempt may wait here. Credit can cross a withdrawal, so this is lenient.
    pub(super) fn has_room(&self) -> bool {
        self.ahead.len() < self.slots.len() + 2 * MAX_PREFETCH + self.most_downloading as usize
    }

    pub(super) fn enqueue(&mut self, now: Time, id: AttemptId) {
        self.ahead.push_back((id, now + self.terms.start_by.duration()));
    }

    pub(super) fn dequeue(&mut self, id: AttemptId) {
        self.ahead.retain(|&(other, _)| other != id);
        self.starting.remove(&id);
        self.downloading.remove(&id);
    }

    /// An attempt whose inputs have come goes first. It waits for a slot for as long as they took,
    /// as another site may have to pull them again.
    pub(super) fn note_inputs(&mut self, now: Time, id: AttemptId) {
        self.starting.remove(&id);
        if let Some(since) = self.downloading.remove(&id) {
            self.ahead.push_front((id, now + (now - since).max(self.terms.start_by.duration())));
        }
    }

    /// Lets other work have the slots of the attempts whose inputs take a while.
    pub(super) fn free_stalled_slots(&mut self, now: Time, drm: &mut Drm) {
        for (id, since) in
            self.starting.extract_if(.., |_, since| *since + SLOT_FOR_DOWNLOAD <= now)
        {
            drm.unassign(id);
            self.downloading.insert(id, since);
        }
    }

    pub(super) fn is_downloading(&self) -> bool {
        !self.downloading.is_empty()
    }

    /// How many of the tasks that wait at home it would take now.
    fn takeable(&self) -> u64 {
        match self.downloading.len() {
            0 => self.waiting,
            some => self
                .waiting
                .min(self.most_downloading.saturating_sub((some + self.starting.len()) as u64)),
        }
    }

    /// Only successes count, or a site that fails every task at once would draw ever more.
    pub(super) fn note_ending(&mut self, now: Time, success: Option<(Duration, Usage)>) {
        self.is_short = success.is_some_and(|(_, it)| it.started.is_some() && it.wall < SHORT);
        if success.is_some_and(|(ran, _)| ran < QUICK) {
            self.endings.push_back(now);
        }
        if self.endings.len() > MAX_PREFETCH {
            self.endings.pop_front();
        }
    }

    pub(super) fn wants_a_slot(&self) -> bool {
        self.slots_wanted() > 0
    }

    pub(super) fn slots_wanted(&self) -> u64 {
        self.takeable()
            .saturating_add(self.ahead.len() as u64)
            .saturating_sub(self.slots.len() as u64)
    }

    /// The cores that are set aside for it, and have no attempt yet.
    pub(super) fn idle_cores(&self) -> u32 {
        self.slots.iter().map(|slot| slot.cores).sum()
    }

    pub(super) fn add_slot(&mut self, now: Time, slot: Slot) {
        if self.slots.is_empty() {
            self.slots_since = now;
        }
        self.slots.push(slot);
        self.served = Some(now);
    }

    /// Puts waiting attempts into the slots set aside, and frees the slots that nothing will fill.
    pub(super) fn fill_slots(&mut self, now: Time, drm: &mut Drm) {
        while let Some(&(id, _)) = self.ahead.front()
            && let Some(slot) = self.slots.pop()
        {
            self.ahead.pop_front();
            self.slots_since = now;
            drm.assign(id, slot);
            self.starting.extend(drm.is_pulling(id).then_some((id, now)));
        }
        let wanted = self.takeable().min(self.slots.len() as u64) as usize;
        self.slots.drain(wanted..).for_each(|slot| drm.pool.give_back(&slot));
    }

    /// Queues waiting attempts behind those that run, if they are short. Says whether it did.
    pub(super) fn fill_lanes(&mut self, cx: &mut Context, drm: &mut Drm) -> bool {
        let before = self.ahead.len();
        if self.is_short && self.shape.is_none() && drm.pool.is_within(self.allowed_cores) {
            while self.ahead.front().is_some_and(|&(id, _)| drm.queue_behind(cx, id)) {
                self.ahead.pop_front();
                self.served = Some(cx.now);
            }
        }
        self.ahead.len() < before
    }

    /// An attempt has waited in vain in a lane, and takes the next slot.
    pub(super) fn requeue(&mut self, now: Time, id: AttemptId) {
        self.is_short = false;
        let place = self.ahead.partition_point(|&(other, _)| other < id);
        self.ahead.insert(place, (id, now + self.terms.start_by.duration()));
    }

    /// Raises the credit to what the site can take now, and says whether that is news.
    pub(super) fn raise_credit(&mut self, now: Time) -> bool {
        let prefetch = self.endings.iter().rev().take_while(|&&ended| now - ended < QUICK).count();
        let room = (self.slots.len() + prefetch).saturating_sub(self.ahead.len());
        // A grant of many attempts costs hardly more than one of one.
        let room = if self.slots.is_empty() && room < prefetch / 4 { 0 } else { room as u64 };
        let credit = self.granted.saturating_add(room.min(self.takeable()));
        let raised = credit > self.credit;
        self.credit = self.credit.max(credit);
        raised
    }

    /// Hands back the attempts that have waited past the start-by limit.
    pub(super) fn return_overdue(&mut self, cx: &mut Context, drm: &mut Drm) {
        self.ahead.retain(|&(id, limit)| {
            if limit <= cx.now {
                drm.hand_back(cx, id, None);
            }
            limit > cx.now
        });
    }

    /// One that is withdrawn is not renewed, and lasts for as long as attempts wait under it.
    pub(super) fn lapses_at(&self) -> Option<Time> {
        match self.slots.is_empty() {
            true => (self.waiting > 0).then(|| self.renewed + LEASE),
            false => Some(self.slots_since + SLOT_LEASE),
        }
    }

    pub(super) fn next_deadline(&self) -> Option<Time> {
        let stalled = self.starting.values().map(|&since| since + SLOT_FOR_DOWNLOAD);
        self.ahead.iter().map(|&(_, limit)| limit).chain(stalled).chain(self.lapses_at()).min()
    }

    /// Whether more of its tasks wait at the home.
    pub(super) fn has_backlog(&self) -> bool {
        self.waiting > 0
    }

    /// Whether it is withdrawn, and nothing waits under it.
    pub(super) fn is_spent(&self) -> bool {
        self.waiting == 0
            && self.ahead.is_empty()
            && self.starting.is_empty()
            && self.downloading.is_empty()
    }

    /// Gives back all that it holds.
    pub(super) fn end(self, cx: &mut Context, drm: &mut Drm) {
        self.slots.iter().for_each(|slot| drm.pool.give_back(slot));
        let without_slot = self.ahead.into_iter().chain(self.downloading);
        without_slot.for_each(|(id, _)| drm.hand_back(cx, id, None));
    }
}
