//! Sums over all of a job's tasks, and searches among them.
//!
//! A task that has ended stays so until the job is retried, unless it is lost. So it is counted only
//! once: a later look at the job reads just the others. The first look reads all, a little at each
//! turn of the event loop.

mod scan;
mod timeline;

use std::collections::{BTreeMap, VecDeque};
use std::ops::{ControlFlow, Range};
use std::sync::Arc;
use std::time::SystemTime;

use rangemap::RangeSet;
use smartgrid_magate::{TaskReport, TaskSummary};
use smartgrid_proto::{Epoch, JobId, SiteName, StepId, TaskIndex, TaskState, Timestamp};
use tokio::sync::Mutex;

use self::scan::scan;
use self::timeline::Timeline;
use crate::Node;
use crate::http::access::Subject;
use crate::http::error::ApiError;

/// So many jobs' sums are kept.
const KEPT: usize = 16;
/// A group's tasks are in one stretch if they are so near each other.
const NEAR: u64 = 64;
/// A group with more stretches is dense enough to be searched from end to end.
const MAX_STRETCHES: usize = 1024;
const ALL: Range<u64> = 0..u64::MAX;

type Shared<T> = Arc<Mutex<T>>;

/// What some tasks have in common.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Kind {
    pub(crate) step: StepId,
    pub(crate) state: TaskState,
    pub(crate) site: Option<SiteName>,
}

impl Kind {
    fn of(task: &TaskSummary) -> Option<Self> {
        Some(Self { step: task.step, state: task.state?, site: task.site.clone() })
    }
}

/// The tasks of one kind.
#[derive(Clone, Default)]
struct Group {
    count: u64,
    /// Where they lie, among others.
    stretches: RangeSet<u64>,
}

impl Group {
    fn add(&mut self, TaskIndex(index): TaskIndex) {
        self.count += 1;
        self.stretches.insert(index..index.saturating_add(NEAR));
        if self.stretches.len() > MAX_STRETCHES
            && let Some((first, last)) = self.stretches.first().zip(self.stretches.last())
        {
            self.stretches.insert(first.start..last.end);
        }
    }
}

/// Some tasks in sum.
#[derive(Clone, Default)]
pub(crate) struct Census {
    groups: BTreeMap<Kind, Group>,
    pub(crate) timeline: Timeline,
}

impl Census {
    /// How many tasks there are of each kind.
    pub(crate) fn counts(&self) -> impl Iterator<Item = (&Kind, u64)> {
        self.groups.iter().map(|(kind, group)| (kind, group.count))
    }

    /// The indices among which all tasks of the wanted kinds lie.
    pub(crate) fn stretches(self, is_wanted: impl Fn(&Kind) -> bool) -> RangeSet<u64> {
        let wanted = self.groups.into_iter().filter(|(kind, _)| is_wanted(kind));
        wanted.flat_map(|(_, group)| group.stretches).collect()
    }

    fn add(&mut self, task: &TaskSummary, lifetime: &Range<Timestamp>) {
        if let Some(kind) = Kind::of(task) {
            self.groups.entry(kind).or_default().add(task.index);
            self.timeline.add(task, lifetime);
        }
    }
}

/// A job's tasks that are known to have ended in one pass, and under one home: the next may not
/// have heard of the last few.
#[derive(Default)]
struct Settled {
    era: (u32, Option<Epoch>),
    indices: RangeSet<u64>,
    census: Census,
}

/// The jobs that were looked at last, the latest first.
#[derive(Clone, Default)]
pub(crate) struct Censuses(Shared<VecDeque<(JobId, Shared<Settled>)>>);

impl Censuses {
    /// All of a job's tasks, as they stand.
    pub(crate) async fn take(&self, node: &Node, subject: &Subject) -> Result<Census, ApiError> {
        let job = &subject.status;
        let era = (job.pass, subject.custody.as_ref().map(|custody| custody.epoch));
        let mut settled = self.entry(job.id).await.lock_owned().await;
        if settled.era != era {
            *settled = Settled { era, ..Settled::default() };
        }
        let (unsettled, submitted) = (settled.indices.gaps(&ALL).collect(), job.submitted);
        let sums = (settled.census.clone(), settled);
        let (census, _) = scan(node, job, unsettled, sums, move |(census, settled), page| {
            let (mut from, lifetime) = (page.from, submitted..SystemTime::now().into());
            for task in page.tasks {
                census.add(task, &lifetime);
                if task.state.is_some_and(|state| state.has_ended() && state != TaskState::Lost) {
                    settled.census.add(task, &lifetime);
                    settled.indices.insert(from..task.index.next().0);
                }
                from = task.index.next().0;
            }
            Ok(ControlFlow::Continue(()))
        })
        .await?;
        Ok(census)
    }

    /// The first `limit` tasks of the wanted kinds with an index of at least `first`.
    pub(crate) async fn select(
        &self,
        node: &Node,
        subject: &Subject,
        (first, limit): (TaskIndex, usize),
        is_wanted: impl Fn(&Kind) -> bool + Send + 'static,
    ) -> Result<Vec<TaskReport>, ApiError> {
        let job = &subject.status;
        let mut stretches = self.take(node, subject).await?.stretches(&is_wanted);
        if first.0 > 0 {
            stretches.remove(0..first.0);
        }
        let id = job.id;
        scan(node, job, stretches.into_iter().collect(), Vec::new(), move |found, page| {
            let is_match = |&at: &usize| Kind::of(&page.tasks[at]).is_some_and(|it| is_wanted(&it));
            let matches = (0..page.tasks.len()).filter(is_match).take(limit - found.len());
            let matches = Vec::from_iter(matches);
            if let Some((&first, &last)) = matches.first().zip(matches.last()) {
                let (from, count) = (page.tasks[first].index, last - first + 1);
                let index = |&at: &usize| page.tasks[at].index;
                let reports = page.magate.tasks(page.store, id, from, count)?.into_iter();
                found.extend(
                    reports.filter(|it| matches.binary_search_by_key(&it.index, index).is_ok()),
                );
            }
            Ok(if found.len() < limit { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
        })
        .await
    }

    /// Whether a job has been looked at lately, so that another look is cheap.
    pub(crate) async fn knows(&self, job: JobId) -> bool {
        self.0.lock().await.iter().any(|(id, _)| *id == job)
    }

    async fn entry(&self, job: JobId) -> Shared<Settled> {
        let mut kept = self.0.lock().await;
        let known = kept.iter().position(|(id, _)| *id == job).and_then(|at| kept.remove(at));
        let settled = known.map(|(_, settled)| settled).unwrap_or_default();
        kept.push_front((job, Arc::clone(&settled)));
        kept.truncate(KEPT);
        settled
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_group_stays_small_and_still_covers_all_its_tasks() {
        let (mut group, indices) = (Group::default(), (0..5000).map(|it| it * 1000));
        indices.clone().for_each(|index| group.add(TaskIndex(index)));
        assert!(group.stretches.len() <= MAX_STRETCHES);
        assert!(indices.into_iter().all(|index| group.stretches.contains(&index)));
    }
}
