//! The routes that change a job, or delete it.

use std::time::Duration;

use axum::Json;
use smartgrid_api::{Deleted, JobView, Receipt, Submitted};
use smartgrid_magate::NotRetried;
use smartgrid_proto::{Changes, Right};

use super::view::job_view;
use crate::http::error::not_at_home;
use crate::http::{JsonArg, NodeState, OptionalJson, RequestedJob};
use crate::{ApiError, Node, Result, files};

/// A `run` is over by then, so that its last requests do not wait for the commit of its receipt.
const RECEIPT_DELAY: Duration = Duration::from_millis(250);

/// How a job stands once it has been changed.
async fn changed(node: &Node, requested: &RequestedJob) -> Result<Json<JobView>> {
    let status = node.scheduler.status(requested.id()).await?;
    Ok(Json(job_view(&status, requested.custody.as_ref(), true)))
}

pub(crate) async fn cancel(node: NodeState, requested: RequestedJob) -> Result<Json<JobView>> {
    requested.require(Right::Cancel)?;
    node.scheduler.cancel(requested.id()).await?;
    changed(&node, &requested).await
}

pub(crate) async fn hold(node: NodeState, requested: RequestedJob) -> Result<Json<JobView>> {
    requested.require(Right::Update)?;
    node.scheduler.hold(requested.id(), true).await?;
    changed(&node, &requested).await
}

pub(crate) async fn release(node: NodeState, requested: RequestedJob) -> Result<Json<JobView>> {
    requested.require(Right::Update)?;
    node.scheduler.hold(requested.id(), false).await?;
    changed(&node, &requested).await
}

pub(crate) async fn update(
    node: NodeState,
    requested: RequestedJob,
    changes: JsonArg<Changes>,
) -> Result<Json<Submitted>> {
    requested.require(Right::Update)?;
    let id = requested.id();
    node.scheduler.update(id, changes?.0).await?;
    Ok(Json(Submitted { id, warnings: node.scheduler.warnings(id).await? }))
}

pub(crate) async fn retry(
    node: NodeState,
    requested: RequestedJob,
    OptionalJson(changes): OptionalJson<Changes>,
) -> Result<Json<Submitted>> {
    requested.require(Right::Retry)?;
    let (id, is_changed) = (requested.id(), changes != Changes::default());
    let mut warnings = match node.scheduler.retry(id, changes).await? {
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
    if is_changed {
        warnings.extend(node.scheduler.warnings(id).await?);
    }
    Ok(Json(Submitted { id, warnings }))
}

/// A job has been fetched once its outputs are stored or, if it has none, its logs.
pub(crate) async fn receipt(
    node: NodeState,
    requested: RequestedJob,
    receipt: JsonArg<Receipt>,
) -> Result<Json<JobView>> {
    requested.require(Right::Read)?;
    let (Json(Receipt { outputs, logs }), id) = (receipt?, requested.id());
    let has_outputs = files::has_outputs(&*node.scheduler.plan(id).await?);
    if outputs && (logs || has_outputs) {
        node.scheduler.note_fetch(id).await?;
    } else if logs && !has_outputs {
        tokio::spawn(async move {
            tokio::time::sleep(RECEIPT_DELAY).await;
            node.scheduler.note_fetch(id).await
        });
    }
    Ok(Json(requested.view(&requested.status)))
}

pub(crate) async fn delete(node: NodeState, requested: RequestedJob) -> Result<Json<Deleted>> {
    requested.require(Right::Delete)?;
    let id = requested.id();
    Ok(Json(Deleted { id, unconfirmed: node.scheduler.delete(id).await? }))
}
