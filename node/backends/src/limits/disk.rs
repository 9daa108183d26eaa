//! The limit on the scratch space that a task takes.
//!
//! Counting a task's files takes long, and asking the disk for its free space does not. So they are
//! counted now and then, and at once when the free space has fallen by more than the task had left.

use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::fs::statvfs;
use smartgrid_proto::{Limit, Size};

use super::count::{Amount, Trees};
use super::{Limits, PERIOD, REST};
use crate::processes;
use crate::profile::Layer;
use crate::scratch::SlotDir;

/// The least time between two looks at the free space.
const SOONEST: Duration = Duration::from_millis(10);
/// The next look comes before a task that writes this many bytes a second could pass its limit.
const FASTEST_WRITER: f64 = 4e9;
/// The least time between two counts that nothing calls for.
const ROUTINE: Duration = Duration::from_secs(1);

/// What is to stay free, in bytes and in files, or an eighth of a small disk.
const RESERVE: Amount = [64 << 20, 4096];
/// A task that has no more than this, or than a 256th of what was free, has not filled the disk.
const TRIFLE: Amount = [1 << 20, 256];

/// The scratch space of one task.
pub(crate) struct Disk<'a> {
    slot: &'a SlotDir,
    limits: Limits,
    directories: &'a [PathBuf],
    /// The devices and inodes of the data that is mounted in those.
    data: &'a [(u64, u64)],
    /// What its container writes over its image, and from when on that is asked while it runs.
    layer: Option<(&'a Layer, Instant)>,
    pub next_look: Instant,
    last: Option<Count>,
    /// What was free at its start.
    first_free: Amount,
}

struct Count {
    used: Amount,
    free: Amount,
    at: Instant,
    took: Duration,
}

impl<'a> Disk<'a> {
    pub(crate) fn new(
        slot: &'a SlotDir,
        limits: Limits,
        directories: &'a [PathBuf],
        data: &'a [(u64, u64)],
        layer: Option<&'a Layer>,
    ) -> Self {
        let layer = layer.map(|layer| (layer, Instant::now() + ROUTINE));
        let next_look = Instant::now() + SOONEST;
        let disk = Self {
            slot,
            limits,
            directories,
            data,
            layer,
            next_look,
            last: None,
            first_free: [0; 2],
        };
        Self { first_free: disk.free().unwrap_or_default(), ..disk }
    }

    /// The limit that the task is past, given the length of its logs.
    pub(crate) fn look(&mut self, logged: u64) -> Option<Limit> {
        let now = Instant::now();
        self.next_look = now + PERIOD;
        let free = self.free().ok()?;
        let mut used = match &self.last {
            Some(last) => [0, 1].map(|it| last.used[it] + last.free[it].saturating_sub(free[it])),
            None => [0; 2],
        };
        let pause = match self.excess(used, free) {
            Some(_) => |took: Duration| took * 2,
            None => |took: Duration| ROUTINE.max(took * REST),
        };
        if self.last.as_ref().is_none_or(|last| now >= last.at + pause(last.took)) {
            used = self.count(logged, self.layer.is_some_and(|(_, from)| now >= from));
            self.last = Some(Count { used, free, at: Instant::now(), took: now.elapsed() });
            if let Some(limit) = self.excess(used, free) {
                return Some(limit);
            }
        }
        let most = self.limits.disk.map_or(free[0], |stated| stated.0.min(free[0]));
        let safe = most.saturating_sub(used[0]) as f64 / FASTEST_WRITER;
        self.next_look = Instant::now() + Duration::from_secs_f64(safe).clamp(SOONEST, PERIOD);
        None
    }

    /// What the task had added at the last count.
    pub(crate) fn used(&self) -> Size {
        Size(self.last.as_ref().map_or(0, |last| last.used[0]))
    }

    /// A task that has ended between two looks is still held to what it has stated.
    pub(crate) fn look_at_end(&self, logged: u64) -> Option<Limit> {
        let stated = self.limits.disk?;
        let used = self.count(logged, true);
        (used[0] > stated.0).then_some(Limit::Disk(stated))
    }

    /// A task that states no limit may take as much as it leaves free: its outputs have yet to be
    /// copied, and other tasks write too.
    fn excess(&self, used: Amount, free: Amount) -> Option<Limit> {
        if let Some(stated) = self.limits.disk.filter(|stated| used[0] > stated.0) {
            return Some(Limit::Disk(stated));
        }
        let crowds = |it: usize| {
            let used = used[it];
            let must_leave = if self.limits.disk.is_some() { 1 } else { used };
            free[it] < must_leave && used > TRIFLE[it].max(self.first_free[it] / 256)
        };
        (crowds(0) || crowds(1)).then_some(Limit::FreeSpace(Size(used[0])))
    }

    /// What is free beyond the reserve, on the fuller of the disks that the task writes to.
    fn free(&self) -> io::Result<Amount> {
        let own = Self::free_at(&self.slot.work())?;
        let store = self.layer.and_then(|(layer, _)| Self::free_at(layer.store()?).ok());
        Ok([0, 1].map(|it| own[it].min(store.unwrap_or(own)[it])))
    }

    fn free_at(path: &Path) -> io::Result<Amount> {
        let disk = statvfs(path)?;
        let spare = |free: u64, all: u64, reserve: u64| free.saturating_sub(reserve.min(all / 8));
        let bytes = spare(disk.f_bavail * disk.f_frsize, disk.f_blocks * disk.f_frsize, RESERVE[0]);
        // A file system that makes inodes as they are needed says that it has none.
        let files =
            if disk.f_files > 0 { spare(disk.f_favail, disk.f_files, RESERVE[1]) } else { 1 << 40 };
        Ok([bytes, files])
    }

    /// All that the task has added: its logs, its files, and those that it has deleted and holds open.
    fn count(&self, logged: u64, with_layer: bool) -> Amount {
        let Trees { total: [bytes, files], is_partial, .. } =
            Trees::count(self.directories, self.data);
        let device = rustix::fs::stat(self.slot.work()).map_or(0, |work| work.st_dev);
        let deleted = processes::deleted_files(&processes::tree());
        let deleted: u64 = deleted.iter().filter(|it| it.device == device).map(|it| it.bytes).sum();
        let inputs = self.limits.inputs;
        let layer = self.layer.filter(|_| with_layer).map_or([0; 2], |(layer, _)| layer.size());
        let used = [
            (bytes + deleted).saturating_sub(inputs[0]) + logged + layer[0],
            files.saturating_sub(inputs[1]) + layer[1],
        ];
        // Of a task that cannot be counted, all that has gone may be its own.
        let free = is_partial.then(|| self.free().ok()).flatten().unwrap_or(self.first_free);
        [0, 1].map(|it| used[it].max(self.first_free[it].saturating_sub(free[it])))
    }
}
