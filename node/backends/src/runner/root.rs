//! The root of scratch: claiming it, making slots in it, and taking out what is no longer needed.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::unistd::Pid;
use rustix::fs::{AtFlags, CWD, Mode, OFlags};

use super::lock::lock_within;
use crate::account::Account;
use crate::scratch::{SlotDir, SlotId, StageId};
use crate::shared::MountPoints;
use crate::{processes, removal, sys};

/// Marks a directory as one that a runner may empty. A mistyped setting must not cost its
/// operator their files.
const MARK: &str = ".smartgrid-scratch";

/// Long enough for a runner to notice that its node has been deleted.
const PATIENCE: Duration = Duration::from_secs(3);

pub(super) struct Root {
    path: PathBuf,
    /// Locked, which also keeps systemd from ageing its files away.
    directory: File,
    pub account: Account,
    slots_made: u64,
    rubbish: Vec<PathBuf>,
    /// The child that removes rubbish, which may take long.
    pub janitor: Option<Pid>,
}

fn blame(path: &Path, error: &io::Error) -> io::Error {
    let path = path.display();
    let message = format!("cannot use {path} for scratch: {error}; set `scratch` under [tasks]");
    io::Error::new(error.kind(), message)
}

/// Where a link to this scratch is put if its own path is too long.
fn short_link(scratch: &Path) -> PathBuf {
    let hash = smartgrid_proto::Hash::of(scratch.as_os_str().as_bytes());
    format!("/tmp/sg-{}", &hash.to_string()[..12]).into()
}

pub(super) fn make_private(path: &Path) -> io::Result<()> {
    DirBuilder::new().mode(0o700).create(path)
}

fn is_marked(directory: &File) -> bool {
    rustix::fs::statat(directory, MARK, AtFlags::SYMLINK_NOFOLLOW).is_ok()
}

/// The mark goes last, so that a runner that is killed meanwhile leaves scratch to the next.
fn empty(directory: &File) -> io::Result<()> {
    removal::empty_but(removal::open_directory(directory, ".")?.as_fd(), |name| name == MARK)?;
    removal::empty(removal::open_directory(directory, ".")?.as_fd())
}

/// Makes the directory or adopts it, and leaves it empty and the account's alone.
fn claim(path: &Path, account: &Account) -> io::Result<File> {
    match make_private(path) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
        _ if path.is_symlink() => return Err(io::Error::other("it is a symbolic link")),
        _ => {}
    }
    let directory = File::from(removal::open_directory(CWD, path)?);
    if ![account.uid, nix::unistd::geteuid().as_raw()].contains(&directory.metadata()?.uid()) {
        return Err(io::Error::other("it belongs to another user"));
    }
    if !lock_within(&directory, PATIENCE)? {
        return Err(io::Error::other("another node is using it"));
    }
    if !is_marked(&directory) && fs::read_dir(path)?.next().is_some() {
        return Err(io::Error::other("it holds other files, and must be this node's alone"));
    }
    std::os::unix::fs::fchown(&directory, Some(account.uid), Some(account.gid))?;
    account.visit(|| {
        rustix::fs::fchmod(&directory, Mode::RWXU)?;
        empty(&directory)?;
        let flags = OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        io::Result::Ok(rustix::fs::openat(&directory, MARK, flags, Mode::RUSR)?)
    })?;
    Ok(directory)
}

/// Ends and removes what a runner that is gone has left at this path.
pub(super) fn clear_after(path: &Path) {
    let Ok(directory) = removal::open_directory(CWD, path).map(File::from) else { return };
    if directory.try_lock().is_err() {
        return;
    }
    if let Some(owner) = directory.metadata().ok().filter(|_| is_marked(&directory)) {
        // Tasks outlive a runner only if they had no namespaces, and their helpers were killed too.
        let slots = path.join(SlotId::PREFIX);
        let mark = [b"SMARTGRID_SCRATCH=", slots.as_os_str().as_bytes()].concat();
        for _ in (0..500).take_while(|_| processes::kill_marked(&mark)) {
            std::thread::sleep(Duration::from_millis(2));
        }
        _ = Account::owning(&owner).visit(|| empty(&directory));
    }
    _ = fs::remove_dir(path);
    _ = fs::remove_file(short_link(path));
}

