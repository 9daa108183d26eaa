//! What a home has learned about sites: for good, and within one job.
//!
//! A failure may be the job's own fault. So it counts at once only in that job's [`JobRecords`],
//! and in the home's lasting [`Experience`] once the task has succeeded at another site.

use std::collections::BTreeMap;

use smartgrid_datastore::{Result, Store, table};
use smartgrid_proto::{SiteId, Time};

use super::record::{Observation, Record};
use super::strategies::NeighbourhoodSearch;
use crate::context::Context;

table! {
    Records: SiteId => Record, in Fitness;
}

/// Tasks are never taken to fail more rarely than this, so no site is judged by one or two.
const RAREST: f64 = 0.02;
/// The rate of failure at other sites from which a job is at fault itself.
const HOPELESS: f64 = 0.9;
/// The grants between two probes. A probe goes to a weak site, to see whether it has recovered.
const PROBE_EVERY: u64 = 64;

/// What a home knows from all its jobs.
#[derive(Debug)]
pub(crate) struct Experience {
    records: BTreeMap<SiteId, Record>,
    /// How many attempts have been granted since the start, and how many had been at each site's
    /// latest grant and at the latest probe.
    granted: u64,
    last_used: BTreeMap<SiteId, u64>,
    last_probe: u64,
}

/// What one job has seen of its sites. A restart forgets it.
#[derive(Debug, Default)]
pub(crate) struct JobRecords {
    sites: BTreeMap<SiteId, SiteHistory>,
    all: Count,
    in_flight: u64,
    pub(super) search: NeighbourhoodSearch,
}

/// What one job has seen of one site.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct SiteHistory {
    /// The home's record as of the job's first attempt there, with all the job's attempts since.
    record: Option<Record>,
    count: Count,
    pub(super) granted: u64,
    pub(super) in_flight: u64,
}

#[derive(Debug, Clone, Copy, Default)]
struct Count {
    attempts: u64,
    failures: u64,
}

impl JobRecords {
    pub(super) fn history(&self, site: SiteId) -> SiteHistory {
        self.sites.get(&site).copied().unwrap_or_default()
    }

    /// An attempt at a site is no longer open, however that came about.
    pub(crate) fn closed(&mut self, site: SiteId) {
        if let Some(history) = self.sites.get_mut(&site).filter(|it| it.in_flight > 0) {
            history.in_flight -= 1;
            self.in_flight -= 1;
        }
    }

    /// Whether tasks have succeeded at other sites or still run there, and have not nearly all failed.
    fn fares_better_beside(&self, site: SiteId) -> bool {
        let unfailed = |count: Count, in_flight: u64| count.attempts - count.failures + in_flight;
        let own = self.history(site);
        unfailed(self.all, self.in_flight) > unfailed(own.count, own.in_flight)
            && self.failure_rate_beside(site) < HOPELESS
    }

    /// How likely a task is to fail at the other sites, by Laplace's rule of succession.
    fn failure_rate_beside(&self, site: SiteId) -> f64 {
        let (all, own) = (self.all, self.history(site).count);
        let (failures, attempts) = (all.failures - own.failures, all.attempts - own.attempts);
        RAREST.max((failures + 1) as f64 / (attempts + 2) as f64)
    }

    fn failure_at(&self, site: SiteId) -> Observation {
        Observation::Failure { elsewhere: self.failure_rate_beside(site) }
    }
}

impl Experience {
    pub(crate) fn recover(store: &Store) -> Result<Self> {
        let records = store.scan::<Records>(.., usize::MAX)?.into_iter().collect();
        Ok(Self { records, granted: 0, last_used: BTreeMap::new(), last_probe: 0 })
    }

    /// The lasting record of a site.
    pub(crate) fn of(&self, site: SiteId) -> Record {
        self.records.get(&site).copied().unwrap_or_default()
    }

    /// The record that a job goes by. Its own failures at a site make that a failing one only if
    /// it fares better at another: a mistyped command fails just as a broken site does.
    pub(super) fn as_seen_by(&self, job: &JobRecords, site: SiteId) -> Record {
        let Some(own) = job.history(site).record else { return self.of(site) };
        if job.fares_better_beside(site) { own } else { own.no_more_suspect_than(&self.of(site)) }
    }

    pub(crate) fn granted(&mut self, job: &mut JobRecords, site: SiteId, attempts: u64) {
        let history = job.sites.entry(site).or_default();
        history.granted += attempts;
        history.in_flight += attempts;
        job.in_flight += attempts;
        self.granted += attempts;
        self.last_used.insert(site, self.granted);
    }

    /// A weak or untried site has been granted an attempt.
    pub(crate) fn probed(&mut self) {
        self.last_probe = self.granted;
    }

    pub(crate) fn is_probe_due(&self) -> bool {
        self.granted - self.last_probe >= PROBE_EVERY
    }

    pub(super) fn last_used(&self, site: SiteId) -> Option<u64> {
        self.last_used.get(&site).copied()
    }

    /// Says whether that may change what the site is given.
    pub(crate) fn succeeded(
        &mut self,
        cx: &mut Context,
        job: &mut JobRecords,
        site: SiteId,
        speed: f64,
    ) -> bool {
        let was_failing = self.as_seen_by(job, site).is_failing();
        self.tell(cx.now, job, site, Observation::Success { speed });
        self.keep(cx, site, Observation::Success { speed });
        was_failing
    }

    /// An attempt has failed, by whoever's fault.
    pub(crate) fn failed(&mut self, now: Time, job: &mut JobRecords, site: SiteId) {
        self.tell(now, job, site, job.failure_at(site));
    }

    /// A failure has turned out to be the site's.
    pub(crate) fn blame(&mut self, cx: &mut Context, job: &JobRecords, site: SiteId) {
        self.keep(cx, site, job.failure_at(site));
    }

    fn tell(&self, now: Time, job: &mut JobRecords, site: SiteId, observation: Observation) {
        let history = job.sites.entry(site).or_default();
        history.record.get_or_insert_with(|| self.of(site)).learn(now, observation);
        for count in [&mut history.count, &mut job.all] {
            count.attempts += 1;
            count.failures += u64::from(matches!(observation, Observation::Failure { .. }));
        }
    }

    fn keep(&mut self, cx: &mut Context, site: SiteId, observation: Observation) {
        let record = self.records.entry(site).or_default();
        record.learn(cx.now, observation);
        cx.store.put::<Records>(&site, record);
    }
}
