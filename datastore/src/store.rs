//! The typed tables, as a node's state machines see them.

use std::any::{Any, TypeId};
use std::collections::BTreeMap;
use std::ops::{Bound, RangeBounds};
use std::sync::Arc;

use smartgrid_proto::codec;

use crate::disk::{KeyRange, Row, Writes};
use crate::job_rows::Taps;
use crate::trigger::Triggers;
use crate::{
    Batch, Changes, Disk, Durable, FORMAT_VERSION, Key, Result, StoreError, Table, Trigger,
    Volatile,
};

crate::table! {
    /// The store's own two rows.
    Header: u32 => u32, in Header;
}

const FORMAT_ROW: u32 = 0;
const BOOT_ROW: u32 = 1;

/// A point in the sequence of a store's durable writes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mark(u64);

/// Which rows of a range are read.
#[derive(Clone, Copy)]
pub(crate) enum Scan {
    First,
    Last,
    /// The first, for their keys only.
    Keys,
}

type Rows<T> = Vec<(<T as Table>::Key, <T as Table>::Value)>;

/// A node's tables. Reads see every write at once; a write is durable after the next commit.
pub struct Store {
    disk: Arc<dyn Disk>,
    boot: u32,
    previous_boot: u32,
    /// The writes for the next batch, which hide those of the batch under way.
    gathering: Writes,
    /// The writes of the batch under way, which hide the disk.
    committing: Option<Arc<Writes>>,
    is_paused: bool,
    written: Mark,
    /// The end of the latest batch that was taken.
    taken: Mark,
    durable: Mark,
    volatile: BTreeMap<TypeId, Box<dyn Any + Send>>,
    triggers: Triggers,
    pub(crate) taps: Taps,
}

impl Store {
    /// Opens the tables on a disk, which may be empty or of an earlier format, and counts one more boot.
    pub fn open(disk: Arc<dyn Disk>) -> Result<Self> {
        let mut store = Self {
            disk,
            boot: 0,
            previous_boot: 0,
            gathering: Writes::new(),
            committing: None,
            is_paused: false,
            written: Mark::default(),
            taken: Mark::default(),
            durable: Mark::default(),
            volatile: BTreeMap::new(),
            triggers: Triggers::default(),
            taps: Taps::default(),
        };
        match store.get::<Header>(&FORMAT_ROW)?.unwrap_or(FORMAT_VERSION) {
            FORMAT_VERSION => {}
            1 => store.begin_migration(),
            newer => return Err(StoreError::Newer(newer)),
        }
        store.put::<Header>(&FORMAT_ROW, &FORMAT_VERSION);
        store.previous_boot = store.get::<Header>(&BOOT_ROW)?.unwrap_or(0);
        store.skip_to_boot(store.previous_boot + 1);
        store.finish_migration()?;
        store.commit()?;
        Ok(store)
    }

    /// How often this store has been opened, this time included.
    pub fn boot(&self) -> u32 {
        self.boot
    }

    /// The boot in which it was last written before this one.
    pub fn previous_boot(&self) -> u32 {
        self.previous_boot
    }

    /// Reads a durable row.
    pub fn get<T: Durable>(&self, key: &T::Key) -> Result<Option<T::Value>> {
        self.get_raw(&encode_key::<T>(key))?.as_deref().map(decode_value::<T>).transpose()
    }

    pub(crate) fn get_raw(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        let written = self.uncommitted().rev().find_map(|writes| writes.get(key));
        written.map_or_else(|| self.disk.get(key), |value| Ok(value.clone()))
    }

    /// Reads the first `limit` durable rows of a range, in the order of their keys.
    pub fn scan<T: Durable>(
        &self,
        range: impl RangeBounds<T::Key>,
        limit: usize,
    ) -> Result<Rows<T>> {
        decode_rows::<T>(self.encoded_rows::<T>(range, limit, Scan::First)?)
    }

    /// Reads the last `limit` durable rows of a range, in the order of their keys.
    pub fn scan_back<T: Durable>(
        &self,
        range: impl RangeBounds<T::Key>,
        limit: usize,
    ) -> Result<Rows<T>> {
        decode_rows::<T>(self.encoded_rows::<T>(range, limit, Scan::Last)?)
    }

    /// Deletes the first `limit` durable rows of a range, and says how many there were.
    pub fn clear<T: Durable>(
        &mut self,
        range: impl RangeBounds<T::Key>,
        limit: usize,
    ) -> Result<usize> {
        let rows = self.encoded_rows::<T>(range, limit, Scan::Keys)?;
        let count = rows.len();
        rows.into_iter().for_each(|(key, _)| self.write_raw(key, None));
        Ok(count)
    }

