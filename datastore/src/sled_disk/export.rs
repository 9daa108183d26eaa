//! A store's rows as one stream, for backups.
//!
//! The stream is [`MAGIC`]; each key and row behind its four-byte length; an empty key; and the
//! BLAKE3 hash of all that. No row points into a pack.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;

use smartgrid_proto::JobId;

use super::commit::Commit;
use super::packs::{self, Pointer};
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
    /// The rows of the former whose values are damaged. Each is left out, and its job with it
    /// unless it is a small file.
    pub damaged_rows: u64,
}

/// The rows of packs, of the counts and of chunks have forms of their own.
fn pointer_in(key: &[u8], row: &[u8]) -> Option<Pointer> {
    let is_of_a_table = key[0] != TableId::Packs as u8 && key[0] < TableId::Commits as u8;
    match StoredRow::decode(row) {
        Ok(StoredRow::Packed(pointer)) if is_of_a_table => Some(pointer),
        _ => None,
    }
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
        let (disk, mut unreadable) = (Self::open(&copy)?, BTreeMap::new());
        for row in disk.db().iter() {
            let (key, row) = row?;
            if let Some(pointer) = pointer_in(&key, &row)
                && pointer.follow(&disk.packs).is_err()
            {
                unreadable.insert(key.to_vec(), pointer);
            }
        }
        // A commit that is lost may have moved them to a later pack.
        let mut moved = packs::seek(&directory.join("packs"), &unreadable);
        unreadable.retain(|key, _| !moved.contains_key(key));
        let jobs = BTreeSet::from_iter(unreadable.keys().filter_map(|key| job_of(key)));
        disk.export_with(
            to,
            |key| job_of(key).is_some_and(|job| jobs.contains(&job)),
            |key, _| Ok(moved.remove(key)),
        )?;
        let made = File::open(directory.with_extension("commits")).and_then(|it| witnessed(&it));
        let (kept, damaged_rows) = (disk.commits(), unreadable.len() as u64);
        Ok(Salvaged { kept, lost: made.unwrap_or(0).saturating_sub(kept), damaged_rows })
    }

    /// Writes all rows as of one commit. The next commit waits meanwhile. Small files that are
    /// damaged are left out, and their jobs returned.
    pub fn export(&self, to: &mut impl Write) -> Result<BTreeSet<JobId>> {
        let mut jobs = BTreeSet::new();
        let on_damage = |key: &[u8], error| match key.split_first() {
            Some((&table, mut rest)) if table == TableId::SmallFiles as u8 => {
                jobs.extend(JobId::read(&mut rest));
                Ok(None)
            }
            _ => Err(error),
        };
        self.export_with(to, |_| false, on_damage).map(|()| jobs)
    }

    /// `on_damage` gives the value of a row whose pack is damaged, or none to leave the row out.
    fn export_with(
        &self,
        to: &mut impl Write,
        is_left_out: impl Fn(&[u8]) -> bool,
        mut on_damage: impl FnMut(&[u8], StoreError) -> Result<Option<Vec<u8>>>,
    ) -> Result<()> {
        let (_turn, mut hasher) = (self.writer(), blake3::Hasher::new());
        let mut write = |fields: &[&[u8]]| {
            fields.iter().try_for_each(|bytes| {
                hasher.update(&(bytes.len() as u32).to_be_bytes()).update(bytes);
                to.write_all(&(bytes.len() as u32).to_be_bytes()).and_then(|()| to.write_all(bytes))
            })
        };
        write(&[MAGIC])?;
        for row in self.db().iter() {
            let (key, row) = row?;
            let value = match pointer_in(&key, &row).map(|it| it.follow(&self.packs)) {
                _ if key[0] == TableId::Packs as u8 || is_left_out(&key) => continue,
                None => {
                    write(&[&key, &row])?;
                    continue;
                }
                Some(Err(error @ StoreError::Damaged(_))) => on_damage(&key, error)?,
                Some(value) => Some(value?),
            };
            value.map_or(Ok(()), |value| write(&[&key, &StoredRow::whole(&value).encode()]))?;
        }
        write(&[&[]])?;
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
