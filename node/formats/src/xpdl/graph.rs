//! Activities and transitions, before they have a structure.

use petgraph::Direction::{self, Incoming, Outgoing};
use petgraph::stable_graph::{EdgeIndex, NodeIndex, StableDiGraph};
use petgraph::visit::EdgeRef;

use super::block::Sequence;
use super::element::Element;
use super::shell::Code;
use crate::ReadError;

/// How transitions meet or part.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Gate {
    /// The first whose condition holds; or whichever arrives.
    #[default]
    Exclusive,
    /// All whose conditions hold; or all that are on their way.
    Inclusive,
    /// As a split, like an inclusive one. As a join, all.
    Parallel,
}

/// One side of a node, with the name and the place of the activity that it is part of.
#[derive(Clone, Default)]
pub(super) struct Side {
    pub(super) name: String,
    pub(super) offset: usize,
    pub(super) gate: Gate,
}

impl Side {
    pub(super) fn new(element: Element, gate: Gate) -> Self {
        Self { name: element.title().to_owned(), offset: element.offset(), gate }
    }

    fn refusal(&self, why: &str) -> ReadError {
        ReadError::new(self.offset, format!("`{}` cannot run: {why}", self.name))
    }
}

/// An activity, or several that have been folded into one.
#[derive(Default)]
pub(super) struct Node {
    pub(super) join: Side,
    pub(super) body: Sequence,
    pub(super) split: Side,
}

#[derive(Default)]
pub(super) struct Edge {
    /// Its place in the order in which its split tries them.
    pub(super) rank: usize,
    pub(super) guard: Option<Code>,
    /// What runs along it.
    pub(super) body: Sequence,
}

/// Every node can be reached from the entry, and all but the exit have an edge out.
pub(super) struct Graph {
    pub(super) net: StableDiGraph<Node, Edge>,
    pub(super) entry: NodeIndex,
    pub(super) exit: NodeIndex,
    pub(super) max_rounds: u32,
    /// The shapes in it that cannot run. They are still given a structure, to be shown.
    pub(super) unsupported: Vec<ReadError>,
}

impl Graph {
    pub(super) fn new(owner: Element, max_rounds: u32) -> Self {
        let mut net = StableDiGraph::new();
        let [entry, exit] = [(); 2].map(|()| {
            let [join, split] = [Gate::Inclusive, Gate::Parallel].map(|it| Side::new(owner, it));
            net.add_node(Node { join, split, ..Node::default() })
        });
        Self { net, entry, exit, max_rounds, unsupported: Vec::new() }
    }

    pub(super) fn ins(&self, node: NodeIndex) -> Vec<EdgeIndex> {
        self.edges(node, Incoming)
    }

    /// In the order in which they are tried.
    pub(super) fn outs(&self, node: NodeIndex) -> Vec<EdgeIndex> {
        self.edges(node, Outgoing)
    }

    pub(super) fn source(&self, edge: EdgeIndex) -> NodeIndex {
        self.ends(edge).0
    }

    pub(super) fn target(&self, edge: EdgeIndex) -> NodeIndex {
        self.ends(edge).1
    }

    /// Removes an edge.
    pub(super) fn cut(&mut self, edge: EdgeIndex) -> Edge {
        self.net.remove_edge(edge).expect("an edge is cut once")
    }

    pub(super) fn guards(&self, edges: &[EdgeIndex]) -> Vec<Code> {
        edges.iter().filter_map(|&edge| self.net[edge].guard.clone()).collect()
    }

    /// Refuses the way in which a node is reached.
    pub(super) fn refuse(&mut self, node: NodeIndex, why: &str) {
        self.unsupported.push(self.net[node].join.refusal(why));
    }

    /// Refuses the way in which it is left.
    pub(super) fn refuse_split(&mut self, node: NodeIndex, why: &str) {
        self.unsupported.push(self.net[node].split.refusal(why));
    }

    pub(super) fn refuse_repeats(&mut self, join: NodeIndex) {
        self.refuse(join, "parallel branches reach it without a parallel or inclusive join");
    }

    /// Makes a split exclusive, where what follows has room for one branch only. Conditions often
    /// exclude each other, and the run checks that these do. Says whether they can.
    pub(super) fn narrow(&mut self, node: NodeIndex) -> bool {
        let outs = self.outs(node);
        let (guards, node) = (self.guards(&outs), &mut self.net[node]);
        if std::mem::take(&mut node.split.gate) == Gate::Exclusive || outs.len() < 2 {
            return true;
        }
        let can_exclude = guards.len() == outs.len();
        let why =
            format!("several transitions from `{}` hold, and no join awaits them", node.split.name);
        node.body.append(Code::at_most_one(guards, &why));
        can_exclude
    }

    /// What a split does, given what runs along each of its edges, in order.
    pub(super) fn branch(&self, node: NodeIndex, edges: Vec<Edge>) -> Sequence {
        let Side { name, gate, .. } = &self.net[node].split;
        let stuck = || Code::fail(&format!("no transition from `{name}` holds")).labelled("");
        let guarded = |Edge { guard, body, .. }, otherwise| match guard {
            Some(guard) => Sequence::choice(name, guard, body, otherwise),
            None => body,
        };
        let guards: Option<Vec<Code>> = edges.iter().map(|edge| edge.guard.clone()).collect();
        if *gate == Gate::Exclusive && edges.len() > 1 {
            return edges.into_iter().rfold(stuck().into(), |rest, edge| guarded(edge, rest));
        }
        let any = guards.and_then(|guards| guards.into_iter().reduce(Code::or));
        let check =
            Sequence::from(any.map(|it| it.choose(Code::default(), stuck())).unwrap_or_default());
        let is_alone = edges.len() == 1;
        let branches = edges.into_iter().map(|edge| match is_alone {
            true => edge.body,
            false => guarded(edge, Sequence::default()),
        });
        check.then(Sequence::parallel(name, branches.collect()))
    }

    fn ends(&self, edge: EdgeIndex) -> (NodeIndex, NodeIndex) {
        self.net.edge_endpoints(edge).expect("no index outlives its edge")
    }

    fn edges(&self, node: NodeIndex, direction: Direction) -> Vec<EdgeIndex> {
        let mut edges = Vec::from_iter(self.net.edges_directed(node, direction).map(|it| it.id()));
        edges.sort_by_key(|&edge| self.net[edge].rank);
        edges
    }
}
