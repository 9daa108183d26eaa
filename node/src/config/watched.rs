//! Noticing that a file has been saved.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// A file as it was at some time. Take this before reading it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Watched {
    path: PathBuf,
    version: Option<(SystemTime, u64)>,
}

impl Watched {
    pub(crate) fn of(path: &Path) -> Self {
        let version = fs::metadata(path).and_then(|it| Ok((it.modified()?, it.len()))).ok();
        Self { path: path.to_owned(), version }
    }

    /// The same file, as it is now.
    pub(crate) fn again(&self) -> Self {
        Self::of(&self.path)
    }
}
