//! `ant`: what does a species find, and at what cost, in a community whose truth is known?

#[cfg(test)]
mod messor;

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::{Args, value_parser};
use fastrand::Rng;
use serde::Serialize;
use serde_json::Value;
use smartgrid_datastore::meet::scripted::{OwnRelease, OwnReleases, ReleaseOutcome};
use smartgrid_proto::message::scripted::{Mishap, Observation, Release};
use smartgrid_proto::{Capacity, Signed, SiteName, Span};
use smartgrid_script::{Species, Terms, sum_up};

use crate::report::{Failure, Progress, rounded};
use crate::scripts::{in_script, read};
use crate::world::{Conditions, MAX_NODES, Purpose, Spec, World};

const ROUND: Duration = Duration::from_secs(1);
/// How often the home is looked at.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
const HOME: usize = 0;

#[derive(Debug, Args)]
pub(crate) struct Options {
    /// The species
    #[arg(value_name = "FILE.rhai")]
    file: PathBuf,
    /// New values for its constants
    #[arg(value_name = "NAME=VALUE", value_parser = argument)]
    arguments: Vec<(String, String)>,
    /// How many nodes there are
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=MAX_NODES as i64))]
    nodes: u32,
    /// For how many rounds the overlay takes shape first
    #[arg(long, value_name = "R", default_value_t = 60)]
    rounds: u32,
    /// The most hops of the ant and all its clones together [default: 16384]
    #[arg(long, value_name = "N")]
    hops: Option<u64>,
    /// For how long they live [default: 2m]
    #[arg(long, value_name = "TIME")]
    lifetime: Option<Span>,
}

fn argument(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, to)| (name.into(), to.into())).ok_or("expected NAME=VALUE")
}

#[derive(Debug, Serialize)]
pub(crate) struct Summary {
    /// What there is to find.
    community: Truth,
    visits: u64,
    hops: u64,
    operations: u64,
    messages: u64,
    took_s: f64,
    reports: Vec<Report>,
    total: Option<Value>,
    mishaps: Vec<MishapReport>,
}

#[derive(Debug, Serialize)]
struct Truth {
    sites: usize,
    cores: u64,
    gpus: u64,
    with_python: usize,
}

#[derive(Debug, Serialize)]
struct Report {
    site: SiteName,
    value: Value,
}

#[derive(Debug, Serialize)]
struct MishapReport {
    fate: String,
    ants: u64,
    site: SiteName,
    reason: String,
}

pub(crate) fn run(options: &Options, conditions: Conditions) -> Result<Summary, Failure> {
    let terms = Terms::new(options.hops, options.lifetime).map_err(Failure::BadInput)?;
    let (source, arguments) =
        (read(&options.file)?, BTreeMap::from_iter(options.arguments.clone()));
    Species::compile(&source, &arguments).map_err(|fault| in_script(&options.file, &fault))?;

    let mut random = Rng::with_seed(!conditions.seed);
    let mut world = World::new(conditions, (0..options.nodes).map(|_| spec(&mut random)));
    form(&mut world, options.rounds);
    let began = world.now();
    let (release, outcome) = release(&mut world, source, arguments, terms)?;
    let (mut results, spent) = (outcome.results.clone(), outcome.spent);
    let total = sum_up(&release, &mut results);

    let report = |Observation { site, json }| Report {
        site,
        value: serde_json::from_str(&json).unwrap_or_default(),
    };
    let mishap = |Mishap { fate, reason, site, ants }| MishapReport {
        fate: format!("{fate:?}").to_lowercase(),
        ants,
        site,
        reason,
    };
    Ok(Summary {
        community: truth(&world),
        visits: results.visits,
        hops: spent.hops,
        operations: spent.operations,
        messages: world.traffic[Purpose::Scripted],
        took_s: rounded((world.now() - began).as_secs_f64(), 1),
        reports: results.reports.into_iter().map(report).collect(),
        total,
        mishaps: results.mishaps.into_iter().map(mishap).collect(),
    })
}

/// An idle site of up to 64 cores. One in eight has GPUs, and one in four Python.
fn spec(random: &mut Rng) -> Spec {
    let gpus = if random.u8(..8) == 0 { random.u32(1..=8) } else { 0 };
    let python =
        (random.u8(..4) == 0).then(|| ("runtime".to_owned(), ["python".to_owned()].into()));
    let (cores, features) = (random.u32(1..=64), python.into_iter().collect());
    Spec::with(Capacity { cores, gpus, features, ..Capacity::default() })
}

fn truth(world: &World) -> Truth {
    let all = || world.nodes.iter().map(|node| node.capacity());
    Truth {
        sites: all().count(),
        cores: all().map(|it| u64::from(it.cores)).sum(),
        gpus: all().map(|it| u64::from(it.gpus)).sum(),
        with_python: all().filter(|it| !it.features.is_empty()).count(),
    }
}

/// Starts all nodes, and lets the overlay take shape.
fn form(world: &mut World, rounds: u32) {
    world.join_all();
    let mut progress = Progress::new();
    for round in 1..=rounds as usize {
        world.run_for(ROUND);
        progress.tick(round, rounds as usize, "rounds of warming up");
    }
}

/// Releases a species at the home, and lets the time pass until no ant is left.
fn release(
    world: &mut World,
    source: String,
    arguments: BTreeMap<String, String>,
    terms: Terms,
) -> Result<(Signed<Release>, Arc<ReleaseOutcome>), Failure> {
    let crashed = || Failure::Stuck("the ants' home has crashed".into());
    let stamp = world.call(HOME, Purpose::Upkeep, |magate, store, now| {
        magate.release(store, now, source, arguments, terms)
    });
    loop {
        let at_home = stamp.zip(world.nodes[HOME].inside());
        match at_home.and_then(|(stamp, (_, store))| store.row::<OwnReleases>(&stamp)) {
            None => return Err(crashed()),
            Some(OwnRelease { release, outcome: Some(end) }) => {
                return Ok((release.clone(), end.clone()));
            }
            Some(_) => world.run_for(POLL_INTERVAL),
        }
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { visits, hops, operations, messages, took_s, .. } = self;
        let Truth { sites, cores, gpus, with_python } = self.community;
        self.reports.iter().try_for_each(|it| writeln!(f, "{:8}{}", it.site, it.value))?;
        self.total.iter().try_for_each(|total| writeln!(f, "\ntotal: {total}"))?;
        writeln!(f, "truth: {sites} sites, {cores} cores, {gpus} GPUs, {with_python} with python")?;
        writeln!(
            f,
            "spent: {visits} visits, {hops} hops, {operations} operations, {messages} messages, {took_s} s"
        )?;
        self.mishaps.iter().try_for_each(|MishapReport { fate, ants, site, reason }| {
            writeln!(f, "{fate}: {ants}, the first at {site}: {reason}")
        })
    }
}
