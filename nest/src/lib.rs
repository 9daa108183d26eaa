//! A node's ant runtime: overlay upkeep, discovery and monitoring.
