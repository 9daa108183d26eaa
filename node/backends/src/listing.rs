//! Finding some files in the directory of a task that is still running.
//!
//! The task may change anything meanwhile. So each name is opened within its parent, and no
//! symbolic link is ever followed.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use glob::Pattern;
use rustix::fs::{self, AtFlags, CWD, Dir, FileType, Mode, OFlags, Stat};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};
use smartgrid_proto::{
    DeclaredOutputs, Form, FoundEntries, FoundEntry, FoundKind, Hash, RelPath, Size, codec, limits,
};

use crate::scratch::{SlotDir, SlotId};

/// Which files.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Selection {
    /// Files, directories and patterns.
    pub paths: Vec<RelPath>,
    /// The task's data, which only the task sees in its directory.
    pub skipped: Vec<RelPath>,
}

/// A file as it was found. Any write changes this, unless it is through a mapping.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) struct Version {
    pub path: RelPath,
    pub inode: u64,
    pub size: Size,
    pub changed: SystemTime,
}

pub(crate) struct Listing {
    work: OwnedFd,
    pub entries: FoundEntries<Version>,
    /// When any of them was last written, made or renamed.
    pub changed: SystemTime,
}

struct Walk<'a> {
    work: BorrowedFd<'a>,
    selection: &'a Selection,
    selected: DeclaredOutputs<'a>,
    entries: FoundEntries<Version>,
    changed: SystemTime,
}

fn open_directory(parent: impl AsFd, name: impl rustix::path::Arg) -> Result<OwnedFd, Errno> {
    let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    fs::openat(parent, name, flags, Mode::empty())
}

/// The directory that holds a path, and its name there.
fn parent_of<'a>(work: BorrowedFd, path: &'a RelPath) -> Result<(OwnedFd, &'a str), Errno> {
    let (parents, name) = path.as_str().rsplit_once('/').unwrap_or((".", path.as_str()));
    let start = open_directory(work, ".")?;
    Ok((parents.split('/').try_fold(start, open_directory)?, name))
}

fn time(seconds: i64, nanos: impl TryInto<u32>) -> SystemTime {
    UNIX_EPOCH + Duration::new(seconds.try_into().unwrap_or(0), nanos.try_into().unwrap_or(0))
}

impl Listing {
    pub(crate) fn take(work: &Path, selection: &Selection) -> io::Result<Self> {
        let work = open_directory(CWD, work)?;
        let (selected, entries) = (selection.paths.iter().collect(), FoundEntries::new());
        let mut walk =
            Walk { work: work.as_fd(), selection, selected, entries, changed: UNIX_EPOCH };
        walk.add_entries(work.as_fd(), ".")?;
        let Walk { entries, changed, .. } = walk;
        Ok(Self { work, entries, changed })
    }

    pub(crate) fn files(&self) -> impl Iterator<Item = &Version> {
        self.entries.values().filter_map(|entry| match &entry.kind {
            FoundKind::File { origin, .. } => Some(origin),
            _ => None,
        })
    }

    pub(crate) fn size(&self) -> Size {
        Size(self.files().map(|file| file.size.0).fold(0, u64::saturating_add))
    }

    /// Stands for how all of them are now.
    pub(crate) fn digest(&self) -> Hash {
        let state = |(path, entry): (&RelPath, &FoundEntry<Version>)| match &entry.kind {
            FoundKind::File { origin, .. } => codec::encode(&(path, origin)),
            FoundKind::Link(target) => codec::encode(&(path, target)),
            FoundKind::Directory => codec::encode(path),
        };
        Hash::of(&Vec::from_iter(self.entries.iter().flat_map(state)))
    }

    /// Opens one of its files, which must be a plain one of this user's.
    pub(crate) fn open(&self, file: &Version, owner: u32) -> io::Result<File> {
        let (parent, name) = parent_of(self.work.as_fd(), &file.path)?;
        let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        let opened = File::from(fs::openat(parent, name, flags, Mode::empty())?);
        let found = opened.metadata()?;
        if !found.is_file() || found.uid() != owner {
            return Err(io::Error::other(format!("{} is not a file of the task's own", file.path)));
        }
        Ok(opened)
    }
}