    fn encoded_rows<T: Durable>(
        &self,
        range: impl RangeBounds<T::Key>,
        limit: usize,
        scan: Scan,
    ) -> Result<Vec<Row>> {
        encode_range::<T>(range).map_or(Ok(Vec::new()), |it| self.raw_rows(it, limit, scan))
    }

    pub(crate) fn raw_rows(&self, range: KeyRange, limit: usize, scan: Scan) -> Result<Vec<Row>> {
        let written = || self.uncommitted().flat_map(|writes| writes.range(range.clone()));
        let enough = limit.saturating_add(written().filter(|(_, value)| value.is_none()).count());
        let mut rows = BTreeMap::from_iter(match scan {
            Scan::First => self.disk.scan(range.clone(), enough)?,
            Scan::Last => self.disk.scan_back(range.clone(), enough)?,
            Scan::Keys => self.disk.scan_keys(range.clone(), enough)?,
        });
        for (key, value) in written() {
            match value {
                Some(value) => rows.insert(key.clone(), value.clone()),
                None => rows.remove(key),
            };
        }
        let surplus = if let Scan::Last = scan { rows.len().saturating_sub(limit) } else { 0 };
        Ok(rows.into_iter().skip(surplus).take(limit).collect())
    }

    /// Makes this boot count as at least this one, when the store is older than the node's past.
    pub fn skip_to_boot(&mut self, boot: u32) {
        self.boot = self.boot.max(boot);
        self.put::<Header>(&BOOT_ROW, &self.boot.clone());
    }

    /// Writes a durable row.
    pub fn put<T: Durable>(&mut self, key: &T::Key, value: &T::Value) {
        self.write_raw(encode_key::<T>(key), Some(codec::encode(value)));
    }

    /// Deletes a durable row.
    pub fn delete<T: Durable>(&mut self, key: &T::Key) {
        self.write_raw(encode_key::<T>(key), None);
    }

    pub(crate) fn write_raw(&mut self, key: Vec<u8>, value: Option<Vec<u8>>) {
        self.written.0 += 1;
        self.taps.note(&key, value.as_deref(), self.written);
        self.gathering.insert(key, value);
    }

    /// The writes that the disk may not show yet, oldest first.
    fn uncommitted(&self) -> impl DoubleEndedIterator<Item = &Writes> {
        self.committing.as_deref().into_iter().chain([&self.gathering])
    }

    /// Reads a volatile row.
    pub fn row<T: Volatile>(&self, key: &T::Key) -> Option<&T::Value> {
        self.table::<T>()?.get(key)
    }

    /// Reads a whole volatile table, in the order of its keys.
    pub fn rows<T: Volatile>(&self) -> impl Iterator<Item = (&T::Key, &T::Value)> {
        self.table::<T>().into_iter().flatten()
    }

    /// How many rows a volatile table has.
    pub fn count<T: Volatile>(&self) -> usize {
        self.table::<T>().map_or(0, BTreeMap::len)
    }

    /// Writes a volatile row.
    pub fn set<T: Volatile>(&mut self, key: T::Key, value: T::Value) {
        self.triggers.fire::<T>(&key);
        self.table_mut::<T>().insert(key, value);
    }

    /// Deletes a volatile row, if it exists.
    pub fn unset<T: Volatile>(&mut self, key: &T::Key) {
        if self.table_mut::<T>().remove(key).is_some() {
            self.triggers.fire::<T>(key);
        }
    }

    fn table<T: Volatile>(&self) -> Option<&BTreeMap<T::Key, T::Value>> {
        self.volatile.get(&TypeId::of::<T>())?.downcast_ref()
    }

    fn table_mut<T: Volatile>(&mut self) -> &mut BTreeMap<T::Key, T::Value> {
        let table = self.volatile.entry(TypeId::of::<T>());
        let table = table.or_insert_with(|| Box::new(BTreeMap::<T::Key, T::Value>::new()));
        table.downcast_mut().expect("a table is filed under its own type")
    }

    /// Subscribes to a table. The trigger starts out fired, with [`Changes::Rescan`].
    pub fn watch<T: Volatile>(&mut self) -> Trigger<T> {
        self.triggers.watch()
    }

    /// What has changed since this trigger was last read, if it has fired.
    pub fn changes<T: Volatile>(&mut self, trigger: &Trigger<T>) -> Option<Changes<T::Key>> {
        self.triggers.take(trigger)
    }

