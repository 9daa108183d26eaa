//! The job analyzer: checks a submission, and makes it a job.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use smartgrid_datastore::{Result, Store, StoreError};
use smartgrid_features::FeatureError;
use smartgrid_proto::{
    Hash, HomeTag, InvalidJob, JobId, Plan, PublicKey, SiteName, Step, Timestamp, codec, template,
};
use tracing::info;

use super::quota::{MAX_JOBS, MAX_MEMORY, MAX_QUEUES_OF_A_JOB, QuotaUse, Quotas};
use super::records::{Descriptions, JobCount, JobRow, Jobs, OpenJobs, Submissions};
use super::{OpenJob, Resumes, Status, Tally, catalog, retention};
use crate::User;
use crate::context::Context;
use crate::limits::{MAX_KEPT, MAX_QUEUES};

/// A job as it is handed to its home. Its input files are in the file store already.
#[derive(Debug, Clone)]
pub struct Submission {
    /// The job.
    pub plan: Plan,
    /// The key of the user who may act on it at any node.
    pub owner: Option<PublicKey>,
    /// Who submits it, unless the operator does.
    pub user: Option<User>,
    /// The same user's, or else owner's, second submission with this key gives the first one's job.
    pub idempotency_key: Option<String>,
    /// The time on this node's wall clock.
    pub at: Timestamp,
    /// What it takes results over from.
    pub resumes: Option<Box<Resumes>>,
}

/// Why a submission made no job, or a job was not changed.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant means")]
pub enum Refused {
    #[error("there is no job {0} to wait for")]
    NoSuchJob(JobId),
    #[error("job {0} has ended, or is cancelled")]
    Ended(JobId),
    #[error("job {0} has not ended")]
    Open(JobId),
    #[error("this node takes no submissions")]
    NotAnInterface,
    #[error("the node's disk is full, so it takes no new jobs")]
    DiskFull,
    #[error("this site also runs at {0}, so this node takes no new jobs")]
    Twin(String),
    #[error("you already have {MAX_JOBS} unfinished jobs at this node")]
    TooManyJobs,
    #[error("your unfinished jobs would have over {MAX_QUEUES} different sets of requirements")]
    TooManyQueues,
    #[error(
        "its steps have {0} different sets of requirements; the limit is {MAX_QUEUES_OF_A_JOB}"
    )]
    TooVaried(usize),
    #[error("your unfinished jobs would take over {MAX_MEMORY} of this node's memory")]
    TooMuchMemory,
    #[error("this node already has {MAX_KEPT} replicated jobs of its own")]
    TooManyKept,
    #[error("it is to be kept at this node alone")]
    Bound,
    #[error(transparent)]
    NoKeepers(#[from] NoKeepers),
    #[error(transparent)]
    Feature(#[from] FeatureError),
    #[error(transparent)]
    Invalid(#[from] InvalidJob),
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// Why a job cannot have two keepers.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub struct NoKeepers {
    pub(crate) willing: usize,
    /// The first few of the other known sites, each with its reason.
    pub(crate) others: Vec<(SiteName, String)>,
}

impl fmt::Display for NoKeepers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let found = if self.willing == 0 { "none" } else { "only one" };
        write!(f, "a replicated job needs two other sites to keep it, and {found} can")?;
        if self.others.is_empty() {
            f.write_str(": this node knows of no more")?;
        }
        self.others.iter().try_for_each(|(site, why)| write!(f, "\n  {site} {why}"))
    }
}

impl Submission {
    /// The operator's submission of a job that has no owner.
    pub fn new(plan: Plan, at: Timestamp) -> Self {
        Self { plan, owner: None, user: None, idempotency_key: None, at, resumes: None }
    }

    fn account(&self) -> Option<PublicKey> {
        self.user.as_ref().map(|user| user.key).or(self.owner)
    }

    fn key(&self) -> Option<Hash> {
        self.idempotency_key.as_ref().map(|key| Hash::of(&codec::encode(&(self.account(), key))))
    }

    /// The job that it has made before, if it is repeated.
    pub fn earlier_job(&self, store: &Store) -> Result<Option<JobId>> {
        self.key().map_or(Ok(None), |key| store.get::<Submissions>(&key))
    }
}

/// Gives out job ids, and keeps each user's open jobs within their quota.
#[derive(Debug)]
pub(crate) struct Analyzer {
    home: HomeTag,
    job_count: u64,
    pub(super) quotas: Quotas,
}

impl Analyzer {
    pub(super) fn recover(cx: &Context) -> Result<Self> {
        let job_count = cx.store.get::<JobCount>(&())?.unwrap_or(0);
        Ok(Self { home: cx.me().tag(), job_count, quotas: Quotas::default() })
    }

