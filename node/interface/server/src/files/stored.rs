//! Reading a job's files from the node's file store.

use std::fs::File;
use std::io::{self, Read};

use smartgrid_api::Code;
use smartgrid_proto::{Blob, Content, JobId, Tree};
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
