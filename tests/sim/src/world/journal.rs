//! What really happened in a world, for an experiment that checks what the nodes say against it.

use std::fmt;

use clap::ValueEnum;
use smartgrid_proto::message::MaGateMessage;
use smartgrid_proto::{AttemptId, Eviction, Launch, Outcome, Span, Tree};

use super::World;

pub(crate) enum Fact {
    Fault(Fault),
    Sent {
        from: usize,
        to: usize,
        message: MaGateMessage,
    },
    /// A runner took an order to launch. If the program did not start, it reports a fault.
    Launched {
        node: usize,
        launch: Launch,
        starts: bool,
    },
    /// A runner took an order to stop an attempt that still ran.
    Stopped(AttemptId),
    /// Likewise, but the order was to evict it.
    Evicted(AttemptId, Eviction),
    /// An attempt made a checkpoint, after it had run so long.
    Saved(AttemptId, Span, Tree),
    /// A runner gave back an attempt that waited in a lane.
    Unstarted(AttemptId),
    Ended(AttemptId, Outcome),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub(crate) enum Fault {
    Kill,
    PowerCut,
    DiskLost,
    RunnerKill,
    CrashInCommit,
    UnsyncedWriteDropped,
    MessageLost,
    MessageLate,
    MessageRepeated,
    ConnectionReset,
    OneWayPartition,
    FullPartition,
    PullFailed,
    ClockJump,
    WrongWallClock,
}

impl fmt::Display for Fact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fault(fault) => write!(f, "{fault:?}"),
            Self::Sent { from, to, message } => write!(f, "n{from} to n{to}: {message:?}"),
            Self::Launched { node, launch, .. } => write!(f, "n{node} launches {}", launch.attempt),
            Self::Stopped(attempt) => write!(f, "{attempt} is told to stop"),
            Self::Evicted(attempt, why) => write!(f, "{attempt} is told that it {why}"),
            Self::Saved(attempt, ran, tree) => {
                write!(f, "{attempt} saves {} after {ran}", tree.content)
            }
            Self::Unstarted(attempt) => write!(f, "{attempt} is given back"),
            Self::Ended(attempt, outcome) => write!(f, "{attempt} {}", outcome.ending),
        }
    }
}

impl World {
    /// The fact is made only while a journal is kept.
    pub(super) fn note(&mut self, fact: impl FnOnce() -> Fact) {
        if let Some(journal) = &mut self.journal {
            journal.push(fact());
        }
    }

    pub(crate) fn note_fault(&mut self, fault: Fault) {
        self.note(|| Fact::Fault(fault));
    }
}
