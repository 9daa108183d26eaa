//! Where other nodes' jobs are at home, as far as deeds have told.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use smartgrid_datastore::Store;
use smartgrid_datastore::meet::{Liveness, Site, Sites};
use smartgrid_proto::wire::v1::{Keeping, MaGateMessage};
use smartgrid_proto::{Capacity, Deed, Epoch, JobId, SiteId, Time};

use crate::alarms::Alarm;
use crate::context::Context;
use crate::external::Monitor;

const MAX_DEEDS: usize = 16_384;
/// A job's deed is asked for at most so often, and of at most so many sites at a time.
const ASKING: Duration = Duration::from_millis(400);
const ASKED: usize = 16;
/// A node that has run for so long has met those that it knew before.
const MEETING: Duration = Duration::from_secs(10);
/// While results wait for a home that is silent, its keepers are asked so often.
const UNCLAIMED: Duration = Duration::from_secs(120);

#[derive(Debug, Default)]
pub(crate) struct Whereabouts {
    started: Time,
    /// They need not outlast a restart. All that they fence is a late grant, and neither does the
    /// agreement that this would need.
    deeds: BTreeMap<JobId, Deed>,
    /// The jobs that have been asked for lately, and until when that holds.
    asked: (BTreeSet<JobId>, Time),
}

impl Whereabouts {
    pub(crate) fn new(started: Time) -> Self {
        Self { started, deeds: BTreeMap::new(), asked: (BTreeSet::new(), started) }
    }

    /// Whether a site's word on a job counts, by the deed that came with it.
    pub(crate) fn is_home(&self, site: SiteId, job: JobId, deed: Option<&Deed>) -> bool {
        match self.deeds.get(&job) {
            Some(known) => known.home() == site && deed.map(Deed::epoch) == Some(known.epoch()),
            None => deed.is_none() && site.tag() == job.home,
        }
    }

    /// Keeps a deed if it is genuine, and newer than the one known. Then says whether all others
    /// had to be forgotten to make room.
    pub(crate) fn insert(&mut self, job: JobId, deed: &Deed) -> Option<bool> {
        let known = self.deeds.get(&job).map_or(Epoch::default(), Deed::epoch);
        if deed.epoch() <= known || !deed.is_for(job) {
            return None;
        }
        let is_full = self.deeds.len() >= MAX_DEEDS;
        if is_full {
            self.deeds.clear();
        }
        self.deeds.insert(job, deed.clone());
        Some(is_full)
    }

    /// Whether other sites may keep a job, as far as this node can tell yet.
    pub(crate) fn may_have_keepers(&self, cx: &Context, job: JobId) -> bool {
        let keeps = |(_, it): (_, &Site)| it.advert.capacity.keeps_for.contains(&job.home);
        cx.now < self.started + MEETING || cx.store.rows::<Sites>().any(keeps)
    }
}

impl super::Keeping {
    /// Tells a site where a job is at home, if that is not where it was accepted.
    pub(crate) fn refer(&self, cx: &mut Context, site: SiteId, job: JobId) {
        let own = cx.runtime.gates.deed(job).or_else(|| self.jobs.get(&job)?.deed());
        let deeds = own.into_iter().chain(self.whereabouts.deeds.get(&job).cloned());
        if let Some(deed) = deeds.max_by_key(Deed::epoch) {
            cx.send(site, MaGateMessage::Keeping(job, Keeping::Deed(deed)));
        }
    }

    /// The latest home of a job that this node has heard of.
    pub(crate) fn home_of(&self, store: &Store, me: SiteId, job: JobId) -> Option<SiteId> {
        let kept = self.jobs.get(&job);
        let own = kept.and_then(|kept| Some((kept.replica.epoch(), kept.replica.leader()?.site)));
        let heard = self.whereabouts.deeds.get(&job).map(|deed| (deed.epoch(), deed.home()));
        let sites = store.rows::<Sites>().map(|(&site, _)| site);
        let origin = || sites.chain([me]).find(|site| site.tag() == job.home);
        own.max(heard).map(|(_, home)| home).or_else(origin)
    }

    /// Has the Nest seek a job's home and its keepers, and asks those that are known.
    pub(crate) fn seek(&mut self, cx: &mut Context, monitor: &mut Monitor, job: JobId) {
        let home = self.home_of(cx.store, cx.me(), job);
        let asked = &mut self.whereabouts.asked;
        if asked.1 <= cx.now {
            *asked = (BTreeSet::new(), cx.now + ASKING);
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
    pub(crate) fn seek_heirs(&mut self, cx: &mut Context, home: SiteId, mut jobs: BTreeSet<JobId>) {
        jobs.retain(|job| !cx.is_up(home) || job.home != home.tag());
        if !jobs.is_empty() {
            cx.ring_within(Alarm::Reminder(home), UNCLAIMED);
        }
        for job in cx.random().choose_multiple(jobs, 4 * ASKED) {
            self.refer(cx, cx.me(), job);
            self.ask_keepers(cx, job);
        }
    }

    /// Asks the known sites that may hold a job for its deed, if any keeps jobs of its origin.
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
        for site in cx.random().choose_multiple(may_know, ASKED) {
            cx.send(site, MaGateMessage::Keeping(job, Keeping::Where));
        }
    }
}
