//! The version of all that a node stores.
//!
//! It lies in a small file of its own, since merely to open a sled database is to write to it.

use std::path::PathBuf;
use std::{fs, io};

use crate::{NodeDir, StoreError, write_private};

/// The version of the directory's layout, its keys and records, and its backups.
pub const FORMAT_VERSION: u32 = 1;

impl NodeDir {
    /// Holds the directory's [`FORMAT_VERSION`], in decimal, on one line. That never changes.
    pub fn format(&self) -> PathBuf {
        self.path().join("format")
    }

    /// Fails if a newer release has written here. It only reads.
    pub fn check_format(&self) -> Result<(), StoreError> {
        // Whatever keeps the directory from being read is told better by what comes next.
        if !self.format().exists() {
            return Ok(());
        }
        match fs::read_to_string(self.format())?.trim().parse() {
            Ok(..=FORMAT_VERSION) => Ok(()),
            Ok(newer) => Err(StoreError::Newer(newer)),
            Err(_) => Err(StoreError::UnknownFormat),
        }
    }

    /// Notes this build's format in a directory that has none yet.
    pub fn note_format(&self) -> io::Result<()> {
        if self.format().exists() {
            return Ok(());
        }
        write_private(&self.format(), format!("{FORMAT_VERSION}\n").as_bytes())
    }
}
