//! How a value is held in sled.
//!
//! Sled writes a page of over 128 KB to a blob file that it never syncs, and writes a page again
//! for a change to any of its 16 rows. So only a short value lies in its row, and a long one in a
//! [pack](super::packs).

use std::path::Path;

use super::packs::Pointer;
use crate::{Key, Result, StoreError, TableId};

/// The most bytes of a value that lies in its row.
pub(super) const SHORT: usize = 1024;

/// Opens a row that holds a pointer. Any other opens with the number of its further chunks.
const PACKED: u32 = u32::MAX;

pub(super) enum StoredRow<'a> {
    /// Format 1 cut long values into chunks, which lie under [`chunk_key`]. None is written now.
    Plain {
        first: &'a [u8],
        further_chunks: u32,
    },
    Packed(Pointer),
}

pub(super) fn chunk_key(key: &[u8], number: u32) -> Vec<u8> {
    [&[TableId::Chunks as u8], key, &number.to_be_bytes()].concat()
}

impl<'a> StoredRow<'a> {
    pub(super) fn whole(value: &'a [u8]) -> Self {
        Self::Plain { first: value, further_chunks: 0 }
    }

    pub(super) fn decode(mut row: &'a [u8]) -> Result<Self> {
        let decoded = u32::read(&mut row).and_then(|head| match head {
            PACKED => Pointer::read(&mut row).map(Self::Packed),
            further_chunks => Some(Self::Plain { first: row, further_chunks }),
        });
        decoded.ok_or_else(|| StoreError::Damaged("a row is cut short".into()))
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        match self {
            Self::Plain { first, further_chunks } => {
                [&further_chunks.to_be_bytes(), *first].concat()
            }
            Self::Packed(pointer) => {
                let mut row = PACKED.to_be_bytes().into();
                pointer.write(&mut row);
                row
            }
        }
    }

    pub(super) fn value(&self, key: &[u8], db: &sled::Db, packs: &Path) -> Result<Vec<u8>> {
        match *self {
            Self::Packed(pointer) => pointer.follow(packs),
            Self::Plain { first, further_chunks } => {
                (0..further_chunks).try_fold(first.to_vec(), |mut value, number| {
                    let missing = || StoreError::Damaged("a chunk is missing".into());
                    value.extend_from_slice(&db.get(chunk_key(key, number))?.ok_or_else(missing)?);
                    Ok(value)
                })
            }
        }
    }
}
