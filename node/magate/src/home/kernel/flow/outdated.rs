//! The results that a retry puts out of date.
//!
//! A step with `when = "always"` or `"failure"` runs although a task before it has failed. Once
//! that task runs again, the step's results, and all that were made from them, no longer hold.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::Excluded;

use smartgrid_datastore::{Result, Store};
use smartgrid_proto::{Hash, JobId, Plan, StepId, StepName, TaskIndex};

use super::indexer::run_key;
use super::positions::Positions;
use crate::home::kernel::earlier::{self, EarlierAttempts};
use crate::home::kernel::records::{BatchRecord, Batches, Listings, Results, TaskResult, Yields};
use crate::home::kernel::{Status, TaskState, records};

/// What a retry may change of one outermost step.
#[derive(Debug, Default)]
struct Change {
    /// Whether it receives other files than before, so that none of its results holds.
    is_whole: bool,
    /// Whether any of its tasks may end otherwise than before.
    is_any: bool,
    /// Which tasks those are, if it is a command.
    positions: Positions,
}

/// Takes back the successes that come after a task which has not succeeded. `status` is that of
/// the ended job, and loses them from its tallies.
pub(crate) fn discard(store: &mut Store, plan: &Plan, status: &mut Status) -> Result<()> {
    if plan.roots().len() == 1 {
        return Ok(());
    }
    let job = status.id;
    let mut batches: BTreeMap<String, Vec<TaskIndex>> = BTreeMap::new();
    records::each_batch(store, job, |last, record| {
        let root = record.path.split('/').next().unwrap_or_default();
        batches.entry(root.to_owned()).or_default().push(last);
    })?;

    let mut changes: BTreeMap<StepId, Change> = BTreeMap::new();
    for &id in plan.roots() {
        let step = plan.step(id);
        let mut change = inherited(&step.after, &step.follows, |name| &changes[&plan.id(name)]);
        let mut own = None;
        for last in batches.remove(step.name.as_str()).unwrap_or_default() {
            let Some(record) = store.get::<Batches>(&(job, last))? else { continue };
            if change.is_whole || change.positions.count() > 0 {
                take_back(store, status, &record, &change)?;
            }
            // Other files may give other points or parts, so those tasks are made anew.
            if change.is_whole && (step.action().is_none() || record.listing.is_some()) {
                store.clear::<Results>((job, record.first())..=(job, last), usize::MAX)?;
                let attempts = earlier::of_tasks(job, record.first()..=last);
                store.clear::<EarlierAttempts>(attempts, usize::MAX)?;
                store.delete::<Batches>(&(job, last));
            } else if own.is_none() {
                own = failed(store, status, &step.name, &record)?;
            }
        }
        if let Some(unfinished) = own {
            change.is_any = true;
            change.positions.add_all(&unfinished);
        }
        if change.is_whole {
            store.delete::<Yields>(&(job, id as u64));
        }
        changes.insert(id, change);
    }
    drop_unused_listings(store, job)
}

/// How the changes of the steps that a step waits for bear on it.
fn inherited<'a>(
    after: &[StepName],
    follows: &[StepName],
    change_of: impl Fn(&StepName) -> &'a Change,
) -> Change {
    let is_whole = after.iter().any(|name| change_of(name).is_any)
        || follows.iter().any(|name| change_of(name).is_whole);
    let is_any = is_whole || follows.iter().any(|name| change_of(name).is_any);
    let mut positions = Positions::default();
    follows.iter().for_each(|name| positions.add_all(&change_of(name).positions));
    Change { is_whole, is_any, positions }
}

fn take_back(
    store: &mut Store,
    status: &mut Status,
    record: &BatchRecord,
    change: &Change,
) -> Result<()> {
    let mut outdated = Vec::new();
    record.results(store, status.id, |position, result| {
        if result.outcome.is_some() && (change.is_whole || change.positions.contains(position)) {
            outdated.push((position, TaskResult { outcome: None, ..result }));
        }
        true
    })?;
    for (position, result) in outdated {
        if result.state == TaskState::Succeeded {
            status.tally.succeeded = status.tally.succeeded.saturating_sub(1);
            if result.is_reused {
                status.reused = status.reused.saturating_sub(1);
            } else if let Some(site) = result.site_name().and_then(|it| status.sites.get_mut(it)) {
                site.succeeded = site.succeeded.saturating_sub(1);
            }
        }
        // The row stays for its count of attempts. No later pass goes by such a state.
        let cancelled = TaskResult::new(result.pass, TaskState::Cancelled);
        let result = TaskResult { attempts: result.attempts, ..cancelled };
        store.put::<Results>(&(status.id, TaskIndex(record.indices.at(position))), &result);
    }
    Ok(())
}

/// A batch's tasks that have not succeeded, if the cause lies in their own step. Those that were
/// skipped for another step's sake change only if that step does.
fn failed(
    store: &Store,
    status: &Status,
    root: &StepName,
    record: &BatchRecord,
) -> Result<Option<Positions>> {
    if let Some(state) = record.stub {
        let is_own = state == TaskState::Failed || record.path != root.as_str();
        return Ok((is_own && record.pass == status.pass).then(Positions::default));
    }
    let mut unfinished = Positions::of(0..record.indices.count());
    let mut has_failed = record.halted.is_some();
    record.results(store, status.id, |position, result| {
        match result.state {
            TaskState::Succeeded => unfinished.set(position, false),
            _ => has_failed |= result.counts_in(status.pass),
        }
        true
    })?;
    Ok(has_failed.then_some(unfinished))
}

/// Forgets the values of the sweeps that have no tasks any more, so that they are read again.
fn drop_unused_listings(store: &mut Store, job: JobId) -> Result<()> {
    let mut used = BTreeSet::new();
    records::each_batch(store, job, |_, BatchRecord { path, listing, .. }| {
        // Any run that the batch lies in may be a farm with values of its own.
        let outer = path.match_indices('/').map(|(end, _)| run_key(&path[..end]));
        used.extend(outer.chain(listing));
    })?;

    let bounds = [Hash([0; 32])].into_iter().chain(used).chain([Hash([u8::MAX; 32])]);
    for pair in Vec::from_iter(bounds).windows(2) {
        store
            .clear::<Listings>((Excluded((job, pair[0])), Excluded((job, pair[1]))), usize::MAX)?;
    }
    Ok(())
}
