//! `smartgrid-sim`: whole communities in virtual time.
//!
//! The [`world`] drives the production Nest and MaGate over the in-memory store. It stands in only
//! for what lies outside them: the network, the runner, the disk and the clock. Each other module
//! is one experiment, or serves to report one.

mod ant;
mod discovery;
mod faults;
mod lending;
mod overlay;
mod plot;
mod priority;
mod report;
mod scripts;
mod selection;
mod trace;
mod world;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::report::{Failure, print};
use crate::world::Conditions;

/// Simulates SmartGRID communities. The same seed gives the same bytes.
#[derive(Debug, Parser)]
#[command(name = "smartgrid-sim", version)]
struct Arguments {
    #[command(flatten)]
    conditions: Conditions,
    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    experiment: Experiment,
}

#[derive(Debug, Subcommand)]
enum Experiment {
    /// Let the ants shape an overlay, and repair it after a fault
    Overlay(overlay::Options),
    /// Search for rare sites, with warm caches and with cold ones
    Discovery(discovery::Options),
    /// Compare the ways of choosing sites, on a grid where half of them are bad
    Selection(selection::Options),
    /// Replay a workload trace, and compare its waits with those of a central queue
    Trace(trace::Options),
    /// Classify the priority paper's streams of jobs, with static and with autonomic thresholds
    Priority(priority::Options),
    /// Measure the work that guests lose when owners take their workstations back
    Lending(lending::Options),
    /// Release a scripted ant, and print its reports beside the truth
    Ant(ant::Options),
    /// Check the promises under crashes, bad disks, bad networks and clock jumps
    Faults(faults::Options),
}

fn main() -> ExitCode {
    let Arguments { conditions, json, experiment } = Arguments::parse();
    run(experiment, conditions, json).map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}

fn run(experiment: Experiment, conditions: Conditions, json: bool) -> Result<(), Failure> {
    match experiment {
        Experiment::Overlay(options) => print(&overlay::run(&options, conditions)?, json),
        Experiment::Discovery(options) => print(&discovery::run(&options, conditions), json),
        Experiment::Selection(options) => print(&selection::run(&options, conditions)?, json),
        Experiment::Trace(options) => print(&trace::run(&options, conditions)?, json),
        Experiment::Priority(options) => print(&priority::run(&options, conditions)?, json),
        Experiment::Lending(options) => print(&lending::run(&options, conditions)?, json),
        Experiment::Ant(options) => print(&ant::run(&options, conditions)?, json),
        Experiment::Faults(options) => {
            let summary = faults::run(&options, conditions)?;
            print(&summary, json)?;
            summary.verdict()
        }
    }
}
