//! The tasks that may run now, and making them into work for a site.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use smartgrid_datastore::{Result, Store};
use smartgrid_proto::message::WorkId;
use smartgrid_proto::{
    Action, Hash, Needs, Object, Point, Stamp, StepId, TaskIndex, Work, codec, limits,
};

use super::Flow;
use super::batch::{Batch, TaskPlace};
use super::call::{Caller, Rank};
use super::files::Files;
use crate::home::kernel::TaskState;
use crate::home::kernel::records::Results;

/// The batches that have tasks to grant, by their needs, with the number of those tasks. The
/// needs are boxed, as a map has room for eleven keys however few it holds.
#[derive(Debug, Default)]
pub(super) struct Ready(BTreeMap<Box<Needs>, (u64, Ranked)>);

type Ranked = BTreeSet<(Rank, TaskIndex)>;

/// What a batch's tasks share.
#[derive(Debug)]
pub(super) struct SharedWork {
    id: WorkId,
    work: Arc<Work>,
    bytes: usize,
    objects: BTreeSet<Object>,
    /// The reuse key of the tasks that have nothing of their own.
    key: OnceCell<Hash>,
}

/// The next tasks of one batch.
#[derive(Debug)]
pub(crate) struct TaskGroup {
    pub(crate) step: StepId,
    pub(crate) work_id: WorkId,
    pub(crate) work: Arc<Work>,
    pub(crate) tasks: Vec<TaskIndex>,
    pub(crate) points: Vec<Point>,
}

/// A task that cannot be made, and why.
#[derive(Debug)]
pub(crate) struct InvalidTask(pub(crate) TaskIndex, pub(crate) String);

impl Flow {
    /// How many tasks want a grant, by their needs.
    pub(crate) fn waiting(&self) -> impl Iterator<Item = (&Needs, u64)> + Clone {
        self.ready.0.iter().map(|(needs, (count, _))| (&**needs, *count))
    }

    /// A task has been granted, or has come back.
    pub(crate) fn place(&mut self, task: TaskIndex, place: TaskPlace) {
        if let Some((first, position)) = self.locate(task) {
            self.batch_mut(first).place(position, place);
            self.update_ready(first);
        }
    }

    /// Brings the count of ready tasks in line with a batch.
    pub(super) fn update_ready(&mut self, first: TaskIndex) {
        let batch = self.batches.get_mut(&first).expect("the batch is open");
        match batch.unchecked.count() {
            0 => self.unchecked.remove(&first),
            _ => self.unchecked.insert(first),
        };
        let step = self.plan.step(batch.call.step);
        let room = step.max_running.map_or(u64::MAX, u64::from).saturating_sub(batch.under_way());
        let now = if batch.is_started { batch.queued.count().min(room) } else { 0 };
        let before = std::mem::replace(&mut batch.ready_count, now);
        let Some(Action { needs, .. }) = step.action().filter(|_| now != before) else { return };

        let (count, batches) = self.ready.0.entry(needs.clone().into()).or_default();
        *count = *count + now - before;
        if before == 0 {
            batches.insert((batch.call.rank.clone(), first));
        } else if now == 0 {
            batches.remove(&(batch.call.rank.clone(), first));
        }
        if *count == 0 {
            self.ready.0.remove(needs);
        }
    }

    /// The action of the first tasks with these needs.
    pub(crate) fn next_action(&self, needs: &Needs) -> Option<&Action> {
        let (_, first) = self.ready.0.get(needs)?.1.first()?;
        self.plan.step(self.batches[first].call.step).action()
    }

    /// Makes up to `most` of the first tasks with these needs that are wanted. They stay queued
    /// until placed.
    pub(crate) fn next_tasks(
        &mut self,
        store: &Store,
        stamp: Stamp,
        (needs, most): (&Needs, usize),
        is_wanted: impl Fn(TaskIndex) -> bool,
    ) -> Result<Option<Result<TaskGroup, InvalidTask>>> {
        let wanted_in = |&(_, first): &(Rank, TaskIndex)| {
            let Batch { queued, record, ready_count, .. } = &*self.batches[&first];
            let wanted = queued.iter().filter(|&it| is_wanted(TaskIndex(record.indices.at(it))));
            let positions = Vec::from_iter(wanted.take(most.min(*ready_count as usize)));
            (!positions.is_empty()).then_some((first, positions))
        };
        let mut batches = self.ready.0.get(needs).into_iter().flat_map(|(_, batches)| batches);
        let Some((first, positions)) = batches.find_map(wanted_in) else { return Ok(None) };
        let (mut group, mut bytes): (Option<TaskGroup>, usize) = (None, 0);
        for position in positions {
            let made = self.make(store, stamp, first, position)?;
            let batch = &self.batches[&first];
            let task = TaskIndex(batch.record.indices.at(position));
            let (point, shared) = match (made, &batch.shared) {
                (Ok(point), Some(shared)) => (point, shared),
                (Err(reason), _) if group.is_none() => {
                    return Ok(Some(Err(InvalidTask(task, reason))));
                }
                _ => break,
            };
            bytes += codec::length(&point);
            if group.is_some() && shared.bytes + bytes > limits::TASK_BYTES {
                break;
            }
            let group = group.get_or_insert_with(|| TaskGroup {
                step: batch.call.step,
                work_id: shared.id,
                work: Arc::clone(&shared.work),
                tasks: Vec::new(),
                points: Vec::new(),
            });
            group.tasks.push(task);
            group.points.push(point);
        }
        Ok(group.map(Ok))
    }

