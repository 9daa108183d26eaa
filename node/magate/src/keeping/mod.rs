//! The keeping component: replicated jobs, as their home and as their keeper.
//!
//! The kernel runs a replicated job like any other. Each write to the job's rows also goes into a
//! log of changes, on which the home and two keepers agree by [`smartgrid_quorum`], and the
//! [`Gates`] hold the job's commands until what they follow from is final. Keepers make the same
//! writes in their own stores. So a takeover is no more than a restart on another node.

mod custody;
mod gates;
mod home;
mod keeper;
mod kept;
mod rows;
mod staff;
mod whereabouts;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use smartgrid_datastore::meet::{Fellows, Sites};
use smartgrid_datastore::{FORMAT_VERSION, Store, StoreError};
use smartgrid_proto::wire::v1::{self as wire, Commission, MaGateMessage, Secret, Unwilling};
use smartgrid_proto::{
    Charter, Deed, Hash, HomeTag, Job, JobId, Keypair, Seat, SiteId, Size, Stamp, Time,
};
use smartgrid_quorum::Memory;
use tracing::error;

pub use self::custody::{Custody, Finality, Keeper, Pledge, Residence};
pub(crate) use self::gates::Gates;
use self::keeper::Room;
pub(crate) use self::kept::is_kept;
use self::kept::{Kept, Stage};
pub use self::staff::NoKeepers;
pub(crate) use self::whereabouts::Whereabouts;
use crate::alarms::Alarm;
use crate::community::Supervisor;
use crate::context::Context;
use crate::kernel::Kernel;
use crate::{PullFailure, Refused};

/// The most replicated jobs that one node has accepted, and the most that it keeps for others.
pub(crate) const MAX_KEPT: usize = 20_000;
/// The most other nodes whose jobs it keeps, as its advert names each.
const MAX_ORIGINS: usize = 64;
/// So many of the latest failures to find keepers are remembered, for those who wait to hear.
const MAX_REFUSALS: usize = 1024;
/// What the Nest and the advert are told follows a change within so long.
const SURVEY: Duration = Duration::from_millis(200);
/// While any job is kept, the uptime is noted so often.
const NOTING: Duration = Duration::from_secs(3600);

/// The parts of the MaGate that a change of home concerns.
pub(crate) struct Desk<'a, 'b> {
    pub(crate) cx: &'a mut Context<'b>,
    pub(crate) kernel: &'a mut Kernel,
    pub(crate) supervisor: &'a mut Supervisor,
}

#[derive(Debug, Default)]
pub(crate) struct Keeping {
    jobs: BTreeMap<JobId, Kept>,
    /// The bytes in other nodes' jobs.
    used: u64,
    refusals: VecDeque<(JobId, NoKeepers)>,
    noted: Time,
}

impl Keeping {
    pub(crate) fn recover(desk: &mut Desk) -> Result<Self, StoreError> {
        let mut keeping = Self { noted: desk.cx.now, ..Self::default() };
        for kept in Kept::load_all(desk.cx)? {
            let job = kept.job;
            keeping.used += kept.guest_bytes();
            keeping.jobs.insert(job, kept);
            keeping.review(desk, job);
        }
        keeping.survey(desk);
        Ok(keeping)
    }

    /// Gives up every seat: a store from a backup may lack what its seats have promised since.
    pub(crate) fn mark_restored(store: &mut Store) -> Result<(), StoreError> {
        kept::retire_all(store)
    }

    /// How many jobs it holds, and the bytes in those of other nodes.
    pub(crate) fn size(&self) -> (usize, u64) {
        (self.jobs.len(), self.used)
    }

    /// A site has been revoked. Its open jobs are cancelled, and its results stay.
    pub(crate) fn outlaw(&mut self, desk: &mut Desk, site: SiteId) {
        let of_site = self.jobs.values().filter(|kept| kept.origin().site == site);
        for job in Vec::from_iter(of_site.map(|kept| kept.job)) {
            self.with(desk, job, |kept, desk| {
                kept.books.is_outlawed = true;
                kept.review(desk)
            });
        }
    }

