//! The stand-in for users and runners: jobs that only take time.

use std::time::Duration;

use smartgrid_magate::{Event, Refused, Submission};
use smartgrid_proto::{Action, AttemptId, Ending, JobId, Launch, Outcome, Plan, Timestamp};

use super::{Happening, Purpose, World};

/// Where and when an attempt started.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Run {
    pub(crate) node: usize,
    pub(crate) start: Duration,
}

impl World {
    /// Submits a job for one slot, unless the node is down. The job does not say how long it runs.
    pub(crate) fn submit(
        &mut self,
        node: usize,
        run_time: Duration,
    ) -> Option<Result<JobId, Refused>> {
        let daemon = self.nodes[node].daemon.as_mut()?;
        let action = Action { executable: "job".into(), ..Action::default() };
        let plan = Plan::new(action.into()).expect("the job is valid");
        let submission =
            Submission { plan, owner: None, idempotency_key: None, at: Timestamp::default() };
        let now = daemon.clock(self.now);
        let submitted = daemon.magate.submit(&mut daemon.store, now, submission);
        if let Ok(job) = submitted {
            self.run_times.insert(job, run_time);
        }
        self.settle(node, Purpose::Scheduling);
        Some(submitted)
    }

    pub(super) fn launch(&mut self, node: usize, Launch { attempt, allocation, .. }: Launch) {
        self.nodes[node].tasks.insert(attempt, (allocation, None));
        let earlier = self.runs.insert(attempt, Run { node, start: self.now });
        assert!(earlier.is_none(), "{attempt} is launched twice");
        self.agenda
            .plan(self.now + self.run_times[&attempt.job], (node, Happening::TaskEnds(attempt)));
    }

    pub(super) fn cancel(&mut self, node: usize, attempt: AttemptId) {
        self.end(node, attempt, Ending::Cancelled);
    }

    pub(super) fn end_task(&mut self, node: usize, attempt: AttemptId) {
        self.end(node, attempt, Ending::Exited(0));
    }

    fn end(&mut self, node: usize, attempt: AttemptId, ending: Ending) {
        if let Some((_, outcome @ None)) = self.nodes[node].tasks.get_mut(&attempt) {
            let ended = Event::Ended(attempt, outcome.insert(Outcome::bare(ending)).clone());
            self.call(node, Purpose::Scheduling, |magate, store, now| {
                magate.handle(store, now, ended)
            });
        }
    }
}
