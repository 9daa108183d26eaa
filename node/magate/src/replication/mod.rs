//! Replicated jobs, as their home and as their keeper.
//!
//! The kernel runs a replicated job like any other. Each write to the job's rows also goes into a
//! log of changes, on which the home and two keepers agree by [`smartgrid_quorum`], and the
//! [`CommitBarrier`](crate::barrier::CommitBarrier) holds the job's commands until what they follow from is final.
//! Keepers make the same writes in their own stores. So a takeover is no more than a restart on
//! another node.
//!
//! A [`Member`] is one node's copy of one job. A [`LeaderProof`] shows which member is the home in
//! an epoch.

mod copy;
mod custody;
mod directory;
mod expiry;
mod follower;
mod leader;
mod membership;
mod rows;
mod trust;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use smartgrid_datastore::meet::{ReplicaPeers, Sites};
use smartgrid_datastore::{FORMAT_VERSION, Store, StoreError};
use smartgrid_proto::message::{KeeperRefusal, MaGateMessage, ReplicaSetup, ReplicationMessage};
use smartgrid_proto::{
    Capacity, HomeTag, Job, JobCertificate, JobId, Keypair, LeaderProof, Member, SiteId, Size,
    Stamp, Time,
};
use smartgrid_quorum::HardState;
use tracing::error;

pub(crate) use self::copy::is_replicated;
use self::copy::{CopyStage, JobCopy};
pub use self::custody::{Custody, Finality, Keeper, ReadBarrier, Residence};
use self::directory::LeaderDirectory;
use self::follower::QuotaState;
use crate::PullFailure;
use crate::context::Context;
use crate::home::Home;
use crate::home::kernel::{NoKeepers, Refused};
use crate::limits::MAX_KEPT;
use crate::timers::Timer;

/// The most other nodes whose jobs it keeps, as its advert names each.
const MAX_ORIGINS: usize = 64;
/// How many of the latest failures to find keepers are remembered, for those who wait to hear.
const MAX_REFUSALS: usize = 1024;
/// The time within which the Nest and the advert learn of a change.
const SURVEY: Duration = Duration::from_millis(200);
/// How often the uptime is stored while any job is kept.
const UPTIME_PERIOD: Duration = Duration::from_secs(3600);

#[derive(Debug, Default)]
pub(crate) struct Replication {
    pub(crate) directory: LeaderDirectory,
    jobs: BTreeMap<JobId, JobCopy>,
    /// The bytes in other nodes' jobs.
    used: u64,
    refusals: VecDeque<(JobId, NoKeepers)>,
    noted: Time,
    /// The nodes whose jobs it keeps, as its advert names them.
    keeps_for: BTreeSet<HomeTag>,
}

impl Replication {
    pub(crate) fn recover(cx: &mut Context, home: &mut Home) -> Result<Self, StoreError> {
        let mut replication =
            Self { directory: LeaderDirectory::new(cx.now), noted: cx.now, ..Self::default() };
        for copy in JobCopy::load_all(cx)? {
            let job = copy.job;
            replication.used += copy.guest_bytes();
            replication.jobs.insert(job, copy);
            replication.review(cx, home, job);
        }
        replication.survey(cx, home, &mut Capacity::default());
        Ok(replication)
    }

    /// Ends every membership: a backup may lack what this node has promised as a member since.
    pub(crate) fn mark_restored(store: &mut Store) -> Result<(), StoreError> {
        copy::retire_all(store)
    }

    /// How many jobs it holds, and the bytes in those of other nodes.
    pub(crate) fn size(&self) -> (usize, u64) {
        (self.jobs.len(), self.used)
    }

    /// A site has been revoked. Its open jobs are cancelled, and its results stay.
    pub(crate) fn on_revoked(&mut self, cx: &mut Context, home: &mut Home, site: SiteId) {
        let of_site = self.jobs.values().filter(|copy| copy.origin().site == site);
        for job in Vec::from_iter(of_site.map(|copy| copy.job)) {
            self.try_update(cx, home, job, |copy, cx, home| {
                copy.state.is_origin_revoked = true;
                copy.review(cx, home)
            });
        }
    }

