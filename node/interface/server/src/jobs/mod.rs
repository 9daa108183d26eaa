//! The routes of jobs. Those here show and await one.

pub(crate) mod agreements;
pub(crate) mod control;
pub(crate) mod custody;
pub(crate) mod explain;
pub(crate) mod job_files;
pub(crate) mod list;
pub(crate) mod submit;
pub(crate) mod view;

use std::time::SystemTime;

use axum::Json;
use axum::extract::Query;
use schemars::JsonSchema;
use serde::Deserialize;
use smartgrid_api::{JobView, MAX_WAIT};
use smartgrid_proto::{Job, Right, Span, Timestamp};
use tokio::time::{Instant, timeout_at};

use crate::Result;
use crate::http::error::abandoned;
use crate::http::{NodeState, QueryArg, RequestedJob};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct StatusOptions {
    /// Answer once the job has ended or this time has passed, up to 30 s.
    wait: Option<Span>,
}

pub(crate) async fn status(
    node: NodeState,
    options: QueryArg<StatusOptions>,
    requested: RequestedJob,
) -> Result<Json<JobView>> {
    let Query(StatusOptions { wait }) = options?;
    let mut status = requested.status.clone();
    if let Some(wait) = wait.filter(|_| !status.has_ended()) {
        let deadline = Instant::now() + wait.min(MAX_WAIT).duration();
        let mut ending = node.scheduler.ending(status.id);
        status = node.scheduler.status(status.id).await?;
        while !status.has_ended() && Instant::now() < deadline {
            if requested.custody.as_ref().is_some_and(|it| it.is_abandoned) {
                return Err(abandoned(status.id));
            }
            timeout_at(deadline, ending.next()).await.ok();
            status = node.scheduler.status(status.id).await?;
        }
    }
    let mut view = requested.view(&status);
    if status.has_ended() {
        let left = node.scheduler.time_left(status).await?;
        view.expires = left.map(|it| (Timestamp::from(SystemTime::now()) + it.into()).to_string());
    }
    Ok(Json(view))
}

pub(crate) async fn description(node: NodeState, requested: RequestedJob) -> Result<Json<Job>> {
    requested.require(Right::Read)?;
    Ok(Json(node.scheduler.plan(requested.id()).await?.job().clone()))
}
