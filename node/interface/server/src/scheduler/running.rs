//! The tasks that run at this site, for any home.

use smartgrid_api::RunningView;
use smartgrid_datastore::Store;
use smartgrid_datastore::meet::Sites;
use smartgrid_magate::{Evicted, MaGate, RunningAttempt};
use smartgrid_proto::{AttemptId, JobId, SiteId, Timestamp};

use super::Scheduler;
use crate::Result;

/// What a home may do with its tasks here, besides reading.
pub(crate) struct InspectionAccess {
    pub(crate) exec: bool,
    pub(crate) forward: bool,
}

impl Scheduler {
    /// The oldest first, and without their usage.
    pub(crate) async fn running(&self) -> Result<Vec<(AttemptId, RunningView)>> {
        self.ask(|magate, store, now| {
            magate
                .running(store, now)
                .into_iter()
                .rev()
                .map(|it| (it.id, view(magate, store, it)))
                .collect()
        })
        .await
    }

    /// Returns the guests' tasks that this concerns, as they were.
    pub(crate) async fn evict(
        &self,
        whom: (Option<JobId>, Option<Timestamp>),
        by_force: bool,
    ) -> Result<Vec<RunningView>> {
        self.ask(move |magate, store, now| {
            let concerned = magate.evict(store, now, whom, by_force);
            concerned.into_iter().map(|it| view(magate, store, it)).collect()
        })
        .await
    }

    pub(crate) async fn undo_eviction(&self, job: Option<JobId>) -> Result<()> {
        self.ask(move |magate, store, now| magate.undo_eviction(store, now, job)).await
    }

    pub(crate) async fn evicted(&self) -> Result<Evicted> {
        self.ask(|magate, _, _| magate.evicted().clone()).await
    }

    /// Nothing, unless this site holds tasks of the job for that home.
    pub(crate) async fn inspection_access(
        &self,
        home: SiteId,
        job: JobId,
    ) -> Result<Option<InspectionAccess>> {
        self.ask(move |magate, _, _| {
            let policy = magate.policy();
            let access =
                InspectionAccess { exec: policy.allows_exec, forward: policy.allows_forward };
            magate.holds_for(home, job).then_some(access)
        })
        .await
    }
}

fn view(magate: &MaGate, store: &Store, attempt: RunningAttempt) -> RunningView {
    let RunningAttempt { id, home, user, is_guest, may_restart, is_leaving, slot, age } = attempt;
    let status = magate.jobs().tentative_status(store, id.job).ok().flatten();
    let name = status.and_then(|job| Some(job.user_at(magate.id().tag())?.to_string()));
    let site = store.row::<Sites>(&home).map(|site| site.advert.name().to_string());
    RunningView {
        job: id.job,
        task: id.attempt.task,
        home: site.unwrap_or_else(|| home.tag().to_string()),
        home_id: home,
        user: name.or(user.map(|key| SiteId(key).tag().to_string())),
        guest: is_guest,
        at_most_once: !may_restart,
        leaving: is_leaving,
        cores: slot.cores,
        gpus: slot.gpus,
        wall_s: age.as_secs_f64(),
        cpu_s: None,
        cpu_percent: None,
        memory_bytes: None,
        disk_bytes: None,
    }
}
