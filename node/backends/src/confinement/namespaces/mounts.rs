//! A task's root: an empty file system, into which all that it may see is mounted.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::symlink;
use std::path::Path;

use rustix::fs::{CWD, FileType, Mode, OFlags, ResolveFlags, fstat, openat2};
use rustix::mount::{
    self, FsMountFlags, FsOpenFlags, MountAttrFlags, MoveMountFlags, OpenTreeFlags,
};

use super::etc;
use super::plan::{self, Plan, Source};

/// The calling process's root, while it is being furnished.
pub(super) struct Root {
    host: OwnedFd,
    /// The file systems that hold nothing but mount points and links.
    frames: Vec<OwnedFd>,
}

impl Root {
    /// Gives the calling process an empty root. Unlike `pivot_root`, this also works where the host
    /// runs from its initial RAM disk.
    pub(super) fn switch() -> io::Result<Self> {
        let host = rustix::fs::open("/", OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        let root = frame()?;
        attach(&root, "/".as_ref())?;
        rustix::process::fchdir(&root)?;
        rustix::process::chroot(".")?;
        Ok(Self { host, frames: vec![root] })
    }

    pub(super) fn furnish(mut self, plan: &Plan, etc: &etc::Files) -> io::Result<()> {
        for (target, source) in plan {
            self.mount(target, source).map_err(|error| {
                io::Error::new(error.kind(), format!("cannot mount {}: {error}", target.display()))
            })?;
        }
        etc.iter().try_for_each(|(name, text)| cover(&Path::new("/etc").join(name), text))?;
        self.frames.iter().try_for_each(|frame| make_read_only(frame.as_fd(), 0))
    }

    fn mount(&mut self, target: &Path, source: &Source) -> io::Result<()> {
        let tree = match source {
            Source::Link(to) => {
                fs::create_dir_all(target.parent().unwrap_or(target))?;
                return symlink(to, target);
            }
            Source::New(kind, options) => new_file_system(kind, options)?,
            Source::Host { path, is_writable } => {
                let relative = path.strip_prefix("/").unwrap_or(path);
                // The path had no link in it. One that is there now is a task's work.
                let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
                let resolve = ResolveFlags::NO_SYMLINKS;
                let Ok(found) = openat2(&self.host, relative, flags, Mode::empty(), resolve) else {
                    return Ok(());
                };
                let tree = copy(found)?;
                if !is_writable {
                    make_read_only(tree.as_fd(), libc::AT_RECURSIVE)?;
                }
                tree
            }
        };
        if target.symlink_metadata().is_err() {
            let kind = FileType::from_raw_mode(fstat(&tree)?.st_mode);
            self.make_mount_point(target, kind.is_dir())?;
        }
        attach(&tree, target)
    }

    fn make_mount_point(&mut self, target: &Path, is_directory: bool) -> io::Result<()> {
        // A directory that is emptied after each task may hold nothing else than mount points.
        let entry =
            target.ancestors().skip(1).find(|it| it.parent().is_some_and(plan::is_temporary));
        if let Some(entry) = entry.filter(|entry| !entry.exists()) {
            fs::create_dir(entry)?;
            let frame = frame()?;
            attach(&frame, entry)?;
            self.frames.push(frame);
        }
        if is_directory {
            return fs::create_dir_all(target);
        }
        fs::create_dir_all(target.parent().unwrap_or(target))?;
        File::create_new(target).map(drop)
    }
}

/// Puts a text in the place of one of the host's files, or of a link.
fn cover(target: &Path, text: &str) -> io::Result<()> {
    if target.symlink_metadata().is_err() {
        // This succeeds where `/etc` is not the host's own directory.
        _ = fs::write(target, text);
        return Ok(());
    }
    let place = Path::new("/dev/.etc").join(target.file_name().unwrap_or_default());
    fs::create_dir_all("/dev/.etc")?;
    fs::write(&place, text)?;
    let tree = copy(File::open(&place)?)?;
    make_read_only(tree.as_fd(), 0)?;
    attach(&tree, target)
}

fn frame() -> io::Result<OwnedFd> {
    new_file_system("tmpfs", &[("mode", "755".into())])
}

pub(super) fn new_file_system(kind: &str, options: &[(&str, String)]) -> io::Result<OwnedFd> {
    let context = mount::fsopen(kind, FsOpenFlags::FSOPEN_CLOEXEC)?;
    mount::fsconfig_set_string(&context, "source", kind)?;
    for (name, value) in options {
        mount::fsconfig_set_string(&context, *name, value)?;
    }
    mount::fsconfig_create(&context)?;
    Ok(mount::fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, MountAttrFlags::MOUNT_ATTR_NOSUID)?)
}

/// A mount of a file, or of a directory with all that is mounted below it.
fn copy(source: impl AsFd) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC;
    let flags = flags | OpenTreeFlags::AT_RECURSIVE | OpenTreeFlags::AT_EMPTY_PATH;
    Ok(mount::open_tree(source, "", flags)?)
}

fn attach(tree: &OwnedFd, target: &Path) -> io::Result<()> {
    Ok(mount::move_mount(tree, "", CWD, target, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?)
}

#[allow(unsafe_code)]
pub(super) fn make_read_only(tree: BorrowedFd<'_>, flags: libc::c_int) -> io::Result<()> {
    let attributes = libc::mount_attr {
        attr_set: libc::MOUNT_ATTR_RDONLY,
        attr_clr: 0,
        propagation: 0,
        userns_fd: 0,
    };
    let (fd, flags, size) =
        (tree.as_raw_fd(), flags | libc::AT_EMPTY_PATH, size_of_val(&attributes));
    // SAFETY: the kernel only reads the empty path, and `size` bytes of the attributes.
    let result = unsafe {
        libc::syscall(libc::SYS_mount_setattr, fd, c"".as_ptr(), flags, &attributes, size)
    };
    Ok(nix::errno::Errno::result(result).map(drop)?)
}
