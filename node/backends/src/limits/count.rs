//! Counting the files in a task's directories, however deep they lie and whatever their modes.

use std::ffi::CString;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::PathBuf;
use std::rc::Rc;

use rustix::fs::{self, AtFlags, CWD, Dir, FileType, Mode, OFlags};
use rustix::io::Errno;

/// Bytes, and files.
pub(crate) type Amount = [u64; 2];

const READABLE: Mode = Mode::RUSR.union(Mode::XUSR);

/// What some trees hold.
#[derive(Default)]
pub(crate) struct Trees<'a> {
    pub total: Amount,
    /// Whether some of it could not be read, as when a task keeps locking a directory.
    pub is_partial: bool,
    /// The devices and inodes of what does not count.
    skipped: &'a [(u64, u64)],
    /// The directories still to be read, each with the one that holds it.
    pending: Vec<(Rc<Opened>, CString)>,
}

impl<'a> Trees<'a> {
    pub(crate) fn count(roots: &[PathBuf], skipped: &'a [(u64, u64)]) -> Self {
        let mut trees = Self { skipped, ..Self::default() };
        roots.iter().for_each(|root| trees.add(Opened::at(CWD, root)));
        while let Some((parent, name)) = trees.pending.pop() {
            trees.add(Opened::at(&parent.directory, name));
        }
        trees
    }

    fn add(&mut self, opened: Result<Opened, Errno>) {
        let listed = opened.and_then(|it| self.list(&Rc::new(it)));
        // What has gone meanwhile takes no room.
        self.is_partial |= !matches!(listed, Ok(()) | Err(Errno::NOENT | Errno::NOTDIR));
    }

    fn list(&mut self, opened: &Rc<Opened>) -> Result<(), Errno> {
        let flags = OFlags::DIRECTORY | OFlags::CLOEXEC;
        for entry in Dir::new(fs::openat(&opened.directory, c".", flags, Mode::empty())?)? {
            let entry = entry?;
            let name = entry.file_name();
            if name == c"." || name == c".." {
                continue;
            }
            let found = match fs::statat(&opened.directory, name, AtFlags::SYMLINK_NOFOLLOW) {
                Err(Errno::NOENT) => continue,
                found => found?,
            };
            if self.skipped.contains(&(found.st_dev, found.st_ino)) {
                continue;
            }
            let is_directory = FileType::from_raw_mode(found.st_mode).is_dir();
            let names = if is_directory { 1 } else { (found.st_nlink as u64).max(1) };
            self.total = [self.total[0] + found.st_blocks as u64 * 512 / names, self.total[1] + 1];
            self.pending.extend(is_directory.then(|| (Rc::clone(opened), name.into())));
        }
        Ok(())
    }
}

/// A directory that its owner can read for as long as this exists.
struct Opened {
    directory: OwnedFd,
    /// The mode that the task has given it, if that had to be changed.
    locked: Option<Mode>,
}

impl Opened {
    fn at(parent: impl AsFd, name: impl rustix::path::Arg) -> Result<Self, Errno> {
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let directory = fs::openat(parent, name, flags, Mode::empty())?;
        let mut opened = Self { directory, locked: None };
        let mode = opened.mode()?;
        if !mode.contains(READABLE) {
            opened.set_mode(mode | READABLE)?;
            opened.locked = Some(mode);
        }
        Ok(opened)
    }

    fn mode(&self) -> Result<Mode, Errno> {
        fs::fstat(&self.directory).map(|it| Mode::from_raw_mode(it.st_mode))
    }

    /// `fchmod` does not take such a descriptor.
    fn set_mode(&self, mode: Mode) -> Result<(), Errno> {
        fs::chmod(format!("/proc/self/fd/{}", self.directory.as_raw_fd()), mode)
    }
}

impl Drop for Opened {
    fn drop(&mut self) {
        // A mode that the task has set meanwhile stays.
        if let Some(mode) = self.locked.filter(|mode| self.mode() == Ok(*mode | READABLE)) {
            _ = self.set_mode(mode);
        }
    }
}
