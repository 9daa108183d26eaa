//! The routes by which programs watch a node: the event stream, and metrics.

pub(crate) mod events;
pub(crate) mod loop_metrics;
pub(crate) mod metrics;
