//! `exec`: runs a command inside a running task, and exits as it does.

use std::io::{self, IsTerminal, Read};
use std::time::Duration;

use futures::{Sink, SinkExt, Stream, StreamExt};
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetwinsize, tcsetattr};
use smartgrid_api::ExecRequest;
use smartgrid_proto::message::{Exec, ExecFrame, Terminal};
use tokio::io::AsyncWriteExt;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_util::bytes::{Bytes, BytesMut};
use tokio_util::codec::LengthDelimitedCodec;

use super::RunningTask;
use crate::output::unwritable;
use crate::{Client, Exit, Failure, Result, interruption};

/// A site sends a sign of life every few seconds.
const MAX_SILENCE: Duration = Duration::from_secs(60);
const SHELL: [&str; 3] = ["/bin/sh", "-c", "command -v bash >/dev/null && exec bash; exec /bin/sh"];

pub(crate) async fn exec(client: &Client, which: RunningTask, command: Vec<String>) -> Result<()> {
    let (job, task) = which.find(client).await?;
    let command = if command.is_empty() { SHELL.map(String::from).into() } else { command };
    let has_terminal = io::stdin().is_terminal() && io::stdout().is_terminal();
    let kind = std::env::var("TERM").unwrap_or_else(|_| "xterm".into());
    let exec =
        Exec { command, terminal: has_terminal.then(|| Terminal { kind, size: terminal_size() }) };
    let connection = client.enter(job, "/exec", &ExecRequest { task, exec }).await?;
    let (to_task, from_task) = LengthDelimitedCodec::builder()
        .max_frame_length(ExecFrame::MAX_BYTES)
        .new_framed(connection)
        .split();
    let _raw = has_terminal.then(RawMode::enter).transpose().map_err(Failure::bad_input)?;
    let code = tokio::select! {
        code = show(from_task) => code?,
        // A command that has ended takes no more input, but its output may still be on its way.
        () = async { _ = feed(to_task).await; std::future::pending().await } => unreachable!(),
        signal = interruption() => 128 + signal,
    };
    if code == 0 { Ok(()) } else { Err(Failure::quiet(code)) }
}

/// Prints the command's output, and returns its exit code.
async fn show(mut task: impl Stream<Item = io::Result<BytesMut>> + Unpin) -> Result<u8> {
    let (mut stdout, mut stderr) = (tokio::io::stdout(), tokio::io::stderr());
    while let Ok(Some(Ok(frame))) = timeout(MAX_SILENCE, task.next()).await {
        let written = match ExecFrame::parse(&frame) {
            Some(ExecFrame::Stdout(bytes)) => {
                stdout.write_all(bytes).await.and(stdout.flush().await)
            }
            Some(ExecFrame::Stderr(bytes)) => {
                stderr.write_all(bytes).await.and(stderr.flush().await)
            }
            Some(ExecFrame::Exit(code)) => return Ok(code),
            _ => Ok(()),
        };
        written.map_err(unwritable)?;
    }
    Err(Failure::new(
        Exit::Unreachable,
        "the command was cut off: its task has ended, or the connection broke",
    ))
}

/// Sends our input, and the terminal's size when that changes.
async fn feed(mut task: impl Sink<Bytes, Error = io::Error> + Unpin) -> io::Result<()> {
    let (sender, mut input) = mpsc::channel(1);
    // Tokio's own stdin would keep the program from ending while a read is under way.
    std::thread::spawn(move || {
        let mut chunk = vec![0; ExecFrame::MAX_BYTES / 2];
        loop {
            let count = io::stdin().read(&mut chunk).unwrap_or(0);
            if sender.blocking_send(ExecFrame::Stdin(&chunk[..count]).to_bytes()).is_err()
                || count == 0
            {
                return;
            }
        }
    });
    let mut resized = signal(SignalKind::window_change())?;
    loop {
        let frame = tokio::select! {
            Some(frame) = input.recv() => frame,
            _ = resized.recv() => ExecFrame::Resize(terminal_size()).to_bytes(),
        };
        task.send(frame.into()).await?;
    }
}

fn terminal_size() -> [u16; 2] {
    tcgetwinsize(io::stdout()).map_or([24, 80], |size| [size.ws_row, size.ws_col])
}

/// While this lasts, our terminal passes each key on, Ctrl-C too.
struct RawMode(Termios);

impl RawMode {
    fn enter() -> io::Result<Self> {
        let usual = tcgetattr(io::stdin())?;
        let mut raw = usual.clone();
        raw.make_raw();
        tcsetattr(io::stdin(), OptionalActions::Now, &raw)?;
        Ok(Self(usual))
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        _ = tcsetattr(io::stdin(), OptionalActions::Drain, &self.0);
    }
}
