//! What a step is started with, and what it ends with.

use smartgrid_proto::{StepId, Values};

use super::Transition;
use super::files::Files;

/// How many points and parts the skeletons of one step of the graph have under way, in all. Each
/// takes some kilobytes. The outermost skeleton's `max_running` may raise that to [`WIDEST`].
const WIDTH: u64 = 1024;
const WIDEST: u64 = 65_536;

pub(super) type FrameId = u64;

/// Orders a job's batches: the lowest is granted first.
pub(super) type Rank = Vec<u64>;

/// One run of a step.
#[derive(Debug, Clone)]
pub(super) struct StepCall {
    pub(super) step: StepId,
    pub(super) caller: Caller,
    /// Names this run within the job, the same in every walk: `search/3/do/evaluate`.
    pub(super) path: String,
    pub(super) rank: Rank,
    /// The number and the values of the points, rounds and parts that it lies in.
    pub(super) number: u64,
    pub(super) values: Values,
    pub(super) received: Files,
    /// Its share of [`WIDTH`].
    pub(super) width: u64,
    /// How deep it lies in a recursive `divide`.
    pub(super) depth: u32,
    pub(super) is_condition: bool,
}

/// Who waits for a run's end.
#[derive(Debug, Clone, Copy)]
pub(super) enum Caller {
    Graph(StepId),
    Frame(FrameId),
}

impl StepCall {
    pub(super) fn root(step: StepId, path: String, rank: Rank) -> Self {
        Self {
            step,
            caller: Caller::Graph(step),
            path,
            rank,
            number: 0,
            values: Values::new(),
            received: Files::default(),
            width: WIDTH,
            depth: 0,
            is_condition: false,
        }
    }

    /// A part of this run, which is the frame `id`.
    pub(super) fn part(&self, id: FrameId, step: StepId, name: &str, received: Files) -> Self {
        Self {
            step,
            caller: Caller::Frame(id),
            path: format!("{}/{name}", self.path),
            rank: self.rank.clone(),
            values: self.values.clone(),
            received,
            depth: 0,
            is_condition: false,
            ..*self
        }
    }

    /// How many of its points or parts may be under way at once.
    pub(super) fn window(&self, max_running: Option<u32>) -> u64 {
        let most = if self.width == WIDTH { WIDEST } else { self.width };
        max_running.map_or(self.width, |wanted| most.min(wanted.into()))
    }

    /// The move that ends this run.
    pub(super) fn ends(&self, verdict: Verdict, files: Files) -> Transition {
        Transition::Return(self.caller, Return { verdict, path: self.path.clone(), files })
    }
}

/// How a run ended.
#[derive(Debug, Clone)]
pub(super) struct Return {
    pub(super) verdict: Verdict,
    /// The path of the run.
    pub(super) path: String,
    /// What it yields: of a sweep that failed, the files of the points that succeeded.
    pub(super) files: Files,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Verdict {
    Succeeded,
    /// A condition has succeeded, and its answer is no.
    Denied,
    /// It was skipped although nothing failed.
    Unneeded,
    /// A task of it failed, or it was skipped because of a failure.
    Failed,
}

impl Verdict {
    pub(super) fn is_failure(self) -> bool {
        self == Self::Failed
    }
}
