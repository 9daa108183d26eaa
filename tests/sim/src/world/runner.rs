//! The stand-in for users and runners: jobs that only take time, unless the world has a program.

use std::time::Duration;

use fastrand::Rng;
use smartgrid_magate::{Event, Refused, Submission};
use smartgrid_proto::{
    Action, AttemptId, Ending, Eviction, JobId, LANE_PATIENCE, Launch, Needs, Outcome, Plan,
    PublicKey, Timestamp, Usage,
};

use super::{BackgroundWork, Fact, Purpose, World, WorldEvent};

/// How long a launch runs, and how it ends, given where and when it starts.
pub(crate) type Program = Box<dyn Fn(&Launch, Run, &mut Rng) -> (Duration, Outcome)>;

pub(super) enum Order {
    Launch(Box<Launch>),
    Cancel(AttemptId),
    Evict(AttemptId, Eviction),
    Forget(AttemptId),
}

/// Where and when an attempt started.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Run {
    pub(crate) node: usize,
    pub(crate) start: Duration,
}

impl World {
    /// Submits a job of one task, unless the node is down. Only the runner knows how long it runs.
    pub(crate) fn submit(
        &mut self,
        node: usize,
        owner: Option<PublicKey>,
        needs: Needs,
        run_time: Duration,
    ) -> Option<Result<JobId, Refused>> {
        let daemon = self.nodes[node].daemon.as_mut()?;
        let action = Action { executable: "job".into(), needs, ..Action::default() };
        let plan = Plan::new(action.into()).expect("the job is valid");
        let submission = Submission { owner, ..Submission::new(plan, Timestamp::default()) };
        let now = daemon.clock(self.now);
        let submitted = daemon.magate.submit(&mut daemon.store, now, submission);
        if let Ok(job) = submitted {
            self.run_times.insert(job, run_time);
        }
        self.settle(node, Purpose::Scheduling);
        Some(submitted)
    }

    /// Orders keep their order, and those on their way are lost with the daemon or the runner.
    pub(super) fn order(&mut self, node: usize, order: Order) {
        let runner = self.nodes[node].runner;
        match self.hazards.runner_lag {
            Duration::ZERO => self.on_order(node, order),
            lag => self.start_background(node, lag, BackgroundWork::Order(runner, order)),
        }
    }

    pub(super) fn on_order(&mut self, node: usize, order: Order) {
        match order {
            Order::Launch(launch) => self.enqueue(node, *launch),
            Order::Cancel(attempt) => self.cancel(node, attempt),
            Order::Evict(attempt, why) => self.evict(node, attempt, why),
            Order::Forget(attempt) => {
                self.cancel(node, attempt);
                self.nodes[node].tasks.remove(&attempt);
            }
        }
    }

    fn enqueue(&mut self, node: usize, launch: Launch) {
        let (lane, attempt) = (launch.lane, launch.attempt);
        match self.nodes[node].lanes.enter(lane, attempt, launch) {
            Some(launch) => self.launch(node, launch),
            None => self.schedule(node, LANE_PATIENCE, WorldEvent::LanePatienceEnds(attempt)),
        }
    }

    /// Gives an attempt back, if it waits in a lane.
    pub(super) fn give_back(&mut self, node: usize, attempt: AttemptId) {
        if !self.nodes[node].lanes.withdraw(|queued, _| queued == attempt).is_empty() {
            self.note(|| Fact::Unstarted(attempt));
            self.notify_magate(node, Event::Unstarted(attempt));
        }
    }

    fn launch(&mut self, node: usize, launch: Launch) {
        let attempt = launch.attempt;
        self.nodes[node].tasks.insert(attempt, (launch.slot.clone(), None));
        let run = Run { node, start: self.now };
        let earlier = self.runs.insert(attempt, run);
        // Whoever reads the journal reports this as a broken promise.
        assert!(earlier.is_none() || self.journal.is_some(), "{attempt} is launched twice");
        let (takes, outcome) = match &self.program {
            Some(program) => program(&launch, run, &mut self.random),
            None => (self.run_times[&attempt.job], Outcome::bare(Ending::Exited(0))),
        };
        let starts = !matches!(outcome.ending, Ending::StartFault(_));
        self.begin_saving(node, &launch);
        self.note(|| Fact::Launched { node, launch, starts });
        self.schedule(node, takes, WorldEvent::TaskEnds(attempt, outcome.into()));
    }

    fn cancel(&mut self, node: usize, attempt: AttemptId) {
        self.stop(node, attempt, Fact::Stopped(attempt), Outcome::bare(Ending::Cancelled));
    }

    fn evict(&mut self, node: usize, attempt: AttemptId, why: Eviction) {
        let wall =
            self.runs.get(&attempt).map(|run| self.now - run.start).unwrap_or_default().into();
        let usage = Usage { started: Some(Timestamp::default()), wall, ..Usage::default() };
        let outcome = Outcome { usage, ..Outcome::bare(Ending::Evicted(why)) };
        self.stop(node, attempt, Fact::Evicted(attempt, why), outcome);
    }

    fn stop(&mut self, node: usize, attempt: AttemptId, fact: Fact, outcome: Outcome) {
        self.give_back(node, attempt);
        let Some((_, None)) = self.nodes[node].tasks.get(&attempt) else { return };
        self.note(|| fact);
        match self.hazards.runner_lag {
            Duration::ZERO => self.end_task(node, attempt, outcome),
            lag => self.schedule(node, lag, WorldEvent::TaskEnds(attempt, outcome.into())),
        }
    }

    pub(super) fn end_task(&mut self, node: usize, attempt: AttemptId, mut outcome: Outcome) {
        if let (Some((_, None)), Ending::Evicted(_)) =
            (self.nodes[node].tasks.get(&attempt), &outcome.ending)
        {
            outcome.checkpoint = self.take_checkpoint(node, attempt).map(Box::new);
        }
        if let Some((_, ended @ None)) = self.nodes[node].tasks.get_mut(&attempt) {
            *ended = Some(outcome.clone());
            self.nodes[node].files.extend(outcome.objects());
            self.note(|| Fact::Ended(attempt, outcome.clone()));
            if let Some((_, next)) = self.nodes[node].lanes.leave(attempt) {
                self.launch(node, next);
            }
            self.notify_magate(node, Event::Ended(attempt, outcome));
        }
    }
}
