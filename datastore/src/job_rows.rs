//! The rows of one job as bytes, so that they can be copied to another node's store.
//!
//! While a job is tapped, each write to its rows is also set aside. No batch leaves before those
//! have been taken, so what the taker writes about them is committed with them.

use std::collections::BTreeMap;
use std::ops::Bound;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use smartgrid_proto::{JobId, codec};

use crate::disk::Writes;
use crate::store::Scan;
use crate::{Durable, Key, Mark, Result, Store, TableId, upgrade_row};

/// The tables that hold a job. Each of their keys begins with its id.
const TABLES: [TableId; 11] = [
    TableId::Descriptions,
    TableId::Log,
    TableId::Results,
    TableId::Batches,
    TableId::Listings,
    TableId::Yields,
    TableId::Reusables,
    TableId::Checkpoints,
    TableId::EarlierAttempts,
    TableId::OpenJobs,
    TableId::Jobs,
];

/// A write to one of a job's rows.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobWrite {
    key: ByteBuf,
    /// `None` deletes.
    value: Option<ByteBuf>,
}

impl JobWrite {
    fn new(key: Vec<u8>, value: Option<Vec<u8>>) -> Self {
        Self { key: key.into(), value: value.map(ByteBuf::from) }
    }

    /// What it writes, if that is a row of this table.
    pub fn value<T: Durable>(&self) -> Option<T::Value> {
        let value = self.value.as_ref().filter(|_| self.is_to::<T>())?;
        codec::decode_record(value).ok()
    }

    /// Whether it is to this table.
    pub fn is_to<T: Durable>(&self) -> bool {
        self.key.first() == Some(&(T::ID as u8))
    }

    /// The key of its row, if that is of this table.
    pub fn key<T: Durable>(&self) -> Option<T::Key> {
        let mut rest = self.key.get(1..).unwrap_or_default();
        T::Key::read(&mut rest).filter(|_| rest.is_empty() && self.is_to::<T>())
    }

    /// Whether it is to this table, and deletes a row or writes one that passes a check.
    pub fn passes<T: Durable>(&self, check: impl FnOnce(T::Key, T::Value) -> bool) -> bool {
        self.key::<T>().is_some_and(|key| {
            self.value.is_none() || self.value::<T>().is_some_and(|value| check(key, value))
        })
    }

    /// The write in the current format, given that of the store in which it was first made. `None`
    /// if it is to anything but this job's rows.
    pub fn upgraded(self, job: JobId, format: u32) -> Option<Self> {
        let Self { key, value } = (job_of(&self.key) == Some(job)).then_some(self)?;
        let value = value.map(|value| upgrade_row(format, &key, value.into_vec()));
        Some(Self::new(key.into_vec(), value))
    }
}

pub(crate) fn job_of(key: &[u8]) -> Option<JobId> {
    let (&table, mut rest) = key.split_first()?;
    TABLES.iter().any(|&it| it as u8 == table).then(|| JobId::read(&mut rest))?
}

#[derive(Debug, Default)]
pub(crate) struct Taps {
    /// The mark after each tapped job's latest write.
    marks: BTreeMap<JobId, Mark>,
    untaken: BTreeMap<JobId, Writes>,
}

impl Taps {
    pub(crate) fn note(&mut self, key: &[u8], value: Option<&[u8]>, mark: Mark) {
        if !self.marks.is_empty()
            && let Some(job) = job_of(key)
            && let Some(latest) = self.marks.get_mut(&job)
        {
            *latest = mark;
            self.untaken.entry(job).or_default().insert(key.into(), value.map(Vec::from));
        }
    }

    pub(crate) fn are_taken(&self) -> bool {
        self.untaken.is_empty()
    }
}

impl Store {
    /// Sets the writes to a job's rows aside from now on.
    pub fn tap(&mut self, job: JobId) {
        self.taps.marks.insert(job, self.mark());
    }

    /// Does so no longer, and says whether any of them had not been taken.
    pub fn untap(&mut self, job: JobId) -> bool {
        self.taps.marks.remove(&job);
        self.taps.untaken.remove(&job).is_some()
    }

    /// The point after a tapped job's latest write, or else that at which it was tapped.
    pub fn mark_of(&self, job: JobId) -> Option<Mark> {
        self.taps.marks.get(&job).copied()
    }

    /// A job that has writes set aside.
    pub fn next_tapped(&self) -> Option<JobId> {
        self.taps.untaken.keys().next().copied()
    }

    /// Takes the latest of those writes to each row.
    pub fn take_tapped(&mut self, job: JobId) -> Vec<JobWrite> {
        let writes = self.taps.untaken.remove(&job).into_iter().flatten();
        writes.map(|(key, value)| JobWrite::new(key, value)).collect()
    }

    /// The writes that would make the first `limit` of a job's rows, or of those after one.
    pub fn job_rows(
        &self,
        job: JobId,
        after: Option<&JobWrite>,
        limit: usize,
    ) -> Result<Vec<JobWrite>> {
        let is_begun = |table: &TableId| after.is_none_or(|it| it.key[0] == *table as u8);
        let mut rows = Vec::new();
        for table in TABLES.into_iter().skip_while(|table| !is_begun(table)) {
            let [first, end] = [job.number, job.number.saturating_add(1)].map(|number| {
                let mut key = vec![table as u8];
                JobId { number, ..job }.write(&mut key);
                key
            });
            let start = match after.filter(|_| is_begun(&table)) {
                Some(last) => Bound::Excluded(last.key.to_vec()),
                None => Bound::Included(first),
            };
            let found =
                self.raw_rows((start, Bound::Excluded(end)), limit - rows.len(), Scan::First)?;
            rows.extend(found.into_iter().map(|(key, value)| JobWrite::new(key, Some(value))));
        }
        Ok(rows)
    }

    /// Makes another node's write here, once it is [upgraded](JobWrite::upgraded).
    pub fn replay(&mut self, JobWrite { key, value }: JobWrite) {
        self.write_raw(key.into_vec(), value.map(ByteBuf::into_vec));
    }

    /// Deletes up to `limit` of a job's rows, and says whether that was all. Its summary stays, so
    /// that the job is still listed.
    pub fn wipe_job(&mut self, job: JobId, limit: usize) -> Result<bool> {
        let rows = self.job_rows(job, None, limit)?;
        let is_all = rows.len() < limit;
        for row in rows.into_iter().filter(|row| row.key[0] != TableId::Jobs as u8) {
            self.write_raw(row.key.into_vec(), None);
        }
        Ok(is_all)
    }
}