    /// Whether the job is replicated, and is not this node's to decide.
    pub(crate) fn is_elsewhere(&self, job: JobId) -> bool {
        self.jobs.get(&job).is_some_and(|kept| !kept.home.is_open)
    }

    /// Whether a job could be replicated, as far as adverts tell.
    pub(crate) fn check(&self, cx: &Context, job: &Job) -> Result<(), Refused> {
        if self.own_jobs(cx) >= MAX_KEPT {
            return Err(Refused::TooManyKept);
        }
        Ok(staff::check(cx, job)?)
    }

    /// Has a job of this home replicated. Without keepers it goes on as before if it `was_plain`,
    /// and is otherwise erased.
    pub(crate) fn replicate(&mut self, desk: &mut Desk, job: JobId, was_plain: bool) {
        let (seat, site) =
            (Seat { site: desk.cx.me(), since: desk.cx.stamp() }, desk.cx.settings());
        let seed = [b"job key", &site.key.seed()[..], job.to_string().as_bytes()].concat();
        let secret = Secret(Hash::of(&seed).0);
        let key = Keypair::from_seed(secret.0).public();
        let commission = Commission {
            origin: site.credentials.clone(),
            charter: site.key.sign(Charter { job, origin: seat, key }),
            secret,
            keep: site.policy.keep_jobs.into(),
            format: FORMAT_VERSION,
        };
        self.refusals.retain(|(other, _)| *other != job);
        self.jobs.insert(job, Kept::new(desk.cx, commission, seat, Memory::of_founder(seat)));
        self.with(desk, job, |kept, desk| kept.found(desk, was_plain));
    }

    /// Has a job of this home pass to one of its keepers, as soon as one holds all of it.
    pub(crate) fn hand_over(&mut self, desk: &mut Desk, job: JobId) -> Result<(), Refused> {
        if !self.jobs.contains_key(&job) {
            let plan = desk.kernel.plan(desk.cx.store, job)?.ok_or(Refused::NoSuchJob(job))?;
            if plan.job().replicate == Some(false) {
                return Err(Refused::Bound);
            }
            self.check(desk.cx, plan.job())?;
            self.replicate(desk, job, true);
        }
        self.with(desk, job, Kept::leave);
        Ok(())
    }

    /// Puts what has been written to replicated jobs into their logs.
    pub(crate) fn seal(&mut self, desk: &mut Desk) {
        while let Some(job) = desk.cx.store.next_tapped() {
            self.with(desk, job, Kept::seal);
        }
    }

    pub(crate) fn review(&mut self, desk: &mut Desk, job: JobId) {
        self.with(desk, job, Kept::review);
    }

    /// The site's policy has changed.
    pub(crate) fn review_all(&self, cx: &mut Context) {
        self.jobs.keys().for_each(|&job| cx.ring_by(Alarm::Keeping(job), cx.now));
    }

    /// Messages to or from a site may have been lost.
    pub(crate) fn disconnected(&mut self, desk: &mut Desk, site: SiteId) {
        // Not at once, as each try that fails would bring the next.
        let is_up = desk.cx.is_up(site);
        for kept in self.jobs.values_mut().filter(|kept| is_up && kept.minds(site)) {
            kept.home.repeats.retain(|seat, _| seat.site != site);
            desk.cx.ring_within(Alarm::Keeping(kept.job), Duration::from_secs(1));
        }
    }

    /// A site has come up, gone down or restarted.
    pub(crate) fn site_turned(&mut self, desk: &mut Desk, site: SiteId) {
        let concerned = self.jobs.values().filter(|kept| kept.minds(site)).map(|kept| kept.job);
        for job in Vec::from_iter(concerned) {
            self.with(desk, job, |kept, desk| kept.site_turned(desk, site));
        }
    }

