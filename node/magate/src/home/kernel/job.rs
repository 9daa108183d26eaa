//! How the attempts of a job that has not ended stand: the replay of its log.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use smartgrid_datastore::{Mark, Store};
use smartgrid_proto::message::{AgreementId, JobEnd};
use smartgrid_proto::{
    Action, Attempt, Checkpoint, Ending, Eviction, Hash, JobId, Needs, Plan, SiteId, SiteName,
    Span, Step, StepId, TaskIndex, Time,
};

use super::QueueKey;
use super::flow::{Flow, TaskPlace};
use super::pace::Pace;
use super::quota::QuotaUse;
use super::records::{Check, JobRow, Log, LogEntry, TaskResult};
use super::statistics::JobStatistics;
use super::status::{Status, TaskState};
use crate::Settings;
use crate::external::selection::Method;

/// The most entries of a log that share a row. A row costs the store far more than its bytes do.
const ENTRIES_A_ROW: usize = 32;

/// An open job. Its size follows the tasks in flight, not the tasks that wait or have ended.
#[derive(Debug)]
pub struct OpenJob {
    pub(crate) status: Status,
    pub(crate) plan: Arc<Plan>,
    pub(super) quota_use: QuotaUse,
    /// `None` after a restart if the job is cancelled, and if its records cannot be read.
    pub(crate) flow: Option<Box<Flow>>,
    /// Whether it waits for its keepers.
    pub(super) is_paused: bool,
    /// When it was accepted, or when this node started if that was later.
    pub(super) opened: Time,
    key: Option<Hash>,
    pub(super) log_length: u64,
    /// The last row of its log, and the point after its latest write.
    tail: (Vec<LogEntry>, Mark),
    /// The highest number of any attempt before the latest retry, and of any at all.
    pub(super) earlier_attempts: u32,
    pub(super) last_attempt: u32,
    /// How many of its tasks each of the kernel's queues counts.
    pub(super) queued: Box<[(Needs, u64)]>,
    /// The tasks that have had a grant and have not ended.
    pub(crate) begun: BTreeMap<TaskIndex, Task>,
    /// Those that pause before their next attempt, and until when.
    pub(crate) backoffs: BTreeSet<(Time, TaskIndex)>,
    /// The latest agreement with each site that has had a grant.
    pub(super) sites: BTreeMap<SiteId, (AgreementId, SiteName)>,
    pub(crate) checks: BTreeMap<SiteId, Check>,
    /// How often each site has failed to run the check to its end.
    pub(super) unfinished_checks: BTreeMap<SiteId, u32>,
    /// What became of the jobs that it waits for.
    pub(super) fates: BTreeMap<JobId, JobEnd>,
    pub(super) paces: BTreeMap<StepId, Pace>,
    /// Most open jobs only wait, and have none.
    pub(crate) stats: Option<Box<JobStatistics>>,
}

#[derive(Debug, Default)]
pub(crate) struct Task {
    pub(super) step: StepId,
    /// The number of its latest attempt.
    pub(super) latest: u32,
    /// Its attempts, but for those that were handed back unstarted.
    pub(super) attempts: u32,
    /// How many were, or were evicted.
    pub(super) hand_backs: u32,
    /// The site of each attempt that failed by itself.
    pub(super) failures: Vec<SiteId>,
    /// The site of each attempt that failed by its site's fault.
    pub(super) faults: Vec<SiteId>,
    /// How long each attempt had run that may have been killed by its machine's owner.
    pub(super) kills: Vec<Span>,
    /// The site of the last of those, and until when the task stays away from it.
    pub(super) avoids: Option<(SiteId, Time)>,
    /// Its latest checkpoint since this node started, with the number of the attempt.
    pub(super) last_seen: Option<(u32, Arc<Checkpoint>)>,
    /// How its latest bad attempt ended, and where.
    pub(crate) setback: Option<(SiteId, Ending)>,
    /// The attempts whose result would count, by number.
    pub(crate) open: BTreeMap<u32, OpenAttempt>,
    pub(crate) is_backing_off: bool,
    /// Whether it is overdue, and waits for another attempt beside those that run.
    pub(crate) wants_copy: bool,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct OpenAttempt {
    pub(crate) site: SiteId,
    pub(crate) phase: Phase,
}

/// In rising order of progress.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Phase {
    Abandoned,
    Granted,
    Started,
}

