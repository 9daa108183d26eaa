//! Users who hold, change and delete their jobs, and the promises about that.

use smartgrid_magate::{MaGate, Residence};
use smartgrid_proto::{Changes, JobId};

use super::checker::Checker;
use super::counts::Milestone;
use super::promise::{Checked, Promise};
use super::record::JobRecord;
use super::trial::Trial;
use super::workload::pick;
use crate::world::{Purpose, World};

impl Trial {
    pub(super) fn hold_or_release(&mut self) -> Checked {
        let Some((id, home)) = self.some_job(|has_ended| !has_ended) else { return Ok(()) };
        self.hold(home, id, !self.checker.jobs[&id].is_held())
    }

    fn hold(&mut self, home: usize, id: JobId, holds: bool) -> Checked {
        let asked = self.world.call(home, Purpose::Scheduling, |magate, store, now| {
            magate.residence(store, id) == Residence::Here
                && magate.hold(store, now, id, holds).is_ok()
        });
        if asked == Some(true) {
            self.narrate(|| format!("{id} is held: {holds}"));
            self.checker.milestones.add(Milestone::JobHeld, holds);
            self.checker.jobs.entry(id).and_modify(|record| record.was_released |= !holds);
        }
        self.check(home)
    }

    pub(super) fn update(&mut self) -> Checked {
        let Some((id, home)) = self.some_job(|has_ended| !has_ended) else { return Ok(()) };
        let random = &mut self.world.random;
        let changes = Changes {
            priority: Some(random.i32(-1..=1)),
            cores: pick(random, [None, Some(1), Some(2)]),
            max_running: pick(random, [None, None, Some(1), Some(4)]),
            ..Changes::default()
        };
        let asked = self.world.call(home, Purpose::Scheduling, |magate, store, now| {
            magate.residence(store, id) == Residence::Here
                && magate.update(store, now, id, changes).is_ok()
        });
        if asked == Some(true) {
            self.narrate(|| format!("{id} is updated"));
            self.checker.milestones.one(Milestone::JobUpdated);
        }
        self.check(home)
    }

    pub(super) fn delete(&mut self) -> Checked {
        let Some((id, home)) = self.some_job(|has_ended| has_ended) else { return Ok(()) };
        if self.submissions.iter().any(|(_, job)| job.after.contains(&id)) {
            return Ok(());
        }
        if self.delete_at(home, id) {
            self.checker.milestones.one(Milestone::JobDeleted);
            self.checker.deleted.extend(self.checker.jobs.remove_entry(&id));
        }
        self.check(home)
    }

    fn delete_at(&mut self, node: usize, id: JobId) -> bool {
        let asked = self.world.call(node, Purpose::Scheduling, |magate, store, now| {
            magate.residence(store, id) == Residence::Here && magate.delete(store, now, id).is_ok()
        });
        (asked == Some(true)).then(|| self.narrate(|| format!("n{node} deletes {id}"))).is_some()
    }

    /// Users release what is held, and delete again what a crash or a takeover has brought back.
    pub(super) fn tidy_up(&mut self) -> Checked {
        let held = self.checker.jobs.iter().filter(|(_, it)| it.is_held() && !it.has_ended());
        for (id, home) in Vec::from_iter(held.map(|(&id, it)| (id, it.home))) {
            self.hold(home, id, false)?;
        }
        for id in Vec::from_iter(self.checker.deleted.keys().copied()) {
            for node in 0..self.world.nodes.len() {
                if knows(&self.world, node, id) && !self.delete_at(node, id) {
                    self.world.call(node, Purpose::Scheduling, |magate, store, now| {
                        if magate.residence(store, id) == Residence::Here {
                            magate.cancel(store, now, id);
                        }
                    });
                }
                self.check(node)?;
            }
        }
        Ok(())
    }
}

/// A site that was asked to keep a job, and then got nothing of it, does not count.
fn knows(world: &World, node: usize, job: JobId) -> bool {
    let status = |(magate, store): (&MaGate, _)| magate.jobs().tentative_status(store, job);
    world.nodes[node].magate().map(status).is_some_and(|it| !matches!(it, Ok(None)))
}

impl Checker {
    /// The deleted jobs, unless a node has lost its disk, and so perhaps their recalls.
    pub(super) fn recalled(&self, world: &World) -> impl Iterator<Item = (&JobId, &JobRecord)> {
        let has_all = world.nodes.iter().all(|node| node.boot().is_some());
        self.deleted.iter().filter(move |_| has_all)
    }

    pub(super) fn all_deleted(&self, world: &World) -> Checked {
        for (&id, record) in self.recalled(world) {
            for (index, node) in world.nodes.iter().enumerate() {
                let mut homes = world.nodes.iter().filter_map(|it| it.magate());
                let is_awaited =
                    homes.any(|it| MaGate::is_unconfirmed(it.1, node.id(), id).unwrap_or(true));
                let has_files = record.sites.contains(&index) && !node.purged.contains(&id);
                let is_known = knows(world, index, id);
                Promise::DeletedEverywhere.require(!is_known && !is_awaited && !has_files, || {
                    format!("n{index} knows {id}: {is_known}; is awaited: {is_awaited}; has its files: {has_files}")
                })?;
            }
        }
        Ok(())
    }
}
