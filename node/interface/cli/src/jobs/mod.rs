//! The commands about jobs that have been submitted.

pub(crate) mod change;
pub(crate) mod control;
pub(crate) mod custody;
pub(crate) mod description;
pub(crate) mod explain;
pub(crate) mod fetch;
pub(crate) mod logs;
pub(crate) mod progress;
pub(crate) mod results;
pub(crate) mod show;