    /// Takes in a message of any kind but those that only seek a job.
    pub(crate) fn hear(
        &mut self,
        desk: &mut Desk,
        from: SiteId,
        job: JobId,
        message: wire::Keeping,
    ) {
        let seat = |since: Stamp| Seat { site: from, since };
        let answer = match message {
            wire::Keeping::Enlist(commission, size) if is_genuine(desk.cx, job, &commission) => {
                wire::Keeping::Enlisted(self.enlist(desk, *commission, size))
            }
            wire::Keeping::Enlisted(answer) => {
                return self.with(desk, job, |kept, desk| kept.enlisted(desk, from, answer));
            }
            wire::Keeping::Seated(letter) if self.seat(job) == Some(letter.to) => {
                let quota = desk.cx.settings().policy.keeper_quota.0;
                let room =
                    Room { is_crowded: self.used > quota, is_overfull: self.used / 2 > quota };
                return self.with(desk, job, |kept, desk| kept.read(desk, from, *letter, room));
            }
            wire::Keeping::Seated(letter) => wire::Keeping::Gone(letter.to),
            wire::Keeping::Gone(since) => {
                return self.with(desk, job, |kept, desk| kept.seat_gone(desk, seat(since)));
            }
            wire::Keeping::Enlist(..) | wire::Keeping::Where | wire::Keeping::Deed(_) => return,
        };
        desk.cx.send(from, MaGateMessage::Keeping(job, answer));
    }

    /// The files of an append have arrived, or will not.
    pub(crate) fn pulled(
        &mut self,
        desk: &mut Desk,
        (job, ticket): (JobId, Stamp),
        result: Result<(), PullFailure>,
    ) {
        self.with(desk, job, |kept, desk| kept.pulled(desk, ticket, result));
    }

    /// Hears of a home that its copy of a job may not know yet.
    pub(crate) fn deeded(&mut self, desk: &mut Desk, job: JobId, deed: &Deed) {
        self.with(desk, job, |kept, desk| kept.deeded(desk, deed));
    }

    fn own_jobs(&self, cx: &Context) -> usize {
        let [first, last] = [0, u64::MAX].map(|number| JobId { home: cx.me().tag(), number });
        self.jobs.range(first..=last).count()
    }

    fn seat(&self, job: JobId) -> Option<Stamp> {
        let kept = self.jobs.get(&job).filter(|kept| kept.books.stage == Stage::Seated);
        kept.map(|kept| kept.replica.seat().since)
    }

    fn enlist(
        &mut self,
        desk: &mut Desk,
        commission: Commission,
        size: Size,
    ) -> Result<Stamp, Unwilling> {
        let job = commission.charter.job;
        if let Some(since) = self.seat(job) {
            return Ok(since);
        } else if self.jobs.get(&job).is_some_and(|kept| kept.books.stage == Stage::Erasing) {
            return Err(Unwilling::Closed);
        } else if commission.format > FORMAT_VERSION {
            return Err(Unwilling::TooOld);
        } else if job.home != desk.cx.me().tag() {
            // Its retired copy makes room for the new one.
            let size =
                Size(size.0.saturating_sub(self.jobs.get(&job).map_or(0, Kept::guest_bytes)));
            self.admits(desk.cx, &commission, size)?;
        }
        // After a restore, this node may hold an older state of the job.
        desk.supervisor.forget(job);
        desk.kernel.set_aside(job);
        let seat = Seat { site: desk.cx.me(), since: desk.cx.stamp() };
        let mut kept = Kept::new(desk.cx, commission, seat, Memory::default());
        if let Some(retired) = self.jobs.remove(&job) {
            self.used -= retired.guest_bytes();
            kept.drop_log(desk.cx.store).map_err(|_| Unwilling::Closed)?;
        }
        self.jobs.insert(job, kept);
        self.review(desk, job);
        Ok(seat.since)
    }

    /// This site's own policy.
    fn admits(&self, cx: &Context, commission: &Commission, size: Size) -> Result<(), Unwilling> {
        let (site, origin) = (cx.settings(), commission.origin.certificate());
        let (quota, keeps_for) = (site.policy.keeper_quota.0, &site.capacity.keeps_for);
        let is_stranger = !keeps_for.contains(&origin.site.tag());
        if quota == 0 || site.capacity.closed.is_some() {
            Err(Unwilling::Closed)
        } else if site.policy.caps(origin.site, Some(&origin.name), 0).is_err() {
            Err(Unwilling::Unwelcome)
        } else if self.jobs.len() - self.own_jobs(cx) >= MAX_KEPT
            || (is_stranger && keeps_for.len() >= MAX_ORIGINS)
        {
            Err(Unwilling::Full)
        } else if self.used.saturating_add(size.0) > quota {
            Err(Unwilling::NoRoom(Size(quota.saturating_sub(self.used))))
        } else {
            Ok(())
        }
    }

