//! The checks on a job's rows that another node has written.
//!
//! The kernel takes its rows at their word, and a keeper has them from the job's home. So each row
//! is checked before it is stored, and each entry of a log before it is replayed.

use smartgrid_datastore::{JobWrite, Result, Store, StoreError};
use smartgrid_proto::{JobId, Outcome, Plan, Sweep, TaskIndex, limits};

use super::checkpoints::Checkpoints;
use super::checks::CHECK;
use super::earlier::EarlierAttempts;
use super::records::{
    BatchRecord, Batches, Check, Descriptions, JobRow, Jobs, Listings, Log, LogEntry, OpenJobs,
    Results, Yields,
};
use super::reuse::Reusables;
use super::{Catalog, OpenJob, Status, Tally, retention};

/// No true count comes near these, and no sum of counts within them overflows.
const MAX_COUNT: u64 = 1 << 48;
const MAX_NUMBER: u32 = 1 << 30;

impl Catalog {
    /// Makes a write that a job's home has made, in a store of this format, unless it is unsound.
    pub(crate) fn replay(
        &mut self,
        store: &mut Store,
        (job, format): (JobId, u32),
        write: JobWrite,
    ) -> Result<()> {
        let unsound = || StoreError::Damaged(format!("the home of job {job} has sent a false row"));
        let write = write.upgraded(job, format).ok_or_else(unsound)?;
        let is_sound = if write.is_to::<Descriptions>() {
            self.clear_cache();
            // Other rows are checked against it, so it never changes.
            let stored = store.get::<Descriptions>(&job)?;
            let new =
                write.value::<Descriptions>().filter(|new| stored.is_none_or(|it| it == *new));
            new.is_some_and(|new| Plan::new(new).is_ok())
                && write.passes::<Descriptions>(|_, _| true)
        } else if write.is_to::<Batches>() {
            let plan = self.plan(store, job)?.ok_or_else(unsound)?;
            write.passes::<Batches>(|(_, last), batch| batch.is_sound(&plan, last))
        } else {
            write.passes::<Log>(|(_, position), _| position < MAX_COUNT)
                || write.passes::<Results>(|(_, task), it| {
                    task != CHECK
                        && it.state.has_ended()
                        && it.attempts < MAX_NUMBER
                        && it.outcome.is_none_or(|outcome| is_stored(&outcome))
                })
                || write.passes::<EarlierAttempts>(|_, it| is_stored(&it.outcome))
                || write.passes::<Checkpoints>(|_, _| true)
                || write.passes::<Jobs>(|_, row| row.is_sound(job))
                || write.passes::<Listings>(|_, it| it.sweep.as_deref().map_or(true, is_listed))
                || write.passes::<OpenJobs>(|_, ()| true)
                || write.passes::<Yields>(|_, _| true)
                || write.passes::<Reusables>(|_, _| true)
        };
        // A home must have sent each file that it names, or it could claim any in the job's cache.
        // A checkpoint may have been replaced before it was sent, so that is checked when it is used.
        let has_files = write.is_to::<Checkpoints>()
            || retention::files_named_by(&write)
                .into_iter()
                .all(|it| retention::names_file(store, job, it));
        if !is_sound || !has_files {
            return Err(unsound());
        }
        self.replaced.before_replay(store, &write)?;
        store.replay(write);
        Ok(())
    }
}

/// Whether it is as a home stores it.
fn is_stored(outcome: &Outcome) -> bool {
    outcome.attached.is_empty() && outcome.checkpoint.is_none()
}

fn is_listed(sweep: &Sweep) -> bool {
    sweep.validate().is_ok() && sweep.count().is_some()
}

impl Status {
    pub(crate) fn is_sound(&self, job: JobId) -> bool {
        let mut counts = self.sites.values().flat_map(|it| [it.running, it.succeeded, it.failed]);
        self.id == job
            && self.pass < MAX_NUMBER
            && self.reused < MAX_COUNT
            && self.changes.iter().all(|it| it.cores != Some(0) && it.max_running != Some(0))
            && self.tally.is_sound()
            && counts.all(|count| count < MAX_COUNT)
    }
}

impl Tally {
    fn is_sound(&self) -> bool {
        let Self { total, running, succeeded, failed, cancelled, lost, skipped } = *self;
        [total, running, succeeded, failed, cancelled, lost, skipped]
            .iter()
            .all(|&it| it < MAX_COUNT)
    }
}

impl JobRow {
    fn is_sound(&self, job: JobId) -> bool {
        self.status.is_sound(job) && self.logged < MAX_COUNT && self.last_attempt < MAX_NUMBER
    }
}

impl BatchRecord {
    /// The count of one with a listing is checked when the two are read together.
    fn is_sound(&self, plan: &Plan, key: TaskIndex) -> bool {
        let (count, Some(step)) = (self.indices.count(), plan.job().steps.get(self.step)) else {
            return false;
        };
        let has_its_points = match plan.sweep(self.step).map_or(Some(1), Sweep::count) {
            Some(points) => self.listing.is_none() && points == count,
            None => self.listing.is_some(),
        };
        key.0 == self.indices.last()
            && count <= limits::TASKS
            && self.stub.map_or(step.action().is_some() && has_its_points, |it| it.has_ended())
    }
}

impl OpenJob {
    /// Whether this entry can follow those that have been applied.
    pub(super) fn can_apply(&self, entry: &LogEntry) -> bool {
        match entry {
            LogEntry::Granted { site, step, attempts } => {
                let is_command = self.plan.job().steps.get(*step).and_then(|it| it.action());
                is_command.is_some()
                    && self.sites.contains_key(site)
                    && attempts.iter().all(|it| it.task != CHECK && it.number < MAX_NUMBER)
            }
            LogEntry::Started(attempt)
            | LogEntry::Returned(attempt)
            | LogEntry::Abandoned(attempt)
            | LogEntry::Setback { attempt, .. } => self.begun.contains_key(&attempt.task),
            LogEntry::Ended { state, site, .. } => {
                state.has_ended() && site.is_none_or(|site| self.sites.contains_key(&site))
            }
            LogEntry::Cancelled(tally) => {
                tally.is_sound() && tally.running == self.status.tally.running
            }
            LogEntry::Check(_, Some(Check::Running(attempt))) => {
                self.site_check().is_some() && attempt.task == CHECK && attempt.number < MAX_NUMBER
            }
            LogEntry::Progressed(task) => self.begun.contains_key(task),
            LogEntry::Reused(task) => !self.begun.contains_key(task),
            LogEntry::Agreed { .. } | LogEntry::Heard(..) | LogEntry::Check(..) => true,
        }
    }
}
