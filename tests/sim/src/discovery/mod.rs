//! `discovery`: how surely, and at what cost, does a node find one of a few sites among many?

mod community;

use std::fmt;

use clap::{Args, value_parser};
use serde::Serialize;

use self::community::{Community, ROUND, Tally};
use crate::report::{Progress, rounded};
use crate::world::{Conditions, MAX_NODES, fraction};

/// The rounds in which the ants shape the overlay and fill the caches.
const WARM_UP: usize = 200;
/// The rounds that a cold community gets to link up.
const JOINING: u32 = 10;

#[derive(Debug, Args)]
pub(crate) struct Options {
    /// How many nodes there are
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(2..=MAX_NODES as i64))]
    nodes: u32,
    /// The share of the sites that match a query; at least one does
    #[arg(long, value_name = "FRACTION", value_parser = matching)]
    matching: f64,
    /// How many queries to make after 200 rounds of ants
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = value_parser!(u32).range(1..))]
    queries: u32,
    /// How many to make in new communities that have seen no ant and no earlier query
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = value_parser!(u32).range(1..))]
    cold_queries: u32,
}

fn matching(text: &str) -> Result<f64, &'static str> {
    let share = fraction(text).ok().filter(|&share| share > 0.0);
    share.ok_or("expected a number above 0 and at most 1, such as 0.01")
}

#[derive(Debug, Serialize)]
pub(crate) struct Summary {
    nodes: usize,
    matching_sites: usize,
    #[serde(flatten)]
    warm: Figures,
    cold: Figures,
}

#[derive(Debug, Serialize)]
struct Figures {
    queries: usize,
    hit_rate: f64,
    /// Walkers, floods, finds, and the probes that confirm a find with their answers.
    mean_messages: f64,
    slowest_hit_s: Option<f64>,
}

pub(crate) fn run(options: &Options, conditions: Conditions) -> Summary {
    let nodes = options.nodes as usize;
    let matching_sites = ((options.matching * nodes as f64).round() as usize).max(1);
    let start = |conditions| Community::start(nodes, matching_sites, conditions);
    Summary {
        nodes,
        matching_sites,
        warm: warm(start(conditions), options.queries as usize).into(),
        cold: cold(start, conditions, options.cold_queries as usize).into(),
    }
}

fn warm(mut community: Community, queries: usize) -> Tally {
    let (mut tally, mut progress) = (Tally::default(), Progress::new());
    for round in 1..=WARM_UP {
        community.world.run_for(ROUND);
        progress.tick(round, WARM_UP, "rounds of warming up");
    }
    while tally.queries < queries {
        community.volley(queries - tally.queries, &mut tally);
        progress.tick(tally.queries, queries, "warm queries");
    }
    tally
}

/// Each volley gets a new community in which no ant ever arrives. A cache there holds only the
/// sites that its node met on joining, and the overlay is as joining left it.
fn cold(start: impl Fn(Conditions) -> Community, conditions: Conditions, queries: usize) -> Tally {
    let (mut tally, mut progress) = (Tally::default(), Progress::new());
    let mut seeds = fastrand::Rng::with_seed(conditions.seed);
    while tally.queries < queries {
        let mut community = start(Conditions { seed: seeds.u64(..), ..conditions });
        community.world.loses_ants = true;
        community.world.run_for(ROUND * JOINING);
        community.volley(queries - tally.queries, &mut tally);
        progress.tick(tally.queries, queries, "cold queries");
    }
    tally
}

impl From<Tally> for Figures {
    fn from(Tally { queries, hits, messages }: Tally) -> Self {
        Self {
            queries,
            hit_rate: rounded(hits.len() as f64 / queries as f64, 4),
            mean_messages: rounded(messages as f64 / queries as f64, 2),
            slowest_hit_s: hits.iter().max().map(|took| rounded(took.as_secs_f64(), 2)),
        }
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "Each query matches {} of {} sites\n", self.matching_sites, self.nodes)?;
        writeln!(f, "caches  queries     hits  messages a query  slowest hit")?;
        for (caches, figures) in [("warm", &self.warm), ("cold", &self.cold)] {
            let Figures { queries, hit_rate, mean_messages, slowest_hit_s } = figures;
            let hits = hit_rate * 100.0;
            let slowest = slowest_hit_s.map_or("none".into(), |seconds| format!("{seconds:.1} s"));
            writeln!(f, "{caches:6}{queries:9}{hits:8.1}%{mean_messages:18.1}{slowest:>13}")?;
        }
        Ok(())
    }
}
