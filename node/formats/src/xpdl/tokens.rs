//! Runs what is left of a graph that has no structure, by passing tokens.
//!
//! Each edge has a field that says whether it was taken. Nodes are visited in an order in which
//! all their edges in are settled, and run if one was taken: dead-path elimination. Nodes that
//! lie on cycles are visited round after round, until their one token has left them.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

use petgraph::algo::{dominators, kosaraju_scc};
use petgraph::stable_graph::{EdgeIndex, NodeIndex};
use petgraph::visit::{DfsPostOrder, Walker};

use super::block::{Block, Named, Sequence};
use super::graph::{Edge, Gate, Graph, Node, Side};
use super::shell::Code;

/// What the graph does. The files of its tokens begin with `prefix`.
pub(super) fn run(graph: &mut Graph, prefix: &str) -> Sequence {
    graph.reduce();
    // From here on, only nodes have bodies.
    for edge in Vec::from_iter(graph.net.edge_indices()) {
        if !graph.net[edge].body.is_empty() {
            let (source, target) = (graph.source(edge), graph.target(edge));
            let (mut edge, Side { name, offset, .. }) = (graph.cut(edge), &graph.net[source].split);
            let name = edge.body.name().unwrap_or(name).to_owned();
            let side = Side { name, offset: *offset, gate: Gate::Exclusive };
            let node = Node { join: side.clone(), body: take(&mut edge.body), split: side };
            let node = graph.net.add_node(node);
            graph.net.add_edge(source, node, edge);
            graph.net.add_edge(node, target, Edge::default());
        }
    }
    let dominators = dominators::simple_fast(&graph.net, graph.entry);
    let unavoidable = dominators.dominators(graph.exit).into_iter().flatten().collect();
    Tokens { graph, prefix, unavoidable, sure: BTreeSet::new() }.run()
}

struct Tokens<'a> {
    graph: &'a mut Graph,
    prefix: &'a str,
    /// The nodes that lie on every path.
    unavoidable: BTreeSet<NodeIndex>,
    /// The edges that are always taken, once, and so need no token.
    sure: BTreeSet<EdgeIndex>,
}

