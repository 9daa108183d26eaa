//! Dependencies between jobs: which open jobs wait for which others, at any home.

use std::collections::BTreeSet;

use smartgrid_proto::message::JobEnd;
use smartgrid_proto::{HomeTag, JobId};

use crate::context::Context;
use crate::timers::Timer;

#[derive(Debug, Default)]
pub(crate) struct Dependencies {
    /// Each job that open ones wait for, paired with each of those.
    awaited: BTreeSet<(JobId, JobId)>,
    /// The jobs of this home whose end has yet to be told to those who wait.
    pub(crate) ended: Vec<(JobId, JobEnd)>,
}

impl Dependencies {
    /// Has the homes asked of the jobs that this one waits for.
    pub(super) fn add(
        &mut self,
        cx: &mut Context,
        job: JobId,
        awaited: impl Iterator<Item = JobId>,
    ) {
        for other in awaited {
            if self.awaited.insert((other, job)) {
                cx.wake_by(Timer::Inquiry(other), cx.now);
            }
        }
    }

    pub(super) fn remove(&mut self, other: JobId, dependent: JobId) {
        self.awaited.remove(&(other, dependent));
    }

    /// The open jobs that wait for this one.
    pub(crate) fn dependents(&self, of: JobId) -> impl Iterator<Item = JobId> + '_ {
        let from = self.awaited.range((of, JobId { home: HomeTag([0; 5]), number: 0 })..);
        from.take_while(move |(awaited, _)| *awaited == of).map(|&(_, job)| job)
    }
}
