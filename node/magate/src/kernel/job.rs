//! The state of a job that has not ended: the replay of its log.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use smartgrid_proto::wire::v1::AgreementId;
use smartgrid_proto::{Attempt, Blob, Ending, Ranges, SiteId, SiteName, Step, TaskIndex, Time};

use super::records::{Entry, Status, TaskReport, TaskState};

/// An open job. Its size follows the tasks in flight, not the tasks that wait or have ended.
#[derive(Debug)]
pub(crate) struct OpenJob {
    pub(crate) status: Status,
    pub(crate) step: Arc<Step>,
    /// When it was accepted, or when this node started if that was later.
    pub(super) opened: Time,
    pub(super) inputs: BTreeSet<Blob>,
    pub(super) log_length: u64,
    /// The tasks that need a grant, and how many they are.
    pub(super) queued: Ranges,
    pub(super) queued_count: u64,
    /// The tasks that have had a grant and have not ended.
    pub(crate) begun: BTreeMap<TaskIndex, Task>,
    /// The latest agreement with each site that has had a grant.
    pub(super) sites: BTreeMap<SiteId, (AgreementId, SiteName)>,
}

#[derive(Debug, Default)]
pub(crate) struct Task {
    pub(super) grants: u32,
    returned: u32,
    /// How often it failed by its own fault.
    pub(super) failures: u32,
    /// The site of each attempt that failed by its site's fault.
    pub(super) faults: Vec<SiteId>,
    /// How its latest bad attempt ended, and where.
    pub(crate) setback: Option<(SiteId, Ending)>,
    /// The attempts whose result would count, by number.
    pub(crate) open: BTreeMap<u32, OpenAttempt>,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct OpenAttempt {
    pub(crate) site: SiteId,
    pub(crate) phase: Phase,
}

/// In rising order of promise.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Phase {
    Abandoned,
    Granted,
    Started,
}

impl Task {
    /// The attempt that is furthest along.
    fn leading(&self) -> Option<(u32, OpenAttempt)> {
        let live = self.open.iter().filter(|(_, attempt)| attempt.phase != Phase::Abandoned);
        live.max_by_key(|(_, attempt)| attempt.phase).map(|(&number, &attempt)| (number, attempt))
    }

    fn is_running(&self) -> bool {
        self.leading().is_some_and(|(_, attempt)| attempt.phase == Phase::Started)
    }
}

impl OpenJob {
    pub(super) fn new(status: Status, step: Arc<Step>, opened: Time) -> Self {
        Self {
            opened,
            inputs: step.blobs().collect(),
            log_length: 0,
            queued: step.tasks(),
            queued_count: status.tally.total,
            begun: BTreeMap::new(),
            sites: BTreeMap::new(),
            status,
            step,
        }
    }

    pub(crate) fn attempt(&self, attempt: Attempt) -> Option<OpenAttempt> {
        self.begun.get(&attempt.task)?.open.get(&attempt.number).copied()
    }

    pub(crate) fn attempts(&self) -> impl Iterator<Item = (Attempt, OpenAttempt)> + '_ {
        self.begun.keys().flat_map(|&task| self.attempts_of(task))
    }

    pub(super) fn attempts_of(
        &self,
        task: TaskIndex,
    ) -> impl Iterator<Item = (Attempt, OpenAttempt)> + '_ {
        let open = self.begun.get(&task).into_iter().flat_map(|state| &state.open);
        open.map(move |(&number, &open)| (Attempt { task, number }, open))
    }

    pub(crate) fn site_name(&self, site: SiteId) -> &SiteName {
        &self.sites.get(&site).expect("an agreement is logged before its grants").1
    }

    /// How a task that has had a grant stands, unless it has ended.
    pub(super) fn report(&self, index: TaskIndex) -> Option<TaskReport> {
        let task = self.begun.get(&index)?;
        let placed = |(number, OpenAttempt { site, .. })| {
            (Attempt { task: index, number }, site, self.site_name(site).clone())
        };
        Some(TaskReport {
            index,
            state: if task.is_running() { TaskState::Running } else { TaskState::Waiting },
            attempts: task.grants - task.returned,
            placed: task.leading().map(placed),
            outcome: None,
        })
    }

    pub(super) fn apply(&mut self, entry: &Entry) {
        self.log_length += 1;
        match entry {
            Entry::Submitted(_) => {}
            Entry::Agreed { agreement, name } => {
                self.sites.insert(agreement.site, (agreement.id, name.clone()));
            }
            Entry::Granted { site, attempts } => {
                for &Attempt { task, number } in attempts {
                    self.change(task, |task| {
                        task.grants = number;
                        task.open
                            .insert(number, OpenAttempt { site: *site, phase: Phase::Granted });
                    });
                }
            }
            Entry::Started(attempt) => self.set_phase(*attempt, Phase::Started),
            Entry::Abandoned(attempt) => self.set_phase(*attempt, Phase::Abandoned),
            Entry::Returned(attempt) => self.change(attempt.task, |task| {
                task.open.remove(&attempt.number);
                task.returned += 1;
            }),
            Entry::Setback { attempt, ending } => self.change(attempt.task, |task| {
                let Some(OpenAttempt { site, .. }) = task.open.remove(&attempt.number) else {
                    return;
                };
                match ending.fault() {
                    Some(_) => task.faults.push(site),
                    None => task.failures += 1,
                }
                task.setback = Some((site, ending.clone()));
            }),
            Entry::Ended { task, state } => self.end(*task, *state),
            Entry::Cancelled => {
                self.status.cancelled = true;
                self.status.tally.cancelled += std::mem::take(&mut self.queued_count);
                let queued = std::mem::take(&mut self.queued);
                self.begun.retain(|&index, _| !queued.contains(index));
            }
        }
    }

    fn set_phase(&mut self, attempt: Attempt, phase: Phase) {
        self.change(attempt.task, |task| {
            task.open.entry(attempt.number).and_modify(|open| open.phase = phase);
        });
    }

    /// Changes a task, and keeps this true: it is queued exactly when it has no live attempt.
    fn change(&mut self, index: TaskIndex, change: impl FnOnce(&mut Task)) {
        let task = self.begun.entry(index).or_default();
        self.status.tally.running -= u64::from(task.is_running());
        change(task);
        self.status.tally.running += u64::from(task.is_running());
        if task.leading().is_some() {
            self.queued_count -= u64::from(self.queued.remove(index));
        } else {
            self.queued_count += u64::from(self.queued.insert(index));
        }
    }

    fn end(&mut self, index: TaskIndex, state: TaskState) {
        let tally = &mut self.status.tally;
        let task = self.begun.remove(&index).expect("a task ends once, and after a grant");
        tally.running -= u64::from(task.is_running());
        self.queued_count -= u64::from(self.queued.remove(index));
        match state {
            TaskState::Succeeded => tally.succeeded += 1,
            TaskState::Failed => tally.failed += 1,
            TaskState::Cancelled => tally.cancelled += 1,
            TaskState::Lost => tally.lost += 1,
            TaskState::Waiting | TaskState::Running => unreachable!("a task ends in a final state"),
        }
    }
}
