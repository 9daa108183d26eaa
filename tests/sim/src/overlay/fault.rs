//! What may strike an overlay, and how long its repair takes.

use clap::Args;
use serde::Serialize;
use smartgrid_datastore::Store;
use smartgrid_datastore::meet::{Liveness, Sites};

use super::history::History;
use super::shape::neighbours;
use crate::report::Failure;
use crate::world::{World, fraction};

#[derive(Debug, Args)]
#[command(next_help_heading = "Faults")]
#[group(skip)]
pub(super) struct Options {
    /// Cut the power of this share of the nodes, all at once
    #[arg(long, group = "fault", value_name = "FRACTION", value_parser = fraction)]
    kill: Option<f64>,
    /// Stop this share of the nodes cleanly, all at once
    #[arg(long, group = "fault", value_name = "FRACTION", value_parser = fraction)]
    leave: Option<f64>,
    /// Part the lower half of the nodes from the upper half for this number of rounds
    #[arg(long, group = "fault", value_name = "ROUNDS", value_parser = clap::value_parser!(u32).range(1..))]
    partition: Option<u32>,
    /// The round after which the fault strikes [default: half of the rounds]
    #[arg(long, requires = "fault", value_name = "ROUND")]
    at: Option<u32>,
}

#[derive(Debug, Clone, Copy, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(super) enum Kind {
    Kill { nodes: usize },
    Leave { nodes: usize },
    Partition { rounds: usize },
}

#[derive(Debug, Clone, Copy, Serialize)]
pub(super) struct Fault {
    #[serde(flatten)]
    pub(super) kind: Kind,
    pub(super) after_round: usize,
    /// The first round in which any node took a neighbour that it had lost for dead.
    pub(super) detected_in_round: Option<usize>,
}

/// The rounds until the overlay was in one piece for good.
#[derive(Debug, Serialize)]
pub(super) struct Repair {
    #[serde(flatten)]
    pub(super) fault: Fault,
    /// A partition counts from its healing.
    pub(super) rounds_from_fault: Option<usize>,
    /// Likewise.
    pub(super) rounds_from_detection: Option<usize>,
}

impl Options {
    pub(super) fn fault(&self, nodes: usize, rounds: usize) -> Result<Option<Fault>, Failure> {
        let share = |fraction: f64| match (fraction * nodes as f64).round() as usize {
            victims if victims < nodes => Ok(victims),
            _ => Err(Failure::BadInput(format!("{fraction} of {nodes} nodes would leave none"))),
        };
        let kind = match (self.kill, self.leave, self.partition) {
            (Some(fraction), ..) => Kind::Kill { nodes: share(fraction)? },
            (_, Some(fraction), _) => Kind::Leave { nodes: share(fraction)? },
            (.., Some(rounds)) => Kind::Partition { rounds: rounds as usize },
            _ => return Ok(None),
        };
        let after_round = self.at.map_or(rounds / 2, |at| at as usize);
        let fault = Fault { kind, after_round, detected_in_round: None };
        match fault.over() {
            over if over < rounds => Ok(Some(fault)),
            over => Err(Failure::BadInput(format!(
                "the fault is over only after round {over}, so --rounds must be more than that"
            ))),
        }
    }
}

impl Fault {
    /// The round after which repair can begin.
    fn over(&self) -> usize {
        match self.kind {
            Kind::Partition { rounds } => self.after_round + rounds,
            Kind::Kill { .. } | Kind::Leave { .. } => self.after_round,
        }
    }

    /// Runs one round by `play`, with whatever part of the fault falls into it.
    pub(super) fn around(&mut self, round: usize, world: &mut World, play: impl Fn(&mut World)) {
        if round == self.after_round + 1 {
            self.strike(world);
        } else if round == self.over() + 1 {
            world.nodes.iter_mut().for_each(|node| node.side = 0);
        }
        let is_awaited = round > self.after_round && self.detected_in_round.is_none();
        let broken = if is_awaited { broken_links(world) } else { Vec::new() };
        play(world);
        // The ants cut links too, but only a detection marks the other end as down.
        if broken.iter().any(|&(node, lost)| holds_down(world, node, lost)) {
            self.detected_in_round = Some(round);
        }
    }

    fn strike(&self, world: &mut World) {
        let mut all = Vec::from_iter(0..world.nodes.len());
        world.random.shuffle(&mut all);
        match self.kind {
            Kind::Kill { nodes } => {
                all[..nodes].iter().for_each(|&node| world.nodes[node].unplug())
            }
            Kind::Leave { nodes } => all[..nodes].iter().for_each(|&node| world.leave(node)),
            Kind::Partition { .. } => {
                world.nodes[all.len() / 2..].iter_mut().for_each(|node| node.side = 1);
            }
        }
    }

    pub(super) fn repair(self, history: &History) -> Repair {
        let whole = history.holds_from(|sample| sample.diameter.is_some());
        let since = |round: usize| Some(whole?.saturating_sub(round.max(self.over())));
        Repair {
            fault: self,
            rounds_from_fault: since(self.after_round),
            rounds_from_detection: self.detected_in_round.and_then(since),
        }
    }
}

/// Each node with each of its neighbours that it cannot reach.
fn broken_links(world: &World) -> Vec<(usize, usize)> {
    let nodes = &world.nodes;
    (0..nodes.len())
        .flat_map(|node| neighbours(world, node).map(move |other| (node, other)))
        .filter(|&(a, b)| nodes[b].inside().is_none() || nodes[a].side != nodes[b].side)
        .collect()
}

fn holds_down(world: &World, node: usize, other: usize) -> bool {
    let row = |(_, store)| Store::row::<Sites>(store, &world.nodes[other].id());
    world.nodes[node].inside().and_then(row).is_some_and(|site| site.liveness == Liveness::Down)
}
