//! The route that gives a job's output files, as one tar archive.

mod unfinished;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufWriter, Read, Seek, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use schemars::JsonSchema;
use serde::Deserialize;
use smartgrid_api::table::{ResultsWriter, TABLE};
use smartgrid_api::{Code, LOGS_DIRECTORY, OutputsRequest, PROBLEM_ENTRY};
use smartgrid_datastore::EntryContent;
use smartgrid_magate::TaskReport;
use smartgrid_proto::{
    Content, FileEntry, FileKind, FileTime, Hash, JobId, Plan, RelPath, Right, TaskIndex, Tree,
    TreeKind,
};
use tar::{Builder, EntryType, Header};

use super::stored::damaged;
use super::trees::TreeReader;
use crate::http::{JsonArg, NodeState, Pipe, QueryArg, RequestedJob, wait, written_body};
use crate::scheduler::tasks::AllTasks;
use crate::tasks::results::result_view;
use crate::tasks::view::{directory_below, task_directory};
use crate::tasks::{StepFilter, require_task};
use crate::{ApiError, Node, Result, files};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ArchiveOptions {
    /// Also the logs and `results.csv`. The answer then breaks off at a damaged file.
    #[serde(default)]
    complete: bool,
}

pub(crate) async fn outputs(
    State(node): NodeState,
    options: QueryArg<ArchiveOptions>,
    requested: RequestedJob,
) -> Result<impl IntoResponse> {
    let is_complete = options?.complete;
    let request = OutputsRequest { logs: is_complete, ..OutputsRequest::default() };
    archive(node, requested, request, None, is_complete).await
}

pub(crate) async fn selected_outputs(
    State(node): NodeState,
    requested: RequestedJob,
    request: JsonArg<OutputsRequest>,
) -> Result<impl IntoResponse> {
    let mut request = request?.0;
    let have = request.have.drain(..).collect();
    archive(node, requested, request, Some(have), false).await
}

async fn archive(
    node: Arc<Node>,
    requested: RequestedJob,
    request: OutputsRequest,
    have: Option<BTreeMap<Hash, u64>>,
    is_complete: bool,
) -> Result<impl IntoResponse> {
    requested.require(Right::Read)?;
    let job = requested.id();
    let plan = node.scheduler.plan(job).await?;
    // A job that cannot be read now gets a proper refusal, and no archive that breaks off.
    node.scheduler.tasks(job, TaskIndex(0), 1).await?;
    for &task in &request.tasks {
        require_task(&node, job, task).await?;
    }
    let steps = request.steps.iter().map(|step| StepFilter::step(&plan, job, step));
    let steps = steps.collect::<Result<_>>()?;
    let body = written_body(move |pipe| {
        let tar = Builder::new(pipe);
        Archive { node: &node, job, request, steps, have, tar }.write(&plan, is_complete)
    });
    Ok(([(CONTENT_TYPE, "application/x-tar")], body.await))
}

struct Archive<'a> {
    node: &'a Arc<Node>,
    job: JobId,
    request: OutputsRequest,
    steps: Vec<StepFilter>,
    /// How much the caller has of each large file, if it can say so at all.
    have: Option<BTreeMap<Hash, u64>>,
    tar: Builder<BufWriter<Pipe>>,
}

