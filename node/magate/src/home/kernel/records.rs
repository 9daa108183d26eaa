//! What a home keeps on disk about its jobs.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smartgrid_datastore::{Result, Store, table};
use smartgrid_proto::codec::Extensions;
use smartgrid_proto::message::{Agreement, JobEnd};
use smartgrid_proto::{
    Array, Attempt, Ending, Hash, Job, JobId, Outcome, Signed, SiteId, SiteName, Span, StepId,
    Sweep, TaskIndex, Values, record,
};

use super::checks::CHECK;
use super::status::{Status, Tally, TaskState};

/// How many rows are read at a time.
const PAGE: usize = 1024;

table! {
    /// The number of the newest job.
    pub(super) JobCount: () => u64, in JobCount;

    /// Each job as of its submission, its latest retry or its end.
    pub(super) Jobs: JobId => JobRow, in Jobs;

    /// What each job runs.
    pub(super) Descriptions: JobId => Job, in Descriptions;

    /// The jobs whose logs are replayed at a start.
    pub(super) OpenJobs: JobId => (), in OpenJobs;

    /// Each job's log, in runs of entries, by the position of the first.
    pub(super) Log: (JobId, u64) => Vec<LogEntry>, in Log;

    /// The latest result of each task. One that ended while it waited has no row.
    pub(super) Results: (JobId, TaskIndex) => TaskResult, in Results;

    /// Each job's batches, by the index of their last task.
    pub(super) Batches: (JobId, TaskIndex) => BatchRecord, in Batches;

    /// The sweeps whose values lay among received files, by the run that received them.
    pub(super) Listings: (JobId, Hash) => Listing, in Listings;

    /// What each of a job's outermost skeletons yielded, by its step.
    pub(super) Yields: (JobId, u64) => Vec<smartgrid_proto::FileEntry>, in Yields;

    /// The job that each idempotency key made.
    pub(super) Submissions: Hash => JobId, in Submissions;
}

/// Where the replay of a job's log begins.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct JobRow {
    pub(super) status: Status,
    /// Its idempotency key.
    pub(super) key: Option<Hash>,
    /// How many entries of the log that takes in.
    pub(super) logged: u64,
    /// The highest number of any attempt among those.
    pub(super) last_attempt: u32,
    /// Those of the jobs before it that are known to have succeeded. They may be pruned first.
    pub(super) succeeded: Vec<JobId>,
}

/// One fact or decision in a job's log. How its attempts stand is the replay of these.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) enum LogEntry {
    /// The grants that follow, to this site, use this agreement.
    Agreed { agreement: Signed<Agreement>, name: SiteName },
    /// These attempts at tasks of this step were handed to a site.
    Granted { site: SiteId, step: StepId, attempts: Vec<Attempt> },
    /// Its site says that it runs.
    Started(Attempt),
    /// Its site says that it never started.
    Returned(Attempt),
    /// Its site fell silent. The task is issued again, but this attempt's result still counts.
    Abandoned(Attempt),
    /// It ended badly, and the task is issued again.
    Setback { attempt: Attempt, ending: Ending },
    /// The task has its result, from this site if it got to one. `took` is the time of a success.
    Ended { task: TaskIndex, state: TaskState, site: Option<SiteId>, took: Option<Span> },
    /// The job was cancelled, and with it every task that no site holds, which gave this tally.
    Cancelled(Tally),
    /// A job that this one waits for has ended.
    Heard(JobId, JobEnd),
    /// How the job's check stands at a site; `None` if it is to be run again.
    Check(SiteId, Option<Check>),
    /// The task has taken over an earlier job's success.
    Reused(TaskIndex),
    /// The task has a new checkpoint, so the faults of its sites so far were not its doing.
    Progressed(TaskIndex),
}

/// How a job's check stands at a site.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Check {
    Running(Attempt),
    Passed,
    /// With how it ended, and its last line of standard error.
    Failed(String),
}

/// The tasks of one run of a step.
#[derive(Debug, Clone)]
pub(crate) struct BatchRecord {
    /// How often the job had been retried when the flow last came here.
    pub(super) pass: u32,
    pub(super) step: StepId,
    pub(super) path: String,
    /// The number and the values that its tasks inherit.
    pub(super) number: u64,
    pub(super) values: Values,
    pub(super) indices: Array,
    /// Where its sweep is, unless the job has it.
    pub(super) listing: Option<Hash>,
    /// If its tasks only stand for a run that did not take place: their state.
    pub(super) stub: Option<TaskState>,
    /// Why those of its tasks that ended without a result did so.
    pub(super) reason: Option<String>,
    /// Why no more of its tasks start.
    pub(super) halted: Option<String>,
    /// Whether all its tasks without a result have been skipped.
    pub(super) is_closed: bool,
    /// The positions that had ended when the job was cancelled, in order, if any were skipped.
    pub(super) ended_at_cancel: Vec<Range<u64>>,
    /// The fields of a later release.
    pub(super) unknown: Extensions,
}

