//! A batch: the tasks of one run of a command.

use std::collections::{BTreeMap, BTreeSet};

use smartgrid_datastore::{Result, StoreError};
use smartgrid_proto::{Ending, Hash, Object, StepName, Sweep, TaskIndex, limits};

use super::call::{Caller, StepCall, Verdict};
use super::files::Files;
use super::points::Points;
use super::positions::Positions;
use super::ready::SharedWork;
use super::{Flow, FlowContext};
use crate::home::kernel::TaskState;
use crate::home::kernel::records::BatchRecord;

/// Where a task is that has had a grant and has not ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum TaskPlace {
    /// Sites hold `attempts` of it, and it may wait for one more.
    Live {
        attempts: u64,
        wants_copy: bool,
    },
    /// It pauses before a retry.
    BackingOff,
    Queued,
}

#[derive(Debug)]
pub(super) struct Batch {
    pub(super) record: BatchRecord,
    pub(super) call: StepCall,
    pub(super) points: Points,
    /// What its tasks share, from its first grant until its end.
    pub(super) shared: Option<SharedWork>,
    /// The inputs that each task which has begun has of its own.
    pub(super) own: BTreeMap<u64, BTreeSet<Object>>,
    /// Likewise, their reuse keys.
    pub(super) keys: BTreeMap<u64, Hash>,
    /// How many of its tasks are counted as ready.
    pub(super) ready_count: u64,

    /// Those that wait for another step.
    pub(super) blocked: Positions,
    /// Those that may run, unless an earlier job has their result.
    pub(super) unchecked: Positions,
    pub(super) queued: Positions,
    begun: Positions,
    pub(super) live: Positions,
    /// How many further attempts some of those have.
    copies: BTreeMap<u64, u64>,
    pub(super) ended: Positions,
    pub(super) succeeded: Positions,
    /// Those that failed, or were skipped because of a failure.
    pub(super) failed: Positions,
    failures: u64,
    pub(super) skipped: u64,
    pub(super) is_started: bool,
    pub(super) is_closed: bool,
}

impl Batch {
    pub(super) fn place(&mut self, position: u64, place: TaskPlace) {
        self.blocked.set(position, false);
        self.begun.set(position, true);
        let (attempts, is_queued) = match place {
            TaskPlace::Live { attempts, wants_copy } => (attempts, wants_copy),
            TaskPlace::BackingOff | TaskPlace::Queued => (0, place == TaskPlace::Queued),
        };
        self.queued.set(position, is_queued);
        self.live.set(position, attempts > 0);
        self.copies.remove(&position);
        self.copies.extend((attempts > 1).then(|| (position, attempts - 1)));
    }

    /// How many attempts sites have.
    pub(super) fn under_way(&self) -> u64 {
        self.live.count() + self.copies.values().sum::<u64>()
    }

    /// Takes note of a result, and returns its position as a set.
    pub(super) fn end(&mut self, position: u64, has_succeeded: bool) -> Positions {
        for set in [&mut self.blocked, &mut self.queued, &mut self.begun, &mut self.live] {
            set.set(position, false);
        }
        self.own.remove(&position);
        self.keys.remove(&position);
        self.copies.remove(&position);
        self.ended.set(position, true);
        if has_succeeded { &mut self.succeeded } else { &mut self.failed }.set(position, true);
        self.failures += u64::from(!has_succeeded);
        Positions::of(position..position + 1)
    }

    pub(super) fn release(&mut self, positions: &Positions, may_reuse: bool) {
        self.blocked.remove_all(positions);
        if may_reuse { &mut self.unchecked } else { &mut self.queued }.add_all(positions);
    }

    /// Those that have neither ended nor had a grant.
    pub(super) fn untouched(&self) -> Positions {
        let mut untouched = self.queued.clone();
        untouched.add_all(&self.blocked);
        untouched.add_all(&self.unchecked);
        untouched.remove_all(&self.begun);
        untouched
    }
}

