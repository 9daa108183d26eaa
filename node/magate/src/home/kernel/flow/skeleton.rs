//! The skeletons: what each does when it starts, and when one of its parts ends.

use std::sync::Arc;

use smartgrid_datastore::Result;
use smartgrid_proto::{Body, Plan, StepName};

use super::call::{FrameId, Return, StepCall, Verdict};
use super::fan::{self, Fan};
use super::files::Files;
use super::points::Points;
use super::{Flow, FlowContext, Transition};

/// A skeleton that is under way.
#[derive(Debug)]
pub(super) struct Frame {
    id: FrameId,
    /// Its `received` are the files that it works on; in a loop, those of the latest round.
    pub(super) call: StepCall,
    awaiting: Awaiting,
    round: u32,
}

/// What a frame waits for.
#[derive(Debug)]
enum Awaiting {
    Condition,
    /// The body of a loop.
    Round,
    /// A stage of a pipe, after those that yielded these.
    Piping(Vec<Files>),
    Splitter,
    /// Its points or parts. The merger also receives these files of the splitter's.
    Parts(Box<Fan>, Files),
    /// The part whose end is its own.
    Last,
}

/// What a frame does next.
enum Next {
    Run(Awaiting, StepCall),
    Fan(Fan, Files),
    End(Verdict, Files),
    Fault(String),
}

impl Flow {
    pub(super) fn start_frame(
        &mut self,
        cx: &mut FlowContext,
        mut call: StepCall,
        points: Points,
    ) -> Result<()> {
        // The parts of a division have their share of the step's inputs from the splitter.
        if call.depth == 0 {
            call.received = points.shared(&self.plan, &call).compacted();
        }
        self.frame_count += 1;
        let mut frame =
            Box::new(Frame { id: self.frame_count, call, awaiting: Awaiting::Last, round: 0 });
        let next = frame.begin(&self.plan, points);
        self.proceed(cx, frame, next)
    }

    pub(super) fn part_ended(
        &mut self,
        cx: &mut FlowContext,
        id: FrameId,
        ended: Return,
    ) -> Result<()> {
        let mut frame = self.frames.remove(&id).expect("a frame outlasts its parts");
        let plan = Arc::clone(&self.plan);
        let next = match std::mem::replace(&mut frame.awaiting, Awaiting::Last) {
            Awaiting::Parts(mut fan, aside) => {
                fan.part_ended(ended);
                Next::Fan(*fan, aside)
            }
            Awaiting::Last => Next::End(ended.verdict, ended.files),
            awaiting if ended.verdict.is_failure() => {
                self.agenda.extend(frame.skip_rest(&plan, &awaiting, &ended.path));
                Next::End(ended.verdict, Files::default())
            }
            Awaiting::Condition => frame.answered(&plan, ended.verdict == Verdict::Succeeded),
            Awaiting::Round => {
                frame.call.received = ended.files;
                frame.next_round(&plan)
            }
            Awaiting::Piping(mut earlier) => {
                earlier.push(ended.files);
                frame.next_stage(&plan, earlier)
            }
            Awaiting::Splitter => match fan::of_parts(&plan, &frame.call, &ended.files) {
                Ok((fan, aside)) => Next::Fan(fan, aside),
                Err(reason) => Next::Fault(reason),
            },
        };
        self.proceed(cx, frame, next)
    }

    fn proceed(&mut self, cx: &mut FlowContext, mut frame: Box<Frame>, next: Next) -> Result<()> {
        match next {
            Next::Run(awaiting, call) => {
                frame.awaiting = awaiting;
                self.agenda.push_back(Transition::Start(call));
                self.frames.insert(frame.id, frame);
            }
            Next::Fan(mut fan, aside) => {
                self.start_runs(cx, frame.id, &frame.call, &mut fan)?;
                if let Some((verdict, results)) = fan.ending() {
                    let next = frame.merge(&self.plan, &mut self.agenda, verdict, results, aside);
                    return self.proceed(cx, frame, next);
                }
                frame.awaiting = Awaiting::Parts(fan.into(), aside);
                self.frames.insert(frame.id, frame);
            }
            Next::End(verdict, files) => self.agenda.push_back(frame.call.ends(verdict, files)),
            Next::Fault(reason) => self.fault(cx, &frame.call, reason)?,
        }
        Ok(())
    }
}

impl Frame {
    /// Starts no more of its points or parts.
    pub(super) fn halt(&mut self, reason: &str) {
        if let Awaiting::Parts(fan, _) = &mut self.awaiting {
            fan.halted = Some(reason.to_owned());
        }
    }

