//! A job that has been checked, with its steps linked.

use std::collections::BTreeMap;

use super::error::within;
use super::{
    Action, Body, InvalidJob, Job, Result, Step, StepName, Sweep, ValidationError, When, limits,
    scope,
};
use crate::{Needs, codec};

/// A step's position in its job.
pub type StepId = usize;

/// A valid job.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Plan {
    job: Job,
    /// The steps in the order of their names.
    by_name: Vec<StepId>,
    roots: Vec<StepId>,
    /// For each step, the one whose sweep it runs over: itself, unless it follows another.
    origins: Vec<StepId>,
    tasks: Option<u64>,
}

/// How many tasks a step has at least, and whether that is all.
type Count = (u64, bool);

impl Plan {
    /// Checks all that can be known without a site. A keeper does so too, so a new refusal that
    /// belongs only to submissions must go elsewhere.
    pub fn new(job: Job) -> Result<Self, InvalidJob> {
        within("bytes in its name", job.name.as_ref().map_or(0, String::len), limits::NAME_BYTES)?;
        within("steps", job.steps.len(), limits::STEPS)?;
        within("jobs to wait for", job.after.len(), limits::AWAITED)?;
        within("keepers", job.keepers.len(), limits::KEEPERS)?;
        within("bytes of description", codec::length(&job), limits::JOB_BYTES)?;
        let mut plan = Self::link(job)?;
        for (id, step) in plan.job.steps.iter().enumerate() {
            let valid = step.validate().and_then(|()| step.validate_shape());
            valid.and_then(|()| plan.check_links(step)).map_err(|cause| plan.blame(id, cause))?;
        }
        let order = plan.order()?;
        plan.check_places(&order)?;
        scope::check(&plan, &order)?;
        plan.tasks = plan.count(&order)?;
        Ok(plan)
    }

    /// Takes up a job that was checked when it was accepted. It is not checked again, since a
    /// later release may refuse more.
    pub fn resume(job: Job) -> Result<Self, InvalidJob> {
        let mut plan = Self::link(job)?;
        plan.tasks = plan.count(&plan.order()?).unwrap_or_default();
        Ok(plan)
    }

    /// The job.
    pub fn job(&self) -> &Job {
        &self.job
    }

    /// Gives the job back.
    pub fn into_job(self) -> Job {
        self.job
    }

    /// A step.
    pub fn step(&self, id: StepId) -> &Step {
        &self.job.steps[id]
    }

    /// The step with a name that the job uses.
    pub fn id(&self, name: &StepName) -> StepId {
        self.find(name).expect("every name was found when the job was linked")
    }

    /// The steps that are no other's part, each after those that it waits for.
    pub fn roots(&self) -> &[StepId] {
        &self.roots
    }

    /// The step whose sweep this one runs over: itself, unless it follows another.
    pub fn origin(&self, id: StepId) -> StepId {
        self.origins[id]
    }

    /// The sweep that a step runs over.
    pub fn sweep(&self, id: StepId) -> Option<&Sweep> {
        self.step(self.origin(id)).sweep.as_ref()
    }

    /// The job's step, if it is no more than one command or one sweep of it.
    pub fn only_command(&self) -> Option<&Step> {
        let &[only] = &self.roots[..] else { return None };
        Some(self.step(only)).filter(|step| step.action().is_some())
    }

    /// How many tasks the job has, unless only a run can tell.
    pub fn tasks(&self) -> Option<u64> {
        self.tasks
    }

    fn find(&self, name: &StepName) -> Option<StepId> {
        let found = self.by_name.binary_search_by_key(&name, |&id| &self.step(id).name);
        found.ok().map(|at| self.by_name[at])
    }

    /// Its commands, but for its site check.
    pub fn commands(&self) -> impl Iterator<Item = (&StepName, &Action)> {
        let steps =
            self.job.steps.iter().filter(|it| self.job.site_check.as_ref() != Some(&it.name));
        steps.filter_map(|step| Some((&step.name, step.action()?)))
    }

    /// The names of its [commands](Self::commands), by what they need.
    pub fn steps_by_needs(&self) -> BTreeMap<&Needs, Vec<StepName>> {
        let mut by_needs: BTreeMap<&Needs, Vec<StepName>> = BTreeMap::new();
        for (name, action) in self.commands() {
            by_needs.entry(&action.needs).or_default().push(name.clone());
        }
        by_needs
    }

