//! Owners who take their machines back, and the promises about that and about checkpoints.

use std::collections::{BTreeMap, BTreeSet};

use smartgrid_magate::{TaskReport, TaskState};
use smartgrid_proto::{
    AttemptId, Ending, Eviction, JobId, Launch, NotLending, Object, Span, Time, Timestamp, Tree,
};

use super::checker::Checker;
use super::counts::Milestone;
use super::promise::{Checked, Promise};
use super::snapshot::Snapshot;
use super::trial::Trial;
use super::workload::pick;
use crate::world::{Node, Purpose, World};

/// Who made a checkpoint, and when. Of two of one task, the greater is the newer.
type Origin = (AttemptId, Span);

#[derive(Default)]
pub(super) struct LendingRecord {
    pub(super) checkpoints: BTreeMap<Tree, Origin>,
    /// The checkpoint that users had been shown when each attempt was granted.
    floors: BTreeMap<AttemptId, Option<Origin>>,
    /// The attempts that run at most once, and those that an owner has forced out.
    protected: BTreeSet<AttemptId>,
    forced: BTreeSet<AttemptId>,
}

impl Trial {
    /// By hand, for all guests or one job, or by the site's hours.
    pub(super) fn evict(&mut self) -> Checked {
        let has_guests = |node: &Node| {
            node.magate().is_some_and(|(it, store)| {
                it.running(store, Time::START).iter().any(|it| it.is_guest)
            })
        };
        let mut sites = Vec::from_iter(0..self.world.nodes.len());
        self.world.random.shuffle(&mut sites);
        let node =
            sites.iter().copied().find(|&it| has_guests(&self.world.nodes[it])).unwrap_or(sites[0]);
        let (one_job, by_force, by_hours) =
            (self.world.chance(0.3), self.world.chance(0.3), self.world.chance(0.3));
        let why = pick(&mut self.world.random, [NotLending::OutsideHours, NotLending::InUse]);
        self.narrate(|| {
            format!("n{node} evicts: one job {one_job}, force {by_force}, hours {by_hours}")
        });
        let concerned = self.world.call(node, Purpose::Scheduling, |magate, store, now| {
            if by_hours {
                magate.review_lending(store, now, Timestamp::default(), Some(why));
                return Vec::new();
            }
            let job = magate
                .running(store, now)
                .iter()
                .find(|it| one_job && it.is_guest)
                .map(|it| it.id.job);
            magate.evict(store, now, (job, None), by_force)
        });
        for guest in concerned.into_iter().flatten().filter(|_| by_force) {
            self.checker.lending.forced.insert(guest.id);
        }
        self.check(node)
    }

    pub(super) fn lend_again(&mut self, node: usize) {
        self.world.call(node, Purpose::Scheduling, |magate, store, now| {
            magate.undo_eviction(store, now, None);
            magate.review_lending(store, now, Timestamp::default(), None);
        });
    }
}

impl Checker {
    fn origin(&self, task: &TaskReport) -> Option<Origin> {
        task.checkpoint.map(|it| self.lending.checkpoints[&it.files])
    }

    pub(super) fn evicted(&mut self, id: AttemptId, why: Eviction) -> Checked {
        self.milestones.one(if why == Eviction::Preempted {
            Milestone::GuestPreempted
        } else {
            Milestone::GuestEvicted
        });
        Promise::EvictionFree.require(
            !self.lending.protected.contains(&id) || self.lending.forced.contains(&id),
            || format!("{id} runs at most once, and {why}"),
        )
    }

    /// A retry may give a task other inputs, with which it rightly starts afresh.
    pub(super) fn note_grant(&mut self, id: AttemptId) {
        let record = &self.jobs[&id.job];
        let shown = record.shown.as_ref().filter(|_| record.pass() == 0);
        let floor = shown.and_then(|it| self.origin(it.task(id.attempt.task)?));
        self.lending.floors.entry(id).or_insert(floor.filter(|(by, _)| *by < id));
    }

    pub(super) fn check_resumption(&mut self, site: &Node, launch: &Launch) -> Checked {
        let (id, files) = (launch.attempt, launch.resume.map(|it| it.files));
        self.milestones.add(Milestone::LaunchFromCheckpoint, files.is_some());
        self.lending.protected.extend(launch.work.action.at_most_once.then_some(id));
        let is_here = files.is_none_or(|tree| site.has_file(id.job, Object::Tree(tree)));
        Promise::StartsReady.require(is_here, || format!("{id} starts without its checkpoint"))?;
        let (origin, floor) =
            (files.map(|it| self.lending.checkpoints[&it]), self.lending.floors.get(&id));
        let is_own =
            origin.is_none_or(|(by, _)| (by.job, by.attempt.task) == (id.job, id.attempt.task));
        Promise::CheckpointNewest
            .require(is_own && floor.is_none_or(|floor| *floor <= origin), || {
                format!("{id} goes on from {origin:?}, though {floor:?} was safe")
            })
    }

    /// For a final answer of a job's home. `latest` is what that would answer by now.
    pub(super) fn check_lending(
        &self,
        world: &World,
        answer: &Snapshot,
        latest: &Snapshot,
        is_replicated: bool,
    ) -> Checked {
        let (id, record) = (answer.status.id, &self.jobs[&answer.status.id]);
        let shown = record.shown.as_ref().filter(|it| it.status.pass == answer.status.pass);
        for task in &answer.tasks {
            let how = || format!("{id} has {task:?}");
            let was_evicted =
                task.outcome.as_ref().is_some_and(|it| matches!(it.ending, Ending::Evicted(_)));
            let is_once =
                || record.job.steps.iter().filter_map(|it| it.action()).any(|it| it.at_most_once);
            Promise::EvictionFree
                .require(task.state != TaskState::Failed || !was_evicted || is_once(), how)?;
            let before = shown.and_then(|it| self.origin(it.task(task.index)?));
            Promise::CheckpointNewest.require(
                before <= self.origin(task) || task.state == TaskState::Succeeded,
                || format!("it was {before:?}, and {}", how()),
            )?;
            if is_replicated
                && latest.task(task.index).is_some_and(|it| it.checkpoint == task.checkpoint)
            {
                Promise::CheckpointKept.require(
                    world.nodes.iter().filter(|it| holds(it, id, task)).count() >= 2,
                    how,
                )?;
            }
        }
        Ok(())
    }
}

fn holds(node: &Node, job: JobId, task: &TaskReport) -> bool {
    task.checkpoint.is_none_or(|it| node.has_file(job, Object::Tree(it.files)))
}

/// For what a node would say of a job now.
pub(super) fn check_files(node: &Node, snapshot: &Snapshot) -> Checked {
    let id = snapshot.status.id;
    snapshot.tasks.iter().try_for_each(|task| {
        Promise::CheckpointKept
            .require(holds(node, id, task), || format!("{id} has {task:?} without its files"))
    })
}
