//! `overlay`: do the ants make a small world of any graph, keep it so, and mend it?

mod fault;
mod history;
mod plot;
mod shape;
mod summary;
mod topology;

use std::path::PathBuf;

use clap::{Args, value_parser};
use smartgrid_nest::Settings;

use self::fault::Fault;
use self::history::History;
use self::shape::Shape;
use self::summary::Summary;
use self::topology::Topology;
use crate::report::{Failure, Output, Progress, rounded};
use crate::world::{Conditions, MAX_NODES, Meter, Spec, World};

/// Upkeep is measured over the second half of a run, but over no more rounds than these.
const MEASURED_ROUNDS: usize = 500;

#[derive(Debug, Args)]
pub(crate) struct Options {
    /// The graph that gives each node its bootstrap peers; all nodes start at once
    #[arg(long)]
    topology: Topology,
    /// How many nodes there are
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=MAX_NODES as i64))]
    nodes: u32,
    /// BlåtAnt's D
    #[arg(long, default_value_t = Settings::default().d, value_parser = value_parser!(u8).range(2..))]
    d: u8,
    /// How many rounds of one second to run
    #[arg(long, value_name = "R", value_parser = value_parser!(u32).range(1..))]
    rounds: u32,
    /// Tell from which round the diameter stayed within this [default: 2D - 2]
    #[arg(long, value_name = "HOPS")]
    target_diameter: Option<usize>,
    /// Write the final links, `a b` a line; nodes are numbered from 0
    #[arg(long, value_name = "FILE")]
    edges: Option<PathBuf>,
    /// Plot the diameter and the edges over time
    #[arg(long, value_name = "FILE.svg")]
    plot: Option<PathBuf>,
    #[command(flatten)]
    faults: fault::Options,
}

pub(crate) fn run(options: &Options, conditions: Conditions) -> Result<Summary, Failure> {
    let mut fault = options.faults.fault(options.nodes as usize, options.rounds as usize)?;
    let edges = Output::create(options.edges.as_deref())?;
    let plot = Output::create(options.plot.as_deref())?;

    let (world, history) = options.play(&mut fault, conditions);
    let summary = options.summarise(world, &history, fault);
    edges.write(|| history.latest.links().map(|(a, b)| format!("{a} {b}\n")).collect())?;
    plot.write(|| plot::svg(&summary.title(), &history))?;
    Ok(summary)
}

impl Options {
    fn measured_rounds(&self) -> usize {
        (self.rounds as usize).div_ceil(2).min(MEASURED_ROUNDS)
    }

    fn play(&self, fault: &mut Option<Fault>, conditions: Conditions) -> (World, History) {
        let (nodes, rounds) = (self.nodes as usize, self.rounds as usize);
        let spec = Spec { nest: Settings { d: self.d, ..Settings::default() }, ..Spec::default() };
        let mut progress = Progress::new();
        let mut world = World::new(conditions, vec![spec.clone(); nodes]);
        (0..nodes).for_each(|node| world.join(node, self.topology.peers(node, nodes)));

        let mut history = History::new(Shape::new(0..nodes, self.topology.links(nodes)));
        let one_round = |world: &mut World| world.run_for(spec.nest.round);
        for round in 1..=rounds {
            if rounds - round + 1 == self.measured_rounds() {
                world.meter = Some(Meter::new(&world));
            }
            match fault {
                Some(fault) => fault.around(round, &mut world, one_round),
                None => one_round(&mut world),
            }
            history.record(Shape::of(&world));
            progress.tick(round, rounds, "rounds");
        }
        (world, history)
    }

    fn summarise(&self, mut world: World, history: &History, fault: Option<Fault>) -> Summary {
        let meter = world.meter.take().expect("the last round is always measured");
        let measured = history.samples.iter().rev().take(self.measured_rounds());
        let node_rounds = measured.map(|sample| sample.nodes as u64).sum::<u64>().max(1);
        let (shape, last) = (&history.latest, history.last());
        let degrees = || shape.degrees().map(|(_, degree)| degree);
        let whole_from = history.holds_from(|sample| sample.diameter.is_some());
        let target = self.target_diameter.unwrap_or(2 * usize::from(self.d) - 2);
        Summary {
            topology: self.topology,
            nodes: self.nodes as usize,
            d: self.d,
            rounds: self.rounds as usize,
            running: last.nodes,
            connected: last.diameter.is_some(),
            diameter: last.diameter,
            edges: last.edges,
            min_degree: degrees().min().unwrap_or(0),
            max_degree: degrees().max().unwrap_or(0),
            bridges: shape.bridges(),
            bootstrap_degree: shape.degrees().find(|&(node, _)| node == 0).map(|(_, it)| it),
            formed_in_round: history.formed(),
            connected_throughout: whole_from.is_some() && whole_from == history.formed(),
            target_diameter: target,
            target_held_from_round: history
                .holds_from(|sample| sample.diameter.is_some_and(|hops| hops <= target)),
            fault: fault.map(|fault| fault.repair(history)),
            measured_rounds: self.measured_rounds(),
            link_changes: meter.link_changes(),
            messages_per_node_and_round: rounded(meter.messages as f64 / node_rounds as f64, 2),
            bytes_per_node_and_round: meter.bytes / node_rounds,
            memory_bytes_per_node: world.into_memory_per_node(),
        }
    }
}
