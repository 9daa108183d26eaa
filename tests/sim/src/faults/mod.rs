//! `faults`: do the promises hold while anything may go wrong, and does every job end once
//! nothing does?

mod checker;
mod control;
mod counts;
mod custody;
mod final_checks;
mod injector;
mod lending;
mod promise;
mod record;
mod snapshot;
mod summary;
mod trial;
mod users;
mod workload;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc;
use std::thread;

use clap::{Args, value_parser};

pub(crate) use self::summary::Summary;
use crate::report::{Failure, Progress};
use crate::world::{Conditions, InjectedBug, Latency};

#[derive(Debug, Args)]
pub(crate) struct Options {
    /// How many runs to make, with the seeds from --seed on
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    seeds: u32,
    /// Plant a bug, to see it caught
    #[arg(long, value_name = "NAME")]
    plant: Option<InjectedBug>,
    /// Stop each run before the healing, and so check only the promises that hold at all times
    #[arg(long)]
    no_healing: bool,
    /// Tell all that happens in one seed, on standard error
    #[arg(long)]
    story: bool,
}

pub(crate) fn run(options: &Options, conditions: Conditions) -> Result<Summary, Failure> {
    let Conditions { seed: first, latency, loss, churn } = conditions;
    let seeds = u64::from(options.seeds);
    let refuse = |why: &str| Err(Failure::BadInput(why.into()));
    if loss > 0.0 || churn > 0.0 || Latency::DEFAULT.parse() != Ok(latency) {
        return refuse("each seed draws its own faults: leave out --latency, --loss and --churn");
    } else if options.story && seeds > 1 {
        return refuse("--story tells of one seed: use it with --seeds 1");
    } else if first.checked_add(seeds - 1).is_none() {
        return refuse("the last seed would not fit in 64 bits: lower --seed");
    }

    let (mut summary, mut progress) = (Summary::new(first, seeds, options.plant), Progress::new());
    let (taken, (done, verdicts)) = (&AtomicU64::new(0), mpsc::channel());
    thread::scope(|scope| {
        for done in vec![done; thread::available_parallelism().map_or(1, usize::from)] {
            scope.spawn(move || {
                let turns = std::iter::repeat_with(|| taken.fetch_add(1, Ordering::Relaxed));
                for turn in turns.take_while(|&turn| turn < seeds) {
                    done.send(trial::run(first + turn, options)).expect("every verdict is awaited");
                }
            });
        }
        for (verdict, count) in verdicts.iter().zip(1..) {
            summary.add(verdict);
            progress.tick(count, seeds as usize, &format!("seeds, {} broken,", summary.broken));
        }
    });
    Ok(summary)
}
