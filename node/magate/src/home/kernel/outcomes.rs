//! What becomes of a task when there is news of one of its attempts.
//!
//! Unless it takes a site, each method expects an attempt that is open.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use smartgrid_datastore::Store;
use smartgrid_proto::message::Order;
use smartgrid_proto::{AttemptId, Ending, Eviction, JobId, Outcome, SiteId, Span, TaskIndex};
use tracing::{debug, error};

use super::checks::CHECK;
use super::records::{LogEntry, Results, TaskResult};
use super::{
    Kernel, OpenAttempt, OpenJob, Phase, TaskState, blame, checks, earlier, late, retention,
    statistics,
};
use crate::Usage;
use crate::context::Context;
use crate::external::capable_sites;
use crate::timers::Timer;

/// The pause before a failed task's first retry, unless its job gives one.
const FIRST_BACKOFF: Duration = Duration::from_secs(1);
/// Each further pause doubles, up to this multiple of the first.
const MAX_BACKOFF_FACTOR: u32 = 64;
/// The pause after a task is handed back a second time. It doubles likewise.
const HAND_BACK_BACKOFF: Duration = Duration::from_millis(100);

/// How long a task stays away from a site where it was killed, if it has another.
const AFTER_KILL: Duration = Duration::from_secs(60);
/// The site faults after which a task is given up, unless a site remains to be tried.
const MAX_FAULTS: usize = 5;
/// Once this number of sites have failed it, the task is the likely cause, and no other is tried.
const MAX_FAULTY_SITES: usize = 3;
/// The faults after which it is given up in any case: the untried sites may never take it.
const MAX_FAULTS_EVER: usize = 100;

impl Kernel {
    pub(crate) fn on_started(&mut self, cx: &mut Context, id: AttemptId) {
        let Some(open) = self.jobs.attempt(id) else { return };
        statistics::start_clock(cx, &mut self.jobs[id.job], id);
        if open.phase != Phase::Started {
            self.log(cx, id.job, LogEntry::Started(id.attempt));
        }
    }

    /// The attempt never started, so even an at-most-once task may be issued again.
    pub(crate) fn on_returned(&mut self, cx: &mut Context, id: AttemptId, fault: Option<String>) {
        match fault {
            Some(fault) => {
                self.finished(cx, id, Arc::new(Outcome::bare(Ending::StartFault(fault))))
            }
            None if id.attempt.task == CHECK => self.check_ended(cx, id, None),
            None => {
                self.pause_if_handed_back_before(cx, id);
                self.reissue(cx, id, LogEntry::Returned(id.attempt));
            }
        }
    }

    fn pause_if_handed_back_before(&mut self, cx: &mut Context, id: AttemptId) {
        let hand_backs = self.jobs[id.job].begun[&id.attempt.task].hand_backs;
        if let Some(earlier) = hand_backs.checked_sub(1) {
            self.back_off(cx, id, doubled(HAND_BACK_BACKOFF, earlier));
        }
    }

    /// Issues a task again that had to leave its site. That counts against neither of them.
    fn on_evicted(&mut self, cx: &mut Context, id: AttemptId, why: Eviction, ran: Span) {
        let (job, task) = (&mut self.jobs[id.job], id.attempt.task);
        let site = job.begun[&task].open[&id.attempt.number].site;
        match why {
            Eviction::TimeLimit(limit) => self.count_time(cx, id, limit),
            Eviction::Killed { .. } => {
                let needs = &job.action_of(task).needs;
                if capable_sites(cx.store, needs).any(|other| other.site() != site) {
                    job.change(task, |task| task.avoids = Some((site, cx.now + AFTER_KILL)));
                }
            }
            // A site that evicts all at once must not be sent it again and again.
            _ if ran < Span::from_secs(1) => self.pause_if_handed_back_before(cx, id),
            _ => {}
        }
        self.reissue(
            cx,
            id,
            LogEntry::Setback { attempt: id.attempt, ending: Ending::Evicted(why) },
        );
    }

    /// The attempt's site has been silent for too long.
    pub(crate) fn abandon(&mut self, cx: &mut Context, id: AttemptId) {
        if id.attempt.task == CHECK {
            self.check_ended(cx, id, None);
        } else if self.is_at_most_once(id) && !self.jobs[id.job].status.cancelled {
            self.end(cx, id, TaskState::Lost, None, None);
        } else {
            let silent = Outcome::bare(Ending::SiteFault("it fell silent".into()));
            earlier::keep(cx.store, &self.jobs[id.job], id, &silent);
            self.reissue(cx, id, LogEntry::Abandoned(id.attempt));
        }
    }

    /// Whether an attempt's task must not run twice.
    pub(crate) fn is_at_most_once(&self, id: AttemptId) -> bool {
        let task = id.attempt.task;
        task != CHECK && self.jobs[id.job].action_of(task).at_most_once
    }

