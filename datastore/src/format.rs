//! The version of all that a node stores.
//!
//! It lies in a small file of its own, since merely to open a sled database is to write to it.

use std::path::PathBuf;
use std::{fs, io};

use crate::directory::private_file;
use crate::{NodeDir, Result, StoreError};

/// The version of the directory's layout, its keys and records, and its backups.
pub const FORMAT_VERSION: u32 = 2;

impl NodeDir {
    /// Holds the directory's [`FORMAT_VERSION`], in decimal, on one line. That never changes.
    pub fn format(&self) -> PathBuf {
        self.path().join("format")
    }

    /// The format that the directory is in. It fails if a newer release has written here.
    pub fn format_version(&self) -> Result<u32> {
        // Whatever keeps the directory from being read is told better by what comes next.
        if !self.format().exists() {
            return Ok(FORMAT_VERSION);
        }
        match fs::read_to_string(self.format())?.trim().parse() {
            Ok(known @ ..=FORMAT_VERSION) => Ok(known),
            Ok(newer) => Err(StoreError::Newer(newer)),
            Err(_) => Err(StoreError::UnknownFormat),
        }
    }

    /// Marks the directory as being in this build's format, so that older releases leave it alone.
    /// That must come before anything is written in this format.
    pub fn mark_format(&self) -> io::Result<()> {
        private_file(self.path(), format!("{FORMAT_VERSION}\n").as_bytes())?
            .persist(self.format())?;
        fs::File::open(self.path())?.sync_all()
    }
}