    /// Whether the job is replicated, and is not this node's to decide.
    pub(crate) fn is_elsewhere(&self, job: JobId) -> bool {
        self.jobs.get(&job).is_some_and(|copy| !copy.leader.is_open)
    }

    /// Whether a job could be replicated, as far as adverts tell.
    pub(crate) fn check(&self, cx: &Context, job: &Job) -> Result<(), Refused> {
        if self.own_jobs(cx) >= MAX_KEPT {
            return Err(Refused::TooManyKept);
        }
        Ok(membership::check(cx, job)?)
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
        let (member, site) = (Member { site: cx.me(), since: cx.stamp() }, cx.settings);
        let key = site.key.public();
        let setup = ReplicaSetup {
            origin: site.credentials.clone(),
            certificate: site.key.sign(JobCertificate { job, origin: member, key }),
            secret: None,
            keep: site.policy.keep_jobs.map_or(expiry::UNTIL_FETCHED, Into::into),
            format: FORMAT_VERSION,
        };
        self.refusals.retain(|(other, _)| *other != job);
        self.jobs.insert(job, JobCopy::new(cx, setup, member, HardState::of_founder(member)));
        self.try_update(cx, home, job, |copy, cx, home| copy.start_log(cx, home, was_plain));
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
        self.update(cx, home, job, JobCopy::leave);
        Ok(())
    }

    /// Puts what has been written to replicated jobs into their logs.
    pub(crate) fn seal(&mut self, cx: &mut Context, home: &mut Home) {
        while let Some(job) = cx.store.next_tapped() {
            self.try_update(cx, home, job, JobCopy::seal);
        }
    }

    pub(crate) fn review(&mut self, cx: &mut Context, home: &mut Home, job: JobId) {
        self.try_update(cx, home, job, JobCopy::review);
    }

    /// The site's policy has changed.
    pub(crate) fn review_all(&self, cx: &mut Context) {
        self.jobs.keys().for_each(|&job| cx.wake_by(Timer::Replica(job), cx.now));
    }

    /// Messages to or from a site may have been lost.
    pub(crate) fn on_disconnected(&mut self, cx: &mut Context, site: SiteId) {
        // Not at once, as each try that fails would bring the next.
        let is_up = cx.is_up(site);
        for copy in self.jobs.values_mut().filter(|copy| is_up && copy.is_affected_by(site)) {
            copy.leader.repeats.retain(|member, _| member.site != site);
            cx.wake_within(Timer::Replica(copy.job), Duration::from_secs(1));
        }
    }

    /// A site has come up, gone down or restarted.
    pub(crate) fn on_site_changed(&mut self, cx: &mut Context, home: &mut Home, site: SiteId) {
        let concerned =
            self.jobs.values().filter(|copy| copy.is_affected_by(site)).map(|copy| copy.job);
        for job in Vec::from_iter(concerned) {
            self.update(cx, home, job, |copy, cx| copy.on_site_changed(cx, site));
        }
    }

    /// Takes in a message of any kind but those that only seek a job. An `Enlist` must be known to
    /// come from the job's home.
    pub(crate) fn on_message(
        &mut self,
        cx: &mut Context,
        home: &mut Home,
        from: SiteId,
        job: JobId,
        message: ReplicationMessage,
    ) {
        let member = |since: Stamp| Member { site: from, since };
        let answer = match message {
            ReplicationMessage::Enlist(setup, size, _) if is_genuine(cx, job, &setup) => {
                ReplicationMessage::Enlisted(self.enlist(cx, home, *setup, size))
            }
            ReplicationMessage::Enlisted(answer) => {
                return self.update(cx, home, job, |copy, cx| copy.on_enlisted(cx, from, answer));
            }
            ReplicationMessage::Member(message) if self.member_since(job) == Some(message.to) => {
                let most = cx.settings.policy.keeper_quota.0;
                let quota =
                    QuotaState { is_crowded: self.used > most, is_overfull: self.used / 2 > most };
                return self.try_update(cx, home, job, |copy, cx, home| {
                    copy.on_message(cx, home, from, *message, quota)
                });
            }
            ReplicationMessage::Member(message) => ReplicationMessage::Gone(message.to),
            ReplicationMessage::Gone(since) => {
                return self
                    .update(cx, home, job, |copy, cx| copy.on_member_gone(cx, member(since)));
            }
            ReplicationMessage::Enlist(..)
            | ReplicationMessage::Where
            | ReplicationMessage::LeaderProof(_) => return,
        };
        cx.send(from, MaGateMessage::Replication(job, answer));
    }

