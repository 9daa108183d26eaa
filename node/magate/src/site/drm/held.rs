//! An attempt as its site holds it, in memory and on disk.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smartgrid_datastore::{Mark, table};
use smartgrid_proto::message::{Progress, QueueId};
use smartgrid_proto::{
    AttemptId, Epoch, Launch, Object, Outcome, PublicKey, RunnerId, SiteId, Slot, Span, Work,
};
use tracing::debug;

use crate::context::Context;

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

/// What an attempt is to run.
#[derive(Debug, Clone)]
pub(super) struct Task {
    pub(super) number: u64,
    pub(super) work: Arc<Work>,
    pub(super) wall_time: Option<Span>,
}

#[derive(Debug)]
pub(super) enum State {
    /// It starts once it has a slot and its row, written when its inputs are here, is durable.
    Pending {
        task: Task,
        slot: Option<Slot>,
        row: Option<Mark>,
    },
    /// The runner has it, and starts it after the attempts before it in its lane.
    Queued {
        task: Task,
        is_cancelled: bool,
    },
    Running {
        slot: Slot,
        /// Unknown after a restart.
        work: Option<Arc<Work>>,
    },
    Finished(Arc<Outcome>),
}

impl Task {
    /// The order to start an attempt at it, for a home.
    pub(super) fn launch(
        &self,
        cx: &Context,
        (attempt, home): (AttemptId, SiteId),
        slot: &Slot,
        lane: AttemptId,
    ) -> Launch {
        let Self { number, work, wall_time } = self.clone();
        debug!(job = %attempt.job, task = %attempt.attempt.task, peer = %home.tag(), "launching");
        let is_guest = home != cx.me() || attempt.job.home != cx.me().tag();
        Launch { attempt, number, work, slot: slot.clone(), wall_time, is_guest, lane }
    }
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
            Self::Pending { .. } | Self::Queued { .. } => None,
            Self::Running { .. } => Some(Progress::Started),
            Self::Finished(outcome) => Some(Progress::Finished(Arc::clone(outcome))),
        }
    }

    /// Whether the runner has it, and it has not ended.
    pub(super) fn is_launched(&self) -> bool {
        matches!(self, Self::Queued { .. } | Self::Running { .. })
    }

    pub(super) fn work(&self) -> Option<&Arc<Work>> {
        match self {
            Self::Pending { task, .. } | Self::Queued { task, .. } => Some(&task.work),
            Self::Running { work, .. } => work.as_ref(),
            Self::Finished(_) => None,
        }
    }

    /// The files that it needs, or has left.
    pub(super) fn files(&self) -> Vec<Object> {
        match self {
            Self::Finished(outcome) => outcome.objects().collect(),
            _ => self.work().iter().flat_map(|work| work.objects()).collect(),
        }
    }

    pub(super) fn slot(&self) -> Option<&Slot> {
        match self {
            Self::Pending { slot, .. } => slot.as_ref(),
            Self::Running { slot, .. } => Some(slot),
            Self::Queued { .. } | Self::Finished(_) => None,
        }
    }
}
