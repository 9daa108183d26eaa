//! Why a daemon cannot have a runner.

use std::io;

use crate::protocol::VERSION;

/// Why [`Local::attach`](crate::Local::attach) failed.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant means")]
pub enum Error {
    #[error("the runner cannot start: {0}")]
    Start(String),
    #[error(
        "the runner that holds this node's tasks speaks version {0} of its protocol, and this \
         build speaks {VERSION}; run the build that started it until those tasks have ended"
    )]
    Version(u32),
    #[error("the runner does not answer; another daemon may be attached to it")]
    Silent,
    #[error("cannot reach the runner: {0}")]
    Io(#[from] io::Error),
}
