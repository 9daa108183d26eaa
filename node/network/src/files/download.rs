//! The receiving end of a transfer, which goes on where it was cut.

use std::io::{self, Write};
use std::time::Duration;

use smartgrid_datastore::{FileStore, Incoming};
use smartgrid_proto::message::{Ask, Pull, Referral, Source};
use smartgrid_proto::wire::{Protocol, PullAnswer};
use smartgrid_proto::{Advert, AttemptId, Blob, Hash, SiteId};
use tokio::io::{AsyncReadExt, Take};
use tokio::time::{Instant, sleep, timeout};
use tracing::debug;

use super::{Front, PIECE, PullError, Want, disk, on_disk};
use crate::{Network, Stream, Unreachable, frame};

/// A transfer that moves no byte for this long counts as cut.
const STALL: Duration = Duration::from_secs(60);
/// After a cut, a pull resumes after each of these pauses in turn; progress starts them over.
const PAUSES: [Duration; 4] = [
    Duration::from_millis(100),
    Duration::from_secs(1),
    Duration::from_secs(3),
    Duration::from_secs(10),
];
/// The fewest bytes a second at which another site is taken to download a file, and to hash one.
const SLOWEST_DOWNLOAD: u64 = 100 << 10;
const SLOWEST_HASHING: u64 = 10 << 20;
/// The most bytes in an answer, which may hold an advert.
const MAX_ANSWER: usize = frame::MAX_OPENING + Advert::MAX_BYTES;
/// The most bytes of a running task's log that come at once.
const MAX_LOG_PIECE: u64 = 4 << 20;

/// A site that is asked for a file.
pub(super) struct Supplier {
    pub(super) site: SiteId,
    pub(super) ask: Ask,
    /// Whether it is waited for while it is still getting the file itself.
    pub(super) may_wait: bool,
}

/// Why a site has not given a file.
pub(super) enum Setback {
    Failed(PullError),
    Referred(Box<Referral>),
    /// Its bytes have the wrong hash.
    WrongBytes,
    /// It was only named, and is not worth the wait.
    TooSlow,
}

impl From<PullError> for Setback {
    fn from(error: PullError) -> Self {
        Self::Failed(error)
    }
}

fn cut(error: impl Into<io::Error>) -> PullError {
    Unreachable::from(error.into()).into()
}

fn time_for(blob: Blob, bytes_per_second: u64) -> Duration {
    STALL + Duration::from_secs((blob.size.0 / bytes_per_second).min(u32::MAX.into()))
}

impl Network {
    pub(super) async fn download(
        &self,
        files: &FileStore,
        want: Want,
        supplier: &Supplier,
        front: &Front,
    ) -> Result<(), Setback> {
        let Want { from, job, blob, .. } = want;
        // Only a cache's owner may build on what others have sent.
        let sender = if want.is_from_owner() { String::new() } else { from.to_string() };
        loop {
            let (files, sender) = (files.clone(), sender.clone());
            let kept = on_disk(move || files.resume(job.home, &sender, blob)).await?;
            let is_resumed = kept.blob().size.0 > 0;
            let incoming = self.complete(kept, want, supplier, front).await?;
            if incoming.blob() == blob {
                return Ok(on_disk(|| incoming.finish().map(drop)).await?);
            }
            on_disk(|| incoming.discard()).await?;
            // What was kept may be the fault, as after a power cut. The next round keeps nothing.
            if !is_resumed {
                return Err(Setback::WrongBytes);
            }
            debug!(%job, file = %blob.hash, "a resumed file has the wrong hash, and starts over");
        }
    }

    /// Appends the bytes that a file still lacks.
    async fn complete(
        &self,
        mut incoming: Incoming,
        want: Want,
        supplier: &Supplier,
        front: &Front,
    ) -> Result<Incoming, Setback> {
        // If a site that was only named fails, the next is as good.
        let is_named = supplier.site != want.from;
        let pauses = if is_named { &PAUSES[..1] } else { &PAUSES[..] };
        let (mut next_pauses, mut bytes) = (pauses.iter(), None);
        while incoming.blob().size < want.blob.size {
            if !front.is_wanted() {
                return Err(PullError::Unwanted.into());
            }
            let offset = incoming.blob().size.0;
            let mut piece = Vec::new();
            let read = async {
                let mut open = match bytes.take() {
                    Some(open) => open,
                    None => self.request_file(want, supplier, offset, front).await?,
                };
                let reading =
                    read_piece(&mut open, PIECE.min(want.blob.size.0 - offset), &mut piece);
                match is_named {
                    true => timeout(STALL, reading).await.map_err(|_| Setback::TooSlow)??,
                    false => reading.await?,
                }
                bytes = Some(open);
                Ok(())
            };
            let read = read.await;
            // Part of a piece counts too, or a poor link might never get any further.
            if !piece.is_empty() {
                incoming = on_disk(move || incoming.write_all(&piece).map(|()| incoming)).await?;
                if !is_named {
                    next_pauses = pauses.iter();
                }
            }
            if let Err(setback) = read {
                match (&setback, next_pauses.next()) {
                    (Setback::Failed(PullError::Unreachable(_)), Some(&pause)) => {
                        sleep(pause).await
                    }
                    _ => return Err(setback),
                }
            }
        }
        Ok(incoming)
    }

