//! End-to-end tests: real `smartgrid` processes on loopback, driven as a user would.

mod access;
mod bad_input;
mod community;
mod damage;
mod demo;
mod files;
mod harness;
mod jobs;
mod proxy;
mod restarts;
mod scale;
mod transfers;

/// A test that fails shows its nodes' logs.
const LOG_LEVEL: &str = "debug";