impl Root {
    pub(super) fn claim(path: &Path, account: &Account) -> io::Result<Self> {
        let claimed = fs::create_dir_all(path.parent().unwrap_or(path))
            .and_then(|()| Ok((claim(path, account)?, fs::canonicalize(path)?)));
        let (directory, path) = claimed.map_err(|error| blame(path, &error))?;
        let account = account.clone();
        Ok(Self { path, directory, account, slots_made: 0, rubbish: Vec::new(), janitor: None })
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    /// Root can make a directory that the tasks' user has no way to.
    pub(super) fn check_reach(&self) -> io::Result<()> {
        let error = |_| io::Error::other("the tasks' user cannot enter a directory above it");
        fs::metadata(&self.path).map(drop).map_err(|it| blame(&self.path, &error(it)))
    }

    /// Undoes the work of a task's `chmod`, which Landlock does not govern, or of a cleaner of
    /// temporary files.
    pub(super) fn mend(&mut self) -> io::Result<()> {
        let ours = self.directory.metadata()?;
        match fs::symlink_metadata(&self.path) {
            Ok(found) if (found.dev(), found.ino()) == (ours.dev(), ours.ino()) => {
                if found.mode() & 0o7777 != 0o700 {
                    rustix::fs::fchmod(&self.directory, Mode::RWXU)?;
                }
            }
            _ => self.directory = claim(&self.path, &self.account)?,
        }
        Ok(())
    }

    pub(super) fn slot(&self, id: SlotId) -> SlotDir {
        id.under(&self.path)
    }

    /// A socket's path has at most 107 bytes, and programs make theirs some way below `TMPDIR`.
    pub(super) fn slot_with_short_tmp(&self, id: SlotId) -> SlotDir {
        const SHORT: usize = 48;
        let (slot, link) = (self.slot(id), short_link(&self.path));
        let is_linked = || {
            _ = std::os::unix::fs::symlink(&self.path, &link);
            link.symlink_metadata().is_ok_and(|it| it.uid() == self.account.uid)
                && fs::read_link(&link).is_ok_and(|it| it == self.path)
        };
        if slot.tmp().as_os_str().len() > SHORT && is_linked() {
            slot.with_tmp_through(&link)
        } else {
            slot
        }
    }

    pub(super) fn next_slot(&mut self) -> SlotId {
        self.slots_made += 1;
        SlotId(self.slots_made)
    }

    pub(super) fn make_slot(&mut self) -> io::Result<SlotId> {
        let id = self.next_slot();
        let slot = self.slot(id);
        self.mend()
            .and_then(|()| make_private(slot.path()))
            .and_then(|()| slot.task_directories().iter().try_for_each(|it| make_private(it)))
            .map_err(|error| blame(&self.path, &error))?;
        Ok(id)
    }

    pub(super) fn move_inputs(
        &self,
        from: StageId,
        to: SlotId,
        data: &MountPoints,
    ) -> io::Result<()> {
        let (from, to) = (from.under(&self.path), self.slot(to).work());
        data.move_around(&from, &to)?;
        fs::remove_dir(&from).or_else(|_| removal::remove(&from))
    }

    pub(super) fn discard(&mut self, path: impl Into<PathBuf>) {
        self.rubbish.push(path.into());
    }

    /// Discards the inputs that a daemon was placing when it went.
    pub(super) fn discard_inputs(&mut self) {
        let entries = fs::read_dir(&self.path).into_iter().flatten().flatten();
        let prefix = StageId::PREFIX.as_bytes();
        let staged = entries.filter(|entry| entry.file_name().as_bytes().starts_with(prefix));
        self.rubbish.extend(staged.map(|entry| entry.path()));
    }

    pub(super) fn take_out_rubbish(&mut self) {
        if self.janitor.is_none() && !self.rubbish.is_empty() {
            let remove = || self.rubbish.iter().for_each(|path| _ = removal::remove(path));
            if let Ok(janitor) = sys::fork(&[], remove) {
                self.janitor = Some(janitor);
                self.rubbish.clear();
            }
        }
    }

    pub(super) fn remove(self) {
        _ = rustix::fs::fchmod(&self.directory, Mode::RWXU);
        _ = empty(&self.directory);
        _ = fs::remove_dir(&self.path);
        _ = fs::remove_file(short_link(&self.path));
    }
}
