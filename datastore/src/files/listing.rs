//! Going through the stored files, to copy them or to drop some.

use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io};

use smartgrid_proto::{Blob, HomeTag, Size};
use tempfile::{NamedTempFile, TempPath};

use super::FileStore;

/// A file in the store.
#[derive(Debug, Clone)]
pub struct Stored {
    /// Its shelf.
    pub shelf: HomeTag,
    /// Its content.
    pub blob: Blob,
    /// When it was last added or read.
    pub used: SystemTime,
    /// Where it lies.
    pub path: PathBuf,
}

impl FileStore {
    /// The files of the store in this directory, which may be in use.
    pub fn list(root: &Path) -> io::Result<impl Iterator<Item = Stored> + use<>> {
        fn named<T: std::str::FromStr>(
            entry: io::Result<fs::DirEntry>,
        ) -> Option<(T, fs::DirEntry)> {
            let entry = entry.ok()?;
            Some((entry.file_name().to_str()?.parse().ok()?, entry))
        }
        let shelves = fs::read_dir(root)?.filter_map(named::<HomeTag>);
        Ok(shelves.flat_map(|(shelf, directory)| {
            let files = fs::read_dir(directory.path()).into_iter().flatten().filter_map(named);
            files.filter_map(move |(hash, file)| {
                let found = file.metadata().ok()?;
                let blob = Blob { hash, size: Size(found.len()) };
                Some(Stored { shelf, blob, used: found.modified().ok()?, path: file.path() })
            })
        }))
    }

    /// Takes a file out, unless it has been used since it was listed. This is quick; it is
    /// dropping the result that frees the room.
    pub fn take_out(&self, file: &Stored) -> io::Result<Option<TempPath>> {
        if fs::metadata(&file.path)?.modified()? != file.used {
            return Ok(None);
        }
        let bin = NamedTempFile::new_in(self.temporary())?.into_temp_path();
        fs::rename(&file.path, &bin).map(|()| Some(bin))
    }
}
