//! The outermost steps, which start as their dependencies end.

use std::collections::BTreeMap;

use smartgrid_datastore::Result;
use smartgrid_proto::{Plan, StepId, StepName, TaskIndex, When};

use super::call::{Caller, Return, StepCall, Verdict};
use super::files::Files;
use super::points::Points;
use super::positions::Positions;
use super::{Flow, FlowContext, Transition};
use crate::home::kernel::TaskState;
use crate::home::kernel::records::Yields;

#[derive(Debug)]
pub(super) struct Graph {
    members: BTreeMap<StepId, Box<Member>>,
    /// How many have not ended.
    open: usize,
    /// Once known: why no step is to run, if that is so.
    may_start: Option<Result<(), String>>,
}

#[derive(Debug, Default)]
struct Member {
    position: u64,
    /// How many of the steps that it comes after have not ended, and of those that it follows
    /// have not made their tasks.
    pending: usize,
    dependents: Vec<StepId>,
    followers: Vec<StepId>,
    is_announced: bool,
    batch: Option<TaskIndex>,
    ended: Option<Return>,
}

impl Graph {
    pub(super) fn new(plan: &Plan) -> Self {
        let mut members: BTreeMap<StepId, Box<Member>> = BTreeMap::new();
        for (position, &id) in (0..).zip(plan.roots()) {
            let step = plan.step(id);
            for name in &step.after {
                members.entry(plan.id(name)).or_default().dependents.push(id);
            }
            for name in &step.follows {
                members.entry(plan.id(name)).or_default().followers.push(id);
            }
            let pending = step.dependencies().count();
            members.insert(id, Box::new(Member { position, pending, ..Member::default() }));
        }
        Self { open: members.len(), members, may_start: None }
    }

    fn member(&self, caller: Caller) -> Option<&Member> {
        let Caller::Graph(step) = caller else { return None };
        self.members.get(&step).map(Box::as_ref)
    }

    fn member_mut(&mut self, step: StepId) -> &mut Member {
        self.members.get_mut(&step).expect("the step is of the graph")
    }

    pub(super) fn batch_of(&self, caller: Caller) -> Option<TaskIndex> {
        self.member(caller)?.batch
    }

    /// The batches that follow a run's.
    pub(super) fn followers(&self, caller: Caller) -> Vec<TaskIndex> {
        let steps = self.member(caller).into_iter().flat_map(|member| &member.followers);
        steps.filter_map(|step| self.members[step].batch).collect()
    }

    /// Whether anything receives what a run yields.
    pub(super) fn wants_files(&self, caller: Caller) -> bool {
        self.member(caller).is_none_or(|member| !member.dependents.is_empty())
    }
}

impl Flow {
    /// Whether every step has ended.
    pub(crate) fn has_ended(&self) -> bool {
        self.graph.open == 0
    }

    /// The steps that have not started, each with those that it still waits for.
    pub(crate) fn blocked(&self) -> impl Iterator<Item = (&StepName, Vec<&StepName>)> {
        let waits = self.plan.roots().iter().filter(|id| {
            let member = &self.graph.members[id];
            let batch = member.batch.map(|first| &self.batches[&first]);
            member.pending > 0 || batch.is_some_and(|batch| batch.blocked.count() > 0)
        });
        let is_open = |name: &&StepName| self.graph.members[&self.plan.id(name)].ended.is_none();
        let steps = waits.map(|&id| self.plan.step(id));
        let named =
            steps.map(move |it| (&it.name, Vec::from_iter(it.dependencies().filter(is_open))));
        named.filter(|(_, awaited)| !awaited.is_empty())
    }

    /// Makes the tasks that are known from the start, so that they count as waiting. Those that
    /// come after unknown ones are made later, to keep the indices in the order of the flow.
    pub(super) fn open_known_batches(&mut self, cx: &mut FlowContext) -> Result<()> {
        for id in self.plan.roots().to_vec() {
            let has_batch = |name| self.graph.members[&self.plan.id(name)].batch.is_some();
            if self.plan.step(id).dependencies().all(has_batch) {
                self.open_if_known(cx, id)?;
            }
        }
        Ok(())
    }

    fn open_if_known(&mut self, cx: &mut FlowContext, id: StepId) -> Result<()> {
        let is_known = self.plan.sweep(id).is_none_or(|sweep| sweep.count().is_some());
        if is_known
            && self.plan.step(id).action().is_some()
            && self.graph.members[&id].batch.is_none()
        {
            let first = self.open_batch(cx, self.root_call(id), Points::default())?;
            self.graph.member_mut(id).batch = Some(first);
        }
        Ok(())
    }

    /// The jobs that this one waited for have succeeded, or it is skipped for this reason.
    pub(crate) fn start_or_skip(
        &mut self,
        cx: &mut FlowContext,
        may_start: Result<(), String>,
    ) -> Result<()> {
        if self.graph.may_start.is_some() {
            return Ok(());
        }
        self.graph.may_start = Some(may_start);
        let free = self.plan.roots().iter().filter(|id| self.graph.members[id].pending == 0);
        for id in Vec::from_iter(free.copied()) {
            self.start_root(cx, id)?;
        }
        Ok(())
    }

    fn root_call(&self, id: StepId) -> StepCall {
        let position = |id: StepId| self.graph.members[&id].position;
        // A follower goes before its leader, or it would wait for the whole sweep after all.
        let rank = vec![position(self.plan.origin(id)), u64::MAX - position(id)];
        StepCall::root(id, self.plan.step(id).name.to_string(), rank)
    }

