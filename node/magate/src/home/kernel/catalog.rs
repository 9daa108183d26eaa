//! The catalog of a home's jobs: the open ones in memory or parked, and reading any of them.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Bound, Index, IndexMut};
use std::sync::Arc;

use smartgrid_datastore::{Result, Store, StoreError, table};
use smartgrid_proto::message::{Agreement, JobEnd};
use smartgrid_proto::{
    Attempt, AttemptId, Changes, FileEntry, Hash, HomeTag, JobId, Object, Plan, Signed, SiteId,
    SiteName, Size, StepId, TaskIndex, Time,
};

use super::checkpoints::Replaced;
use super::checks::CHECK;
use super::parking::ParkedJob;
use super::records::{self, Descriptions, Jobs, Log, OpenJobs, Results, Yields};
use super::{Check, OpenAttempt, OpenJob, QueueKey, Status};
use crate::context::Context;
use crate::{Effect, UserName};

/// Agreements, each with the name of its site.
pub type Agreements = Vec<(Signed<Agreement>, SiteName)>;

/// Sizes, each with its user unless it is the operator's.
type ResultSizes = Vec<(Option<UserName>, Size)>;

/// A job, and what has been changed of it.
type PlanVersion = (JobId, Option<Box<Changes>>);

table! {
    /// By the hash of the user's name, and the job's number.
    UserJobs: (Hash, u64) => (), in UserJobs;
}

/// The sets of jobs that can be listed without reading any other.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Among {
    /// All that this node has accepted, and still keeps.
    All,
    /// Those that have not ended.
    Open,
    /// Those that one user has submitted.
    User(UserName),
}

pub(super) fn list(store: &mut Store, job: &Status) {
    if let Some(user) = &job.user {
        store.put::<UserJobs>(&(user.name.hash(), job.id.number), &());
    }
}

pub(super) fn unlist(store: &mut Store, job: &Status, home: HomeTag) {
    if let Some(user) = job.user_at(home) {
        store.delete::<UserJobs>(&(user.hash(), job.id.number));
    }
}

/// The jobs that are at home or kept here. Outside the MaGate, they can only be read.
#[derive(Debug)]
pub struct Catalog {
    home: HomeTag,
    open: BTreeMap<JobId, Box<OpenJob>>,
    pub(crate) parked: BTreeMap<JobId, ParkedJob>,
    /// How each replicated job stands by what is final.
    published: BTreeMap<JobId, Status>,
    /// The jobs whose change has yet to be announced.
    pub(super) changed: BTreeSet<JobId>,
    pub(crate) replaced: Replaced,
    /// The ended job that was read last. Its tasks are asked for page by page.
    last_read: RefCell<Option<(PlanVersion, Arc<Plan>)>>,
}

impl Index<JobId> for Catalog {
    type Output = OpenJob;

    fn index(&self, id: JobId) -> &OpenJob {
        self.get(id).expect("the job is open")
    }
}

impl IndexMut<JobId> for Catalog {
    fn index_mut(&mut self, id: JobId) -> &mut OpenJob {
        self.get_mut(id).expect("the job is open")
    }
}

impl Catalog {
    pub(super) fn new(home: HomeTag) -> Self {
        let (open, parked, published, changed, replaced, last_read) = Default::default();
        Self { home, open, parked, published, changed, replaced, last_read }
    }

    /// Whether a job has not ended, and is in memory or parked.
    pub(crate) fn is_open(&self, id: JobId) -> bool {
        self.open.contains_key(&id) || self.parked.contains_key(&id)
    }

    /// The job, if it is open and not parked.
    pub(crate) fn get(&self, id: JobId) -> Option<&OpenJob> {
        self.open.get(&id).map(Box::as_ref)
    }

    pub(super) fn get_mut(&mut self, id: JobId) -> Option<&mut OpenJob> {
        self.open.get_mut(&id).map(Box::as_mut)
    }

    pub(crate) fn open_jobs(&self) -> impl Iterator<Item = &OpenJob> {
        self.open.values().map(Box::as_ref)
    }

    /// The attempt, if its result would count.
    pub(crate) fn attempt(&self, id: AttemptId) -> Option<OpenAttempt> {
        self.get(id.job)?.attempt(id.attempt)
    }

    /// Whether a site has the attempt, and its result would count.
    pub(crate) fn is_open_at(&self, site: SiteId, id: AttemptId) -> bool {
        self.attempt(id).is_some_and(|open| open.site == site)
    }

    pub(super) fn insert(&mut self, job: OpenJob) {
        self.open.insert(job.status.id, job.into());
    }

