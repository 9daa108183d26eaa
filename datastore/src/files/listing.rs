//! Going through the stored files, to copy them or to drop some.

use std::io::Seek;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::SystemTime;
use std::{fs, io};

use smartgrid_proto::{Blob, Hash, HomeTag, Size};
use tempfile::TempPath;

use super::FileStore;

/// A file in the store.
#[derive(Debug, Clone)]
pub struct Stored {
    /// The home in whose cache it lies.
    pub home: HomeTag,
    /// Its content.
    pub blob: Blob,
    /// When it was last added or read.
    pub used: SystemTime,
    /// Where it lies.
    pub path: PathBuf,
}

impl FileStore {
    /// The files of the store in this directory, which may be in use.
    pub fn list(root: &Path) -> io::Result<Vec<Stored>> {
        let mut all = Vec::new();
        for (home, directory) in named::<HomeTag>(root)? {
            for (hash, path) in named(&directory)? {
                all.extend(Stored::at(home, hash, path)?);
            }
        }
        Ok(all)
    }

    /// Its own files.
    pub fn stored(&self) -> io::Result<Vec<Stored>> {
        Self::list(&self.root)
    }

    /// The file with this hash, if it is here.
    pub fn find(&self, home: HomeTag, hash: Hash) -> io::Result<Option<Stored>> {
        Stored::at(home, hash, self.path(home, hash))
    }

    /// Takes a file out, unless it has been used since it was listed. This is quick; it is
    /// dropping the result that frees the room.
    pub fn take_out(&self, file: &Stored) -> io::Result<Option<TempPath>> {
        if fs::metadata(&file.path)?.modified()? != file.used {
            return Ok(None);
        }
        // A new file would take an inode, and there may be none left.
        let bin = TempPath::try_from_path(
            self.temporary().join(format!("{}-{}", file.home, file.blob.hash)),
        )?;
        fs::rename(&file.path, &bin)?;
        self.whole.forget();
        Ok(Some(bin))
    }
}

impl Stored {
    fn at(home: HomeTag, hash: Hash, path: PathBuf) -> io::Result<Option<Self>> {
        let Some(found) = unless_gone(fs::metadata(&path))? else { return Ok(None) };
        let blob = Blob { hash, size: Size(found.len()) };
        Ok(Some(Self { home, blob, used: found.modified()?, path }))
    }

    /// Opens it and reads it through, which does not count as a use. Gives nothing if it has been
    /// pruned since it was listed, and [`io::ErrorKind::InvalidData`] if it is damaged.
    pub fn open_checked(&self) -> io::Result<Option<fs::File>> {
        let Some(mut file) = unless_gone(fs::File::open(&self.path))? else { return Ok(None) };
        if blake3::Hasher::new().update_reader(&file)?.finalize() != self.blob.hash.0 {
            return Err(io::ErrorKind::InvalidData.into());
        }
        file.rewind().map(|()| Some(file))
    }
}

/// The entries of a directory whose names are of this type.
fn named<T: FromStr>(directory: &Path) -> io::Result<Vec<(T, PathBuf)>> {
    let entries = unless_gone(fs::read_dir(directory))?.into_iter().flatten();
    let name =
        |entry: fs::DirEntry| Some((entry.file_name().to_str()?.parse().ok()?, entry.path()));
    entries.filter_map(|entry| entry.map(name).transpose()).collect()
}

fn unless_gone<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}
