//! A job's flow: which of its tasks exist, and which may run now.
//!
//! The flow is a walk over the job's steps that waits wherever a task has no result yet. Its only
//! inputs are on disk: the results, the batches that it has opened, and the values that it has
//! read. So it keeps no state of its own there. After a restart it walks again from the top, makes
//! the same decisions, and stops where it was. A retry is the same walk with the failures
//! forgotten, and the results that came after them.

mod batch;
mod call;
mod fan;
mod files;
mod graph;
mod indexer;
pub(super) mod outdated;
mod points;
mod positions;
mod ready;
mod skeleton;
mod unchecked;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use smartgrid_datastore::{Result, Store};
use smartgrid_proto::{Body, JobId, Plan, Table, TaskIndex};

use self::batch::Batch;
pub(crate) use self::batch::TaskPlace;
use self::call::{Caller, FrameId, Return, StepCall, Verdict};
use self::files::Files;
use self::graph::Graph;
use self::indexer::Indexer;
use self::points::Found;
pub(crate) use self::points::Points;
use self::ready::Ready;
pub(crate) use self::ready::{InvalidTask, TaskGroup};
use self::skeleton::Frame;
pub(crate) use self::unchecked::Candidate;
use super::job::Task;
use super::status::{Tally, TaskState};
use crate::{Reading, Ticket};

/// The number of faults after which a flow starts no more points or parts. A fault takes no time,
/// so millions of them would come at once, and hold up the node.
const MAX_FAULTS: u32 = 1000;

/// Why a flow is walked.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Walk {
    First,
    Restart,
    Retry,
}

/// What a flow reads and writes as it moves on.
pub(crate) struct FlowContext<'a> {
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
    indexer: Indexer,
    graph: Graph,
    /// The skeletons that are under way.
    frames: BTreeMap<FrameId, Box<Frame>>,
    frame_count: FrameId,
    /// The batches that are under way, and those of the graph's steps, by their first index.
    batches: BTreeMap<TaskIndex, Box<Batch>>,
    ready: Ready,
    /// Whether an earlier job may have results for its tasks. Set it before the flow starts.
    pub(super) may_reuse: bool,
    /// The batches that have tasks for which none has been sought yet.
    unchecked: BTreeSet<TaskIndex>,
    /// The steps that wait for their values to be read.
    reading: BTreeMap<Ticket, StepCall>,
    /// What is still to be done. It keeps a deep flow from needing a deep stack.
    agenda: VecDeque<Transition>,
    /// Whether it is on its way to where it was before a restart.
    pub(super) is_retracing: bool,
    /// Whether an earlier walk may have left results.
    has_results: bool,
    /// How many runs and tasks have failed without getting to a site.
    faults: u32,
}

#[derive(Debug)]
enum Transition {
    Start(StepCall),
    /// The step does not run, for this reason.
    Skip(StepCall, String),
    Return(Caller, Return),
}

impl Flow {
    /// A flow that waits for [`Flow::start_or_skip`].
    pub(super) fn new(
        cx: &mut FlowContext,
        plan: Arc<Plan>,
        (job, pass): (JobId, u32),
        walk: Walk,
        has_results: bool,
    ) -> Result<Self> {
        let mut flow = Self {
            indexer: Indexer::open(cx.store, job, pass, walk == Walk::First)?,
            graph: Graph::new(&plan),
            plan,
            frames: BTreeMap::new(),
            frame_count: 0,
            batches: BTreeMap::new(),
            ready: Ready::default(),
            may_reuse: false,
            unchecked: BTreeSet::new(),
            reading: BTreeMap::new(),
            agenda: VecDeque::new(),
            is_retracing: walk == Walk::Restart,
            has_results,
            faults: 0,
        };
        flow.open_known_batches(cx)?;
        Ok(flow)
    }

    /// Goes on until all that is left waits for a task or a file.
    pub(super) fn advance(&mut self, cx: &mut FlowContext) -> Result<()> {
        while let Some(next) = self.agenda.pop_front() {
            match next {
                Transition::Start(call) => self.start(cx, call)?,
                Transition::Skip(call, reason) => {
                    self.indexer.stub(cx, &call, 1, TaskState::Skipped, reason)?;
                }
                Transition::Return(Caller::Graph(step), ended) => {
                    self.root_ended(cx, step, ended)?
                }
                Transition::Return(Caller::Frame(id), ended) => self.part_ended(cx, id, ended)?,
            }
        }
        self.agenda.shrink_to_fit();
        Ok(())
    }

    /// A task has its result on disk.
    pub(super) fn task_ended(
        &mut self,
        cx: &mut FlowContext,
        task: TaskIndex,
        state: TaskState,
    ) -> Result<()> {
        let Some((first, position)) = self.locate(task) else { return Ok(()) };
        let changed = self.batch_mut(first).end(position, state == TaskState::Succeeded);
        self.batch_changed(cx, first, changed)
    }

    /// Whether a step waits for its values to be read.
    pub(super) fn is_reading(&self) -> bool {
        !self.reading.is_empty()
    }

    /// The files that a step takes its values from have been read.
    pub(super) fn read(
        &mut self,
        cx: &mut FlowContext,
        ticket: Ticket,
        tables: Result<Vec<Table>, String>,
    ) {
        if let Some(call) = self.reading.remove(&ticket) {
            // The step finds them there when it starts again.
            _ = points::record(cx.store, &self.indexer, &self.plan, &call, tables);
            self.agenda.push_back(Transition::Start(call));
        }
    }

    fn start(&mut self, cx: &mut FlowContext, call: StepCall) -> Result<()> {
        let points = match points::find(cx.store, &self.indexer, &self.plan, &call)? {
            Found::Points(points) => points,
            Found::Nothing(reason) => return self.fault(cx, &call, reason),
            Found::Unread(readings) => {
                let ticket = self.indexer.ticket(&call);
                cx.readings.push((ticket, readings));
                self.reading.insert(ticket, call);
                return Ok(());
            }
        };
        match self.plan.step(call.step).body {
            Body::Run(_) => self.start_batch(cx, call, points),
            _ => self.start_frame(cx, call, points),
        }
    }

    /// Fails a step for a reason that is no task's.
    fn fault(&mut self, cx: &mut FlowContext, call: &StepCall, reason: String) -> Result<()> {
        self.faults += 1;
        self.indexer.stub(cx, call, 1, TaskState::Failed, reason)?;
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
