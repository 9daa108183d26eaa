//! The queues in which tasks wait for a site, and granting from them.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::Bound;
use std::sync::Arc;

use smartgrid_proto::wire::v1::{Agreement, Backlog, WorkId};
use smartgrid_proto::{
    Action, Attempt, Blob, Entry as File, JobId, Needs, Point, PublicKey, Signed, SiteName, Time,
    Work,
};

use super::flow::{Draw, Unfit};
use super::job::Task;
use super::records::Entry;
use super::{Kernel, OpenJob};
use crate::context::Context;
use crate::external::selection::Ration;

/// What makes tasks equal, so that any site that takes one would take the others.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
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
pub(super) struct Queue {
    jobs: BTreeSet<Turn>,
    waiting: u64,
}

/// A job's place in a queue: by its priority, then by its age.
type Turn = (Reverse<i32>, JobId);

impl Queue {
    fn priority(&self) -> Option<Reverse<i32>> {
        self.jobs.first().map(|&(priority, _)| priority)
    }
}

/// Attempts of one job, just logged as granted.
pub(crate) struct Granted {
    pub(crate) job: JobId,
    pub(crate) attempts: Vec<Attempt>,
    pub(crate) work_id: WorkId,
    pub(crate) work: Arc<Work>,
    pub(crate) points: Vec<Point>,
}

impl Granted {
    /// The content of their inputs.
    pub(crate) fn blobs(&self) -> impl Iterator<Item = Blob> + '_ {
        blobs(&self.work, &self.points)
    }
}

fn blobs<'a>(work: &'a Work, points: &'a [Point]) -> impl Iterator<Item = Blob> + 'a {
    work.blobs().chain(points.iter().flat_map(|point| &point.inputs).filter_map(File::blob))
}

impl OpenJob {
    pub(crate) fn queue_for(&self, needs: &Needs) -> QueueKey {
        let checked = self.plan.job().site_check.as_ref().map(|_| self.status.id);
        QueueKey { needs: needs.clone(), user: self.status.account(), checked }
    }

    fn turn(&self) -> Turn {
        (Reverse(self.plan.job().priority), self.status.id)
    }

    /// The queues in which it has tasks.
    pub(crate) fn queues(&self) -> impl Iterator<Item = QueueKey> + '_ {
        self.queued.iter().map(|(needs, _)| self.queue_for(needs))
    }
}

impl Kernel {
    /// The job whose tasks a queue grants next.
    pub(crate) fn first_in(&self, key: &QueueKey) -> Option<&OpenJob> {
        self.job(self.queues.get(key)?.jobs.first()?.1)
    }

    pub(crate) fn queue_keys(&self) -> impl Iterator<Item = &QueueKey> {
        self.queues.keys()
    }

    /// The tasks in a queue.
    pub(crate) fn backlog(&self, now: Time, key: &QueueKey) -> Backlog {
        self.first_in(key).map_or_else(Backlog::default, |first| Backlog {
            waiting: self.queues[key].waiting,
            waited: (now - first.opened).into(),
            priority: first.plan.job().priority,
        })
    }

    pub(crate) fn take_stirred(&mut self) -> BTreeSet<QueueKey> {
        std::mem::take(&mut self.stirred)
    }

    /// How many jobs go before this one in a queue.
    pub(crate) fn jobs_ahead(&self, key: &QueueKey, job: &OpenJob) -> usize {
        self.queues.get(key).map_or(0, |queue| queue.jobs.range(..job.turn()).count())
    }

    /// The content of the inputs of a queue's first task.
    pub(crate) fn next_inputs(&mut self, cx: &mut Context, key: &QueueKey) -> Vec<Blob> {
        let next = self.draw(cx, key, 1, |_, _| true);
        next.map_or_else(Vec::new, |(_, draw)| blobs(&draw.work, &draw.points).collect())
    }

