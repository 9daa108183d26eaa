//! A job's task statistics: by step, and by site over time.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smartgrid_proto::{Body, RelPath, SiteName, StepName, TaskIndex, TaskState, When};

use crate::TaskCounts;

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct FlowView {
    /// The steps that are no other's part, each after those that it waits for.
    pub roots: Vec<StepName>,
    pub steps: Vec<StepView>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct StepView {
    pub name: StepName,
    pub kind: StepKind,
    pub after: Vec<StepName>,
    pub follows: Vec<StepName>,
    pub when: When,
    pub parts: Vec<PartView>,
    /// The outputs of its command, with their placeholders.
    #[serde(default)]
    pub outputs: Vec<RelPath>,
    /// Whether all its tasks' outputs belong in one directory.
    #[serde(default)]
    pub merge_outputs: bool,
    /// Its own so far, in all its runs. Those of its parts are not among them.
    pub tasks: TaskCounts,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct PartView {
    /// Its key in a job file, such as `split`.
    pub role: String,
    pub step: StepName,
}

/// One of the nine skeletons, by its key in a step's `body`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum StepKind {
    Run,
    Pipe,
    Farm,
    If,
    While,
    For,
    Map,
    Fork,
    Divide,
}

impl From<&Body> for StepKind {
    fn from(body: &Body) -> Self {
        match body {
            Body::Run(_) => Self::Run,
            Body::Pipe(_) => Self::Pipe,
            Body::Farm(_) => Self::Farm,
            Body::If { .. } => Self::If,
            Body::While { .. } => Self::While,
            Body::For { .. } => Self::For,
            Body::Map { .. } => Self::Map,
            Body::Fork { .. } => Self::Fork,
            Body::Divide { .. } => Self::Divide,
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct TimelineView {
    /// When the first slice begins, in seconds since 1970; none if no task has run.
    pub start_s: Option<f64>,
    pub slice_s: f64,
    pub sites: Vec<LaneView>,
    /// Each task that has run, unless there are too many.
    pub runs: Option<Vec<RunView>>,
}

/// For each slice, how many tasks ran at a site on average, by their state now.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct LaneView {
    pub name: SiteName,
    pub succeeded: Vec<f64>,
    /// With those that were cancelled.
    pub failed: Vec<f64>,
    pub running: Vec<f64>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct RunView {
    pub index: TaskIndex,
    pub site: SiteName,
    pub state: TaskState,
    /// From the timeline's start.
    pub offset_s: f64,
    pub wall_s: f64,
}
