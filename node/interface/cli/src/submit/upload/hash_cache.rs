//! The hashes of the files that this user has sent, so that an unchanged file is not read again.
//!
//! It is only a cache: what cannot be read or written counts as not there.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, Metadata};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::PathBuf;
use std::time::{Duration, Instant, UNIX_EPOCH};

use smartgrid_proto::{Blob, Hash, Size, codec};
use tempfile::NamedTempFile;

use crate::client::node_options::xdg_dir;

/// One small file is as quickly hashed as looked up.
const WORTH_KEEPING: u64 = 16 << 10;
/// A hash that has not been used for this many days is dropped.
const KEPT_DAYS: u64 = 90;
/// So that an interrupted command has not hashed in vain.
const SAVE_EVERY: Duration = Duration::from_secs(5);

/// Stands for the content of some files, for as long as none of them is written or replaced.
pub(super) struct Stamp {
    key: Hash,
    size: Size,
    is_worth_keeping: bool,
    /// Whether the next write to any of them is sure to change its times.
    is_settled: bool,
}

impl Stamp {
    pub(super) fn of(files: &[Metadata]) -> Self {
        let now = UNIX_EPOCH.elapsed().unwrap_or_default();
        let is_settled = |file: &Metadata| {
            // A file's times come from a clock that ticks, on some file systems only every 2 s.
            let tick = Duration::from_millis(if file.ctime_nsec() == 0 { 3000 } else { 30 });
            Duration::new(file.ctime().max(0) as u64, file.ctime_nsec() as u32) + tick < now
        };
        let state = |it: &Metadata| {
            (
                it.dev(),
                it.ino(),
                it.len(),
                [it.mtime(), it.mtime_nsec(), it.ctime(), it.ctime_nsec()],
            )
        };
        let size = Size(files.iter().map(Metadata::len).sum());
        Self {
            key: Hash::of(&codec::encode(&Vec::from_iter(files.iter().map(state)))),
            size,
            is_worth_keeping: files.len() > 1 || size.0 >= WORTH_KEEPING,
            is_settled: files.iter().all(is_settled),
        }
    }
}

/// The hashes whose stamps begin with one byte, each with the day of its last use.
#[derive(Default)]
struct Shard {
    blobs: BTreeMap<Hash, (Blob, u64)>,
    has_changed: bool,
}

pub(super) struct HashCache {
    directory: Option<PathBuf>,
    shards: BTreeMap<u8, Shard>,
    today: u64,
    saved: Instant,
}

impl HashCache {
    pub(super) fn open() -> Self {
        Self {
            directory: xdg_dir("XDG_CACHE_HOME", ".cache").map(|it| it.join("smartgrid/hashes")),
            shards: BTreeMap::new(),
            today: UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() / (24 * 3600),
            saved: Instant::now(),
        }
    }

    fn shard(&mut self, stamp: &Stamp) -> Option<&mut Shard> {
        let (directory, number) = (self.directory.as_ref()?, stamp.key.0[0]);
        let read = || {
            let bytes = fs::read(directory.join(number.to_string())).ok()?;
            // A power cut may have left anything in it.
            let (sum, encoded) = bytes.split_first_chunk()?;
            let blobs =
                (Hash::of(encoded).0 == *sum).then(|| codec::decode_record(encoded).ok())??;
            Some(Shard { blobs, has_changed: false })
        };
        stamp
            .is_worth_keeping
            .then(|| self.shards.entry(number).or_insert_with(|| read().unwrap_or_default()))
    }

    pub(super) fn get(&mut self, stamp: &Stamp) -> Option<Blob> {
        let (today, shard) = (self.today, self.shard(stamp)?);
        let (blob, used) = shard.blobs.get_mut(&stamp.key)?;
        if *used + KEPT_DAYS / 3 < today {
            (*used, shard.has_changed) = (today, true);
        }
        Some(*blob)
    }

    /// The stamp must have been taken before the files were read.
    pub(super) fn put(&mut self, stamp: &Stamp, blob: Blob) {
        let today = self.today;
        if let Some(shard) =
            self.shard(stamp).filter(|_| stamp.is_settled && stamp.size == blob.size)
        {
            shard.blobs.insert(stamp.key, (blob, today));
            shard.has_changed = true;
        }
        if self.saved.elapsed() > SAVE_EVERY {
            self.save().ok();
            self.saved = Instant::now();
        }
    }

    fn save(&mut self) -> io::Result<()> {
        let Some(directory) = &self.directory else { return Ok(()) };
        for (number, shard) in self.shards.iter_mut().filter(|it| it.1.has_changed) {
            shard.has_changed = false;
            shard.blobs.retain(|_, (_, used)| *used + KEPT_DAYS >= self.today);
            DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
            let (mut file, encoded) =
                (NamedTempFile::new_in(directory)?, codec::encode(&shard.blobs));
            file.write_all(&[&Hash::of(&encoded).0, &encoded[..]].concat())?;
            file.persist(directory.join(number.to_string()))?;
        }
        Ok(())
    }
}

impl Drop for HashCache {
    fn drop(&mut self) {
        self.save().ok();
    }
}
