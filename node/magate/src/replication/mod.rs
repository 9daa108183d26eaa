//! The keeping component: replicated jobs, as their home and as their keeper.
//!
//! The kernel runs a replicated job like any other. Each write to the job's rows also goes into a
//! log of changes, on which the home and two keepers agree by [`smartgrid_quorum`], and the
//! [`Gates`](crate::barrier::Gates) hold the job's commands until what they follow from is final. Keepers make the same
//! writes in their own stores. So a takeover is no more than a restart on another node.

mod custody;
mod follower;
mod kept;
mod leader;
mod rows;
mod staff;
mod whereabouts;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use smartgrid_datastore::meet::{Fellows, Sites};
use smartgrid_datastore::{FORMAT_VERSION, Store, StoreError};
use smartgrid_proto::wire::v1::{self as wire, Commission, MaGateMessage, Secret, Unwilling};
use smartgrid_proto::{
    Capacity, Charter, Deed, Hash, HomeTag, Job, JobId, Keypair, Seat, SiteId, Size, Stamp, Time,
};
use smartgrid_quorum::Memory;
use tracing::error;

pub use self::custody::{Custody, Finality, Keeper, Pledge, Residence};
use self::follower::Room;
pub(crate) use self::kept::is_kept;
use self::kept::{Kept, Stage};
use self::whereabouts::Whereabouts;
use crate::PullFailure;
use crate::alarms::Alarm;
use crate::context::Context;
use crate::home::Home;
use crate::home::kernel::{NoKeepers, Refused};
use crate::limits::MAX_KEPT;

/// The most other nodes whose jobs it keeps, as its advert names each.
const MAX_ORIGINS: usize = 64;
/// So many of the latest failures to find keepers are remembered, for those who wait to hear.
const MAX_REFUSALS: usize = 1024;
/// What the Nest and the advert are told follows a change within so long.
const SURVEY: Duration = Duration::from_millis(200);
/// While any job is kept, the uptime is noted so often.
const NOTING: Duration = Duration::from_secs(3600);

#[derive(Debug, Default)]
pub(crate) struct Keeping {
    pub(crate) whereabouts: Whereabouts,
    jobs: BTreeMap<JobId, Kept>,
    /// The bytes in other nodes' jobs.
    used: u64,
    refusals: VecDeque<(JobId, NoKeepers)>,
    noted: Time,
    /// The nodes whose jobs it keeps, as its advert names them.
    keeps_for: BTreeSet<HomeTag>,
}

