//! Gives a flow's tasks their indices, and the same ones when it is walked again.

use std::collections::BTreeMap;

use smartgrid_datastore::{Result, Store};
use smartgrid_proto::{Array, Hash, JobId, TaskIndex, codec};

use super::FlowContext;
use super::call::StepCall;
use crate::Ticket;
use crate::home::kernel::records::{BatchRecord, Batches};
use crate::home::kernel::{TaskState, records};

#[derive(Debug)]
pub(super) struct Indexer {
    pub(super) job: JobId,
    /// How often the job has been retried.
    pub(super) pass: u32,

    next: u64,
    /// How many tasks the job has. The stubs of earlier passes have used up indices, but are gone.
    count: u64,
    /// The keys of the records that earlier walks wrote, and that this one has not come to.
    earlier: BTreeMap<Hash, TaskIndex>,
}

fn name_of(path: &str, is_stub: bool) -> Hash {
    Hash::of(&codec::encode(&(path, is_stub)))
}

/// Names the run of a step at this path.
pub(super) fn run_key(path: &str) -> Hash {
    name_of(path, false)
}

impl Indexer {
    pub(super) fn open(store: &Store, job: JobId, pass: u32, is_new: bool) -> Result<Self> {
        let mut indexer = Self { job, pass, next: 0, count: 0, earlier: BTreeMap::new() };
        if !is_new {
            records::each_batch(store, job, |last, record| {
                indexer.next = last.next().0;
                if record.stub.is_none() || record.pass == pass {
                    indexer.count += record.indices.count();
                    indexer.earlier.insert(name_of(&record.path, record.stub.is_some()), last);
                }
            })?;
        }
        Ok(indexer)
    }

    pub(super) fn ticket(&self, call: &StepCall) -> Ticket {
        Ticket { job: self.job, pass: self.pass, run: run_key(&call.path) }
    }

    /// Whether `count` more tasks keep the job within a limit.
    pub(super) fn has_room(&self, call: &StepCall, count: u64, limit: u64) -> bool {
        self.count + count <= limit || self.earlier.contains_key(&run_key(&call.path))
    }

    /// The record of a run's tasks. Unless `own` are given, their indices are the next free ones.
    pub(super) fn batch(
        &mut self,
        store: &mut Store,
        call: &StepCall,
        count: u64,
        own: Option<&Array>,
        listing: Option<Hash>,
    ) -> Result<BatchRecord> {
        let indices = match self.recall(store, &call.path, false)? {
            Some(record) if record.pass == self.pass => return Ok(record),
            Some(record) => record.indices,
            None => own.cloned().unwrap_or_else(|| self.take(count)),
        };
        let record = BatchRecord { listing, ..self.record(call, indices) };
        self.write(store, &record);
        Ok(record)
    }

    /// Records tasks that end as they are made, and stand for a run that did not take place.
    pub(super) fn stub(
        &mut self,
        cx: &mut FlowContext,
        call: &StepCall,
        count: u64,
        state: TaskState,
        reason: String,
    ) -> Result<()> {
        if self.recall(cx.store, &call.path, true)?.is_none() {
            let indices = self.take(count);
            let (stub, reason) = (Some(state), Some(reason));
            let record =
                BatchRecord { stub, reason, is_closed: true, ..self.record(call, indices) };
            self.write(cx.store, &record);
        }
        cx.tally.total += count;
        cx.tally.add(state, count);
        Ok(())
    }

    /// How many tasks the stub of this path has, if an earlier walk of this pass made one.
    pub(super) fn stubbed(&self, store: &Store, path: &str) -> Result<Option<u64>> {
        let Some(&last) = self.earlier.get(&name_of(path, true)) else { return Ok(None) };
        Ok(store.get::<Batches>(&(self.job, last))?.map(|record| record.indices.count()))
    }

    pub(super) fn write(&self, store: &mut Store, record: &BatchRecord) {
        store.put::<Batches>(&(self.job, TaskIndex(record.indices.last())), record);
    }

    fn recall(&mut self, store: &Store, path: &str, is_stub: bool) -> Result<Option<BatchRecord>> {
        let last = self.earlier.remove(&name_of(path, is_stub));
        last.map_or(Ok(None), |last| store.get::<Batches>(&(self.job, last)))
    }

    fn take(&mut self, count: u64) -> Array {
        (self.next, self.count) = (self.next + count, self.count + count);
        Array::run(self.next - count, count)
    }

    fn record(&self, call: &StepCall, indices: Array) -> BatchRecord {
        BatchRecord {
            pass: self.pass,
            step: call.step,
            path: call.path.clone(),
            number: call.number,
            values: call.values.clone(),
            indices,
            listing: None,
            stub: None,
            reason: None,
            halted: None,
            is_closed: false,
            ended_at_cancel: Vec::new(),
            unknown: Default::default(),
        }
    }
}
