//! A store's rows as one stream, for backups.
//!
//! The stream is [`MAGIC`]; each key and value behind its four-byte length; an empty key; and
//! the BLAKE3 hash of all that.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::PoisonError;

use crate::sled_disk::witnessed;
use crate::{Result, SledDisk, StoreError};

const MAGIC: &[u8] = b"smartgrid rows 1\n";
/// No key or chunk is as long.
const MAX_FIELD: usize = 1 << 16;

/// How much of a damaged store is intact.
#[derive(Debug, Clone, Copy)]
pub struct Salvaged {
    /// The commits before the damage.
    pub kept: u64,
    /// Those that are known to have followed.
    pub lost: u64,
}

impl SledDisk {
    /// Exports a database as of its last commit before any damage, by way of a copy.
    pub fn salvage(directory: &Path, to: &mut impl Write) -> Result<Salvaged> {
        let scratch = tempfile::tempdir_in(directory.join(".."))?;
        let copy = scratch.path().join("store");
        for part in ["", "blobs"] {
            fs::create_dir(copy.join(part))?;
            for entry in fs::read_dir(directory.join(part)).into_iter().flatten() {
                let entry = entry?;
                if entry.file_type()?.is_file() {
                    fs::copy(entry.path(), copy.join(part).join(entry.file_name()))?;
                }
            }
        }
        let disk = Self::open(&copy)?;
        disk.export(to)?;
        let made = File::open(directory.with_extension("commits")).and_then(|it| witnessed(&it));
        let kept = disk.commits()?;
        Ok(Salvaged { kept, lost: made.unwrap_or(0).saturating_sub(kept) })
    }

    /// Writes all rows as of one commit. The next commit waits meanwhile.
    pub fn export(&self, to: &mut impl Write) -> Result<()> {
        let _turn = self.committing.lock().unwrap_or_else(PoisonError::into_inner);
        let mut hasher = blake3::Hasher::new();
        let mut write = |bytes: &[u8]| {
            hasher.update(&(bytes.len() as u32).to_be_bytes()).update(bytes);
            to.write_all(&(bytes.len() as u32).to_be_bytes()).and_then(|()| to.write_all(bytes))
        };
        write(MAGIC)?;
        for row in self.db.iter() {
            let (key, value) = row?;
            write(&key).and_then(|()| write(&value))?;
        }
        write(&[])?;
        Ok(to.write_all(hasher.finalize().as_bytes())?)
    }

    /// Fills an empty database from an export. After an error it is of no use.
    pub fn import(&self, from: &mut impl Read) -> Result<()> {
        let damaged = || StoreError::Damaged("its copy in the backup is not whole".into());
        let mut hasher = blake3::Hasher::new();
        let mut read = || -> io::Result<Vec<u8>> {
            let mut length = [0; 4];
            from.read_exact(&mut length)?;
            let mut bytes = vec![0; (u32::from_be_bytes(length) as usize).min(MAX_FIELD)];
            from.read_exact(&mut bytes)?;
            hasher.update(&length).update(&bytes);
            Ok(bytes)
        };
        read().ok().filter(|magic| magic == MAGIC).ok_or_else(damaged)?;
        while let Some(key) = Some(read().map_err(|_| damaged())?).filter(|key| !key.is_empty()) {
            self.db.insert(key, read().map_err(|_| damaged())?)?;
        }
        let mut hash = [0; blake3::OUT_LEN];
        if from.read_exact(&mut hash).is_err() || hasher.finalize() != hash {
            return Err(damaged());
        }
        self.sync()
    }
}
