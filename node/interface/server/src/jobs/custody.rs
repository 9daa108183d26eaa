//! Replicated jobs: telling only what is final, listing the copies here, and passing jobs on.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::Query;
use axum::extract::State;
use axum::extract::rejection::JsonRejection;
use axum::extract::rejection::QueryRejection;
use schemars::JsonSchema;
use serde::Deserialize;
use smartgrid_api::Code;
use smartgrid_api::HandoverRequest;
use smartgrid_api::HandoverState;
use smartgrid_api::HandoverView;
use smartgrid_api::JobView;
use smartgrid_api::MAX_WAIT;
use smartgrid_datastore::Store;
use smartgrid_magate::Custody;
use smartgrid_magate::Finality;
use smartgrid_magate::MaGate;
use smartgrid_magate::ReadBarrier;
use smartgrid_magate::Refused;
use smartgrid_magate::Residence;
use smartgrid_proto::JobId;
use smartgrid_proto::Time;
use tokio::time::Instant;
use tokio::time::sleep;
use tokio::time::timeout;

use super::view::custody_view;
use super::view::job_view_with_custody;
use crate::Node;
use crate::http::error::ApiError;
use crate::http::page_size;

/// How often a state is checked whose changes are not announced.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// How long a change waits while no keeper is able to store it.
const KEEPER_TIMEOUT: Duration = Duration::from_secs(15);
/// How long a read waits for this node's copy of a job to catch up with its log.
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(5);

/// Also how a node tells another to ask elsewhere.
pub(crate) fn not_at_home(job: JobId) -> ApiError {
    ApiError::new(Code::HomeUnreachable, format!("job {job} is changing its home"))
}

pub(crate) fn abandoned(job: JobId) -> ApiError {
    ApiError::new(Code::NotFound, format!("the other nodes that held job {job} have dropped it"))
        .hint("it was most likely pruned while this node was away; this node shows it as it last knew it")
}

/// What is wrong with the keepers, if there are some and none is in order.
fn keeper_troubles(custody: &Custody) -> Option<String> {
    let keepers = custody.members.iter().filter(|it| !it.is_home);
    let troubles = keepers.map(|it| Some(format!("{} {}", it.name, it.trouble.as_ref()?)));
    troubles.collect::<Option<Vec<_>>>().filter(|all| !all.is_empty()).map(|all| all.join(", and "))
}

