//! What the API says of replicated jobs.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smartgrid_proto::{JobId, SiteId};

/// Who holds a replicated job.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct CustodyView {
    /// Rises with each change of home.
    pub epoch: u32,
    /// Null while it has none that the answering node knows.
    pub home: Option<HolderView>,
    /// Two, or three while one is being replaced or there is no home.
    pub keepers: Vec<HolderView>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct HolderView {
    /// The start of its id, if its name is not known.
    pub name: String,
    pub id: SiteId,
    /// What is wrong with it.
    pub trouble: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct HandoverRequest {
    /// By default, every job at home here that is open or replicated.
    pub jobs: Option<Vec<JobId>>,
}

/// What has become of a job that was to be passed on.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct HandoverView {
    pub id: JobId,
    pub state: HandoverState,
    /// Why it stays.
    pub reason: Option<String>,
    pub custody: Option<CustodyView>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum HandoverState {
    /// Another node is its home.
    Passed,
    /// It is still being copied. Ask again within a minute, or it goes on here.
    Passing,
    Stays,
}
