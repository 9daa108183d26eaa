//! What stays in a working directory from task to task: the places of its data.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, DirEntry, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use smartgrid_proto::RelPath;

/// The entries of a directory that are data, or lead to some. Data has none below it.
#[derive(Debug, Clone, Default)]
pub(crate) struct MountPoints(BTreeMap<OsString, MountPoints>);

impl<'a> FromIterator<&'a RelPath> for MountPoints {
    fn from_iter<I: IntoIterator<Item = &'a RelPath>>(paths: I) -> Self {
        let mut top = Self::default();
        for path in paths {
            path.as_str()
                .split('/')
                .fold(&mut top, |at, name| at.0.entry(name.into()).or_default());
        }
        top
    }
}

impl MountPoints {
    pub(crate) fn contains(&self, name: &OsStr) -> bool {
        self.0.contains_key(name)
    }

    /// This directory and those that lead to data, each before the ones that it holds.
    pub(crate) fn directories(&self, path: PathBuf) -> Vec<(PathBuf, &Self)> {
        let inner = self.0.iter().filter(|(_, below)| !below.0.is_empty());
        let inner = inner.flat_map(|(name, below)| below.directories(path.join(name)));
        [(path.clone(), self)].into_iter().chain(inner).collect()
    }

    /// Moves all else from one directory to another. It goes entry by entry, as Landlock's rules are
    /// bound to a working directory itself.
    pub(crate) fn move_around(&self, from: &Path, to: &Path) -> io::Result<()> {
        for entry in fs::read_dir(from)? {
            let entry = entry?;
            let target = to.join(entry.file_name());
            match self.0.get(&entry.file_name()) {
                None => rename(&entry, &target)?,
                Some(below) if !below.0.is_empty() && entry.file_type()?.is_dir() => {
                    fs::create_dir_all(&target)?;
                    below.move_around(&entry.path(), &target)?;
                }
                Some(_) => {}
            }
        }
        Ok(())
    }
}

fn rename(entry: &DirEntry, to: &Path) -> io::Result<()> {
    match fs::rename(entry.path(), to) {
        // A directory must be writable to get a new `..`.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            let found = Some(entry.metadata()?).filter(fs::Metadata::is_dir).ok_or(error)?;
            fs::set_permissions(entry.path(), Permissions::from_mode(found.mode() | 0o200))?;
            fs::rename(entry.path(), to)
        }
        renamed => renamed,
    }
}
