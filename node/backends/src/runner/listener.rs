//! The runner's socket, which lets in daemons and nobody else.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::Duration;

use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};
use nix::unistd::Pid;
use rustix::fs::{Mode, OFlags};
use smartgrid_datastore::NodeDir;

use crate::link::Link;
use crate::processes;

/// A daemon sends the key as it connects.
const KEY_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct Listener {
    listener: UnixListener,
    /// The socket's entry in the file system.
    file: OwnedFd,
    key: u128,
}

/// The process at the other end; 0 if it is in another namespace.
pub(super) fn peer(socket: &UnixStream) -> io::Result<Pid> {
    Ok(Pid::from_raw(getsockopt(socket, PeerCredentials)?.pid()))
}

impl Listener {
    pub(super) fn open(dir: &NodeDir, key: u128) -> io::Result<Self> {
        let path = dir.runner_socket()?;
        _ = std::fs::remove_file(&path);
        let listener = UnixListener::bind(&path)?;
        listener.set_nonblocking(true)?;
        let file = rustix::fs::open(path.as_ref(), OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        Ok(Self { listener, file, key })
    }

    /// Whether every link to the socket has been deleted, so that no daemon can ever come.
    pub(super) fn is_unreachable(&self) -> bool {
        rustix::fs::fstat(&self.file).is_ok_and(|file| file.st_nlink == 0)
    }

    /// The next caller, if it is a daemon.
    pub(super) fn admit(&self) -> Option<Link> {
        let (socket, _) = self.listener.accept().ok()?;
        // Without file rules, a task that shares the node's user can read the key.
        if processes::is_descendant(peer(&socket).ok()?) {
            return None;
        }
        socket.set_read_timeout(Some(KEY_TIMEOUT)).ok()?;
        let mut link = Link::new(socket);
        link.fill().ok()?;
        (link.pop().ok()? == Some(self.key)).then_some(link)
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.listener.as_fd()
    }
}
