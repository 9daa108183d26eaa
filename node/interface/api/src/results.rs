//! A job's table of results.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::TaskView;

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct ResultView {
    #[serde(flatten)]
    pub task: TaskView,
    /// The fields of its step's `metrics` file, once it has succeeded.
    pub metrics: BTreeMap<String, Value>,
    /// Why that file gives none.
    pub metrics_problem: Option<String>,
}
