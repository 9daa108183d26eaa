//! File transfer, on streams of its own so that it never delays a control message.

mod download;
mod serve;
#[cfg(test)]
mod tests;
mod verified;
mod waiters;

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use futures::{StreamExt, TryStreamExt, stream};
use smartgrid_datastore::FileStore;
use smartgrid_proto::{Blob, JobId, SiteId};
use tokio::sync::Semaphore;
use tokio::task::{coop, spawn_blocking};

pub use self::serve::PullRequest;
use self::verified::Verified;
use self::waiters::{Front, Waiters};
use crate::{Network, Unreachable, lock};

/// A file moves in pieces of this size, so that its own size takes no memory.
const PIECE: u64 = 512 << 10;
/// The most files of one pull that move at once.
const PARALLEL: usize = 8;
/// The most that move at once from one site.
const PER_SITE: usize = 16;
/// The most pulls of one member that are served at once. Each holds a piece and an open file.
pub(crate) const MAX_SERVED: usize = 64;

/// Why bytes did not arrive.
#[derive(Debug, Clone, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant means")]
pub enum PullError {
    #[error("the other site does not have the bytes")]
    Unavailable,
    #[error("the other site cannot be reached: {0}")]
    Unreachable(#[from] Unreachable),
    #[error("they cannot be stored: {0}")]
    Disk(Arc<io::Error>),
    #[error("nobody waits for them any more")]
    Unwanted,
}

fn disk(error: impl Into<io::Error>) -> PullError {
    PullError::Disk(Arc::new(error.into()))
}

async fn on_disk<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Result<T, PullError> {
    spawn_blocking(work).await.map_err(disk)?.map_err(disk)
}

/// One file of a job, and the site that has it.
#[derive(Debug, Clone, Copy)]
struct Want {
    from: SiteId,
    job: JobId,
    blob: Blob,
}

/// What a node's pulls share.
#[derive(Debug, Default)]
pub(crate) struct Pulls {
    waiters: Waiters,
    verified: Mutex<Verified>,
    turns: Turns,
    served: Turns,
}

impl Pulls {
    fn is_ready(&self, files: &FileStore, Want { job, blob, .. }: Want) -> bool {
        let is_verified = lock(&self.verified).contains(job, blob.hash);
        is_verified && files.contains(job.home, blob)
    }
}

/// Each site has turns of its own, so that one that stalls holds up no other's files.
#[derive(Debug, Default)]
struct Turns(Mutex<HashMap<SiteId, Arc<Semaphore>>>);

impl Turns {
    fn at(&self, site: SiteId, count: usize) -> Arc<Semaphore> {
        let mut all = lock(&self.0);
        all.retain(|_, turns| Arc::strong_count(turns) > 1);
        Arc::clone(all.entry(site).or_insert_with(|| Semaphore::new(count).into()))
    }
}

impl Network {
    /// Brings those of a job's files that are missing into the file store, checking each hash.
    ///
    /// Any number of calls may want the same file at once, and it moves once. It stops
    /// moving when all of them have been dropped. A file that has been checked for this job costs
    /// only a look at whether it is still there.
    pub async fn pull(
        &self,
        files: &FileStore,
        from: SiteId,
        job: JobId,
        blobs: Vec<Blob>,
    ) -> Result<(), PullError> {
        let mut missing = Vec::new();
        for want in blobs.into_iter().map(|blob| Want { from, job, blob }) {
            if !self.0.pulls.is_ready(files, want) {
                missing.push(want);
            }
            // Thousands of looks in a row would hold up the node's one thread.
            coop::consume_budget().await;
        }
        missing.sort_by_key(|want| want.blob);
        missing.dedup_by_key(|want| want.blob);
        let pulls = stream::iter(missing).map(|want| self.pull_file(files, want));
        pulls.buffer_unordered(PARALLEL).try_collect().await
    }

    async fn pull_file(&self, files: &FileStore, want: Want) -> Result<(), PullError> {
        let pulls = &self.0.pulls;
        let front = pulls.waiters.wait(want).await;
        if pulls.is_ready(files, want) {
            return Ok(());
        }
        if let Some(answer) = front.answer() {
            return answer.map(|()| lock(&pulls.verified).insert(want.job, want.blob.hash));
        }
        // A task of its own, so that a caller who gives up neither cuts the transfer that others
        // wait for, nor lets the next one at a file that is still being written.
        let (network, files, _place) = (self.clone(), files.clone(), front.place());
        let fetch = async move {
            let began = Instant::now();
            let result = network.fetch(files, want, &front).await;
            front.note_try(began, result.clone());
            result
        };
        tokio::spawn(fetch).await.map_err(disk)?
    }

    /// Checks the copy that is here, or else downloads one.
    async fn fetch(&self, files: FileStore, want: Want, front: &Front) -> Result<(), PullError> {
        let Want { from, job, blob } = want;
        let turns = self.0.pulls.turns.at(from, PER_SITE);
        let _turn = turns.acquire().await;
        let cache = files.clone();
        if !files.contains(job.home, blob)
            || on_disk(move || cache.verify(job.home, blob)).await.is_err()
        {
            self.download(files, want, front).await?;
        }
        lock(&self.0.pulls.verified).insert(job, blob.hash);
        Ok(())
    }
}