    pub(super) fn remove(&mut self, id: JobId) -> Option<Box<OpenJob>> {
        self.open.remove(&id)
    }

    /// Call this when a job's description may have left the store.
    pub(super) fn clear_cache(&mut self) {
        self.last_read.take();
    }

    /// Takes how a replicated job stands by what is final, and returns its end if that is new.
    pub(super) fn publish(&mut self, status: Status) -> Option<JobEnd> {
        let (pass, end) = (status.pass, status.job_end());
        let was =
            self.published.insert(status.id, status).and_then(|it| Some((it.pass, it.job_end()?)));
        end.filter(|&end| was != Some((pass, end)))
    }

    /// How a replicated job stands by what is final.
    pub(crate) fn published(&self, job: JobId) -> Option<&Status> {
        self.published.get(&job)
    }

    pub(crate) fn unpublish(&mut self, job: JobId) {
        self.published.remove(&job);
    }

    /// Wakes those who wait for a job that has changed.
    pub(crate) fn announce_changes(&mut self, cx: &mut Context) {
        while let Some(job) = self.changed.pop_first() {
            if !self.published.contains_key(&job) {
                cx.emit(Effect::Changed { job, ended: !self.is_open(job) });
            }
        }
    }

    /// Reads a job, and replays its log.
    pub(super) fn load(&self, store: &Store, id: JobId, opened: Time) -> Result<OpenJob> {
        let (row, plan) = (store.get::<Jobs>(&id)?.zip(self.plan(store, id)?))
            .ok_or_else(|| StoreError::Damaged(format!("job {id} has lost its description")))?;
        let damaged = || StoreError::Damaged(format!("the log of job {id} cannot be replayed"));
        let mut job = OpenJob::new(row, plan, opened);
        loop {
            let rows = store.scan::<Log>((id, job.log_length)..=(id, u64::MAX), 1024)?;
            if rows.is_empty() {
                return Ok(job);
            }
            for ((_, position), entries) in rows {
                if position != job.log_length || entries.is_empty() {
                    return Err(damaged());
                }
                for entry in &entries {
                    job.can_apply(entry).then(|| job.apply(entry)).ok_or_else(damaged)?;
                }
            }
        }
    }

    /// Whether a site may be offered a queue: its check there neither runs nor has failed.
    pub(crate) fn admits(&self, key: &QueueKey, site: SiteId) -> bool {
        let check = key.checked.and_then(|id| self.get(id)?.checks.get(&site));
        check.is_none_or(|check| *check == Check::Passed)
    }

    /// The newest `limit` jobs of a set with a number below `before`, oldest first.
    pub fn statuses(
        &self,
        store: &Store,
        among: &Among,
        before: u64,
        limit: usize,
    ) -> Result<Vec<Status>> {
        let id = |number: u64| JobId { home: self.home, number };
        let ids = match among {
            Among::All => {
                let rows = store.scan_back::<Jobs>(id(0)..id(before), limit)?.into_iter();
                let open = |id| self.get(id).map(OpenJob::current_status);
                let current = |id| self.published.get(&id).cloned().or_else(|| open(id));
                return Ok(rows
                    .map(|(id, it)| current(id).unwrap_or_else(|| self.with_tally(it.status)))
                    .collect());
            }
            Among::Open => {
                let rows = store.scan_back::<OpenJobs>(id(0)..id(before), limit)?;
                Vec::from_iter(rows.into_iter().map(|(id, ())| id))
            }
            Among::User(user) => {
                let user = user.hash();
                let rows = store.scan_back::<UserJobs>((user, 0)..(user, before), limit)?;
                Vec::from_iter(rows.into_iter().map(|((_, number), ())| id(number)))
            }
        };
        ids.into_iter().filter_map(|id| self.status(store, id).transpose()).collect()
    }

    /// How a job stands, if it is known here. Of a replicated one, it tells what is final.
    pub fn status(&self, store: &Store, id: JobId) -> Result<Option<Status>> {
        match self.published.get(&id) {
            Some(status) => Ok(Some(status.clone())),
            None => self.tentative_status(store, id),
        }
    }

    /// How a job stands by its rows here, which for a replicated one may not be final. As with its
    /// tasks, see [`MaGate::read_barrier`](crate::MaGate::read_barrier).
    pub fn tentative_status(&self, store: &Store, id: JobId) -> Result<Option<Status>> {
        if let Some(job) = self.get(id) {
            return Ok(Some(job.current_status()));
        }
        // The row of an open job is only where its log begins.
        let status = store.get::<Jobs>(&id)?.map(|row| self.with_tally(row.status));
        Ok(status
            .map(|it| self.published.get(&id).filter(|_| !it.has_ended()).cloned().unwrap_or(it)))
    }

