//! Holding a job, and changing its settings.
//!
//! A job's description never changes. Its status has what was changed, and its plan is both.

use std::sync::Arc;

use smartgrid_datastore::{Store, StoreError};
use smartgrid_proto::{Changes, JobId, Plan, Step, ValidationError};
use tracing::info;

use super::flow::Walk;
use super::quota::QuotaUse;
use super::records::Jobs;
use super::{Kernel, OpenJob, Refused, Status};
use crate::context::Context;

/// Changes a job's stored status, which is where the replay of its log begins.
pub(super) fn amend(
    store: &mut Store,
    id: JobId,
    change: impl FnOnce(&mut Status),
) -> Result<(), StoreError> {
    if let Some(mut row) = store.get::<Jobs>(&id)? {
        change(&mut row.status);
        store.put::<Jobs>(&id, &row);
    }
    Ok(())
}

impl OpenJob {
    /// Its plan with some changes, and all the changes that it then has had.
    fn changed(&self, changes: Changes) -> Result<(Plan, Box<Changes>), Refused> {
        let mut job = self.plan.job().clone();
        if changes.max_running.is_some() && !job.steps.iter().any(Step::sweeps_a_command) {
            let why = "`max_running` can be changed only for a sweep of a command, and it has none";
            return Err(Refused::Invalid(ValidationError::Shape(why).into()));
        }
        changes.apply(&mut job);
        let earlier = self.status.changes.clone().unwrap_or_default();
        Ok((Plan::new(job)?, changes.over(*earlier).into()))
    }

    /// Changes one that has no flow yet.
    pub(super) fn update(&mut self, changes: Changes) -> Result<(), Refused> {
        if changes != Changes::default() {
            let (plan, changes) = self.changed(changes)?;
            self.quota_use = QuotaUse::of_job(&plan, &self.status);
            (self.plan, self.status.changes) = (Arc::new(plan), Some(changes));
        }
        Ok(())
    }
}

impl Kernel {
    fn unended(&mut self, cx: &mut Context, id: JobId) -> Result<&mut OpenJob, Refused> {
        self.unpark(cx, id);
        self.jobs.get_mut(id).filter(|job| !job.status.cancelled).ok_or(Refused::Ended(id))
    }

    /// Grants no more of a job's tasks, or does so again. Those that sites have go on.
    pub(crate) fn hold(&mut self, cx: &mut Context, id: JobId, holds: bool) -> Result<(), Refused> {
        self.unended(cx, id)?.status.is_held = holds;
        amend(cx.store, id, |status| status.is_held = holds)?;
        info!(job = %id, "job {}", if holds { "held" } else { "released" });
        self.drive(cx, id, |_, _| Ok(()));
        Ok(())
    }

    /// Changes a job for the attempts that are granted from now on. It goes on as after a restart.
    pub(crate) fn update(
        &mut self,
        cx: &mut Context,
        id: JobId,
        changes: Changes,
    ) -> Result<(), Refused> {
        let job = self.unended(cx, id)?;
        let (plan, changes) = job.changed(changes)?;
        let (before, opened, is_paused) = (job.quota_use.clone(), job.opened, job.is_paused);
        let after = QuotaUse::of_job(&plan, &job.status);
        self.analyzer.quotas.check_in_place_of(&before, &after)?;

        amend(cx.store, id, |status| status.changes = Some(changes))?;
        let stats = self.jobs[id].stats.take();
        self.set_aside(id);
        let mut job = self.jobs.load(cx.store, id, opened)?;
        (job.stats, job.is_paused) = (stats, is_paused);
        info!(job = %id, "job updated");
        Ok(self.open(cx, job, Walk::Restart)?)
    }
}
