//! A running node's hold on its directory: the lock, and the API's socket.
//!
//! Both are files that people and cleaners delete, so the node puts them back.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use smartgrid_cli::Failure;
use smartgrid_datastore::NodeDir;
use tokio::net::UnixListener;
use tokio::time::sleep;
use tracing::warn;

/// Two of these are less than a command waits for the socket.
const LOOK: Duration = Duration::from_millis(250);

/// The kernel lets go of it however the process ends.
pub(crate) struct Lock {
    /// Locked, as it cannot be deleted while the store is in it.
    _directory: File,
    /// Locked too, as only that reaches other hosts of a network file system.
    file: File,
    /// The locked directory, wherever it is moved to.
    dir: NodeDir,
}

impl Lock {
    pub(crate) fn take(dir: &NodeDir) -> Result<Self, Failure> {
        Self::try_take(dir).map_err(|error| match error {
            TryLockError::Error(error) => Failure::file("lock", &dir.lock(), error),
            TryLockError::WouldBlock => {
                Failure::bad_input(format!("a node is already running in {}", dir.path().display()))
                    .hint("a second node needs a directory of its own: smartgrid --dir DIR init")
            }
        })
    }

    /// Whether another process has it.
    pub(crate) fn is_held(dir: &NodeDir) -> bool {
        matches!(Self::try_take(dir), Err(TryLockError::WouldBlock))
    }

    fn try_take(dir: &NodeDir) -> Result<Self, TryLockError> {
        let directory = File::open(dir.path()).map_err(TryLockError::Error)?;
        // Some file systems lock only files.
        if let Err(TryLockError::WouldBlock) = directory.try_lock() {
            return Err(TryLockError::WouldBlock);
        }
        let path = format!("/proc/self/fd/{}", directory.as_raw_fd());
        let dir = NodeDir::new(path.as_ref()).map_err(TryLockError::Error)?;
        Ok(Self { file: locked(&dir.lock())?, _directory: directory, dir })
    }

    /// The locked directory, for as long as the lock is held.
    pub(super) fn dir(&self) -> NodeDir {
        self.dir.clone()
    }

    /// Puts the file back whenever it is deleted, and returns when the whole node is.
    pub(super) async fn keep(&mut self) {
        loop {
            let is_unlinked = || self.file.metadata().is_ok_and(|file| file.nlink() == 0);
            twice(|| is_unlinked() || is_deleted(&self.dir)).await;
            if is_deleted(&self.dir) {
                return warn!("the node's directory has been deleted");
            }
            if let Ok(file) = locked(&self.dir.lock()) {
                warn!("the node's lock file was deleted, and has been put back");
                self.file = file;
            }
        }
    }
}

fn locked(path: &Path) -> Result<File, TryLockError> {
    let file = File::create(path).map_err(TryLockError::Error)?;
    file.try_lock().map(|()| file)
}

fn is_deleted(dir: &NodeDir) -> bool {
    [dir.node_key(), dir.config()].iter().all(|it| fs::exists(it).is_ok_and(|is_there| !is_there))
}

/// Returns once something is so at two looks in a row. To act at the first would get in the way of
/// one who is deleting the whole directory.
async fn twice(is_so: impl Fn() -> bool) {
    let mut looks = 0;
    while looks < 2 {
        sleep(LOOK).await;
        looks = if is_so() { looks + 1 } else { 0 };
    }
}

/// Binds the API's socket, and returns what serves it for ever, binding it anew if it is deleted.
pub(super) fn serve_api<S: Fn(UnixListener) -> F, F: Future<Output = ()>>(
    dir: NodeDir,
    serve: S,
) -> io::Result<impl Future<Output = ()>> {
    let mut listener = bind(&dir)?;
    Ok(async move {
        let is_missing = || {
            let found = dir.api_socket().and_then(fs::symlink_metadata);
            found.is_err_and(|error| error.kind() == io::ErrorKind::NotFound) && !is_deleted(&dir)
        };
        loop {
            let rebound = async {
                loop {
                    twice(is_missing).await;
                    if let Ok(listener) = bind(&dir) {
                        return listener;
                    }
                }
            };
            listener = tokio::select! {
                () = serve(listener) => return,
                listener = rebound => listener,
            };
            warn!("the API's socket was deleted, and has been put back");
        }
    })
}

fn bind(dir: &NodeDir) -> io::Result<UnixListener> {
    let socket = dir.api_socket()?;
    // This node holds the lock, so a socket that is still there is a dead node's.
    fs::remove_file(&socket).ok();
    UnixListener::bind(&socket)
}
