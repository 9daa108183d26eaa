//! The runs that a skeleton has side by side: a farm's points, and the parts of a splitter.

use std::collections::BTreeMap;

use smartgrid_datastore::Result;
use smartgrid_proto::{Body, FileEntry, FileKind, Plan, StepId, StepName};

use super::batch::stopped_after;
use super::call::{FrameId, Return, StepCall, Verdict};
use super::files::{Files, opaque};
use super::points::Points;
use super::{Flow, FlowContext, Transition};
use crate::home::kernel::TaskState;

#[derive(Debug)]
pub(super) struct Fan {
    runs: Runs,
    /// How many runs there are, and how many have started and ended.
    count: u64,
    started: u64,
    ended: u64,
    /// Whether it is settled that no run past `count` starts.
    is_cut: bool,
    failures: u32,
    /// Why a skeleton that it lies in has stopped.
    pub(super) halted: Option<String>,
    results: Files,
}

#[derive(Debug)]
enum Runs {
    Points(Points),
    Parts(Vec<Part>),
}

#[derive(Debug)]
struct Part {
    /// The directory of its result.
    name: String,
    step: StepId,
    /// Its name among the splitter's parts, if it is one of those.
    value: Option<String>,
    files: Files,
}

/// What one of a list of steps is called in a path: its own name, made unique.
pub(super) fn label(steps: &[StepName], position: usize) -> String {
    fn own(name: &StepName) -> &str {
        name.as_str().rsplit('.').find(|word| !word.is_empty()).unwrap_or_default()
    }
    let name = own(&steps[position]);
    match steps[..position].iter().filter(|other| own(other) == name).count() {
        0 => name.to_owned(),
        repeats => format!("{name}~{}", repeats + 1),
    }
}

pub(super) fn of_points(plan: &Plan, call: &StepCall, points: Points) -> Fan {
    Fan::new(points.count(plan, call.step), Runs::Points(points))
}

/// Each branch of a fork, on all that the fork works on.
pub(super) fn of_branches(plan: &Plan, call: &StepCall) -> Fan {
    let branches = branches(plan, call);
    let part = |at: usize| Part {
        name: label(branches, at),
        step: plan.id(&branches[at]),
        value: None,
        files: call.received.clone(),
    };
    Fan::new(branches.len() as u64, Runs::Parts((0..branches.len()).map(part).collect()))
}

/// The parts among what a splitter yields, and its other files.
pub(super) fn of_parts(
    plan: &Plan,
    call: &StepCall,
    split: &Files,
) -> Result<(Fan, Files), String> {
    let (mut found, mut aside) = (BTreeMap::<String, Vec<FileEntry>>::new(), Vec::new());
    let entries = split.entries()?;
    let mut parts = FileEntry::at_or_below(&entries, Body::PARTS);
    let is_opaque =
        |it: &&FileEntry| matches!(it.kind, FileKind::Tree(_)) && it.path.places().count() <= 2;
    if let Some(tree) = parts.find(is_opaque) {
        return Err(opaque(&tree.path));
    }
    drop(parts);
    for entry in entries.into_iter().filter(|entry| entry.path.as_str() != Body::PARTS) {
        let below =
            entry.path.as_str().strip_prefix(Body::PARTS).and_then(|it| it.strip_prefix('/'));
        let Some(below) = below else {
            aside.push(entry);
            continue;
        };
        // A directory gives its content; a file gives itself.
        let own = if entry.blob().is_some() { below } else { "" };
        let (name, inside) = below.split_once('/').unwrap_or((below, own));
        let moved = inside.parse().map(|path| entry.at(path));
        found.entry(name.to_owned()).or_default().extend(moved);
    }
    let branches = branches(plan, call);
    if found.is_empty() {
        return Err(format!("its splitter left nothing in `{}`", Body::PARTS));
    } else if !branches.is_empty() && branches.len() != found.len() {
        let (parts, branches) = (found.len(), branches.len());
        return Err(format!("its splitter made {parts} parts for {branches} branches"));
    }
    let part = |(at, (value, entries)): (usize, (String, Vec<FileEntry>))| {
        let (name, step) = match &plan.step(call.step).body {
            Body::Fork { .. } => (label(branches, at), plan.id(&branches[at])),
            Body::Map { body, .. } => (value.clone(), plan.id(body)),
            _ => (value.clone(), call.step),
        };
        Part { name, step, value: Some(value), files: Files::of(entries) }
    };
    let parts: Vec<Part> = found.into_iter().enumerate().map(part).collect();
    Ok((Fan::new(parts.len() as u64, Runs::Parts(parts)), Files::of(aside)))
}

