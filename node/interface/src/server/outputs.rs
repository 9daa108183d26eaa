//! The route that gives a job's output files, as one tar archive.

use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use axum::body::Body;
use axum::extract::State;
use axum::http::header::{CONTENT_TYPE, HeaderName};
use bytes::Bytes;
use smartgrid_proto::{Content, Entry, EntryKind, JobId, Outcome, Right, Step};
use tar::{Builder, EntryType, Header};
use tokio::runtime;
use tokio::sync::mpsc;

use super::Node;
use super::access::Subject;
use super::jobs::AllTasks;
use super::logs::piped_body;
use crate::api::{Code, Problem};

pub(super) async fn outputs(
    State(node): State<Arc<Node>>,
    subject: Subject,
) -> Result<([(HeaderName, &'static str); 1], Body), Problem> {
    subject.require(Right::Read)?;
    let job = subject.id();
    let step = node.handle.ask(move |magate, store, _| magate.step(store, job)).await??;
    let step = step.ok_or_else(|| {
        Problem::new(Code::Internal, format!("job {job} has lost its description"))
    })?;
    verify_all(&node, job, &step).await?;
    let (pieces, body) = piped_body();
    tokio::task::spawn_blocking(move || {
        let tar = Builder::new(BufWriter::with_capacity(256 << 10, Pipe(pieces.clone())));
        if let Err(error) = (Archive { node: &node, job, tar }).write(&step) {
            pieces.blocking_send(Err(error)).ok();
        }
    });
    Ok(([(CONTENT_TYPE, "application/x-tar")], body))
}

/// An archive has no way to say what went wrong, so its files are checked before it begins.
async fn verify_all(node: &Node, job: JobId, step: &Step) -> Result<(), Problem> {
    let mut tasks = AllTasks::new(node, job);
    while let Some(report) = tasks.next().await? {
        let Some(outcome) = report.outcome else { continue };
        let logs = [(&step.stdout, &outcome.stdout), (&step.stderr, &outcome.stderr)];
        let logs = logs.into_iter().filter_map(|(name, log)| name.as_ref().and(log.blob()));
        for blob in Vec::from_iter(logs.chain(outcome.outputs.iter().filter_map(Entry::blob))) {
            node.verify(job, blob).await?;
        }
    }
    Ok(())
}

struct Pipe(mpsc::Sender<io::Result<Bytes>>);

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0
            .blocking_send(Ok(Bytes::copy_from_slice(bytes)))
            .map_err(|_| io::ErrorKind::BrokenPipe)?;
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

impl Archive<'_> {
    /// A single task's files lie at the top; those of an array, in a directory for each task.
    fn write(mut self, step: &Step) -> io::Result<()> {
        let mut tasks = AllTasks::new(self.node, self.job);
        while let Some(report) = runtime::Handle::current().block_on(tasks.next())? {
            let directory =
                step.array.as_ref().map_or_else(PathBuf::new, |_| report.index.to_string().into());
            if let Some(outcome) = &report.outcome {
                self.add_task(&directory, step, outcome)?;
            }
        }
        self.tar.into_inner()?.flush()
    }

    fn add_task(&mut self, directory: &Path, step: &Step, outcome: &Outcome) -> io::Result<()> {
        for entry in &outcome.outputs {
            let path = directory.join(&entry.path);
            match entry.kind {
                EntryKind::Directory => {
                    self.add(&path, EntryType::Directory, 0o755, 0, io::empty())?
                }
                EntryKind::File { blob, executable } => {
                    self.add_file(
                        &path,
                        &Content::Stored(blob),
                        if executable { 0o755 } else { 0o644 },
                    )?;
                }
            }
        }
        let stderr = step.stderr.as_ref().filter(|_| !step.merges_streams());
        for (name, log) in [(step.stdout.as_ref(), &outcome.stdout), (stderr, &outcome.stderr)] {
            if let Some(name) = name {
                self.add_file(&directory.join(name), log, 0o644)?;
            }
        }
        Ok(())
    }

    fn add_file(&mut self, path: &Path, content: &Content, mode: u32) -> io::Result<()> {
        let bytes: Box<dyn Read> = match content {
            Content::Inline(bytes) => Box::new(&bytes[..]),
            Content::Stored(blob) => Box::new(self.node.files.read(self.job.home, *blob, 0)?),
        };
        self.add(path, EntryType::Regular, mode, content.size().0, bytes)
    }

    fn add(
        &mut self,
        path: &Path,
        kind: EntryType,
        mode: u32,
        size: u64,
        bytes: impl Read,
    ) -> io::Result<()> {
        let mut header = Header::new_gnu();
        header.set_entry_type(kind);
        header.set_mode(mode);
        header.set_size(size);
        header.set_mtime(
            SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_secs()),
        );
        self.tar.append_data(&mut header, path, bytes)
    }
}
