//! The promises that concern a replicated job's homes and keepers.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use smartgrid_magate::{Residence, TaskReport};
use smartgrid_proto::{Epoch, JobId, TaskIndex};

use super::checker::Checker;
use super::counts::Milestone;
use super::promise::{Checked, Promise};
use super::snapshot::{Snapshot, agrees};
use crate::world::World;

/// What the nodes that hold one job have said of it between them.
#[derive(Debug, Default)]
pub(super) struct ReplicaHistory {
    /// Who has decided in each epoch.
    homes: BTreeMap<Epoch, usize>,
    /// Each task's result in each pass. A lasting one is that of all passes.
    results: BTreeMap<(TaskIndex, Option<u32>), TaskReport>,
    /// The members, as its latest home last named them.
    members: Vec<usize>,
}

impl ReplicaHistory {
    /// Checks a final snapshot, from whichever node, against all others.
    pub(super) fn agree(&mut self, node: usize, snapshot: &Snapshot) -> Checked {
        for task in snapshot.tasks.iter().filter(|it| it.state.has_ended() && it.placed.is_some()) {
            let pass = (!snapshot.is_lasting(task)).then_some(snapshot.status.pass);
            let first = self.results.entry((task.index, pass)).or_insert_with(|| task.clone());
            Promise::ResultFinal.require(agrees(first, task) || agrees(task, first), || {
                let id = snapshot.status.id;
                format!("a task of {id} was {first:?}, and at n{node} is {task:?}")
            })?;
        }
        Ok(())
    }
}

impl Checker {
    /// A node acts as a job's home in an epoch.
    pub(super) fn decides(&mut self, node: usize, job: JobId, epoch: Epoch) -> Checked {
        let Some(record) = self.jobs.get_mut(&job) else { return Ok(()) };
        match record.history.homes.entry(epoch) {
            Entry::Occupied(first) => Promise::OneHome.require(*first.get() == node, || {
                format!("n{} and n{node} both decide {job} in {epoch:?}", first.get())
            }),
            Entry::Vacant(none) => {
                none.insert(node);
                if record.history.homes.keys().next_back() == Some(&epoch) {
                    self.milestones.add(Milestone::TakenOver, record.home != node);
                    record.home = node;
                }
                Ok(())
            }
        }
    }

    pub(super) fn note_members(&mut self, job: JobId, members: Vec<usize>) {
        let Some(record) = self.jobs.get_mut(&job) else { return };
        let known = &mut record.history.members;
        self.milestones.add(Milestone::JobReplicated, known.is_empty() && !members.is_empty());
        self.milestones.add(Milestone::KeeperReplaced, known.len() > members.len());
        *known = members;
    }

    /// Each replicated job has three members again if there are three sites, and they show what
    /// its home shows. So does the node that accepted it.
    pub(super) fn all_kept(&self, world: &World) -> Checked {
        let living = world.nodes.iter().filter(|node| node.boot().is_some()).count();
        for (&id, record) in self.jobs.iter().filter(|(_, record)| record.is_acknowledged) {
            let home = world.nodes[record.home].magate();
            let is_home =
                home.is_some_and(|(it, store)| it.residence(store, id) == Residence::Here);
            Promise::ThreeCopies.require(is_home, || format!("{id} has no home"))?;
            let Some(custody) = home.and_then(|(magate, store)| magate.custody(store, id)) else {
                continue;
            };
            let members = custody.members.iter().map(|it| world.index_of(it.site));
            let holders = Vec::from_iter(members.filter(|&it| world.nodes[it].boot().is_some()));
            Promise::ThreeCopies
                .require(holders.len() == living.min(3), || format!("{id} has {custody:?}"))?;
            for node in holders.into_iter().chain([world.index_of(custody.origin)]) {
                let Some((magate, store)) = world.nodes[node].magate() else { continue };
                let snapshot =
                    magate.read_barrier(store, id).and_then(|_| Snapshot::of(magate, store, id));
                let outcomes = snapshot.iter().flat_map(|it| &it.tasks).flat_map(|it| &it.outcome);
                let mut files = outcomes.flat_map(|it| it.objects());
                let has_files = files.all(|it| world.nodes[node].has_file(id, it));
                Promise::ThreeCopies.require(snapshot == record.shown && has_files, || {
                    format!("n{node} has {id} as {snapshot:?}")
                })?;
            }
        }
        Ok(())
    }
}