    pub(super) fn blame(&self, id: StepId, cause: ValidationError) -> InvalidJob {
        InvalidJob { step: (self.job.steps.len() > 1).then(|| self.step(id).name.clone()), cause }
    }

    fn link(mut job: Job) -> Result<Self, InvalidJob> {
        for step in job.steps.iter_mut().filter(|step| !step.stock.is_empty()) {
            std::sync::Arc::make_mut(&mut step.stock).sort_by(|a, b| a.path.cmp(&b.path));
        }
        for action in job.steps.iter_mut().filter_map(Step::action_mut) {
            action.needs.extensions = action.required_extensions();
            action.needs.runs_once = action.at_most_once;
        }
        job.steps.shrink_to_fit();
        let all = || Vec::from_iter(0..job.steps.len());
        let (mut by_name, origins) = (all(), all());
        by_name.sort_by_key(|&id| &job.steps[id].name);
        let mut plan = Self { job, by_name, roots: Vec::new(), origins, tasks: None };

        let name = |id: StepId| &plan.step(id).name;
        if let Some(pair) = plan.by_name.windows(2).find(|pair| name(pair[0]) == name(pair[1])) {
            return Err(ValidationError::StepTwice(name(pair[0]).clone()).into());
        }
        let find = |name: &StepName| {
            plan.find(name).ok_or_else(|| ValidationError::UnknownStep(name.clone()))
        };
        let mut is_part = vec![false; plan.job.steps.len()];
        for (id, step) in plan.job.steps.iter().enumerate() {
            let find = |name| find(name).map_err(|cause| plan.blame(id, cause));
            step.dependencies().try_for_each(|name| find(name).map(drop))?;
            for (_, name) in step.body.parts() {
                is_part[find(name)?] = true;
            }
        }
        if let Some(check) = &plan.job.site_check {
            is_part[find(check)?] = true;
        }
        for id in plan.order()? {
            if let Some(leader) = plan.step(id).follows.first() {
                plan.origins[id] = plan.origins[plan.id(leader)];
            }
            plan.roots.extend((!is_part[id]).then_some(id));
        }
        if plan.roots.is_empty() { Err(ValidationError::NoExecutable.into()) } else { Ok(plan) }
    }

    /// All steps, each after its parts and those that it waits for, and otherwise as written.
    fn order(&self) -> Result<Vec<StepId>, InvalidJob> {
        let firsts = |id: StepId| {
            let parts = self.step(id).body.parts().into_iter().map(|(_, name)| name);
            Vec::from_iter(self.step(id).dependencies().chain(parts).map(|name| self.id(name)))
        };
        let (mut order, mut is_placed) = (Vec::new(), BTreeMap::new());
        let mut trail = vec![(StepId::MAX, Vec::from_iter(0..self.job.steps.len()).into_iter())];
        while let Some((id, pending)) = trail.last_mut() {
            match pending.next().map(|next| (next, is_placed.get(&next))) {
                Some((_, Some(true))) => {}
                Some((next, Some(false))) => {
                    let cycle = trail.iter().map(|&(id, _)| id).skip_while(|&id| id != next);
                    let names = cycle.chain([next]).map(|id| self.step(id).name.to_string());
                    let step = Some(self.step(next).name.clone());
                    let cause = ValidationError::Cycle(names.collect());
                    return Err(InvalidJob { step, cause });
                }
                Some((next, None)) => {
                    is_placed.insert(next, false);
                    trail.push((next, firsts(next).into_iter()));
                }
                None => {
                    is_placed.insert(*id, true);
                    order.push(*id);
                    trail.pop();
                }
            }
        }
        order.pop();
        Ok(order)
    }

