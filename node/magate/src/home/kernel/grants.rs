//! Granting: taking the first tasks from a queue for a site, and logging that.

use std::ops::Bound;
use std::sync::Arc;

use super::records::LogEntry;
use smartgrid_proto::message::{Agreement, WorkId};
use smartgrid_proto::{
    Action, Attempt, FileEntry, JobId, Object, Point, Signed, SiteName, Time, Work,
};

use super::flow::{InvalidTask, TaskGroup};
use super::job::Task;
use super::{Kernel, OpenJob, QueueKey, checks};
use crate::context::Context;
use crate::external::selection::{Demand, GrantLimit, Shortlist};
use crate::external::{Candidate, selection};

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
    pub(crate) fn objects(&self) -> impl Iterator<Item = Object> + '_ {
        objects(&self.work, &self.points)
    }
}

fn objects<'a>(work: &'a Work, points: &'a [Point]) -> impl Iterator<Item = Object> + 'a {
    let own = points.iter().flat_map(|point| &point.inputs).filter_map(FileEntry::object);
    let checkpoints = points.iter().filter_map(|point| Some(Object::Tree(point.resume?.files)));
    work.objects().chain(own).chain(checkpoints)
}

impl Kernel {
    /// The sites to ask for a queue that has had tasks since some time.
    pub(crate) fn shortlist(
        &mut self,
        cx: &mut Context,
        (key, since): (&QueueKey, Time),
        candidates: Vec<Candidate>,
    ) -> Shortlist {
        let waiting = self.queues.backlog(cx.now, key).waiting;
        let first = self.queues.next(key, Bound::Unbounded).map(|(_, id)| id);
        first.into_iter().for_each(|id| self.unpark(cx, id));
        let Some(job) = first.and_then(|id| self.jobs.get_mut(id)) else {
            return Shortlist::default();
        };
        let next = job.flow.as_ref().and_then(|flow| flow.next_action(&key.needs));
        let has_retries = next.is_some_and(|action| action.retries > 0);
        let method = job.method(cx.settings);
        let demand = Demand { needs: &key.needs, method, waiting, since, has_retries };
        let records = &mut job.stats.get_or_insert_default().records;
        selection::shortlist(cx, (&self.experience, records), &demand, candidates)
    }

    /// The content of the inputs of a queue's first task.
    pub(crate) fn next_inputs(&mut self, cx: &mut Context, key: &QueueKey) -> Vec<Object> {
        let next = self.next_tasks(cx, key, 1, |_, _| true);
        next.map_or_else(Vec::new, |(_, group)| objects(&group.work, &group.points).collect())
    }

    /// Grants a site up to `most` of a queue's first tasks, or the job's site check if that has yet
    /// to run there. A site gets no second copy of a task that it already runs.
    pub(crate) fn grant(
        &mut self,
        cx: &mut Context,
        key: &QueueKey,
        (agreement, name): (&Signed<Agreement>, &SiteName),
        (most, limit): (usize, GrantLimit),
    ) -> Option<Granted> {
        let (site, now) = (agreement.site, cx.now);
        if !self.jobs.admits(key, site) {
            return None;
        }
        let is_wanted = |task: &Task, action: &Action| {
            let can_fail = task.attempts == 0 || task.attempts + 1 < action.retries;
            let stays_away = task.avoids.is_some_and(|(at, until)| at == site && now < until);
            !task.is_live_at(site)
                && !stays_away
                && (can_fail || !matches!(limit, GrantLimit::Probe(_)))
        };
        let (id, TaskGroup { step, work_id, work, tasks, mut points }) =
            self.next_tasks(cx, key, most, is_wanted)?;
        if self.jobs[id].sites.get(&site).is_none_or(|(logged, _)| *logged != agreement.id) {
            self.log(cx, id, LogEntry::Agreed { agreement: agreement.clone(), name: name.clone() });
        }
        let job = &self.jobs[id];
        if key.checked.is_some() && !job.checks.contains_key(&site) {
            let (granted, entry) = checks::grant(cx, job, site, &key.needs);
            self.log(cx, id, entry);
            return Some(granted);
        }
        let latest =
            |task| job.begun.get(&task).map_or(0, |it| it.latest).max(job.earlier_attempts);
        let next_attempt = |task| Attempt { task, number: latest(task) + 1 };
        let attempts: Vec<Attempt> = tasks.into_iter().map(next_attempt).collect();
        let stats = self.jobs.get_mut(id)?.stats.get_or_insert_default();
        self.experience.granted(&mut stats.records, site, attempts.len() as u64);
        if limit != GrantLimit::Any {
            self.experience.probed();
        }
        self.log(cx, id, LogEntry::Granted { site, step, attempts: attempts.clone() });
        for (point, attempt) in points.iter_mut().zip(&attempts) {
            point.resume = self.jobs.get(id).and_then(|job| job.resume(cx.store, attempt.task));
        }
        Some(Granted { job: id, attempts, work_id, work, points })
    }

    /// A queue's first tasks. One that has been tried before is skipped unless it `is_wanted`, and
    /// one whose values give no valid command or path is failed on the way.
    fn next_tasks(
        &mut self,
        cx: &mut Context,
        key: &QueueKey,
        most: usize,
        is_wanted: impl Fn(&Task, &Action) -> bool,
    ) -> Option<(JobId, TaskGroup)> {
        let mut passed = Bound::Unbounded;
        loop {
            let turn @ (_, id) = self.queues.next(key, passed)?;
            self.unpark(cx, id);
            let Some(OpenJob { flow, begun, plan, .. }) = self.jobs.get_mut(id) else {
                passed = Bound::Excluded(turn);
                continue;
            };
            let stamp = cx.stamp();
            let is_wanted =
                |task: &Task| plan.step(task.step).action().is_none_or(|it| is_wanted(task, it));
            let (flow, is_wanted) = (flow.as_mut()?, |task| begun.get(&task).is_none_or(is_wanted));
            match flow.next_tasks(cx.store, stamp, (&key.needs, most), is_wanted) {
                Ok(Some(Ok(group))) => return Some((id, group)),
                Ok(Some(Err(InvalidTask(task, reason)))) => {
                    flow.note_invalid(cx.store, task);
                    self.refuse(cx, id, task, reason);
                }
                Ok(None) => passed = Bound::Excluded(turn),
                Err(cause) => self.stall(id, &cause),
            }
        }
    }
}
