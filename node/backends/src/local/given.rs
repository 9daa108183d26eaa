//! Telling what a task was given from what it has made, so that only the latter goes home.
//!
//! The record lies on disk, as the daemon that collects a task's outputs may not be the one that
//! placed its inputs. Most tasks need none.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use smartgrid_proto::{AttemptId, Hash, RelPath, codec};

/// Those of a task's files that could be taken for its outputs.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Given {
    /// By their stamps.
    files: BTreeMap<[u8; 16], GivenAs>,
    /// The paths of its data.
    pub(super) data: BTreeSet<RelPath>,
    /// Whether it may do without its outputs. What the runner holds of them cannot gain a field.
    pub(super) has_optional_outputs: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum GivenAs {
    Input,
    Project,
}

/// It changes when a file is written or replaced. A directory or a link has only its path.
fn stamp(path: &RelPath, file: Option<&Metadata>) -> [u8; 16] {
    let state = file.map(|it| (it.ino(), it.len(), it.mtime(), it.mtime_nsec(), it.mode()));
    let Hash(hash) = Hash::of(&codec::encode(&(path, state)));
    std::array::from_fn(|at| hash[at])
}

impl Given {
    pub(super) fn note(&mut self, path: &RelPath, file: Option<&Metadata>, role: GivenAs) {
        self.files.entry(stamp(path, file)).or_insert(role);
    }

    /// As what a file or directory was given, if it was and has not changed since.
    pub(super) fn role(&self, path: &RelPath, file: Option<&Metadata>) -> Option<GivenAs> {
        (!self.files.is_empty()).then(|| self.files.get(&stamp(path, file)).copied())?
    }
}

/// The directory that holds the records of the attempts under way.
#[derive(Debug)]
pub(super) struct GivenRecords(PathBuf);

impl GivenRecords {
    /// Drops the records of all attempts but these.
    pub(super) fn open(directory: &Path, held: impl Iterator<Item = AttemptId>) -> Self {
        let records = Self(directory.into());
        let kept = BTreeSet::from_iter(held.map(|attempt| records.path(attempt)));
        let found = fs::read_dir(directory).into_iter().flatten().flatten().map(|it| it.path());
        found.filter(|path| !kept.contains(path)).for_each(|path| _ = fs::remove_file(path));
        records
    }

    fn path(&self, attempt: AttemptId) -> PathBuf {
        self.0.join(Hash::of(&codec::encode(&attempt)).to_string())
    }

    /// It needs no sync, as a task does not outlive its machine.
    pub(super) fn write(&self, attempt: AttemptId, given: &Given) -> io::Result<()> {
        if given.files.is_empty() && given.data.is_empty() && !given.has_optional_outputs {
            return Ok(());
        }
        fs::create_dir_all(&self.0)?;
        fs::write(self.path(attempt), codec::encode(given))
    }

    pub(super) fn read(&self, attempt: AttemptId) -> io::Result<Given> {
        match fs::read(self.path(attempt)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Given::default()),
            bytes => codec::decode_record(&bytes?).map_err(io::Error::other),
        }
    }

    pub(super) fn forget(&self, attempt: AttemptId) {
        _ = fs::remove_file(self.path(attempt));
    }
}
