//! Yamux, with a bound on the bytes that a connection holds unread.
//!
//! A stream's window grows with the link's speed and delay, and fills whenever the disk falls
//! behind. libp2p's own wrapper lets it grow to 1 GiB, and has no setting for that.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};

use futures::future::{self, Ready};
use futures::{AsyncRead, AsyncWrite};
use libp2p::core::muxing::{StreamMuxer, StreamMuxerEvent};
use libp2p::core::upgrade::{InboundConnectionUpgrade, OutboundConnectionUpgrade, UpgradeInfo};
use yamux::{Config, Connection, ConnectionError, DEFAULT_CREDIT, Mode, Stream};

use super::strangers::{Allowance, Metered};

/// The windows of a connection's streams together grow by this much at most.
const MAX_GROWTH: usize = 32 << 20;
const MAX_STREAMS: usize = 512;
/// With its header, it just fits one message of noise.
const FRAME: usize = 62 << 10;
/// This many of a peer's new streams wait to be taken up; further ones are reset.
const MAX_WAITING: usize = 256;

/// Turns a secured connection into a [`Muxer`].
#[derive(Debug, Clone, Default)]
pub(super) struct Yamux(
    /// It binds the other end if that is the caller.
    pub(super) Option<Allowance>,
);

impl UpgradeInfo for Yamux {
    type Info = &'static str;
    type InfoIter = [&'static str; 1];

    fn protocol_info(&self) -> Self::InfoIter {
        ["/yamux/1.0.0"]
    }
}

impl<C: AsyncRead + AsyncWrite + Unpin> InboundConnectionUpgrade<C> for Yamux {
    type Output = Muxer<Metered<C>>;
    type Error = Infallible;
    type Future = Ready<Result<Self::Output, Infallible>>;

    fn upgrade_inbound(self, socket: C, _: Self::Info) -> Self::Future {
        future::ok(Muxer::new(Metered(socket, self.0), Mode::Server))
    }
}

impl<C: AsyncRead + AsyncWrite + Unpin> OutboundConnectionUpgrade<C> for Yamux {
    type Output = Muxer<Metered<C>>;
    type Error = Infallible;
    type Future = Ready<Result<Self::Output, Infallible>>;

    fn upgrade_outbound(self, socket: C, _: Self::Info) -> Self::Future {
        future::ok(Muxer::new(Metered(socket, None), Mode::Client))
    }
}

pub(super) struct Muxer<C> {
    connection: Connection<C>,
    waiting: VecDeque<Stream>,
    taker: Option<Waker>,
}

impl<C: AsyncRead + AsyncWrite + Unpin> Muxer<C> {
    fn new(socket: C, mode: Mode) -> Self {
        let mut config = Config::default();
        let windows = MAX_STREAMS * DEFAULT_CREDIT as usize + MAX_GROWTH;
        config.set_max_num_streams(MAX_STREAMS).set_max_connection_receive_window(Some(windows));
        config.set_split_send_size(FRAME);
        let connection = Connection::new(socket, config, mode);
        Self { connection, waiting: VecDeque::new(), taker: None }
    }

    /// Asking for the next stream is also what moves the bytes of all the others.
    fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Result<Stream, ConnectionError>> {
        self.connection.poll_next_inbound(cx).map(|it| it.unwrap_or(Err(ConnectionError::Closed)))
    }
}

type Polled<T> = Poll<Result<T, ConnectionError>>;

impl<C: AsyncRead + AsyncWrite + Unpin> StreamMuxer for Muxer<C> {
    type Substream = Stream;
    type Error = ConnectionError;

    fn poll_inbound(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled<Stream> {
        if let Some(stream) = self.waiting.pop_front() {
            return Poll::Ready(Ok(stream));
        }
        let next = self.poll_next(cx);
        if next.is_pending() {
            self.taker = Some(cx.waker().clone());
        }
        next
    }

    fn poll_outbound(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled<Stream> {
        self.connection.poll_new_outbound(cx)
    }

    /// Leaves it to the drop that follows. A polite close would wait for a peer that is dead or
    /// does not read, and would not wake those who read from the streams.
    fn poll_close(self: Pin<&mut Self>, _: &mut Context<'_>) -> Polled<()> {
        Poll::Ready(Ok(()))
    }

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled<StreamMuxerEvent> {
        let stream = ready!(self.poll_next(cx))?;
        if self.waiting.len() < MAX_WAITING {
            self.waiting.push_back(stream);
            self.taker.take().into_iter().for_each(Waker::wake);
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use futures::future::poll_fn;
    use futures::{AsyncReadExt, AsyncWriteExt};
    use libp2p::core::muxing::StreamMuxerExt;
    use tokio::time::timeout;
    use tokio_util::compat::TokioAsyncReadCompatExt;

    use super::*;

    /// The far end is libp2p's own yamux. The paused clock moves only once nothing else can.
    #[tokio::test(start_paused = true)]
    async fn a_far_sender_gets_only_so_far_ahead_of_a_reader_that_stops() {
        let (near, far) = tokio::io::duplex(1 << 20);
        let mut near = Muxer::new(near.compat(), Mode::Server);
        let mut far =
            libp2p::yamux::Config::default().upgrade_outbound(far.compat(), "").await.unwrap();
        // This is the link's delay, which yamux takes from the real clock with its first ping.
        assert!(futures::poll!(poll_fn(|cx| near.poll_unpin(cx))).is_pending());
        std::thread::sleep(Duration::from_millis(500));

        let mut sender = poll_fn(|cx| far.poll_outbound_unpin(cx)).await.unwrap();
        tokio::spawn(poll_fn(move |cx| far.poll_unpin(cx)));
        sender.write_all(&[0]).await.unwrap();
        let mut reader = poll_fn(|cx| near.poll_inbound_unpin(cx)).await.unwrap();
        tokio::spawn(poll_fn(move |cx| near.poll_unpin(cx)));
        reader.read_exact(&mut [0]).await.unwrap();

        let (piece, mut buffer) = (vec![0; 1 << 20], vec![0; 1 << 20]);
        for _ in 0..4 * MAX_GROWTH / piece.len() {
            tokio::try_join!(sender.write_all(&piece), reader.read_exact(&mut buffer)).unwrap();
        }
        let mut ahead = 0;
        while let Ok(written) = timeout(Duration::from_secs(1), sender.write(&piece)).await {
            ahead += written.unwrap();
        }
        assert!(ahead <= MAX_GROWTH + DEFAULT_CREDIT as usize, "{ahead} bytes are unread");
    }
}
