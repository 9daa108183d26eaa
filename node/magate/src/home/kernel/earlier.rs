//! The attempts that gave their tasks no result. Their endings and logs are kept with the job.

use std::ops::RangeInclusive;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smartgrid_datastore::{Result, Store, table};
use smartgrid_proto::{
    Attached, Attempt, AttemptId, Checkpoint, Content, JobId, Outcome, SiteName, TaskIndex, Usage,
};

use super::records::{Results, TaskResult};
use super::{Catalog, OpenJob, retention};

table! {
    pub(super) EarlierAttempts: AttemptId => EarlierAttempt, in EarlierAttempts;
}

/// An attempt after which its task was issued again.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct EarlierAttempt {
    /// Where it ran.
    pub site: SiteName,
    /// How it ended, and its logs.
    pub outcome: Arc<Outcome>,
}

pub(super) fn of_tasks(job: JobId, tasks: RangeInclusive<TaskIndex>) -> RangeInclusive<AttemptId> {
    let id = |task: &TaskIndex, number| AttemptId { job, attempt: Attempt { task: *task, number } };
    id(tasks.start(), 0)..=id(tasks.end(), u32::MAX)
}

/// Keeps an open attempt's outcome. If its site has lost the logs, those of its last checkpoint
/// take their place.
pub(super) fn keep(store: &mut Store, job: &OpenJob, id: AttemptId, outcome: &Outcome) {
    let task = &job.begun[&id.attempt.task];
    let last_seen = task.last_seen.as_ref().filter(|(number, _)| *number == id.attempt.number);
    let stored = || Some(Outcome::clone(&store.get::<EarlierAttempts>(&id).ok()??.outcome));
    let known = match outcome.usage.started {
        None => last_seen.map(|(_, it)| with_logs(outcome, it)).or_else(stored),
        Some(_) => None,
    };
    let kept = known.unwrap_or_else(|| outcome.clone());
    let kept = Outcome { ending: outcome.ending.clone(), outputs: Vec::new(), ..kept };
    let site = job.site_name(task.open[&id.attempt.number].site).clone();
    let outcome = retention::keep_files(store, id.job, kept.into());
    store.put::<EarlierAttempts>(&id, &EarlierAttempt { site, outcome });
}

fn with_logs(outcome: &Outcome, checkpoint: &Checkpoint) -> Outcome {
    let mut attached = Attached::default();
    let [stdout, stderr] = checkpoint.logs.clone().map(|log| match log.into_vec() {
        log if log.len() <= Content::MAX_INLINE => Content::Inline(log),
        log => Content::Stored(attached.add(log)),
    });
    let usage = Usage { wall: checkpoint.ran, ..outcome.usage };
    Outcome { stdout, stderr, attached, usage, ..outcome.clone() }
}

/// A result that a retry has set aside, as an earlier attempt.
fn set_aside(job: JobId, result: TaskResult) -> Option<(AttemptId, EarlierAttempt)> {
    let ((attempt, _, site), outcome) = result.placed.zip(result.outcome)?;
    let outcome = Outcome { outputs: Vec::new(), ..Outcome::clone(&outcome) }.into();
    Some((AttemptId { job, attempt }, EarlierAttempt { site, outcome }))
}

/// Keeps such a result, which another is about to replace.
pub(super) fn keep_result(store: &mut Store, job: JobId, result: TaskResult) {
    if let Some((id, earlier)) = set_aside(job, result) {
        store.put::<EarlierAttempts>(&id, &earlier);
    }
}

impl Catalog {
    /// The last `limit` attempts of a task other than its `current` one, oldest first.
    pub fn earlier_attempts(
        store: &Store,
        (job, task): (JobId, TaskIndex),
        current: Option<Attempt>,
        limit: usize,
    ) -> Result<Vec<(Attempt, EarlierAttempt)>> {
        let rows = store.scan_back::<EarlierAttempts>(of_tasks(job, task..=task), limit + 1)?;
        let result = store.get::<Results>(&(job, task))?.and_then(|it| set_aside(job, it));
        let mut all = std::collections::BTreeMap::from_iter(rows.into_iter().chain(result));
        all.retain(|id, _| Some(id.attempt) != current);
        let older = all.len().saturating_sub(limit);
        Ok(all.into_iter().skip(older).map(|(id, it)| (id.attempt, it)).collect())
    }
}
