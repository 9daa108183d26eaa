//! One commit: its long values go to a pack, and then all its rows to sled.

use std::fs::File;

use super::packs::Packs;
use super::row::{SHORT, StoredRow, chunk_key};
use crate::{Key, Result, StoreError, TableId};

const COUNTS: [u8; 1] = [TableId::Commits as u8];

/// Sled's file is at most about this many times as large as the most rows that it has held.
const MOST_OVERHEAD: u64 = 8;

/// What a database says of itself, in one row.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Counts {
    pub(super) commits: u64,
    /// The bytes of the keys and rows in sled: now, and at most since its file was made.
    pub(super) bytes: u64,
    pub(super) peak_bytes: u64,
}

impl Counts {
    /// Format 1 has only the commits.
    pub(super) fn read(db: &sled::Db) -> Result<Self> {
        let row = db.get(COUNTS)?.unwrap_or_default();
        let row = &mut &row[..];
        let commits = u64::read(row).unwrap_or(0);
        let (bytes, peak_bytes) = match Key::read(row) {
            Some(counted) => counted,
            None => {
                let sizes = db.iter().map(|row| row.map(|(key, row)| size(&key, &row)));
                let bytes = sizes.sum::<sled::Result<u64>>()?;
                (bytes, bytes.max(db.size_on_disk()? / MOST_OVERHEAD))
            }
        };
        Ok(Self { commits, bytes, peak_bytes })
    }

    pub(super) fn write(self, batch: &mut sled::Batch) {
        let mut row = Vec::new();
        (self.commits, (self.bytes, self.peak_bytes)).write(&mut row);
        batch.insert(&COUNTS, row);
    }
}

fn size(key: &[u8], row: &[u8]) -> u64 {
    (key.len() + row.len()) as u64
}

/// What only the thread that commits uses.
#[derive(Debug)]
pub(super) struct WriterState {
    pub(super) packs: Packs,
    pub(super) counts: Counts,
    /// Sled's `flush` does not sync its data file, so we hold that open and sync it ourselves.
    pub(super) data_file: File,
}

/// The live bytes of each pack that has any.
pub(super) fn live_packs(db: &sled::Db) -> impl Iterator<Item = Result<(u64, u64)>> + use<> {
    db.scan_prefix([TableId::Packs as u8]).map(|row| {
        let (key, row) = row?;
        let read = u64::read(&mut &key[1..]).zip(u64::read(&mut &row[..]));
        read.ok_or_else(|| StoreError::Damaged("the row of a pack is cut short".into()))
    })
}

/// The writes of a commit, as they gather. Each key may be written once.
pub(super) struct Commit<'a> {
    db: &'a sled::Db,
    writer: &'a mut WriterState,
    batch: sled::Batch,
}

impl<'a> Commit<'a> {
    pub(super) fn new(db: &'a sled::Db, writer: &'a mut WriterState) -> Self {
        Self { db, writer, batch: sled::Batch::default() }
    }

    /// Writes or deletes a value.
    pub(super) fn write(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<()> {
        match self.db.get(key)? {
            Some(old) => self.remove(key, &old)?,
            None if value.is_none() => return Ok(()),
            None => {}
        }
        let row = match value {
            Some(long) if long.len() > SHORT => {
                StoredRow::Packed(self.writer.packs.append(key, long)?)
            }
            Some(short) => StoredRow::whole(short),
            None => return Ok(()),
        };
        self.insert(key, row.encode());
        Ok(())
    }

    /// Adds a row as it is, under a key that has none.
    pub(super) fn insert(&mut self, key: &[u8], row: Vec<u8>) {
        self.writer.counts.bytes += size(key, &row);
        self.batch.insert(key, row);
    }

    fn remove(&mut self, key: &[u8], row: &[u8]) -> Result<()> {
        let mut bytes = size(key, row);
        match StoredRow::decode(row)? {
            StoredRow::Packed(pointer) => self.writer.packs.release(key, pointer),
            StoredRow::Plain { further_chunks, .. } => {
                for key in (0..further_chunks).map(|number| chunk_key(key, number)) {
                    bytes += self.db.get(&key)?.map_or(0, |chunk| size(&key, &chunk));
                    self.batch.remove(key);
                }
            }
        }
        self.writer.counts.bytes = self.writer.counts.bytes.saturating_sub(bytes);
        self.batch.remove(key);
        Ok(())
    }

    /// Copies what is left in one sparse pack to the current one, but for keys that `is_written`.
    pub(super) fn evacuate(
        &mut self,
        packs: &std::path::Path,
        is_written: impl Fn(&[u8]) -> bool,
    ) -> Result<()> {
        let Some((pack, mut keys)) = self.writer.packs.take_sparse() else { return Ok(()) };
        keys.sort_unstable();
        keys.dedup();
        for key in keys.iter().filter(|key| !is_written(key)) {
            if let Some(row) = self.db.get(key)?
                && let Ok(StoredRow::Packed(pointer)) = StoredRow::decode(&row)
                && pointer.pack == pack
                && let Ok(value) = pointer.follow(packs)
            {
                self.write(key, Some(&value))?;
            }
        }
        Ok(())
    }

    /// Makes the long values durable, and returns the rows for sled.
    pub(super) fn finish(self) -> Result<sled::Batch> {
        let Self { writer: WriterState { packs, counts, .. }, mut batch, .. } = self;
        packs.sync()?;
        for (pack, live) in packs.take_changes() {
            let key = [&[TableId::Packs as u8][..], &pack.to_be_bytes()].concat();
            if live > 0 { batch.insert(key, &live.to_be_bytes()) } else { batch.remove(key) }
        }
        counts.peak_bytes = counts.peak_bytes.max(counts.bytes);
        counts.write(&mut batch);
        Ok(batch)
    }
}
