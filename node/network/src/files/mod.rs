//! File transfer, on streams of its own so that it never delays a control message.

mod download;
mod serve;
mod sources;
#[cfg(test)]
mod tests;
mod tracker;
mod trees;
mod verified;
mod waiters;

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use futures::{StreamExt, TryStreamExt, stream};
use smartgrid_datastore::FileStore;
use smartgrid_proto::message::Source;
use smartgrid_proto::{Blob, HomeTag, JobId, Object, SiteId, Size};
use tokio::sync::Semaphore;
use tokio::task::{coop, spawn_blocking};

pub use self::serve::PullRequest;
use self::serve::TreeContents;
use self::sources::Shunned;
use self::tracker::Tracker;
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
    #[error("they are {}, and the site has room for {} of a guest's files", .needed.rounded(), .room.rounded())]
    TooLarge { needed: Size, room: Size },
}

fn disk(error: impl Into<io::Error>) -> PullError {
    PullError::Disk(Arc::new(error.into()))
}

async fn on_disk<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Result<T, PullError> {
    spawn_blocking(work).await.map_err(disk)?.map_err(disk)
}

/// What a pull's files are, which says whether they may take any amount of room.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cargo {
    /// A guest's inputs.
    Inputs,
    /// The files of a job that this node has taken charge of.
    Entrusted,
}

/// One blob of a job's object, and the site that has it.
#[derive(Debug, Clone, Copy)]
struct Want {
    from: SiteId,
    job: JobId,
    object: Object,
    blob: Blob,
    cargo: Cargo,
}

impl Want {
    fn source(self) -> Source {
        Source::File { job: self.job, object: self.object, blob: self.blob }
    }

    /// Whether that site is the one whose cache the file goes into, and so may name any file in it.
    fn is_from_owner(self) -> bool {
        self.from.tag() == self.job.home
    }
}

/// What a node's pulls share.
#[derive(Debug, Default)]
pub(crate) struct Pulls {
    waiters: Waiters,
    verified: Mutex<Verified>,
    /// The files that are on their way here.
    downloads: Mutex<BTreeSet<(HomeTag, Blob)>>,
    shunned: Shunned,
    tracker: Mutex<Tracker>,
    trees: TreeContents,
    turns: Turns,
    served: Turns,
}

impl Pulls {
    fn is_ready(&self, files: &FileStore, Want { job, object, .. }: Want) -> bool {
        let is_verified = lock(&self.verified).contains(job, object);
        is_verified && files.holds(job.home, object)
    }

    /// A guest's inputs may take half of what the disk can spare, less what else is on its way.
    fn check_room(&self, files: &FileStore, wants: &[Want]) -> Result<(), PullError> {
        let inputs = wants.iter().filter(|it| it.cargo == Cargo::Inputs);
        let missing = BTreeSet::from_iter(
            inputs.map(|it| (it.job.home, it.blob)).filter(|it| !files.contains(it.0, it.1)),
        );
        if missing.is_empty() {
            return Ok(());
        }
        let (downloads, total) = (lock(&self.downloads), |it: &(HomeTag, Blob)| Object::Blob(it.1));
        let needed = Object::total(missing.difference(&downloads).map(total));
        let coming = Object::total(downloads.iter().map(total));
        let room = Size(files.spare().0.saturating_sub(coming.0) / 2);
        if needed > room { Err(PullError::TooLarge { needed, room }) } else { Ok(()) }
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
    /// Brings what is missing of a job's objects into the file store, checking each hash.
    ///
    /// Any number of calls may want the same file at once, and it moves once. It stops
    /// moving when all of them have been dropped. An object that has been checked for this job costs
    /// only a look at whether it is still there.
    pub async fn pull(
        &self,
        files: &FileStore,
        (from, job): (SiteId, JobId),
        objects: Vec<Object>,
        cargo: Cargo,
    ) -> Result<(), PullError> {
        let (pulls, mut blobs, mut trees) = (&self.0.pulls, Vec::new(), Vec::new());
        for object in BTreeSet::from_iter(objects) {
            let want = Want { from, job, object, blob: object.root(), cargo };
            match object {
                _ if pulls.is_ready(files, want) => {}
                Object::Blob(_) => blobs.push(want),
                Object::Tree(tree) => trees.push((want, tree)),
            }
            // Thousands of looks in a row would hold up the node's one thread.
            coop::consume_budget().await;
        }
        self.pull_files(files, blobs).await?;
        for (want, tree) in trees {
            let front = pulls.waiters.wait(want, want.object).await;
            match front.answer() {
                _ if pulls.is_ready(files, want) => continue,
                Some(answer) => answer?,
                None => {
                    let (began, result) = (Instant::now(), self.pull_tree(files, want, tree).await);
                    front.note_try(began, result.clone());
                    result?;
                }
            }
            lock(&pulls.verified).insert(job, want.object);
        }
        Ok(())
    }

    async fn pull_files(&self, files: &FileStore, wants: Vec<Want>) -> Result<(), PullError> {
        if wants.is_empty() {
            return Ok(());
        }
        let (network, store) = (self.clone(), files.clone());
        let check = move || network.0.pulls.check_room(&store, &wants).map(|()| wants);
        let wants = spawn_blocking(check).await.map_err(disk)??;
        let pulls = stream::iter(wants).map(|want| self.pull_file(files, want));
        pulls.buffer_unordered(PARALLEL).try_collect().await
    }

    async fn pull_file(&self, files: &FileStore, want: Want) -> Result<(), PullError> {
        let pulls = &self.0.pulls;
        let front = pulls.waiters.wait(want, want.blob.into()).await;
        match front.answer() {
            _ if pulls.is_ready(files, want) => return Ok(()),
            Some(answer) => answer?,
            None => {
                // A task of its own, so that a caller who gives up neither cuts the transfer that
                // others wait for, nor lets the next one at a file that is still being written.
                let (network, files, _place) = (self.clone(), files.clone(), front.place());
                let fetch = async move {
                    let began = Instant::now();
                    let result = network.fetch(files, want, &front).await;
                    front.note_try(began, result.clone());
                    result
                };
                tokio::spawn(fetch).await.map_err(disk)??;
            }
        }
        if let Object::Blob(_) = want.object {
            lock(&pulls.verified).insert(want.job, want.object);
        }
        Ok(())
    }

    /// Checks the copy that is here, or else downloads one.
    async fn fetch(&self, files: FileStore, want: Want, front: &Front) -> Result<(), PullError> {
        let (Want { from, job, blob, .. }, pulls) = (want, &self.0.pulls);
        let turns = pulls.turns.at(from, PER_SITE);
        let _turn = turns.acquire().await;
        let cache = files.clone();
        if !files.contains(job.home, blob)
            || on_disk(move || cache.verify(job.home, blob)).await.is_err()
        {
            // Other pulls may have begun since this one was let in.
            pulls.check_room(&files, &[want])?;
            lock(&pulls.downloads).insert((job.home, blob));
            let obtained = self.obtain(&files, want, front).await;
            lock(&pulls.downloads).remove(&(job.home, blob));
            obtained?;
        } else if !want.is_from_owner() && blob.size.0 > 0 {
            self.challenge(&files, want).await?;
        }
        if job.home == self.id().tag() {
            lock(&pulls.tracker).note(blob, from);
        }
        Ok(())
    }

    fn id(&self) -> SiteId {
        SiteId(self.0.key.public())
    }
}
