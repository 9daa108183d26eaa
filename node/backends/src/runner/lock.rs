//! `runner.lock` in the node's directory.
//!
//! The runner, its helpers and its sweeper hold it together, so it comes free only when their
//! tasks are gone.

use std::ffi::OsString;
use std::fs::{self, File, TryLockError};
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use nix::unistd::Pid;
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
use serde::{Deserialize, Serialize};
use smartgrid_datastore::NodeDir;
use smartgrid_proto::codec;

use super::{SpareLinks, listener, root};
use crate::{limits, processes};

/// How long an earlier runner may take to end its tasks and remove their files.
const PATIENCE: Duration = Duration::from_secs(20);
/// A stop is not tried again, and installed software can be very many files on a busy disk.
const PATIENCE_AT_STOP: Duration = Duration::from_secs(300);

fn path(dir: &NodeDir) -> PathBuf {
    dir.path().join("runner.lock")
}

/// What the file says of the latest runner. Like the key itself, it never changes its form.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Record {
    /// A daemon proves with this that it can read the node's directory.
    pub key: u128,
    pub scratch: OsString,
}

impl Record {
    pub(crate) fn read(dir: &NodeDir) -> io::Result<Self> {
        codec::decode(&fs::read(path(dir))?).map_err(io::Error::other)
    }
}

pub(super) struct Lock(File);

impl Lock {
    pub(super) fn take(dir: &NodeDir) -> io::Result<Self> {
        Self::take_within(dir, PATIENCE)
    }

    fn take_within(dir: &NodeDir, patience: Duration) -> io::Result<Self> {
        let mut options = File::options();
        let file = options.write(true).create(true).mode(0o600).open(path(dir))?;
        if !lock_within(&file, patience)? {
            let message = "an earlier runner or one of its tasks has not ended";
            return Err(io::Error::new(io::ErrorKind::TimedOut, message));
        }
        Ok(Self(file))
    }

    pub(super) fn write(&self, record: &Record) -> io::Result<()> {
        self.0.set_len(0)?;
        self.0.write_all_at(&codec::encode(record), 0)
    }

    pub(super) fn file(&self) -> &File {
        &self.0
    }

    /// Whether the node's directory has been deleted, which shows without access to it.
    pub(super) fn is_orphaned(&self) -> bool {
        self.0.metadata().is_ok_and(|file| file.nlink() == 0)
    }
}

impl AsRawFd for Lock {
    fn as_raw_fd(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}

pub(super) fn lock_within(file: &File, patience: Duration) -> io::Result<bool> {
    let start = Instant::now();
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(true),
            Err(TryLockError::Error(error)) => return Err(error),
            Err(TryLockError::WouldBlock) if start.elapsed() > patience => return Ok(false),
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(2)),
        }
    }
}

/// Whether this directory has had a runner, which may still hold tasks.
pub fn has_runner(dir: &NodeDir) -> bool {
    dir.runner_socket().is_ok_and(|socket| socket.as_ref().exists())
        || dir.runner_links().join("runner.sock").exists()
}

/// Unlike an id in a file, the id behind a socket that accepts cannot be stale.
pub(crate) fn runner_pid(dir: &NodeDir) -> Option<Pid> {
    // A runner accepts nobody while a daemon is attached, so its backlog may be full.
    let flags = SocketFlags::NONBLOCK | SocketFlags::CLOEXEC;
    let socket = net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None).ok()?;
    let path = dir.runner_socket().ok()?;
    net::connect(&socket, &SocketAddrUnix::new(path.as_ref()).ok()?).ok()?;
    listener::peer(&UnixStream::from(socket)).ok()
}

/// Ends this directory's runner, if any, with all its tasks, waits until they are gone, and
/// removes its scratch and cgroups. A daemon that is still attached would start another.
pub fn stop_runner(dir: &NodeDir) -> io::Result<()> {
    if !path(dir).exists() && !dir.runner_links().exists() {
        return Ok(());
    }
    if runner_pid(dir).is_none() {
        SpareLinks::mended(dir);
    }
    runner_pid(dir).into_iter().for_each(|pid| processes::send(pid, Signal::SIGTERM));
    let lock = Lock::take_within(dir, PATIENCE_AT_STOP)?;
    limits::clear_after(lock.file());
    if let Ok(record) = Record::read(dir) {
        root::clear_after(record.scratch.as_ref());
    }
    Ok(())
}