    /// The files of an append have arrived, or will not.
    pub(crate) fn on_pulled(
        &mut self,
        cx: &mut Context,
        home: &mut Home,
        (job, ticket): (JobId, Stamp),
        result: Result<(), PullFailure>,
    ) {
        self.update(cx, home, job, |copy, cx| copy.on_pulled(cx, ticket, result));
    }

    /// Takes note of a home that its copy of a job may not know yet.
    pub(crate) fn on_proof(
        &mut self,
        cx: &mut Context,
        home: &mut Home,
        job: JobId,
        proof: &LeaderProof,
    ) {
        self.try_update(cx, home, job, |copy, cx, home| copy.on_proof(cx, home, proof));
    }

    fn own_jobs(&self, cx: &Context) -> usize {
        let [first, last] = [0, u64::MAX].map(|number| JobId { home: cx.me().tag(), number });
        self.jobs.range(first..=last).count()
    }

    fn member_since(&self, job: JobId) -> Option<Stamp> {
        let copy = self.jobs.get(&job).filter(|copy| copy.state.stage == CopyStage::Active);
        copy.map(|copy| copy.replica.id().since)
    }

    fn enlist(
        &mut self,
        cx: &mut Context,
        home: &mut Home,
        setup: ReplicaSetup,
        size: Size,
    ) -> Result<Stamp, KeeperRefusal> {
        let job = setup.certificate.job;
        if let Some(since) = self.member_since(job) {
            return Ok(since);
        } else if self.jobs.get(&job).is_some_and(|copy| copy.state.stage == CopyStage::Erasing) {
            return Err(KeeperRefusal::Closed);
        } else if setup.format > FORMAT_VERSION {
            return Err(KeeperRefusal::TooOld);
        } else if job.home != cx.me().tag() {
            // Its retired copy makes room for the new one.
            let size =
                Size(size.0.saturating_sub(self.jobs.get(&job).map_or(0, JobCopy::guest_bytes)));
            self.admits(cx, &setup, size)?;
        }
        // After a restore, this node may hold an older state of the job.
        home.set_aside(job);
        let member = Member { site: cx.me(), since: cx.stamp() };
        let mut copy = JobCopy::new(cx, setup, member, HardState::default());
        copy.gather(cx.store, &self.directory.endorsements(job));
        if let Some(retired) = self.jobs.remove(&job) {
            self.used -= retired.guest_bytes();
            copy.drop_log(cx.store).map_err(|_| KeeperRefusal::Closed)?;
        }
        self.jobs.insert(job, copy);
        self.review(cx, home, job);
        Ok(member.since)
    }

    /// This site's own policy.
    fn admits(&self, cx: &Context, setup: &ReplicaSetup, size: Size) -> Result<(), KeeperRefusal> {
        let (site, origin) = (cx.settings, setup.origin.certificate());
        let (quota, keeps_for) = (site.policy.keeper_quota.0, &self.keeps_for);
        let names_it = |word: &String| {
            origin.site.answers_to(&origin.name, word) || cx.answers_to(origin.site, word)
        };
        let is_stranger = !keeps_for.contains(&origin.site.tag());
        if quota == 0 || cx.availability.closure().is_some() {
            Err(KeeperRefusal::Closed)
        } else if site.policy.refuses(names_it)
            || !cx.is_ours(origin.site) && site.policy.caps(names_it, 0).is_err()
        {
            Err(KeeperRefusal::Unwelcome)
        } else if self.jobs.len() - self.own_jobs(cx) >= MAX_KEPT
            || (is_stranger && keeps_for.len() >= MAX_ORIGINS)
        {
            Err(KeeperRefusal::Full)
        } else if self.used.saturating_add(size.0) > quota {
            Err(KeeperRefusal::NoRoom(Size(quota.saturating_sub(self.used))))
        } else {
            Ok(())
        }
    }

