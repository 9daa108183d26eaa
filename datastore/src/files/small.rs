//! A job's small outputs and logs, which lie in the store and share its commits.

use std::fs::File;
use std::io::{self, Write};
use std::sync::Arc;

use rustix::fs::{MemfdFlags, memfd_create};
use serde_bytes::ByteBuf;
use smartgrid_proto::{Attached, Blob, Hash, JobId};

use super::FileStore;
use crate::store::{decode_value, encode_key};
use crate::{Disk, StoreError};

crate::table! {
    /// The files that were attached to each job's results.
    pub SmallFiles: (JobId, Hash) => ByteBuf, in SmallFiles;
}

impl FileStore {
    /// The same store, which can look for small files on this disk.
    #[must_use]
    pub fn beside(self, disk: Arc<dyn Disk>) -> Self {
        Self { disk: Some(disk), ..self }
    }

    /// The same store, in which this job's small files are found too. They go with their job, so no
    /// other may rely on them.
    #[must_use]
    pub fn of_job(&self, job: JobId) -> Self {
        Self { job: Some(job), ..self.clone() }
    }

    /// The content, if it is one of those.
    pub fn small(&self, blob: Blob) -> io::Result<Option<ByteBuf>> {
        let place = self.disk.as_ref().zip(self.job).filter(|_| blob.size <= Attached::MAX_FILE);
        let Some((disk, job)) = place else { return Ok(None) };
        let row = disk.get(&encode_key::<SmallFiles>(&(job, blob.hash)));
        match row.and_then(|row| row.as_deref().map(decode_value::<SmallFiles>).transpose()) {
            Ok(bytes) => Ok(bytes.filter(|bytes| bytes.len() as u64 == blob.size.0)),
            Err(StoreError::Io(error)) => Err(error),
            Err(other) => Err(io::Error::new(io::ErrorKind::InvalidData, other.to_string())),
        }
    }
}

/// A file in memory, so that readers need know only one kind.
pub(super) fn as_file(bytes: &[u8]) -> io::Result<File> {
    let mut file = File::from(memfd_create("small-file", MemfdFlags::CLOEXEC)?);
    file.write_all(bytes).map(|()| file)
}
