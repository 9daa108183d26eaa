//! The routes by which programs watch a node: the event stream, and metrics.

pub(crate) mod events;
pub(crate) mod meters;
pub(crate) mod metrics;
