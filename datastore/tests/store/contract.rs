//! What a store promises, whatever its disk.

use std::collections::BTreeMap;
use std::sync::{Arc, mpsc};

use smartgrid_datastore::{Changes, Disk, Outbox, Store, Writer};

use crate::{Gauges, Notes, Others};

pub(crate) fn a_crash_keeps_what_was_committed_and_nothing_else(disk: Arc<dyn Disk>) {
    let mut store = Store::open(disk.clone()).unwrap();
    store.put::<Notes>(&1, &vec![1]);
    store.set::<Gauges>(1, 1);
    store.commit().unwrap();
    store.put::<Notes>(&2, &vec![2]);
    store.delete::<Notes>(&1);

    let store = Store::open(disk).unwrap();
    assert_eq!(store.scan::<Notes>(.., 9).unwrap(), [(1, vec![1])]);
    assert_eq!(store.row::<Gauges>(&1), None);
    assert_eq!(store.boot(), 2);
}

pub(crate) fn reads_agree_with_a_model_at_every_stage_of_a_commit(disk: Arc<dyn Disk>) {
    let mut random = fastrand::Rng::with_seed(7);
    let mut store = Store::open(disk.clone()).unwrap();
    let mut model = BTreeMap::new();
    let (mut taken, mut written) = (None, None);
    for _ in 0..1500 {
        let key = random.u64(0..24) * 100;
        match random.u8(0..10) {
            0..=3 => {
                // Around the size from which values lie in packs, and far beyond it.
                let length = random.choice([0, 3, 1020, 1021, 1022, 8000, 50_000]).unwrap();
                let value = vec![random.u8(..); length];
                store.put::<Notes>(&key, &value);
                store.put::<Others>(&key, &vec![9]);
                model.insert(key, value);
            }
            4 => {
                let first = Vec::from_iter(model.range(key..).map(|(&key, _)| key).take(2));
                assert_eq!(store.clear::<Notes>(key.., 2).unwrap(), first.len());
                model.retain(|key, _| !first.contains(key));
            }
            5..=6 => {
                store.delete::<Notes>(&key);
                model.remove(&key);
            }
            7 => taken = taken.or_else(|| store.take_batch()),
            8 => written = written.or(taken.take().inspect(|batch| disk.commit(batch).unwrap())),
            _ => written.take().into_iter().for_each(|batch| store.committed(batch)),
        }
        assert_eq!(store.get::<Notes>(&key).unwrap().as_ref(), model.get(&key));
        let (end, limit) = (random.u64(0..2400), random.usize(0..4));
        let within = model.iter().filter(|&(at, _)| (key..=end).contains(at));
        let within = Vec::from_iter(within.map(|(&at, value)| (at, value.clone())));
        let count = limit.min(within.len());
        assert_eq!(store.scan::<Notes>(key..=end, limit).unwrap(), within[..count]);
        assert_eq!(
            store.scan_back::<Notes>(key..=end, limit).unwrap(),
            within[within.len() - count..]
        );
    }
    assert_eq!(store.scan::<Notes>(.., usize::MAX).unwrap(), Vec::from_iter(model));
}

pub(crate) fn a_trigger_fires_at_once_and_a_laggard_rescans(disk: Arc<dyn Disk>) {
    let mut store = Store::open(disk).unwrap();
    let (keen, laggard) = (store.watch::<Gauges>(), store.watch::<Gauges>());
    store.changes(&keen);
    store.changes(&laggard);

    for key in 0..5000 {
        store.set::<Gauges>(key, 1);
        assert_eq!(store.changes(&keen), Some(Changes::Rows([key].into())));
    }
    assert_eq!(store.changes(&laggard), Some(Changes::Rescan));
    store.unset::<Gauges>(&9999);
    assert!(!store.is_triggered());
    assert!(store.take_batch().is_none());
}

pub(crate) fn an_effect_waits_for_the_writes_before_it_only(disk: Arc<dyn Disk>) {
    let mut store = Store::open(disk.clone()).unwrap();
    let mut outbox = Outbox::default();
    store.put::<Notes>(&1, &vec![]);
    outbox.push(&store, "first");
    let batch = store.take_batch().unwrap();
    store.put::<Notes>(&2, &vec![]);
    outbox.push(&store, "second");
    assert_eq!(outbox.pop(&store), None);

    disk.commit(&batch).unwrap();
    store.committed(batch);
    assert_eq!((outbox.pop(&store), outbox.pop(&store)), (Some("first"), None));
}

pub(crate) fn writes_go_on_gathering_through_a_pause(disk: Arc<dyn Disk>) {
    let mut store = Store::open(disk).unwrap();
    store.put::<Notes>(&1, &vec![]);
    let mark = store.mark();
    store.set_paused(true);
    assert!(store.take_batch().is_none() && store.is_gathering(mark));

    store.set_paused(false);
    assert!(store.take_batch().is_some() && !store.is_gathering(mark));
}

pub(crate) fn what_gathers_during_a_commit_is_the_next_batch(disk: Arc<dyn Disk>) {
    let mut store = Store::open(disk.clone()).unwrap();
    let (done, committed) = mpsc::channel();
    let writer = Writer::spawn(disk.clone(), move |batch| done.send(batch).unwrap()).unwrap();
    store.put::<Notes>(&0, &vec![]);
    writer.commit(store.take_batch().unwrap());
    (1..100).for_each(|key| store.put::<Notes>(&key, &vec![]));
    assert!(store.take_batch().is_none());

    store.committed(committed.recv().unwrap().unwrap());
    writer.commit(store.take_batch().unwrap());
    store.committed(committed.recv().unwrap().unwrap());
    assert!(store.is_durable(store.mark()));
    assert_eq!(Store::open(disk).unwrap().scan::<Notes>(.., usize::MAX).unwrap().len(), 100);
}
