//! What an overlay experiment found.

use std::fmt;

use serde::Serialize;

use super::fault::{Kind, Repair};
use super::topology::Topology;

#[derive(Debug, Serialize)]
pub(crate) struct Summary {
    pub(super) topology: Topology,
    pub(super) nodes: usize,
    pub(super) d: u8,
    pub(super) rounds: usize,
    /// How many nodes run at the end. The figures that follow are of their overlay.
    pub(super) running: usize,
    pub(super) connected: bool,
    pub(super) diameter: Option<usize>,
    pub(super) edges: usize,
    pub(super) min_degree: usize,
    pub(super) max_degree: usize,
    pub(super) bridges: usize,
    /// Of node 0, unless it is dead.
    pub(super) bootstrap_degree: Option<usize>,
    /// Nodes start with addresses, not links, so the overlay takes a moment to form.
    pub(super) formed_in_round: Option<usize>,
    /// At the end of that round and of every later one.
    pub(super) connected_throughout: bool,
    pub(super) target_diameter: usize,
    pub(super) target_held_from_round: Option<usize>,
    pub(super) fault: Option<Repair>,
    /// How many of the last rounds the next three figures cover.
    pub(super) measured_rounds: usize,
    pub(super) link_changes: usize,
    pub(super) messages_per_node_and_round: f64,
    pub(super) bytes_per_node_and_round: u64,
    pub(super) memory_bytes_per_node: usize,
}

impl Summary {
    pub(super) fn title(&self) -> String {
        let Self { topology, nodes, d, .. } = self;
        format!("{topology:?} of {nodes} nodes, D = {d}")
    }

    fn connection(&self) -> String {
        match self.formed_in_round {
            None => "never".into(),
            Some(round) if self.connected_throughout => format!("throughout, from round {round}"),
            Some(round) if self.connected => format!("in round {round} and now, but split between"),
            Some(round) => format!("in round {round}, but now in pieces"),
        }
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { rounds, running, min_degree, max_degree, target_diameter: target, .. } = self;
        writeln!(f, "{}, after {rounds} rounds\n", self.title())?;
        let mut row = |name: &str, value: &dyn fmt::Display| writeln!(f, "{name:24}{value}");
        let or = |number: Option<usize>, none: &str| number.map_or(none.into(), |n| n.to_string());

        row("running nodes", running)?;
        row("connected", &self.connection())?;
        row("diameter", &or(self.diameter, "none"))?;
        row(&format!("at most {target} from round"), &or(self.target_held_from_round, "never"))?;
        row("edges", &self.edges)?;
        row("degree", &format!("{min_degree}-{max_degree}"))?;
        row("degree of node 0", &or(self.bootstrap_degree, "none"))?;
        row("bridges", &self.bridges)?;
        row("memory a node", &format!("{} bytes", self.memory_bytes_per_node))?;
        writeln!(
            f,
            "\nIn the last {} rounds: {} link changes; {} messages and {} bytes a node and round",
            self.measured_rounds,
            self.link_changes,
            self.messages_per_node_and_round,
            self.bytes_per_node_and_round
        )?;
        self.fault.iter().try_for_each(|repair| writeln!(f, "{repair}"))
    }
}

impl fmt::Display for Repair {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "After round {}, ", self.fault.after_round)?;
        match self.fault.kind {
            Kind::Kill { nodes } => write!(f, "{nodes} nodes died"),
            Kind::Leave { nodes } => write!(f, "{nodes} nodes left"),
            Kind::Partition { rounds } => write!(f, "a partition lasted {rounds} rounds"),
        }?;
        match (self.rounds_from_fault, self.rounds_from_detection) {
            (None, _) => write!(f, ": the overlay is still in pieces"),
            (Some(0), _) => write!(f, ": the overlay stayed in one piece"),
            (Some(rounds), Some(since)) if since < rounds => {
                write!(f, ": one overlay {rounds} rounds later, {since} after the first detection")
            }
            (Some(rounds), _) => write!(f, ": one overlay {rounds} rounds later"),
        }
    }
}