impl Walk<'_> {
    fn add_entries(&mut self, directory: BorrowedFd, above: &str) -> io::Result<()> {
        for entry in Dir::read_from(directory)? {
            let entry = entry?;
            let name = entry.file_name();
            let path = name.to_str().ok().and_then(|name| format!("{above}/{name}").parse().ok());
            match path {
                _ if name == c"." || name == c".." => {}
                Some(path) => match self.add(directory, name, path) {
                    // What has gone meanwhile is simply not there.
                    Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                    added => added?,
                },
                None if above.parse().is_ok_and(|above| self.selected.cover(&above)) => {
                    let fault =
                        format!("{above} holds {name:?}, whose path is too long or not UTF-8");
                    return Err(io::Error::other(fault));
                }
                None => {}
            }
        }
        Ok(())
    }

    fn add(&mut self, parent: BorrowedFd, name: &std::ffi::CStr, path: RelPath) -> io::Result<()> {
        let is_selected = self.selected.cover(&path);
        if self.selection.skipped.contains(&path) || !is_selected && !self.may_hold_some(&path) {
            return Ok(());
        }
        let about = |error: Errno| io::Error::new(error.kind(), format!("{path}: {error}"));
        let found = fs::statat(parent, name, AtFlags::SYMLINK_NOFOLLOW).map_err(about)?;
        let entry = match FileType::from_raw_mode(found.st_mode) {
            FileType::Directory => {
                self.add_entries(
                    open_directory(parent, name).map_err(about)?.as_fd(),
                    path.as_str(),
                )?;
                self.entry(FoundKind::Directory, &found)
            }
            FileType::RegularFile if is_selected => self.file(path.clone(), &found),
            FileType::Symlink if is_selected => {
                let target = fs::readlinkat(parent, name, Vec::new()).map_err(about)?;
                self.link(&path, target.to_string_lossy().into(), &found)?
            }
            _ => return Ok(()),
        };
        if is_selected {
            self.changed = self.changed.max(time(found.st_ctime, found.st_ctime_nsec));
            self.entries.insert(path, entry);
        }
        if self.entries.len() >= limits::TREE_ENTRIES {
            return Err(io::Error::other(format!(
                "there are {} files or more",
                limits::TREE_ENTRIES
            )));
        }
        Ok(())
    }

    /// Whether a directory is on the way to a selected path.
    fn may_hold_some(&self, directory: &RelPath) -> bool {
        self.selection.paths.iter().any(|path| {
            let mut levels = path.as_str().split('/');
            for name in directory.as_str().split('/') {
                let matches = |it: Pattern| it.matches_with(name, Form::MATCHING);
                match levels.next() {
                    Some("**") => return true,
                    Some(level)
                        if level == name
                            || DeclaredOutputs::pattern(level).is_some_and(matches) => {}
                    _ => return false,
                }
            }
            true
        })
    }

    fn entry(&self, kind: FoundKind<Version>, found: &Stat) -> FoundEntry<Version> {
        FoundEntry { kind, modified: Some(time(found.st_mtime, found.st_mtime_nsec).into()) }
    }

    fn file(&mut self, path: RelPath, found: &Stat) -> FoundEntry<Version> {
        let (size, changed) =
            (Size(found.st_size as u64), time(found.st_ctime, found.st_ctime_nsec));
        self.changed = self.changed.max(changed);
        let origin = Version { path, inode: found.st_ino, size, changed };
        self.entry(FoundKind::File { origin, size, executable: found.st_mode & 0o100 != 0 }, found)
    }

    /// A link stays one, unless it leads to a file of the task's that would not be there with it.
    fn link(
        &mut self,
        path: &RelPath,
        target: String,
        found: &Stat,
    ) -> io::Result<FoundEntry<Version>> {
        let Some(inside) = within_work(path, &target) else {
            return Ok(self.entry(FoundKind::Link(target), found));
        };
        let is_data =
            inside.places().any(|it| self.selection.skipped.iter().any(|data| data.as_str() == it));
        if !is_data && !self.selected.cover(&inside) {
            let stat = |(parent, name)| fs::statat(parent, name, AtFlags::SYMLINK_NOFOLLOW);
            match parent_of(self.work, &inside).and_then(stat) {
                Ok(it) if FileType::from_raw_mode(it.st_mode).is_file() => {
                    return Ok(self.file(inside, &it));
                }
                Err(Errno::NOENT) => {}
                _ => {
                    return Err(io::Error::other(format!(
                        "{path} is a link to {inside}; name that too"
                    )));
                }
            }
        }
        let target = match target.starts_with('/') {
            true => "../".repeat(path.ancestors().count()) + inside.as_str(),
            false => target,
        };
        Ok(self.entry(FoundKind::Link(target), found))
    }
}

