//! The stand-in for tasks' checkpoints.
//!
//! A program writes its state once in each interval, and not when it is told to stop. The size of
//! a checkpoint is the work that it holds, in milliseconds.

use std::time::Duration;

use smartgrid_magate::Event;
use smartgrid_proto::{AttemptId, Blob, Checkpoint, Hash, HomeTag, Launch, Object, Size, Tree};

use super::{BackgroundWork, Fact, Purpose, World, WorldEvent};

const DISCARDING: Duration = Duration::from_millis(20);

#[derive(Clone, Copy)]
pub(super) struct Saving {
    every: Duration,
    done_before: Duration,
}

/// The work that an attempt need not repeat.
pub(crate) fn work_done(launch: &Launch) -> Duration {
    Duration::from_millis(launch.resume.map_or(0, |resume| resume.files.size.0))
}

impl World {
    pub(super) fn begin_saving(&mut self, node: usize, launch: &Launch) {
        let action = &launch.work.action;
        if !action.checkpoint.is_empty() {
            let every = action.checkpoint_every.unwrap_or(Checkpoint::USUAL_INTERVAL).duration();
            self.saving.insert(launch.attempt, Saving { every, done_before: work_done(launch) });
            self.schedule(node, every, WorldEvent::CheckpointDue(launch.attempt));
        }
    }

    pub(super) fn save_checkpoint(&mut self, node: usize, attempt: AttemptId) {
        let Some((_, None)) = self.nodes[node].tasks.get(&attempt) else { return };
        self.schedule(node, self.saving[&attempt].every, WorldEvent::CheckpointDue(attempt));
        if let Some(checkpoint) = self.take_checkpoint(node, attempt) {
            self.notify_magate(node, Event::Saved(attempt, checkpoint));
        }
    }

    /// Puts the state of an attempt into its site's file store, if it has a checkpoint.
    pub(super) fn take_checkpoint(
        &mut self,
        node: usize,
        attempt: AttemptId,
    ) -> Option<Checkpoint> {
        let Saving { every, done_before } = *self.saving.get(&attempt)?;
        let ran = self.now - self.runs[&attempt].start;
        let done = done_before + every * (ran.as_millis() / every.as_millis()) as u32;
        let hash = Hash::of(Checkpoint::stamp(attempt, ran.into()).as_str().as_bytes());
        let (listing, size) = (Blob { hash, size: Size(40) }, Size(done.as_millis() as u64));
        let files = Tree { listing, content: hash, entries: 2, size };
        self.nodes[node].files.insert(Object::Tree(files));
        self.note(|| Fact::Saved(attempt, ran.into(), files));
        Some(Checkpoint { files, ran: ran.into(), logs: Default::default() })
    }

    pub(super) fn begin_discard(&mut self, node: usize, home: HomeTag, tree: Tree) {
        self.start_background(node, DISCARDING, BackgroundWork::Discard(home, tree));
    }

    /// As in the daemon, it goes unless the MaGate still needs it, by an answer that is durable.
    pub(super) fn discard(&mut self, node: usize, home: HomeTag, tree: Tree) {
        if self.nodes[node].magate().is_some_and(|(_, store)| !store.is_durable(store.mark())) {
            return self.begin_discard(node, home, tree);
        }
        let needed =
            self.call(node, Purpose::Scheduling, |magate, store, _| magate.needed_trees(store));
        if needed.is_some_and(|it| !it.expect("the store is in memory").contains(&(home, tree))) {
            self.nodes[node].files.remove(&Object::Tree(tree));
        }
    }
}
