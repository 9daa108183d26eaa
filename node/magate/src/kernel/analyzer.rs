//! The job analyzer: checks a submission, and makes it a job.

use std::sync::Arc;

use smartgrid_datastore::StoreError;
use smartgrid_proto::{Hash, InvalidJob, Job, JobId, PublicKey, Timestamp, codec};
use tracing::info;

use super::records::{Entry, JobCount, Jobs, OpenJobs, Status, Submissions, Tally};
use super::{Kernel, OpenJob};
use crate::context::Context;

/// The most jobs that may be open at one home.
const MAX_OPEN_JOBS: usize = 200_000;

/// The most different sets of needs among the tasks that wait at one home. Each is negotiated
/// on its own.
pub(crate) const MAX_QUEUES: usize = 4096;

/// A job as it is handed to its home. Its input files are in the file store already.
#[derive(Debug, Clone)]
pub struct Submission {
    /// The job.
    pub job: Job,
    /// The key of the user who may act on it at any node.
    pub owner: Option<PublicKey>,
    /// The same owner's second submission with this key gives the first one's job.
    pub idempotency_key: Option<String>,
    /// The time on this node's wall clock.
    pub at: Timestamp,
}

/// Why a submission made no job.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant means")]
pub enum Refused {
    #[error(transparent)]
    Invalid(#[from] InvalidJob),
    #[error("this node takes no submissions")]
    NotAnInterface,
    #[error("this node already has {MAX_OPEN_JOBS} unfinished jobs")]
    TooManyJobs,
    #[error("jobs with {MAX_QUEUES} different sets of requirements already wait at this node")]
    TooManyQueues,
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl Kernel {
    pub(crate) fn submit(
        &mut self,
        cx: &mut Context,
        submission: Submission,
    ) -> Result<JobId, Refused> {
        let Submission { job, owner, idempotency_key, at } = submission;
        let key = idempotency_key.map(|key| Hash::of(&codec::encode(&(owner, key))));
        if let Some(key) = &key
            && let Some(earlier) = cx.store.get::<Submissions>(key)?
        {
            return Ok(earlier);
        }
        self.admissible(cx, &job)?;

        self.job_count += 1;
        let id = JobId { home: self.home, number: self.job_count };
        let tally = Tally { total: job.step.tasks().len(), ..Tally::default() };
        let status =
            Status { id, title: title(&job), owner, submitted: at, cancelled: false, tally };
        info!(job = %id, tasks = tally.total, "job accepted");
        cx.store.put::<JobCount>(&(), &self.job_count);
        cx.store.put::<Jobs>(&id, &status);
        cx.store.put::<OpenJobs>(&id, &());
        if let Some(key) = &key {
            cx.store.put::<Submissions>(key, &id);
        }
        let step = Arc::new(job.step);
        self.open(OpenJob::new(status, Arc::clone(&step), cx.now));
        self.log(cx, id, Entry::Submitted(step));
        Ok(id)
    }

    fn admissible(&self, cx: &Context, job: &Job) -> Result<(), Refused> {
        if !cx.settings().takes_submissions {
            return Err(Refused::NotAnInterface);
        }
        job.validate()?;
        if self.jobs.len() >= MAX_OPEN_JOBS {
            return Err(Refused::TooManyJobs);
        }
        if self.queues.len() >= MAX_QUEUES && !self.queues.contains_key(&job.step.needs) {
            return Err(Refused::TooManyQueues);
        }
        Ok(())
    }
}

fn title(job: &Job) -> String {
    job.name.clone().unwrap_or_else(|| {
        let words = [&job.step.executable].into_iter().chain(&job.step.arguments);
        let spaced = words
            .flat_map(|word| word.split_whitespace())
            .flat_map(|word| " ".chars().chain(word.chars()));
        spaced.skip(1).take(60).collect()
    })
}