impl Flow {
    /// Makes a run's tasks, all blocked, or takes them up as an earlier walk left them.
    pub(super) fn open_batch(
        &mut self,
        cx: &mut FlowContext,
        call: StepCall,
        points: Points,
    ) -> Result<TaskIndex> {
        let count = points.count(&self.plan, call.step);
        let own = match self.plan.only_command().and_then(|step| step.sweep.as_ref()) {
            Some(Sweep::Array(array)) => Some(array),
            _ => None,
        };
        let record = self.indexer.batch(cx.store, &call, count, own, points.listing())?;
        let (first, last) = (record.first(), TaskIndex(record.indices.last()));
        if (record.step, record.indices.count()) != (call.step, count)
            || self.batches.contains_key(&first)
        {
            return Err(StoreError::Damaged(format!(
                "the tasks of {} do not fit their step",
                call.path
            )));
        }
        let mut batch = Box::new(Batch {
            record: record.clone(),
            call,
            points,
            shared: None,
            own: BTreeMap::new(),
            keys: BTreeMap::new(),
            ready_count: 0,
            blocked: Positions::of(0..count),
            unchecked: Positions::default(),
            queued: Positions::default(),
            begun: Positions::default(),
            live: Positions::default(),
            copies: BTreeMap::new(),
            ended: Positions::default(),
            succeeded: Positions::default(),
            failed: Positions::default(),
            failures: 0,
            skipped: 0,
            is_started: false,
            is_closed: false,
        });

        // A retry starts its tally from the tasks that have succeeded.
        let (pass, mut counted) = (self.indexer.pass, 0);
        if self.has_results {
            record.results(cx.store, self.indexer.job, |position, result| {
                if result.counts_in(pass) {
                    batch.end(position, result.state == TaskState::Succeeded);
                    counted += u64::from(result.pass != pass);
                }
                true
            })?;
        }
        cx.tally.total += count - counted;
        for (&task, begun) in cx.begun.range(first..=last) {
            batch.place(record.indices.count_below(task.0), begun.place());
        }
        self.batches.insert(first, batch);
        Ok(first)
    }

    pub(super) fn start_batch(
        &mut self,
        cx: &mut FlowContext,
        call: StepCall,
        points: Points,
    ) -> Result<()> {
        let caller = call.caller;
        let first = match self.graph.batch_of(caller) {
            Some(first) => {
                self.batch_mut(first).call = call;
                first
            }
            None => {
                let leader = self.graph.batch_of(Caller::Graph(self.plan.origin(call.step)));
                let points = leader.map_or(points, |first| self.batches[&first].points.followed());
                if !self.indexer.has_room(&call, points.count(&self.plan, call.step), limits::TASKS)
                {
                    let reason = format!("it would take the job past {} tasks", limits::TASKS);
                    return self.fault(cx, &call, reason);
                }
                self.open_batch(cx, call, points)?
            }
        };
        let batch = self.batch_mut(first);
        batch.is_started = true;
        let mut changed = batch.ended.clone();
        let blocked = batch.blocked.clone();
        changed.add_all(&self.release_followers(cx, first, &blocked));
        self.batch_changed(cx, first, changed)?;
        if let Caller::Graph(step) = caller {
            self.announce(cx, step, Some(first))?;
        }
        Ok(())
    }

    /// Ends some tasks that have had no grant as skipped.
    pub(super) fn skip(
        &mut self,
        cx: &mut FlowContext,
        first: TaskIndex,
        positions: &Positions,
        (verdict, reason): (Verdict, String),
    ) {
        let batch = self.batches.get_mut(&first).expect("the batch is open");
        batch.blocked.remove_all(positions);
        batch.unchecked.remove_all(positions);
        batch.queued.remove_all(positions);
        batch.ended.add_all(positions);
        if verdict.is_failure() {
            batch.failed.add_all(positions);
        }
        batch.skipped += positions.count();
        cx.tally.skipped += positions.count();
        // Skipped tasks have no rows, so all of a batch share one reason.
        let earlier = batch.record.reason.as_deref();
        if positions.count() > 0 && earlier.is_none_or(|earlier| !earlier.contains(&reason)) {
            batch.record.reason =
                Some(earlier.map_or(reason.clone(), |it| format!("{it}, or {reason}")));
            self.indexer.write(cx.store, &batch.record);
        }
    }

