//! Bringing a task's inputs into the file store.

use std::collections::BTreeSet;
use std::io::{self, Read};
use std::sync::Arc;

use smartgrid_formats::tes::{FileType, Lowering, Source, Task};
use smartgrid_proto::{Blob, FileEntry, FileKind, FileTime, Plan, RelPath, UserName, limits};
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use super::storage::InputEntry;
use crate::files::quota::Allowance;
use crate::{ApiError, Node};

const CANCELLED: &str = "the task was cancelled";
/// The time of the empty file that holds an output's place until the task writes it.
pub(super) const UNTOUCHED: FileTime = FileTime(1_000_000_000);

/// The task's job, with its inputs. Their types are filled in. It blocks.
pub(super) fn job(
    node: &Node,
    user: Option<&UserName>,
    task: &mut Task,
    cancelled: &CancellationToken,
) -> Result<Plan, String> {
    let Lowering { mut job, inputs, blanks, .. } = task.lower().map_err(|it| it.to_string())?;
    let allowance = user.map(|user| Handle::current().block_on(node.allowance(user)));
    let allowance = allowance.transpose().map_err(|ApiError(problem)| problem.message)?;
    let quota = user.zip(allowance);
    let mut collector = InputCollector { node, quota, cancelled, entries: Vec::new() };
    for path in blanks {
        collector.add_text(&path, "").map_err(|cause| format!("cannot make /{path}: {cause}"))?;
    }
    collector.entries.iter_mut().for_each(|blank| blank.modified = Some(UNTOUCHED));
    // An input that lies within another takes the place of what that has there.
    let mut inputs = Vec::from_iter(inputs.into_iter().zip(&mut task.inputs));
    inputs.sort_by(|((one, _), _), ((other, _), _)| one.cmp(other));
    for ((path, source), input) in inputs {
        let first = collector.entries.len();
        let added = match &source {
            _ if cancelled.is_cancelled() => Err(io::Error::other(CANCELLED)),
            Source::Text(text) => collector.add_text(&path, text),
            Source::Stored(location) => {
                let origin = node.tes.storage.for_reading(user, location).map_err(io::Error::other);
                let is_directory = input.kind == Some(FileType::Directory);
                origin.and_then(|origin| {
                    origin.read(&path, is_directory, &mut |path, it| collector.add(path, it))
                })
            }
        };
        let from = input.url.iter().map(|url| format!(" from {url}")).collect::<String>();
        added.map_err(|cause| format!("cannot fetch the input /{path}{from}: {cause}"))?;
        input.kind = collector.entries.get(first).map(FileType::of);
    }
    if let Some(clash) = below_a_file(&collector.entries) {
        return Err(format!("the input /{clash} lies below another, which is a file"));
    }
    job.steps[0].inputs = FileEntry::overlay(collector.entries).into();
    // Only this node can deliver its outputs.
    Plan::new(smartgrid_proto::Job { replicate: Some(false), ..job })
        .map_err(|invalid| invalid.to_string())
}

fn below_a_file(entries: &[FileEntry]) -> Option<&RelPath> {
    let files = entries.iter().filter(|entry| entry.blob().is_some());
    let files = BTreeSet::from_iter(files.map(|entry| entry.path.as_str()));
    let mut paths = entries.iter().map(|entry| &entry.path);
    paths.find(|path| path.ancestors().any(|it| files.contains(it)))
}

struct InputCollector<'a> {
    node: &'a Node,
    /// The inputs count as this user's uploads.
    quota: Option<(&'a UserName, Arc<Allowance>)>,
    cancelled: &'a CancellationToken,
    entries: Vec<FileEntry>,
}

impl InputCollector<'_> {
    fn add_text(&mut self, path: &RelPath, text: &str) -> io::Result<()> {
        let executable = text.starts_with("#!");
        self.add(path, InputEntry::File { content: &mut text.as_bytes(), executable })
    }

    fn add(&mut self, path: &RelPath, found: InputEntry) -> io::Result<()> {
        if self.entries.len() == limits::ENTRIES {
            return Err(io::Error::other(format!(
                "the inputs hold more than {} files and directories; pack them with tar",
                limits::ENTRIES
            )));
        }
        let kind = match found {
            InputEntry::Directory => FileKind::Directory,
            InputEntry::File { content, executable } => {
                let blob = self.store(&mut CancellableReader(content, self.cancelled))?;
                FileKind::File { blob, executable }
            }
        };
        self.entries.push(FileEntry::new(path.clone(), kind));
        Ok(())
    }

    fn store(&self, content: &mut dyn Read) -> io::Result<Blob> {
        let (files, home) = (&self.node.files, self.node.id().tag());
        let Some((user, allowance)) = &self.quota else { return files.add(home, content) };
        let blob = files.add(home, allowance.meter(content))?;
        Handle::current().block_on(self.node.scheduler.note_upload((*user).clone(), blob))?;
        Ok(blob)
    }
}

/// Reads until it is cancelled.
struct CancellableReader<'a>(&'a mut dyn Read, &'a CancellationToken);

impl Read for CancellableReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.1.is_cancelled() {
            true => Err(io::Error::other(CANCELLED)),
            false => self.0.read(buffer),
        }
    }
}