    fn update(
        &mut self,
        cx: &mut Context,
        home: &mut Home,
        job: JobId,
        change: impl FnOnce(&mut JobCopy, &mut Context),
    ) {
        self.try_update(cx, home, job, |copy, cx, _| {
            change(copy, cx);
            Ok(())
        });
    }

    /// Changes one job's copy, saves it, and sends what follows from the change.
    fn try_update(
        &mut self,
        cx: &mut Context,
        home: &mut Home,
        job: JobId,
        act: impl FnOnce(&mut JobCopy, &mut Context, &mut Home) -> Result<(), StoreError>,
    ) {
        let Some(copy) = self.jobs.get_mut(&job) else { return };
        let quota = cx.settings.policy.keeper_quota.0;
        let outline =
            |copy: &JobCopy, used| (copy.peers(), copy.state.stage, copy.state.ended, used < quota);
        let before = copy.is_saved().then(|| outline(copy, self.used));
        self.used -= copy.guest_bytes();
        if let Err(cause) = act(copy, cx, home).and(copy.save_and_send(cx, home)) {
            error!(%job, %cause, "a replicated job cannot be read");
        }
        if let Some(refusal) = copy.leader.refusal.take() {
            self.refusals.push_back((job, refusal));
            self.refusals.drain(..self.refusals.len().saturating_sub(MAX_REFUSALS));
        }
        let is_gone = copy.state.stage == CopyStage::Gone;
        self.used += if is_gone { 0 } else { copy.guest_bytes() };
        if before != Some(outline(copy, self.used)) {
            cx.wake_within(Timer::Members, SURVEY);
        }
        if is_gone {
            self.jobs.remove(&job);
        }
    }

    /// Tells the Nest whom to watch, and the advert what this site keeps and would keep.
    pub(crate) fn survey(&mut self, cx: &mut Context, home: &Home, capacity: &mut Capacity) {
        let (me, mut peers) = (cx.me(), BTreeMap::<SiteId, bool>::new());
        let mut origins = BTreeSet::<HomeTag>::new();
        for copy in self.jobs.values().filter(|copy| copy.state.stage == CopyStage::Active) {
            origins.extend((copy.job.home != me.tag()).then_some(copy.job.home));
            for member in copy.peers() {
                *peers.entry(member.site).or_default() |= copy.state.ended.is_none();
            }
        }
        let known = Vec::from_iter(cx.store.rows::<ReplicaPeers>().map(|(&site, _)| site));
        for site in known.iter().filter(|site| !peers.contains_key(site)) {
            cx.store.unset::<ReplicaPeers>(site);
        }
        for (site, is_open) in peers {
            if cx.store.row::<ReplicaPeers>(&site) != Some(&is_open) {
                cx.store.set::<ReplicaPeers>(site, is_open);
            }
        }
        let is_full = self.jobs.len() - self.own_jobs(cx) >= MAX_KEPT;
        capacity.is_keeper = self.used < cx.settings.policy.keeper_quota.0 && !is_full;
        self.keeps_for = origins.into_iter().take(2 * MAX_ORIGINS).collect();
        capacity.keeps_for.clone_from(&self.keeps_for);
        if !self.jobs.is_empty() {
            if cx.now >= self.noted + UPTIME_PERIOD {
                self.noted = cx.now;
                home.kernel.retention.note_uptime(cx);
            }
            cx.wake_by(Timer::Members, self.noted + UPTIME_PERIOD);
        }
    }
}

/// Whether it comes from the member that accepted the job.
fn is_genuine(cx: &Context, job: JobId, setup: &ReplicaSetup) -> bool {
    let ReplicaSetup { origin, certificate, secret, .. } = setup;
    certificate.is_for(job)
        && secret.is_none_or(|it| certificate.key == Keypair::from_seed(it.0).public())
        && certificate.origin.site == origin.certificate().site
        && origin.verify(cx.settings.credentials.certificate().community).is_ok()
}

/// A site's name, or else the start of its id.
pub(crate) fn name_of(store: &Store, site: SiteId) -> String {
    let known = store.row::<Sites>(&site).map(|known| known.advert.name().to_string());
    known.unwrap_or_else(|| site.tag().to_string())
}
