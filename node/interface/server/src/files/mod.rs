//! The routes of files. Those here list a job's output files, and give one of them.

pub(crate) mod archive;
pub(crate) mod downloads;
pub(crate) mod quota;
mod stored;
mod trees;
pub(crate) mod upload;

use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::Query;
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::Deserialize;
use smartgrid_api::{FileView, FilesView, MAX_PAGE};
use smartgrid_proto::{
    Content, FileEntry, FileKind, JobId, Plan, RelPath, Right, StepId, StepName, Stream, TaskIndex,
};
use tokio::task::spawn_blocking;

use self::trees::TreePlace;
use crate::http::{NodeState, QueryArg, RequestedJob, file_body};
use crate::scheduler::statistics::GroupKey;
use crate::tasks::view::task_directory;
use crate::{ApiError, Node, Result};

/// The most tasks whose files are on one page, even if they have left few.
const MAX_TASKS: usize = 100;

/// Whose files they are. They are listed in this order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum FileOwner {
    Skeleton(StepId),
    Task(TaskIndex),
}

/// A place in the list: an owner, a position among its entries and, if that is a tree, a place in it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
struct FileCursor(FileOwner, usize, TreePlace);

impl TryFrom<String> for FileCursor {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let read = || {
            let (owner, position) = text.split_once('.')?;
            let owner = match owner.split_at_checked(1)? {
                ("s", step) => FileOwner::Skeleton(step.parse().ok()?),
                ("t", task) => FileOwner::Task(TaskIndex(task.parse().ok()?)),
                _ => return None,
            };
            let numbers: Option<Vec<usize>> =
                position.split('.').map(|it| it.parse().ok()).collect();
            let [position, page, on_page] = numbers?.try_into().ok()?;
            Some(Self(owner, position, (page, on_page)))
        };
        read().ok_or("it is not the `next` of a page")
    }
}

impl From<FileCursor> for String {
    fn from(FileCursor(owner, position, (page, on_page)): FileCursor) -> Self {
        match owner {
            FileOwner::Skeleton(step) => format!("s{step}.{position}.{page}.{on_page}"),
            FileOwner::Task(task) => format!("t{task}.{position}.{page}.{on_page}"),
        }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct FileListOptions {
    /// The `next` of the page before.
    #[schemars(with = "Option<String>")]
    from: Option<FileCursor>,
    /// The most files in the answer, up to 1,000.
    limit: Option<usize>,
}

struct FilesPage<'a> {
    node: &'a Node,
    job: JobId,
    plan: &'a Plan,
    from: FileCursor,
    limit: usize,
    view: FilesView,
}

impl FilesPage<'_> {
    /// Adds an owner's files, as far as they belong on this page, and says whether it is full.
    async fn add(
        &mut self,
        owner: FileOwner,
        directory: &str,
        entries: &[FileEntry],
    ) -> Result<bool> {
        let (task, step) = match owner {
            FileOwner::Skeleton(step) => (None, Some(&self.plan.step(step).name)),
            FileOwner::Task(task) => (Some(task), None),
        };
        let FileCursor(first_owner, first, within) = self.from;
        for (position, entry) in entries.iter().enumerate() {
            let files = match entry.kind {
                _ if (owner, position) < (first_owner, first) => continue,
                FileKind::Directory => continue,
                FileKind::File { blob, .. } => vec![((0, 0), entry.path.clone(), blob.size)],
                FileKind::Tree(tree) => {
                    let from =
                        if (owner, position) == (first_owner, first) { within } else { (0, 0) };
                    let (limit, root) = (self.limit + 1, entry.path.clone());
                    let files = self.node.read_tree(self.job, tree, move |it| it.list(from, limit));
                    let whole = |(place, path, size)| {
                        Some((place, format!("{root}/{path}").parse().ok()?, size))
                    };
                    files.await?.into_iter().filter_map(whole).collect()
                }
            };
            for (place, path, size) in files {
                if self.view.files.len() == self.limit {
                    self.view.next = Some(FileCursor(owner, position, place).into());
                    return Ok(true);
                }
                let (step, directory) = (step.cloned(), directory.into());
                self.view.files.push(FileView { task, step, path, directory, size_bytes: size.0 });
            }
        }
        Ok(false)
    }
}

