//! What an operator decides about other sites' work, and about what has ended.

use std::collections::BTreeMap;
use std::time::Duration;

/// A site's policy. It can change while the node runs.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Policy {
    /// The homes whose work it takes, by name or id; `None` is all.
    pub accept: Option<Vec<String>>,
    /// The homes whose work it never takes.
    pub refuse: Vec<String>,
    /// The percentage of its cores that all guests together may hold.
    pub guest_share: u8,
    /// The most cores that one home's tasks may hold.
    pub cores_per_site: Option<u32>,
    /// The homes that have a cap of their own instead.
    pub site_cores: BTreeMap<String, u32>,
    /// The most cores that the tasks of one user of other homes may hold.
    pub cores_per_user: Option<u32>,
    /// How long a job is kept after its end.
    pub keep_jobs: Duration,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            accept: None,
            refuse: Vec::new(),
            guest_share: 100,
            cores_per_site: None,
            site_cores: BTreeMap::new(),
            cores_per_user: None,
            keep_jobs: Duration::from_secs(30 * 24 * 3600),
        }
    }
}