impl Task {
    /// The attempt that is furthest along.
    pub(super) fn leading(&self) -> Option<(u32, OpenAttempt)> {
        let live = self.open.iter().filter(|(_, attempt)| attempt.phase != Phase::Abandoned);
        live.max_by_key(|(_, attempt)| attempt.phase).map(|(&number, &attempt)| (number, attempt))
    }

    pub(super) fn is_running(&self) -> bool {
        self.leading().is_some_and(|(_, attempt)| attempt.phase == Phase::Started)
    }

    pub(super) fn is_live_at(&self, site: SiteId) -> bool {
        self.open.values().any(|open| open.site == site && open.phase != Phase::Abandoned)
    }

    pub(super) fn place(&self) -> TaskPlace {
        match self.open.values().filter(|open| open.phase != Phase::Abandoned).count() as u64 {
            0 if self.is_backing_off => TaskPlace::BackingOff,
            0 => TaskPlace::Queued,
            attempts => {
                TaskPlace::Live { attempts, wants_copy: self.wants_copy && !self.is_backing_off }
            }
        }
    }
}

impl OpenJob {
    pub(super) fn new(row: JobRow, plan: Arc<Plan>, opened: Time) -> Self {
        Self {
            quota_use: QuotaUse::of_job(&plan, &row.status),
            status: row.status,
            plan,
            flow: None,
            is_paused: false,
            opened,
            key: row.key,
            log_length: row.logged,
            tail: Default::default(),
            earlier_attempts: row.last_attempt,
            last_attempt: row.last_attempt,
            queued: Box::default(),
            begun: BTreeMap::new(),
            backoffs: BTreeSet::new(),
            sites: BTreeMap::new(),
            checks: BTreeMap::new(),
            unfinished_checks: BTreeMap::new(),
            paces: BTreeMap::new(),
            stats: None,
            fates: row.succeeded.into_iter().map(|job| (job, JobEnd::Succeeded)).collect(),
        }
    }

    /// The job as it can be taken up again, provided that no task has begun.
    pub(super) fn row(&self) -> JobRow {
        let succeeded = self.fates.iter().filter(|(_, end)| **end == JobEnd::Succeeded);
        JobRow {
            status: self.status.clone(),
            key: self.key,
            logged: self.log_length,
            last_attempt: self.last_attempt,
            succeeded: succeeded.map(|(&job, _)| job).collect(),
        }
    }

    pub(crate) fn attempt(&self, attempt: Attempt) -> Option<OpenAttempt> {
        let of_a_task = self.begun.get(&attempt.task).and_then(|it| it.open.get(&attempt.number));
        let of_a_check = || self.running_checks().find(|&(check, _)| check == attempt);
        of_a_task.copied().or_else(|| of_a_check().map(|(_, open)| open))
    }