record!(BatchRecord {
    fixed: [
        pass,
        step,
        path,
        number,
        values,
        indices,
        listing,
        stub,
        reason,
        halted,
        is_closed,
        ended_at_cancel,
    ],
});

/// The batch that holds a task, or else the next.
pub(super) fn batch_from(
    store: &Store,
    job: JobId,
    task: TaskIndex,
) -> Result<Option<BatchRecord>> {
    Ok(store.scan::<Batches>((job, task)..(job, CHECK), 1)?.pop().map(|(_, record)| record))
}

/// Visits a job's batches, each with the index of its last task.
pub(super) fn each_batch(
    store: &Store,
    job: JobId,
    mut visit: impl FnMut(TaskIndex, BatchRecord),
) -> Result<()> {
    let mut next = TaskIndex(0);
    loop {
        let page = store.scan::<Batches>((job, next)..=(job, TaskIndex(u64::MAX)), PAGE)?;
        let is_last = page.len() < PAGE;
        for ((_, last), record) in page {
            next = last.next();
            visit(last, record);
        }
        if is_last {
            return Ok(());
        }
    }
}

impl BatchRecord {
    /// Visits its stored results, each with its position, for as long as `visit` says to go on.
    pub(super) fn results(
        &self,
        store: &Store,
        job: JobId,
        mut visit: impl FnMut(u64, TaskResult) -> bool,
    ) -> Result<()> {
        let (mut next, last) = (self.first(), TaskIndex(self.indices.last()));
        loop {
            let page = store.scan::<Results>((job, next)..=(job, last), PAGE)?;
            let is_last = page.len() < PAGE;
            for ((_, task), result) in page {
                if self.position_of(task).is_some_and(|position| !visit(position, result)) {
                    return Ok(());
                }
                next = task.next();
            }
            if is_last {
                return Ok(());
            }
        }
    }

    pub(super) fn first(&self) -> TaskIndex {
        TaskIndex(self.indices.at(0))
    }

    pub(super) fn had_ended_at_cancel(&self, task: TaskIndex) -> bool {
        let (ended, position) = (&self.ended_at_cancel, self.indices.count_below(task.0));
        let next = ended.get(ended.partition_point(|range| range.end <= position));
        next.is_some_and(|range| range.contains(&position))
    }

    pub(super) fn position_of(&self, task: TaskIndex) -> Option<u64> {
        let position = self.indices.count_below(task.0);
        (position < self.indices.count() && self.indices.at(position) == task.0).then_some(position)
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Listing {
    pub(super) pass: u32,
    /// The sweep, or why there is none.
    pub(super) sweep: Result<Arc<Sweep>, String>,
}

#[derive(Debug, Clone)]
pub(super) struct TaskResult {
    pub(super) pass: u32,
    pub(super) state: TaskState,
    /// The attempts of all passes.
    pub(super) attempts: u32,
    pub(super) placed: Option<(Attempt, SiteId, SiteName)>,
    pub(super) outcome: Option<Arc<Outcome>>,
    /// Its task's reuse key, if it is a success.
    pub(super) key: Option<Hash>,
    pub(super) is_reused: bool,
    /// The fields of a later release.
    pub(super) unknown: Extensions,
}

record!(TaskResult { fixed: [pass, state, attempts, placed, outcome], optional: [key, is_reused] });

impl TaskResult {
    /// That of a task which has had no attempt.
    pub(super) fn new(pass: u32, state: TaskState) -> Self {
        let (attempts, placed, outcome, key, is_reused, unknown) = Default::default();
        Self { pass, state, attempts, placed, outcome, key, is_reused, unknown }
    }

    pub(super) fn site_name(&self) -> Option<&SiteName> {
        self.placed.as_ref().map(|(.., name)| name)
    }

    /// Whether it still holds in this pass. A retry sets all but successes aside.
    pub(super) fn counts_in(&self, pass: u32) -> bool {
        self.pass == pass || self.state == TaskState::Succeeded
    }
}
