//! Bringing a store of format 1 up to format 2.
//!
//! Rows are converted in place, in the order of their keys. Each commit also notes the last key
//! that it has converted, so a migration that is cut off goes on from there at the next start.

mod format_1;

use std::ops::Bound::{Excluded, Included};

use smartgrid_proto::codec;

use crate::store::Scan;
use crate::{Disk, FORMAT_VERSION, Store, StoreError, TableId};

/// A commit is made when the converted rows have this many bytes.
const COMMIT_BYTES: usize = 1 << 20;

/// While a migration is under way, this row holds the last key that has been converted.
const PROGRESS: [u8; 1] = [TableId::Migration as u8];

/// A row's value in the current format, given the format that it was written in.
///
/// A value that cannot be read stays as it is. It is no more damaged than before, and the rest of
/// the store opens.
pub fn upgrade_row(format: u32, key: &[u8], value: Vec<u8>) -> Vec<u8> {
    let conversion = format_1::CONVERSIONS.iter().find(|(table, _)| *table as u8 == key[0]);
    match conversion.filter(|_| format < FORMAT_VERSION) {
        Some((_, convert)) => convert(&value).unwrap_or(value),
        None => value,
    }
}

/// Whether a store of format 1 holds an attempt that has been launched and has not ended.
pub fn runs_tasks_in_format_1(disk: &dyn Disk) -> Result<bool, StoreError> {
    let table = TableId::Held as u8;
    let rows = disk.scan((Included(vec![table]), Excluded(vec![table + 1])), usize::MAX)?;
    let mut attempts =
        rows.iter().map(|(_, row)| codec::decode_record::<format_1::HeldAttempt>(row));
    Ok(attempts.any(|it| it.is_ok_and(|(.., outcome)| outcome.is_none())))
}

impl Store {
    /// Has all rows converted. It must be committed with the store's new format number.
    pub(crate) fn begin_migration(&mut self) {
        self.write_raw(PROGRESS.into(), Some(Vec::new()));
    }

    /// Converts the rows that are left, if a migration has begun.
    pub(crate) fn finish_migration(&mut self) -> Result<(), StoreError> {
        let Some(mut last) = self.get_raw(&PROGRESS)? else { return Ok(()) };
        let mut bytes = 0;
        for (table, _) in format_1::CONVERSIONS {
            let (start, end) = (vec![table as u8], vec![table as u8 + 1]);
            while last < end {
                let from =
                    if last < start { Included(start.clone()) } else { Excluded(last.clone()) };
                // One at a time, since a row may have 64 MiB.
                let next = self.raw_rows((from, Excluded(end.clone())), 1, Scan::First)?.pop();
                let Some((key, value)) = next else { break };
                bytes += key.len() + value.len();
                self.write_raw(key.clone(), Some(upgrade_row(1, &key, value)));
                last = key;
                if bytes >= COMMIT_BYTES {
                    self.write_raw(PROGRESS.into(), Some(last.clone()));
                    self.commit()?;
                    bytes = 0;
                }
            }
        }
        self.write_raw(PROGRESS.into(), None);
        self.commit()
    }
}
