//! What a home learns from its attempts: how fit their sites are, and when one is overdue.

use std::collections::BTreeMap;
use std::time::Duration;

use smartgrid_proto::{Attempt, AttemptId, Outcome, SiteId, Span, TaskIndex, Time};

use super::{OpenJob, Phase};
use crate::context::Context;
use crate::external::capable_sites;
use crate::external::selection::{Experience, JobRecords};
use crate::timers::Timer;

/// The most attempts of a speculating task that run at once.
const MAX_COPIES: usize = 3;
/// How often in a task's lifetime its job is searched for overdue attempts.
const SCANS: u32 = 8;

/// The statistics of an open job since this node started.
#[derive(Debug, Default)]
pub(crate) struct JobStatistics {
    pub(crate) records: JobRecords,
    clocks: BTreeMap<Attempt, Clock>,
    /// The latest start of an attempt that succeeded in time, at each site.
    prompt: BTreeMap<SiteId, Time>,
}

#[derive(Debug, Clone, Copy)]
struct Clock {
    started: Time,
    is_overdue: bool,
    /// Whether it has counted as a failure.
    has_counted: bool,
}

impl JobStatistics {
    pub(super) fn close(&mut self, attempt: Attempt, site: SiteId) {
        self.clocks.remove(&attempt);
        self.records.closed(site);
    }

    /// Whether a task that started later has succeeded in time elsewhere. If none has, the
    /// job's tasks may just be getting longer.
    fn is_outpaced(&self, attempt: Attempt, site: SiteId) -> bool {
        let started = self.clocks[&attempt].started;
        self.prompt.iter().any(|(&other, &latest)| other != site && latest > started)
    }

    /// Counts an overdue attempt as its site's failure, once.
    fn count(
        &mut self,
        cx: &mut Context,
        experience: &mut Experience,
        attempt: Attempt,
        site: SiteId,
    ) {
        if let Some(clock) = self.clocks.get_mut(&attempt).filter(|clock| !clock.has_counted) {
            clock.has_counted = true;
            experience.failed(cx.now, &mut self.records, site);
            experience.blame(cx, &self.records, site);
        }
    }

    /// When its site said that it runs.
    pub(super) fn started(&self, attempt: Attempt) -> Option<Time> {
        self.clocks.get(&attempt).map(|clock| clock.started)
    }

    pub(crate) fn is_overdue(&self, attempt: Attempt) -> bool {
        self.clocks.get(&attempt).is_some_and(|clock| clock.is_overdue)
    }
}

/// Starts the clock of an attempt that runs, unless it goes already.
pub(super) fn start_clock(cx: &mut Context, job: &mut OpenJob, id: AttemptId) {
    if job.begun.contains_key(&id.attempt.task) {
        let clock = Clock { started: cx.now, is_overdue: false, has_counted: false };
        job.stats.get_or_insert_default().clocks.entry(id.attempt).or_insert(clock);
        if let Some(lifetime) = lifetime(job, id.attempt.task) {
            cx.wake_within(Timer::Lifetime(id.job), lifetime);
        }
    }
}

/// Counts a success for its site, and against the others that failed the task. Returns how
/// long it took, with the way home of its output, and whether the site may now be given more.
pub(super) fn record_success(
    cx: &mut Context,
    experience: &mut Experience,
    job: &mut OpenJob,
    id: AttemptId,
    outcome: &Outcome,
) -> (Span, bool) {
    let (limit, task) = (job.action_of(id.attempt.task).needs.time, &job.begun[&id.attempt.task]);
    let (site, stats) = (task.open[&id.attempt.number].site, job.stats.get_or_insert_default());
    let clock = stats.clocks.get(&id.attempt).copied();
    if let Some(Clock { started, is_overdue: false, .. }) = clock {
        let latest = stats.prompt.entry(site).or_default();
        *latest = started.max(*latest);
    }
    let seen = clock.map(|clock| cx.now - clock.started);
    let took = outcome.usage.wall.max(seen.unwrap_or_default().into());
    let pace = job.paces.entry(task.step).or_default();
    let speed = pace.speed(took, limit);
    if let Some(lifetime) = pace.usual_lifetime() {
        cx.wake_within(Timer::Lifetime(id.job), lifetime / SCANS);
    }

    let matters = experience.succeeded(cx, &mut stats.records, site, speed);
    for &other in task.failures.iter().chain(&task.faults).filter(|&&other| other != site) {
        experience.blame(cx, &stats.records, other);
    }
    for (&number, open) in task.open.iter().filter(|(_, open)| open.site != site) {
        let outrun = Attempt { number, ..id.attempt };
        if stats.is_overdue(outrun) {
            stats.count(cx, experience, outrun, open.site);
        }
    }
    (took, matters)
}

/// Counts a failure within its job, unless it has counted as overdue.
pub(super) fn record_failure(
    now: Time,
    experience: &mut Experience,
    job: &mut OpenJob,
    id: AttemptId,
) {
    let site = job.begun[&id.attempt.task].open[&id.attempt.number].site;
    let stats = job.stats.get_or_insert_default();
    if stats.clocks.get(&id.attempt).is_none_or(|clock| !clock.has_counted) {
        experience.failed(now, &mut stats.records, site);
    }
}

/// Finds the attempts that have outlasted their lifetime, and queues a second copy where the
/// job asks for that. None is stopped. Says whether it found any.
pub(super) fn find_overdue(
    cx: &mut Context,
    experience: &mut Experience,
    job: &mut OpenJob,
) -> bool {
    let clocks = job.stats.iter().flat_map(|stats| &stats.clocks);
    let mut overdue = Vec::new();
    for (&attempt, clock) in clocks.filter(|(_, clock)| !clock.is_overdue) {
        match lifetime(job, attempt.task).map(|lifetime| (clock.started + lifetime, lifetime)) {
            Some((end, _)) if end <= cx.now => overdue.push(attempt),
            Some((end, lifetime)) => {
                cx.wake_by(Timer::Lifetime(job.status.id), end.max(cx.now + lifetime / SCANS))
            }
            None => {}
        }
    }
    for &attempt in &overdue {
        let site = job.begun[&attempt.task].open[&attempt.number].site;
        let stats = job.stats.get_or_insert_default();
        stats.clocks.entry(attempt).and_modify(|clock| clock.is_overdue = true);
        if stats.is_outpaced(attempt, site) {
            stats.count(cx, experience, attempt, site);
        }
        if wants_a_copy(cx, job, attempt.task) {
            job.change(attempt.task, |task| task.wants_copy = true);
        }
    }
    !overdue.is_empty()
}

/// How long a task may run before it is overdue. Where the job states a limit, its site
/// enforces that, and only speculation needs an earlier one.
fn lifetime(job: &OpenJob, task: TaskIndex) -> Option<Duration> {
    let action = job.action_of(task);
    let pace = job.paces.get(&job.begun[&task].step)?;
    pace.lifetime().filter(|_| action.speculate || action.needs.time.is_none())
}

fn wants_a_copy(cx: &Context, job: &OpenJob, task: TaskIndex) -> bool {
    let (action, state) = (job.action_of(task), &job.begun[&task]);
    let live = job.attempts_of(task).filter(|(_, open)| open.phase != Phase::Abandoned);
    action.speculate
        && live.count() < MAX_COPIES
        && capable_sites(cx.store, &action.needs).any(|it| !state.is_live_at(it.site()))
}