    /// Lets something happen to one job's copy, and brings all else in line with that.
    fn with(
        &mut self,
        desk: &mut Desk,
        job: JobId,
        act: impl FnOnce(&mut Kept, &mut Desk) -> Result<(), StoreError>,
    ) {
        let Some(kept) = self.jobs.get_mut(&job) else { return };
        let quota = desk.cx.settings().policy.keeper_quota.0;
        let outline =
            |kept: &Kept, used| (kept.fellows(), kept.books.stage, kept.books.ended, used < quota);
        let before = kept.is_saved().then(|| outline(kept, self.used));
        self.used -= kept.guest_bytes();
        if let Err(cause) = act(kept, desk).and(kept.conclude(desk)) {
            error!(%job, %cause, "a replicated job cannot be read");
        }
        if let Some(refusal) = kept.home.refusal.take() {
            self.refusals.push_back((job, refusal));
            self.refusals.drain(..self.refusals.len().saturating_sub(MAX_REFUSALS));
        }
        let is_gone = kept.books.stage == Stage::Gone;
        self.used += if is_gone { 0 } else { kept.guest_bytes() };
        if before != Some(outline(kept, self.used)) {
            desk.cx.ring_within(Alarm::Fellows, SURVEY);
        }
        if is_gone {
            self.jobs.remove(&job);
        }
    }

    /// Tells the Nest whom to watch, and the advert what this site keeps and would keep.
    pub(crate) fn survey(&mut self, Desk { cx, kernel, .. }: &mut Desk) {
        let (me, mut fellows) = (cx.me(), BTreeMap::<SiteId, bool>::new());
        let mut origins = BTreeSet::<HomeTag>::new();
        for kept in self.jobs.values().filter(|kept| kept.books.stage == Stage::Seated) {
            origins.extend((kept.job.home != me.tag()).then_some(kept.job.home));
            for seat in kept.fellows() {
                *fellows.entry(seat.site).or_default() |= kept.books.ended.is_none();
            }
        }
        let known = Vec::from_iter(cx.store.rows::<Fellows>().map(|(&site, _)| site));
        for site in known.iter().filter(|site| !fellows.contains_key(site)) {
            cx.store.unset::<Fellows>(site);
        }
        for (site, is_open) in fellows {
            if cx.store.row::<Fellows>(&site) != Some(&is_open) {
                cx.store.set::<Fellows>(site, is_open);
            }
        }
        let is_full = self.jobs.len() - self.own_jobs(cx) >= MAX_KEPT;
        let site = &mut cx.shared.settings;
        site.capacity.is_keeper = self.used < site.policy.keeper_quota.0 && !is_full;
        site.capacity.keeps_for = origins.into_iter().take(2 * MAX_ORIGINS).collect();
        if !self.jobs.is_empty() {
            if cx.now >= self.noted + NOTING {
                self.noted = cx.now;
                kernel.note_uptime(cx);
            }
            cx.ring_by(Alarm::Fellows, self.noted + NOTING);
        }
    }
}

/// Whether it comes from the member that accepted the job, by way of a node that holds the job.
fn is_genuine(cx: &Context, job: JobId, commission: &Commission) -> bool {
    let Commission { origin, charter, secret, .. } = commission;
    charter.is_for(job)
        && charter.key == Keypair::from_seed(secret.0).public()
        && charter.origin.site == origin.certificate().site
        && origin.verify(cx.settings().credentials.certificate().community).is_ok()
}

/// A site's name, or else the start of its id.
fn name_of(store: &Store, site: SiteId) -> String {
    let known = store.row::<Sites>(&site).map(|known| known.advert.name().to_string());
    known.unwrap_or_else(|| site.tag().to_string())
}
