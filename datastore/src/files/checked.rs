//! Which stored files are known to match their hash, so that a large one is not read for each job.

use std::collections::BTreeMap;
use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use smartgrid_proto::{Blob, HomeTag};

/// A check counts for this long, since a disk can change a file without changing its times.
const VALID: Duration = Duration::from_secs(24 * 3600);
/// The most checks that are remembered. To forget one only means hashing its file again.
const MAX_FILES: usize = 64 << 10;

type Key = (HomeTag, Blob);
/// It changes when a file is written or replaced.
type Stamp = (u64, [i64; 4]);

#[derive(Debug, Default)]
pub(super) struct Checked(Mutex<BTreeMap<Key, (Stamp, SystemTime)>>);

fn stamp(file: &Metadata) -> Stamp {
    (file.ino(), [file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec()])
}

impl Checked {
    fn all(&self) -> MutexGuard<'_, BTreeMap<Key, (Stamp, SystemTime)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Marks a file as used now, and says whether it is as it was at its last check.
    pub(super) fn touch(&self, key: Key, file: &File) -> io::Result<bool> {
        let (mut all, now) = (self.all(), SystemTime::now());
        let check =
            all.remove(&key).filter(|it| now.duration_since(it.1).is_ok_and(|age| age < VALID));
        let check = check.filter(|it| file.metadata().is_ok_and(|file| stamp(&file) == it.0));
        file.set_modified(now).ok();
        if let Some((_, at)) = check {
            all.insert(key, (stamp(&file.metadata()?), at));
        }
        Ok(check.is_some())
    }

    /// Notes that a file matches its hash.
    pub(super) fn note(&self, key: Key, file: &File) -> io::Result<()> {
        let (mut all, now) = (self.all(), SystemTime::now());
        if all.len() >= MAX_FILES {
            // The small ones are the quickest to hash again.
            let mut sizes = Vec::from_iter(all.keys().map(|(_, blob)| blob.size));
            let (_, &mut median, _) = sizes.select_nth_unstable(MAX_FILES / 2);
            all.retain(|(_, blob), _| blob.size > median);
        }
        // A later write would give it a coarser time than this.
        file.set_modified(now).ok();
        all.insert(key, (stamp(&file.metadata()?), now));
        Ok(())
    }
}