    /// A task could not be made, and is about to fail. If its batch's others are no better, they
    /// will be skipped.
    pub(crate) fn note_invalid(&mut self, store: &mut Store, task: TaskIndex) {
        let Some((first, _)) = self.locate(task) else { return };
        self.faults += 1;
        let exhaustion = self.exhaustion();
        let batch = self.batches.get_mut(&first).expect("the batch is open");
        let alike = batch.shared.is_none().then(|| "the tasks of its step cannot be made".into());
        if let Some(reason) = alike.or(exhaustion) {
            batch.record.halted = Some(reason);
            self.indexer.write(store, &batch.record);
        }
    }

    /// Makes a task that was granted before a restart again, so that its inputs can be served.
    pub(crate) fn remake(&mut self, store: &Store, stamp: Stamp, task: TaskIndex) -> Result<()> {
        let Some((first, position)) = self.locate(task) else { return Ok(()) };
        self.make(store, stamp, first, position).map(drop)
    }

    /// `stamp` names what the batch's tasks share, should this be the first that is made.
    pub(super) fn make(
        &mut self,
        store: &Store,
        stamp: Stamp,
        first: TaskIndex,
        position: u64,
    ) -> Result<Result<Point, String>> {
        let followed = self.followed(store, self.batches[&first].call.step, position)?;
        let (plan, batch) = (&self.plan, self.batches.get_mut(&first).expect("the batch is open"));
        let (call, points) = (&batch.call, &batch.points);
        let mut make = || {
            let shared = match &mut batch.shared {
                Some(shared) => shared,
                unmade => {
                    let action = plan.step(call.step).action().cloned().unwrap_or_default();
                    let work = Work { action, inputs: points.shared(plan, call).entries()? };
                    work.validate().map_err(|error| error.to_string())?;
                    let (bytes, objects) = (codec::length(&work), work.objects().collect());
                    unmade.insert(SharedWork {
                        id: WorkId(stamp),
                        work: work.into(),
                        bytes,
                        objects,
                        key: OnceCell::new(),
                    })
                }
            };
            let mut point = points.point(plan, call.step, (call.number, &call.values), position);
            points.pick(plan, call.step, &mut point).map_err(|error| error.to_string())?;
            point.inputs.extend(followed.entries()?);
            let work = shared.work.at(&point).map_err(|error| error.to_string())?;
            if shared.bytes + codec::length(&point) > limits::TASK_BYTES {
                return Err(format!("its list of inputs is past {} bytes", limits::TASK_BYTES));
            }
            let key = || work.reuse_key(&point.values, call.is_condition);
            let is_plain = Arc::ptr_eq(&work, &shared.work);
            batch
                .keys
                .insert(position, if is_plain { *shared.key.get_or_init(key) } else { key() });
            if !point.inputs.is_empty() {
                let objects = point.inputs.iter().filter_map(|it| it.object());
                batch.own.insert(position, objects.collect());
            }
            Ok(point)
        };
        Ok(make())
    }

    /// The outputs of the tasks that a step's task follows.
    fn followed(&self, store: &Store, step: StepId, position: u64) -> Result<Files> {
        let mut files = Files::default();
        for name in &self.plan.step(step).follows {
            let Some(first) = self.graph.batch_of(Caller::Graph(self.plan.id(name))) else {
                continue;
            };
            let task = TaskIndex(self.batches[&first].record.indices.at(position));
            let result = store.get::<Results>(&(self.indexer.job, task))?;
            let succeeded = result.filter(|result| result.state == TaskState::Succeeded);
            if let Some(outcome) = succeeded.and_then(|result| result.outcome) {
                files.add(name.as_str(), &Files::of(&outcome.outputs[..]));
            }
        }
        Ok(files)
    }

    /// What a task that has not ended runs.
    pub(crate) fn action(&self, task: TaskIndex) -> Option<Action> {
        let (first, position) = self.locate(task)?;
        let (call, points) = (&self.batches[&first].call, &self.batches[&first].points);
        let point = points.point(&self.plan, call.step, (call.number, &call.values), position);
        point.action(self.plan.step(call.step).action()?).ok()
    }

    /// That of a task which has been granted.
    pub(crate) fn reuse_key(&self, task: TaskIndex) -> Option<Hash> {
        let (first, position) = self.locate(task)?;
        self.batches[&first].keys.get(&position).copied()
    }

    /// Whether this is an input of a task that has been granted.
    pub(crate) fn is_input(&self, task: TaskIndex, object: Object) -> bool {
        self.locate(task).is_some_and(|(first, position)| {
            let batch = &self.batches[&first];
            batch.shared.as_ref().is_some_and(|shared| shared.objects.contains(&object))
                || batch.own.get(&position).is_some_and(|own| own.contains(&object))
        })
    }

    /// Whether a task's exit code is an answer.
    pub(crate) fn is_condition(&self, task: TaskIndex) -> bool {
        self.locate(task).is_some_and(|(first, _)| self.batches[&first].call.is_condition)
    }

    /// Whether a task that has no result is known to have been skipped.
    pub(crate) fn has_skipped(&self, task: TaskIndex) -> bool {
        self.locate(task).is_some_and(|(first, it)| self.batches[&first].ended.contains(it))
    }

    /// Writes down what the open batches have skipped. A cancelled job is not walked again, so
    /// nothing else could tell those tasks from the cancelled ones.
    pub(crate) fn record_skips(&mut self, store: &mut Store) {
        for batch in self.batches.values_mut().filter(|it| !it.is_closed && it.skipped > 0) {
            batch.record.ended_at_cancel = batch.ended.ranges().collect();
            self.indexer.write(store, &batch.record);
        }
    }

    /// The steps whose `max_running` holds tasks back.
    pub(crate) fn throttled(&self) -> impl Iterator<Item = StepId> + '_ {
        let all = self.batches.values();
        all.filter(|it| it.is_started && it.queued.count() > it.ready_count).map(|it| it.call.step)
    }
}
