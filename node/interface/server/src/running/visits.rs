//! The routes by which a job's owner enters one of its running tasks.

use std::sync::Arc;

use axum::Json;
use axum::response::Response;
use smartgrid_api::{ExecRequest, ForwardRequest};
use smartgrid_proto::message::{Inspection, Visit};
use smartgrid_proto::{Right, TaskIndex};

use super::{Channel, running_at};
use crate::http::upgrade::Upgrade;
use crate::http::{JsonArg, NodeState, RequestedJob};
use crate::tasks::require_task;
use crate::{ApiError, Node, Result};

pub(crate) async fn exec(
    node: NodeState,
    requested: RequestedJob,
    upgrade: Upgrade,
    request: JsonArg<ExecRequest>,
) -> Result<Response> {
    let Json(ExecRequest { task, exec }) = request?;
    if exec.command.is_empty() {
        return Err(ApiError::invalid("the command is empty"));
    }
    Ok(upgrade.splice(enter(&node, &requested, task, Visit::Exec(exec)).await?))
}

pub(crate) async fn forward(
    node: NodeState,
    requested: RequestedJob,
    upgrade: Upgrade,
    request: JsonArg<ForwardRequest>,
) -> Result<Response> {
    let Json(ForwardRequest { task, port }) = request?;
    Ok(upgrade.splice(enter(&node, &requested, task, Visit::Port(port)).await?))
}

async fn enter(
    node: &Arc<Node>,
    requested: &RequestedJob,
    task: TaskIndex,
    visit: Visit,
) -> Result<Channel> {
    requested.require(Right::Enter)?;
    let job = requested.id();
    let report = require_task(node, job, task).await?;
    let refusal = |why: String| {
        ApiError::invalid(format!("task {task} of job {job} cannot be entered: {why}")).hint(
            "`smartgrid tasks` shows where each task runs; `logs` and `fetch` work at every site",
        )
    };
    let (attempt, site) =
        running_at(&report).ok_or_else(|| refusal(format!("its state is `{}`", report.state)))?;
    let (_, channel) =
        node.inspect((site, job), Inspection::Visit(attempt, visit)).await.map_err(refusal)?;
    Ok(channel)
}