    pub(crate) fn reserve(
        &mut self,
        cx: &mut Context,
        like: &Submission,
    ) -> Result<JobId, Refused> {
        takes_submissions(cx)?;
        self.has_room(cx, &self.quota_use_of(&like.plan, like.user.as_ref()))?;
        Ok(self.next_id(cx))
    }

    /// Skips all numbers that a node of this age can have used, at a thousand jobs a second. A
    /// count that is ahead of that has gone by the clock before, and does so again.
    pub(crate) fn skip_past(&mut self, cx: &mut Context, age: Duration, at: Timestamp) {
        let most = age.as_millis() as u64;
        self.skip_to(cx, if self.job_count <= most { most } else { clock_number(at) });
    }

    /// Moves to numbers that another node of this site is not using. Both may do so within one
    /// millisecond.
    pub(crate) fn renumber(&mut self, cx: &mut Context, at: Timestamp) {
        let number = clock_number(at) + cx.random().u64(..1000);
        self.skip_to(cx, number);
    }

    fn skip_to(&mut self, cx: &mut Context, count: u64) {
        self.job_count = self.job_count.max(count);
        cx.store.put::<JobCount>(&(), &self.job_count);
    }

    fn next_id(&mut self, cx: &mut Context) -> JobId {
        self.job_count += 1;
        cx.store.put::<JobCount>(&(), &self.job_count);
        JobId { home: self.home, number: self.job_count }
    }

    /// Checks a submission, and stores it as a job that has yet to be opened.
    pub(super) fn accept(
        &mut self,
        cx: &mut Context,
        submission: Submission,
        reserved: Option<JobId>,
    ) -> Result<OpenJob, Refused> {
        takes_submissions(cx)?;
        let key = submission.key();
        let Submission { plan, owner, user, at, resumes, .. } = submission;
        let lowered = cx.settings.policy.selection.lower(plan.job())?;
        let plan = lowered.map_or(Ok(plan), Plan::new)?;
        self.has_room(cx, &self.quota_use_of(&plan, user.as_ref()))?;
        for &job in plan.job().after.iter().filter(|job| job.home == self.home) {
            cx.store.get::<Jobs>(&job)?.ok_or(Refused::NoSuchJob(job))?;
        }

        let id = reserved.unwrap_or_else(|| self.next_id(cx));
        let status = Status {
            id,
            title: title(&plan),
            owner,
            user,
            submitted: at,
            pass: 0,
            cancelled: false,
            end: None,
            ended: None,
            planned: plan.tasks(),
            tally: Tally::default(),
            sites: BTreeMap::new(),
            is_held: false,
            changes: None,
            resumes,
            reused: 0,
            fetched: None,
            is_deleted: false,
            unknown: Default::default(),
        };
        info!(job = %id, tasks = plan.tasks(), "job accepted");
        catalog::list(cx.store, &status);
        let row = JobRow { status, key, logged: 0, last_attempt: 0, succeeded: Vec::new() };
        cx.store.put::<Descriptions>(&id, plan.job());
        retention::note_files(cx.store, id, plan.job().objects());
        cx.store.put::<Jobs>(&id, &row);
        cx.store.put::<OpenJobs>(&id, &());
        if let Some(key) = &key {
            cx.store.put::<Submissions>(key, &id);
        }
        Ok(OpenJob::new(row, Arc::new(plan), cx.now))
    }

    /// What a job would take, were it the next.
    fn quota_use_of(&self, plan: &Plan, user: Option<&User>) -> QuotaUse {
        let next = JobId { home: self.home, number: self.job_count + 1 };
        QuotaUse::of(plan, next, user.map(|user| user.key))
    }

    /// Whether this node takes one more open job.
    pub(super) fn has_room(&self, cx: &Context, quota_use: &QuotaUse) -> Result<(), Refused> {
        if cx.availability.is_disk_full {
            Err(Refused::DiskFull)
        } else {
            self.quotas.check(quota_use)
        }
    }
}

/// The clock's microseconds, which rise faster than any node's job numbers.
pub(super) fn clock_number(at: Timestamp) -> u64 {
    at.0 * 1000
}

fn takes_submissions(cx: &Context) -> Result<(), Refused> {
    cx.settings.takes_submissions.then_some(()).ok_or(Refused::NotAnInterface)
}

/// Its name; else the start of its one command, or of its steps' names.
fn title(plan: &Plan) -> String {
    if let Some(name) = &plan.job().name {
        return name.clone();
    }
    let as_typed = |word: &String| template::literal(word).unwrap_or_else(|| word.clone());
    let words: Vec<String> = match plan.only_command().and_then(Step::action) {
        Some(action) => {
            action.needs.app.iter().chain(action.words()).take(30).map(as_typed).collect()
        }
        None => plan.roots().iter().map(|&id| plan.step(id).name.to_string()).collect(),
    };
    let words = words.iter().flat_map(|word| word.split_whitespace());
    words.flat_map(|word| " ".chars().chain(word.chars())).skip(1).take(60).collect()
}
