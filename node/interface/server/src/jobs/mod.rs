//! The routes of jobs. Those here show, await, cancel and retry one.

pub(crate) mod agreements;
pub(crate) mod custody;
pub(crate) mod explain;
pub(crate) mod job_files;
pub(crate) mod list;
pub(crate) mod submit;
pub(crate) mod view;

use axum::Json;
use axum::extract::Query;
use schemars::JsonSchema;
use serde::Deserialize;
use smartgrid_api::{JobView, MAX_WAIT, Submitted};
use smartgrid_magate::NotRetried;
use smartgrid_proto::{Right, Span};
use tokio::time::{Instant, timeout_at};

use self::view::job_view;
use crate::http::error::{abandoned, not_at_home};
use crate::http::{NodeState, QueryArg, RequestedJob};
use crate::{ApiError, Result};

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
    Ok(Json(requested.view(&status)))
}

pub(crate) async fn cancel(node: NodeState, requested: RequestedJob) -> Result<Json<JobView>> {
    requested.require(Right::Cancel)?;
    let job = requested.id();
    node.scheduler.cancel(job).await?;
    let status = node.scheduler.status(job).await?;
    Ok(Json(job_view(&status, requested.custody.as_ref(), true)))
}

pub(crate) async fn retry(node: NodeState, requested: RequestedJob) -> Result<Json<Submitted>> {
    requested.require(Right::Retry)?;
    let id = requested.id();
    let warnings = match node.scheduler.retry(id).await? {
        Ok(()) if requested.status.tally.lost > 0 => vec![
            "a lost task whose result has not come runs again, though it may still run or have finished at its site".into(),
        ],
        Ok(()) => Vec::new(),
        Err(NotRetried::Succeeded) => {
            vec![format!("job {id} has succeeded; there is nothing to retry")]
        }
        Err(NotRetried::Open) => {
            return Err(ApiError::invalid(format!("job {id} has not ended"))
                .hint("wait for it, or cancel it, and then retry"));
        }
        Err(NotRetried::Elsewhere) => return Err(not_at_home(id)),
        Err(NotRetried::Refused(refused)) => return Err(refused.into()),
    };
    Ok(Json(Submitted { id, warnings }))
}
