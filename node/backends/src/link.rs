//! Messages over a stream socket, each preceded by its length.

use std::collections::VecDeque;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::event::{PollFd, PollFlags};
use rustix::net::{
    self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};
use serde::{Serialize, de::DeserializeOwned};
use smartgrid_proto::codec;

/// The bytes on their way in and out. This part does no waiting, so the daemon shares it.
#[derive(Debug, Default)]
pub(crate) struct Buffers {
    incoming: Vec<u8>,
    outgoing: Vec<u8>,
}

/// A buffer that one large message has grown is not kept at that size.
const KEPT_CAPACITY: usize = 64 << 10;

fn consume(buffer: &mut Vec<u8>, count: usize) {
    buffer.drain(..count);
    if buffer.is_empty() {
        buffer.shrink_to(KEPT_CAPACITY);
    }
}

impl Buffers {
    pub(crate) fn push(&mut self, message: &impl Serialize) {
        let bytes = codec::encode(message);
        self.outgoing.extend((bytes.len() as u32).to_le_bytes());
        self.outgoing.extend(bytes);
    }

    /// The next message, if all of it has come.
    pub(crate) fn pop<T: DeserializeOwned>(&mut self) -> io::Result<Option<T>> {
        let Some((length, rest)) = self.incoming.split_first_chunk() else { return Ok(None) };
        let length = u32::from_le_bytes(*length) as usize;
        if length > 2 * codec::MAX_ENCODED {
            return Err(io::Error::new(io::ErrorKind::InvalidData, "a message is too long"));
        }
        let Some(bytes) = rest.get(..length) else { return Ok(None) };
        let message = codec::decode(bytes)
            .map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))?;
        consume(&mut self.incoming, size_of::<u32>() + length);
        Ok(Some(message))
    }

    pub(crate) fn has_outgoing(&self) -> bool {
        !self.outgoing.is_empty()
    }

    /// Reads once. The end of the stream is an error.
    pub(crate) fn fill(
        &mut self,
        read: impl FnOnce(&mut [u8]) -> io::Result<usize>,
    ) -> io::Result<()> {
        let mut chunk = [0; 16 << 10];
        match read(&mut chunk) {
            Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
            Ok(count) => self.incoming.extend(&chunk[..count]),
            Err(error) if must_wait(&error) => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Writes as much as the socket takes.
    pub(crate) fn flush(
        &mut self,
        mut write: impl FnMut(&[u8]) -> io::Result<usize>,
    ) -> io::Result<()> {
        while self.has_outgoing() {
            match write(&self.outgoing) {
                Ok(count) => consume(&mut self.outgoing, count),
                Err(error) if must_wait(&error) => break,
                Err(error) => {
                    self.outgoing.clear();
                    return Err(error);
                }
            }
        }
        Ok(())
    }
}

fn must_wait(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted)
}

/// The open files that go with some messages. Each arrives no later than its message, and in order.
#[derive(Debug, Default)]
pub(crate) struct Descriptors {
    pub incoming: VecDeque<OwnedFd>,
    pub outgoing: Vec<OwnedFd>,
}

/// Room for as many as the kernel passes at once.
const CONTROL: usize = rustix::cmsg_space!(ScmRights(253));

impl Descriptors {
    pub(crate) fn read(&mut self, socket: impl AsFd, chunk: &mut [u8]) -> io::Result<usize> {
        let mut space = [MaybeUninit::uninit(); CONTROL];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let chunks = &mut [IoSliceMut::new(chunk)];
        let read = net::recvmsg(socket, chunks, &mut control, RecvFlags::CMSG_CLOEXEC)?;
        for message in control.drain() {
            if let RecvAncillaryMessage::ScmRights(files) = message {
                self.incoming.extend(files);
            }
        }
        // The next would be taken for the one that is missing.
        let is_whole = !read.flags.contains(ReturnFlags::CTRUNC);
        is_whole.then_some(read.bytes).ok_or_else(|| io::Error::other("too many files are open"))
    }

    pub(crate) fn write(&mut self, socket: impl AsFd, bytes: &[u8]) -> io::Result<usize> {
        let files = Vec::from_iter(self.outgoing.iter().map(AsFd::as_fd));
        let mut space = [MaybeUninit::uninit(); CONTROL];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if !files.is_empty() && !control.push(SendAncillaryMessage::ScmRights(&files)) {
            return Err(io::Error::other("too many files are passed at once"));
        }
        let count =
            net::sendmsg(socket, &[IoSlice::new(bytes)], &mut control, SendFlags::NOSIGNAL)?;
        self.outgoing.clear();
        Ok(count)
    }
}

/// One end of a connection, which waits or not as its socket does.
#[derive(Debug)]
pub(crate) struct Link {
    socket: UnixStream,
    buffers: Buffers,
    pub files: Descriptors,
}

impl Link {
    pub(crate) fn new(socket: UnixStream) -> Self {
        Self { socket, buffers: Buffers::default(), files: Descriptors::default() }
    }

    pub(crate) fn send(&mut self, message: &impl Serialize) {
        self.buffers.push(message);
        self.flush();
    }

    /// In one write.
    pub(crate) fn send_all(&mut self, messages: impl Iterator<Item = impl Serialize>) {
        messages.for_each(|message| self.buffers.push(&message));
        self.flush();
    }

    /// A failure is left for [`Self::fill`] to find, after all that the other end had sent.
    pub(crate) fn flush(&mut self) {
        _ = self.buffers.flush(|bytes| self.files.write(&self.socket, bytes));
    }

    pub(crate) fn fill(&mut self) -> io::Result<()> {
        self.buffers.fill(|chunk| self.files.read(&self.socket, chunk))
    }

    pub(crate) fn pop<T: DeserializeOwned>(&mut self) -> io::Result<Option<T>> {
        self.buffers.pop()
    }

    /// Waits for a message, on a socket that blocks.
    pub(crate) fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        loop {
            match self.pop()? {
                Some(message) => return Ok(message),
                None => self.fill()?,
            }
        }
    }

    pub(crate) fn stop_blocking(&self) -> io::Result<()> {
        self.socket.set_nonblocking(true)
    }

    pub(crate) fn interest(&self) -> PollFd<'_> {
        let out = if self.buffers.has_outgoing() { PollFlags::OUT } else { PollFlags::empty() };
        PollFd::new(self, PollFlags::IN | out)
    }
}

impl AsFd for Link {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn a_message_is_whole_or_not_there() {
        let (mut sender, mut receiver) = (Buffers::default(), Buffers::default());
        sender.push(&"one");
        sender.push(&"two");
        let mut messages = Vec::new();
        for byte in sender.outgoing {
            receiver.fill(|chunk| [byte].as_slice().read(chunk)).unwrap();
            messages.extend(receiver.pop::<String>().unwrap());
        }
        assert_eq!(messages, ["one", "two"]);
    }

    #[test]
    fn a_forged_length_is_refused_before_its_bytes_come() {
        let mut buffers = Buffers { incoming: vec![0xff; 4], ..Buffers::default() };
        assert!(buffers.pop::<String>().is_err());
    }
}
