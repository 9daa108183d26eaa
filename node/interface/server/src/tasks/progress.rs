//! The routes that sum a job's tasks up: by step, and by site over time.

use std::sync::Arc;

use axum::extract::State;
use axum::{Extension, Json};
use smartgrid_api::{FlowView, PartView, StepView, TaskCounts, TimelineView};
use smartgrid_proto::{Right, Step, StepName, TaskState};

use super::census::Censuses;
use crate::http::access::Subject;
use crate::http::error::ApiError;
use crate::{Node, jobs};

pub(crate) async fn flow(
    State(node): State<Arc<Node>>,
    Extension(censuses): Extension<Censuses>,
    subject: Subject,
) -> Result<Json<FlowView>, ApiError> {
    subject.require(Right::Read)?;
    let plan = jobs::plan(&node, subject.id()).await?;
    let mut steps = Vec::from_iter(plan.job().steps.iter().map(step));
    for (kind, count) in censuses.take(&node, &subject).await?.counts() {
        let tasks = &mut steps[kind.step].tasks;
        tasks.total += count;
        *match kind.state {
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
    Extension(censuses): Extension<Censuses>,
    subject: Subject,
) -> Result<Json<TimelineView>, ApiError> {
    Ok(Json(censuses.take(&node, &subject).await?.timeline.into_view()))
}
