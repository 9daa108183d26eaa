//! File transfer, on streams of its own so that it never delays a control message.

use std::io::{self, Write};
use std::sync::{Arc, PoisonError};
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use smartgrid_datastore::{FileStore, Incoming};
use smartgrid_proto::wire::v1::{Protocol, Pull, PullAnswer, Source};
use smartgrid_proto::{AttemptId, Blob, JobId, SiteId};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt, Take};
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use crate::{Network, Stream, Unreachable, frame};

/// A file moves in pieces of this size, which is all the memory that it takes.
const PIECE: u64 = 512 << 10;
/// A transfer that moves no byte for so long counts as cut.
const STALL: Duration = Duration::from_secs(60);
/// After a cut, a pull resumes after each of these pauses in turn; progress starts them over.
const PAUSES: [Duration; 4] = [
    Duration::from_millis(100),
    Duration::from_secs(1),
    Duration::from_secs(3),
    Duration::from_secs(10),
];
/// So many files of one job move at once, and so many from one site.
const PARALLEL: usize = 8;
const PER_SITE: usize = 16;
/// The most bytes of a running task's log that come at once.
const MAX_LOG_PIECE: u64 = 4 << 20;

/// Why bytes did not arrive.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant means")]
pub enum PullError {
    #[error("the other site does not have the bytes")]
    Unavailable,
    #[error("the other site cannot be reached: {0}")]
    Unreachable(#[from] Unreachable),
    #[error("they cannot be stored: {0}")]
    Disk(io::Error),
}

fn cut(error: impl Into<io::Error>) -> PullError {
    Unreachable::from(error.into()).into()
}

async fn on_disk<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Result<T, PullError> {
    spawn_blocking(work).await.unwrap_or_else(|error| Err(error.into())).map_err(PullError::Disk)
}

impl Network {
    /// Brings those of a job's files that are missing into the file store, checking each hash.
    pub async fn pull(
        &self,
        files: &FileStore,
        from: SiteId,
        job: JobId,
        mut blobs: Vec<Blob>,
    ) -> Result<(), PullError> {
        blobs.sort();
        blobs.dedup();
        let pulls = stream::iter(blobs).map(|blob| self.pull_file(files, from, job, blob));
        pulls.buffer_unordered(PARALLEL).try_collect().await
    }

    async fn pull_file(
        &self,
        files: &FileStore,
        from: SiteId,
        job: JobId,
        blob: Blob,
    ) -> Result<(), PullError> {
        let turns = self.turns_at(from);
        let _turn = turns.acquire().await;
        let cache = files.clone();
        if files.contains(job.home, blob)
            && on_disk(move || cache.verify(job.home, blob)).await.is_ok()
        {
            return Ok(());
        }
        let mut incoming = files.receive(job.home).map_err(PullError::Disk)?;
        let mut pauses = PAUSES.iter();
        let mut bytes = None;
        while incoming.blob().size < blob.size {
            let offset = incoming.blob().size.0;
            let piece = async {
                let mut open = match bytes.take() {
                    Some(open) => open,
                    None => {
                        self.request(from, Pull { source: Source::File { job, blob }, offset })
                            .await?
                    }
                };
                let piece = read_piece(&mut open, PIECE.min(blob.size.0 - offset)).await?;
                bytes = Some(open);
                Ok(piece)
            };
            match (piece.await, pauses.next()) {
                (Ok(piece), _) => {
                    incoming = append(incoming, piece).await?;
                    pauses = PAUSES.iter();
                }
                (Err(PullError::Unreachable(_)), Some(&pause)) => sleep(pause).await,
                (Err(error), _) => return Err(error),
            }
        }
        if incoming.blob() != blob {
            return Err(PullError::Unavailable);
        }
        on_disk(|| incoming.finish().map(drop)).await
    }

    /// Each site has turns of its own, so that one that stalls holds up no other's files.
    fn turns_at(&self, site: SiteId) -> Arc<Semaphore> {
        let mut all = self.0.pulls.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|_, turns| Arc::strong_count(turns) > 1);
        Arc::clone(all.entry(site).or_insert_with(|| Semaphore::new(PER_SITE).into()))
    }

    /// Some of what an attempt that runs at another site has written from `offset` on.
    pub async fn peek(
        &self,
        site: SiteId,
        attempt: AttemptId,
        stream: smartgrid_proto::Stream,
        offset: u64,
    ) -> Result<Vec<u8>, PullError> {
        let mut bytes =
            self.request(site, Pull { source: Source::Log { attempt, stream }, offset }).await?;
        let length = bytes.limit().min(MAX_LOG_PIECE);
        read_piece(&mut bytes, length).await
    }

    async fn request(&self, from: SiteId, pull: Pull) -> Result<Take<Stream>, PullError> {
        let mut stream = self.open(from, Protocol::Files).await?;
        frame::write(&mut stream, &pull).await.map_err(cut)?;
        match timeout(STALL, frame::read(&mut stream, frame::MAX_OPENING))
            .await
            .map_err(cut)?
            .map_err(cut)?
        {
            PullAnswer::Follows(length) => Ok(stream.take(length)),
            PullAnswer::Refused => Err(PullError::Unavailable),
        }
    }
}

async fn read_piece(bytes: &mut Take<Stream>, length: u64) -> Result<Vec<u8>, PullError> {
    if length > bytes.limit() {
        return Err(PullError::Unavailable);
    }
    let mut piece = vec![0; length as usize];
    let mut filled = 0;
    while filled < piece.len() {
        match timeout(STALL, bytes.read(&mut piece[filled..])).await.map_err(cut)?.map_err(cut)? {
            0 => return Err(cut(io::ErrorKind::UnexpectedEof)),
            read => filled += read,
        }
    }
    Ok(piece)
}

async fn append(mut incoming: Incoming, piece: Vec<u8>) -> Result<Incoming, PullError> {
    on_disk(move || incoming.write_all(&piece).map(|()| incoming)).await
}

/// A member's request for bytes, awaiting its answer.
#[derive(Debug)]
pub struct PullRequest {
    /// The member.
    pub from: SiteId,
    /// What it asks for.
    pub pull: Pull,
    stream: Stream,
}

impl PullRequest {
    pub(crate) async fn read(from: SiteId, mut stream: Stream) -> io::Result<Self> {
        let pull = frame::read(&mut stream, frame::MAX_OPENING).await?;
        Ok(Self { from, pull, stream })
    }

    /// Says that the bytes are not to be had.
    pub async fn refuse(mut self) -> io::Result<()> {
        frame::write(&mut self.stream, &PullAnswer::Refused).await?;
        self.stream.shutdown().await
    }

    /// Sends `length` bytes.
    pub async fn grant(mut self, length: u64, bytes: impl AsyncRead + Unpin) -> io::Result<()> {
        frame::write(&mut self.stream, &PullAnswer::Follows(length)).await?;
        let mut bytes = tokio::io::BufReader::with_capacity(
            length.clamp(1, PIECE) as usize,
            bytes.take(length),
        );
        tokio::io::copy_buf(&mut bytes, &mut self.stream).await?;
        self.stream.shutdown().await
    }
}
