//! Giving back the room of deleted rows. Sled's file never shrinks, so they are copied to a new one.
//!
//! The copy is made in `next.tmp`. Renaming that to `next` decides the matter, and from then on
//! whoever opens the store moves the copy into place.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use super::commit::{Counts, WriterState};
use super::{SledDisk, free_bytes, open_sled, write_lock};
use crate::Result;

/// A smaller file is not worth it.
const LEAST_BYTES: u64 = 4 << 20;
/// The rows that are copied between two flushes, at which sled reuses the room of old pages.
const ROWS: usize = 1000;

impl SledDisk {
    /// Does so if over half of all there was has been deleted, and the disk has room for the rest.
    pub(super) fn compact_if_due(&self, writer: &mut WriterState) -> Result<()> {
        let Counts { bytes, peak_bytes, .. } = writer.counts;
        if bytes >= peak_bytes / 2 {
            return Ok(());
        }
        let length = writer.data_file.metadata()?.len();
        let needed = length as f64 * bytes as f64 / peak_bytes as f64;
        if length < LEAST_BYTES || needed > free_bytes(&self.directory) as f64 / 2.0 {
            return Ok(());
        }
        let (draft, counts) =
            (self.directory.join("next.tmp"), Counts { peak_bytes: bytes, ..writer.counts });
        let Ok((db, data_file)) = self.copy_to(&draft, counts) else {
            // The store is as it was. It tries again when half of the rest has gone too.
            writer.counts = counts;
            return Ok(remove_if_there(&draft)?);
        };
        fs::rename(draft, self.directory.join("next"))?;
        File::open(&self.directory)?.sync_all()?;
        finish(&self.directory)?;
        // Sled goes on with the file that it has open, wherever that lies.
        let _old = std::mem::replace(&mut *write_lock(&self.db), db);
        (writer.counts, writer.data_file) = (counts, data_file);
        Ok(())
    }

    fn copy_to(&self, directory: &Path, counts: Counts) -> Result<(sled::Db, File)> {
        let ((copy, data_file), original) = (open_sled(directory)?, self.db().clone());
        for (row, number) in original.iter().zip(1..) {
            let (key, row) = row?;
            copy.insert(key, row)?;
            if number % ROWS == 0 {
                copy.flush()?;
            }
        }
        let mut batch = sled::Batch::default();
        counts.write(&mut batch);
        copy.apply_batch(batch)?;
        copy.flush()?;
        data_file.sync_all()?;
        File::open(directory)?.sync_all()?;
        Ok((copy, data_file))
    }
}

/// Ends a compaction that has been decided, and drops what is left of any other.
pub(super) fn finish(directory: &Path) -> io::Result<()> {
    let next = directory.join("next");
    if next.join("db").exists() {
        // Sled's snapshots describe the old file. It reads the new one through instead.
        for entry in fs::read_dir(directory)? {
            let entry = entry?;
            if entry.file_name().as_encoded_bytes().starts_with(b"snap.") {
                fs::remove_file(entry.path())?;
            }
        }
        File::open(directory)?.sync_all()?;
        fs::rename(next.join("db"), directory.join("db"))?;
        File::open(directory)?.sync_all()?;
    }
    remove_if_there(&next)?;
    remove_if_there(&directory.join("next.tmp"))
}

fn remove_if_there(directory: &Path) -> io::Result<()> {
    if directory.exists() { fs::remove_dir_all(directory) } else { Ok(()) }
}
