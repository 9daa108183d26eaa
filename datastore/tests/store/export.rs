//! The copy of a store that goes into a backup.

use std::sync::Arc;

use smartgrid_datastore::{SledDisk, Store};

use crate::Notes;

#[test]
fn an_export_comes_back_whole_or_is_refused() {
    let directory = tempfile::tempdir().unwrap();
    let open = |name: &str| Arc::new(SledDisk::open(&directory.path().join(name)).unwrap());
    let (disk, rows) = (open("first"), [(1, vec![]), (2, vec![2; 10]), (3, vec![3; 20_000])]);
    let mut store = Store::open(disk.clone()).unwrap();
    rows.iter().for_each(|(key, value)| store.put::<Notes>(key, value));
    store.commit().unwrap();
    let mut export = Vec::new();
    disk.export(&mut export).unwrap();

    let copy = open("copy");
    copy.import(&mut &export[..]).unwrap();
    assert_eq!(Store::open(copy).unwrap().scan::<Notes>(.., 9).unwrap(), rows);

    let (spoilt, mut random) = (open("spoilt"), fastrand::Rng::with_seed(1));
    for _ in 0..100 {
        let (at, mut changed) = (random.usize(..export.len()), export.clone());
        changed[at] ^= random.u8(1..);
        assert!(spoilt.import(&mut &export[..at]).is_err(), "cut at {at}");
        assert!(spoilt.import(&mut &changed[..]).is_err(), "changed at {at}");
    }
}
