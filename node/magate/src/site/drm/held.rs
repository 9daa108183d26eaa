//! An attempt as its site holds it, in memory and on disk.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smartgrid_datastore::{Mark, table};
use smartgrid_proto::message::{Progress, QueueId};
use smartgrid_proto::{
    AttemptId, Epoch, Object, Outcome, PublicKey, RunnerId, SiteId, Slot, Span, Work,
};

table! {
    /// Written before an attempt is launched, and deleted when its home releases it.
    pub(super) HeldRows: AttemptId => Row, in Held;
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Row {
    pub(super) home: SiteId,
    pub(super) user: Option<PublicKey>,
    pub(super) epoch: Epoch,
    /// The only runner that may have started it.
    pub(super) runner: RunnerId,
    pub(super) outcome: Option<Arc<Outcome>>,
}

/// Whose an attempt is.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Tenant {
    pub(crate) home: SiteId,
    pub(crate) user: Option<PublicKey>,
}

/// Where an attempt comes from, and on what terms.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Origin {
    pub(crate) tenant: Tenant,
    pub(crate) epoch: Epoch,
    pub(crate) queue: QueueId,
    pub(crate) wall_time: Option<Span>,
}

#[derive(Debug)]
pub(super) struct HeldAttempt {
    pub(super) home: SiteId,
    pub(super) user: Option<PublicKey>,
    pub(super) epoch: Epoch,
    /// Unknown after a restart.
    pub(super) queue: Option<QueueId>,
    pub(super) state: State,
}

#[derive(Debug)]
pub(super) enum State {
    /// It starts once it has a slot and its row, written when its inputs are here, is durable.
    Pending {
        number: u64,
        work: Arc<Work>,
        wall_time: Option<Span>,
        slot: Option<Slot>,
        row: Option<Mark>,
    },
    Running {
        slot: Slot,
        /// Unknown after a restart.
        work: Option<Arc<Work>>,
    },
    Finished(Arc<Outcome>),
}

impl HeldAttempt {
    pub(super) fn row(&self, runner: RunnerId, outcome: Option<Arc<Outcome>>) -> Row {
        Row { home: self.home, user: self.user, epoch: self.epoch, runner, outcome }
    }
}

impl State {
    /// What its home is told, if anything.
    pub(super) fn progress(&self) -> Option<Progress> {
        match self {
            Self::Pending { .. } => None,
            Self::Running { .. } => Some(Progress::Started),
            Self::Finished(outcome) => Some(Progress::Finished(Arc::clone(outcome))),
        }
    }

    /// The files that it needs, or has left.
    pub(super) fn files(&self) -> Vec<Object> {
        match self {
            Self::Pending { work, .. } | Self::Running { work: Some(work), .. } => {
                work.objects().collect()
            }
            Self::Running { work: None, .. } => Vec::new(),
            Self::Finished(outcome) => outcome.objects().collect(),
        }
    }

    pub(super) fn slot(&self) -> Option<&Slot> {
        match self {
            Self::Pending { slot, .. } => slot.as_ref(),
            Self::Running { slot, .. } => Some(slot),
            Self::Finished(_) => None,
        }
    }
}
