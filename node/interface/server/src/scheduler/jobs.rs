//! Submitting, reading and changing jobs.

use std::sync::Arc;

use smartgrid_api::{Code, Submitted};
use smartgrid_datastore::Store;
use smartgrid_datastore::meet::Site;
use smartgrid_magate::{
    Agreements, Among, Catalog, Choice, Custody, Explanation, MaGate, NotRetried, Refused,
    Residence, Status, Submission, has_uploaded,
};
use smartgrid_proto::{Changes, Job, JobId, Plan, UserName};

use super::Scheduler;
use crate::http::error::{no_such_job, not_at_home, not_uploaded};
use crate::jobs::explain;
use crate::jobs::submit::inputs;
use crate::{ApiError, Result};

/// What this node has of a job.
pub(crate) struct LocalCopy {
    pub(crate) status: Option<Status>,
    pub(crate) custody: Option<Custody>,
    pub(crate) is_here: bool,
}

impl Scheduler {
    /// Hands a job to [`MaGate::submit`], and returns once it is on disk, at two nodes if it is
    /// replicated. It warns of steps that no known site can run.
    pub(crate) async fn submit(
        &self,
        submission: Submission,
        reserved: Option<JobId>,
        is_disk_full: bool,
    ) -> Result<Submitted> {
        let accepted = self.try_ask(move |magate, store, now| {
            if let Some(user) = &submission.user {
                check_rights(magate, store, &user.name, submission.plan.job())?;
            }
            magate.set_disk_full(store, now, is_disk_full)?;
            let id = magate.submit_as(store, now, reserved, submission)?;
            let is_replicated = magate.custody(store, id).is_some();
            Ok((Submitted { id, warnings: warnings(magate, store, id)? }, is_replicated))
        });
        let (submitted, is_replicated) = accepted.await?;
        if is_replicated {
            self.until_replicated(submitted.id).await?;
        }
        Ok(submitted)
    }

    /// The newest `limit` jobs whose number is less than `below`, oldest first.
    pub(crate) async fn jobs(&self, among: Among, below: u64, limit: usize) -> Result<Vec<Status>> {
        self.try_ask(move |magate, store, _| {
            Ok(magate.jobs().statuses(store, &among, below, limit)?)
        })
        .await
    }

    pub(crate) async fn local_copy(&self, job: JobId) -> Result<LocalCopy> {
        self.try_ask(move |magate, store, _| {
            let is_here = magate.residence(store, job) == Residence::Here;
            Ok(LocalCopy {
                status: magate.jobs().status(store, job)?,
                custody: magate.custody(store, job),
                is_here,
            })
        })
        .await
    }

    /// How a job stands. It does not check who asks.
    pub(crate) async fn status(&self, job: JobId) -> Result<Status> {
        let status = self.ask(move |magate, store, _| magate.jobs().status(store, job)).await??;
        // This node may have been dismissed as its keeper.
        status.ok_or_else(|| {
            if job.home == self.site.tag() { no_such_job(job) } else { not_at_home(job) }
        })
    }

    /// How each of these jobs stands, if it is here.
    pub(crate) async fn statuses(&self, jobs: Vec<JobId>) -> Result<Vec<Option<Status>>> {
        self.try_ask(|magate, store, _| {
            jobs.into_iter().map(|job| Ok(magate.jobs().status(store, job)?)).collect()
        })
        .await
    }

    pub(crate) async fn plan(&self, job: JobId) -> Result<Arc<Plan>> {
        let plan = self.ask(move |magate, store, _| magate.jobs().plan(store, job)).await??;
        plan.ok_or_else(|| {
            ApiError::new(Code::Internal, format!("job {job} has lost its description"))
        })
    }

    /// Why a job's tasks wait, and how the sites compare for them.
    pub(crate) async fn explain(&self, job: JobId) -> Result<(Explanation, Vec<Choice>)> {
        self.try_ask(move |magate, store, now| {
            magate.load(store, now, job);
            Ok((magate.explain(store, now, job), magate.choices(store, now, job)?))
        })
        .await
    }

    /// A page of a job's agreements, and where the next begins.
    pub(crate) async fn agreements(
        &self,
        job: JobId,
        from: u64,
    ) -> Result<(Agreements, Option<u64>)> {
        Ok(self.ask(move |_, store, _| Catalog::agreements(store, job, from)).await??)
    }

    pub(crate) async fn cancel(&self, job: JobId) -> Result<()> {
        self.decide(job, move |magate, store, now| magate.cancel(store, now, job)).await
    }

    pub(crate) async fn retry(
        &self,
        job: JobId,
        changes: Changes,
    ) -> Result<Result<(), NotRetried>> {
        self.decide(job, move |magate, store, now| magate.retry(store, now, job, changes)).await
    }

    pub(crate) async fn hold(&self, job: JobId, holds: bool) -> Result<()> {
        Ok(self
            .decide(job, move |magate, store, now| magate.hold(store, now, job, holds))
            .await??)
    }

    pub(crate) async fn update(&self, job: JobId, changes: Changes) -> Result<()> {
        Ok(self
            .decide(job, move |magate, store, now| magate.update(store, now, job, changes))
            .await??)
    }

    /// Those of a job's steps that no known site can run.
    pub(crate) async fn warnings(&self, job: JobId) -> Result<Vec<String>> {
        self.try_ask(move |magate, store, _| warnings(magate, store, job)).await
    }
}

fn warnings(magate: &MaGate, store: &Store, job: JobId) -> Result<Vec<String>> {
    let plan = magate.jobs().plan(store, job)?;
    Ok(plan.map(|plan| explain::warnings(&plan, &Site::all(store))).unwrap_or_default())
}

/// A user's job names only their own files and jobs. Those of others are as good as absent.
pub(super) fn check_rights(
    magate: &MaGate,
    store: &Store,
    user: &UserName,
    job: &Job,
) -> Result<()> {
    for (blob, path) in inputs(job) {
        if !has_uploaded(store, user, blob.hash)? {
            return Err(not_uploaded(path));
        }
    }
    for &other in &job.after {
        let status = magate.jobs().status(store, other)?;
        if status.is_none_or(|it| it.user_at(magate.id().tag()) != Some(user)) {
            return Err(Refused::NoSuchJob(other).into());
        }
    }
    Ok(())
}