    fn start_root(&mut self, cx: &mut FlowContext, id: StepId) -> Result<()> {
        let mut call = self.root_call(id);
        let Some((verdict, reason)) = self.why_skipped(id) else {
            for (name, ended) in self.awaited(id) {
                call.received.add(name.as_str(), &ended.files);
            }
            self.agenda.push_back(Transition::Start(call));
            return Ok(());
        };
        self.open_if_known(cx, id)?;
        let Some(first) = self.graph.members[&id].batch else {
            self.indexer.stub(cx, &call, 1, TaskState::Skipped, reason)?;
            self.agenda.push_back(call.ends(verdict, Files::default()));
            return Ok(());
        };
        let untouched = self.batches[&first].untouched();
        self.skip(cx, first, &untouched, (verdict, reason));
        self.agenda.push_back(Transition::Start(call));
        Ok(())
    }

    /// How the steps ended that a step comes after.
    fn awaited(&self, id: StepId) -> impl Iterator<Item = (&StepName, &Return)> {
        let ended = |name: &StepName| self.graph.members[&self.plan.id(name)].ended.as_ref();
        self.plan.step(id).after.iter().filter_map(move |name| Some((name, ended(name)?)))
    }

    fn why_skipped(&self, id: StepId) -> Option<(Verdict, String)> {
        let step = self.plan.step(id);
        let failed = |name: &StepName| (Verdict::Failed, format!("step `{name}` did not succeed"));
        let unneeded = |name: &StepName| (Verdict::Unneeded, format!("step `{name}` was skipped"));
        let member = |name: &StepName| &self.graph.members[&self.plan.id(name)];
        if let Some(Err(reason)) = &self.graph.may_start {
            return Some((Verdict::Failed, reason.clone()));
        }
        if let Some(name) = step.follows.iter().find(|name| member(name).batch.is_none()) {
            let has_failed = member(name).ended.as_ref().is_some_and(|it| it.verdict.is_failure());
            return Some(if has_failed { failed(name) } else { unneeded(name) });
        }
        let failure = self.awaited(id).find(|(_, ended)| ended.verdict.is_failure());
        match step.when {
            When::Success => failure.map(|(name, _)| failed(name)).or_else(|| {
                let skipped = self.awaited(id).find(|(_, it)| it.verdict == Verdict::Unneeded);
                skipped.map(|(name, _)| unneeded(name))
            }),
            When::Failure if failure.is_none() && step.follows.is_empty() => {
                Some((Verdict::Unneeded, "it runs only after a failure, and there was none".into()))
            }
            When::Failure | When::Always => None,
        }
    }

    /// Queues or skips those of a batch's blocked tasks whose leaders have ended, and returns the
    /// skipped ones.
    pub(super) fn release_followers(
        &mut self,
        cx: &mut FlowContext,
        first: TaskIndex,
        blocked: &Positions,
    ) -> Positions {
        let id = self.batches[&first].call.step;
        let step = self.plan.step(id);
        let leader = |name| self.graph.batch_of(Caller::Graph(self.plan.id(name)));
        let leaders = || step.follows.iter().filter_map(leader).map(|first| &self.batches[&first]);
        let decided = leaders().fold(blocked.clone(), |rest, leader| rest.among(&leader.ended));
        let mut failed = Positions::default();
        leaders().for_each(|leader| failed.add_all(&decided.among(&leader.failed)));
        let names = || Vec::from_iter(step.follows.iter().map(StepName::as_str)).join("` or `");

        let to_run = match step.when {
            When::Success => leaders().fold(decided.clone(), |rest, it| rest.among(&it.succeeded)),
            When::Failure if self.awaited(id).all(|(_, it)| !it.verdict.is_failure()) => {
                failed.clone()
            }
            When::Failure | When::Always => decided.clone(),
        };
        let mut skipped = decided;
        skipped.remove_all(&to_run);
        if skipped.count() > 0 {
            let reason = match step.when {
                When::Success => format!("its task in step `{}` did not succeed", names()),
                _ => format!("its task in step `{}` did not fail", names()),
            };
            let (failed, mut unneeded) = (skipped.among(&failed), skipped.clone());
            unneeded.remove_all(&failed);
            self.skip(cx, first, &failed, (Verdict::Failed, reason.clone()));
            self.skip(cx, first, &unneeded, (Verdict::Unneeded, reason));
        }
        let may_reuse = self.may_reuse;
        self.batch_mut(first).release(&to_run, may_reuse);
        skipped
    }

    /// A step has made its tasks, or never will. Its followers can now make theirs.
    pub(super) fn announce(
        &mut self,
        cx: &mut FlowContext,
        step: StepId,
        batch: Option<TaskIndex>,
    ) -> Result<()> {
        let member = self.graph.member_mut(step);
        if std::mem::replace(&mut member.is_announced, true) {
            return Ok(());
        }
        member.batch = member.batch.or(batch);
        member.followers.clone().into_iter().try_for_each(|id| self.count_down(cx, id))
    }

    pub(super) fn root_ended(
        &mut self,
        cx: &mut FlowContext,
        step: StepId,
        ended: Return,
    ) -> Result<()> {
        if self.plan.step(step).action().is_none()
            && let Ok(entries) = ended.files.entries()
        {
            cx.store.put::<Yields>(&(self.indexer.job, step as u64), &entries);
        }
        self.graph.open -= 1;
        self.graph.member_mut(step).ended = Some(ended);
        self.announce(cx, step, None)?;
        let dependents = self.graph.members[&step].dependents.clone();
        dependents.into_iter().try_for_each(|id| self.count_down(cx, id))
    }

    fn count_down(&mut self, cx: &mut FlowContext, id: StepId) -> Result<()> {
        let member = self.graph.member_mut(id);
        member.pending -= 1;
        if member.pending == 0 { self.start_root(cx, id) } else { Ok(()) }
    }
}
