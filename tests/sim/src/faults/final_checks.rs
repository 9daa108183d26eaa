//! The checks of a healed community: every job has ended, and nothing is still held.

use smartgrid_datastore::meet::OwnAdvert;
use smartgrid_magate::{JobState, TaskState};
use smartgrid_proto::message::Source;
use smartgrid_proto::{AttemptId, Stream};

use super::checker::Checker;
use super::counts::Milestone;
use super::promise::{Checked, Promise};
use super::record::JobRecord;
use super::snapshot::Snapshot;
use crate::world::World;

impl Checker {
    pub(super) fn all_ended(&self, world: &World) -> Checked {
        // One that was never acknowledged may have gone with the node that it was handed to.
        let is_due = |it: &JobRecord| it.is_acknowledged || world.nodes[it.origin].boot().is_some();
        self.jobs.iter().filter(|(_, record)| is_due(record)).try_for_each(|(id, record)| {
            Promise::JobsEnd.require(record.has_ended() && record.shown == record.written, || {
                let tally = record.shown.as_ref().map(|snapshot| snapshot.status.tally);
                format!("{id} of n{} stands at {tally:?}", record.home)
            })
        })
    }

    pub(super) fn nothing_held(&self, world: &World) -> Checked {
        for (index, node) in world.nodes.iter().enumerate() {
            let (Some((magate, store)), has) = (node.magate(), node.capacity()) else { continue };
            let load = store.row::<OwnAdvert>(&()).expect("a node has an advert").load;
            let is_free = (load.free_cores, load.free_memory, load.free_gpus, load.running)
                == (has.cores, has.memory, has.gpus, 0);
            Promise::NoLeak.require(is_free, || format!("n{index} advertises {load:?}"))?;
            let kept = node.attempts().next();
            Promise::NoLeak
                .require(kept.is_none(), || format!("n{index}'s runner keeps {kept:?}"))?;
            for &job in self.jobs.keys().chain(self.recalled(world).map(|(job, _)| job)) {
                // A site lets a home read a job's logs just while it holds any attempt of that job.
                let attempt = *AttemptId::all_of(job).start();
                let log = Source::Log { attempt, stream: Stream::Stdout };
                let holds = world.nodes.iter().any(|home| magate.may_pull(store, home.id(), log));
                Promise::NoLeak
                    .require(!holds, || format!("n{index} holds an attempt of {job}"))?;
            }
        }
        Ok(())
    }

    /// Reads every job once more, and counts how it and its tasks ended.
    pub(super) fn count_endings(&mut self, world: &World) -> Checked {
        for (&id, record) in self.jobs.iter_mut().filter(|(_, record)| record.is_acknowledged) {
            let (magate, store) = world.nodes[record.home].magate().expect("every job has a home");
            let snapshot =
                Snapshot::of(magate, store, id).expect("it was there after the last write");
            self.milestones.one(match snapshot.status.state() {
                JobState::Succeeded => Milestone::JobSucceeded,
                JobState::Cancelled => Milestone::JobCancelled,
                _ => Milestone::JobFailed,
            });
            for task in &snapshot.tasks {
                self.milestones.one(match task.state {
                    TaskState::Succeeded => Milestone::TaskSucceeded,
                    TaskState::Cancelled => Milestone::TaskCancelled,
                    TaskState::Lost => Milestone::TaskLost,
                    TaskState::Skipped => Milestone::TaskSkipped,
                    _ => Milestone::TaskFailed,
                });
                self.milestones.add(Milestone::TaskReused, task.is_reused);
                let winner = task.placed.as_ref().filter(|_| task.state == TaskState::Succeeded);
                let is_older = winner.is_some_and(|it| record.was_overtaken(it.0));
                self.milestones.add(Milestone::OlderAttemptWon, is_older);
            }
            record.show(snapshot)?;
        }
        Ok(())
    }
}
