//! What a resumed job would take over, found by walking its flow in a store of its own.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use smartgrid_datastore::{MemoryDisk, Result, SmallFiles, Store};
use smartgrid_proto::{Hash, JobId, Plan, Point, Stamp, StepId, StepName, Table, Values, codec};

use super::flow::{Flow, FlowContext, Walk};
use super::{Resumes, Reusable, Tally, TaskState};
use crate::Reading;

/// How many of a step's tasks that run are named.
const EXAMPLES: usize = 3;

/// Takes in an earlier job's results, and then says which of them a new job would take over.
pub struct Forecaster {
    store: Store,
    job: JobId,
    /// The [names](task_name) of the earlier successes.
    succeeded: BTreeSet<Hash>,
}

/// What would become of a job's tasks.
#[derive(Debug, Default)]
pub struct Forecast {
    /// For each step that has known tasks.
    pub steps: BTreeMap<StepId, StepForecast>,
    /// Whether every result is there, so that nothing would run.
    pub is_all_reused: bool,
}

/// What would become of one step's tasks.
#[derive(Debug, Default)]
pub struct StepForecast {
    /// How many take over a result.
    pub reused: u64,
    /// Those that run, and have not succeeded before.
    pub new: Runs,
    /// Those that run although they have.
    pub changed: Runs,
    /// How many wait for tasks that run, and are reused only if those give what they gave before.
    pub undecided: u64,
}

/// Some tasks that would run.
#[derive(Debug, Default)]
pub struct Runs {
    /// How many.
    pub count: u64,
    /// The first few.
    pub examples: Vec<Point>,
}

/// What users would call the same task in two jobs, whatever it runs.
pub fn task_name(step: &StepName, number: u64, values: &Values) -> Hash {
    Hash::of(&codec::encode(&(step, values.is_empty().then_some(number), values)))
}

impl Forecaster {
    /// Begins with no results of this job.
    pub fn new(earlier: JobId) -> Result<Self> {
        let store = Store::open(Arc::new(MemoryDisk::default()))?;
        Ok(Self { store, job: earlier, succeeded: BTreeSet::new() })
    }

    /// Adds a result, with its task's name.
    pub fn add(&mut self, name: Hash, result: &Reusable) {
        self.succeeded.insert(name);
        result.offer(&mut self.store, self.job);
    }

    /// `read` gives the values in a file, if it can. It is handed the file's bytes if they were
    /// attached to a result.
    pub fn run(
        mut self,
        plan: Arc<Plan>,
        resumes: &Resumes,
        read: impl Fn(&Reading, Option<&[u8]>) -> Option<Table>,
    ) -> Result<Forecast> {
        let (job, mut forecast) = (self.job, Forecast::default());
        let (tally, readings) = (&mut Tally::default(), &mut Vec::new());
        let cx =
            &mut FlowContext { store: &mut self.store, tally, begun: &BTreeMap::new(), readings };
        let mut flow = Flow::new(cx, Arc::clone(&plan), (job, 0), Walk::First, false)?;
        flow.may_reuse = true;
        flow.start_or_skip(cx, Ok(()))?;
        loop {
            flow.advance(cx)?;
            cx.store.commit()?;
            if let Some((ticket, files)) = cx.readings.pop() {
                let table = |file: &Reading| {
                    let attached = cx.store.get::<SmallFiles>(&(job, file.blob.hash)).ok()?;
                    read(file, attached.as_ref().map(|bytes| &bytes[..]))
                };
                if let Some(tables) = files.iter().map(table).collect() {
                    flow.read(cx, ticket, Ok(tables));
                }
                continue;
            }
            let Some(task) = flow.next_unchecked(cx.store, Stamp::default())? else { break };
            let step = forecast.steps.entry(task.step).or_default();
            if resumes.take(cx.store, job, &task)? {
                step.reused += 1;
                flow.task_ended(cx, task.task, TaskState::Succeeded)?;
                continue;
            }
            let point = task.made.map(|(_, point)| point);
            let name = |it: &Point| task_name(&plan.step(task.step).name, it.number, &it.values);
            let has_succeeded = point.as_ref().is_some_and(|it| self.succeeded.contains(&name(it)));
            let runs = if has_succeeded { &mut step.changed } else { &mut step.new };
            runs.count += 1;
            runs.examples.extend(point.filter(|_| runs.examples.len() < EXAMPLES));
        }
        for (step, tasks) in flow.blocked_tasks().filter(|&(_, tasks)| tasks > 0) {
            forecast.steps.entry(step).or_default().undecided += tasks;
        }
        Ok(Forecast { is_all_reused: flow.has_ended(), ..forecast })
    }
}
