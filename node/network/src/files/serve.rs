//! The sending end of a transfer.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use smartgrid_datastore::FileStore;
use smartgrid_proto::message::{Ask, Permit, Pull, Referral, Source};
use smartgrid_proto::wire::PullAnswer;
use smartgrid_proto::{Blob, Hash, HomeTag, Object, SiteId, Tree};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::sync::{OnceCell, OwnedSemaphorePermit};
use tokio::task::spawn_blocking;

use super::{MAX_SERVED, PIECE, Pulls};
use crate::{Network, Stream, frame, lock};

/// How long the list of a tree's blobs is kept, once it has been read.
const LISTED_FOR: Duration = Duration::from_secs(60);

/// A member's request for bytes, awaiting its answer.
#[derive(Debug)]
pub struct PullRequest {
    /// The member.
    pub from: SiteId,
    /// What it asks for.
    pub pull: Pull,
    stream: Stream,
    _turn: OwnedSemaphorePermit,
}

impl PullRequest {
    pub(crate) async fn read(pulls: &Pulls, from: SiteId, mut stream: Stream) -> io::Result<Self> {
        let pull = frame::read(&mut stream, frame::MAX_OPENING).await?;
        let turn = pulls.served.at(from, MAX_SERVED).acquire_owned().await;
        Ok(Self { from, pull, stream, _turn: turn.map_err(io::Error::other)? })
    }

    /// Says that the bytes are not to be had.
    pub async fn refuse(self) -> io::Result<()> {
        self.answer(PullAnswer::Refused).await
    }

    pub(super) async fn answer(mut self, answer: PullAnswer) -> io::Result<()> {
        frame::write(&mut self.stream, &answer).await?;
        self.stream.shutdown().await
    }

    /// Sends `length` bytes.
    pub async fn grant(mut self, length: u64, bytes: impl AsyncRead + Unpin) -> io::Result<()> {
        frame::write(&mut self.stream, &PullAnswer::Follows(length)).await?;
        let capacity = length.clamp(1, PIECE) as usize;
        let mut bytes = tokio::io::BufReader::with_capacity(capacity, bytes.take(length));
        tokio::io::copy_buf(&mut bytes, &mut self.stream).await?;
        self.stream.shutdown().await
    }
}

type SortedHashes = Arc<OnceCell<Vec<Hash>>>;

/// The blobs of the trees that are being served.
#[derive(Debug, Default)]
pub(super) struct TreeContents(Arc<Mutex<BTreeMap<(HomeTag, Tree), SortedHashes>>>);

impl TreeContents {
    async fn holds(
        &self,
        files: &FileStore,
        home: HomeTag,
        tree: Tree,
        blob: Blob,
    ) -> io::Result<bool> {
        let new = || {
            let all = Arc::clone(&self.0);
            tokio::spawn(async move {
                tokio::time::sleep(LISTED_FOR).await;
                lock(&all).remove(&(home, tree));
            });
            SortedHashes::default()
        };
        let (hashes, files) =
            (Arc::clone(lock(&self.0).entry((home, tree)).or_insert_with(new)), files.clone());
        let list = move || {
            let mut hashes = Vec::new();
            files.each_blob(home, Object::Tree(tree), |blob| {
                hashes.push(blob.hash);
                Ok(())
            })?;
            hashes.sort_unstable();
            io::Result::Ok(hashes)
        };
        let hashes = hashes.get_or_try_init(async || spawn_blocking(list).await?).await?;
        Ok(hashes.binary_search(&blob.hash).is_ok())
    }
}

impl Network {
    /// Answers a request for a file. `is_party` says whether its sender may have the object that it
    /// names; if not, it needs a permit.
    pub async fn serve_file(
        &self,
        files: &FileStore,
        request: PullRequest,
        is_party: bool,
    ) -> io::Result<()> {
        let (asker, Pull { source, offset, ask }) = (request.from, request.pull.clone());
        let Source::File { job, object, blob } = source else { return request.refuse().await };
        let (pulls, home, files) = (&self.0.pulls, job.home, &files.of_job(job));
        let is_allowed = match (&ask, object) {
            (Ask::Permitted(permit), _) => {
                let is_members = self.book().get(permit.home).is_some();
                (permit.home.tag(), permit.site, permit.blob) == (home, asker, blob)
                    && is_members
                    && permit.is_signed_by(permit.home.0)
            }
            (_, Object::Tree(tree)) if is_party => {
                pulls.trees.holds(files, home, tree, blob).await.unwrap_or(false)
            }
            (_, object) => is_party && object == Object::Blob(blob),
        };
        // In this order, as a download ends only once its file is here.
        let is_coming = lock(&pulls.downloads).contains(&(home, blob));
        if !is_allowed || !files.contains(home, blob) {
            let answer =
                if is_allowed && is_coming { PullAnswer::Coming } else { PullAnswer::Refused };
            return request.answer(answer).await;
        }
        let referral = match ask {
            Ask::Proof(key) => {
                let files = files.clone();
                let proof = spawn_blocking(move || files.keyed_hash(home, blob, key)).await??;
                return request.answer(PullAnswer::Proof(proof)).await;
            }
            Ask::BytesOrReferral { avoid } if home == self.id().tag() => {
                self.refer(blob, asker, &avoid)
            }
            _ => None,
        };
        match referral {
            Some(referral) => request.answer(PullAnswer::Elsewhere(referral.into())).await,
            None => {
                let file = tokio::fs::File::from_std(files.read(home, blob, offset)?);
                request.grant(blob.size.0.saturating_sub(offset), file).await
            }
        }
    }

    fn refer(&self, blob: Blob, asker: SiteId, avoid: &[SiteId]) -> Option<Referral> {
        let (me, book) = (self.id(), self.book());
        // What goes through this node's own relay would not spare its line.
        let is_fit = |site| {
            let advert = book.get(site).filter(|_| !avoid.contains(&site));
            advert.is_some_and(|it| !it.is_hidden() || it.relays.iter().any(|&relay| relay != me))
        };
        let (site, may_wait) = lock(&self.0.pulls.tracker).refer(blob, asker, is_fit)?;
        let permit = self.0.key.sign(Permit { home: me, site: asker, blob });
        Some(Referral { advert: book.get(site)?.clone(), permit, may_wait })
    }
}
