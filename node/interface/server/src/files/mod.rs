//! The routes of files. Those here list a job's output files, and give one of them.

pub(crate) mod archive;
pub(crate) mod downloads;
pub(crate) mod upload;

use std::sync::Arc;

use axum::body::Body;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use schemars::JsonSchema;
use serde::Deserialize;
use smartgrid_api::{Code, FileView, FilesView, MAX_PAGE};
use smartgrid_proto::{
    Content, Entry, JobId, Outcome, Plan, RelPath, Right, StepId, StepName, Stream, TaskIndex,
};

use crate::http::access::Subject;
use crate::http::error::ApiError;
use crate::http::file_body;
use crate::tasks::census::{Censuses, Kind};
use crate::tasks::view::task_directory;
use crate::{Node, jobs};

/// A page ends after the files of so many tasks, even if they have left few.
const MAX_TASKS: usize = 100;

/// Whose files they are. They are listed in this order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Owner {
    Skeleton(StepId),
    Task(TaskIndex),
}

/// A place in the list: an owner, and a position among its entries.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
struct Cursor(Owner, usize);

impl TryFrom<String> for Cursor {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let read = || {
            let (owner, position) = text.split_once('.')?;
            let owner = match owner.split_at_checked(1)? {
                ("s", step) => Owner::Skeleton(step.parse().ok()?),
                ("t", task) => Owner::Task(TaskIndex(task.parse().ok()?)),
                _ => return None,
            };
            Some(Self(owner, position.parse().ok()?))
        };
        read().ok_or("it is not the `next` of a page")
    }
}

impl From<Cursor> for String {
    fn from(Cursor(owner, position): Cursor) -> Self {
        match owner {
            Owner::Skeleton(step) => format!("s{step}.{position}"),
            Owner::Task(task) => format!("t{task}.{position}"),
        }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ListOptions {
    /// The `next` of the page before.
    #[schemars(with = "Option<String>")]
    from: Option<Cursor>,
    /// The most files in the answer, up to 1,000.
    limit: Option<usize>,
}

struct Page<'a> {
    plan: &'a Plan,
    from: Cursor,
    limit: usize,
    view: FilesView,
}

impl Page<'_> {
    /// Adds an owner's files, as far as they belong on this page, and says whether it is full.
    fn add(&mut self, owner: Owner, directory: &str, entries: &[Entry]) -> bool {
        let (task, step) = match owner {
            Owner::Skeleton(step) => (None, Some(&self.plan.step(step).name)),
            Owner::Task(task) => (Some(task), None),
        };
        for (position, entry) in entries.iter().enumerate() {
            let place = Cursor(owner, position);
            let Some(blob) = entry.blob().filter(|_| place >= self.from) else { continue };
            if self.view.files.len() == self.limit {
                self.view.next = Some(place.into());
                return true;
            }
            self.view.files.push(FileView {
                task,
                step: step.cloned(),
                path: entry.path.clone(),
                directory: directory.into(),
                size_bytes: blob.size.0,
            });
        }
        false
    }
}

pub(crate) async fn list(
    State(node): State<Arc<Node>>,
    Extension(censuses): Extension<Censuses>,
    options: Result<Query<ListOptions>, QueryRejection>,
    subject: Subject,
) -> Result<Json<FilesView>, ApiError> {
    let (Query(ListOptions { from, limit }), job) = (options?, subject.id());
    subject.require(Right::Read)?;
    let plan = jobs::plan(&node, job).await?;
    let from = from.unwrap_or(Cursor(Owner::Skeleton(0), 0));
    let (limit, view) =
        (limit.unwrap_or(MAX_PAGE).clamp(1, MAX_PAGE), FilesView { files: Vec::new(), next: None });
    let mut page = Page { plan: &plan, from, limit, view };

    let mut skeletons =
        Vec::from_iter(skeletons(&plan).filter(|&it| Owner::Skeleton(it) >= from.0));
    skeletons.sort_unstable();
    for step in skeletons {
        let entries = yielded(&node, job, step).await?;
        if page.add(Owner::Skeleton(step), plan.step(step).name.as_str(), &entries) {
            return Ok(Json(page.view));
        }
    }

    let steps = Arc::clone(&plan);
    let may_have_files = move |kind: &Kind| {
        let action = steps.step(kind.step).action();
        kind.state.has_ended()
            && kind.site.is_some()
            && action.is_some_and(|action| action.all_outputs().next().is_some())
    };
    let first = if let Owner::Task(task) = from.0 { task } else { TaskIndex(0) };
    let mut tasks =
        censuses.select(&node, &subject, (first, MAX_TASKS + 1), may_have_files).await?;
    let beyond = tasks.get(MAX_TASKS).map(|task| Cursor(Owner::Task(task.index), 0));
    tasks.truncate(MAX_TASKS);
    page.view.next = beyond.map(String::from);
    for task in tasks {
        let entries = task.outcome.as_ref().map_or(&[][..], |outcome| &outcome.outputs);
        if page.add(Owner::Task(task.index), &task_directory(&task), entries) {
            break;
        }
    }
    Ok(Json(page.view))
}