impl Archive<'_> {
    fn write(mut self, plan: &Plan, is_complete: bool) -> io::Result<()> {
        let table = if is_complete { self.add_table(plan) } else { Ok(()) };
        match table.and_then(|()| self.add_all(plan)) {
            // An internal one may have come in the middle of a file. A browser looks for no entry.
            Err(ApiError(problem)) if problem.code != Code::Internal && !is_complete => {
                let (json, kind) = (serde_json::to_vec(&problem)?, EntryType::new(PROBLEM_ENTRY));
                let mut header = header(kind, 0o644, json.len() as u64);
                self.tar.append_data(&mut header, "PROBLEM.json", &json[..])?;
            }
            added => added?,
        }
        self.tar.into_inner()?.flush()
    }

    /// A job of one task has none.
    fn add_table(&mut self, plan: &Plan) -> Result<()> {
        let mut tasks = AllTasks::new(&self.node.scheduler, self.job);
        let (mut writer, mut table) =
            (ResultsWriter::new(tempfile::tempfile()?), tempfile::tempfile()?);
        while let Some(task) = wait(tasks.next())? {
            let row = result_view(self.node, self.job, plan, &task);
            if row.task.name().is_empty() {
                return Ok(());
            }
            writer.add(&row)?;
        }
        writer.save(&table)?;
        let header = header(EntryType::Regular, 0o644, table.stream_position()?);
        table.rewind()?;
        self.append(header, TABLE.as_ref(), None, None, table)
    }

    fn add_all(&mut self, plan: &Plan) -> Result<()> {
        let (node, job, is_for_all) = (self.node, self.job, self.request.is_for_all());
        for step in files::skeletons(plan) {
            let name = &plan.step(step).name;
            if is_for_all || self.request.steps.contains(name) {
                self.add_entries(name.as_str(), &wait(node.scheduler.yielded(job, step))?)?;
            }
        }
        let named = BTreeSet::from_iter(self.request.tasks.iter().copied());
        let mut tasks = AllTasks::new(&node.scheduler, job);
        while let Some(task) = wait(tasks.next())? {
            if is_for_all
                || named.contains(&task.index)
                || self.steps.iter().any(|it| it.matches(&task))
            {
                self.add_task(&task)?;
                if self.request.unfinished {
                    self.add_unfinished(plan, &task)?;
                }
            }
        }
        Ok(())
    }

    fn add_task(&mut self, task: &TaskReport) -> Result<()> {
        let Some(outcome) = &task.outcome else { return Ok(()) };
        self.add_entries(&task_directory(task), &outcome.outputs)?;
        if self.request.logs {
            let directory = directory_below(LOGS_DIRECTORY, task);
            for (name, log) in [("stdout", &outcome.stdout), ("stderr", &outcome.stderr)] {
                let content = match log {
                    Content::Inline(bytes) => EntryContent::Bytes(bytes),
                    Content::Stored(blob) => EntryContent::Stored(*blob),
                };
                self.add_file(&Path::new(&directory).join(name), None, false, content)?;
            }
        }
        Ok(())
    }

    fn add_entries(&mut self, directory: &str, entries: &[FileEntry]) -> Result<()> {
        for &FileEntry { ref path, kind, modified } in entries {
            let path = Path::new(directory).join(path);
            match kind {
                FileKind::File { blob, executable } => {
                    self.add_file(&path, modified, executable, EntryContent::Stored(blob))?;
                }
                FileKind::Directory => self.add_directory(&path, modified)?,
                FileKind::Tree(tree) => {
                    self.add_directory(&path, modified)?;
                    self.add_tree(&path, tree, |_| true)?;
                }
            }
        }
        Ok(())
    }

    /// A link from another site could lead anywhere, and no honest one sends any.
    fn add_tree(
        &mut self,
        directory: &Path,
        tree: Tree,
        is_wanted: impl Fn(&RelPath) -> bool,
    ) -> Result<()> {
        let (files, job) = (&self.node.files, self.job);
        let damaged = |cause| damaged(job, &cause);
        let tree = TreeReader::open(files.clone(), job.home, tree).map_err(damaged)?;
        for &page in &tree.pages {
            let (page, mut added) = (tree.page_with_pack(page).map_err(damaged)?, Ok(()));
            let read = files.each_entry(job.home, &page, |entry, content| {
                let path = directory.join(&entry.path);
                added = match entry.kind {
                    _ if !is_wanted(&entry.path) => Ok(()),
                    TreeKind::File { executable, .. } | TreeKind::Packed { executable, .. } => {
                        self.add_file(&path, entry.modified, executable, content)
                    }
                    TreeKind::Directory => self.add_directory(&path, entry.modified),
                    TreeKind::Link(_) => Ok(()),
                };
                added.as_ref().copied().map_err(|_| io::ErrorKind::Interrupted.into())
            });
            added.and(read.map_err(damaged))?;
        }
        Ok(())
    }

    fn add_directory(&mut self, path: &Path, modified: Option<FileTime>) -> Result<()> {
        self.append(header(EntryType::Directory, 0o755, 0), path, modified, None, io::empty())
    }

    fn add_file(
        &mut self,
        path: &Path,
        modified: Option<FileTime>,
        executable: bool,
        content: EntryContent,
    ) -> Result<()> {
        let header =
            |size| header(EntryType::Regular, if executable { 0o755 } else { 0o644 }, size);
        match content {
            EntryContent::Bytes(bytes) => {
                self.append(header(bytes.len() as u64), path, modified, None, bytes)
            }
            EntryContent::Stored(blob) => {
                let have = self.have.as_ref().filter(|_| blob.size.0 > OutputsRequest::LARGE);
                let offset =
                    have.and_then(|it| it.get(&blob.hash)).map_or(0, |&it| it.min(blob.size.0));
                let rest = have.map(|_| format!("{} {offset}", blob.hash));
                if offset > 0 && offset == blob.size.0 {
                    return self.append(header(0), path, modified, rest, io::empty());
                }
                let file = wait(self.node.open_file(self.job, blob, offset))?;
                self.append(header(blob.size.0 - offset), path, modified, rest, file)
            }
        }
    }

    /// A header holds whole seconds, and a PAX record before it the rest.
    fn append(
        &mut self,
        mut header: Header,
        path: &Path,
        modified: Option<FileTime>,
        rest: Option<String>,
        content: impl Read,
    ) -> Result<()> {
        let exact = modified.map(|FileTime(nanos)| Duration::from_nanos(nanos)).map(|time| {
            header.set_mtime(time.as_secs());
            format!("{}.{:09}", time.as_secs(), time.subsec_nanos())
        });
        let records = [("mtime", &exact), (OutputsRequest::RECORD, &rest)].into_iter();
        self.tar.append_pax_extensions(
            records.filter_map(|(key, it)| Some((key, it.as_ref()?.as_bytes()))),
        )?;
        Ok(self.tar.append_data(&mut header, path, content)?)
    }
}

fn header(kind: EntryType, mode: u32, size: u64) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(size);
    header.set_mtime(UNIX_EPOCH.elapsed().map_or(0, |since| since.as_secs()));
    header
}
