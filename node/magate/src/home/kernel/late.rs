//! The results of at-most-once tasks that come home after their task was given up as lost.
//!
//! Nothing can compute them again, so they are always stored. But the job's flow has gone on as if
//! the task had failed. So the task stays `lost` until that can no longer matter: at the job's end
//! if no step depends on it, and otherwise at a retry.

use std::sync::Arc;

use smartgrid_datastore::{Result, Store};
use smartgrid_proto::{AttemptId, Outcome, Plan, TaskIndex};
use tracing::info;

use super::records::{self, BatchRecord, Jobs, Results, TaskResult, batch_from};
use super::{Catalog, JobState, Status, TaskState, retention};

/// Stores the outcome of a lost task, whose files are here.
pub(super) fn store(
    jobs: &mut Catalog,
    store: &mut Store,
    AttemptId { job, attempt }: AttemptId,
    outcome: Arc<Outcome>,
) -> Result<()> {
    if !outcome.ending.is_own_doing() {
        return Ok(());
    }
    let Some(lost) = store.get::<Results>(&(job, attempt.task))? else { return Ok(()) };
    info!(%job, task = %attempt.task, "a lost task's result has come home");
    let outcome = retention::keep_files(store, job, outcome);
    store.put::<Results>(&(job, attempt.task), &TaskResult { outcome: Some(outcome), ..lost });
    jobs.changed.insert(job);

    let ended = store.get::<Jobs>(&job)?.filter(|row| row.status.has_ended());
    if let Some((mut row, plan)) = ended.zip(jobs.plan(store, job)?) {
        let status = &mut row.status;
        let batch = batch_from(store, job, attempt.task)?;
        if let Some(record) = batch.filter(|record| is_last(&plan, record))
            && let Some(result) = store.get::<Results>(&(job, attempt.task))?
        {
            count(store, &plan, status, (&record, attempt.task), result);
        }
        if status.end == Some(JobState::Failed) && status.tally.failed + status.tally.lost == 0 {
            status.end = Some(JobState::Succeeded);
        }
        store.put::<Jobs>(&job, &row);
    }
    Ok(())
}

/// Whether no other task depends on how a batch's tasks end.
pub(super) fn is_last(plan: &Plan, record: &BatchRecord) -> bool {
    let step = plan.step(record.step);
    let mut awaited = plan.job().steps.iter().flat_map(|other| other.dependencies());
    record.path == step.name.as_str()
        && step.max_failures.is_none()
        && !awaited.any(|name| *name == step.name)
}

/// Gives the lost tasks of the chosen batches the state that their late results call for.
pub(super) fn count_all(
    store: &mut Store,
    plan: &Plan,
    status: &mut Status,
    is_chosen: impl Fn(&Plan, &BatchRecord) -> bool,
) -> Result<()> {
    if status.tally.lost == 0 {
        return Ok(());
    }
    let mut batches = Vec::new();
    records::each_batch(store, status.id, |_, record| {
        let is_once = plan.step(record.step).action().is_some_and(|action| action.at_most_once);
        batches.extend((is_once && is_chosen(plan, &record)).then_some(record));
    })?;
    for record in batches {
        let mut late = Vec::new();
        record.results(store, status.id, |position, result| {
            if result.state == TaskState::Lost && result.pass == status.pass {
                late.push((TaskIndex(record.indices.at(position)), result));
            }
            true
        })?;
        for (task, result) in late {
            count(store, plan, status, (&record, task), result);
        }
    }
    Ok(())
}

fn count(
    store: &mut Store,
    plan: &Plan,
    status: &mut Status,
    (record, task): (&BatchRecord, TaskIndex),
    result: TaskResult,
) {
    let ending = result.outcome.as_ref().map(|outcome| &outcome.ending);
    let Some(ending) = ending.filter(|ending| ending.fault().is_none()) else { return };
    let has_succeeded = plan.step(record.step).action().is_some_and(|it| it.accepts(ending));
    let state = if has_succeeded { TaskState::Succeeded } else { TaskState::Failed };
    status.tally.lost = status.tally.lost.saturating_sub(1);
    status.tally.add(state, 1);
    let site = result.site_name().and_then(|name| status.sites.get_mut(name));
    if let Some(site) = site.filter(|_| has_succeeded) {
        (site.failed, site.succeeded) = (site.failed.saturating_sub(1), site.succeeded + 1);
    }
    store.put::<Results>(&(status.id, task), &TaskResult { state, ..result });
}
