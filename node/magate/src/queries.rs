//! What a MaGate can be asked.

use std::sync::Arc;

use smartgrid_datastore::meet::{Liveness, OwnAdvert, Site, Sites};
use smartgrid_datastore::{Store, StoreError};
use smartgrid_proto::wire::v1::Source;
use smartgrid_proto::{AttemptId, Ending, JobId, SiteId, SiteName, Step, TaskIndex, Time};

use crate::kernel::{OpenJob, Phase};
use crate::{MaGate, Standing, Status, TaskReport};

/// The most tasks that an explanation names.
const MAX_HOLDUPS: usize = 20;

/// Why a job's unfinished tasks are not running.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Explanation {
    /// If some tasks wait for a site: how many older jobs with the same needs go first.
    pub jobs_ahead: Option<usize>,
    /// If so, also where each known site stands.
    pub sites: Vec<(SiteId, SiteName, Standing)>,
    /// The first few tasks that are held up in some other way, each with the site concerned.
    pub holdups: Vec<(TaskIndex, SiteName, Holdup)>,
}

/// What keeps one task.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Holdup {
    /// The site has it, and is fetching its inputs or freeing its slot.
    Starting,
    /// It has ended, and its output is on its way home.
    Collecting,
    /// It has ended, but its output did not get home, for this reason. That is tried again.
    Uncollected(String),
    /// The site is silent. After the grace period, the task is issued again or lost.
    Silent,
    /// The site stayed silent, and the task has been issued again.
    Abandoned,
    /// An attempt there ended so, and the task has been issued again.
    Retried(Ending),
}

impl MaGate {
    /// How a job of this home stands.
    pub fn status(&self, store: &Store, job: JobId) -> Result<Option<Status>, StoreError> {
        self.parts.kernel.status(store, job)
    }

    /// This home's newest `limit` jobs with a number below `before`, oldest first.
    pub fn jobs(
        &self,
        store: &Store,
        before: u64,
        limit: usize,
    ) -> Result<Vec<Status>, StoreError> {
        self.parts.kernel.statuses(store, before, limit)
    }

    /// What a job of this home runs.
    pub fn step(&self, store: &Store, job: JobId) -> Result<Option<Arc<Step>>, StoreError> {
        self.parts.kernel.step(store, job)
    }

    /// A job's first `limit` tasks with an index of at least `first`.
    pub fn tasks(
        &self,
        store: &Store,
        job: JobId,
        first: TaskIndex,
        limit: usize,
    ) -> Result<Vec<TaskReport>, StoreError> {
        self.parts.kernel.tasks(store, job, first, limit)
    }

    /// The known sites, this one first.
    pub fn sites(&self, store: &Store) -> Vec<Site> {
        let own = store
            .row::<OwnAdvert>(&())
            .map(|advert| Site { advert: advert.clone(), liveness: Liveness::Up });
        own.into_iter().chain(store.rows::<Sites>().map(|(_, site)| site.clone())).collect()
    }

    /// Why a job's tasks wait. It is empty for a job that has ended.
    pub fn explain(&self, store: &Store, now: Time, id: JobId) -> Explanation {
        let Some(job) = self.parts.kernel.job(id) else { return Explanation::default() };
        let needs = &job.step.needs;
        let standing = |Site { advert, liveness }: Site| {
            let standing = match advert.check(needs) {
                Err(mismatch) => Standing::Unsuitable(mismatch),
                Ok(()) if liveness == Liveness::Down => Standing::Down,
                Ok(()) => self.parts.broker.standing(now, needs, advert.site()),
            };
            (advert.site(), advert.name().clone(), standing)
        };
        let jobs_ahead = self.parts.kernel.jobs_ahead(id);
        let sites =
            jobs_ahead.map(|_| self.sites(store)).into_iter().flatten().map(standing).collect();
        Explanation { jobs_ahead, sites, holdups: self.holdups(store, job) }
    }

    fn holdups(&self, store: &Store, job: &OpenJob) -> Vec<(TaskIndex, SiteName, Holdup)> {
        let is_up = |site: SiteId| self.shared.is_up(store, site);
        let held_up = job.attempts().filter_map(|(attempt, open)| {
            let holdup = match open.phase {
                Phase::Abandoned => Holdup::Abandoned,
                _ if !is_up(open.site) => Holdup::Silent,
                Phase::Granted => Holdup::Starting,
                Phase::Started => {
                    self.parts.supervisor.holdup(AttemptId { job: job.status.id, attempt })?
                }
            };
            Some((attempt.task, open.site, holdup))
        });
        let retried = job.begun.iter().filter_map(|(&index, task)| {
            task.setback.clone().map(|(site, ending)| (index, site, Holdup::Retried(ending)))
        });
        let named = |(task, site, holdup)| (task, job.site_name(site).clone(), holdup);
        held_up.chain(retried).take(MAX_HOLDUPS).map(named).collect()
    }

    /// Whether that site is a party to the job of these bytes. A hash is not permission.
    pub fn may_pull(&self, site: SiteId, source: Source) -> bool {
        match source {
            Source::File { job, blob } => {
                self.parts.kernel.is_input_for(site, job, blob)
                    || self.parts.drm.holds_for(site, job)
            }
            Source::Log { attempt, .. } => self.parts.drm.holds_for(site, attempt.job),
        }
    }
}
