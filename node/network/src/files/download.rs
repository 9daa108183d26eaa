//! The receiving end of a transfer, which goes on where it was cut.

use std::io::{self, Write};
use std::time::Duration;

use smartgrid_datastore::{FileStore, Incoming};
use smartgrid_proto::message::{Pull, Source};
use smartgrid_proto::wire::{Protocol, PullAnswer};
use smartgrid_proto::{AttemptId, SiteId};
use tokio::io::{AsyncReadExt, Take};
use tokio::time::{sleep, timeout};
use tracing::debug;

use super::{Front, PIECE, PullError, Want, on_disk};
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
/// The most bytes of a running task's log that come at once.
const MAX_LOG_PIECE: u64 = 4 << 20;

fn cut(error: impl Into<io::Error>) -> PullError {
    Unreachable::from(error.into()).into()
}

impl Network {
    /// Brings a file into the store. If that fails, what came of a large one stays for next time.
    pub(super) async fn download(
        &self,
        files: FileStore,
        want: Want,
        front: &Front,
    ) -> Result<(), PullError> {
        let Want { job, blob, .. } = want;
        loop {
            let files = files.clone();
            let kept = on_disk(move || files.resume(job.home, blob)).await?;
            let is_resumed = kept.blob().size.0 > 0;
            let incoming = self.complete(kept, want, front).await?;
            if incoming.blob() == blob {
                return on_disk(|| incoming.finish().map(drop)).await;
            }
            on_disk(|| incoming.discard()).await?;
            // What was kept may be the fault, as after a power cut. The next round keeps nothing.
            if !is_resumed {
                return Err(PullError::Unavailable);
            }
            debug!(%job, file = %blob.hash, "a resumed file has the wrong hash, and starts over");
        }
    }

    /// Appends the bytes that a file still lacks.
    async fn complete(
        &self,
        mut incoming: Incoming,
        want: Want,
        front: &Front,
    ) -> Result<Incoming, PullError> {
        let Want { from, job, blob } = want;
        let mut pauses = PAUSES.iter();
        let mut bytes = None;
        while incoming.blob().size < blob.size {
            if !front.is_wanted() {
                return Err(PullError::Unwanted);
            }
            let offset = incoming.blob().size.0;
            let mut piece = Vec::new();
            let read = async {
                let pull = Pull { source: Source::file(job, blob), offset };
                let mut open = match bytes.take() {
                    Some(open) => open,
                    None => self.request(from, pull).await?,
                };
                read_piece(&mut open, PIECE.min(blob.size.0 - offset), &mut piece).await?;
                bytes = Some(open);
                Ok(())
            };
            let read = read.await;
            // Part of a piece counts too, or a poor link might never get any further.
            if !piece.is_empty() {
                incoming = on_disk(move || incoming.write_all(&piece).map(|()| incoming)).await?;
                pauses = PAUSES.iter();
            }
            if let Err(error) = read {
                match (&error, pauses.next()) {
                    (PullError::Unreachable(_), Some(&pause)) => sleep(pause).await,
                    _ => return Err(error),
                }
            }
        }
        Ok(incoming)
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
        let (length, mut piece) = (bytes.limit().min(MAX_LOG_PIECE), Vec::new());
        read_piece(&mut bytes, length, &mut piece).await.map(|()| piece)
    }

    async fn request(&self, from: SiteId, pull: Pull) -> Result<Take<Stream>, PullError> {
        let mut stream = self.open(from, Protocol::Files).await?;
        frame::write(&mut stream, &pull).await.map_err(cut)?;
        let answer = timeout(STALL, frame::read(&mut stream, frame::MAX_OPENING)).await;
        match answer.map_err(cut)?.map_err(cut)? {
            PullAnswer::Follows(length) => Ok(stream.take(length)),
            PullAnswer::Refused => Err(PullError::Unavailable),
        }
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
