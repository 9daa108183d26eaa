//! A migration that is cut off at any commit ends as one that was not.

use std::collections::BTreeMap;
use std::io;
use std::ops::Bound::{self, Unbounded};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use smartgrid_datastore::{Batch, Disk, MemoryDisk, Store, StoreError, TableId, upgrade_row};

type Rows = Vec<(Vec<u8>, Vec<u8>)>;

/// A disk that fails after some commits.
#[derive(Debug)]
struct Failing(Arc<MemoryDisk>, AtomicUsize);

impl Disk for Failing {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        self.0.get(key)
    }

    fn scan(
        &self,
        range: (Bound<Vec<u8>>, Bound<Vec<u8>>),
        limit: usize,
    ) -> Result<Rows, StoreError> {
        self.0.scan(range, limit)
    }

    fn commit(&self, batch: &Batch) -> Result<(), StoreError> {
        let left =
            self.1.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |it| it.checked_sub(1));
        left.map_err(|_| io::Error::other("the power is cut"))?;
        self.0.commit(batch)
    }
}

/// The released rows, each under many keys, and one that is damaged.
fn released() -> BTreeMap<Vec<u8>, Vec<u8>> {
    let mut rows = BTreeMap::from([(vec![TableId::Jobs as u8, 0], vec![255; 3])]);
    for (key, value) in smartgrid_golden::rows(1) {
        rows.extend((0..=255).map(|copy| ([&key[..], &[copy]].concat(), value.clone())));
        rows.insert(key, value);
    }
    rows
}

#[test]
fn each_row_is_converted_once_wherever_the_power_is_cut() {
    let is_kept = |(key, _): &(Vec<u8>, Vec<u8>)| key[0] != TableId::Header as u8;
    let converted = |(key, value): (Vec<u8>, _)| (key.clone(), upgrade_row(1, &key, value));
    let expected = Rows::from_iter(released().into_iter().map(converted).filter(is_kept));
    let changed = expected.iter().zip(released().into_iter().filter(is_kept));
    assert!(changed.filter(|(new, old)| *new != old).count() > 1000);

    for commits in 1.. {
        let (disk, mut cuts) = (Arc::new(MemoryDisk::from_iter(released())), 0);
        while Store::open(Arc::new(Failing(disk.clone(), commits.into()))).is_err() {
            cuts += 1;
        }
        Store::open(disk.clone()).unwrap();
        let rows = disk.scan((Unbounded, Unbounded), usize::MAX).unwrap();
        assert!(rows.into_iter().filter(is_kept).eq(expected.clone()), "with {commits} at a time");
        if cuts == 0 {
            return assert!(commits > 3, "the rows take too few commits to show anything");
        }
    }
}