    /// Whether an outcome holds only what its attempt was asked for; `None` if it is not awaited.
    pub(crate) fn fits(
        &self,
        store: &Store,
        site: SiteId,
        id: AttemptId,
        outcome: &Outcome,
    ) -> Option<bool> {
        if !self.jobs.is_open_at(site, id) {
            return self.jobs.lost_action(store, site, id).map(|action| outcome.fits(&action));
        }
        let (job, task) = (&self.jobs[id.job], id.attempt.task);
        let filled_in = || job.flow.as_ref()?.action(task);
        let action = || match job.site_check() {
            Some(check) if task == CHECK => check.action().cloned(),
            _ => filled_in().or_else(|| Some(job.action_of(task).clone())),
        };
        let action = (!outcome.outputs.is_empty()).then(action).flatten();
        Some(outcome.fits(&action.unwrap_or_default()))
    }

    /// Records how an attempt ended at a site. The files of its outcome are here.
    pub(crate) fn record_outcome(
        &mut self,
        cx: &mut Context,
        site: SiteId,
        id: AttemptId,
        mut outcome: Arc<Outcome>,
    ) {
        let checkpoint = outcome.checkpoint.is_some().then(|| Arc::make_mut(&mut outcome));
        let checkpoint = checkpoint.and_then(|outcome| outcome.checkpoint.take());
        if self.jobs.is_open_at(site, id) {
            checkpoint.into_iter().for_each(|last| self.save_checkpoint(cx, id, last.into()));
            let task = id.attempt.task;
            let cores =
                if task == CHECK { 0 } else { self.jobs[id.job].action_of(task).needs.cores };
            Usage::book(cx, site, |account| &mut account.taken, cores, &outcome);
            self.finished(cx, id, outcome);
        } else if let Some(action) = self.jobs.lost_action(cx.store, site, id) {
            Usage::book(cx, site, |account| &mut account.taken, action.needs.cores, &outcome);
            if let Err(cause) = late::store(&mut self.jobs, cx.store, id, outcome) {
                error!(job = %id.job, %cause, "a late result cannot be stored");
            }
        }
    }

    /// Ends the attempt's task, or issues it again.
    fn finished(&mut self, cx: &mut Context, id: AttemptId, mut outcome: Arc<Outcome>) {
        let (job, index) = (&self.jobs[id.job], id.attempt.task);
        if index == CHECK {
            return self.check_ended(cx, id, Some(&outcome));
        }
        let (task, action) = (&job.begun[&index], job.action_of(index));
        let ending = blame::ending(cx, job, id, &outcome);
        if ending != outcome.ending {
            Arc::make_mut(&mut outcome).ending = ending.clone();
        }
        let is_condition = || job.flow.as_ref().is_some_and(|flow| flow.is_condition(index));
        let state = match ending {
            Ending::Exited(0) => Some(TaskState::Succeeded),
            _ if job.status.cancelled => Some(TaskState::Cancelled),
            Ending::Evicted(_) if action.at_most_once => Some(TaskState::Failed),
            Ending::Evicted(why) => {
                earlier::keep(cx.store, job, id, &outcome);
                return self.on_evicted(cx, id, why, outcome.usage.wall);
            }
            Ending::Exited(1) if is_condition() => Some(TaskState::Succeeded),
            _ if action.accepts(&ending) => Some(TaskState::Succeeded),
            Ending::SiteFault(_) if action.at_most_once => Some(TaskState::Lost),
            Ending::SiteFault(_) | Ending::StartFault(_) => {
                is_hopeless(cx, job, id).then_some(TaskState::Failed)
            }
            _ if action.speculate && job.has_rival(id.attempt) => None,
            _ => (task.failures.len() >= action.retries as usize).then_some(TaskState::Failed),
        };
        let first_pause = action.retry_delay.map_or(FIRST_BACKOFF, Span::duration);
        let pause = doubled(first_pause, task.failures.len() as u32);
        let (job, experience) = (&mut self.jobs[id.job], &mut self.experience);
        let (took, has_site_changed) = match state {
            Some(TaskState::Succeeded) => {
                let (took, has_recovered) =
                    statistics::record_success(cx, experience, job, id, &outcome);
                (Some(took), has_recovered)
            }
            _ if state == Some(TaskState::Cancelled) || matches!(ending, Ending::Evicted(_)) => {
                (None, false)
            }
            _ => {
                statistics::record_failure(cx.now, experience, job, id);
                (None, true)
            }
        };
        if has_site_changed {
            self.queues.mark_dirty(job);
        }
        if let Some(state) = state {
            return self.end(cx, id, state, Some(outcome), took);
        }
        earlier::keep(cx.store, job, id, &outcome);
        if ending.fault().is_none() {
            self.back_off(cx, id, pause);
        }
        self.reissue(cx, id, LogEntry::Setback { attempt: id.attempt, ending });
    }

    fn check_ended(&mut self, cx: &mut Context, id: AttemptId, outcome: Option<&Outcome>) {
        let Some(OpenAttempt { site, .. }) = self.jobs.attempt(id) else { return };
        let check = checks::state_after(&self.jobs[id.job], site, outcome);
        self.queues.mark_dirty(&self.jobs[id.job]);
        self.log(cx, id.job, LogEntry::Check(site, check));
    }