impl Node {
    /// Reads something of a job, and returns once what was read can never change.
    pub(crate) async fn read<T: Send + 'static>(
        &self,
        job: JobId,
        read: impl FnOnce(&MaGate, &Store, Time) -> T + Clone + Send + 'static,
    ) -> Result<T, ApiError> {
        let mut deadline = None;
        loop {
            if let Some(value) = self.read_once(job, read.clone()).await? {
                return Ok(value);
            } else if *deadline.get_or_insert_with(|| Instant::now() + CATCH_UP_TIMEOUT)
                < Instant::now()
            {
                return Err(not_at_home(job));
            }
            sleep(POLL_INTERVAL).await;
        }
    }

    /// Likewise, but gives nothing if the job's rows here are behind, or if what was read is then
    /// undone.
    pub(crate) async fn read_once<T: Send + 'static>(
        &self,
        job: JobId,
        read: impl FnOnce(&MaGate, &Store, Time) -> T + Send + 'static,
    ) -> Result<Option<T>, ApiError> {
        let asked = self.handle.ask(move |magate, store, now| {
            let pledge = magate.read_barrier(store, job)?;
            Some((read(magate, store, now), pledge, magate.finality(pledge)))
        });
        let Some((value, pledge, finality)) = asked.await? else { return Ok(None) };
        Ok((finality == Finality::Final || self.await_finality(job, pledge).await?)
            .then_some(value))
    }

    /// Changes a job of this home, and returns once that can no longer be undone.
    pub(crate) async fn decide<T: Send + 'static>(
        &self,
        job: JobId,
        decide: impl FnOnce(&mut MaGate, &mut Store, Time) -> T + Send + 'static,
    ) -> Result<T, ApiError> {
        let asked = self.handle.ask(move |magate, store, now| {
            let is_here = magate.residence(store, job) == Residence::Here;
            let value = is_here.then(|| decide(magate, store, now))?;
            magate.read_barrier(store, job).map(|pledge| (value, pledge, magate.finality(pledge)))
        });
        let (value, pledge, finality) = asked.await?.ok_or_else(|| not_at_home(job))?;
        if finality == Finality::Final || self.await_finality(job, pledge).await? {
            return Ok(value);
        }
        let message = format!(
            "job {job} changed its home, or lost its keepers, before they had heard of that"
        );
        Err(ApiError::new(Code::Unavailable, message)
            .hint("it may still take effect; look with `smartgrid status`"))
    }

    /// Waits until two nodes hold a job that has just been submitted as a replicated one.
    pub(crate) async fn until_held(&self, job: JobId) -> Result<(), ApiError> {
        let mut changes = self.handle.changes(job);
        let deadline = Instant::now() + KEEPER_TIMEOUT;
        loop {
            let asked = self.handle.ask(move |magate, store, _| {
                (magate.custody(store, job), magate.keepers_refusal(job))
            });
            let custody = match asked.await? {
                (None, refusal) => {
                    return refusal.map_or(Ok(()), |it| Err(Refused::from(it).into()));
                }
                (Some(custody), _) if custody.is_held => return Ok(()),
                (Some(custody), _) => custody,
            };
            let others = custody.members.iter().filter(|it| it.site != self.id());
            let others = Custody { members: others.cloned().collect(), ..custody };
            if let Some(troubles) = keeper_troubles(&others).filter(|_| Instant::now() >= deadline)
            {
                let message = format!("no keeper holds job {job} yet: {troubles}");
                return Err(ApiError::new(Code::Unavailable, message)
                    .hint("it starts when one of them is back in order"));
            }
            timeout(POLL_INTERVAL, changes.next()).await.ok();
        }
    }

    /// Waits until what was read is final (true), or can no longer become so here (false). Copying
    /// files to a keeper has no time limit.
    async fn await_finality(&self, job: JobId, pledge: ReadBarrier) -> Result<bool, ApiError> {
        let mut changes = self.handle.changes(job);
        let deadline = Instant::now() + KEEPER_TIMEOUT;
        loop {
            let asked = self.handle.ask(move |magate, store, _| {
                let finality = magate.finality(pledge);
                let custody = (finality == Finality::Pending).then(|| magate.custody(store, job));
                (finality, custody.flatten().as_ref().and_then(keeper_troubles))
            });
            match asked.await? {
                (Finality::Pending, Some(troubles)) if Instant::now() >= deadline => {
                    let message = format!("job {job} waits for its keepers: {troubles}");
                    return Err(ApiError::new(Code::Unavailable, message)
                        .hint("all that was asked of it takes effect when one is back in order"));
                }
                (Finality::Pending, _) => drop(timeout(POLL_INTERVAL, changes.next()).await),
                (finality, _) => return Ok(finality == Finality::Final),
            }
        }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct KeptOptions {
    /// Only jobs whose id sorts after this one's.
    after: Option<JobId>,
    /// The most jobs in the answer, up to 1,000.
    limit: Option<usize>,
}

pub(crate) async fn kept(
    State(node): State<Arc<Node>>,
    options: Result<Query<KeptOptions>, QueryRejection>,
) -> Result<Json<Vec<JobView>>, ApiError> {
    let Query(KeptOptions { after, limit }) = options?;
    let asked = node.handle.ask(move |magate, store, _| {
        let view = |it| job_view_with_custody(&it, magate.custody(store, it.id).as_ref(), true);
        magate
            .kept_jobs(store, after, page_size(limit))
            .map(|all| all.into_iter().map(view).collect())
    });
    Ok(Json(asked.await??))
}

/// Answers once no job is still passing, or after as long as any request waits.
pub(crate) async fn hand_over(
    State(node): State<Arc<Node>>,
    request: Result<Json<HandoverRequest>, JsonRejection>,
) -> Result<Json<Vec<HandoverView>>, ApiError> {
    let (Json(HandoverRequest { jobs }), deadline) =
        (request?, Instant::now() + MAX_WAIT.duration());
    let jobs = match jobs {
        Some(jobs) => jobs,
        None => node.handle.ask(|magate, _, _| magate.jobs_at_home()).await?,
    };
    let mut views = Vec::new();
    // A few at a time, as each may have many rows to copy.
    for some in jobs.chunks(16).map(<[_]>::to_vec) {
        let begun = node.handle.ask(|magate, store, now| {
            Vec::from_iter(some.into_iter().map(|job| begin(magate, store, now, job)))
        });
        views.extend(begun.await?);
    }
    while views.iter().any(|it| it.state == HandoverState::Passing) && Instant::now() < deadline {
        sleep(POLL_INTERVAL / 4).await;
        let looked = node.handle.ask(|magate, store, _| {
            let look = |it: HandoverView| match it.state {
                HandoverState::Passing => progress(magate, store, it.id),
                _ => it,
            };
            views.into_iter().map(look).collect()
        });
        views = looked.await?;
    }
    Ok(Json(views))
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
    if !magate.status(store, job).is_ok_and(|status| status.is_some()) {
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
