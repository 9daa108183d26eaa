//! What becomes of a task when there is news of one of its attempts.
//!
//! Each method expects an attempt that is open.

use std::collections::BTreeSet;
use std::sync::Arc;

use smartgrid_proto::wire::v1::Order;
use smartgrid_proto::{AttemptId, Ending, Outcome, SiteId};
use tracing::debug;

use super::records::{Entry, Results, TaskReport, TaskState};
use super::{Kernel, OpenJob, Phase, capable_sites};
use crate::context::Context;

/// A task is given up after so many faults of its sites, unless a site remains to be tried.
const MAX_FAULTS: usize = 5;
/// It is given up even then once so many sites have failed it, as it is the likely cause...
const MAX_FAULTY_SITES: usize = 3;
/// ...or after so many faults, which take hours: the untried sites may never take it.
const MAX_FAULTS_EVER: usize = 100;

impl Kernel {
    pub(crate) fn started(&mut self, cx: &mut Context, id: AttemptId) {
        if self.attempt(id).is_some_and(|open| open.phase != Phase::Started) {
            self.log(cx, id.job, Entry::Started(id.attempt));
        }
    }

    /// The attempt never started, so even an at-most-once task may be issued again.
    pub(crate) fn returned(&mut self, cx: &mut Context, id: AttemptId, fault: Option<String>) {
        match fault {
            Some(fault) => {
                self.finished(cx, id, Arc::new(Outcome::bare(Ending::StartFault(fault))))
            }
            None => self.reissue(cx, id, Entry::Returned(id.attempt)),
        }
    }

    /// The attempt's site has been silent for too long.
    pub(crate) fn abandon(&mut self, cx: &mut Context, id: AttemptId) {
        let job = &self.jobs[&id.job];
        if job.step.at_most_once && !job.status.cancelled {
            self.end(cx, id, TaskState::Lost, None);
        } else {
            self.reissue(cx, id, Entry::Abandoned(id.attempt));
        }
    }

    /// The attempt has ended, and the files of its outcome are here.
    pub(crate) fn finished(&mut self, cx: &mut Context, id: AttemptId, outcome: Arc<Outcome>) {
        let job = &self.jobs[&id.job];
        let task = &job.begun[&id.attempt.task];
        let ending = match &outcome.ending {
            Ending::Cancelled if !job.status.cancelled => {
                Ending::SiteFault("it was stopped unasked".into())
            }
            ending => ending.clone(),
        };
        let state = match ending {
            Ending::Exited(0) => Some(TaskState::Succeeded),
            _ if job.status.cancelled => Some(TaskState::Cancelled),
            Ending::SiteFault(_) if job.step.at_most_once => Some(TaskState::Lost),
            Ending::SiteFault(_) | Ending::StartFault(_) => {
                is_hopeless(cx, job, id).then_some(TaskState::Failed)
            }
            _ => (task.failures >= job.step.retries).then_some(TaskState::Failed),
        };
        match state {
            Some(state) => self.end(cx, id, state, Some(outcome)),
            None => self.reissue(cx, id, Entry::Setback { attempt: id.attempt, ending }),
        }
    }

    /// Logs why the task waits again; in a cancelled job, ends it instead.
    fn reissue(&mut self, cx: &mut Context, id: AttemptId, why: Entry) {
        if self.jobs[&id.job].status.cancelled {
            self.end(cx, id, TaskState::Cancelled, None);
        } else {
            debug!(job = %id.job, ?why, "task waits again");
            self.log(cx, id.job, why);
        }
    }

    /// Records the task's one result, and cancels its other attempts.
    fn end(
        &mut self,
        cx: &mut Context,
        id: AttemptId,
        state: TaskState,
        outcome: Option<Arc<Outcome>>,
    ) {
        let (job, task) = (&self.jobs[&id.job], id.attempt.task);
        let (report, open) =
            job.report(task).zip(job.attempt(id.attempt)).expect("the attempt is open");
        let placed = Some((id.attempt, open.site, job.site_name(open.site).clone()));
        let rivals: Vec<_> =
            job.attempts_of(task).filter(|&(other, _)| other != id.attempt).collect();
        debug!(job = %id.job, %task, peer = %open.site.tag(), %state, "task ended");

        cx.store.put::<Results>(&(id.job, task), &TaskReport { state, placed, outcome, ..report });
        self.log(cx, id.job, Entry::Ended { task, state });
        for (rival, open) in rivals {
            cx.order(open.site, id.job, vec![rival], Order::Cancel);
        }
    }
}

/// Whether to give up on a task whose site has just failed it.
fn is_hopeless(cx: &Context, job: &OpenJob, id: AttemptId) -> bool {
    let earlier = &job.begun[&id.attempt.task].faults;
    let latest = job.attempt(id.attempt).map(|open| open.site);
    let faulty: BTreeSet<SiteId> = earlier.iter().copied().chain(latest).collect();
    let none_untried =
        || capable_sites(cx.store, &job.step.needs).all(|advert| faulty.contains(&advert.site()));
    let faults = earlier.len() + 1;
    let has_rival = job
        .attempts_of(id.attempt.task)
        .any(|(other, open)| other != id.attempt && open.phase != Phase::Abandoned);
    !has_rival
        && faults >= MAX_FAULTS
        && (faults >= MAX_FAULTS_EVER || faulty.len() >= MAX_FAULTY_SITES || none_untried())
}
