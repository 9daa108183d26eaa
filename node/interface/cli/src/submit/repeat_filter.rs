//! Printing a command's output once, although the command is started twice.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::AsyncWrite;

use crate::warn;

/// The most output of the first start that is remembered.
const MAX_REMEMBERED: usize = 16 << 20;

/// Passes output on, less what repeats the first start's.
pub(crate) struct RepeatFilter<W> {
    to: W,
    state: FilterState,
}

enum FilterState {
    /// The first start has printed this.
    Remembering(Vec<u8>),
    /// The first start's output, and how many bytes of it the second has repeated.
    Comparing(Vec<u8>, usize),
    /// The second went another way, so these bytes, which it repeated, are printed after all.
    Repeating(Vec<u8>),
    Passing,
}

impl<W> RepeatFilter<W> {
    pub(crate) fn new(to: W, may_start_over: bool) -> Self {
        let remembering = may_start_over.then(|| FilterState::Remembering(Vec::new()));
        Self { to, state: remembering.unwrap_or(FilterState::Passing) }
    }

    pub(crate) fn start_over(&mut self) {
        match std::mem::replace(&mut self.state, FilterState::Passing) {
            FilterState::Remembering(printed) => self.state = FilterState::Comparing(printed, 0),
            _ => warn("the command's output begins again"),
        }
    }
}

impl<W: AsyncWrite + Unpin> AsyncWrite for RepeatFilter<W> {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let Self { to, state } = self.get_mut();
        loop {
            match state {
                FilterState::Comparing(printed, at) if *at == printed.len() => {
                    *state = FilterState::Passing
                }
                FilterState::Comparing(printed, at) => {
                    let same = printed[*at..].iter().zip(bytes).take_while(|(a, b)| a == b).count();
                    if same > 0 || bytes.is_empty() {
                        *at += same;
                        return Poll::Ready(Ok(same));
                    }
                    warn("the command prints something else this time, so its output begins again");
                    *state = FilterState::Repeating(printed[..*at].to_vec());
                }
                FilterState::Repeating(rest) if rest.is_empty() => *state = FilterState::Passing,
                FilterState::Repeating(rest) => {
                    let written = ready!(Pin::new(&mut *to).poll_write(cx, rest))?;
                    rest.drain(..written);
                }
                FilterState::Remembering(printed) if printed.len() > MAX_REMEMBERED => {
                    *state = FilterState::Passing
                }
                FilterState::Remembering(printed) => {
                    let written = ready!(Pin::new(to).poll_write(cx, bytes))?;
                    printed.extend(&bytes[..written]);
                    return Poll::Ready(Ok(written));
                }
                FilterState::Passing => return Pin::new(to).poll_write(cx, bytes),
            }
        }
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.to).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.to).poll_shutdown(cx)
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncWriteExt;

    use super::*;

    #[tokio::test]
    async fn what_the_second_start_repeats_is_left_out_unless_it_then_differs() {
        for (second, printed) in [("head\nbody\n", "head\nbody\n"), ("heap\n", "head\nheap\n")] {
            let mut filter = RepeatFilter::new(Vec::new(), true);
            filter.write_all(b"head\n").await.unwrap();
            filter.start_over();
            filter.write_all(second.as_bytes()).await.unwrap();
            assert_eq!(String::from_utf8(filter.to).unwrap(), printed);
        }
    }
}
