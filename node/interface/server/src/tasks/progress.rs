//! The routes that give a job's task statistics: by step, and by site over time.

use axum::Json;
use smartgrid_api::{FlowView, PartView, StepView, TaskCounts, TimelineView};
use smartgrid_proto::{Action, Right, Step, StepName, TaskState};

use crate::Result;
use crate::http::{NodeState, RequestedJob};

pub(crate) async fn flow(node: NodeState, requested: RequestedJob) -> Result<Json<FlowView>> {
    requested.require(Right::Read)?;
    let plan = node.scheduler.plan(requested.id()).await?;
    let mut steps = Vec::from_iter(plan.job().steps.iter().map(step));
    for (group, count) in node.scheduler.task_statistics(&requested).await?.counts() {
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
        outputs: step.action().into_iter().flat_map(Action::all_outputs).cloned().collect(),
        merge_outputs: step.action().is_some_and(|action| action.merge_outputs),
        tasks: TaskCounts::default(),
    }
}

pub(crate) async fn timeline(
    node: NodeState,
    requested: RequestedJob,
) -> Result<Json<TimelineView>> {
    Ok(Json(node.scheduler.task_statistics(&requested).await?.timeline.into_view()))
}