    /// Whether any trigger has fired and not been read. A driver wakes its state machines until
    /// none has.
    pub fn is_triggered(&self) -> bool {
        self.triggers.any_fired()
    }

    /// The point after the latest durable write.
    pub fn mark(&self) -> Mark {
        self.written
    }

    /// Whether every write before this mark is committed.
    pub fn is_durable(&self, mark: Mark) -> bool {
        mark <= self.durable
    }

    /// Whether the write before this mark still gathers, so that writing its row again costs no
    /// more on disk.
    pub fn is_gathering(&self, mark: Mark) -> bool {
        mark > self.taken
    }

    /// Puts the next batch off, or lets it go.
    pub fn set_paused(&mut self, is_paused: bool) {
        self.is_paused = is_paused;
    }

    /// Whether the next batch has to wait: for the one under way, or for the end of a pause.
    pub fn is_busy(&self) -> bool {
        self.committing.is_some() || self.is_paused
    }

    /// Takes all that has gathered, unless nothing has, the store [is busy](Self::is_busy), or a
    /// [tapped](Self::tap) job's writes have not been taken.
    pub fn take_batch(&mut self) -> Option<Batch> {
        if self.is_busy() || self.gathering.is_empty() || !self.taps.are_taken() {
            return None;
        }
        let writes = Arc::new(std::mem::take(&mut self.gathering));
        self.committing = Some(Arc::clone(&writes));
        self.taken = self.written;
        Some(Batch { writes, mark: self.written })
    }

    /// Learns that the disk has committed the batch under way.
    pub fn committed(&mut self, batch: Batch) {
        assert!(batch.mark > self.durable, "a batch is committed once");
        self.committing = None;
        self.durable = batch.mark;
    }

    /// Commits what has gathered on the calling thread, for a driver that has no [`Writer`](crate::Writer).
    pub fn commit(&mut self) -> Result<()> {
        if let Some(batch) = self.take_batch() {
            self.disk.commit(&batch)?;
            self.committed(batch);
        }
        Ok(())
    }
}

pub(crate) fn encode_key<T: Durable>(key: &T::Key) -> Vec<u8> {
    let mut bytes = vec![T::ID as u8];
    key.write(&mut bytes);
    bytes
}

/// `None` for a range that ends before it starts.
fn encode_range<T: Durable>(range: impl RangeBounds<T::Key>) -> Option<KeyRange> {
    // Keys have one length, so the key with a zero added lies between it and the next.
    let just_after = |key: &T::Key| [encode_key::<T>(key), vec![0]].concat();
    let start = match range.start_bound() {
        Bound::Included(key) => encode_key::<T>(key),
        Bound::Excluded(key) => just_after(key),
        Bound::Unbounded => vec![T::ID as u8],
    };
    let end = match range.end_bound() {
        Bound::Included(key) => just_after(key),
        Bound::Excluded(key) => encode_key::<T>(key),
        Bound::Unbounded => vec![T::ID as u8 + 1],
    };
    (start < end).then_some((Bound::Included(start), Bound::Excluded(end)))
}

fn decode_rows<T: Durable>(rows: Vec<Row>) -> Result<Rows<T>> {
    rows.iter().map(|(key, value)| Ok((decode_key::<T>(key)?, decode_value::<T>(value)?))).collect()
}

fn decode_key<T: Durable>(bytes: &[u8]) -> Result<T::Key> {
    T::Key::read(&mut &bytes[1..])
        .ok_or_else(|| StoreError::Damaged(format!("a key of {:?} is cut short", T::ID)))
}

pub(crate) fn decode_value<T: Durable>(bytes: &[u8]) -> Result<T::Value> {
    codec::decode_record(bytes)
        .map_err(|error| StoreError::Damaged(format!("a row of {:?} holds {error}", T::ID)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::MemoryDisk;

    #[test]
    fn a_newer_format_is_refused_and_left_alone() {
        let disk = Arc::new(MemoryDisk::default());
        let mut store = Store::open(disk.clone()).unwrap();
        store.put::<Header>(&FORMAT_ROW, &(FORMAT_VERSION + 1));
        store.commit().unwrap();

        assert!(
            matches!(Store::open(disk), Err(StoreError::Newer(format)) if format == FORMAT_VERSION + 1)
        );
        assert_eq!(store.get::<Header>(&BOOT_ROW).unwrap(), Some(1));
    }
}