    /// Checks that the steps that one names can serve it so.
    fn check_links(&self, step: &Step) -> Result<()> {
        let misplaced =
            |name: &StepName, why| Err(ValidationError::Misplaced { name: name.clone(), why });
        for name in &step.follows {
            let leader = self.id(name);
            if self.sweep(leader).is_none() || self.step(leader).action().is_none() {
                return misplaced(name, "is no sweep of a command; name it under `after` instead");
            } else if self.origin(leader) != self.origin(self.id(&step.follows[0])) {
                return misplaced(name, "has other points than the first step that this follows");
            }
        }
        let check = self.job.site_check.as_ref().filter(|&name| *name == step.name);
        for name in step.body.condition().into_iter().chain(check) {
            let condition = self.step(self.id(name));
            if condition.action().is_none() || condition.sweep.is_some() {
                return misplaced(name, "must be one command, whose exit code is its answer");
            }
        }
        for name in &step.after {
            let from = self.id(name);
            let outputs = self.step(from).action().map_or(0, |it| it.all_outputs().count());
            let found = self.sweep(from).map_or(1, Sweep::least).saturating_mul(outputs as u64);
            if found > limits::GATHERED as u64 {
                let (from, limit) = (name.clone(), limits::GATHERED);
                return Err(ValidationError::TooMuchToGather { from, found, limit });
            }
        }
        Ok(())
    }

    /// Checks that steps wait only for steps beside them.
    fn check_places(&self, order: &[StepId]) -> Result<(), InvalidJob> {
        let mut is_root = vec![false; order.len()];
        self.roots.iter().for_each(|&id| is_root[id] = true);
        let misplaced = |id: StepId, name: &StepName, why| {
            Err(self.blame(id, ValidationError::Misplaced { name: name.clone(), why }))
        };
        let check_part = |name: &StepName, earlier: &[StepName]| {
            let (id, why) = (self.id(name), "is not an earlier stage of the `pipe` that runs this");
            let part = self.step(id);
            if !part.follows.is_empty() || part.when != When::Success {
                let why = "a part of a skeleton runs when that says, without `follows` or `when`";
                return Err(self.blame(id, ValidationError::Shape(why)));
            }
            let stranger = part.after.iter().find(|name| !earlier.contains(name));
            stranger.map_or(Ok(()), |name| misplaced(id, name, why))
        };
        self.job.site_check.iter().try_for_each(|name| check_part(name, &[]))?;

        let mut nesting = vec![0; order.len()];
        for &id in order {
            let step = self.step(id);
            let inner = step.dependencies().find(|name| is_root[id] && !is_root[self.id(name)]);
            if let Some(name) = inner {
                return misplaced(id, name, "is a part of a skeleton; wait for that instead");
            }
            for (position, (_, name)) in step.body.parts().into_iter().enumerate() {
                let stages = if let Body::Pipe(all) = &step.body { &all[..position] } else { &[] };
                check_part(name, stages)?;
                if self.job.site_check.as_ref() == Some(name) {
                    return misplaced(id, name, "is the site check, and cannot be a part as well");
                }
                nesting[id] = nesting[id].max(nesting[self.id(name)] + 1);
            }
            within("levels of skeletons", nesting[id], limits::NESTING)?;
        }
        Ok(())
    }

    fn count(&self, order: &[StepId]) -> Result<Option<u64>> {
        let add = |a: Count, b: Count| (a.0.saturating_add(b.0), a.1 && b.1);
        let times = |a: Count, b: Count| (a.0.saturating_mul(b.0), a.1 && b.1);
        let mut counts = vec![(0, true); order.len()];
        for &id in order {
            let body = &self.step(id).body;
            let parts = body.parts().into_iter().map(|(_, name)| counts[self.id(name)]);
            let parts = parts.fold((0, true), add);
            let once = match body {
                Body::Run(_) => (1, true),
                Body::Pipe(_) | Body::Farm(_) | Body::Fork { .. } => parts,
                Body::For { rounds, .. } => times(parts, (u64::from(*rounds), true)),
                Body::Map { .. } => (parts.0, false),
                Body::If { .. } | Body::While { .. } | Body::Divide { .. } => (1, false),
            };
            let points = self.sweep(id).map_or((1, true), |it| (it.least(), it.count().is_some()));
            counts[id] = times(once, points);
        }
        match self.roots.iter().map(|&id| counts[id]).fold((0, true), add) {
            (found, _) if found > limits::TASKS => {
                Err(ValidationError::PastLimit { what: "tasks", found, limit: limits::TASKS })
            }
            (found, is_exact) => Ok(is_exact.then_some(found)),
        }
    }
}
