//! Who holds a node's disk. All sizes are in bytes.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smartgrid_proto::{SiteName, UserName};

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct StorageView {
    pub free: u64,
    /// The jobs' records, with their small outputs and logs.
    pub store: u64,
    pub homes: Vec<HomeStorage>,
    pub users: Vec<UserStorage>,
}

/// The files of one home's jobs.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct HomeStorage {
    /// Null unless the site is among the known ones.
    pub name: Option<SiteName>,
    pub id: String,
    pub files: u64,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct UserStorage {
    /// Null for the operator.
    pub user: Option<UserName>,
    pub uploads: u64,
    /// The most that their uploads may be now.
    pub quota: Option<u64>,
    /// The logs and outputs of their jobs. Equal files count each time, and are stored once.
    pub results: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FreeRequest {
    pub user: UserName,
    /// Also delete their jobs that have ended, with the results.
    #[serde(default)]
    pub ended_jobs: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Freed {
    pub jobs: u64,
    /// Of files. What the jobs held in the store follows within moments.
    pub bytes: u64,
}
