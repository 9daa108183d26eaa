//! The list of a job's tasks, with its filters and pages.

use std::sync::Arc;

use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::{Extension, Json};
use schemars::JsonSchema;
use serde::de::IntoDeserializer;
use serde::{Deserialize, Deserializer};
use smartgrid_magate::TaskState;
use smartgrid_proto::{JobId, Plan, Right, SiteName, StepId, StepName, TaskIndex};

use super::access::Subject;
use super::census::{Censuses, Kind};
use super::{Node, jobs, views};
use crate::api::{Code, Problem, TaskView};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Options {
    /// Only tasks with at least this index.
    from: Option<TaskIndex>,
    /// The most tasks in the answer, up to 1,000.
    limit: Option<usize>,
    /// Only tasks in one of these states, with commas between them.
    #[serde(default, deserialize_with = "states")]
    #[schemars(with = "Option<String>")]
    state: Vec<TaskState>,
    /// Only this step's own tasks.
    step: Option<StepName>,
    /// Only tasks that are at the site of this name, or had their result there.
    site: Option<SiteName>,
}

fn states<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<TaskState>, D::Error> {
    let state = |word: &str| TaskState::deserialize(word.into_deserializer());
    String::deserialize(from)?.split_terminator(',').map(state).collect()
}

pub(super) async fn list(
    State(node): State<Arc<Node>>,
    Extension(censuses): Extension<Censuses>,
    options: Result<Query<Options>, QueryRejection>,
    subject: Subject,
) -> Result<Json<Vec<TaskView>>, Problem> {
    let Query(Options { from, limit, state, step, site }) = options?;
    let (from, limit) = (from.unwrap_or(TaskIndex(0)), jobs::page(limit));
    let step = match step {
        Some(name) => {
            subject.require(Right::Read)?;
            Some(step_id(&*jobs::plan(&node, subject.id()).await?, subject.id(), &name)?)
        }
        None => None,
    };
    let reports = if state.is_empty() && step.is_none() && site.is_none() {
        jobs::task_reports(&node, subject.id(), from, limit).await?
    } else {
        let is_wanted = move |kind: &Kind| {
            (state.is_empty() || state.contains(&kind.state))
                && step.is_none_or(|step| kind.step == step)
                && (site.is_none() || kind.site == site)
        };
        censuses.select(&node, &subject, (from, limit), is_wanted).await?
    };
    let may_read = subject.may(Right::Read);
    Ok(Json(reports.iter().map(|report| views::task(report, may_read)).collect()))
}

/// The step that a caller has named.
pub(super) fn step_id(plan: &Plan, job: JobId, name: &StepName) -> Result<StepId, Problem> {
    let names = Vec::from_iter(plan.job().steps.iter().map(|step| step.name.as_str()));
    names.iter().position(|&known| known == name.as_str()).ok_or_else(|| {
        Problem::new(Code::NotFound, format!("job {job} has no step {name}"))
            .hint(&format!("its steps are: {}", names[..names.len().min(20)].join(", ")))
    })
}