pub(crate) async fn list(
    node: NodeState,
    options: QueryArg<FileListOptions>,
    requested: RequestedJob,
) -> Result<Json<FilesView>> {
    let (Query(FileListOptions { from, limit }), job) = (options?, requested.id());
    requested.require(Right::Read)?;
    let plan = node.scheduler.plan(job).await?;
    let from = from.unwrap_or(FileCursor(FileOwner::Skeleton(0), 0, (0, 0)));
    let (limit, view) =
        (limit.unwrap_or(MAX_PAGE).clamp(1, MAX_PAGE), FilesView { files: Vec::new(), next: None });
    let mut page = FilesPage { node: &node, job, plan: &plan, from, limit, view };

    let mut skeletons =
        Vec::from_iter(skeletons(&plan).filter(|&it| FileOwner::Skeleton(it) >= from.0));
    skeletons.sort_unstable();
    for step in skeletons {
        let entries = node.scheduler.yielded(job, step).await?;
        if page.add(FileOwner::Skeleton(step), plan.step(step).name.as_str(), &entries).await? {
            return Ok(Json(page.view));
        }
    }

    let steps = Arc::clone(&plan);
    let may_have_files = move |group: &GroupKey| {
        let action = steps.step(group.step).action();
        group.state.has_ended()
            && group.site.is_some()
            && action.is_some_and(|action| action.all_outputs().next().is_some())
    };
    let first = if let FileOwner::Task(task) = from.0 { task } else { TaskIndex(0) };
    let mut tasks =
        node.scheduler.select_tasks(&requested, (first, MAX_TASKS + 1), may_have_files).await?;
    let beyond =
        tasks.get(MAX_TASKS).map(|task| FileCursor(FileOwner::Task(task.index), 0, (0, 0)));
    tasks.truncate(MAX_TASKS);
    page.view.next = beyond.map(String::from);
    for task in tasks {
        let entries = task.outcome.as_ref().map_or(&[][..], |outcome| &outcome.outputs);
        if page.add(FileOwner::Task(task.index), &task_directory(&task), entries).await? {
            break;
        }
    }
    Ok(Json(page.view))
}

/// If not, a job's logs are all its results.
pub(crate) fn has_outputs(plan: &Plan) -> bool {
    plan.commands().any(|(_, action)| action.all_outputs().next().is_some())
}

/// The outermost skeletons. What they yield is among the job's outputs.
pub(crate) fn skeletons(plan: &Plan) -> impl Iterator<Item = StepId> {
    plan.roots().iter().copied().filter(|&step| plan.step(step).action().is_none())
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
    #[schemars(with = "Option<String>", regex(pattern = "^(stdout|stderr)$"))]
    log: Option<Stream>,
}

pub(crate) async fn file(
    node: NodeState,
    options: QueryArg<FileOptions>,
    requested: RequestedJob,
) -> Result<Response> {
    let (Query(FileOptions { task, step, path, log }), job) = (options?, requested.id());
    requested.require(Right::Read)?;
    let among = async |entries: &[FileEntry], path: RelPath| {
        let (shared, entries) = (Arc::clone(&node), entries.to_vec());
        spawn_blocking(move || shared.find_output(job, &entries, &path)).await?
    };
    let outcome = async |task| {
        Ok::<_, ApiError>(node.scheduler.task(job, task).await?.and_then(|it| it.outcome))
    };
    let content = match (task, step, path, log) {
        (Some(task), None, Some(path), None) => {
            among(outcome(task).await?.as_ref().map_or(&[], |it| &it.outputs), path).await?
        }
        (Some(task), None, None, Some(stream)) => {
            outcome(task).await?.map(|outcome| outcome.log(stream).clone())
        }
        (None, Some(name), Some(path), None) => {
            let plan = node.scheduler.plan(job).await?;
            let step = skeletons(&plan).find(|&step| plan.step(step).name == name);
            match step {
                Some(step) => among(&node.scheduler.yielded(job, step).await?, path).await?,
                None => None,
            }
        }
        _ => {
            let message =
                "name a file by `task` and `path`, `step` and `path`, or `task` and `log`";
            return Err(ApiError::invalid(message));
        }
    };
    let content = content.ok_or_else(|| {
        ApiError::not_found(format!("job {job} has no such file"))
            .hint("a task's files come home when it ends; the job's `files` route lists them")
    })?;
    let headers = [
        (CONTENT_TYPE, "application/octet-stream".to_owned()),
        (CONTENT_LENGTH, content.size().0.to_string()),
    ];
    let body = match content {
        Content::Inline(bytes) => Body::from(bytes),
        Content::Stored(blob) => file_body(node.open_file(job, blob, 0).await?),
    };
    Ok((headers, body).into_response())
}
