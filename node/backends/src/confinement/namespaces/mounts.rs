//! A task's root: an empty file system, into which all that it may see is mounted.
//!
//! ```text
//! /usr /etc /opt ...   the host's, and those that are `readable`: read-only
//! /smartgrid           its slot, two directories of which are also /tmp and /var/tmp
//! /dev /dev/shm /proc  its own
//! ```

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, FileType, Mode, OFlags, ResolveFlags, fstat, openat2};
use rustix::mount::{
    self, FsMountFlags, FsOpenFlags, MountAttrFlags, MoveMountFlags, OpenTreeFlags,
};

use super::etc;
use crate::confinement::files::{DEVICES, SYSTEM, entries};
use crate::confinement::{Policy, around};
use crate::scratch::SlotDir;

/// Those that stay the task's own if the operator grants the host's. It gets their entries.
const OWN_DIRECTORIES: [&str; 4] = ["/dev", "/dev/shm", "/tmp", "/var/tmp"];

const DEVICE_LINKS: [(&str, &str); 5] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/ptmx", "pts/ptmx"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
];

/// What stands at a path of the task's.
enum Source {
    /// A file or a tree of the host's.
    Host { path: PathBuf, is_writable: bool },
    /// A new file system: its type and its options.
    New(&'static str, Vec<(&'static str, String)>),
}

/// The calling process's root, while it is being furnished.
pub(super) struct Root {
    host: OwnedFd,
    /// The top-level links of the host, such as `/bin`.
    links: Vec<(PathBuf, PathBuf)>,
    /// The file systems that hold nothing but mount points and links.
    frames: Vec<OwnedFd>,
}

impl Root {
    pub(super) fn new() -> io::Result<Self> {
        let host = rustix::fs::open("/", OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        let link = |path: PathBuf| Some((fs::read_link(&path).ok()?, path));
        let links = entries("/".as_ref()).filter_map(link).collect();
        Ok(Self { host, links, frames: Vec::new() })
    }

    /// Returns the slot as it is then seen.
    pub(super) fn furnish(
        mut self,
        policy: &Policy,
        slot: &SlotDir,
        etc: &etc::Files,
    ) -> io::Result<SlotDir> {
        let plan = plan(policy, slot);
        self.switch()?;
        for (target, source) in &plan {
            self.mount(target, source).map_err(|error| {
                io::Error::new(error.kind(), format!("cannot mount {}: {error}", target.display()))
            })?;
        }
        DEVICE_LINKS.iter().for_each(|(link, to)| _ = symlink(to, link));
        etc.iter().try_for_each(|(name, text)| cover(&Path::new("/etc").join(name), text))?;
        self.frames.iter().try_for_each(|frame| make_read_only(frame.as_fd(), 0))?;
        Ok(SlotDir::inside())
    }

    /// Unlike `pivot_root`, this also works where the host runs from its initial RAM disk.
    pub(super) fn switch(&mut self) -> io::Result<()> {
        let root = frame()?;
        attach(&root, "/".as_ref())?;
        rustix::process::fchdir(&root)?;
        rustix::process::chroot(".")?;
        self.frames.push(root);
        self.links.iter().try_for_each(|(to, link)| symlink(to, link))
    }

    fn mount(&mut self, target: &Path, source: &Source) -> io::Result<()> {
        let tree = match source {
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
        let is_emptied = |it: &Path| OWN_DIRECTORIES[1..].iter().any(|own| it == Path::new(own));
        let entry = target.ancestors().skip(1).find(|it| it.parent().is_some_and(is_emptied));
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

/// What goes where. A directory sorts before all that is mounted in it.
fn plan(policy: &Policy, slot: &SlotDir) -> BTreeMap<PathBuf, Source> {
    let hidden = Vec::from_iter(policy.hidden.iter().map(Path::new));
    let system =
        SYSTEM.iter().filter(|it| **it != "/proc").filter_map(|it| fs::canonicalize(it).ok());
    let devices = DEVICES.iter().filter(|it| **it != "/dev/ptmx").map(PathBuf::from);
    let readable = (system.chain(devices))
        .chain(policy.readable.iter().chain(&policy.devices).map(PathBuf::from));
    let granted = readable.map(|it| (it, false));
    let granted = granted.chain(policy.writable.iter().map(|it| (it.into(), true)));

    let mut parts = BTreeMap::new();
    for (path, is_writable) in granted {
        for part in around(path, &hidden).into_iter().flat_map(beside_own) {
            parts.insert(part, is_writable);
        }
    }
    let mut plan = BTreeMap::new();
    for (path, &is_writable) in &parts {
        let has_it = |above: &Path| parts.get(above).is_some_and(|it| *it >= is_writable);
        let is_own = path.starts_with("/proc") || path.starts_with("/dev/pts");
        let is_linked = DEVICE_LINKS.iter().any(|(link, _)| path == Path::new(link))
            || path.parent() == Some("/".as_ref()) && path.is_symlink();
        if is_own || is_linked {
            continue;
        }
        let in_own = |above: &Path| OWN_DIRECTORIES.iter().any(|own| above == Path::new(own));
        if !path.ancestors().skip(1).take_while(|it| !in_own(it)).any(has_it) {
            plan.insert(path.clone(), Source::Host { path: path.clone(), is_writable });
        }
        for (alias, granted) in &policy.aliases {
            // Where a link on the way can be seen, that leads there already.
            let is_seen = |it: &Path| {
                it.is_symlink() && it.parent().is_some_and(|above| above == Path::new("/"))
                    || parts.contains_key(it)
            };
            if let Ok(below) = path.strip_prefix(granted)
                && !Path::new(alias).ancestors().any(is_seen)
            {
                let target = Path::new(alias).join(below).components().collect();
                plan.insert(target, Source::Host { path: path.clone(), is_writable });
            }
        }
    }

    // In one mount, so that a file can be renamed from `TMPDIR` into the working directory.
    let whole = (SlotDir::inside().path().into(), slot.path().into());
    for (target, path) in slot.temporary_mounts().into_iter().chain([whole]) {
        plan.insert(target, Source::Host { path, is_writable: true });
    }
    // One page more than the limit shows that the task has passed it.
    let size = policy.memory.0.min(1 << 60) + rustix::param::page_size() as u64;
    let options = vec![("mode", "700".into()), ("size", size.to_string())];
    plan.insert("/dev/shm".into(), Source::New("tmpfs", options));
    // All sandboxes of a machine share a few thousand terminals.
    let options = vec![("ptmxmode", "600".into()), ("max", "256".into())];
    plan.insert("/dev/pts".into(), Source::New("devpts", options));
    plan.insert("/proc".into(), Source::New("proc", Vec::new()));
    plan
}

/// A granted path, or its entries if the task has its own of that name.
fn beside_own(path: PathBuf) -> Vec<PathBuf> {
    if OWN_DIRECTORIES.iter().any(|own| path == Path::new(own)) {
        entries(&path).flat_map(beside_own).collect()
    } else {
        vec![path]
    }
}

/// Puts a text in the place of one of the host's files, or of a link.
fn cover(target: &Path, text: &str) -> io::Result<()> {
    if target.symlink_metadata().is_err() {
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