    /// The attempts whose result would count, those of its check included.
    pub(crate) fn attempts(&self) -> impl Iterator<Item = (Attempt, OpenAttempt)> + '_ {
        self.begun.keys().flat_map(|&task| self.attempts_of(task)).chain(self.running_checks())
    }

    pub(super) fn attempts_of(
        &self,
        task: TaskIndex,
    ) -> impl Iterator<Item = (Attempt, OpenAttempt)> + '_ {
        let open = self.begun.get(&task).into_iter().flat_map(|state| &state.open);
        open.map(move |(&number, &open)| (Attempt { task, number }, open))
    }

    /// Whether another attempt of the same task is under way.
    pub(super) fn has_rival(&self, attempt: Attempt) -> bool {
        let mut attempts = self.attempts_of(attempt.task);
        attempts.any(|(other, open)| other != attempt && open.phase != Phase::Abandoned)
    }

    pub(super) fn running_checks(&self) -> impl Iterator<Item = (Attempt, OpenAttempt)> + '_ {
        self.checks.iter().filter_map(|(&site, check)| match *check {
            Check::Running(attempt) => Some((attempt, OpenAttempt { site, phase: Phase::Started })),
            Check::Passed | Check::Failed(_) => None,
        })
    }

    /// The action of a task that has begun, with its placeholders.
    pub(super) fn action_of(&self, task: TaskIndex) -> &Action {
        self.plan.step(self.begun[&task].step).action().expect("only commands are granted")
    }

    /// Whether it has a task that may run only once.
    pub(super) fn is_at_most_once(&self) -> bool {
        self.plan.job().steps.iter().filter_map(Step::action).any(|it| it.at_most_once)
    }

    /// Whether nothing has become of any of its tasks, so that its rows say all about it.
    pub(super) fn is_untouched(&self) -> bool {
        self.sites.is_empty()
            && self.status.tally.ended() == 0
            && !self.status.cancelled
            && self.status.resumes.is_none()
            && self.flow.as_ref().is_some_and(|flow| !flow.is_reading())
    }

    pub(crate) fn site_name(&self, site: SiteId) -> &SiteName {
        &self.sites.get(&site).expect("an agreement is logged before its grants").1
    }

    /// The jobs that it still waits for.
    pub(crate) fn awaited(&self) -> impl Iterator<Item = JobId> + '_ {
        self.plan.job().after.iter().copied().filter(|job| !self.fates.contains_key(job))
    }

    /// Once it is known: that the job may start, or why it is skipped.
    pub(super) fn may_start(&self) -> Option<Result<(), String>> {
        let why = |(job, end): (&JobId, &JobEnd)| match end {
            JobEnd::Succeeded => None,
            JobEnd::Failed => Some(format!("job {job} failed")),
            JobEnd::Cancelled => Some(format!("job {job} was cancelled")),
            JobEnd::Unknown => Some(format!("there is no job {job}")),
        };
        let refusal = self.fates.iter().find_map(why).map(Err);
        refusal.or_else(|| self.awaited().next().is_none().then_some(Ok(())))
    }

    /// Adds an entry to its log, in the last row if that has not left for the disk yet.
    pub(super) fn write(&mut self, store: &mut Store, entry: LogEntry) {
        let (row, written) = &mut self.tail;
        if !store.is_gathering(*written) || row.len() == ENTRIES_A_ROW {
            row.clear();
        }
        let first = self.log_length - row.len() as u64;
        row.push(entry);
        store.put::<Log>(&(self.status.id, first), row);
        *written = store.mark();
    }

    pub(super) fn apply(&mut self, entry: &LogEntry) {
        self.log_length += 1;
        match entry {
            LogEntry::Agreed { agreement, name } => {
                self.sites.insert(agreement.site, (agreement.id, name.clone()));
            }
            &LogEntry::Granted { site, step, ref attempts } => {
                for &Attempt { task, number } in attempts {
                    self.last_attempt = self.last_attempt.max(number);
                    self.change(task, |task| {
                        (task.step, task.latest, task.attempts) = (step, number, task.attempts + 1);
                        task.wants_copy = false;
                        task.open.insert(number, OpenAttempt { site, phase: Phase::Granted });
                    });
                }
            }
            LogEntry::Started(attempt) => self.set_phase(*attempt, Phase::Started),
            LogEntry::Abandoned(attempt) => self.set_phase(*attempt, Phase::Abandoned),
            &LogEntry::Returned(attempt) => {
                let speculates = self.action_of(attempt.task).speculate;
                self.close(attempt, |task, _| {
                    (task.attempts, task.hand_backs) = (task.attempts - 1, task.hand_backs + 1);
                    task.wants_copy = speculates && task.is_running();
                });
            }
            LogEntry::Setback { attempt, ending } => self.close(*attempt, |task, site| {
                match ending {
                    Ending::Evicted(Eviction::Killed { after, .. }) => task.kills.push(*after),
                    Ending::Evicted(_) => task.hand_backs += 1,
                    _ if ending.fault().is_some() => task.faults.push(site),
                    _ => task.failures.push(site),
                }
                task.setback = Some((site, ending.clone()));
            }),
            &LogEntry::Ended { task, state, site, took } => self.end(task, state, site, took),
            &LogEntry::Progressed(task) => self.change(task, |task| task.faults.clear()),
            LogEntry::Reused(_) => {
                self.status.tally.succeeded += 1;
                self.status.reused += 1;
            }
            LogEntry::Cancelled(tally) => {
                (self.status.cancelled, self.status.tally) = (true, *tally);
                self.begun.retain(|_, task| task.leading().is_some());
            }
            &LogEntry::Heard(job, end) => drop(self.fates.insert(job, end)),
            LogEntry::Check(site, None) => {
                self.checks.remove(site);
                *self.unfinished_checks.entry(*site).or_default() += 1;
            }
            LogEntry::Check(site, Some(check)) => {
                if let Check::Running(attempt) = check {
                    self.last_attempt = self.last_attempt.max(attempt.number);
                }
                self.checks.insert(*site, check.clone());
            }
        }
    }

    /// Takes an attempt from its task, and then changes that.
    fn close(&mut self, attempt: Attempt, change: impl FnOnce(&mut Task, SiteId)) {
        let Some(OpenAttempt { site, .. }) = self.attempt(attempt) else { return };
        self.stats.iter_mut().for_each(|stats| stats.close(attempt, site));
        self.change(attempt.task, |task| {
            task.open.remove(&attempt.number);
            change(task, site);
        });
    }

    fn set_phase(&mut self, attempt: Attempt, phase: Phase) {
        self.change(attempt.task, |task| {
            task.open.entry(attempt.number).and_modify(|open| open.phase = phase);
        });
    }

    /// Changes a task, and lets the tally and the flow follow.
    pub(super) fn change(&mut self, index: TaskIndex, change: impl FnOnce(&mut Task)) {
        let task = self.begun.entry(index).or_default();
        self.status.tally.running -= u64::from(task.is_running());
        change(task);
        self.status.tally.running += u64::from(task.is_running());
        if let Some(flow) = &mut self.flow {
            flow.place(index, task.place());
        }
    }

    fn end(
        &mut self,
        index: TaskIndex,
        state: TaskState,
        site: Option<SiteId>,
        took: Option<Span>,
    ) {
        if let Some(task) = self.begun.remove(&index) {
            self.status.tally.running -= u64::from(task.is_running());
            took.into_iter().for_each(|took| self.paces.entry(task.step).or_default().note(took));
            for (number, open) in task.open {
                let attempt = Attempt { task: index, number };
                self.stats.iter_mut().for_each(|stats| stats.close(attempt, open.site));
            }
        }
        self.status.tally.add(state, 1);
        if let Some(site) = site.filter(|_| state != TaskState::Cancelled) {
            let tally = self.status.sites.entry(self.site_name(site).clone()).or_default();
            match state {
                TaskState::Succeeded => tally.succeeded += 1,
                _ => tally.failed += 1,
            }
        }
    }

    pub(super) fn current_status(&self) -> Status {
        let mut status = self.status.clone();
        let running = self.begun.values().filter(|task| task.is_running());
        for (_, open) in running.flat_map(Task::leading) {
            status.sites.entry(self.site_name(open.site).clone()).or_default().running += 1;
        }
        status
    }

    /// How a task that has had a grant stands, unless it has ended.
    pub(super) fn progress(&self, index: TaskIndex) -> Option<TaskResult> {
        let task = self.begun.get(&index)?;
        let placed = task.leading().map(|(number, open)| {
            (Attempt { task: index, number }, open.site, self.site_name(open.site).clone())
        });
        let state = if task.is_running() { TaskState::Running } else { TaskState::Waiting };
        Some(TaskResult {
            attempts: task.attempts,
            placed,
            ..TaskResult::new(self.status.pass, state)
        })
    }

    pub(crate) fn queue_for(&self, needs: &Needs) -> QueueKey {
        let checked = self.plan.job().site_check.as_ref().map(|_| self.status.id);
        QueueKey { needs: needs.clone(), user: self.status.account(), checked }
    }

    /// The queues in which it has tasks.
    pub(crate) fn queues(&self) -> impl Iterator<Item = QueueKey> + '_ {
        self.queued.iter().map(|(needs, _)| self.queue_for(needs))
    }

    pub(crate) fn method(&self, home: &Settings) -> Method {
        home.policy.selection.method.amended(self.plan.job().selection)
    }

    pub(super) fn site_check(&self) -> Option<&Step> {
        Some(self.plan.step(self.plan.id(self.plan.job().site_check.as_ref()?)))
    }
}
