//! A store's rows as one stream, for backups.
//!
//! The stream is [`MAGIC`]; each key and row behind its four-byte length; an empty key; and the
//! BLAKE3 hash of all that. No row points into a pack.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;

use super::commit::Commit;
use super::row::StoredRow;
use super::{SledDisk, witnessed};
use crate::job_rows::job_of;
use crate::{Key, Result, StoreError, TableId};

const MAGIC: &[u8] = b"smartgrid rows 1\n";
/// The bytes that are imported at a time.
const IMPORT_BYTES: usize = 1 << 20;

/// How much of a damaged store is intact.
#[derive(Debug, Clone, Copy)]
pub struct Salvaged {
    /// The commits before the damage.
    pub kept: u64,
    /// Those that are known to have followed.
    pub lost: u64,
    /// The rows of the former whose values are damaged. Each is left out, and its job with it.
    pub damaged_rows: u64,
}

impl SledDisk {
    /// Exports a database as of its last commit before any damage, by way of a copy.
    pub fn salvage(directory: &Path, to: &mut impl Write) -> Result<Salvaged> {
        let scratch = tempfile::tempdir_in(directory.join(".."))?;
        let copy = scratch.path().join("store");
        for part in ["", "blobs", "packs", "next"] {
            fs::create_dir(copy.join(part))?;
            for entry in fs::read_dir(directory.join(part)).into_iter().flatten() {
                let entry = entry?;
                if entry.file_type()?.is_file() {
                    fs::copy(entry.path(), copy.join(part).join(entry.file_name()))?;
                }
            }
        }
        let (disk, mut damaged) = (Self::open(&copy)?, BTreeSet::new());
        disk.each_value(|key, value| match value {
            Err(StoreError::Damaged(_)) => Ok(_ = damaged.insert(key.to_vec())),
            value => value.map(drop),
        })?;
        let jobs = BTreeSet::from_iter(damaged.iter().filter_map(|key| job_of(key)));
        disk.export_but(to, |key| {
            damaged.contains(key) || job_of(key).is_some_and(|job| jobs.contains(&job))
        })?;
        let made = File::open(directory.with_extension("commits")).and_then(|it| witnessed(&it));
        let (kept, damaged_rows) = (disk.commits(), damaged.len() as u64);
        Ok(Salvaged { kept, lost: made.unwrap_or(0).saturating_sub(kept), damaged_rows })
    }

    /// Visits the value of each row of a table, but for damaged small files: to lose one of those
    /// is to lose only that file.
    fn each_value(&self, mut visit: impl FnMut(&[u8], Result<Vec<u8>>) -> Result<()>) -> Result<()> {
        let db = self.db().clone();
        let is_own = |key: &[u8]| key[0] == TableId::Packs as u8 || key[0] >= TableId::Commits as u8;
        for row in db.iter() {
            let (key, row) = row?;
            match (!is_own(&key)).then(|| self.value(&db, &key, &row)) {
                Some(Err(StoreError::Damaged(_))) if key[0] == TableId::SmallFiles as u8 => {}
                Some(value) => visit(&key, value)?,
                None => {}
            }
        }
        Ok(())
    }

    /// Writes all rows as of one commit. The next commit waits meanwhile.
    pub fn export(&self, to: &mut impl Write) -> Result<()> {
        self.export_but(to, |_| false)
    }

    fn export_but(&self, to: &mut impl Write, is_left_out: impl Fn(&[u8]) -> bool) -> Result<()> {
        let (writer, mut hasher) = (self.writer(), blake3::Hasher::new());
        let mut write = |fields: &[&[u8]]| {
            fields.iter().try_for_each(|bytes| {
                hasher.update(&(bytes.len() as u32).to_be_bytes()).update(bytes);
                to.write_all(&(bytes.len() as u32).to_be_bytes()).and_then(|()| to.write_all(bytes))
            })
        };
        write(&[MAGIC])?;
        self.each_value(|key, value| match is_left_out(key) {
            true => Ok(()),
            false => Ok(write(&[key, &StoredRow::whole(&value?).encode()])?),
        })?;
        write(&[&[TableId::Commits as u8], &writer.counts.commits.to_be_bytes(), &[]])?;
        Ok(to.write_all(hasher.finalize().as_bytes())?)
    }

    /// Fills an empty database from an export. After an error it is of no use.
    pub fn import(&self, from: &mut impl Read) -> Result<()> {
        let damaged = || StoreError::Damaged("its copy in the backup is not whole".into());
        let mut hasher = blake3::Hasher::new();
        let mut read = || -> io::Result<Vec<u8>> {
            let (mut length, mut bytes) = ([0; 4], Vec::new());
            from.read_exact(&mut length)?;
            from.take(u32::from_be_bytes(length).into()).read_to_end(&mut bytes)?;
            hasher.update(&length).update(&bytes);
            Ok(bytes)
        };
        read().ok().filter(|magic| magic == MAGIC).ok_or_else(damaged)?;
        let (mut rows, mut bytes) = (Vec::new(), 0);
        while let Some(key) = Some(read().map_err(|_| damaged())?).filter(|key| !key.is_empty()) {
            let row = read().map_err(|_| damaged())?;
            bytes += key.len() + row.len();
            rows.push((key, row));
            if bytes >= IMPORT_BYTES {
                self.import_rows(std::mem::take(&mut rows))?;
                bytes = 0;
            }
        }
        let mut hash = [0; blake3::OUT_LEN];
        if from.read_exact(&mut hash).is_err() || hasher.finalize() != hash {
            return Err(damaged());
        }
        self.import_rows(rows)
    }

    fn import_rows(&self, rows: Vec<(Vec<u8>, Vec<u8>)>) -> Result<()> {
        let (writer, db) = (&mut *self.writer(), self.db().clone());
        let (counts, rows): (Vec<_>, Vec<_>) =
            rows.into_iter().partition(|(key, _)| key[0] == TableId::Commits as u8);
        if let Some(commits) = counts.first().and_then(|(_, row)| u64::read(&mut &row[..])) {
            writer.counts.commits = commits;
        }
        let mut commit = Commit::new(&db, writer);
        for (key, row) in rows {
            match StoredRow::decode(&row) {
                Ok(StoredRow::Plain { first, further_chunks: 0 })
                    if key[0] != TableId::Chunks as u8 =>
                {
                    commit.write(&key, Some(first))?
                }
                // The chunks of format 1 stay as they are.
                _ => commit.insert(&key, row),
            }
        }
        let rows = commit.finish()?;
        self.apply(writer, rows)
    }
}
