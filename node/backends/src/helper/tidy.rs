//! Keeping a task's directories empty from one task to the next.

use std::io;
use std::os::fd::AsFd;
use std::path::PathBuf;

use rustix::fs::{self, CWD, Stat, Timespec, Timestamps, UTIME_OMIT};

use crate::removal;
use crate::shared::MountPoints;

/// More than the step of any file system's clock.
const BACKDATING: i64 = 10;

/// One of the directories that a task can write.
///
/// Most tasks touch few of them, and one `stat` tells that for a fraction of a listing's cost. It
/// is backdated after each emptying, so that a change shows however soon it comes.
pub(super) struct Directory {
    pub path: PathBuf,
    /// What stays in it.
    data: MountPoints,
    /// As it was left.
    left: Stat,
    /// Unknown at first, as the runner may have moved inputs in already.
    was_empty: bool,
}

impl Directory {
    pub(super) fn new(path: PathBuf, data: MountPoints) -> io::Result<Self> {
        Ok(Self { left: fs::lstat(&path)?, was_empty: false, path, data })
    }

    /// Fails if it is no longer the one to which the Landlock rules are bound.
    pub(super) fn check(&self) -> io::Result<Stat> {
        let found = fs::lstat(&self.path)?;
        if found.st_ino != self.left.st_ino || found.st_mode != self.left.st_mode {
            return Err(io::Error::other("the task has replaced or locked its directory"));
        }
        Ok(found)
    }

    pub(super) fn empty(&mut self) -> io::Result<()> {
        let times = |it: &Stat| (it.st_mtime, it.st_mtime_nsec, it.st_ctime, it.st_ctime_nsec);
        let found = self.check()?;
        if self.was_empty && times(&found) == times(&self.left) {
            return Ok(());
        }
        let directory = removal::open_directory(CWD, &self.path)?;
        removal::empty_but(directory.as_fd(), |name| self.data.contains(name))?;
        let last_modification = Timespec { tv_sec: found.st_ctime - BACKDATING, tv_nsec: 0 };
        let last_access = Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT };
        self.was_empty =
            fs::futimens(&directory, &Timestamps { last_access, last_modification }).is_ok();
        self.left = fs::fstat(&directory)?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn a_file_is_found_however_soon_after_an_emptying_it_comes() {
        let place = tempfile::tempdir().unwrap();
        std::fs::set_permissions(&place, PermissionsExt::from_mode(0o700)).unwrap();
        let (mut directory, file) = (
            Directory::new(place.path().into(), MountPoints::default()).unwrap(),
            place.path().join("f"),
        );
        for round in 0..300 {
            if round % 3 < 2 {
                std::fs::write(&file, "").unwrap();
            }
            directory.empty().unwrap();
            assert!(!file.exists(), "in round {round}");
        }
    }
}
