//! Where jobs are at home, and passing them on.

use smartgrid_api::{HandoverState, HandoverView, JobView};
use smartgrid_datastore::Store;
use smartgrid_datastore::meet::{Liveness, Site, Sites};
use smartgrid_magate::{Custody, MaGate, Residence};
use smartgrid_proto::{JobId, Time};

use super::Scheduler;
use super::finality::keeper_troubles;
use crate::Result;
use crate::jobs::view::{custody_view, job_view};

/// What this node knows of where a job is.
pub(crate) struct JobLocation {
    pub(crate) is_here: bool,
    pub(crate) home: Option<Site>,
    pub(crate) copy: Option<Custody>,
    /// Whether any node is known to keep jobs of its origin.
    pub(crate) may_move: bool,
}

impl Scheduler {
    /// Also starts a search for the home, unless that seems to be up and has not been tried.
    pub(crate) async fn locate(&self, job: JobId, is_in_doubt: bool) -> Result<JobLocation> {
        self.ask(move |magate, store, now| {
            let (residence, copy) = (magate.residence(store, job), magate.custody(store, job));
            let home = match residence {
                Residence::At(home) => store.row::<Sites>(&home).cloned(),
                _ => None,
            };
            if is_in_doubt || home.as_ref().is_none_or(|home| home.liveness == Liveness::Down) {
                magate.look_up(store, now, job);
            }
            let keeps = |(_, it): (_, &Site)| it.advert.capacity.keeps_for.contains(&job.home);
            let may_move = copy.is_some() || store.rows::<Sites>().any(keeps);
            JobLocation { is_here: residence == Residence::Here, home, copy, may_move }
        })
        .await
    }

    pub(crate) async fn is_home_of(&self, job: JobId) -> Result<bool> {
        self.ask(move |magate, store, _| magate.residence(store, job) == Residence::Here).await
    }

    /// A page of the replicated jobs that this node has a copy of.
    pub(crate) async fn kept_jobs(
        &self,
        after: Option<JobId>,
        limit: usize,
    ) -> Result<Vec<JobView>> {
        self.try_ask(move |magate, store, _| {
            let view = |it| job_view(&it, magate.custody(store, it.id).as_ref(), true);
            Ok(magate.kept_jobs(store, after, limit)?.into_iter().map(view).collect())
        })
        .await
    }

    /// The jobs at home here that are open or replicated.
    pub(crate) async fn jobs_at_home(&self) -> Result<Vec<JobId>> {
        self.ask(|magate, _, _| magate.jobs_at_home()).await
    }

    pub(crate) async fn begin_handovers(&self, jobs: Vec<JobId>) -> Result<Vec<HandoverView>> {
        self.ask(|magate, store, now| {
            jobs.into_iter().map(|job| begin(magate, store, now, job)).collect()
        })
        .await
    }

    /// Looks again at the jobs that were still passing.
    pub(crate) async fn update_handovers(
        &self,
        views: Vec<HandoverView>,
    ) -> Result<Vec<HandoverView>> {
        self.ask(|magate, store, _| {
            let update = |it: HandoverView| match it.state {
                HandoverState::Passing => progress(magate, store, it.id),
                _ => it,
            };
            views.into_iter().map(update).collect()
        })
        .await
    }
}

fn stays(id: JobId, reason: impl ToString) -> HandoverView {
    HandoverView {
        id,
        state: HandoverState::Stays,
        reason: Some(reason.to_string()),
        custody: None,
    }
}

fn begin(magate: &mut MaGate, store: &mut Store, now: Time, job: JobId) -> HandoverView {
    if !magate.jobs().status(store, job).is_ok_and(|status| status.is_some()) {
        return stays(job, "this node does not hold it");
    }
    match magate.hand_over(store, now, job) {
        Ok(()) => progress(magate, store, job),
        Err(refused) => stays(job, refused),
    }
}

fn progress(magate: &MaGate, store: &Store, id: JobId) -> HandoverView {
    let Some(mut custody) = magate.custody(store, id) else {
        return magate.keepers_refusal(id).map_or(stays(id, "it is gone"), |why| stays(id, why));
    };
    let is_here = magate.residence(store, id) == Residence::Here;
    let has_home = custody.members.iter().any(|it| it.is_home && it.trouble.is_none());
    let (view, me) = (Some(custody_view(&custody)), magate.id());
    custody.members.retain(|it| it.site != me);
    match keeper_troubles(&custody) {
        Some(troubles) if is_here || !has_home => {
            HandoverView { custody: view, ..stays(id, troubles) }
        }
        _ => {
            let is_passed = has_home && !is_here && custody.members.iter().any(|it| it.is_home);
            let state = if is_passed { HandoverState::Passed } else { HandoverState::Passing };
            HandoverView { id, state, reason: None, custody: view }
        }
    }
}
