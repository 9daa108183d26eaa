//! The routes that sum a job's tasks up: by step, and by site over time.

use std::sync::Arc;

use axum::extract::State;
use axum::{Extension, Json};
use smartgrid_api::{FlowView, PartView, StepView, TaskCounts, TimelineView};
use smartgrid_proto::{Right, Step, StepName, TaskState};

use super::statistics::StatisticsCache;
use crate::Node;
use crate::http::access::RequestedJob;
use crate::http::error::ApiError;

pub(crate) async fn flow(
    State(node): State<Arc<Node>>,
    Extension(cache): Extension<StatisticsCache>,
    requested: RequestedJob,
) -> Result<Json<FlowView>, ApiError> {
    requested.require(Right::Read)?;
    let plan = node.scheduler.plan(requested.id()).await?;
    let mut steps = Vec::from_iter(plan.job().steps.iter().map(step));
    for (group, count) in cache.get(&node, &requested).await?.counts() {
        let tasks = &mut steps[group.step].tasks;
        tasks.total += count;
        *match group.state {
            TaskState::Waiting => &mut tasks.waiting,
            TaskState::Running => &mut tasks.running,
            TaskState::Succeeded => &mut tasks.succeeded,
            TaskState::Failed => &mut tasks.failed,
            TaskState::Cancelled => &mut tasks.cancelled,
            TaskState::Lost => &mut tasks.lost,
            TaskState::Skipped => &mut tasks.skipped,
        } += count;
    }
    let roots = plan.roots().iter().map(|&id| plan.step(id).name.clone()).collect();
    Ok(Json(FlowView { roots, steps }))
}

fn step(step: &Step) -> StepView {
    let part = |(role, step): (&str, &StepName)| PartView { role: role.into(), step: step.clone() };
    StepView {
        name: step.name.clone(),
        kind: (&step.body).into(),
        after: step.after.clone(),
        follows: step.follows.clone(),
        when: step.when,
        parts: step.body.parts().into_iter().map(part).collect(),
        tasks: TaskCounts::default(),
    }
}

pub(crate) async fn timeline(
    State(node): State<Arc<Node>>,
    Extension(cache): Extension<StatisticsCache>,
    requested: RequestedJob,
) -> Result<Json<TimelineView>, ApiError> {
    Ok(Json(cache.get(&node, &requested).await?.timeline.into_view()))
}