    /// Acts on a job's attempts that have run for too long.
    pub(crate) fn note_overdue(&mut self, cx: &mut Context, id: JobId) {
        let Some(job) = self.jobs.get_mut(id).filter(|job| !job.status.cancelled) else { return };
        if statistics::find_overdue(cx, &mut self.experience, job) {
            self.queues.mark_dirty(job);
        }
        self.queues.update(job);
    }

    /// Keeps an attempt's task out of its queue for a while.
    fn back_off(&mut self, cx: &mut Context, id: AttemptId, pause: Duration) {
        let (job, until) = (&mut self.jobs[id.job], cx.now + pause);
        job.backoffs.insert((until, id.attempt.task));
        job.change(id.attempt.task, |task| task.is_backing_off = true);
        cx.wake_by(Timer::Backoff(id.job), until);
    }

    /// Queues the tasks of a job whose pause is over.
    pub(crate) fn end_backoffs(&mut self, cx: &mut Context, id: JobId) {
        let Some(job) = self.jobs.get_mut(id) else { return };
        while let Some(&(until, task)) = job.backoffs.first() {
            if until > cx.now {
                cx.wake_by(Timer::Backoff(id), until);
                break;
            }
            job.backoffs.pop_first();
            if job.begun.contains_key(&task) {
                job.change(task, |task| task.is_backing_off = false);
            }
        }
        self.queues.update(job);
    }

    /// Fails a task that cannot be made.
    pub(super) fn refuse(&mut self, cx: &mut Context, id: JobId, task: TaskIndex, reason: String) {
        let mut result = TaskResult::new(self.jobs[id].status.pass, TaskState::Failed);
        result.outcome = Some(Outcome::bare(Ending::NotRunnable(reason)).into());
        self.record(cx, id, task, result, None);
    }

    /// Logs why the task waits again; in a cancelled job, ends it instead.
    fn reissue(&mut self, cx: &mut Context, id: AttemptId, why: LogEntry) {
        if self.jobs[id.job].status.cancelled {
            self.end(cx, id, TaskState::Cancelled, None, None);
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
        took: Option<Span>,
    ) {
        let (job, task) = (&self.jobs[id.job], id.attempt.task);
        let (progress, open) =
            job.progress(task).zip(job.attempt(id.attempt)).expect("the attempt is open");
        let placed = Some((id.attempt, open.site, job.site_name(open.site).clone()));
        let rivals: Vec<_> =
            job.attempts_of(task).filter(|&(other, _)| other != id.attempt).collect();
        debug!(job = %id.job, %task, peer = %open.site.tag(), %state, "task ended");

        let flow = job.flow.as_ref().filter(|_| state == TaskState::Succeeded);
        let key = flow.and_then(|flow| flow.reuse_key(task));
        if state == TaskState::Succeeded {
            self.drop_checkpoint(cx, id.job, task);
        }
        self.record(cx, id.job, task, TaskResult { state, placed, outcome, key, ..progress }, took);
        for (rival, open) in rivals {
            cx.order(open.site, id.job, vec![rival], Order::Cancel);
        }
    }

    fn record(
        &mut self,
        cx: &mut Context,
        id: JobId,
        task: TaskIndex,
        mut result: TaskResult,
        took: Option<Span>,
    ) {
        if result.pass > 0
            && let Ok(Some(set_aside)) = cx.store.get::<Results>(&(id, task))
        {
            result.attempts += set_aside.attempts;
            earlier::keep_result(cx.store, id, set_aside);
        }
        result.outcome = result.outcome.map(|it| retention::keep_files(cx.store, id, it));
        cx.store.put::<Results>(&(id, task), &result);
        let site = result.placed.map(|(_, site, _)| site);
        self.log(cx, id, LogEntry::Ended { task, state: result.state, site, took });
    }
}

/// How long a task pauses that has paused `earlier` times before.
fn doubled(first: Duration, earlier: u32) -> Duration {
    first.saturating_mul(2_u32.saturating_pow(earlier).min(MAX_BACKOFF_FACTOR))
}

/// Whether to give up on a task whose site has just failed it.
fn is_hopeless(cx: &Context, job: &OpenJob, id: AttemptId) -> bool {
    let earlier = &job.begun[&id.attempt.task].faults;
    let latest = job.attempt(id.attempt).map(|open| open.site);
    let faulty: BTreeSet<SiteId> = earlier.iter().copied().chain(latest).collect();
    let needs = &job.action_of(id.attempt.task).needs;
    let none_untried =
        || capable_sites(cx.store, needs).all(|advert| faulty.contains(&advert.site()));
    let faults = earlier.len() + 1;
    !job.has_rival(id.attempt)
        && faults >= MAX_FAULTS
        && (faults >= MAX_FAULTS_EVER || faulty.len() >= MAX_FAULTY_SITES || none_untried())
}
