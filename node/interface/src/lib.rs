//! A node's HTTP API and the command line that stands on it.
