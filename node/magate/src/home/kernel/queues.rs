//! The queues in which ready tasks wait at their home for a site.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use serde::{Deserialize, Serialize};
use smartgrid_proto::message::Backlog;
use smartgrid_proto::{JobId, Needs, PublicKey, Time};

use super::OpenJob;

/// What makes tasks equal, so that any site that takes one would take the others.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct QueueKey {
    pub(crate) needs: Needs,
    /// Sites share their cores among users.
    pub(crate) user: Option<PublicKey>,
    /// A job that checks its sites has queues of its own.
    pub(super) checked: Option<JobId>,
}

impl QueueKey {
    /// The queue of such tasks that belong to nobody.
    pub(crate) fn of(needs: &Needs) -> Self {
        Self { needs: needs.clone(), user: None, checked: None }
    }
}

#[derive(Debug, Default)]
struct Queue {
    /// Each with the time when it was opened.
    jobs: BTreeMap<Turn, Time>,
    waiting: u64,
}

/// A job's place in a queue: by its priority, then by its age.
pub(super) type Turn = (Reverse<i32>, JobId);

impl Queue {
    fn priority(&self) -> Option<Reverse<i32>> {
        self.jobs.keys().next().map(|&(priority, _)| priority)
    }
}

fn turn(job: &OpenJob) -> Turn {
    (Reverse(job.plan.job().priority), job.status.id)
}

/// Equal tasks wait in one queue. No queue is empty.
#[derive(Debug, Default)]
pub(crate) struct Queues {
    queues: BTreeMap<QueueKey, Queue>,
    /// Those that have grown, emptied or learned something since the broker last looked.
    dirty: BTreeSet<QueueKey>,
    /// Whether all count as empty for now.
    is_held: bool,
}

impl Queues {
    pub(crate) fn keys(&self) -> impl Iterator<Item = &QueueKey> {
        self.queues.keys().filter(|_| !self.is_held)
    }

    fn get(&self, key: &QueueKey) -> Option<&Queue> {
        self.queues.get(key).filter(|_| !self.is_held)
    }

    /// While they are held, no task is offered or granted.
    pub(crate) fn hold(&mut self, is_held: bool) {
        if std::mem::replace(&mut self.is_held, is_held) != is_held {
            self.dirty.extend(self.queues.keys().cloned());
        }
    }

    pub(crate) fn is_held(&self) -> bool {
        self.is_held
    }

    /// Whether a job is the first in any of its queues.
    pub(super) fn is_next(&self, job: &OpenJob) -> bool {
        let first = |key| Some(*self.queues.get(&key)?.jobs.keys().next()?);
        job.queues().any(|key| first(key) == Some(turn(job)))
    }

    /// The first job in a queue from some turn on.
    pub(super) fn next(&self, key: &QueueKey, from: Bound<Turn>) -> Option<Turn> {
        self.get(key)?.jobs.range((from, Bound::Unbounded)).next().map(|(&turn, _)| turn)
    }

    /// The tasks in a queue.
    pub(crate) fn backlog(&self, now: Time, key: &QueueKey) -> Backlog {
        let backlog = |queue: &Queue| {
            let (&(Reverse(priority), _), &opened) = queue.jobs.first_key_value()?;
            Some(Backlog { waiting: queue.waiting, waited: (now - opened).into(), priority })
        };
        self.get(key).and_then(backlog).unwrap_or_default()
    }

    /// How many jobs go before this one in a queue.
    pub(crate) fn jobs_ahead(&self, key: &QueueKey, job: &OpenJob) -> usize {
        self.queues.get(key).map_or(0, |queue| queue.jobs.range(..turn(job)).count())
    }

    /// Has the broker look at a job's queues again.
    pub(super) fn mark_dirty(&mut self, job: &OpenJob) {
        self.dirty.extend(job.queues());
    }

    pub(crate) fn take_dirty(&mut self) -> BTreeSet<QueueKey> {
        std::mem::take(&mut self.dirty)
    }

    /// Brings the queues in line with the tasks that a job has ready.
    pub(super) fn update(&mut self, job: &mut OpenJob) {
        let is_idle = job.status.cancelled || job.status.is_held || job.is_paused;
        let flow = job.flow.iter().filter(|_| !is_idle);
        let waiting = flow.flat_map(|flow| flow.waiting());
        if waiting.clone().eq(job.queued.iter().map(|(needs, count)| (needs, *count))) {
            return;
        }
        let now = waiting.map(|(needs, count)| (needs.clone(), count)).collect();
        let before = std::mem::replace(&mut job.queued, now);
        let count_in = |list: &[(Needs, u64)], needs: &Needs| {
            list.binary_search_by(|(other, _)| other.cmp(needs)).map_or(0, |at| list[at].1)
        };
        let gone = before.iter().filter(|(needs, _)| count_in(&job.queued, needs) == 0);
        for (needs, _) in job.queued.iter().chain(gone) {
            let counts = [count_in(&before, needs), count_in(&job.queued, needs)];
            self.set(
                job.queue_for(needs),
                (job.plan.job().priority, job.status.id, job.opened),
                counts,
            );
        }
    }

    /// Changes how many tasks a job has in a queue, given its priority and when it was opened.
    pub(super) fn set(
        &mut self,
        key: QueueKey,
        (priority, job, opened): (i32, JobId, Time),
        [old, new]: [u64; 2],
    ) {
        let queue = self.queues.entry(key.clone()).or_default();
        let leading = queue.priority();
        queue.waiting = queue.waiting + new - old;
        if new == 0 {
            queue.jobs.remove(&(Reverse(priority), job));
        } else {
            queue.jobs.insert((Reverse(priority), job), opened);
        }
        if queue.waiting == 0 {
            self.queues.remove(&key);
            self.dirty.insert(key);
        } else if new > old || queue.priority() != leading {
            self.dirty.insert(key);
        }
    }
}
