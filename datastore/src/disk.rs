//! What a store needs of the medium under it, and that medium in memory.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::{FORMAT_VERSION, Mark};

/// Why the store cannot be read or written.
#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    /// The disk failed, or is full.
    #[error("the store cannot be used: {0}")]
    Io(#[from] std::io::Error),
    /// What was read is not what was written.
    #[error("the store is damaged: {0}")]
    Damaged(String),
    /// The store has this format version, which this build does not know.
    #[error(
        "the store has format {0}, and this smartgrid reads up to {FORMAT_VERSION}; use a newer one"
    )]
    Newer(u32),
    /// Nothing says which format the store has.
    #[error("the file `format` holds no number, so the store may be of any version")]
    UnknownFormat,
}

/// What reading or writing the store gives.
pub type Result<T, E = StoreError> = std::result::Result<T, E>;

/// A key and its value, encoded.
pub type Row = (Vec<u8>, Vec<u8>);

/// A range of encoded keys.
pub type KeyRange = (Bound<Vec<u8>>, Bound<Vec<u8>>);

/// Writes to rows, by key; `None` deletes.
pub(crate) type Writes = BTreeMap<Vec<u8>, Option<Vec<u8>>>;

/// All the writes that gathered since the previous batch. It is committed whole or not at all.
#[derive(Debug, Clone)]
pub struct Batch {
    pub(crate) writes: Arc<Writes>,
    pub(crate) mark: Mark,
}

/// An ordered map of bytes that survives a power cut.
pub trait Disk: std::fmt::Debug + Send + Sync {
    /// One row's value.
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>>;
    /// The first `limit` rows of a range, in order.
    fn scan(&self, range: KeyRange, limit: usize) -> Result<Vec<Row>>;
    /// The last `limit` rows of a range, in order.
    fn scan_back(&self, range: KeyRange, limit: usize) -> Result<Vec<Row>> {
        let mut rows = self.scan(range, usize::MAX)?;
        Ok(rows.split_off(rows.len().saturating_sub(limit)))
    }
    /// The first `limit` rows of a range, whose values may be left out.
    fn scan_keys(&self, range: KeyRange, limit: usize) -> Result<Vec<Row>> {
        self.scan(range, limit)
    }
    /// Applies a batch, and returns once it is durable.
    fn commit(&self, batch: &Batch) -> Result<()>;
}

/// A disk in memory. To crash its node, drop the [`Store`](crate::Store) and open another on it.
#[derive(Debug, Default)]
pub struct MemoryDisk(Mutex<BTreeMap<Vec<u8>, Vec<u8>>>);

impl FromIterator<(Vec<u8>, Vec<u8>)> for MemoryDisk {
    fn from_iter<I: IntoIterator<Item = Row>>(rows: I) -> Self {
        Self(Mutex::new(rows.into_iter().collect()))
    }
}

impl MemoryDisk {
    fn rows(&self) -> MutexGuard<'_, BTreeMap<Vec<u8>, Vec<u8>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Disk for MemoryDisk {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        Ok(self.rows().get(key).cloned())
    }

    fn scan(&self, range: KeyRange, limit: usize) -> Result<Vec<Row>> {
        let rows = self.rows();
        Ok(rows.range(range).take(limit).map(|(key, value)| (key.clone(), value.clone())).collect())
    }

    fn commit(&self, batch: &Batch) -> Result<()> {
        let mut rows = self.rows();
        for (key, value) in batch.writes.iter() {
            match value {
                Some(value) => rows.insert(key.clone(), value.clone()),
                None => rows.remove(key),
            };
        }
        Ok(())
    }
}
