//! The disk on sled, with the workarounds that make sled 0.34 survive a power cut.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::{Mutex, OnceLock, PoisonError, RwLock};

use crate::disk::{KeyRange, Row};
use crate::{Batch, Disk, Key, Result, StoreError, TableId};

/// Sled writes a page of over 128 KB to a blob file that it never syncs. A page holds at most 16
/// rows, so values are cut into chunks of this size.
const CHUNK: usize = 4000;

/// Sled's default lets the cache take over 100 MB.
const CACHE_BYTES: u64 = 8 << 20;

/// A [`Disk`] in a sled database.
///
/// A row holds the number of its value's further chunks, and the first chunk. The others lie in
/// [`TableId::Chunks`], under the row's key and their number.
#[derive(Debug)]
pub struct SledDisk {
    pub(crate) db: sled::Db,
    /// Sled's `flush` does not sync its data file, so we hold that open and sync it ourselves.
    data_file: File,
    /// Holds the number of commits, outside the database. Sled takes a damaged log to end where the
    /// damage begins, and says nothing; a node that went on would use job ids a second time. This
    /// is written after each commit and never synced, so it can lag, but never lead.
    witness: File,
    second_witness: OnceLock<File>,
    /// Keeps a reader from seeing the chunks of two different values.
    applying: RwLock<()>,
    /// Keeps commits from an export, without keeping readers.
    pub(crate) committing: Mutex<()>,
}

impl From<sled::Error> for StoreError {
    fn from(error: sled::Error) -> Self {
        match error {
            sled::Error::Io(error) => Self::Io(error),
            other => Self::Damaged(other.to_string()),
        }
    }
}

impl SledDisk {
    /// Opens the database in this directory, or makes it. Its witness lies beside the directory.
    pub fn open(directory: &Path) -> Result<Self> {
        let db = sled::Config::new()
            .path(directory)
            .cache_capacity(CACHE_BYTES)
            .flush_every_ms(None)
            .open()?;
        let data_file = File::open(directory.join("db"))?;
        db.flush()?;
        // After a `kill -9`, sled reads back writes that only the page cache holds.
        for entry in std::fs::read_dir(directory)? {
            File::open(entry?.path())?.sync_all()?;
        }
        File::open(directory)?.sync_all()?;
        File::open(directory.join(".."))?.sync_all()?;
        let witness = File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .open(directory.with_extension("commits"))?;
        let disk = Self {
            db,
            data_file,
            witness,
            second_witness: OnceLock::new(),
            applying: RwLock::new(()),
            committing: Mutex::new(()),
        };
        disk.check_witness()?;
        Ok(disk)
    }

    fn check_witness(&self) -> Result<()> {
        let (found, made) = (self.commits()?, witnessed(&self.witness)?);
        if found < made {
            return Err(StoreError::Damaged(format!(
                "it holds only {found} of the {made} commits that were made"
            )));
        }
        Ok(())
    }

    /// Has the number of commits written to one more file, as far as that can be done: now, and
    /// before each commit returns.
    pub fn add_witness(&self, file: File) -> Result<()> {
        let _turn = self.committing.lock().unwrap_or_else(PoisonError::into_inner);
        if file.write_all_at(&self.commits()?.to_be_bytes(), 0).is_ok() {
            self.second_witness.set(file).ok();
        }
        Ok(())
    }

    /// How many commits it holds.
    pub fn commits(&self) -> Result<u64> {
        let row = self.db.get([TableId::Commits as u8])?;
        Ok(row.and_then(|row| u64::read(&mut &row[..])).unwrap_or(0))
    }

    pub(crate) fn sync(&self) -> Result<()> {
        self.db.flush()?;
        self.data_file.sync_data()?;
        let commits = self.commits()?.to_be_bytes();
        if let Some(second) = self.second_witness.get() {
            second.write_all_at(&commits, 0).ok();
        }
        Ok(self.witness.write_all_at(&commits, 0)?)
    }

    fn rows(
        &self,
        found: impl Iterator<Item = sled::Result<(sled::IVec, sled::IVec)>>,
    ) -> Result<Vec<Row>> {
        let _whole = self.applying.read().unwrap_or_else(PoisonError::into_inner);
        let assemble = |row: sled::Result<(sled::IVec, sled::IVec)>| {
            let (key, row) = row?;
            Ok((key.to_vec(), self.assemble(&key, &row)?))
        };
        found.map(assemble).collect()
    }

    fn assemble(&self, key: &[u8], row: &[u8]) -> Result<Vec<u8>> {
        let (further, first) = split_row(row)?;
        let mut value = first.to_vec();
        for number in 0..further {
            let chunk = self.db.get(chunk_key(key, number))?;
            let chunk = chunk.ok_or_else(|| StoreError::Damaged("a chunk is missing".into()))?;
            value.extend_from_slice(&chunk);
        }
        Ok(value)
    }

    fn stage(&self, key: &[u8], value: Option<&[u8]>, batch: &mut sled::Batch) -> Result<()> {
        if let Some(old) = self.db.get(key)? {
            (0..split_row(&old)?.0).for_each(|number| batch.remove(chunk_key(key, number)));
        }
        let Some(value) = value else {
            batch.remove(key);
            return Ok(());
        };
        let (first, rest) = value.split_at(value.len().min(CHUNK));
        let further = rest.len().div_ceil(CHUNK) as u32;
        batch.insert(key, [&further.to_be_bytes(), first].concat());
        for (number, chunk) in (0..).zip(rest.chunks(CHUNK)) {
            batch.insert(chunk_key(key, number), chunk);
        }
        Ok(())
    }
}

/// The number of commits that a witness holds.
pub(crate) fn witnessed(witness: &File) -> std::io::Result<u64> {
    let mut count = [0; 8];
    witness.read_at(&mut count, 0).map(|_| u64::from_be_bytes(count))
}

fn split_row(mut row: &[u8]) -> Result<(u32, &[u8])> {
    let further =
        u32::read(&mut row).ok_or_else(|| StoreError::Damaged("a row is cut short".into()))?;
    Ok((further, row))
}

fn chunk_key(key: &[u8], number: u32) -> Vec<u8> {
    [&[TableId::Chunks as u8], key, &number.to_be_bytes()].concat()
}

impl Disk for SledDisk {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        let _whole = self.applying.read().unwrap_or_else(PoisonError::into_inner);
        self.db.get(key)?.map(|row| self.assemble(key, &row)).transpose()
    }

    fn scan(&self, range: KeyRange, limit: usize) -> Result<Vec<Row>> {
        self.rows(self.db.range(range).take(limit))
    }

    fn scan_back(&self, range: KeyRange, limit: usize) -> Result<Vec<Row>> {
        let mut rows = self.rows(self.db.range(range).rev().take(limit))?;
        rows.reverse();
        Ok(rows)
    }

    fn commit(&self, batch: &Batch) -> Result<()> {
        let _turn = self.committing.lock().unwrap_or_else(PoisonError::into_inner);
        let mut staged = sled::Batch::default();
        let commits = (self.commits()? + 1).to_be_bytes();
        staged.insert(&[TableId::Commits as u8], &commits);
        for (key, value) in batch.writes.iter() {
            self.stage(key, value.as_deref(), &mut staged)?;
        }
        {
            let _alone = self.applying.write().unwrap_or_else(PoisonError::into_inner);
            self.db.apply_batch(staged)?;
        }
        self.sync()
    }
}
