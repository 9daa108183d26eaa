//! `selection`: how much sooner does a job end when its home learns which sites are good?
//!
//! The scenarios are those of Botón-Fernández et al. (2014), section 6, and a sixth.

mod grid;

use std::collections::BTreeMap;
use std::fmt;

use clap::{ArgAction, Args, value_parser};
use serde::Serialize;
use smartgrid_magate::Policy;
use smartgrid_proto::Strategy;

use crate::report::{Failure, Progress, rounded};
use crate::scripts::{PolicyOption, vouch_for};
use crate::world::Conditions;

/// What a script's figures are listed under.
const SCRIPT: &str = "script";

/// The paper's Tables 2 and 3: tasks, and how many of them are in flight.
const LEARNING: [(u32, u32); 5] = [(200, 5), (200, 10), (200, 13), (200, 20), (200, 40)];
const SIZES: [(u32, u32); 6] = [(50, 10), (100, 10), (200, 10), (300, 10), (400, 10), (500, 10)];

#[derive(Debug, Args)]
pub(crate) struct Options {
    /// Run only this scenario [default: all]
    #[arg(long, value_name = "1-6", value_parser = value_parser!(u8).range(1..=6), conflicts_with = "tasks")]
    scenario: Option<u8>,
    /// How many runs each figure is the mean of
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = value_parser!(u32).range(1..))]
    seeds: u32,
    /// Instead of the scenarios, run one job with this number of tasks
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=100_000))]
    tasks: Option<u32>,
    /// How many of them are in flight
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = value_parser!(u32).range(1..), requires = "tasks")]
    in_flight: u32,
    /// Let a task that fails or outlasts its lifetime stay failed
    #[arg(long = "no-replication", action = ArgAction::SetFalse, requires = "tasks")]
    replication: bool,
    /// Choose only among the sites that have a free slot
    #[arg(long, requires = "tasks")]
    free_slots: bool,
    /// Run them as chains of three
    #[arg(long, requires = "tasks")]
    flow: bool,
    /// Let the sound sites and the others swap roles midway
    #[arg(long, requires = "tasks")]
    swap: bool,
    #[command(flatten)]
    policy: PolicyOption,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct Setup {
    tasks: u32,
    in_flight: u32,
    replication: bool,
    free_slots: bool,
    flow: bool,
    swap: bool,
}

#[derive(Debug, Serialize)]
#[serde(untagged)]
pub(crate) enum Summary {
    One(Policies),
    All { scenarios: Vec<Scenario> },
}

#[derive(Debug, Serialize)]
pub(crate) struct Scenario {
    number: u8,
    title: &'static str,
    tests: Vec<Test>,
}

#[derive(Debug, Serialize)]
struct Test {
    #[serde(flatten)]
    setup: Setup,
    policies: Policies,
}

type Policies = BTreeMap<&'static str, Figures>;

#[derive(Debug, Clone, Copy, Serialize)]
pub(crate) struct Figures {
    makespan_s: f64,
    /// The share of all attempts that gave a task its success.
    success_rate: f64,
}

pub(crate) fn run(options: &Options, conditions: Conditions) -> Result<Summary, Failure> {
    let &Options { scenario, seeds, tasks, in_flight, replication, free_slots, flow, swap, .. } =
        options;
    let script = options.policy.load()?;
    let strategies = Strategy::ALL.map(Some);
    if let Some(tasks) = tasks {
        let setup = Setup { tasks, in_flight, replication, free_slots, flow, swap };
        return compare(setup, [None].into_iter().chain(strategies), &script, seeds, conditions)
            .map(Summary::One);
    }
    let (mut scenarios, mut progress) = (Vec::new(), Progress::new());
    let wanted =
        (1..).zip(catalogue()).filter(|(number, _)| scenario.is_none_or(|it| it == *number));
    for (number, (title, setups)) in wanted {
        let mut tests = Vec::new();
        for &setup in &setups {
            let policies = compare(setup, strategies, &script, seeds, conditions)?;
            tests.push(Test { setup, policies });
            progress.tick(tests.len(), setups.len(), &format!("tests of scenario {number}"));
        }
        scenarios.push(Scenario { number, title, tests });
    }
    Ok(Summary::All { scenarios })
}

fn catalogue() -> [(&'static str, Vec<Setup>); 6] {
    let of = |sizes: &[(u32, u32)], setup: Setup| {
        Vec::from_iter(sizes.iter().map(|&(tasks, in_flight)| Setup { tasks, in_flight, ..setup }))
    };
    let mut both = [&LEARNING[..], &SIZES].concat();
    both.sort_unstable();
    both.dedup();
    let (plain, replicated) = (Setup::default(), Setup { replication: true, ..Setup::default() });
    [
        ("learning, without replication", of(&LEARNING, plain)),
        ("large jobs, without replication", of(&SIZES, plain)),
        ("replication", of(&both, replicated)),
        ("free slots, without replication", of(&both, Setup { free_slots: true, ..plain })),
        ("a flow, with replication", of(&both, Setup { flow: true, ..replicated })),
        (
            "sites swap roles midway, with replication",
            of(&[(200, 10), (500, 10)], Setup { swap: true, ..replicated }),
        ),
    ]
}

/// Each policy meets the same grids. A script works together with the default strategy.
fn compare(
    setup: Setup,
    strategies: impl IntoIterator<Item = Option<Strategy>>,
    script: &Option<Policy>,
    seeds: u32,
    conditions: Conditions,
) -> Result<Policies, Failure> {
    let measure = |(name, strategy, policy): (&'static str, Option<Strategy>, &Policy)| {
        let (mut random, mut makespan, mut success) =
            (fastrand::Rng::with_seed(conditions.seed), 0.0, 0.0);
        for _ in 0..seeds {
            let conditions = Conditions { seed: random.u64(..), ..conditions };
            let trial = grid::run(setup, (strategy, policy), conditions);
            let trial = vouch_for(policy).and(trial)?;
            makespan += trial.makespan.as_secs_f64() / f64::from(seeds);
            success += trial.succeeded as f64 / trial.attempts as f64 / f64::from(seeds);
        }
        let figures =
            Figures { makespan_s: rounded(makespan, 1), success_rate: rounded(success, 4) };
        Ok((name, figures))
    };
    let plain = Policy::default();
    let built_in =
        strategies.into_iter().map(|it| (it.map_or("default", Strategy::name), it, &plain));
    built_in.chain(script.iter().map(|policy| (SCRIPT, None, policy))).map(measure).collect()
}

impl fmt::Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{:.0} min {:5.1}%", self.makespan_s / 60.0, self.success_rate * 100.0))
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "Time to the job's end, and the share of attempts that succeeded")?;
        match self {
            Self::One(all) => {
                all.iter().try_for_each(|(name, it)| write!(f, "\n{name:14}{it:>17}"))
            }
            Self::All { scenarios } => scenarios.iter().try_for_each(|it| write!(f, "\n{it}")),
        }
    }
}

impl fmt::Display for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Scenario {}: {}\ntasks  in flight", self.number, self.title)?;
        let script = self.tests.iter().any(|it| it.policies.contains_key(SCRIPT)).then_some(SCRIPT);
        let names = Vec::from_iter(Strategy::ALL.map(Strategy::name).into_iter().chain(script));
        names.iter().try_for_each(|it| write!(f, "{it:>17}"))?;
        for Test { setup, policies } in &self.tests {
            write!(f, "\n{:5}{:11}", setup.tasks, setup.in_flight)?;
            names.iter().try_for_each(|it| write!(f, "{:>17}", policies[it]))?;
        }
        writeln!(f)
    }
}