fn branches<'a>(plan: &'a Plan, call: &StepCall) -> &'a [StepName] {
    if let Body::Fork { branches, .. } = &plan.step(call.step).body { branches } else { &[] }
}

impl Fan {
    fn new(count: u64, runs: Runs) -> Self {
        let results = Files::default();
        Self {
            runs,
            count,
            started: 0,
            ended: 0,
            is_cut: false,
            failures: 0,
            halted: None,
            results,
        }
    }

    pub(super) fn part_ended(&mut self, ended: Return) {
        self.ended += 1;
        self.failures += u32::from(ended.verdict.is_failure());
        if !ended.verdict.is_failure() {
            self.results.add(ended.path.rsplit('/').next().unwrap_or_default(), &ended.files);
        }
    }

    /// How it has ended, once it has, and what its runs yielded.
    pub(super) fn ending(&mut self) -> Option<(Verdict, Files)> {
        let verdict =
            if self.failures > 0 || self.is_cut { Verdict::Failed } else { Verdict::Succeeded };
        (self.ended == self.count).then(|| (verdict, std::mem::take(&mut self.results).compacted()))
    }

    /// The next run, or why it cannot be made.
    fn next_run(
        &mut self,
        plan: &Plan,
        id: FrameId,
        call: &StepCall,
    ) -> (StepCall, Option<String>) {
        let position = self.started;
        self.started += 1;
        let (mut run, fault) = match &mut self.runs {
            Runs::Points(points) => {
                let body = plan.id(plan.step(call.step).body.parts()[0].1);
                let mut point =
                    points.point(plan, call.step, (call.number, &call.values), position);
                let fault = points.pick(plan, call.step, &mut point).err();
                let files = call.received.clone().under(&Files::of(point.inputs));
                let run = call.part(id, body, &point.number.to_string(), files);
                (StepCall { number: point.number, values: point.values, ..run }, fault)
            }
            Runs::Parts(parts) => {
                let Part { name, step, value, files } = &mut parts[position as usize];
                let path = format!("{}/{name}", Body::PARTS);
                let mut run = call.part(id, *step, &path, std::mem::take(files));
                if *step == call.step {
                    run.depth = call.depth + 1;
                } else {
                    run.values.extend(value.take().map(|value| (Body::PART.to_owned(), value)));
                }
                (run, None)
            }
        };
        run.rank.push(position);
        (run, fault.map(|error| error.to_string()))
    }
}

impl Flow {
    /// Starts as many of a fan's runs as may be under way.
    pub(super) fn start_runs(
        &mut self,
        cx: &mut FlowContext,
        id: FrameId,
        call: &StepCall,
        fan: &mut Fan,
    ) -> Result<()> {
        let step = self.plan.step(call.step);
        let window = call.window(step.max_running).min(fan.count);

        // Where a fan stopped depends on the order in which its runs ended. So a walk that only
        // retraces another stops no fan itself, but goes by the stub that stands for the rest.
        let rest = || call.part(id, call.step, "…", Files::default());
        let failures = step.max_failures.filter(|&most| fan.failures >= most);
        let stop = failures.map(|failures| stopped_after(&step.name, failures));
        let stop = stop
            .or(fan.halted.take())
            .or_else(|| self.exhaustion().filter(|_| fan.started < fan.count));
        if fan.started == 0
            && let Some(left) = self.indexer.stubbed(cx.store, &rest().path)?
        {
            self.indexer.stub(cx, &rest(), left, TaskState::Skipped, String::new())?;
            (fan.count, fan.is_cut) = (fan.count - left, true);
        } else if let Some(reason) = stop.filter(|_| !fan.is_cut && !self.is_retracing) {
            if failures.is_some() {
                self.halt_below(cx, &call.path, &reason)?;
            }
            if fan.started < fan.count {
                let left = fan.count - fan.started;
                self.indexer.stub(cx, &rest(), left, TaskState::Skipped, reason)?;
            }
            (fan.count, fan.is_cut) = (fan.started, true);
        }

        while fan.started < fan.count && fan.started - fan.ended < window {
            let (run, fault) = fan.next_run(&self.plan, id, call);
            let run = StepCall { width: (call.width / window).max(1), ..run };
            match fault {
                Some(reason) => self.fault(cx, &run, reason)?,
                None => self.agenda.push_back(Transition::Start(run)),
            }
        }
        // One that stopped with all its runs started has no stub.
        fan.is_cut |= failures.is_some() && fan.started == fan.count;
        Ok(())
    }
}
