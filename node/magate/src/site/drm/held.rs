//! An attempt as its site holds it, in memory and on disk.

use std::sync::Arc;

use smartgrid_datastore::{Mark, table};
use smartgrid_proto::codec::Extensions;
use smartgrid_proto::message::{Progress, QueueId};
use smartgrid_proto::{
    AttemptId, Epoch, Launch, Needs, Object, Outcome, PublicKey, Resume, RunnerId, SiteId, Slot,
    Span, Work, record,
};
use tracing::debug;

use super::checkpoints::Checkpoints;
use crate::context::Context;

table! {
    /// Written before an attempt is launched, and deleted when its home releases it.
    pub(super) HeldRows: AttemptId => Row, in Held;
}

#[derive(Debug)]
pub(super) struct Row {
    pub(super) home: SiteId,
    pub(super) user: Option<PublicKey>,
    pub(super) epoch: Epoch,
    /// The only runner that may have started it.
    pub(super) runner: RunnerId,
    pub(super) outcome: Option<Arc<Outcome>>,
    pub(super) may_restart: bool,
    unknown: Extensions,
}

record!(Row { fixed: [home, user, epoch, runner, outcome], optional: [may_restart] });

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
}

#[derive(Debug)]
pub(super) struct HeldAttempt {
    pub(super) home: SiteId,
    pub(super) user: Option<PublicKey>,
    pub(super) epoch: Epoch,
    /// Unknown after a restart.
    pub(super) queue: Option<QueueId>,
    /// Whether its task can be issued again.
    pub(super) may_restart: bool,
    pub(super) state: State,
}

/// What an attempt is to run.
#[derive(Debug, Clone)]
pub(crate) struct Task {
    pub(crate) number: u64,
    pub(crate) work: Arc<Work>,
    pub(crate) resume: Option<Resume>,
    /// The longest that this site lets it run.
    pub(crate) max_time: Option<Span>,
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
        is_leaving: bool,
    },
    Running {
        slot: Slot,
        /// Unknown after a restart.
        task: Option<Task>,
        checkpoints: Checkpoints,
        /// Whether it has been evicted.
        is_leaving: bool,
    },
    Finished(Arc<Outcome>),
}

impl Task {
    /// All that the site must have before it can start.
    pub(super) fn objects(&self) -> impl Iterator<Item = Object> + '_ {
        self.work.objects().chain(self.resume.map(|it| Object::Tree(it.files)))
    }

    /// The order to start an attempt at it, for a home.
    pub(super) fn launch(
        &self,
        cx: &Context,
        (attempt, home): (AttemptId, SiteId),
        slot: &Slot,
        lane: AttemptId,
    ) -> Launch {
        let Self { number, mut work, resume, max_time } = self.clone();
        debug!(job = %attempt.job, task = %attempt.attempt.task, peer = %home.tag(), "launching");
        let is_guest = cx.is_guest(home, attempt.job);
        if work.action.network_if_allowed {
            let action = &mut Arc::make_mut(&mut work).action;
            let needs = Needs { network: true, ..action.needs.clone() };
            if action.needs.network {
                action.network_if_allowed = false;
            } else if cx.settings.capacity.network && cx.settings.guest_network.allows(&needs) {
                action.needs = needs;
            }
        }
        Launch { attempt, number, work, resume, slot: slot.clone(), max_time, is_guest, lane }
    }
}

impl HeldAttempt {
    pub(super) fn row(&self, runner: RunnerId, outcome: Option<Arc<Outcome>>) -> Row {
        let Self { home, user, epoch, may_restart, .. } = *self;
        Row { home, user, epoch, runner, outcome, may_restart, unknown: Extensions::default() }
    }
}

impl State {
    pub(super) fn running(slot: Slot, task: Option<Task>, is_leaving: bool) -> Self {
        Self::Running { slot, task, checkpoints: Checkpoints::default(), is_leaving }
    }

    /// What its home is told, if anything.
    pub(super) fn progress(&self) -> Option<Progress> {
        match self {
            Self::Pending { .. } | Self::Queued { .. } => None,
            Self::Running { checkpoints, .. } => {
                Some(checkpoints.offered.clone().map_or(Progress::Started, Progress::Saved))
            }
            Self::Finished(outcome) => Some(Progress::Finished(Arc::clone(outcome))),
        }
    }

    /// Whether the runner has it, and it has not ended.
    pub(super) fn is_launched(&self) -> bool {
        matches!(self, Self::Queued { .. } | Self::Running { .. })
    }

    pub(super) fn task(&self) -> Option<&Task> {
        match self {
            Self::Pending { task, .. } | Self::Queued { task, .. } => Some(task),
            Self::Running { task, .. } => task.as_ref(),
            Self::Finished(_) => None,
        }
    }

    /// The files that it has made for its home.
    pub(super) fn products(&self) -> Vec<Object> {
        match self {
            Self::Finished(outcome) => outcome.objects().collect(),
            Self::Running { checkpoints, .. } => checkpoints.trees().map(Object::Tree).collect(),
            Self::Pending { .. } | Self::Queued { .. } => Vec::new(),
        }
    }

    /// Those, and the files that it needs.
    pub(super) fn files(&self) -> Vec<Object> {
        self.task().into_iter().flat_map(Task::objects).chain(self.products()).collect()
    }

    pub(super) fn slot(&self) -> Option<&Slot> {
        match self {
            Self::Pending { slot, .. } => slot.as_ref(),
            Self::Running { slot, .. } => Some(slot),
            Self::Queued { .. } | Self::Finished(_) => None,
        }
    }
}