    /// Grants a site up to `most` of a queue's first tasks; or, if their job wants the site
    /// checked first, that check. It gets no second copy of a task that it runs.
    pub(crate) fn grant(
        &mut self,
        cx: &mut Context,
        key: &QueueKey,
        (agreement, name): (&Signed<Agreement>, &SiteName),
        (most, ration): (usize, Ration),
    ) -> Option<Granted> {
        let site = agreement.site;
        if !self.admits(key, site) {
            return None;
        }
        let is_wanted = |task: &Task, action: &Action| {
            let can_fail = task.attempts == 0 || task.attempts + 1 < action.retries;
            !task.is_live_at(site) && (can_fail || !matches!(ration, Ration::Probe(_)))
        };
        let (id, Draw { step, work_id, work, tasks, points }) =
            self.draw(cx, key, most, is_wanted)?;
        if self.jobs[&id].sites.get(&site).is_none_or(|(logged, _)| *logged != agreement.id) {
            self.log(cx, id, Entry::Agreed { agreement: agreement.clone(), name: name.clone() });
        }
        let job = &self.jobs[&id];
        if key.checked.is_some() && !job.checks.contains_key(&site) {
            return Some(self.grant_check(cx, id, site, &key.needs));
        }
        let next_attempt = |task| Attempt {
            task,
            number: job.begun.get(&task).map_or(0, |begun| begun.latest).max(job.earlier_attempts)
                + 1,
        };
        let attempts: Vec<Attempt> = tasks.into_iter().map(next_attempt).collect();
        let watch = self.jobs.get_mut(&id)?.watch.get_or_insert_default();
        self.experience.granted(&mut watch.campaign, site, attempts.len() as u64);
        if ration != Ration::Any {
            self.experience.probed();
        }
        self.log(cx, id, Entry::Granted { site, step, attempts: attempts.clone() });
        Some(Granted { job: id, attempts, work_id, work, points })
    }

    /// A queue's first tasks that can be made, but for those that have begun and are not wanted.
    /// Those that cannot be made fail.
    fn draw(
        &mut self,
        cx: &mut Context,
        key: &QueueKey,
        most: usize,
        is_wanted: impl Fn(&Task, &Action) -> bool,
    ) -> Option<(JobId, Draw)> {
        let mut passed = Bound::Unbounded;
        loop {
            let turn @ (_, id) =
                *self.queues.get(key)?.jobs.range((passed, Bound::Unbounded)).next()?;
            let (OpenJob { flow, begun, plan, .. }, stamp) =
                (&mut **self.jobs.get_mut(&id)?, cx.stamp());
            let is_wanted =
                |task: &Task| plan.step(task.step).action().is_none_or(|it| is_wanted(task, it));
            let (flow, is_wanted) = (flow.as_mut()?, |task| begun.get(&task).is_none_or(is_wanted));
            match flow.draw(cx.store, stamp, (&key.needs, most), is_wanted) {
                Ok(Some(Ok(draw))) => return Some((id, draw)),
                Ok(Some(Err(Unfit(task, reason)))) => {
                    flow.note_unfit(cx.store, task);
                    self.refuse(cx, id, task, reason);
                }
                Ok(None) => passed = Bound::Excluded(turn),
                Err(cause) => self.stall(id, &cause),
            }
        }
    }

    /// Brings the queues in line with the tasks that a job has ready.
    pub(super) fn requeue(&mut self, id: JobId) {
        let job = self.jobs.get_mut(&id).expect("the job is open");
        let flow = job.flow.iter().filter(|_| !job.status.cancelled && !job.is_paused);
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
            let (old, new) = (count_in(&before, needs), count_in(&job.queued, needs));
            let key = job.queue_for(needs);
            let queue = self.queues.entry(key.clone()).or_default();
            let leading = queue.priority();
            queue.waiting = queue.waiting + new - old;
            if new == 0 {
                queue.jobs.remove(&job.turn());
            } else {
                queue.jobs.insert(job.turn());
            }
            if queue.waiting == 0 {
                self.queues.remove(&key);
                self.stirred.insert(key);
            } else if new > old || queue.priority() != leading {
                self.stirred.insert(key);
            }
        }
    }
}
