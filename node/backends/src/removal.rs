//! Removing what a task has left, however deep it is and whatever its permissions.

use std::ffi::{CString, OsStr};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{self, AtFlags, CWD, Mode, OFlags, RawDir};
use rustix::io::Errno;

/// Opens a directory, but not through a link to it.
pub(crate) fn open_directory(at: impl AsFd, name: impl AsRef<Path>) -> Result<OwnedFd, Errno> {
    let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    fs::openat(at, name.as_ref(), flags, Mode::empty())
}

/// Opens a directory and makes it its owner's to change.
fn enter(at: BorrowedFd<'_>, name: &Path) -> io::Result<OwnedFd> {
    let directory = match open_directory(at, name) {
        Err(Errno::ACCESS) => {
            fs::chmodat(at, name, Mode::RWXU, AtFlags::empty())?;
            open_directory(at, name)?
        }
        opened => opened?,
    };
    fs::fchmod(&directory, Mode::RWXU)?;
    Ok(directory)
}

/// Removes a directory with all that it holds.
pub(crate) fn remove(path: &Path) -> io::Result<()> {
    empty(enter(CWD, path)?.as_fd())?;
    std::fs::remove_dir(path)
}

/// Empties a directory that has just been opened.
///
/// A tree may be deeper than the stack, a path or the supply of descriptors allows, so this
/// keeps one directory open and climbs back by `..`.
pub(crate) fn empty(root: BorrowedFd<'_>) -> io::Result<()> {
    empty_but(root, |_| false)
}

/// Likewise, but for some of its entries.
pub(crate) fn empty_but(
    root: BorrowedFd<'_>,
    is_spared: impl Fn(&OsStr) -> bool,
) -> io::Result<()> {
    let mut levels = vec![Level::clear(root, is_spared)?];
    let mut below: Option<OwnedFd> = None;
    while let Some(level) = levels.last() {
        let here = below.as_ref().map_or(root, AsFd::as_fd);
        if let Some(name) = level.directories.last() {
            let name = OsStr::from_bytes(name.to_bytes());
            let child = enter(here, name.as_ref())?;
            levels.push(Level::clear(child.as_fd(), |_| false)?);
            below = Some(child);
            continue;
        }
        levels.pop();
        let Some(above) = levels.last_mut() else { break };
        let parent = open_directory(here, "..")?;
        if fs::fstat(&parent)?.st_ino != above.inode {
            return Err(io::Error::other("a directory was moved while it was being removed"));
        }
        if let Some(name) = above.directories.pop() {
            fs::unlinkat(&parent, name, AtFlags::REMOVEDIR)?;
        }
        below = Some(parent);
    }
    Ok(())
}

struct Level {
    inode: u64,
    /// Those still to be removed; the last is the one below.
    directories: Vec<CString>,
}

impl Level {
    /// Removes all but mount points, and the directories that hold something.
    fn clear(directory: BorrowedFd<'_>, is_spared: impl Fn(&OsStr) -> bool) -> io::Result<Self> {
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut entries = RawDir::new(directory, &mut buffer);
        let mut directories = Vec::new();
        while let Some(entry) = entries.next() {
            let entry = entry?;
            let name = entry.file_name();
            if name != c"." && name != c".." && !is_spared(OsStr::from_bytes(name.to_bytes())) {
                let unlink = |flags| fs::unlinkat(directory, name, flags);
                let unlinked = match unlink(AtFlags::empty()) {
                    Err(Errno::ISDIR) => unlink(AtFlags::REMOVEDIR),
                    unlinked => unlinked,
                };
                match unlinked {
                    Err(Errno::NOTEMPTY | Errno::EXIST) => directories.push(name.to_owned()),
                    // What is mounted there is the site's, and not the task's.
                    Err(Errno::BUSY) => {}
                    unlinked => unlinked?,
                }
            }
        }
        Ok(Self { inode: fs::fstat(directory)?.st_ino, directories })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_is_spared_only_at_the_top() {
        let base = tempfile::tempdir().unwrap();
        std::fs::create_dir(base.path().join("below")).unwrap();
        for name in ["mark", "other", "below/mark"] {
            std::fs::write(base.path().join(name), "").unwrap();
        }
        empty_but(open_directory(CWD, base.path()).unwrap().as_fd(), |it| it == "mark").unwrap();
        let left = std::fs::read_dir(base.path()).unwrap().map(|entry| entry.unwrap().file_name());
        assert_eq!(Vec::from_iter(left), ["mark"]);
    }

    #[test]
    fn a_deep_locked_tree_goes_and_what_it_links_to_stays() {
        let base = tempfile::tempdir().unwrap();
        let (tree, outside) = (base.path().join("tree"), base.path().join("outside"));
        std::fs::create_dir_all(outside.join("kept")).unwrap();
        std::fs::create_dir(&tree).unwrap();
        let mut here = open_directory(CWD, &tree).unwrap();
        for _ in 0..1100 {
            fs::symlinkat(&outside, &here, "link").unwrap();
            fs::mkdirat(&here, "deeper", Mode::RWXU).unwrap();
            let deeper = open_directory(&here, "deeper").unwrap();
            fs::fchmod(std::mem::replace(&mut here, deeper), Mode::empty()).unwrap();
        }

        remove(&tree).unwrap();
        assert!(!tree.exists());
        assert!(outside.join("kept").exists());
    }
}
