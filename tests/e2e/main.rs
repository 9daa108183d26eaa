//! End-to-end tests: real `smartgrid` processes on loopback, driven as a user would.

mod access;
mod ants;
mod api;
mod backends;
mod backups;
mod bad_input;
mod cluster;
mod community;
mod compatibility;
mod containers;
mod copies;
mod damage;
mod demo;
mod deploy;
mod disks;
mod examples;
mod expansion;
mod fetch;
mod files;
mod flows;
mod formats;
mod harness;
mod island;
mod jobs;
mod keepers;
mod limits;
mod meaning;
mod mpi;
mod operating;
mod plugins;
mod priorities;
mod proxy;
mod python;
mod reach;
mod restarts;
mod revoking;
mod sample_sheets;
mod scale;
mod selection;
mod snakemake;
mod stdin;
mod sweeps;
mod tes;
mod transfers;

/// A test that fails shows its nodes' logs.
const LOG_LEVEL: &str = "debug";
