//! The kernel: the jobs that are at home here, and what runs next.
//!
//! Every change to a job goes through [`Kernel::log`], which writes the entry and applies it.

mod analyzer;
mod job;
mod load;
mod matchmaker;
mod records;
mod reports;
mod verdict;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use smartgrid_datastore::{Store, StoreError};
use smartgrid_proto::wire::v1::{Agreement, Backlog};
use smartgrid_proto::{
    Attempt, AttemptId, HomeTag, JobId, Needs, Signed, SiteName, Step, TaskIndex, Time,
};
use tracing::info;

pub(crate) use analyzer::MAX_QUEUES;
pub use analyzer::{Refused, Submission};
pub(crate) use job::{OpenAttempt, OpenJob, Phase};
pub(crate) use load::LoadAnalyzer;
pub(crate) use matchmaker::{Candidate, Matchmaker, capable_sites};
use records::{Entry, JobCount, Jobs, Log, OpenJobs};
pub use records::{JobState, Status, Tally, TaskReport, TaskState};

use crate::Effect;
use crate::context::Context;

#[derive(Debug)]
pub(crate) struct Kernel {
    home: HomeTag,
    job_count: u64,
    jobs: BTreeMap<JobId, OpenJob>,
    /// Tasks with equal needs wait in one queue, oldest job first. No queue is empty.
    queues: BTreeMap<Needs, Queue>,
    /// The queues that have grown or emptied since the broker last looked.
    stirred: BTreeSet<Needs>,
    changed: BTreeSet<JobId>,
}

#[derive(Debug, Default)]
struct Queue {
    jobs: BTreeSet<JobId>,
    waiting: u64,
}

/// Attempts of one job, just logged as granted.
pub(crate) struct Granted {
    pub(crate) job: JobId,
    pub(crate) step: Arc<Step>,
    pub(crate) attempts: Vec<Attempt>,
}

impl Kernel {
    /// Replays the log of every job that had not ended.
    pub(crate) fn recover(store: &Store, home: HomeTag) -> Result<Self, StoreError> {
        let mut kernel = Self {
            home,
            job_count: store.get::<JobCount>(&())?.unwrap_or(0),
            jobs: BTreeMap::new(),
            queues: BTreeMap::new(),
            stirred: BTreeSet::new(),
            changed: BTreeSet::new(),
        };
        for (id, ()) in store.scan::<OpenJobs>(.., usize::MAX)? {
            let (status, step) = store
                .get::<Jobs>(&id)?
                .zip(kernel.step(store, id)?)
                .ok_or_else(|| StoreError::Damaged(format!("job {id} has lost its description")))?;
            let mut job = OpenJob::new(status, step, Time::START);
            loop {
                let entries = store.scan::<Log>((id, job.log_length)..=(id, u64::MAX), 4096)?;
                if entries.is_empty() {
                    break;
                }
                for ((_, position), entry) in entries {
                    if position != job.log_length {
                        return Err(StoreError::Damaged(format!("the log of job {id} has a gap")));
                    }
                    job.apply(&entry);
                }
            }
            kernel.open(job);
        }
        Ok(kernel)
    }

    fn open(&mut self, job: OpenJob) {
        let id = job.status.id;
        self.jobs.insert(id, job);
        self.requeue(id, 0);
    }

    pub(crate) fn job(&self, id: JobId) -> Option<&OpenJob> {
        self.jobs.get(&id)
    }

    pub(crate) fn open_jobs(&self) -> impl Iterator<Item = &OpenJob> {
        self.jobs.values()
    }

    /// The attempt, if its result would count.
    pub(crate) fn attempt(&self, id: AttemptId) -> Option<OpenAttempt> {
        self.job(id.job)?.attempt(id.attempt)
    }

    /// The tasks with these needs that want a grant.
    pub(crate) fn backlog(&self, now: Time, needs: &Needs) -> Backlog {
        let of = |queue: &Queue| {
            Some(Backlog {
                waiting: queue.waiting,
                waited: (now - self.job(*queue.jobs.first()?)?.opened).into(),
            })
        };
        self.queues.get(needs).and_then(of).unwrap_or_default()
    }

    pub(crate) fn take_stirred(&mut self) -> BTreeSet<Needs> {
        std::mem::take(&mut self.stirred)
    }

    /// Wakes those who wait for a job that has changed.
    pub(crate) fn announce_changes(&mut self, cx: &mut Context) {
        while let Some(job) = self.changed.pop_first() {
            cx.emit(Effect::Changed { job, ended: !self.jobs.contains_key(&job) });
        }
    }

    /// Grants up to `most` tasks of the oldest job in the agreement's queue.
    pub(crate) fn grant(
        &mut self,
        cx: &mut Context,
        agreement: &Signed<Agreement>,
        name: &SiteName,
        most: usize,
    ) -> Option<Granted> {
        let id = *self.queues.get(&agreement.needs)?.jobs.first()?;
        let job = self.job(id)?;
        let next_attempt = |task: TaskIndex| Attempt {
            task,
            number: job.begun.get(&task).map_or(0, |begun| begun.grants) + 1,
        };
        let attempts: Vec<Attempt> =
            job.queued.iter_from(TaskIndex(0)).take(most).map(next_attempt).collect();
        let step = Arc::clone(&job.step);
        if job.sites.get(&agreement.site).is_none_or(|(logged, _)| *logged != agreement.id) {
            self.log(cx, id, Entry::Agreed { agreement: agreement.clone(), name: name.clone() });
        }
        self.log(cx, id, Entry::Granted { site: agreement.site, attempts: attempts.clone() });
        Some(Granted { job: id, step, attempts })
    }

    /// Logs that a job is cancelled, unless it has ended.
    pub(crate) fn cancel(&mut self, cx: &mut Context, id: JobId) {
        if self.job(id).is_some_and(|job| !job.status.cancelled) {
            self.log(cx, id, Entry::Cancelled);
        }
    }

    fn log(&mut self, cx: &mut Context, id: JobId, entry: Entry) {
        let job = self.jobs.get_mut(&id).expect("only an open job is logged to");
        let queued_before = job.queued_count;
        cx.store.put::<Log>(&(id, job.log_length), &entry);
        job.apply(&entry);
        let ended = job.status.has_ended().then(|| job.status.clone());
        self.requeue(id, queued_before);
        self.changed.insert(id);
        if let Some(status) = ended {
            info!(job = %id, state = %status.state(), "job ended");
            cx.store.put::<Jobs>(&id, &status);
            cx.store.delete::<OpenJobs>(&id);
            self.jobs.remove(&id);
        }
    }

    /// Brings a job's queue in line with it, given how many tasks it had there.
    fn requeue(&mut self, id: JobId, before: u64) {
        let job = &self.jobs[&id];
        let (needs, after) = (&job.step.needs, job.queued_count);
        if after == before {
            return;
        }
        let queue = self.queues.entry(needs.clone()).or_default();
        queue.waiting = queue.waiting + after - before;
        if after == 0 {
            queue.jobs.remove(&id);
        } else {
            queue.jobs.insert(id);
        }
        if after > before || queue.waiting == 0 {
            self.stirred.insert(needs.clone());
        }
        if queue.waiting == 0 {
            self.queues.remove(needs);
        }
    }
}
