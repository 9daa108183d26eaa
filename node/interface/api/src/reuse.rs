//! What a job would take over from an earlier one.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smartgrid_proto::{JobId, StepName};

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct ForecastView {
    /// The earlier job.
    pub resumes: JobId,
    /// Whether every result is there, so that nothing would run.
    pub all_reused: bool,
    /// The steps whose tasks are known before anything runs.
    pub steps: Vec<StepForecastView>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct StepForecastView {
    /// Null in a job of one command.
    pub step: Option<StepName>,
    pub reused: u64,
    pub runs: u64,
    /// How many wait for tasks that run. Each is reused only if what it receives is as before.
    pub undecided: u64,
    /// The first few of those that run, by their values or numbers.
    pub examples: Vec<String>,
    pub reasons: Vec<String>,
}
