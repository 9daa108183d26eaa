//! What a caller gets before it has shown a certificate: little time, few streams and few bytes.

use std::collections::VecDeque;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures::{AsyncRead, AsyncWrite};
use libp2p::PeerId;
use libp2p::swarm::ConnectionId;
use tokio::time::Instant;

use super::{Driver, Members};

/// The oldest makes way for one more, so that strangers cannot keep a member out.
pub(crate) const MAX_STRANGERS: usize = 128;
pub(crate) const MAX_STAY: Duration = Duration::from_secs(20);
/// More than one, because a member's other streams can overtake its hello.
pub(crate) const MAX_STREAMS: usize = 64;
/// Yamux would otherwise hold 256 KiB for each of 512 streams.
const MAX_BYTES: usize = 1 << 20;

/// The connections that were made by a stranger, oldest first. It may be a member by now.
pub(super) type Strangers = VecDeque<Stranger>;

pub(super) struct Stranger {
    peer: PeerId,
    connection: ConnectionId,
    pub(super) until: Instant,
    streams: usize,
}

impl Driver {
    pub(super) fn note_caller(&mut self, peer: PeerId, connection: ConnectionId) {
        let until = Instant::now() + MAX_STAY;
        self.strangers.push_back(Stranger { peer, connection, until, streams: 0 });
        self.dismiss_strangers();
    }

    pub(super) fn note_stream(&mut self, peer: PeerId) {
        if let Some(stranger) = self.strangers.iter_mut().find(|it| it.peer == peer) {
            stranger.streams += 1;
            self.dismiss_strangers();
        }
    }

    pub(super) fn forget_caller(&mut self, connection: ConnectionId) {
        self.strangers.retain(|stranger| stranger.connection != connection);
    }

    /// Closes the connections of those that are past a limit.
    pub(super) fn dismiss_strangers(&mut self) {
        self.strangers.retain(|it| !self.members.borrow().contains_key(&it.peer));
        let (now, mut count) = (Instant::now(), self.strangers.len());
        self.strangers.retain(|it| {
            let stays = count <= MAX_STRANGERS && now < it.until && it.streams <= MAX_STREAMS;
            if !stays {
                self.swarm.close_connection(it.connection);
                count -= 1;
            }
            stays
        });
    }
}

/// The bytes that a caller may still send, unless it has become a member.
#[derive(Debug, Clone)]
pub(super) struct Allowance {
    peer: PeerId,
    members: Members,
    left: usize,
}

impl Allowance {
    pub(super) fn new(peer: PeerId, members: Members) -> Self {
        Self { peer, members, left: MAX_BYTES }
    }
}

/// A connection that fails once its allowance, if it has one, is overdrawn.
pub(super) struct Metered<C>(pub(super) C, pub(super) Option<Allowance>);

impl<C: AsyncRead + Unpin> AsyncRead for Metered<C> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        let read = ready!(Pin::new(&mut self.0).poll_read(cx, buffer))?;
        match &mut self.1 {
            Some(it) if read <= it.left => it.left -= read,
            Some(it) if !it.members.borrow().contains_key(&it.peer) => {
                return Poll::Ready(Err(io::Error::other("a stranger has sent too much")));
            }
            allowance => *allowance = None,
        }
        Poll::Ready(Ok(read))
    }
}

impl<C: AsyncWrite + Unpin> AsyncWrite for Metered<C> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(cx)
    }

    fn poll_close(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_close(cx)
    }
}
