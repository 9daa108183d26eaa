//! The routes of a job's tasks. The one here lists them, with filters and pages.

pub(crate) mod idle;
pub(crate) mod logs;
pub(crate) mod progress;
pub(crate) mod results;
pub(crate) mod view;

use std::collections::BTreeSet;

use axum::Json;
use axum::extract::Query;
use schemars::JsonSchema;
use serde::de::IntoDeserializer;
use serde::{Deserialize, Deserializer};
use smartgrid_api::TaskView;
use smartgrid_magate::TaskReport;
use smartgrid_proto::{JobId, Plan, Right, SiteName, StepId, StepName, TaskIndex, TaskState};

use self::view::task_view;
use crate::http::{NodeState, QueryArg, RequestedJob, page_size};
use crate::running::running_at;
use crate::scheduler::statistics::GroupKey;
use crate::{ApiError, Node, Result};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct TaskListOptions {
    /// Only tasks with at least this index.
    from: Option<TaskIndex>,
    /// The most tasks in the answer, up to 1,000.
    limit: Option<usize>,
    /// Only tasks in one of these states, with commas between them.
    #[serde(default, deserialize_with = "states")]
    #[schemars(
        with = "Option<String>",
        regex(pattern = "^((waiting|running|succeeded|failed|cancelled|lost|skipped)(,|$))*$")
    )]
    state: Vec<TaskState>,
    /// Only this step's own tasks.
    step: Option<StepName>,
    /// Only tasks that are at the site of this name, or had their result there.
    site: Option<SiteName>,
    /// Only tasks whose name, which is `path` and `number` as in `count/7`, is or ends in this.
    /// It takes no other filter.
    name: Option<String>,
    /// Ask the running tasks' sites what those use now, which can take 3 s.
    #[serde(default)]
    usage: bool,
}

fn states<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<TaskState>, D::Error> {
    let state = |word: &str| TaskState::deserialize(word.into_deserializer());
    String::deserialize(from)?.split_terminator(',').map(state).collect()
}

pub(crate) async fn list(
    node: NodeState,
    options: QueryArg<TaskListOptions>,
    requested: RequestedJob,
) -> Result<Json<Vec<TaskView>>> {
    let Query(TaskListOptions { from, limit, state, step, site, name, usage }) = options?;
    let (from, limit) = (from.unwrap_or(TaskIndex(0)), page_size(limit));
    let step = match step {
        Some(name) => {
            requested.require(Right::Read)?;
            Some(step_id(&*node.scheduler.plan(requested.id()).await?, requested.id(), &name)?)
        }
        None => None,
    };
    let is_filtered = !state.is_empty() || step.is_some() || site.is_some();
    let reports = if let Some(name) = name {
        requested.require(Right::Read)?;
        if is_filtered {
            return Err(ApiError::invalid("`name` takes no other filter"));
        }
        node.scheduler.tasks_named(requested.id(), name, (from, limit)).await?
    } else if !is_filtered {
        node.scheduler.tasks(requested.id(), from, limit).await?
    } else {
        let is_wanted = move |group: &GroupKey| {
            (state.is_empty() || state.contains(&group.state))
                && step.is_none_or(|step| group.step == step)
                && (site.is_none() || group.site == site)
        };
        node.scheduler.select_tasks(&requested, (from, limit), is_wanted).await?
    };
    let may_read = requested.may(Right::Read);
    let live =
        if usage { node.live_usage(requested.id(), &reports).await } else { Default::default() };
    let view = |report| match running_at(report).and_then(|place| live.get(&place)) {
        Some(usage) => TaskView {
            wall_s: Some(usage.wall.duration().as_secs_f64()),
            cpu_s: usage.cpu.map(|cpu| cpu.duration().as_secs_f64()),
            memory_bytes: usage.memory.map(|size| size.0),
            ..task_view(report, may_read)
        },
        None => task_view(report, may_read),
    };
    Ok(Json(reports.iter().map(view).collect()))
}

/// The step that a caller has named.
pub(crate) fn step_id(plan: &Plan, job: JobId, name: &StepName) -> Result<StepId> {
    let names = Vec::from_iter(plan.job().steps.iter().map(|step| step.name.as_str()));
    names.iter().position(|&known| known == name.as_str()).ok_or_else(|| {
        ApiError::not_found(format!("job {job} has no step {name}"))
            .hint(&format!("its steps are: {}", names[..names.len().min(20)].join(", ")))
    })
}

pub(crate) async fn require_task(node: &Node, job: JobId, task: TaskIndex) -> Result<TaskReport> {
    node.scheduler.task(job, task).await?.ok_or_else(|| {
        ApiError::not_found(format!("job {job} has no task {task}"))
            .hint("`smartgrid tasks` lists them")
    })
}

/// The tasks of one step and its parts.
pub(crate) struct StepFilter {
    steps: BTreeSet<StepName>,
    /// The step itself if it is an outermost skeleton, as others may have the same parts.
    root: Option<StepName>,
}

impl StepFilter {
    pub(crate) fn step(plan: &Plan, job: JobId, name: &StepName) -> Result<Self> {
        let id = step_id(plan, job, name)?;
        let (mut steps, mut pending) = (BTreeSet::new(), vec![name]);
        while let Some(name) = pending.pop() {
            if steps.insert(name.clone()) {
                pending.extend(plan.step(plan.id(name)).body.parts().into_iter().map(|it| it.1));
            }
        }
        let is_root = plan.roots().contains(&id) && steps.len() > 1;
        Ok(Self { steps, root: is_root.then(|| name.clone()) })
    }

    pub(crate) fn matches(&self, report: &TaskReport) -> bool {
        let root = report.path.split('/').next();
        self.steps.contains(&report.step)
            && self.root.as_ref().is_none_or(|it| root == Some(it.as_str()))
    }
}
