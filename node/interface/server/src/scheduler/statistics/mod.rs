//! Statistics of all of a job's tasks, and searches among them.
//!
//! A task that has ended stays so until the job is retried, unless it is lost. So it is counted
//! only once, and a later request reads just the other tasks. The first request reads them all, a
//! few in each call on the event loop.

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

use self::timeline::Timeline;
use crate::http::RequestedJob;
use crate::{Result, Scheduler};

/// How many jobs' statistics are cached.
const CACHED_JOBS: usize = 16;
/// Two tasks of a group share a range if their indices are at most this far apart.
const MAX_GAP: u64 = 64;
/// A group with more ranges is dense enough to be searched from end to end.
const MAX_RANGES: usize = 1024;
const ALL: Range<u64> = 0..u64::MAX;

/// What some tasks have in common.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct GroupKey {
    pub(crate) step: StepId,
    pub(crate) state: TaskState,
    pub(crate) site: Option<SiteName>,
}

impl GroupKey {
    fn of(task: &TaskSummary) -> Option<Self> {
        Some(Self { step: task.step, state: task.state?, site: task.site.clone() })
    }
}

/// The tasks with one [`GroupKey`].
#[derive(Clone, Default)]
struct TaskGroup {
    count: u64,
    /// Ranges of indices that include them all, and may include others.
    ranges: RangeSet<u64>,
}

impl TaskGroup {
    fn add(&mut self, TaskIndex(index): TaskIndex) {
        self.count += 1;
        self.ranges.insert(index..index.saturating_add(MAX_GAP));
        if self.ranges.len() > MAX_RANGES
            && let Some((first, last)) = self.ranges.first().zip(self.ranges.last())
        {
            self.ranges.insert(first.start..last.end);
        }
    }
}

/// Tasks counted by step, state and site, and when they ran.
#[derive(Clone, Default)]
pub(crate) struct TaskStatistics {
    groups: BTreeMap<GroupKey, TaskGroup>,
    pub(crate) timeline: Timeline,
}

impl TaskStatistics {
    /// How many tasks each group has.
    pub(crate) fn counts(&self) -> impl Iterator<Item = (&GroupKey, u64)> {
        self.groups.iter().map(|(key, group)| (key, group.count))
    }

    /// The indices among which all tasks of the wanted groups lie.
    pub(crate) fn ranges(self, is_wanted: impl Fn(&GroupKey) -> bool) -> RangeSet<u64> {
        let wanted = self.groups.into_iter().filter(|(key, _)| is_wanted(key));
        wanted.flat_map(|(_, group)| group.ranges).collect()
    }

    fn add(&mut self, task: &TaskSummary, lifetime: &Range<Timestamp>) {
        if let Some(key) = GroupKey::of(task) {
            self.groups.entry(key).or_default().add(task.index);
            self.timeline.add(task, lifetime);
        }
    }
}

/// A job's tasks that are known to have ended. They are forgotten at a retry, and when the job gets
/// a new home, which may not have heard of the last few.
#[derive(Default)]
pub(super) struct EndedTasks {
    generation: (u32, Option<Epoch>),
    indices: RangeSet<u64>,
    statistics: TaskStatistics,
}

/// The jobs that were looked at last, the latest first.
pub(super) type StatisticsCache = Mutex<VecDeque<(JobId, Arc<Mutex<EndedTasks>>)>>;

impl Scheduler {
    /// All of a job's tasks, as they stand.
    pub(crate) async fn task_statistics(&self, requested: &RequestedJob) -> Result<TaskStatistics> {
        let job = &requested.status;
        let generation = (job.pass, requested.custody.as_ref().map(|custody| custody.epoch));
        let mut ended = self.cache_entry(job.id).await.lock_owned().await;
        if ended.generation != generation {
            *ended = EndedTasks { generation, ..EndedTasks::default() };
        }
        let (unended, submitted) = (ended.indices.gaps(&ALL).collect(), job.submitted);
        let sums = (ended.statistics.clone(), ended);
        let (statistics, _) = self
            .scan_tasks(job, unended, sums, move |(statistics, ended), page| {
                let (mut from, lifetime) = (page.from, submitted..SystemTime::now().into());
                for task in page.tasks {
                    statistics.add(task, &lifetime);
                    if task.state.is_some_and(|state| state.has_ended() && state != TaskState::Lost)
                    {
                        ended.statistics.add(task, &lifetime);
                        ended.indices.insert(from..task.index.next().0);
                    }
                    from = task.index.next().0;
                }
                Ok(ControlFlow::Continue(()))
            })
            .await?;
        Ok(statistics)
    }

    /// The first `limit` tasks of the wanted groups with an index of at least `first`.
    pub(crate) async fn select_tasks(
        &self,
        requested: &RequestedJob,
        (first, limit): (TaskIndex, usize),
        is_wanted: impl Fn(&GroupKey) -> bool + Send + 'static,
    ) -> Result<Vec<TaskReport>> {
        let job = &requested.status;
        let mut ranges = self.task_statistics(requested).await?.ranges(&is_wanted);
        if first.0 > 0 {
            ranges.remove(0..first.0);
        }
        self.scan_tasks(job, ranges.into_iter().collect(), Vec::new(), move |found, page| {
            let is_match =
                |&at: &usize| GroupKey::of(&page.tasks[at]).is_some_and(|it| is_wanted(&it));
            let matches = (0..page.tasks.len()).filter(is_match).take(limit - found.len());
            let matches = Vec::from_iter(matches);
            if let Some((&first, &last)) = matches.first().zip(matches.last()) {
                let (from, count) = (page.tasks[first].index, last - first + 1);
                let index = |&at: &usize| page.tasks[at].index;
                let reports = page.reports(from, count)?.into_iter();
                found.extend(
                    reports.filter(|it| matches.binary_search_by_key(&it.index, index).is_ok()),
                );
            }
            Ok(if found.len() < limit { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
        })
        .await
    }

    /// Whether a job has been looked at lately, so that another look is cheap.
    pub(crate) async fn has_statistics(&self, job: JobId) -> bool {
        self.statistics.lock().await.iter().any(|(id, _)| *id == job)
    }

    async fn cache_entry(&self, job: JobId) -> Arc<Mutex<EndedTasks>> {
        let mut kept = self.statistics.lock().await;
        let known = kept.iter().position(|(id, _)| *id == job).and_then(|at| kept.remove(at));
        let ended = known.map(|(_, ended)| ended).unwrap_or_default();
        kept.push_front((job, Arc::clone(&ended)));
        kept.truncate(CACHED_JOBS);
        ended
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_group_stays_small_and_still_covers_all_its_tasks() {
        let (mut group, indices) = (TaskGroup::default(), (0..5000).map(|it| it * 1000));
        indices.clone().for_each(|index| group.add(TaskIndex(index)));
        assert!(group.ranges.len() <= MAX_RANGES);
        assert!(indices.into_iter().all(|index| group.ranges.contains(&index)));
    }
}