impl Tokens<'_> {
    fn run(mut self) -> Sequence {
        let (net, entry) = (&self.graph.net, self.graph.entry);
        let finished: BTreeMap<_, _> = DfsPostOrder::new(net, entry).iter(net).zip(0..).collect();
        let mut level_of = BTreeMap::new();
        let mut levels: Vec<Vec<Sequence>> = Vec::new();
        for mut nodes in kosaraju_scc(net).into_iter().rev() {
            nodes.sort_by_key(|node| std::cmp::Reverse(finished.get(node)));
            let ins = Vec::from_iter(nodes.iter().flat_map(|&node| self.graph.ins(node)));
            let sources = Vec::from_iter(ins.iter().map(|&edge| self.graph.source(edge)));
            let level =
                sources.iter().filter_map(|it| level_of.get(it)).max().map_or(0, |it| it + 1);
            level_of.extend(nodes.iter().map(|&node| (node, level)));
            levels.resize_with(levels.len().max(level + 1), Vec::new);
            levels[level].push(match sources.contains(&nodes[0]) || nodes.len() > 1 {
                true => self.cycle(&nodes, &ins),
                false => self.visit(nodes[0], false),
            });
        }
        let mut all = Sequence::default();
        for level in levels {
            let (bookkeeping, work): (Vec<_>, Vec<_>) =
                level.into_iter().partition(|it| it.as_code().is_some());
            bookkeeping.into_iter().for_each(|code| all.append(code));
            let name = work.first().and_then(Sequence::name).unwrap_or_default().to_owned();
            all.append(Sequence::parallel(&name, work));
        }
        let has_tokens = self.sure.len() < self.graph.net.edge_count();
        all.then(if has_tokens { Code::forget(self.prefix) } else { Code::default() })
    }

    fn cycle(&mut self, nodes: &[NodeIndex], ins: &[EdgeIndex]) -> Sequence {
        let (head, name) = (nodes[0], self.graph.net[nodes[0]].join.name.clone());
        let outs = Vec::from_iter(nodes.iter().flat_map(|&node| self.graph.outs(node)));
        if outs.iter().all(|&edge| nodes.contains(&self.graph.target(edge))) {
            self.graph.refuse(head, "it is in a loop that has no way out");
        }
        let sure = Vec::from_iter(ins.iter().filter(|edge| self.sure.remove(edge)));
        if sure.len() > 1 {
            self.graph.refuse_repeats(head);
        }
        let marks = sure.into_iter().map(|&edge| self.mark(edge, "taken"));
        let entries = ins.iter().filter(|edge| !outs.contains(edge));
        let alone = self.alone(&name, &Vec::from_iter(entries.copied()));
        let start = marks.fold(Code::default(), Code::then).then(alone);

        let mut body = Sequence::default();
        for &node in nodes {
            let waits =
                self.graph.net[node].join.gate == Gate::Parallel && self.graph.ins(node).len() > 1;
            let why = "its parallel branches cross each other or the bounds of a loop";
            if waits {
                self.graph.refuse(node, why);
            }
            if !self.graph.narrow(node) {
                self.graph.refuse_split(node, why);
            }
            body.append(self.visit(node, true));
        }
        let test = self.any(ins).labelled("the loop has not been left");
        let max_rounds = self.graph.max_rounds;
        Sequence::from(start).then(Block::While { test, body, max_rounds }.named(&name))
    }

    /// Runs a node if it has been reached, and marks the edges that it takes.
    fn visit(&mut self, node: NodeIndex, is_on_cycle: bool) -> Sequence {
        let (ins, outs) = (self.graph.ins(node), self.graph.outs(node));
        let Node { join, split, .. } = &self.graph.net[node];
        let (name, join, is_exclusive) =
            (join.name.clone(), join.gate, split.gate == Gate::Exclusive);
        let sure = ins.iter().filter(|edge| self.sure.contains(edge)).count();
        let is_sure =
            !is_on_cycle && (ins.is_empty() || sure > 0 || self.unavoidable.contains(&node));

        let arrival = match join {
            _ if is_on_cycle => {
                ins.iter().map(|&it| self.mark(it, "")).fold(Code::default(), Code::then)
            }
            Gate::Exclusive if sure > 0 && ins.len() > 1 => {
                self.graph.refuse_repeats(node);
                Code::default()
            }
            Gate::Exclusive => self.alone(&name, &ins),
            Gate::Parallel if sure < ins.len() && ins.len() > 1 => {
                let all = ins.iter().map(|&edge| self.taken(edge)).reduce(Code::and);
                let stuck = Code::fail(&format!("`{name}` waits for a branch that was not taken"));
                all.unwrap_or_default().choose(Code::default(), stuck.labelled(""))
            }
            _ => Code::default(),
        };
        let mut edges = Vec::new();
        for &edge in &outs {
            let guard = self.graph.net[edge].guard.clone();
            let mut body = self.mark(edge, "taken");
            if is_sure && (outs.len() == 1 || guard.is_none() && !is_exclusive) {
                self.sure.insert(edge);
                body = Code::default();
            }
            edges.push(Edge { guard, body: body.into(), ..Edge::default() });
        }
        let body = take(&mut self.graph.net[node].body);
        let run = Sequence::from(arrival).then(body).then(self.depart(node, edges));
        if is_sure {
            return run;
        }
        let test = self.any(&ins).labelled(format!("{name} is reached"));
        Sequence::choice(&name, test, run, Sequence::default())
    }

    /// Marks the edges that a split takes. Marks do not bear on each other, so no fork is needed.
    fn depart(&self, node: NodeIndex, edges: Vec<Edge>) -> Sequence {
        let mut departure = Sequence::default();
        for Named { name, block } in self.graph.branch(node, edges).0 {
            match block {
                Block::Fork { branches, .. } => {
                    branches.into_iter().for_each(|it| departure.append(it))
                }
                other => departure.append(other.named(&name)),
            }
        }
        departure
    }

    /// Fails if more than one of these edges was taken.
    fn alone(&self, name: &str, edges: &[EdgeIndex]) -> Code {
        let why = format!("parallel branches reach `{name}`, and no join awaits them");
        let tests = edges.iter().map(|&edge| self.taken(edge));
        if edges.len() > 1 { Code::at_most_one(tests, &why) } else { Code::default() }
    }

    fn any(&self, edges: &[EdgeIndex]) -> Code {
        edges.iter().map(|&edge| self.taken(edge)).reduce(Code::or).unwrap_or_default()
    }

    fn taken(&self, edge: EdgeIndex) -> Code {
        match self.sure.contains(&edge) {
            true => Code::new("true"),
            false => Code::new(format!("[ \"$(get {}.{})\" ]", self.prefix, edge.index())),
        }
    }

    fn mark(&self, edge: EdgeIndex, value: &str) -> Code {
        Code::new(format!("put {}.{} '{value}'", self.prefix, edge.index()))
    }
}
