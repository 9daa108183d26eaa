//! The sending end of a transfer.

use std::io;

use smartgrid_proto::SiteId;
use smartgrid_proto::message::Pull;
use smartgrid_proto::wire::PullAnswer;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::sync::OwnedSemaphorePermit;

use super::{MAX_SERVED, PIECE, Pulls};
use crate::{Stream, frame};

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
    pub async fn refuse(mut self) -> io::Result<()> {
        frame::write(&mut self.stream, &PullAnswer::Refused).await?;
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
