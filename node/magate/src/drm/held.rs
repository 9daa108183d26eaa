//! An attempt as its site holds it, in memory and on disk.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smartgrid_datastore::{Mark, table};
use smartgrid_proto::wire::v1::{Progress, QueueId};
use smartgrid_proto::{Allocation, AttemptId, Epoch, Outcome, RunnerId, SiteId, Span, Work};

table! {
    /// Written before an attempt is launched, and deleted when its home releases it.
    pub(super) HeldRows: AttemptId => Row, in Held;
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Row {
    pub(super) home: SiteId,
    pub(super) epoch: Epoch,
    /// The only runner that may have started it.
    pub(super) runner: RunnerId,
    pub(super) outcome: Option<Arc<Outcome>>,
}

/// Where an attempt comes from, and on what terms.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Origin {
    pub(crate) home: SiteId,
    pub(crate) epoch: Epoch,
    pub(crate) queue: QueueId,
    pub(crate) wall_time: Option<Span>,
}

#[derive(Debug)]
pub(super) struct Held {
    pub(super) home: SiteId,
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
        slot: Option<Allocation>,
        row: Option<Mark>,
    },
    Running {
        slot: Allocation,
    },
    Finished(Arc<Outcome>),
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

    pub(super) fn slot(&self) -> Option<&Allocation> {
        match self {
            Self::Pending { slot, .. } => slot.as_ref(),
            Self::Running { slot, .. } => Some(slot),
            Self::Finished(_) => None,
        }
    }
}
