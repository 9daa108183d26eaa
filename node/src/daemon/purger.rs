//! Dropping the files of deleted jobs and of replaced checkpoints, as far as nothing else has them.

use std::collections::BTreeSet;
use std::io;
use std::time::{Duration, SystemTime};

use smartgrid_backends::Backend;
use smartgrid_datastore::{FileStore, Store, StoreError};
use smartgrid_magate::{Event, UsedFile, cached_files, files_used_by};
use smartgrid_proto::{Hash, HomeTag, JobId, Tree};
use smartgrid_server::{Handle, drop_unneeded};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::task::spawn_blocking;
use tokio::time::sleep;
use tracing::warn;

/// How often it looks whether the files that were on their way into a job have arrived.
const LOOK: Duration = Duration::from_millis(50);

#[derive(Clone)]
pub(super) struct Purger {
    pub(super) handle: Handle,
    pub(super) files: FileStore,
    pub(super) runner: Option<Backend>,
}

impl Purger {
    /// The jobs that come meanwhile share the next pass over all jobs' files.
    pub(super) async fn run(self, mut deleted: UnboundedReceiver<JobId>) {
        let mut jobs = Vec::new();
        while deleted.recv_many(&mut jobs, usize::MAX).await > 0 {
            if let Err(cause) = self.purge(jobs.drain(..).collect()).await {
                warn!(%cause, "the files of deleted jobs cannot be dropped");
            }
        }
    }

    /// Takes the trees of the checkpoints that newer ones have replaced.
    pub(super) async fn discard(self, mut replaced: UnboundedReceiver<(HomeTag, Tree)>) {
        let mut trees = Vec::new();
        while replaced.recv_many(&mut trees, usize::MAX).await > 0 {
            let trees = std::mem::take(&mut trees);
            let dropped = self.drop_files(move |files| {
                let blobs = |(home, tree)| Ok((home, files.blobs_here(home, tree)?));
                let blobs = trees.into_iter().map(blobs).collect::<io::Result<Vec<_>>>()?;
                Ok(blobs
                    .iter()
                    .flat_map(|(home, all)| all.iter().map(|it| (*home, it.hash)))
                    .collect())
            });
            if let Err(cause) = dropped.await {
                warn!(%cause, "an old checkpoint cannot be dropped");
            }
        }
    }

    /// Drops those of the listed files that nothing needs, or is about to.
    async fn drop_files(
        &self,
        list: impl FnOnce(&FileStore) -> io::Result<BTreeSet<(HomeTag, Hash)>> + Send + 'static,
    ) -> io::Result<()> {
        let files = self.files.clone();
        let listed = spawn_blocking(move || {
            let found =
                list(&files)?.into_iter().map(|(home, hash)| files.find(home, hash).transpose());
            found.flatten().collect::<io::Result<Vec<_>>>()
        });
        let (listed, now) = (listed.await??, SystemTime::now());
        while self.files.protected_since() < now {
            sleep(LOOK).await;
        }
        drop_unneeded(&self.handle, &self.files, listed).await
    }

    async fn purge(&self, mut jobs: BTreeSet<JobId>) -> io::Result<()> {
        let (theirs, others) = self.files_of(&jobs).await?;
        let dropped = self.drop_files(move |files| {
            let homes = BTreeSet::from_iter(theirs.iter().map(|(job, ..)| job.home));
            let others = others.into_iter().filter(|(job, ..)| homes.contains(&job.home));
            let going = &with_contents(files, theirs)? - &with_contents(files, others)?;
            files.drop_unfinished_among(&going).map(|()| going)
        });
        dropped.await?;
        if let Some(runner) = &self.runner {
            jobs = runner.purge(jobs).await;
        }
        let told = self.handle.ask(|magate, store, now| {
            jobs.into_iter().for_each(|job| magate.handle(store, now, Event::Purged(job)))
        });
        told.await.or(Ok(()))
    }

    /// The files of some jobs, and those that other homes' other jobs have had here.
    async fn files_of(&self, jobs: &BTreeSet<JobId>) -> io::Result<(Vec<UsedFile>, Vec<UsedFile>)> {
        let cached = all_cached_files(&self.handle).await?.into_iter();
        let (mut theirs, others): (Vec<_>, _) = cached.partition(|(job, ..)| jobs.contains(job));
        let mut after = None;
        loop {
            let (jobs, page) = (jobs.clone(), &mut Vec::new());
            (*page, after) = read(&self.handle, move |it| files_used_by(it, &jobs, after)).await?;
            theirs.append(page);
            if after.is_none() {
                return Ok((theirs, others));
            }
        }
    }
}

/// The files that other homes' jobs have had here.
pub(super) async fn all_cached_files(handle: &Handle) -> io::Result<Vec<UsedFile>> {
    let mut all = Vec::new();
    loop {
        let after = all.last().copied();
        match read(handle, move |store| cached_files(store, after)).await? {
            page if page.is_empty() => return Ok(all),
            page => all.extend(page),
        }
    }
}

async fn read<T: Send + 'static>(
    handle: &Handle,
    read: impl FnOnce(&Store) -> Result<T, StoreError> + Send + 'static,
) -> io::Result<T> {
    let answer = handle.ask(|_, store, _| read(store)).await;
    answer.map_err(|_| io::Error::other("the node is stopping"))?.map_err(io::Error::other)
}

/// Some files, and all that the trees among them hold.
fn with_contents(
    files: &FileStore,
    used: impl IntoIterator<Item = UsedFile>,
) -> io::Result<BTreeSet<(HomeTag, Hash)>> {
    let mut all = BTreeSet::new();
    let used = used.into_iter().map(|(job, hash, tree)| (job.home, hash, tree));
    for (home, hash, tree) in BTreeSet::from_iter(used) {
        let held = tree.map_or(Ok(Vec::new()), |tree| files.blobs_here(home, tree))?;
        all.extend(held.into_iter().map(|blob| (home, blob.hash)).chain([(home, hash)]));
    }
    Ok(all)
}