    fn body<'a>(&self, plan: &'a Plan) -> &'a Body {
        &plan.step(self.call.step).body
    }

    /// One of its parts, on the files that it works on.
    fn part(&self, plan: &Plan, step: &StepName, name: &str) -> StepCall {
        self.call.part(self.id, plan.id(step), name, self.call.received.clone())
    }

    fn in_round(&self, plan: &Plan, step: &StepName, role: &str) -> StepCall {
        let mut call = self.part(plan, step, &format!("{}/{role}", self.round));
        call.values.insert(Body::ROUND.into(), self.round.to_string());
        call
    }

    fn ask(call: StepCall) -> Next {
        Next::Run(Awaiting::Condition, StepCall { is_condition: true, ..call })
    }

    fn pass_through(&self) -> Next {
        Next::End(Verdict::Succeeded, self.call.received.clone())
    }

    fn begin(&mut self, plan: &Plan, points: Points) -> Next {
        match self.body(plan) {
            Body::Run(_) => unreachable!("a command has a batch, not a frame"),
            Body::Pipe(_) => self.next_stage(plan, Vec::new()),
            Body::Farm(_) => Next::Fan(fan::of_points(plan, &self.call, points), Files::default()),
            Body::If { condition, .. } => Self::ask(self.part(plan, condition, "if")),
            Body::Divide { condition, .. } => Self::ask(self.part(plan, condition, "divide_if")),
            Body::While { .. } | Body::For { .. } => self.next_round(plan),
            Body::Map { split, .. } | Body::Fork { split: Some(split), .. } => {
                Next::Run(Awaiting::Splitter, self.part(plan, split, "split"))
            }
            Body::Fork { split: None, .. } => {
                Next::Fan(fan::of_branches(plan, &self.call), Files::default())
            }
        }
    }

    fn answered(&self, plan: &Plan, is_yes: bool) -> Next {
        let last =
            |step: &StepName, role: &str| Next::Run(Awaiting::Last, self.part(plan, step, role));
        match (self.body(plan), is_yes) {
            (Body::If { then, .. }, true) => last(then, "then"),
            (Body::If { otherwise: Some(otherwise), .. }, false) => last(otherwise, "else"),
            (Body::While { max_rounds, .. }, true) if self.round > *max_rounds => Next::Fault(
                format!("its condition still holds after {max_rounds} rounds; raise `max_rounds`"),
            ),
            (Body::While { body, .. }, true) => {
                Next::Run(Awaiting::Round, self.in_round(plan, body, "do"))
            }
            (Body::Divide { max_depth, .. }, true) if self.call.depth >= *max_depth => Next::Fault(
                format!("a part is still to be divided at depth {max_depth}; raise `max_depth`"),
            ),
            (Body::Divide { split, .. }, true) => {
                Next::Run(Awaiting::Splitter, self.part(plan, split, "split"))
            }
            (Body::Divide { solve, .. }, false) => last(solve, "solve"),
            _ => self.pass_through(),
        }
    }

    fn next_round(&mut self, plan: &Plan) -> Next {
        self.round += 1;
        match self.body(plan) {
            Body::While { condition, .. } => Self::ask(self.in_round(plan, condition, "while")),
            Body::For { rounds, body } if self.round <= *rounds => {
                Next::Run(Awaiting::Round, self.in_round(plan, body, "do"))
            }
            _ => self.pass_through(),
        }
    }

    fn stages<'a>(&self, plan: &'a Plan) -> &'a [StepName] {
        if let Body::Pipe(stages) = self.body(plan) { stages } else { &[] }
    }

    fn next_stage(&self, plan: &Plan, earlier: Vec<Files>) -> Next {
        let (stages, position) = (self.stages(plan), earlier.len());
        let mut call = self.part(plan, &stages[position], &fan::label(stages, position));
        if let Some(previous) = earlier.last() {
            call.received.clone_from(previous);
        }
        for name in &plan.step(call.step).after {
            if let Some(at) = stages[..position].iter().rposition(|stage| stage == name) {
                call.received.add(name.as_str(), &earlier[at]);
            }
        }
        let is_last = position + 1 == stages.len();
        Next::Run(if is_last { Awaiting::Last } else { Awaiting::Piping(earlier) }, call)
    }

    /// Skips the parts that were sure to come after one that failed.
    fn skip_rest(&self, plan: &Plan, awaiting: &Awaiting, failed: &str) -> Vec<Transition> {
        let stages = self.stages(plan);
        let rest = match awaiting {
            Awaiting::Piping(earlier) => (earlier.len() + 1..stages.len())
                .map(|at| self.part(plan, &stages[at], &fan::label(stages, at)))
                .collect(),
            Awaiting::Splitter => Vec::from_iter(self.merger(plan)),
            _ => Vec::new(),
        };
        let skip = |call| Transition::Skip(call, format!("step `{failed}` did not succeed"));
        rest.into_iter().map(skip).collect()
    }

    fn merger(&self, plan: &Plan) -> Option<StepCall> {
        let (role, step) =
            self.body(plan).parts().into_iter().find(|(role, _)| *role == "merge")?;
        Some(self.part(plan, step, role))
    }

    fn merge(
        &self,
        plan: &Plan,
        agenda: &mut impl Extend<Transition>,
        verdict: Verdict,
        results: Files,
        mut aside: Files,
    ) -> Next {
        match self.merger(plan) {
            Some(call) if verdict.is_failure() => {
                agenda.extend([Transition::Skip(call, "one of its parts did not succeed".into())]);
                Next::End(verdict, Files::default())
            }
            Some(call) => {
                aside.add(Body::PARTS, &results);
                Next::Run(Awaiting::Last, StepCall { received: aside, ..call })
            }
            None => Next::End(verdict, results),
        }
    }
}
