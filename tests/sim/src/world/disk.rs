//! The stand-in for a disk whose commits take time, and whose cache a power cut empties.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use fastrand::Rng;
use smartgrid_datastore::{Batch, Disk, KeyRange, MemoryDisk, Result, Row};

use super::node::INFALLIBLE;
use super::{BackgroundWork, Fault, InjectedBug, Purpose, World};

/// A batch is first written, which `kill -9` cannot undo, and then synced, which nothing can.
#[derive(Debug)]
pub(super) struct SlowDisk {
    /// The most that each of the two takes.
    slowest: Duration,
    rows: MemoryDisk,
    history: Mutex<WriteLog>,
}

#[derive(Debug, Default)]
struct WriteLog {
    batches: Vec<Batch>,
    synced: usize,
}

impl SlowDisk {
    pub(super) fn new(slowest: Duration) -> Self {
        Self { slowest, rows: MemoryDisk::default(), history: Mutex::default() }
    }

    fn history(&self) -> MutexGuard<'_, WriteLog> {
        self.history.lock().expect("one thread has a world to itself")
    }

    fn write(&self, batch: &Batch) {
        self.rows.commit(batch).expect(INFALLIBLE);
        self.history().batches.push(batch.clone());
    }

    fn sync(&self) {
        let mut history = self.history();
        history.synced = history.batches.len();
    }

    pub(super) fn unsynced(&self) -> usize {
        let history = self.history();
        history.batches.len() - history.synced
    }

    /// The disk as it is found after a power cut, and how many batches it has dropped. As in
    /// sled, a batch survives whole or not at all, and never without those before it.
    fn after_power_cut(&self, random: &mut Rng) -> (Self, usize) {
        let (WriteLog { batches, synced }, disk) = (&*self.history(), Self::new(self.slowest));
        let kept = random.usize(*synced..=batches.len());
        batches[..kept].iter().for_each(|batch| disk.write(batch));
        disk.sync();
        (disk, batches.len() - kept)
    }
}

impl Disk for SlowDisk {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.rows.get(key)
    }

    fn scan(&self, range: KeyRange, limit: usize) -> Result<Vec<Row>> {
        self.rows.scan(range, limit)
    }

    fn commit(&self, batch: &Batch) -> Result<()> {
        self.write(batch);
        self.sync();
        Ok(())
    }
}

impl World {
    /// Hands what has gathered to a slow disk, as the daemon does to its writer.
    pub(super) fn begin_commit(&mut self, node: usize) {
        let it = &mut self.nodes[node];
        if let Some((daemon, disk)) = it.daemon.as_mut().zip(it.slow_disk.as_ref())
            && let Some(batch) = daemon.store.take_batch()
        {
            let takes = disk.slowest.mul_f64(self.random.f64());
            self.start_background(node, takes, BackgroundWork::Write(batch));
        }
    }

    pub(super) fn write(&mut self, node: usize, batch: Batch) {
        let disk = self.nodes[node].slow_disk.as_ref().expect("only a slow disk is waited for");
        disk.write(&batch);
        let takes = disk.slowest.mul_f64(self.random.f64());
        if self.hazards.bug == Some(InjectedBug::EarlyCommit) {
            self.start_background(node, takes, BackgroundWork::Sync(None));
            self.report_commit(node, batch);
        } else {
            self.start_background(node, takes, BackgroundWork::Sync(Some(batch)));
        }
    }

    pub(super) fn sync(&mut self, node: usize, unreported: Option<Batch>) {
        self.nodes[node].slow_disk.as_ref().expect("only a slow disk is waited for").sync();
        if let Some(batch) = unreported {
            self.report_commit(node, batch);
        }
    }

    fn report_commit(&mut self, node: usize, batch: Batch) {
        self.call(node, Purpose::Scheduling, |_, store, _| store.committed(batch));
    }

    pub(super) fn empty_disk_cache(&mut self, node: usize) {
        let Some(disk) = &mut self.nodes[node].slow_disk else { return };
        let (found, dropped) = disk.after_power_cut(&mut self.random);
        *disk = Arc::new(found);
        if dropped > 0 {
            self.note_fault(Fault::UnsyncedWriteDropped);
        }
    }
}
