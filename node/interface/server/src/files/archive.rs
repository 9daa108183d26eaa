//! The route that gives a job's output files, as one tar archive.

use std::io::{self, BufWriter, Read, Write};
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use bytes::Bytes;
use smartgrid_api::{Code, PROBLEM_ENTRY};
use smartgrid_datastore::EntryContent;
use smartgrid_proto::{
    FileEntry, FileKind, FileTime, JobId, Plan, Right, TaskIndex, Tree, TreeKind,
};
use tar::{Builder, EntryType, Header};
use tokio::runtime;
use tokio::sync::mpsc;

use super::stored::damaged;
use super::trees::TreeReader;
use crate::http::transfers::ARCHIVES;
use crate::http::{NodeState, RequestedJob, piped_body};
use crate::scheduler::tasks::AllTasks;
use crate::tasks::view::task_directory;
use crate::{ApiError, Node, Result, files};

pub(crate) async fn outputs(node: NodeState, requested: RequestedJob) -> Result<impl IntoResponse> {
    requested.require(Right::Read)?;
    let job = requested.id();
    let plan = node.scheduler.plan(job).await?;
    // A job that cannot be read now gets a proper refusal, and no archive that breaks off.
    node.scheduler.tasks(job, TaskIndex(0), 1).await?;
    let ((pieces, body), permit) = (piped_body(), ARCHIVES.acquire().await);
    tokio::task::spawn_blocking(move || {
        let _permit = permit;
        let tar = Builder::new(BufWriter::with_capacity(256 << 10, Pipe(pieces.clone())));
        if let Err(error) = (Archive { node: &node, job, tar }).write(&plan) {
            pieces.blocking_send(Err(error)).ok();
        }
    });
    Ok(([(CONTENT_TYPE, "application/x-tar")], body))
}

struct Pipe(mpsc::Sender<io::Result<Bytes>>);

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let piece = Bytes::copy_from_slice(bytes);
        self.0.blocking_send(Ok(piece)).map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct Archive<'a> {
    node: &'a Node,
    job: JobId,
    tar: Builder<BufWriter<Pipe>>,
}

fn wait<T>(future: impl Future<Output = T>) -> T {
    runtime::Handle::current().block_on(future)
}

impl Archive<'_> {
    fn write(mut self, plan: &Plan) -> io::Result<()> {
        match self.add_all(plan) {
            // An internal one may have come in the middle of a file.
            Err(ApiError(problem)) if problem.code != Code::Internal => {
                let (json, kind) = (serde_json::to_vec(&problem)?, EntryType::new(PROBLEM_ENTRY));
                let mut header = header(kind, 0o644, json.len() as u64);
                self.tar.append_data(&mut header, "PROBLEM.json", &json[..])?;
            }
            added => added?,
        }
        self.tar.into_inner()?.flush()
    }

    fn add_all(&mut self, plan: &Plan) -> Result<()> {
        let (node, job) = (self.node, self.job);
        for step in files::skeletons(plan) {
            let entries = wait(node.scheduler.yielded(job, step))?;
            self.add_entries(plan.step(step).name.as_str(), &entries)?;
        }
        let mut tasks = AllTasks::new(&node.scheduler, job);
        while let Some(report) = wait(tasks.next())? {
            if let Some(outcome) = &report.outcome {
                self.add_entries(&task_directory(&report), &outcome.outputs)?;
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
                    self.add_tree(&path, tree)?;
                }
            }
        }
        Ok(())
    }

    /// A link from another site could lead anywhere, and no honest one sends any.
    fn add_tree(&mut self, directory: &Path, tree: Tree) -> Result<()> {
        let (files, job) = (&self.node.files, self.job);
        let damaged = |cause| damaged(job, &cause);
        let tree = TreeReader::open(files.clone(), job.home, tree).map_err(damaged)?;
        for &page in &tree.pages {
            let (page, mut added) = (tree.page_with_pack(page).map_err(damaged)?, Ok(()));
            let read = files.each_entry(job.home, &page, |entry, content| {
                let path = directory.join(&entry.path);
                added = match entry.kind {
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
        self.append(header(EntryType::Directory, 0o755, 0), path, modified, io::empty())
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
                self.append(header(bytes.len() as u64), path, modified, bytes)
            }
            EntryContent::Stored(blob) => {
                let file = wait(self.node.open_file(self.job, blob, 0))?;
                self.append(header(blob.size.0), path, modified, file)
            }
        }
    }

    /// A header holds whole seconds, and a PAX record before it the rest.
    fn append(
        &mut self,
        mut header: Header,
        path: &Path,
        modified: Option<FileTime>,
        content: impl Read,
    ) -> Result<()> {
        if let Some(time) = modified.map(|FileTime(nanos)| Duration::from_nanos(nanos)) {
            header.set_mtime(time.as_secs());
            let exact = format!("{}.{:09}", time.as_secs(), time.subsec_nanos());
            self.tar.append_pax_extensions([("mtime", exact.as_bytes())])?;
        }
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
