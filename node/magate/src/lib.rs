//! A node's scheduler.
