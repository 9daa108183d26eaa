//! Why a site takes its cores back from a task, or lends none.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Span;

/// Why a task had to leave its site. That is neither the task's failure nor the site's.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant means")]
pub enum Eviction {
    #[error("was evicted, as its site {0}")]
    NotLending(NotLending),
    #[error("was pre-empted for a task of its site's own users")]
    Preempted,
    #[error("was pre-empted by its site's batch system")]
    Batch,
    #[error("met its site's time limit of {0}")]
    TimeLimit(Span),
    #[error("was killed by signal {signal} after {after}, perhaps by its machine's owner")]
    Killed { signal: i32, after: Span },
}

/// Why a site runs no guests' tasks for now.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, thiserror::Error,
)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "each message says what its variant means")]
pub enum NotLending {
    #[error("has been taken back by its owner")]
    Evicted,
    #[error("is outside its hours of lending")]
    OutsideHours,
    #[error("lends only while it is idle, and is in use")]
    InUse,
}
