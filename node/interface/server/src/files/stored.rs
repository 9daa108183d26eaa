//! Reading a job's files from the node's file store.

use std::fs::File;
use std::io::{self, Read};

use smartgrid_api::Code;
use smartgrid_proto::{Blob, Content, FileEntry, FileKind, JobId, RelPath, Tree};
use tokio::task::spawn_blocking;
use tracing::error;

use super::trees::TreeReader;
use crate::{ApiError, Node, Result};

pub(super) fn damaged(job: JobId, cause: &io::Error) -> ApiError {
    error!(%job, %cause, "a stored file cannot be used");
    let message = format!("a file of job {job} is damaged at its home: {cause}");
    ApiError::new(Code::Damaged, message).hint("run the job again")
}

impl Node {
    /// Opens a stored file of a job at an offset, once it has made sure that the file is whole.
    pub(crate) async fn open_file(&self, job: JobId, blob: Blob, offset: u64) -> Result<File> {
        let files = self.files.of_job(job);
        let verified = spawn_blocking(move || files.verify(job.home, blob).map(|()| files)).await?;
        Ok(verified.map_err(|cause| damaged(job, &cause))?.read(job.home, blob, offset)?)
    }

    /// The content of a file among some outputs, or in a tree among them. It blocks.
    pub(crate) fn find_output(
        &self,
        job: JobId,
        entries: &[FileEntry],
        path: &RelPath,
    ) -> Result<Option<Content>> {
        let tree = |entry: &FileEntry| match entry.kind {
            FileKind::Tree(tree) => Some((tree, path.below(entry.path.as_str())?)),
            _ => None,
        };
        let own = entries.iter().find(|entry| entry.path == *path).and_then(FileEntry::blob);
        let Some((tree, below)) = entries.iter().rev().find_map(tree).filter(|_| own.is_none())
        else {
            return Ok(own.map(Content::Stored));
        };
        let found =
            TreeReader::open(self.files.clone(), job.home, tree).and_then(|it| it.find(&below));
        found.map_err(|cause| damaged(job, &cause))
    }

    /// All of some content of a job's. It blocks.
    pub(crate) fn read_whole(&self, job: JobId, content: Content) -> io::Result<Vec<u8>> {
        let (files, mut bytes) = (self.files.of_job(job), Vec::new());
        match content {
            Content::Inline(inline) => return Ok(inline),
            Content::Stored(blob) => {
                files.verify(job.home, blob)?;
                files.read(job.home, blob, 0)?.read_to_end(&mut bytes)?
            }
        };
        Ok(bytes)
    }

    /// Reads something from one of a job's trees.
    pub(super) async fn read_tree<T: Send + 'static>(
        &self,
        job: JobId,
        tree: Tree,
        read: impl FnOnce(TreeReader) -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        let files = self.files.clone();
        let found = spawn_blocking(move || TreeReader::open(files, job.home, tree).and_then(read));
        found.await?.map_err(|cause| damaged(job, &cause))
    }

    /// The end of a log: all of a short one, and the last `limit` bytes of a stored one.
    pub(crate) fn log_tail(&self, job: JobId, log: &Content, limit: u64) -> io::Result<String> {
        let mut bytes = Vec::new();
        match log {
            Content::Inline(inline) => bytes.extend(inline),
            Content::Stored(blob) => {
                let offset = blob.size.0.saturating_sub(limit);
                self.files.of_job(job).read(job.home, *blob, offset)?.read_to_end(&mut bytes)?;
            }
        }
        Ok(String::from_utf8_lossy(&bytes).into())
    }
}