/// The outermost skeletons. What they yield is among the job's outputs.
pub(crate) fn skeletons(plan: &Plan) -> impl Iterator<Item = StepId> {
    plan.roots().iter().copied().filter(|&step| plan.step(step).action().is_none())
}

pub(crate) async fn yielded(node: &Node, job: JobId, step: StepId) -> Result<Vec<Entry>, ApiError> {
    Ok(node.read(job, move |magate, store, _| magate.yielded(store, job, step)).await??)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct FileOptions {
    /// The task that has left it.
    task: Option<TaskIndex>,
    /// Or the outermost skeleton that has yielded it.
    step: Option<StepName>,
    path: Option<RelPath>,
    /// Instead of a path: `stdout` or `stderr`.
    #[schemars(with = "Option<String>")]
    log: Option<Stream>,
}

pub(crate) async fn file(
    State(node): State<Arc<Node>>,
    options: Result<Query<FileOptions>, QueryRejection>,
    subject: Subject,
) -> Result<Response, ApiError> {
    let (Query(FileOptions { task, step, path, log }), job) = (options?, subject.id());
    subject.require(Right::Read)?;
    let among = |entries: &[Entry], path: RelPath| {
        entries.iter().find(|entry| entry.path == path)?.blob().map(Content::Stored)
    };
    let content = match (task, step, path, log) {
        (Some(task), None, Some(path), None) => {
            outcome(&node, job, task).await?.and_then(|outcome| among(&outcome.outputs, path))
        }
        (Some(task), None, None, Some(stream)) => {
            outcome(&node, job, task).await?.map(|outcome| outcome.log(stream).clone())
        }
        (None, Some(name), Some(path), None) => {
            let plan = jobs::plan(&node, job).await?;
            let step = skeletons(&plan).find(|&step| plan.step(step).name == name);
            match step {
                Some(step) => among(&yielded(&node, job, step).await?, path),
                None => None,
            }
        }
        _ => {
            let message =
                "name a file by `task` and `path`, `step` and `path`, or `task` and `log`";
            return Err(ApiError::new(Code::Invalid, message));
        }
    };
    let content = content.ok_or_else(|| {
        ApiError::new(Code::NotFound, format!("job {job} has no such file"))
            .hint("a task's files come home when it ends; the job's `files` route lists them")
    })?;
    let headers = [
        (CONTENT_TYPE, "application/octet-stream".to_owned()),
        (CONTENT_LENGTH, content.size().0.to_string()),
    ];
    let body = match content {
        Content::Inline(bytes) => Body::from(bytes),
        Content::Stored(blob) => {
            node.verify(job, blob).await?;
            file_body(node.files.read(job.home, blob, 0)?)
        }
    };
    Ok((headers, body).into_response())
}

async fn outcome(
    node: &Node,
    job: JobId,
    task: TaskIndex,
) -> Result<Option<Arc<Outcome>>, ApiError> {
    let report = jobs::task_reports(node, job, task, 1).await?.pop();
    Ok(report.filter(|report| report.index == task).and_then(|report| report.outcome))
}
