//! A job's flow: which of its tasks exist, and which may run now.
//!
//! The flow is a walk over the job's steps that waits wherever a task has no result yet. Its
//! only inputs are on disk: the results, the batches that it has opened, and the values that it
//! has read. So it keeps no state of its own there. After a restart it walks again from the top,
//! passes every decision as it fell, and comes to rest where it was. A retry is the same walk
//! with the failures forgotten, and the results that came after them.

mod batch;
mod call;
mod fan;
mod files;
mod graph;
mod ledger;
pub(super) mod outdated;
mod positions;
mod ready;
mod skeleton;
mod spread;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use smartgrid_datastore::{Store, StoreError};
use smartgrid_proto::{Body, JobId, Plan, Table, TaskIndex};

use self::batch::Batch;
pub(crate) use self::batch::Place;
use self::call::{Call, Caller, FrameId, Return, Verdict};
use self::files::Files;
use self::graph::Graph;
use self::ledger::Ledger;
use self::ready::Ready;
pub(crate) use self::ready::{Draw, Unfit};
use self::skeleton::Frame;
use self::spread::Found;
pub(crate) use self::spread::Spread;
use super::job::Task;
use super::status::{Tally, TaskState};
use crate::{Reading, Ticket};

/// After so many faults a flow starts no more points or parts. A fault takes no time, so
/// millions of them would come at once, and hold up the node.
const MAX_FAULTS: u32 = 1000;

/// Why a flow is walked.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Walk {
    First,
    Restart,
    Retry,
}

/// What a flow reads and writes as it moves on.
pub(crate) struct Books<'a> {
    pub(super) store: &'a mut Store,
    pub(super) tally: &'a mut Tally,
    /// The tasks that have had a grant and have not ended.
    pub(super) begun: &'a BTreeMap<TaskIndex, Task>,
    /// The files that the flow wants read.
    pub(super) readings: &'a mut Vec<(Ticket, Vec<Reading>)>,
}

#[derive(Debug)]
pub(crate) struct Flow {
    plan: Arc<Plan>,
    ledger: Ledger,
    graph: Graph,
    /// The skeletons that are under way.
    frames: BTreeMap<FrameId, Box<Frame>>,
    frame_count: FrameId,
    /// The batches that are under way, and those of the graph's steps, by their first index.
    batches: BTreeMap<TaskIndex, Box<Batch>>,
    ready: Ready,
    /// The steps that wait for their values to be read.
    reading: BTreeMap<Ticket, Call>,
    /// What is still to be done. With it, the depth of a flow is not that of the stack.
    agenda: VecDeque<Move>,
    /// Whether it is on its way to where it was before a restart.
    pub(super) is_retracing: bool,
    /// Whether an earlier walk may have left results.
    has_results: bool,
    /// How many runs and tasks have failed without getting to a site.
    faults: u32,
}

#[derive(Debug)]
enum Move {
    Start(Call),
    /// The step does not run, for this reason.
    Skip(Call, String),
    Return(Caller, Return),
}

impl Flow {
    /// A flow that waits for [`Flow::open_gate`].
    pub(super) fn new(
        books: &mut Books,
        plan: Arc<Plan>,
        (job, pass): (JobId, u32),
        walk: Walk,
        has_results: bool,
    ) -> Result<Self, StoreError> {
        let mut flow = Self {
            ledger: Ledger::open(books.store, job, pass, walk == Walk::First)?,
            graph: Graph::new(&plan),
            plan,
            frames: BTreeMap::new(),
            frame_count: 0,
            batches: BTreeMap::new(),
            ready: Ready::default(),
            reading: BTreeMap::new(),
            agenda: VecDeque::new(),
            is_retracing: walk == Walk::Restart,
            has_results,
            faults: 0,
        };
        flow.open_known_batches(books)?;
        Ok(flow)
    }

    /// Goes on until all that is left waits for a task or a file.
    pub(super) fn advance(&mut self, books: &mut Books) -> Result<(), StoreError> {
        while let Some(next) = self.agenda.pop_front() {
            match next {
                Move::Start(call) => self.start(books, call)?,
                Move::Skip(call, reason) => {
                    self.ledger.stub(books, &call, 1, TaskState::Skipped, reason)?;
                }
                Move::Return(Caller::Graph(step), ended) => self.root_ended(books, step, ended)?,
                Move::Return(Caller::Frame(id), ended) => self.part_ended(books, id, ended)?,
            }
        }
        self.agenda.shrink_to_fit();
        Ok(())
    }

    /// A task has its result on disk.
    pub(super) fn task_ended(
        &mut self,
        books: &mut Books,
        task: TaskIndex,
        state: TaskState,
    ) -> Result<(), StoreError> {
        let Some((first, position)) = self.locate(task) else { return Ok(()) };
        let changed = self.batch_mut(first).end(position, state == TaskState::Succeeded);
        self.batch_changed(books, first, changed)
    }

    /// The files that a step takes its values from have been read.
    pub(super) fn read(
        &mut self,
        books: &mut Books,
        ticket: Ticket,
        tables: Result<Vec<Table>, String>,
    ) {
        if let Some(call) = self.reading.remove(&ticket) {
            // The step finds them there when it starts again.
            _ = spread::record(books.store, &self.ledger, &self.plan, &call, tables);
            self.agenda.push_back(Move::Start(call));
        }
    }

    fn start(&mut self, books: &mut Books, call: Call) -> Result<(), StoreError> {
        let spread = match spread::find(books.store, &self.ledger, &self.plan, &call)? {
            Found::Spread(spread) => spread,
            Found::Nothing(reason) => return self.fault(books, &call, reason),
            Found::Unread(readings) => {
                let ticket = self.ledger.ticket(&call);
                books.readings.push((ticket, readings));
                self.reading.insert(ticket, call);
                return Ok(());
            }
        };
        match self.plan.step(call.step).body {
            Body::Run(_) => self.start_batch(books, call, spread),
            _ => self.start_frame(books, call, spread),
        }
    }

    /// Fails a step for a reason that is no task's.
    fn fault(&mut self, books: &mut Books, call: &Call, reason: String) -> Result<(), StoreError> {
        self.faults += 1;
        self.ledger.stub(books, call, 1, TaskState::Failed, reason)?;
        self.agenda.push_back(call.ends(Verdict::Failed, Files::default()));
        Ok(())
    }

    /// Why no more is to start anywhere, if that is so.
    fn exhaustion(&self) -> Option<String> {
        (self.faults >= MAX_FAULTS)
            .then(|| format!("{MAX_FAULTS} of the job's tasks could not be made"))
    }

    /// A task's batch, and its position there.
    fn locate(&self, task: TaskIndex) -> Option<(TaskIndex, u64)> {
        let (&first, batch) = self.batches.range(..=task).next_back()?;
        Some((first, batch.record.position_of(task)?))
    }

    fn batch_mut(&mut self, first: TaskIndex) -> &mut Batch {
        self.batches.get_mut(&first).expect("the batch is open")
    }
}
