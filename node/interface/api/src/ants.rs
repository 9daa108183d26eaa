//! The bodies of the routes of scripted ants.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use smartgrid_proto::{SiteName, Span};

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReleaseRequest {
    /// The species, in Rhai.
    pub source: String,
    /// New values for some of its constants.
    #[serde(default)]
    pub arguments: BTreeMap<String, String>,
    /// The most hops of all its ants together; 16,384 if null.
    pub hops: Option<u64>,
    /// For how long they live; two minutes if null.
    pub lifetime: Option<Span>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Released {
    pub id: String,
}

/// The result of a release. It is empty until no ant is left.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct ReleaseView {
    pub id: String,
    pub done: bool,
    pub visits: u64,
    pub hops: u64,
    pub operations: u64,
    /// In the order of their sites' names.
    pub reports: Vec<AntReport>,
    /// What the species' `total` makes of them.
    pub total: Option<Value>,
    pub mishaps: Vec<MishapView>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct AntReport {
    pub site: SiteName,
    pub value: Value,
}

/// Ants that did not do what they set out to.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct MishapView {
    pub fate: AntFate,
    pub ants: u64,
    /// Where that happened to the first.
    pub site: SiteName,
    pub reason: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum AntFate {
    /// The site that they were sent to fell silent.
    Lost,
    /// It would not run them.
    Refused,
    /// They failed, or ran into a limit.
    Stopped,
}
