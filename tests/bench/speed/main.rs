//! Real nodes with their defaults, against `xargs`, a bare spawn loop and HyperQueue.
//!
//! `docs/speed.md` has the method and the figures.

mod api;
mod crowd;
mod expansion;
mod files;
mod floor;
#[path = "../../e2e/harness.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
mod harness;
mod hyperqueue;
mod idle;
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
    #[arg(default_values = ["sweeps", "one-job"])]
    parts: Vec<Part>,
    /// HyperQueue's binary, to race against that too
    #[arg(long, value_name = "PATH")]
    hq: Option<PathBuf>,
    /// How often each sweep runs
    #[arg(long, default_value_t = 3)]
    rounds: usize,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    /// Sweeps of short tasks
    Sweeps,
    /// The time of a single job
    OneJob,
    /// Nodes without work
    Idle,
    /// Nodes with 4,000 kinds of job that wait
    Waiting,
    /// Nodes with 3,000 clients that follow silent tasks
    Followers,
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
    let Arguments { parts, hq, rounds, .. } = Arguments::parse();
    // Cargo runs this in the package's directory, and not in the user's.
    let hq = hq.map(|path| PathBuf::from(env::var_os("PWD").unwrap_or_default()).join(path));
    for part in parts {
        match part {
            Part::Sweeps => race::sweeps(hq.as_deref().map(HyperQueue::start), rounds),
            Part::OneJob => race::one_job(hq.as_deref().map(HyperQueue::start)),
            Part::Idle => idle::without_work(),
            Part::Waiting => idle::with_waiting_jobs(),
            Part::Followers => idle::with_followers(),
            Part::Replication => race::replication(),
            Part::Crowd => crowd::run(),
            Part::Million => million::run(),
            Part::Expansion => expansion::run(),
            Part::Files => files::run(),
        }
    }
}
