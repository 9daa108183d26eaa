//! The community as a graph.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smartgrid_proto::SiteId;

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct OverlayView {
    /// Each link once, between live sites that the node knows.
    pub links: Vec<[SiteId; 2]>,
    /// Only that of which the node is the home or the site.
    pub traffic: Vec<TrafficView>,
}

/// The attempts that one site holds for one home.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct TrafficView {
    pub home: SiteId,
    pub site: SiteId,
    pub waiting: u64,
    pub running: u64,
}