impl Keeping {
    pub(crate) fn recover(cx: &mut Context, home: &mut Home) -> Result<Self, StoreError> {
        let mut keeping =
            Self { whereabouts: Whereabouts::new(cx.now), noted: cx.now, ..Self::default() };
        for kept in Kept::load_all(cx)? {
            let job = kept.job;
            keeping.used += kept.guest_bytes();
            keeping.jobs.insert(job, kept);
            keeping.review(cx, home, job);
        }
        keeping.survey(cx, home, &mut Capacity::default());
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
    pub(crate) fn outlaw(&mut self, cx: &mut Context, home: &mut Home, site: SiteId) {
        let of_site = self.jobs.values().filter(|kept| kept.origin().site == site);
        for job in Vec::from_iter(of_site.map(|kept| kept.job)) {
            self.try_update(cx, home, job, |kept, cx, home| {
                kept.books.is_outlawed = true;
                kept.review(cx, home)
            });
        }
    }

    /// Whether the job is replicated, and is not this node's to decide.
    pub(crate) fn is_elsewhere(&self, job: JobId) -> bool {
        self.jobs.get(&job).is_some_and(|kept| !kept.leader.is_open)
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
    pub(crate) fn replicate(
        &mut self,
        cx: &mut Context,
        home: &mut Home,
        job: JobId,
        was_plain: bool,
    ) {
        let (seat, site) = (Seat { site: cx.me(), since: cx.stamp() }, cx.settings);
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
        self.jobs.insert(job, Kept::new(cx, commission, seat, Memory::of_founder(seat)));
        self.try_update(cx, home, job, |kept, cx, home| kept.found(cx, home, was_plain));
    }

    /// Has a job of this home pass to one of its keepers, as soon as one holds all of it.
    pub(crate) fn hand_over(
        &mut self,
        cx: &mut Context,
        home: &mut Home,
        job: JobId,
    ) -> Result<(), Refused> {
        if !self.jobs.contains_key(&job) {
            let plan = home.kernel.jobs.plan(cx.store, job)?.ok_or(Refused::NoSuchJob(job))?;
            if plan.job().replicate == Some(false) {
                return Err(Refused::Bound);
            }
            self.check(cx, plan.job())?;
            self.replicate(cx, home, job, true);
        }
        self.update(cx, home, job, Kept::leave);
        Ok(())
    }

    /// Puts what has been written to replicated jobs into their logs.
    pub(crate) fn seal(&mut self, cx: &mut Context, home: &mut Home) {
        while let Some(job) = cx.store.next_tapped() {
            self.try_update(cx, home, job, Kept::seal);
        }
    }

    pub(crate) fn review(&mut self, cx: &mut Context, home: &mut Home, job: JobId) {
        self.try_update(cx, home, job, Kept::review);
    }

    /// The site's policy has changed.
    pub(crate) fn review_all(&self, cx: &mut Context) {
        self.jobs.keys().for_each(|&job| cx.ring_by(Alarm::Keeping(job), cx.now));
    }

    /// Messages to or from a site may have been lost.
    pub(crate) fn disconnected(&mut self, cx: &mut Context, site: SiteId) {
        // Not at once, as each try that fails would bring the next.
        let is_up = cx.is_up(site);
        for kept in self.jobs.values_mut().filter(|kept| is_up && kept.minds(site)) {
            kept.leader.repeats.retain(|seat, _| seat.site != site);
            cx.ring_within(Alarm::Keeping(kept.job), Duration::from_secs(1));
        }
    }

    /// A site has come up, gone down or restarted.
    pub(crate) fn site_turned(&mut self, cx: &mut Context, home: &mut Home, site: SiteId) {
        let concerned = self.jobs.values().filter(|kept| kept.minds(site)).map(|kept| kept.job);
        for job in Vec::from_iter(concerned) {
            self.update(cx, home, job, |kept, cx| kept.site_turned(cx, site));
        }
    }

    /// Takes in a message of any kind but those that only seek a job.
    pub(crate) fn hear(
        &mut self,
        cx: &mut Context,
        home: &mut Home,
        from: SiteId,
        job: JobId,
        message: wire::Keeping,
    ) {
        let seat = |since: Stamp| Seat { site: from, since };
        let answer = match message {
            wire::Keeping::Enlist(commission, size) if is_genuine(cx, job, &commission) => {
                wire::Keeping::Enlisted(self.enlist(cx, home, *commission, size))
            }
            wire::Keeping::Enlisted(answer) => {
                return self.update(cx, home, job, |kept, cx| kept.enlisted(cx, from, answer));
            }
            wire::Keeping::Seated(letter) if self.seat(job) == Some(letter.to) => {
                let quota = cx.settings.policy.keeper_quota.0;
                let room =
                    Room { is_crowded: self.used > quota, is_overfull: self.used / 2 > quota };
                return self.try_update(cx, home, job, |kept, cx, home| {
                    kept.read(cx, home, from, *letter, room)
                });
            }
            wire::Keeping::Seated(letter) => wire::Keeping::Gone(letter.to),
            wire::Keeping::Gone(since) => {
                return self.update(cx, home, job, |kept, cx| kept.seat_gone(cx, seat(since)));
            }
            wire::Keeping::Enlist(..) | wire::Keeping::Where | wire::Keeping::Deed(_) => return,
        };
        cx.send(from, MaGateMessage::Keeping(job, answer));
    }

    /// The files of an append have arrived, or will not.
    pub(crate) fn pulled(
        &mut self,
        cx: &mut Context,
        home: &mut Home,
        (job, ticket): (JobId, Stamp),
        result: Result<(), PullFailure>,
    ) {
        self.update(cx, home, job, |kept, cx| kept.pulled(cx, ticket, result));
    }

    /// Hears of a home that its copy of a job may not know yet.
    pub(crate) fn deeded(&mut self, cx: &mut Context, home: &mut Home, job: JobId, deed: &Deed) {
        self.try_update(cx, home, job, |kept, cx, home| kept.deeded(cx, home, deed));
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
        cx: &mut Context,
        home: &mut Home,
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
        } else if job.home != cx.me().tag() {
            // Its retired copy makes room for the new one.
            let size =
                Size(size.0.saturating_sub(self.jobs.get(&job).map_or(0, Kept::guest_bytes)));
            self.admits(cx, &commission, size)?;
        }
        // After a restore, this node may hold an older state of the job.
        home.set_aside(job);
        let seat = Seat { site: cx.me(), since: cx.stamp() };
        let mut kept = Kept::new(cx, commission, seat, Memory::default());
        if let Some(retired) = self.jobs.remove(&job) {
            self.used -= retired.guest_bytes();
            kept.drop_log(cx.store).map_err(|_| Unwilling::Closed)?;
        }
        self.jobs.insert(job, kept);
        self.review(cx, home, job);
        Ok(seat.since)
    }

    /// This site's own policy.
    fn admits(&self, cx: &Context, commission: &Commission, size: Size) -> Result<(), Unwilling> {
        let (site, origin) = (cx.settings, commission.origin.certificate());
        let (quota, keeps_for) = (site.policy.keeper_quota.0, &self.keeps_for);
        let is_stranger = !keeps_for.contains(&origin.site.tag());
        if quota == 0 || cx.availability.closure().is_some() {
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

    fn update(
        &mut self,
        cx: &mut Context,
        home: &mut Home,
        job: JobId,
        change: impl FnOnce(&mut Kept, &mut Context),
    ) {
        self.try_update(cx, home, job, |kept, cx, _| {
            change(kept, cx);
            Ok(())
        });
    }

    /// Changes one job's copy, saves it, and sends what follows from the change.
    fn try_update(
        &mut self,
        cx: &mut Context,
        home: &mut Home,
        job: JobId,
        act: impl FnOnce(&mut Kept, &mut Context, &mut Home) -> Result<(), StoreError>,
    ) {
        let Some(kept) = self.jobs.get_mut(&job) else { return };
        let quota = cx.settings.policy.keeper_quota.0;
        let outline =
            |kept: &Kept, used| (kept.fellows(), kept.books.stage, kept.books.ended, used < quota);
        let before = kept.is_saved().then(|| outline(kept, self.used));
        self.used -= kept.guest_bytes();
        if let Err(cause) = act(kept, cx, home).and(kept.conclude(cx, home)) {
            error!(%job, %cause, "a replicated job cannot be read");
        }
        if let Some(refusal) = kept.leader.refusal.take() {
            self.refusals.push_back((job, refusal));
            self.refusals.drain(..self.refusals.len().saturating_sub(MAX_REFUSALS));
        }
        let is_gone = kept.books.stage == Stage::Gone;
        self.used += if is_gone { 0 } else { kept.guest_bytes() };
        if before != Some(outline(kept, self.used)) {
            cx.ring_within(Alarm::Fellows, SURVEY);
        }
        if is_gone {
            self.jobs.remove(&job);
        }
    }

    /// Tells the Nest whom to watch, and the advert what this site keeps and would keep.
    pub(crate) fn survey(&mut self, cx: &mut Context, home: &Home, capacity: &mut Capacity) {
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
        capacity.is_keeper = self.used < cx.settings.policy.keeper_quota.0 && !is_full;
        self.keeps_for = origins.into_iter().take(2 * MAX_ORIGINS).collect();
        capacity.keeps_for.clone_from(&self.keeps_for);
        if !self.jobs.is_empty() {
            if cx.now >= self.noted + NOTING {
                self.noted = cx.now;
                home.kernel.retention.note_uptime(cx);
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
        && origin.verify(cx.settings.credentials.certificate().community).is_ok()
}

/// A site's name, or else the start of its id.
fn name_of(store: &Store, site: SiteId) -> String {
    let known = store.row::<Sites>(&site).map(|known| known.advert.name().to_string());
    known.unwrap_or_else(|| site.tag().to_string())
}
