//! The room that is left on a node's disk.

use std::fs::{self, File};
use std::io;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use rustix::fs::{FallocateFlags, StatVfs, fallocate, statvfs};
use smartgrid_proto::Size;

use crate::NodeDir;

/// The disk is full with less than this free, or than a sixteenth of a small disk.
const MARGIN: u64 = 16 << 20;
/// This many free inodes count as one margin, or a sixteenth of a disk that has few.
const MARGIN_INODES: u64 = 256;
/// The reserve holds this many inodes, which is enough for a node to start and answer.
const RESERVED_INODES: usize = 16;
/// The pause after a try at the reserve that has met a quota.
const RETRY: Duration = Duration::from_secs(10);
/// Guests leave this much free beside the reserve, or a tenth of a small disk.
const KEPT_FROM_GUESTS: u64 = 1 << 30;

/// Keeps a reserve on the disk, and gives it up to the store when all else is used.
///
/// The disk counts as full for as long as the reserve is gone. A quota shows in no figure of the
/// disk, so the reserve is taken again only if that succeeds with room to spare.
#[derive(Debug, Clone)]
pub struct Room {
    dir: NodeDir,
    /// When the reserve last could not be taken. For a moment, a try takes all that a quota has left.
    failed: Arc<Mutex<Option<Instant>>>,
}

struct Measure {
    /// Scarce inodes count as bytes that are as scarce.
    free: u64,
    margin: u64,
    /// The size that the reserve should have.
    reserve: u64,
}

impl Room {
    /// That of the disk which a node's directory is on.
    pub fn of(dir: &NodeDir) -> Self {
        Self { dir: dir.clone(), failed: Arc::default() }
    }

    /// Whether an error says that the disk, its inodes or a quota are used up.
    pub fn is_lacking(error: &io::Error) -> bool {
        matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
    }

    fn measure(&self) -> io::Result<Measure> {
        let disk = self.disk()?;
        let margin = MARGIN.min(disk.f_blocks * disk.f_frsize / 16);
        // A file system that makes inodes as they are needed says that it has none.
        let per_inode = margin.checked_div(MARGIN_INODES.min(disk.f_files / 16));
        let by_inodes = per_inode.map_or(u64::MAX, |bytes| disk.f_favail.saturating_mul(bytes));
        // To delete rows is to write: sled's file grows until it is compacted into a new one.
        let rows = fs::metadata(self.dir.store().join("db")).map_or(0, |it| it.len());
        let reserve = margin + rows;
        Ok(Measure { free: by_inodes.min(disk.f_bavail * disk.f_frsize), margin, reserve })
    }

    fn disk(&self) -> io::Result<StatVfs> {
        Ok(statvfs(self.dir.path())?)
    }

    /// The bytes that are free, and the inodes if their number is limited.
    pub fn free(&self) -> io::Result<(Size, Option<u64>)> {
        let disk = self.disk()?;
        Ok((Size(disk.f_bavail * disk.f_frsize), (disk.f_files > 0).then_some(disk.f_favail)))
    }

    /// The free bytes that guests may take. The rest are for the node's own users.
    pub(crate) fn spare(&self) -> Size {
        let (free, margin) = self.measure().map_or((u64::MAX, 0), |it| (it.free, it.margin));
        let disk = self.disk().map_or(0, |disk| disk.f_blocks * disk.f_frsize);
        Size(free.saturating_sub(margin + KEPT_FROM_GUESTS.min(disk / 10)))
    }

    /// Gives the reserve up or takes it again, as is due, and says whether the disk is full.
    pub fn is_full(&self) -> bool {
        let Ok(Measure { free, margin, reserve }) = self.measure() else { return false };
        let is_full = match fs::metadata(self.dir.reserve()) {
            Ok(kept) if kept.len() + margin / 16 >= reserve => free < margin,
            Ok(kept) => {
                free < margin + (reserve - kept.len())
                    || self.reserve(reserve, 0).is_err_and(|it| Self::is_lacking(&it))
            }
            Err(_) if free < reserve + 2 * margin => true,
            Err(_) => {
                let mut failed = self.failed.lock().unwrap_or_else(PoisonError::into_inner);
                if failed.is_none_or(|at| at.elapsed() >= RETRY) {
                    let taken = self.reserve(reserve, 2 * margin);
                    *failed = taken.is_err_and(|it| Self::is_lacking(&it)).then(Instant::now);
                }
                failed.is_some()
            }
        };
        if is_full {
            self.give_up_reserve();
        }
        is_full
    }

    /// Sets some bytes aside, if there is room for `more` too.
    fn reserve(&self, bytes: u64, more: u64) -> io::Result<()> {
        let inodes = self.dir.reserved_inodes();
        fs::create_dir_all(&inodes)?;
        for number in 0..RESERVED_INODES {
            File::create(inodes.join(number.to_string()))?;
        }
        self.try_out(if more > 0 { bytes + more } else { 0 })?;
        let file = File::options().append(true).create(true).open(self.dir.reserve())?;
        // Where the file system cannot set room aside, the file still marks the state.
        allocate(&file, bytes).and_then(|()| file.set_len(bytes))
    }

    /// Fails unless the node may take so many bytes, and a few inodes.
    fn try_out(&self, bytes: u64) -> io::Result<()> {
        let files = (0..RESERVED_INODES / 2).map(|_| tempfile::tempfile_in(self.dir.path()));
        allocate(&files.collect::<io::Result<Vec<_>>>()?[0], bytes.max(1))
    }

    /// Has the disk count as full, as when a write has found no room.
    pub fn give_up_reserve(&self) {
        fs::remove_file(self.dir.reserve()).ok();
        fs::remove_dir_all(self.dir.reserved_inodes()).ok();
    }

    /// As [`Room::is_full`], but it changes nothing.
    pub fn is_short(&self) -> bool {
        !self.dir.reserve().exists() || self.measure().is_ok_and(|it| it.free < it.margin)
    }

    /// Whether the disk itself has room enough, so that only a quota can make it full.
    pub fn is_ample(&self) -> bool {
        self.measure().is_ok_and(|it| it.free >= it.reserve + 2 * it.margin)
    }

    /// Whether there is too little even for the store.
    pub fn is_exhausted(&self) -> bool {
        self.measure().is_ok_and(|Measure { free, margin, .. }| {
            free < margin / 4 || self.try_out(margin / 4).is_err_and(|it| Self::is_lacking(&it))
        })
    }

    /// Fails unless a file may grow, which must leave the store some room.
    pub(crate) fn allow_a_file(&self) -> io::Result<()> {
        let Ok(Measure { free, margin, reserve }) = self.measure() else { return Ok(()) };
        let given_up = if self.dir.reserve().exists() { 0 } else { reserve };
        match free < margin / 2 + given_up.saturating_sub(margin) {
            true => Err(io::Error::new(io::ErrorKind::StorageFull, "the disk is full")),
            false => Ok(()),
        }
    }
}

/// Fails only for lack of room.
fn allocate(file: &File, bytes: u64) -> io::Result<()> {
    match fallocate(file, FallocateFlags::empty(), 0, bytes).map_err(io::Error::from) {
        Err(error) if Room::is_lacking(&error) => Err(error),
        _ => Ok(()),
    }
}
