//! Real nodes with their defaults, against a bare spawn loop and HyperQueue.
//!
//! `docs/speed.md` has the method and the figures.

mod crowd;
mod expansion;
mod files;
mod floor;
#[path = "../../e2e/harness.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
mod harness;
mod hyperqueue;
mod measure;
mod million;
mod race;

use std::env;
use std::path::PathBuf;

use clap::{Parser, ValueEnum};

use self::hyperqueue::HyperQueue;

const LOG_LEVEL: &str = "info";
const SLOTS: u32 = 2;

#[derive(Parser)]
#[command(bin_name = "cargo bench --bench speed --")]
struct Arguments {
    /// What to measure
    #[arg(default_value = "race")]
    parts: Vec<Part>,
    /// HyperQueue's own binary [default: its slower PyPI build, installed under target/]
    #[arg(long, value_name = "PATH")]
    hq: Option<PathBuf>,
    /// Race without HyperQueue
    #[arg(long, conflicts_with = "hq")]
    no_hq: bool,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    /// Sweeps, single jobs and idleness
    Race,
    /// A sweep with keepers and without
    Replication,
    /// 100,000 jobs from 32 clients
    Crowd,
    /// A sweep of a million tasks, to its end
    Million,
    /// Submitting a million tasks, in each way that there is
    Expansion,
    /// A large file to another site and back
    Files,
}

fn main() {
    let Arguments { parts, hq, no_hq, .. } = Arguments::parse();
    // Cargo runs this in the package's directory, and not in the user's.
    let hq = hq.map(|path| PathBuf::from(env::var_os("PWD").unwrap_or_default()).join(path));
    for part in parts {
        match part {
            Part::Race => race::run((!no_hq).then(|| HyperQueue::start(hq.as_deref()))),
            Part::Replication => race::replication(),
            Part::Crowd => crowd::run(),
            Part::Million => million::run(),
            Part::Expansion => expansion::run(),
            Part::Files => files::run(),
        }
    }
}
