//! The checkpoints of running attempts, which a site offers to their homes one at a time.

use std::sync::Arc;

use smartgrid_proto::{AttemptId, Checkpoint, Object, Span, Tree};

use super::Drm;
use super::held::{HeldAttempt, State};
use super::reminders::FIRST_REMINDER;
use crate::Effect;
use crate::context::Context;
use crate::site::cache;

#[derive(Debug, Default)]
pub(super) struct Checkpoints {
    /// It is kept even when its home has it, as the next shares the files that have not changed.
    newest: Option<Arc<Checkpoint>>,
    /// The one that the home is to fetch. A slow line would never get one home if each replaced it.
    pub(super) offered: Option<Arc<Checkpoint>>,
}

impl Checkpoints {
    pub(super) fn trees(&self) -> impl Iterator<Item = Tree> + '_ {
        self.newest.iter().chain(&self.offered).map(|it| it.files)
    }

    /// The newest, unless its home has it.
    pub(super) fn unsaved(&self) -> Option<Box<Checkpoint>> {
        self.offered.as_ref().and(self.newest.as_deref()).cloned().map(Box::new)
    }
}

impl Drm {
    pub(crate) fn on_saved(&mut self, cx: &mut Context, id: AttemptId, checkpoint: Checkpoint) {
        if self.held.get(&id).is_some_and(|held| held.home != cx.me()) {
            cache::note(cx.store, id.job, [Object::Tree(checkpoint.files)]);
        }
        self.change_checkpoints(cx, id, |all| {
            if all.newest.as_ref().is_none_or(|it| it.ran < checkpoint.ran) {
                all.newest = Some(checkpoint.into());
                all.offered = all.offered.take().or(all.newest.clone());
            }
        });
    }

    /// The home has no more use for the checkpoint that was made after this time.
    pub(crate) fn on_confirmed(&mut self, cx: &mut Context, id: AttemptId, ran: Span) {
        self.change_checkpoints(cx, id, |all| {
            if all.offered.as_ref().is_some_and(|it| it.ran == ran) {
                all.offered = all.newest.clone().filter(|it| it.ran > ran);
            }
        });
    }

    /// Tells the home of a new offer, and drops the files that are no longer needed.
    fn change_checkpoints(
        &mut self,
        cx: &mut Context,
        id: AttemptId,
        change: impl FnOnce(&mut Checkpoints),
    ) {
        let Some(&mut HeldAttempt {
            home, state: State::Running { ref mut checkpoints, .. }, ..
        }) = self.held.get_mut(&id)
        else {
            return;
        };
        let (before, offered) = (Vec::from_iter(checkpoints.trees()), checkpoints.offered.clone());
        change(checkpoints);
        for tree in before.into_iter().filter(|&old| checkpoints.trees().all(|it| it != old)) {
            discard(cx, id, tree);
        }
        if checkpoints.offered.is_some() && checkpoints.offered != offered {
            self.report(cx, home, id);
            self.remind_within(cx, home, FIRST_REMINDER);
        }
    }
}

pub(super) fn discard(cx: &mut Context, id: AttemptId, tree: Tree) {
    cx.emit(Effect::Discard(id.job.home, tree));
}
