//! Carrying bytes between a job's owner and a command or a port in one of its tasks.

use std::io;
use std::os::fd::OwnedFd;
use std::time::Duration;

use futures::{Sink, SinkExt, Stream, StreamExt};
use rustix::termios::{Winsize, tcsetwinsize};
use smartgrid_proto::AttemptId;
use smartgrid_proto::message::{ExecFrame, Visit};
use tokio::io::unix::AsyncFd;
use tokio::io::{AsyncRead, AsyncWrite, Interest};
use tokio::net::{TcpStream, UnixStream};
use tokio::sync::mpsc;
use tokio_util::bytes::{Bytes, BytesMut};
use tokio_util::codec::LengthDelimitedCodec;

use super::connection::Connection;
use super::{Local, Request};
use crate::protocol::Admission;

/// A silent command sends an empty frame this often, so that it notices when its user has gone.
const HEARTBEAT: Duration = Duration::from_secs(5);
/// After a command's end, its streams are read until they have been silent for this long.
const LINGER: Duration = Duration::from_millis(200);

/// A command that runs in a task, or a connection to one of its ports. Dropping it ends that.
pub struct Visitor {
    helper: Connection,
    is_port: bool,
}

impl Local {
    /// Enters a running attempt, or says why not.
    pub async fn visit(&self, attempt: AttemptId, visit: Visit) -> Result<Visitor, String> {
        let pair = UnixStream::pair().and_then(|(ours, theirs)| {
            let theirs = theirs.into_std()?;
            theirs.set_nonblocking(false).map(|()| (ours, theirs))
        });
        let (ours, theirs) = pair.map_err(|error| error.to_string())?;
        let (mut helper, is_port) = (Connection::over(ours), matches!(visit, Visit::Port(_)));
        self.request(Request::Visit(attempt, visit.into(), theirs.into()));
        helper.receive::<Admission>().await.map_err(|_| "it is not running there now")??;
        Ok(Visitor { helper, is_port })
    }
}

impl Visitor {
    /// Serves its user, until either of the two ends.
    pub async fn relay(mut self, mut user: impl AsyncRead + AsyncWrite + Unpin) -> io::Result<()> {
        let mut files = Vec::from_iter(self.helper.files.incoming.drain(..));
        files.iter().try_for_each(|file| rustix::io::ioctl_fionbio(file, true))?;
        let missing = || io::Error::other("its helper has sent no file");
        if self.is_port {
            let mut port = TcpStream::from_std(files.pop().ok_or_else(missing)?.into())?;
            port.set_nodelay(true)?;
            return tokio::io::copy_bidirectional(&mut user, &mut port).await.map(drop);
        }
        if let [terminal] = &files[..] {
            files.push(terminal.try_clone()?);
        }
        let mut files = files.into_iter().map(register);
        let stdin = files.next().ok_or_else(missing)??;
        let (stdout, stderr) = (files.next().ok_or_else(missing)??, files.next().transpose()?);
        let codec =
            LengthDelimitedCodec::builder().max_frame_length(ExecFrame::MAX_BYTES).new_framed(user);
        let (to_user, from_user) = codec.split();
        tokio::select! {
            fed = feed(from_user, stdin) => fed,
            shown = self.show(to_user, [Some(stdout), stderr]) => shown,
        }
    }

    /// Passes the command's output on, and then its exit code.
    async fn show(
        &mut self,
        mut user: impl Sink<Bytes, Error = io::Error> + Unpin,
        streams: [Option<AsyncFd<OwnedFd>>; 2],
    ) -> io::Result<()> {
        let (sender, mut frames) = mpsc::channel(1);
        let mut readers = tokio::task::JoinSet::new();
        for (is_stderr, stream) in [false, true].into_iter().zip(streams) {
            stream.map(|stream| readers.spawn(read_frames(stream, is_stderr, sender.clone())));
        }
        drop(sender);
        let code: u8 = loop {
            tokio::select! {
                Some(frame) = frames.recv() => user.send(frame).await?,
                code = self.helper.receive() => match code {
                    Ok(code) => break code,
                    Err(_) => return user.close().await,
                },
                () = tokio::time::sleep(HEARTBEAT) => user.send(ExecFrame::Stdout(&[]).to_bytes().into()).await?,
            }
        };
        while let Ok(Some(frame)) = tokio::time::timeout(LINGER, frames.recv()).await {
            user.send(frame).await?;
        }
        user.send(ExecFrame::Exit(code).to_bytes().into()).await?;
        user.close().await?;
        // The user hangs up once it has all. Doing so first could cost it the last frames.
        tokio::time::sleep(HEARTBEAT).await;
        Ok(())
    }
}

#[expect(unsafe_code, reason = "tokio cannot know that the descriptor stays the same")]
fn register(file: OwnedFd) -> io::Result<AsyncFd<OwnedFd>> {
    // SAFETY: an `OwnedFd` keeps one descriptor open until it is dropped, and nothing replaces it.
    Ok(unsafe { AsyncFd::register(file) }?)
}

async fn read_frames(stream: AsyncFd<OwnedFd>, is_stderr: bool, frames: mpsc::Sender<Bytes>) {
    let mut chunk = vec![0; ExecFrame::MAX_BYTES / 2];
    // A terminal's end is an error.
    while let Ok(count @ 1..) =
        stream.async_io(Interest::READABLE, |it| Ok(rustix::io::read(it, &mut chunk[..])?)).await
    {
        let kind = if is_stderr { ExecFrame::Stderr } else { ExecFrame::Stdout };
        _ = frames.send(kind(&chunk[..count]).to_bytes().into()).await;
    }
}

/// Passes the user's input on, until the user has gone.
async fn feed(
    mut user: impl Stream<Item = io::Result<BytesMut>> + Unpin,
    stdin: AsyncFd<OwnedFd>,
) -> io::Result<()> {
    let mut stdin = Some(stdin);
    while let Some(frame) = user.next().await.transpose()? {
        match (ExecFrame::parse(&frame), &stdin) {
            (Some(ExecFrame::Stdin([])), _) => stdin = None,
            (Some(ExecFrame::Stdin(bytes)), Some(file))
                if write_all(file, bytes).await.is_err() =>
            {
                stdin = None
            }
            (Some(ExecFrame::Resize([ws_row, ws_col])), Some(file)) => {
                _ = tcsetwinsize(file, Winsize { ws_row, ws_col, ws_xpixel: 0, ws_ypixel: 0 });
            }
            _ => {}
        }
    }
    Ok(())
}

async fn write_all(file: &AsyncFd<OwnedFd>, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        bytes = &bytes
            [file.async_io(Interest::WRITABLE, |it| Ok(rustix::io::write(it, bytes)?)).await?..];
    }
    Ok(())
}
