//! `smartgrid-sim`: whole communities in virtual time.
//!
//! The [`world`] drives the production Nest and MaGate over the in-memory store. It stands in only
//! for what lies outside them: the network, the runner, the disk and the clock. Each other module
//! is one experiment, or serves to report one.

mod ant;
mod discovery;
mod faults;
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

use crate::report::Failure;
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
    /// Release a scripted ant, and print its reports beside the truth
    Ant(ant::Options),
    /// Check the promises under crashes, bad disks, bad networks and clock jumps
    Faults(faults::Options),
}

fn main() -> ExitCode {
    let Arguments { conditions, json, experiment } = Arguments::parse();
    let done: Result<(), Failure> =
        match experiment {
            Experiment::Overlay(options) => {
                overlay::run(&options, conditions).and_then(|summary| report::print(&summary, json))
            }
            Experiment::Discovery(options) => {
                report::print(&discovery::run(&options, conditions), json)
            }
            Experiment::Selection(options) => selection::run(&options, conditions)
                .and_then(|summary| report::print(&summary, json)),
            Experiment::Trace(options) => {
                trace::run(&options, conditions).and_then(|summary| report::print(&summary, json))
            }
            Experiment::Priority(options) => priority::run(&options, conditions)
                .and_then(|summary| report::print(&summary, json)),
            Experiment::Ant(options) => {
                ant::run(&options, conditions).and_then(|summary| report::print(&summary, json))
            }
            Experiment::Faults(options) => faults::run(&options, conditions).and_then(|summary| {
                report::print(&summary, json)?;
                summary.verdict()
            }),
        };
    done.map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}