    /// Carries the ending of some tasks on: to their batch, to the tasks that follow them, and
    /// from there on in the same way.
    pub(super) fn batch_changed(
        &mut self,
        cx: &mut FlowContext,
        first: TaskIndex,
        ended: Positions,
    ) -> Result<()> {
        let mut pending = vec![(first, ended)];
        while let Some((first, mut ended)) = pending.pop() {
            ended.add_all(&self.halt_if_due(cx, first));
            for follower in self.graph.followers(self.batches[&first].call.caller) {
                let batch = &self.batches[&follower];
                let affected = ended.among(&batch.blocked);
                if batch.is_started && affected.count() > 0 {
                    pending.push((follower, self.release_followers(cx, follower, &affected)));
                }
            }
            self.update_ready(first);
            self.close_if_ended(cx, first)?;
        }
        Ok(())
    }

    /// Skips the tasks, points and parts that wait in the runs below a path.
    pub(super) fn halt_below(
        &mut self,
        cx: &mut FlowContext,
        path: &str,
        reason: &str,
    ) -> Result<()> {
        let is_below = |call: &StepCall| {
            call.path.strip_prefix(path).is_some_and(|rest| rest.starts_with('/'))
        };
        for frame in self.frames.values_mut().filter(|frame| is_below(&frame.call)) {
            frame.halt(reason);
        }
        let below = self.batches.iter().filter(|(_, batch)| is_below(&batch.call));
        for first in Vec::from_iter(below.map(|(&first, _)| first)) {
            let record = &mut self.batches.get_mut(&first).expect("the batch is open").record;
            record.halted = Some(reason.to_owned());
            self.indexer.write(cx.store, record);
            self.batch_changed(cx, first, Positions::default())?;
        }
        Ok(())
    }

    /// Skips, and returns, the tasks that are not to start because of too many failures.
    fn halt_if_due(&mut self, cx: &mut FlowContext, first: TaskIndex) -> Positions {
        let batch = &self.batches[&first];
        let step = self.plan.step(batch.call.step);
        let waiting = batch.queued.count() + batch.unchecked.count() + batch.blocked.count();
        let reason = match (step.max_failures, &batch.record.halted) {
            _ if waiting == 0 => return Positions::default(),
            (_, Some(reason)) => reason.clone(),
            (Some(most), _) if batch.failures >= most.into() => stopped_after(&step.name, most),
            _ => return Positions::default(),
        };
        let untouched = batch.untouched();
        self.skip(cx, first, &untouched, (Verdict::Failed, reason));
        untouched
    }

    fn close_if_ended(&mut self, cx: &mut FlowContext, first: TaskIndex) -> Result<()> {
        let batch = self.batches.get_mut(&first).expect("the batch is open");
        let has_ended = batch.ended.count() >= batch.record.indices.count();
        if batch.is_closed || !batch.is_started || !has_ended {
            return Ok(());
        }
        (batch.is_closed, batch.shared) = (true, None);
        if batch.skipped > 0 && !std::mem::replace(&mut batch.record.is_closed, true) {
            self.indexer.write(cx.store, &batch.record);
        }
        let mut verdict = match (batch.failed.count(), batch.succeeded.count()) {
            (1.., _) => Verdict::Failed,
            (0, 0) => Verdict::Unneeded,
            (0, 1..) => Verdict::Succeeded,
        };

        let (Batch { call, record, points, .. }, mut files) = (&**batch, Files::default());
        let has_files =
            self.plan.step(call.step).action().is_some_and(|it| it.all_outputs().next().is_some());
        if call.is_condition || (has_files && self.graph.wants_files(call.caller)) {
            let sweep = points.sweep(&self.plan, call.step);
            record.results(cx.store, self.indexer.job, |position, result| {
                if let (TaskState::Succeeded, Some(outcome)) = (result.state, result.outcome) {
                    let directory = sweep.map(|sweep| sweep.number(position).to_string());
                    files.add(&directory.unwrap_or_default(), &Files::of(&outcome.outputs[..]));
                    if call.is_condition && outcome.ending != Ending::Exited(0) {
                        verdict = Verdict::Denied;
                    }
                }
                !files.is_too_many()
            })?;
        }
        self.agenda.push_back(call.ends(verdict, files.compacted()));
        if let Caller::Frame(_) = call.caller {
            self.batches.remove(&first);
        }
        Ok(())
    }
}

pub(super) fn stopped_after(step: &StepName, failures: u32) -> String {
    let plural = if failures == 1 { "" } else { "s" };
    format!("step `{step}` stopped after {failures} failure{plural}")
}