    /// The row of a parked job does not count its tasks.
    fn with_tally(&self, mut status: Status) -> Status {
        if let Some(parked) = self.parked.get(&status.id) {
            status.tally.total = parked.tasks;
        }
        status
    }

    /// The size of the logs and outputs in one page of all jobs' results, by the user at this home
    /// whose they are; and the last of the page, if more may follow.
    pub fn result_sizes(
        store: &Store,
        home: HomeTag,
        after: Option<(JobId, TaskIndex)>,
    ) -> Result<(ResultSizes, Option<(JobId, TaskIndex)>)> {
        const PAGE: usize = 1024;
        let from = after.map_or(Bound::Unbounded, Bound::Excluded);
        let (page, mut sizes) =
            (store.scan::<Results>((from, Bound::Unbounded), PAGE)?, Vec::new());
        for rows in page.chunk_by(|(one, _), (other, _)| one.0 == other.0) {
            let ((job, _), _) = rows[0];
            let outcomes = rows.iter().filter_map(|(_, result)| result.outcome.as_ref());
            let size = Size(outcomes.map(|it| it.size().0).fold(0, u64::saturating_add));
            let row = store.get::<Jobs>(&job)?.filter(|_| job.home == home);
            sizes.extend(row.map(|it| (it.status.user_at(home).cloned(), size)));
        }
        Ok((sizes, page.get(PAGE - 1).map(|(key, _)| *key)))
    }

    /// What a job runs.
    pub fn plan(&self, store: &Store, id: JobId) -> Result<Option<Arc<Plan>>> {
        if let Some(job) = self.get(id) {
            return Ok(Some(Arc::clone(&job.plan)));
        }
        let version = (id, store.get::<Jobs>(&id)?.and_then(|it| it.status.changes));
        let mut last_read = self.last_read.borrow_mut();
        if last_read.as_ref().is_none_or(|(last, _)| *last != version) {
            let mut job = store.get::<Descriptions>(&id)?;
            job.iter_mut().zip(&version.1).for_each(|(job, changes)| changes.apply(job));
            let damaged = |error| StoreError::Damaged(format!("in job {id}, {error}"));
            let plan = job.map(Plan::resume).transpose().map_err(damaged)?;
            *last_read = plan.map(|plan| (version, Arc::new(plan)));
        }
        Ok(last_read.as_ref().map(|(_, plan)| Arc::clone(plan)))
    }

    /// The agreements in one page of a job's log, and where the next page begins.
    pub fn agreements(store: &Store, id: JobId, from: u64) -> Result<(Agreements, Option<u64>)> {
        const PAGE: usize = 512;
        let page = store.scan::<Log>((id, from)..=(id, u64::MAX), PAGE)?;
        let next = page.get(PAGE - 1).map(|((_, position), _)| position + 1);
        let agreed = page.into_iter().flat_map(|(_, row)| row).filter_map(|entry| match entry {
            records::LogEntry::Agreed { agreement, name } => Some((agreement, name)),
            _ => None,
        });
        Ok((agreed.collect(), next))
    }

    /// The sites that have been granted any of a job's tasks.
    pub(crate) fn sites_of(store: &Store, id: JobId) -> Result<BTreeMap<SiteId, SiteName>> {
        let (mut sites, mut next) = (BTreeMap::new(), Some(0));
        while let Some(from) = next {
            let page;
            (page, next) = Self::agreements(store, id, from)?;
            sites.extend(page.into_iter().map(|(agreement, name)| (agreement.site, name)));
        }
        Ok(sites)
    }

    /// What one of a job's outermost skeletons has yielded.
    pub fn yielded(store: &Store, id: JobId, step: StepId) -> Result<Vec<FileEntry>> {
        Ok(store.get::<Yields>(&(id, step as u64))?.unwrap_or_default())
    }

    /// Whether this is an input of an attempt that this site holds.
    pub(crate) fn is_input_for(
        &self,
        store: &Store,
        site: SiteId,
        id: JobId,
        object: Object,
    ) -> bool {
        let Some(job) = self.get(id) else { return false };
        let mut held = job.attempts().filter(|(_, open)| open.site == site);
        held.any(|(Attempt { task, .. }, _)| match (job.site_check(), &job.flow) {
            (Some(check), _) if task == CHECK => check.objects().any(|it| it == object),
            (_, flow) => {
                flow.as_ref().is_some_and(|flow| flow.is_input(task, object))
                    || job.resume(store, task).is_some_and(|it| Object::Tree(it.files) == object)
            }
        })
    }
}
