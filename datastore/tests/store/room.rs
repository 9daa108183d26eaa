//! What is deleted gives its room back, and what stays is whole.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use smartgrid_datastore::{SledDisk, Store, StoreError};

use crate::Notes;

fn open(directory: &Path) -> (Arc<SledDisk>, Store) {
    let disk = Arc::new(SledDisk::open(directory).unwrap());
    (disk.clone(), Store::open(disk).unwrap())
}

/// Sled's threads let go of its lock some time after it is dropped.
fn reopen(directory: &Path) -> (Arc<SledDisk>, Store) {
    fs::File::open(directory.join("db")).unwrap().lock().unwrap();
    open(directory)
}

fn value(key: u64, length: usize) -> Vec<u8> {
    vec![(key % 200) as u8; length]
}

fn write(store: &mut Store, keys: impl Iterator<Item = u64>, length: Option<usize>) {
    for (key, count) in keys.zip(1..) {
        match length {
            Some(length) => store.put::<Notes>(&key, &value(key, length)),
            None => store.delete::<Notes>(&key),
        }
        if count % 200 == 0 {
            store.commit().unwrap();
        }
    }
    store.commit().unwrap();
}

#[test]
fn to_delete_most_rows_gives_most_of_the_room_back() {
    for (rows, length) in [(4000, 10_000), (8000, 1000)] {
        let directory = tempfile::tempdir().unwrap();
        let directory = directory.path().join("store");
        let (disk, mut store) = open(&directory);
        write(&mut store, 0..rows, Some(length));
        let full = disk.size().unwrap().0;
        // Something stays in every pack and every page.
        write(&mut store, (0..rows).filter(|key| key % 16 != 0), None);
        (0..10).for_each(|_| write(&mut store, rows..=rows, Some(0)));
        let left = disk.size().unwrap().0;
        assert!(left < full / 3, "{left} of {full} bytes are left");

        write(&mut store, rows..=rows, Some(length));
        drop((disk, store));
        let kept = (0..=rows).step_by(16).map(|key| (key, value(key, length)));
        let found = reopen(&directory).1.scan::<Notes>(.., usize::MAX).unwrap();
        assert!(found == Vec::from_iter(kept));
    }
}

#[test]
fn a_compaction_that_is_cut_off_is_dropped_or_finished() {
    for (name, expected) in [("next.tmp", 1), ("next", 2)] {
        let base = tempfile::tempdir().unwrap();
        let [old, new] = [1, 2].map(|key| {
            let directory = base.path().join(key.to_string());
            write(&mut open(&directory).1, key..=key, Some(1));
            fs::File::open(directory.join("db")).unwrap().lock().unwrap();
            directory
        });
        fs::rename(new, old.join(name)).unwrap();
        let found = open(&old).1.scan::<Notes>(.., 9).unwrap();
        assert_eq!(found, [(expected, value(expected, 1))]);
        assert!(!old.join(name).exists());
    }
}

#[test]
fn salvage_finds_the_values_that_lost_commits_have_moved() {
    let base = tempfile::tempdir().unwrap();
    let directory = base.path().join("store");
    let (_, mut store) = open(&directory);
    write(&mut store, 0..100, Some(50_000));
    let earlier = fs::read(directory.join("db")).unwrap();
    write(&mut store, 1..100, None);
    assert!(!directory.join("packs/1").exists());
    drop(store);
    fs::write(directory.join("db"), earlier).unwrap();

    let mut rows = Vec::new();
    SledDisk::salvage(&directory, &mut rows).unwrap();
    let copy = Arc::new(SledDisk::open(&base.path().join("copy")).unwrap());
    copy.import(&mut &rows[..]).unwrap();
    assert_eq!(Store::open(copy).unwrap().get::<Notes>(&0).unwrap(), Some(value(0, 50_000)));
}

#[test]
fn a_damaged_pack_is_noticed_and_salvage_leaves_out_only_its_rows() {
    let base = tempfile::tempdir().unwrap();
    let directory = base.path().join("store");
    let (disk, mut store) = open(&directory);
    write(&mut store, 1..=2, Some(5000));
    let pack = directory.join("packs/1");
    let mut bytes = fs::read(&pack).unwrap();
    bytes[1000] ^= 1;
    fs::write(&pack, bytes).unwrap();

    assert!(matches!(store.get::<Notes>(&1), Err(StoreError::Damaged(_))));
    assert!(disk.export(&mut Vec::new()).is_err());
    let mut rows = Vec::new();
    assert_eq!(SledDisk::salvage(&directory, &mut rows).unwrap().damaged_rows, 1);
    let copy = Arc::new(SledDisk::open(&base.path().join("copy")).unwrap());
    copy.import(&mut &rows[..]).unwrap();
    assert_eq!(Store::open(copy).unwrap().scan::<Notes>(.., 9).unwrap(), [(2, value(2, 5000))]);
}
