//! Dropping the data and software that nothing uses.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use smartgrid_proto::{JobId, Size};
use tokio::sync::oneshot;

use super::cache::{Record, age};
use super::{Cache, Item, Key};
use crate::removal;

/// An item is kept for this long after its last use, unless the disk is short.
const FRESH: Duration = Duration::from_secs(3600);
/// An item that is being begun has no lock for a moment.
const MOMENT: Duration = Duration::from_secs(10);
/// An idle helper holds its items for a second or two, so a purge tries so often, with such pauses.
const PURGE_TRIES: (usize, Duration) = (12, Duration::from_millis(250));
/// A disk is short with fewer bytes or files free than these, or than an eighth of a small one.
const AMPLE: [u64; 2] = [1 << 30, 10_000];

/// How much data and software a site keeps while no task uses it.
#[derive(Debug, Clone, Copy)]
pub struct Retention {
    /// The most in all. With 0, not even what was used a moment ago is kept.
    pub cap: Size,
    /// For how long after its last use.
    pub keep: Duration,
}

impl Retention {
    /// Drops only what a short disk calls for.
    pub(crate) const ALL: Self = Self { cap: Size(u64::MAX), keep: Duration::MAX };
}

/// Deleted jobs, and who waits to hear for which of them nothing is left.
pub(crate) type Purge = (BTreeSet<JobId>, oneshot::Sender<BTreeSet<JobId>>);

struct Listed {
    item: Item,
    /// `None` if it is not whole, or has been replaced.
    link: Option<PathBuf>,
    size: Size,
    idle: Duration,
}

impl Cache {
    /// Whether its disk would be short with this much more on it.
    fn is_short(&self, more: Size) -> bool {
        let Ok(disk) = self.account.visit(|| rustix::fs::statvfs(&self.root)) else { return false };
        let free = (disk.f_bavail * disk.f_frsize).saturating_sub(more.0);
        free < AMPLE[0].min(disk.f_blocks * disk.f_frsize / 8)
            || disk.f_favail < AMPLE[1].min(disk.f_files / 8)
    }

    /// Whether it lies in scratch, and that would be short with this much more in it. Only the node
    /// prunes a spool, as it alone knows what all the allocations use.
    pub(crate) fn is_crowded(&self, more: Size) -> bool {
        !self.is_in_spool && self.is_short(more)
    }

    /// Makes room for something of this size, which may take half of what is free if it is a guest's.
    pub(crate) fn make_room(&self, size: Size, is_guest: bool) -> io::Result<()> {
        let needed = Size(size.0.saturating_mul(if is_guest { 2 } else { 1 }));
        if self.is_crowded(needed) {
            self.prune(Retention::ALL, needed, &BTreeSet::new());
        }
        if is_guest { crate::local::check_room(&self.account, &self.root, size) } else { Ok(()) }
    }

    /// Drops the least recently used first, until there is room for `more`. It spares what is locked
    /// or `needed`.
    pub(crate) fn prune(&self, retention: Retention, more: Size, needed: &BTreeSet<Key>) {
        let needed = BTreeSet::from_iter(needed.iter().map(|key| self.link(*key)));
        self.account.visit(|| {
            let mut all = self.list();
            all.sort_by_key(|it| std::cmp::Reverse(it.idle));
            let mut total: u64 = all.iter().map(|it| it.size.0).sum();
            for listed in all {
                let is_pressed = retention.cap.0 == 0 || self.is_short(more);
                // The locks of a spool's other machines may not show here.
                let least_idle = match (&listed.link, self.is_in_spool) {
                    (Some(link), _) if needed.contains(link) => continue,
                    (None, true) => Self::INSTALL_TIME + FRESH,
                    (None, false) => MOMENT,
                    (Some(_), false) if is_pressed => Duration::ZERO,
                    _ if is_pressed || total > retention.cap.0 => FRESH,
                    _ => retention.keep.max(FRESH),
                };
                if listed.idle >= least_idle && self.remove(&listed, least_idle).is_some() {
                    total -= listed.size.0;
                }
            }
        });
    }

    /// Drops the items that only deleted jobs have used.
    pub(crate) fn purge_in_background(&self, (jobs, done): Purge) {
        let cache = self.clone();
        std::thread::spawn(move || {
            let mut left = jobs.clone();
            for _ in 0..PURGE_TRIES.0 {
                left = cache.account.visit(|| cache.purge(&left));
                if left.is_empty() {
                    break;
                }
                std::thread::sleep(PURGE_TRIES.1);
            }
            _ = done.send(&jobs - &left);
        });
    }

    /// Returns the jobs that have an item left, which is in use.
    fn purge(&self, jobs: &BTreeSet<JobId>) -> BTreeSet<JobId> {
        let mut left = BTreeSet::new();
        for listed in self.list() {
            let users = fs::read_dir(listed.item.jobs()).into_iter().flatten().flatten();
            let users = users.filter_map(|it| it.file_name().to_str()?.parse::<JobId>().ok());
            let (deleted, others): (Vec<_>, Vec<_>) = users.partition(|job| jobs.contains(job));
            if !others.is_empty() {
                let note = |job: &JobId| listed.item.jobs().join(job.to_string());
                deleted.iter().for_each(|job| _ = fs::remove_file(note(job)));
            } else if !deleted.is_empty() && self.remove(&listed, Duration::ZERO).is_none() {
                left.extend(deleted);
            }
        }
        left
    }

    /// Also removes the old files by which makers take turns.
    fn list(&self) -> Vec<Listed> {
        let (mut links, mut items) = (BTreeMap::new(), Vec::new());
        for entry in fs::read_dir(&self.root).into_iter().flatten().flatten() {
            let (path, Ok(found)) = (entry.path(), entry.metadata()) else { continue };
            if found.is_dir() {
                items.push((Item(path.into()), age(&found)));
            } else if let Ok(name) = fs::read_link(&path) {
                links.insert(self.root.join(name), path);
            } else if age(&found) > FRESH && self.open(&path).is_ok_and(|it| is_free(&it)) {
                _ = fs::remove_file(path);
            }
        }
        let listed = |(item, made): (Item, Duration)| {
            let record = self.open(&item.record()).ok();
            Listed {
                link: links.remove(Path::new(&item.0)),
                size: record.as_ref().and_then(Record::read).unwrap_or_default().size,
                idle: record.and_then(|it| it.metadata().ok()).map_or(made, |it| age(&it)),
                item,
            }
        };
        items.into_iter().map(listed).collect()
    }

    /// Removes an item, unless it is in use or has just been.
    fn remove(&self, Listed { item, link, .. }: &Listed, least_idle: Duration) -> Option<()> {
        let record = match self.open(&item.record()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            opened => Some(opened.ok()?),
        };
        if let Some(record) = &record {
            (is_free(record) && age(&record.metadata().ok()?) >= least_idle).then_some(())?;
        }
        let leads_here =
            |link: &&PathBuf| fs::read_link(link).is_ok_and(|it| self.root.join(it) == item.0);
        link.iter().filter(leads_here).try_for_each(fs::remove_file).ok()?;
        // NFS keeps a file that is open.
        drop(record);
        removal::remove(item.0.as_ref()).ok()
    }
}

/// Locks a file for as long as it is open, unless someone else has.
fn is_free(file: &File) -> bool {
    !matches!(file.try_lock(), Err(TryLockError::WouldBlock))
}