/// The path in a task's directory that the link at `path` names, if it names one there.
fn within_work(path: &RelPath, target: &str) -> Option<RelPath> {
    let is_work = |it: &&Path| {
        let slot = it.parent().and_then(Path::file_name).and_then(|name| name.to_str());
        *it == SlotDir::inside().work()
            || it.ends_with("work") && slot.is_some_and(|name| name.starts_with(SlotId::PREFIX))
    };
    let target = Path::new(target);
    let whole = match target.is_absolute() {
        true => target.strip_prefix(target.ancestors().find(is_work)?).ok()?.into(),
        false => Path::new(path.as_str()).with_file_name(target),
    };
    let mut plain = PathBuf::new();
    for name in &whole {
        if name == ".." { plain.pop().then_some(())? } else { plain.push(name) }
    }
    plain.to_str()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    fn listed(work: &Path, paths: &[&str]) -> Result<Vec<String>, String> {
        let paths = paths.iter().map(|path| path.parse().unwrap()).collect();
        let listing = Listing::take(work, &Selection { paths, skipped: Vec::new() });
        let describe = |(path, entry): (RelPath, FoundEntry<Version>)| match entry.kind {
            FoundKind::Directory => format!("{path}/"),
            FoundKind::File { origin, .. } => format!("{path}={}", origin.path),
            FoundKind::Link(target) => format!("{path}>{target}"),
        };
        Ok(listing.map_err(|it| it.to_string())?.entries.into_iter().map(describe).collect())
    }

    #[test]
    fn a_link_stays_one_unless_its_file_would_be_missing_and_none_leads_out() {
        let work = tempfile::tempdir().unwrap();
        let at = |path: &str| work.path().join(path);
        std::fs::create_dir_all(at("runs/a")).unwrap();
        ["runs/a/m.pt", "runs/a/log", "other"]
            .iter()
            .for_each(|it| std::fs::write(at(it), "").unwrap());
        let links = [
            ("runs/best", "/smartgrid/work/runs/a/m.pt"),
            ("runs/etc", "/etc"),
            ("runs/up", "../other"),
            ("latest", "runs/a"),
        ];
        links.iter().for_each(|(name, target)| symlink(target, at(name)).unwrap());

        assert_eq!(listed(work.path(), &["**/*.pt"]).unwrap(), ["runs/a/m.pt=runs/a/m.pt"]);
        assert_eq!(listed(work.path(), &["runs/etc/passwd", "runs/etc/*"]).unwrap(), [""; 0]);
        assert_eq!(
            listed(work.path(), &["runs"]).unwrap()[4..],
            ["runs/best>../runs/a/m.pt", "runs/etc>/etc", "runs/up=other"]
        );
        assert!(listed(work.path(), &["latest"]).unwrap_err().contains("name that too"));
    }
}
