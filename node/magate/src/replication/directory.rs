//! The leader directory: where other nodes' jobs are at home, by the leader proofs seen.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use smartgrid_datastore::Store;
use smartgrid_datastore::meet::{Liveness, Site, Sites};
use smartgrid_proto::message::{MaGateMessage, ReplicationMessage};
use smartgrid_proto::{Capacity, Endorsements, JobId, LeaderProof, SiteId, Time};

use crate::context::Context;
use crate::external::Monitor;
use crate::timers::Timer;

/// The most endorsements in all the proofs that are kept. A proof has one to four as a rule.
const MAX_ENDORSEMENTS: usize = 65_536;
/// The least time between two requests for a job's leader proof, and the most sites that each goes
/// to.
const ASK_PERIOD: Duration = Duration::from_millis(400);
const MAX_ASKED: usize = 16;
/// The time in which a node that starts meets those that it knew before.
const STARTUP: Duration = Duration::from_secs(10);
/// How often the keepers are asked while results wait for a silent home.
const UNCLAIMED_PERIOD: Duration = Duration::from_secs(120);

#[derive(Debug, Default)]
pub(crate) struct LeaderDirectory {
    started: Time,
    /// They do not outlast a restart, after which each home shows its proof again.
    proofs: BTreeMap<JobId, LeaderProof>,
    endorsements: usize,
    /// The jobs that have been asked for lately, and until when that holds.
    asked: (BTreeSet<JobId>, Time),
}

impl LeaderDirectory {
    pub(crate) fn new(started: Time) -> Self {
        Self { started, asked: (BTreeSet::new(), started), ..Self::default() }
    }

    /// Whether a site may command about a job, by the leader proof that came with it.
    pub(crate) fn is_home(&self, site: SiteId, job: JobId, proof: Option<&LeaderProof>) -> bool {
        match self.proofs.get(&job) {
            Some(known) => {
                known.home() == site
                    && proof.map(LeaderProof::epoch).unwrap_or_default() == known.epoch()
            }
            None => proof.is_none() && site.tag() == job.home,
        }
    }

    /// Keeps a leader proof that has been checked. Says whether all others had to be forgotten to
    /// make room.
    fn insert(&mut self, job: JobId, proof: LeaderProof) -> bool {
        let is_full = self.endorsements >= MAX_ENDORSEMENTS;
        if is_full {
            (self.proofs, self.endorsements) = Default::default();
        }
        let count = |it: &LeaderProof| it.endorsements.rosters.len() + it.endorsements.votes.len();
        self.endorsements += count(&proof);
        self.endorsements -= self.proofs.insert(job, proof).as_ref().map_or(0, count);
        is_full
    }

    /// What it knows of a job's rosters and homes.
    pub(super) fn endorsements(&self, job: JobId) -> Endorsements {
        self.proofs.get(&job).map(|it| it.endorsements.clone()).unwrap_or_default()
    }

    /// Whether other sites may keep a job, as far as this node can tell yet.
    pub(crate) fn may_have_keepers(&self, cx: &Context, job: JobId) -> bool {
        let keeps = |(_, it): (_, &Site)| it.advert.capacity.keeps_for.contains(&job.home);
        cx.now < self.started + STARTUP || cx.store.rows::<Sites>().any(keeps)
    }
}

impl super::Replication {
    /// Keeps a leader proof if it is news, and follows from the latest roster that this node knows.
    /// Then says whether all others had to be forgotten to make room.
    pub(crate) fn learn(&mut self, job: JobId, proof: &LeaderProof) -> Option<bool> {
        let known = self.directory.proofs.get(&job);
        if known.is_some_and(|known| proof.recency() <= known.recency()) {
            return None;
        }
        let mut endorsements = self.directory.endorsements(job);
        if let Some(copy) = self.jobs.get(&job) {
            let heard = std::mem::replace(&mut endorsements, copy.endorsements.clone());
            endorsements.add(&copy.setup.certificate, &heard);
        }
        let checked = proof.check(job, endorsements)?;
        let is_news = known.is_none_or(|known| checked.recency() > known.recency());
        is_news.then(|| self.directory.insert(job, checked))
    }

    /// Tells a site where a job is at home, if that is not where it was accepted.
    pub(crate) fn redirect(&self, cx: &mut Context, site: SiteId, job: JobId) {
        let own = cx.runtime.barrier.proof(job).or_else(|| self.jobs.get(&job)?.proof());
        let proofs = own.into_iter().chain(self.directory.proofs.get(&job).cloned());
        if let Some(proof) = proofs.max_by_key(LeaderProof::recency) {
            cx.send(site, MaGateMessage::Replication(job, ReplicationMessage::LeaderProof(proof)));
        }
    }

    /// The latest home of a job that this node has heard of.
    pub(crate) fn home_of(&self, store: &Store, me: SiteId, job: JobId) -> Option<SiteId> {
        let copy = self.jobs.get(&job);
        let own = copy.and_then(|copy| Some((copy.replica.epoch(), copy.replica.leader()?.site)));
        let heard = self.directory.proofs.get(&job).map(|proof| (proof.epoch(), proof.home()));
        let sites = store.rows::<Sites>().map(|(&site, _)| site);
        let origin = || sites.chain([me]).find(|site| site.tag() == job.home);
        own.max(heard).map(|(_, home)| home).or_else(origin)
    }

    /// Has the Nest seek a job's home and its keepers, and asks those that are known.
    pub(crate) fn find_home(&mut self, cx: &mut Context, monitor: &mut Monitor, job: JobId) {
        let home = self.home_of(cx.store, cx.me(), job);
        let asked = &mut self.directory.asked;
        if asked.1 <= cx.now {
            *asked = (BTreeSet::new(), cx.now + ASK_PERIOD);
        }
        if !asked.0.insert(job) {
            return;
        }
        if home.is_none_or(|home| !cx.is_up(home)) {
            monitor.look_up(cx, home.map_or(job.home, |home| home.tag()));
        }
        monitor.look_up_keepers(cx, job.home);
        self.ask_keepers(cx, job);
    }

    /// Asks where the jobs have gone whose attempts a home may no longer claim. A new home asks
    /// only for those that it still needs.
    pub(crate) fn find_new_homes(
        &mut self,
        cx: &mut Context,
        home: SiteId,
        mut jobs: BTreeSet<JobId>,
    ) {
        jobs.retain(|job| !cx.is_up(home) || job.home != home.tag());
        if !jobs.is_empty() {
            cx.wake_within(Timer::Reminder(home), UNCLAIMED_PERIOD);
        }
        for job in cx.random().choose_multiple(jobs, 4 * MAX_ASKED) {
            self.redirect(cx, cx.me(), job);
            self.ask_keepers(cx, job);
        }
    }

    /// Asks the known sites that may hold a job for its leader proof, if any keeps jobs of its
    /// origin.
    fn ask_keepers(&self, cx: &mut Context, job: JobId) {
        let keeps = |capacity: &Capacity| capacity.keeps_for.contains(&job.home);
        let sites = || cx.store.rows::<Sites>();
        if !self.keeps_for.contains(&job.home) && !sites().any(|(_, it)| keeps(&it.advert.capacity))
        {
            return;
        }
        let may_know = sites().filter(|(site, it)| {
            it.liveness == Liveness::Up && (site.tag() == job.home || keeps(&it.advert.capacity))
        });
        let may_know = Vec::from_iter(may_know.map(|(&site, _)| site));
        for site in cx.random().choose_multiple(may_know, MAX_ASKED) {
            cx.send(site, MaGateMessage::Replication(job, ReplicationMessage::Where));
        }
    }
}