    async fn request_file(
        &self,
        want: Want,
        Supplier { site, ask, may_wait }: &Supplier,
        offset: u64,
        front: &Front,
    ) -> Result<Take<Stream>, Setback> {
        let (began, pull) =
            (Instant::now(), Pull { source: want.source(), offset, ask: ask.clone() });
        loop {
            match self.request(*site, &pull, STALL).await? {
                (PullAnswer::Follows(length), stream) => return Ok(stream.take(length)),
                (PullAnswer::Elsewhere(referral), _) => return Err(Setback::Referred(referral)),
                (PullAnswer::Coming, _) if !front.is_wanted() => {
                    return Err(PullError::Unwanted.into());
                }
                (PullAnswer::Coming, _)
                    if *may_wait && began.elapsed() < time_for(want.blob, SLOWEST_DOWNLOAD) =>
                {
                    sleep(
                        (began.elapsed() / 8)
                            .clamp(Duration::from_millis(10), Duration::from_secs(2)),
                    )
                    .await;
                }
                (PullAnswer::Coming, _) if *may_wait => return Err(Setback::TooSlow),
                _ => return Err(PullError::Unavailable.into()),
            }
        }
    }

    /// Has a site show that it has a file which is here already. To know a hash is not permission.
    pub(super) async fn challenge(&self, files: &FileStore, want: Want) -> Result<(), PullError> {
        let mut key = Hash([0; 32]);
        getrandom::fill(&mut key.0).map_err(|error| disk(io::Error::other(error.to_string())))?;
        let (files, pull) =
            (files.clone(), Pull { source: want.source(), offset: 0, ask: Ask::Proof(key) });
        let (ours, theirs) = tokio::join!(
            on_disk(move || files.keyed_hash(want.job.home, want.blob, key)),
            self.request(want.from, &pull, time_for(want.blob, SLOWEST_HASHING)),
        );
        match (theirs?.0, ours?) {
            (PullAnswer::Proof(theirs), ours) if theirs == ours => Ok(()),
            _ => Err(PullError::Unavailable),
        }
    }

    /// Some of what an attempt that runs at another site has written from `offset` on.
    pub async fn peek(
        &self,
        site: SiteId,
        attempt: AttemptId,
        stream: smartgrid_proto::Stream,
        offset: u64,
    ) -> Result<Vec<u8>, PullError> {
        let pull = Pull { source: Source::Log { attempt, stream }, offset, ask: Ask::Bytes };
        let (PullAnswer::Follows(length), stream) = self.request(site, &pull, STALL).await? else {
            return Err(PullError::Unavailable);
        };
        let mut piece = Vec::new();
        read_piece(&mut stream.take(length), length.min(MAX_LOG_PIECE), &mut piece).await?;
        Ok(piece)
    }

    async fn request(
        &self,
        from: SiteId,
        pull: &Pull,
        patience: Duration,
    ) -> Result<(PullAnswer, Stream), PullError> {
        let mut stream = self.open(from, Protocol::Files).await?;
        frame::write(&mut stream, pull).await.map_err(cut)?;
        let answer = timeout(patience, frame::read(&mut stream, MAX_ANSWER)).await;
        Ok((answer.map_err(cut)?.map_err(cut)?, stream))
    }
}

/// Reads `length` bytes into an empty piece, which after a cut holds those that came.
async fn read_piece(
    bytes: &mut Take<Stream>,
    length: u64,
    piece: &mut Vec<u8>,
) -> Result<(), PullError> {
    if length > bytes.limit() {
        return Err(PullError::Unavailable);
    }
    *piece = vec![0; length as usize];
    let mut filled = 0;
    let fill = async {
        while filled < piece.len() {
            match timeout(STALL, bytes.read(&mut piece[filled..])).await?? {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                read => filled += read,
            }
        }
        io::Result::Ok(())
    };
    let read = fill.await;
    piece.truncate(filled);
    read.map_err(cut)
}
