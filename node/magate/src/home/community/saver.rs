//! Bringing running attempts' checkpoints home. A site offers an attempt's next only once it has
//! been told that the last is safe, which for a replicated job is when two nodes have it.

use std::collections::BTreeMap;
use std::sync::Arc;

use smartgrid_proto::message::Order;
use smartgrid_proto::{AttemptId, Checkpoint, HomeTag, JobId, Object, SiteId, Span};
use tracing::warn;

use crate::context::Context;
use crate::home::kernel::Kernel;
use crate::{Effect, PullFailure, Transfer};

/// The checkpoints that are on their way, each from its site.
#[derive(Debug, Default)]
pub(crate) struct Saver(BTreeMap<AttemptId, (SiteId, Arc<Checkpoint>)>);

impl Saver {
    /// A site offers the checkpoint of an open attempt, and will again until it has an answer.
    pub(super) fn on_offer(
        &mut self,
        cx: &mut Context,
        kernel: &mut Kernel,
        (from, id): (SiteId, AttemptId),
        checkpoint: Arc<Checkpoint>,
    ) {
        if self.0.contains_key(&id) || kernel.jobs.is_checkpoint_in_use(id) {
            return;
        }
        if !kernel.jobs.is_newer(cx.store, id, &checkpoint) {
            return confirm(cx, from, id, checkpoint.ran);
        }
        let (ran, objects) = (checkpoint.ran, vec![Object::Tree(checkpoint.files)]);
        self.0.insert(id, (from, checkpoint));
        match from == cx.me() {
            true => self.on_pulled(cx, kernel, (id, ran), Ok(())),
            false => {
                cx.emit(Effect::Pull { from, transfer: Transfer::Checkpoint(id, ran), objects })
            }
        }
    }

    pub(crate) fn on_pulled(
        &mut self,
        cx: &mut Context,
        kernel: &mut Kernel,
        (id, ran): (AttemptId, Span),
        result: Result<(), PullFailure>,
    ) {
        let is_awaited = self.0.get(&id).is_some_and(|(_, it)| it.ran == ran);
        let Some((site, checkpoint)) = is_awaited.then(|| self.0.remove(&id)).flatten() else {
            return;
        };
        match result {
            _ if !kernel.jobs.is_open_at(site, id) => {}
            Ok(()) if kernel.jobs.is_checkpoint_in_use(id) => {}
            Ok(()) => {
                kernel.save_checkpoint(cx, id, checkpoint);
                confirm(cx, site, id, ran);
            }
            Err(cause) => {
                warn!(job = %id.job, peer = %site.tag(), %cause, "a checkpoint did not arrive");
                if cause == PullFailure::Unavailable {
                    confirm(cx, site, id, ran);
                }
            }
        }
    }

    /// An attempt has ended at a site. Its outcome has any checkpoint that is still wanted.
    pub(super) fn stop(&mut self, cx: &mut Context, site: SiteId, id: AttemptId) {
        if let Some((_, checkpoint)) = self.0.get(&id).filter(|(from, _)| *from == site) {
            cx.emit(Effect::StopPull(Transfer::Checkpoint(id, checkpoint.ran)));
            self.0.remove(&id);
        }
    }

    pub(super) fn forget(&mut self, job: JobId) {
        self.0.retain(|id, _| id.job != job);
    }

    /// Each with the home whose cache holds it.
    pub(super) fn expected_files(&self) -> impl Iterator<Item = (HomeTag, Object)> + '_ {
        self.0.iter().map(|(id, (_, it))| (id.job.home, Object::Tree(it.files)))
    }
}

fn confirm(cx: &mut Context, site: SiteId, id: AttemptId, ran: Span) {
    cx.order(site, id.job, vec![id.attempt], Order::Saved(ran));
}
