//! The route that gives a job's tasks with their metrics.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::Query;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use smartgrid_api::ResultView;
use smartgrid_formats::{MAX_METRICS, read_metrics};
use smartgrid_magate::TaskReport;
use smartgrid_proto::{JobId, Plan, Point, RelPath, Right, TaskIndex, TaskState};
use tokio::task::spawn_blocking;

use super::view::task_view;
use crate::http::{NodeState, QueryArg, RequestedJob, page_size};
use crate::{Node, Result};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ResultOptions {
    /// Only tasks with at least this index.
    from: Option<TaskIndex>,
    /// The most tasks in the answer, up to 1,000.
    limit: Option<usize>,
}

pub(crate) async fn list(
    node: NodeState,
    options: QueryArg<ResultOptions>,
    requested: RequestedJob,
) -> Result<Json<Vec<ResultView>>> {
    let (Query(ResultOptions { from, limit }), job) = (options?, requested.id());
    requested.require(Right::Read)?;
    let plan = node.scheduler.plan(job).await?;
    let tasks = node.scheduler.tasks(job, from.unwrap_or(TaskIndex(0)), page_size(limit)).await?;
    let views = move || tasks.iter().map(|task| result_view(&node, job, &plan, task)).collect();
    Ok(Json(spawn_blocking(views).await?))
}

/// It blocks.
pub(crate) fn result_view(node: &Node, job: JobId, plan: &Plan, task: &TaskReport) -> ResultView {
    let read = |path| metrics(node, job, task, &path).map_err(|why| format!("{path} {why}"));
    let read = metrics_path(plan, task).map_or(Ok(BTreeMap::new()), read);
    let metrics_problem = read.as_ref().err().cloned();
    ResultView { task: task_view(task, true), metrics: read.unwrap_or_default(), metrics_problem }
}

fn metrics_path(plan: &Plan, task: &TaskReport) -> Option<RelPath> {
    let path = plan.step(plan.id(&task.step)).action()?.metrics.as_ref()?;
    let number = task.number.unwrap_or(task.inherited_number);
    let point = Point { number, values: task.values.clone(), ..Point::default() };
    point.fill(path.as_str()).ok()?.parse().ok().filter(|_| task.state == TaskState::Succeeded)
}

fn metrics(
    node: &Node,
    job: JobId,
    task: &TaskReport,
    path: &RelPath,
) -> Result<BTreeMap<String, Value>, String> {
    let outputs = task.outcome.as_ref().map_or(&[][..], |outcome| &outcome.outputs);
    let found = node.find_output(job, outputs, path).map_err(|_| "is damaged")?;
    let content = found.ok_or("is no file among the task's outputs")?;
    if content.size() > MAX_METRICS {
        return Err(format!("is larger than {MAX_METRICS}, the limit for metrics"));
    }
    read_metrics(&node.read_whole(job, content).map_err(|cause| format!("is damaged: {cause}"))?)
}
