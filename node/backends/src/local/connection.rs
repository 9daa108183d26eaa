//! Finding or starting the runner, and exchanging messages with it.

use std::io;
use std::os::fd::OwnedFd;
use std::process::Stdio;
use std::time::Duration;

use serde::{Serialize, de::DeserializeOwned};
use tokio::io::Interest;
use tokio::net::UnixStream;

use crate::link::{Buffers, Descriptors};
use crate::protocol::{Greeting, OLDEST, Setup, VERSION};
use crate::runner::{self, Record, SpareLinks};
use crate::{Error, Settings};

/// Longer than a new runner waits for an old one to go.
const PATIENCE: Duration = Duration::from_secs(30);

pub(super) struct Connection {
    socket: UnixStream,
    buffers: Buffers,
    pub files: Descriptors,
    /// Whether the runner is of an earlier version.
    pub is_outdated: bool,
}

impl Connection {
    pub(super) fn over(socket: UnixStream) -> Self {
        Self {
            socket,
            buffers: Buffers::default(),
            files: Descriptors::default(),
            is_outdated: false,
        }
    }

    pub(super) async fn open(
        settings: &Settings,
        cgroups: bool,
    ) -> Result<(Self, Greeting), Error> {
        SpareLinks::mended(&settings.dir);
        let open = async {
            match Self::join(settings).await {
                // There is none, or it held nothing and was on its way out.
                Err(Error::Io(_)) => Self::start(settings, cgroups).await,
                joined => joined,
            }
        };
        tokio::time::timeout(PATIENCE, open).await.map_err(|_| Error::Silent)?
    }

    async fn join(settings: &Settings) -> Result<(Self, Greeting), Error> {
        let key = Record::read(&settings.dir)?.key;
        // Lent, as tokio would drop it, and with it the directory, before connecting.
        let socket = UnixStream::connect(&settings.dir.runner_socket()?).await?;
        let mut connection = Self::over(socket);
        connection.push(&key);
        connection.greeting().await
    }

    async fn start(settings: &Settings, cgroups: bool) -> Result<(Self, Greeting), Error> {
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        // This path leads to the running build even if its file has been replaced.
        let mut child = tokio::process::Command::new("/proc/self/exe")
            .arg0(runner::NAME)
            .env_clear()
            .envs(std::env::vars_os().filter(|(name, _)| name == "LD_LIBRARY_PATH"))
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        tokio::spawn(async move { child.wait().await });

        ours.set_nonblocking(true)?;
        let socket = UnixStream::from_std(ours)?;
        let mut connection = Self::over(socket);
        connection.push(&Setup {
            dir: settings.dir.path().into(),
            scratch: std::path::absolute(&settings.scratch)?.components().as_path().into(),
            user: settings.user.clone(),
            cgroups,
        });
        connection.receive::<Result<(), String>>().await?.map_err(Error::Start)?;
        connection.greeting().await
    }

    async fn greeting(mut self) -> Result<(Self, Greeting), Error> {
        match self.receive().await? {
            version @ OLDEST..=VERSION => {
                self.is_outdated = version < VERSION;
                Ok(self.receive().await.map(|greeting| (self, greeting))?)
            }
            other => Err(Error::Version(other)),
        }
    }

    /// Queues a message, which goes out with the next flush or while receiving.
    pub(super) fn push(&mut self, message: &impl Serialize) {
        self.buffers.push(message);
    }

    /// A failure is left for [`Self::receive`] to find, after all that the runner had sent.
    pub(super) fn flush(&mut self) {
        let Self { socket, buffers, files, .. } = self;
        _ = buffers
            .flush(|bytes| socket.try_io(Interest::WRITABLE, || files.write(&socket, bytes)));
    }

    /// Loses nothing if it is cancelled.
    pub(super) async fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        loop {
            if let Some(message) = self.buffers.pop()? {
                return Ok(message);
            }
            self.flush();
            let mut interest = Interest::READABLE;
            if self.buffers.has_outgoing() {
                interest |= Interest::WRITABLE;
            }
            self.socket.ready(interest).await?;
            let Self { socket, buffers, files, .. } = self;
            buffers
                .fill(|chunk| socket.try_io(Interest::READABLE, || files.read(&socket, chunk)))?;
        }
    }
}
