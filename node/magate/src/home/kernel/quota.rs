//! What each user's unfinished jobs take of their home, so that nobody can shut the others out.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use smartgrid_proto::{Hash, JobId, Plan, PublicKey, Size, codec};

use super::{Refused, Status};
use crate::limits::MAX_QUEUES;

pub(super) const MAX_JOBS: usize = 200_000;
/// No one job takes them all.
pub(super) const MAX_QUEUES_OF_A_JOB: usize = MAX_QUEUES / 4;
/// The most memory, as [`QuotaUse::of`] estimates it.
pub(super) const MAX_MEMORY: Size = Size(1 << 30);

/// What a flow keeps for each step, beside the step's description.
const STEP_BYTES: usize = 3 << 10;
/// A text in a list takes up to this many times the bytes that it is written in.
const OVERHEAD: usize = 3;

/// What one job takes.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct QuotaUse {
    /// `None` is the operator.
    user: Option<PublicKey>,
    memory: u64,
    queues: Box<[Hash]>,
}

impl QuotaUse {
    pub(super) fn of(plan: &Plan, id: JobId, user: Option<PublicKey>) -> Self {
        let job = plan.job();
        let checked = job.site_check.as_ref().map(|_| id);
        let queues = plan.commands().map(|(_, it)| Hash::of(&codec::encode(&(&it.needs, checked))));
        let memory = OVERHEAD * codec::fixed_width_length(job) + STEP_BYTES * job.steps.len();
        Self {
            user,
            memory: memory as u64,
            queues: BTreeSet::from_iter(queues).into_iter().collect(),
        }
    }

    pub(super) fn of_job(plan: &Plan, status: &Status) -> Self {
        Self::of(plan, status.id, status.user.as_ref().map(|user| user.key))
    }
}

#[derive(Debug, Default)]
struct UserTotals {
    jobs: usize,
    memory: u64,
    /// How many jobs have tasks for each queue.
    queues: BTreeMap<Hash, u32>,
}

#[derive(Debug, Default)]
pub(super) struct Quotas(BTreeMap<Option<PublicKey>, UserTotals>);

impl Quotas {
    pub(super) fn check(&self, quota_use: &QuotaUse) -> Result<(), Refused> {
        let none = UserTotals::default();
        let account = self.0.get(&quota_use.user).unwrap_or(&none);
        let new =
            quota_use.queues.iter().filter(|queue| !account.queues.contains_key(queue)).count();
        if quota_use.queues.len() > MAX_QUEUES_OF_A_JOB {
            Err(Refused::TooVaried(quota_use.queues.len()))
        } else if account.jobs >= MAX_JOBS {
            Err(Refused::TooManyJobs)
        } else if new > 0 && account.queues.len() + new > MAX_QUEUES {
            Err(Refused::TooManyQueues)
        } else if account.memory + quota_use.memory > MAX_MEMORY.0 {
            Err(Refused::TooMuchMemory)
        } else {
            Ok(())
        }
    }

    /// Likewise for a job that is open already.
    pub(super) fn check_in_place_of(
        &mut self,
        old: &QuotaUse,
        new: &QuotaUse,
    ) -> Result<(), Refused> {
        self.remove(old);
        let checked = self.check(new);
        self.add(old);
        checked
    }

    pub(super) fn add(&mut self, quota_use: &QuotaUse) {
        let account = self.0.entry(quota_use.user).or_default();
        account.jobs += 1;
        account.memory += quota_use.memory;
        quota_use.queues.iter().for_each(|&queue| *account.queues.entry(queue).or_default() += 1);
    }

    pub(super) fn remove(&mut self, quota_use: &QuotaUse) {
        let account = self.0.get_mut(&quota_use.user).expect("an open job has been added");
        account.jobs -= 1;
        account.memory -= quota_use.memory;
        for queue in &quota_use.queues {
            let others = account.queues.remove(queue).filter(|&jobs| jobs > 1);
            account.queues.extend(others.map(|jobs| (*queue, jobs - 1)));
        }
        if account.jobs == 0 {
            self.0.remove(&quota_use.user);
        }
    }
}
