//! The room that is left on a node's disk.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;

use rustix::fs::{FallocateFlags, StatVfs, fallocate, statvfs};
use smartgrid_proto::Size;

use crate::NodeDir;

/// The reserve is this large, or a sixteenth of a small disk.
const RESERVE: u64 = 16 << 20;
/// This many free inodes count as one reserve, or a sixteenth of a disk that has few.
const RESERVE_INODES: u64 = 256;
/// Guests leave this much free beside the reserve, or a tenth of a small disk.
const KEPT_FROM_GUESTS: u64 = 1 << 30;

/// Keeps a reserve on the disk, and gives it up to the store when all else is used.
///
/// The disk counts as full for as long as the reserve is gone.
#[derive(Debug, Clone)]
pub struct Room {
    reserve: PathBuf,
}

impl Room {
    /// That of the disk which a node's directory is on.
    pub fn of(dir: &NodeDir) -> Self {
        Self { reserve: dir.reserve() }
    }

    /// The free bytes, and those of the reserve. Scarce inodes count as bytes that are as scarce.
    fn measure(&self) -> io::Result<(u64, u64)> {
        let disk = self.disk()?;
        let reserve = RESERVE.min(disk.f_blocks * disk.f_frsize / 16);
        // A file system that makes inodes as they are needed says that it has none.
        let per_inode = reserve.checked_div(RESERVE_INODES.min(disk.f_files / 16));
        let by_inodes = per_inode.map_or(u64::MAX, |bytes| disk.f_favail.saturating_mul(bytes));
        Ok((by_inodes.min(disk.f_bavail * disk.f_frsize), reserve))
    }

    fn disk(&self) -> io::Result<StatVfs> {
        Ok(statvfs(self.reserve.with_file_name("."))?)
    }

    /// The bytes that are free, and the inodes if their number is limited.
    pub fn free(&self) -> io::Result<(Size, Option<u64>)> {
        let disk = self.disk()?;
        Ok((Size(disk.f_bavail * disk.f_frsize), (disk.f_files > 0).then_some(disk.f_favail)))
    }

    /// The free bytes that guests may take. The rest are for the node's own users.
    pub(crate) fn spare(&self) -> Size {
        let (free, reserve) = self.measure().unwrap_or((u64::MAX, 0));
        let disk = self.disk().map_or(0, |disk| disk.f_blocks * disk.f_frsize);
        Size(free.saturating_sub(reserve + KEPT_FROM_GUESTS.min(disk / 10)))
    }

    /// Gives the reserve up or takes it again, as is due, and says whether the disk is full.
    pub fn is_full(&self) -> bool {
        let Ok((free, reserve)) = self.measure() else { return false };
        let is_kept = self.reserve.exists();
        let is_full = free < reserve * if is_kept { 1 } else { 3 };
        if is_full {
            fs::remove_file(&self.reserve).ok();
        } else if !is_kept && let Ok(file) = File::create(&self.reserve) {
            // Where the file system cannot set room aside, the file still marks the state.
            fallocate(file, FallocateFlags::empty(), 0, reserve).ok();
        }
        is_full
    }

    /// As [`Room::is_full`], but it changes nothing.
    pub(crate) fn is_short(&self) -> bool {
        !self.reserve.exists() || self.measure().is_ok_and(|(free, reserve)| free < reserve)
    }

    /// Whether there is too little even for the store.
    pub fn is_exhausted(&self) -> bool {
        self.measure().is_ok_and(|(free, reserve)| free < reserve / 4)
    }

    /// Fails unless a file may grow, which must leave the store some room.
    pub(crate) fn allow_a_file(&self) -> io::Result<()> {
        match self.measure() {
            Ok((free, reserve)) if free < reserve / 2 => {
                Err(io::Error::new(io::ErrorKind::StorageFull, "the disk is full"))
            }
            _ => Ok(()),
        }
    }
}
