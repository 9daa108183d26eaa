//! Finds the structure in a graph, by folding sequences, branches and loops into single nodes.
//!
//! Each rule keeps the graph's meaning and removes an edge. A well-structured graph ends as one
//! edge from its entry to its exit.

use std::mem::take;

use petgraph::stable_graph::{EdgeIndex, NodeIndex};

use super::block::{Block, Sequence};
use super::graph::{Edge, Gate, Graph};
use super::shell::Code;

/// Each alternative nests one level deeper, so a wider choice is left to tokens.
const MAX_ALTERNATIVES: usize = 8;

impl Graph {
    pub(super) fn reduce(&mut self) {
        let rules = [Self::end, Self::chain, Self::bypass, Self::fork, Self::choice, Self::repeat];
        // A later rule is tried only once the earlier ones are spent, so that a loop or a choice
        // is seen whole.
        while rules.iter().any(|rule| {
            let nodes = Vec::from_iter(self.net.node_indices());
            let applied =
                nodes.into_iter().filter(|&it| self.net.contains_node(it) && rule(self, it));
            applied.count() > 0
        }) {}
    }

    /// A node's only edge out, if it is always taken.
    fn only_exit(&self, node: NodeIndex) -> Option<EdgeIndex> {
        let [edge] = self.outs(node)[..] else { return None };
        (self.net[edge].guard.is_none() && self.target(edge) != node).then_some(edge)
    }

    /// Folds a node into the one that alone leads to it, and leads nowhere else.
    fn chain(&mut self, node: NodeIndex) -> bool {
        let [edge] = self.ins(node)[..] else { return false };
        let before = self.source(edge);
        if node == self.exit || self.only_exit(before) != Some(edge) {
            return false;
        }
        for out in self.outs(node) {
            let (target, out) = (self.target(out), self.cut(out));
            self.net.add_edge(before, target, out);
        }
        let (edge, node) = (self.cut(edge), self.net.remove_node(node).unwrap_or_default());
        let before = &mut self.net[before];
        before.body.append(edge.body.then(node.body));
        before.split = node.split;
        true
    }

    /// Folds a node with one way in and one way on into an edge.
    fn bypass(&mut self, node: NodeIndex) -> bool {
        let (&[edge], Some(on)) = (&self.ins(node)[..], self.only_exit(node)) else { return false };
        let (source, target) = (self.source(edge), self.target(on));
        let (mut edge, on) = (self.cut(edge), self.cut(on));
        edge.body.append(self.net.remove_node(node).unwrap_or_default().body.then(on.body));
        self.net.add_edge(source, target, edge);
        true
    }

    /// Folds edges that are always taken together, and meet again, into one.
    fn fork(&mut self, node: NodeIndex) -> bool {
        let mut sure = self.outs(node);
        sure.retain(|&it| {
            self.net[it].guard.is_none() && self.net[node].split.gate != Gate::Exclusive
        });
        sure.sort_by_key(|&edge| self.target(edge));
        let mut groups = sure.chunk_by(|&a, &b| self.target(a) == self.target(b));
        let Some(group) = groups.find(|group| group.len() > 1) else { return false };
        let (join, rank) = (self.target(group[0]), self.net[group[0]].rank);
        if self.net[join].join.gate == Gate::Exclusive {
            self.refuse_repeats(join);
        }
        let branches = group.iter().map(|&edge| self.cut(edge).body).collect();
        let body = Sequence::parallel(&self.net[node].split.name, branches);
        self.net.add_edge(node, join, Edge { rank, guard: None, body });
        true
    }

    /// Folds a split whose edges all meet again into its node.
    fn choice(&mut self, node: NodeIndex) -> bool {
        let outs = self.outs(node);
        let Some(join) = outs.first().map(|&edge| self.target(edge)) else { return false };
        let gates = (self.net[node].split.gate, self.net[join].join.gate);
        let is_nested = gates.0 == Gate::Exclusive || gates.1 == Gate::Exclusive;
        if join == node
            || self.only_exit(node).is_some()
            || outs.iter().any(|&edge| self.target(edge) != join)
            || (is_nested && outs.len() > MAX_ALTERNATIVES)
        {
            return false;
        }
        if gates == (Gate::Exclusive, Gate::Parallel) && outs.len() > 1 {
            self.refuse(join, "it waits for all branches of an exclusive split");
        } else if gates.1 == Gate::Exclusive && !self.narrow(node) {
            self.refuse_repeats(join);
        }
        let edges = outs.into_iter().map(|edge| self.cut(edge)).collect();
        let branches = self.branch(node, edges);
        self.net[node].body.append(branches);
        self.net.add_edge(node, join, Edge::default());
        true
    }

    /// Folds a node's one edge to itself into a loop.
    fn repeat(&mut self, node: NodeIndex) -> bool {
        let outs = self.outs(node);
        let loops = Vec::from_iter((0..outs.len()).filter(|&at| self.target(outs[at]) == node));
        let [at] = loops[..] else { return false };
        let earlier = self.guards(&outs[..at]);
        if outs.len() == 1 || earlier.len() < at || self.net[node].join.gate == Gate::Parallel {
            return false;
        }
        let is_exclusive = self.net[node].split.gate == Gate::Exclusive;
        let passed = earlier.into_iter().filter(|_| is_exclusive).map(Code::negated);
        let Some(test) = passed.chain(self.guards(&outs[at..=at])).reduce(Code::and) else {
            return false;
        };
        if !self.narrow(node) {
            self.refuse_split(node, "it starts a parallel branch in each round of a loop");
        }
        let back = self.cut(outs[at]).body;
        // The loop ends only when an earlier condition holds.
        if let [only] = self.outs(node)[..]
            && at == outs.len() - 1
            && self.guards(&[only]).iter().any(|it| it.clone().negated().text == test.text)
        {
            self.net[only].guard = None;
        }
        let (node, max_rounds) = (&mut self.net[node], self.max_rounds);
        let (name, head) = (node.split.name.clone(), take(&mut node.body));
        node.body = match head.as_code() {
            Some(code) => {
                let body = back.then(code).or_nothing();
                head.then(Block::While { test, body, max_rounds }.named(&name))
            }
            None => {
                let later = Code::first_round().negated();
                let body = Sequence::choice(&name, later, back, Sequence::default()).then(head);
                Block::While { test: Code::first_round().or(test), body, max_rounds }.named(&name)
            }
        };
        true
    }

    /// Leads the edges of an empty last node straight to the exit, which waits for all that come.
    fn end(&mut self, node: NodeIndex) -> bool {
        let Some(on) = self.only_exit(node).filter(|&on| self.target(on) == self.exit) else {
            return false;
        };
        let is_empty = self.net[node].body.is_empty() && self.net[on].body.is_empty();
        if node == self.entry || !is_empty || self.net[node].join.gate == Gate::Parallel {
            return false;
        }
        for edge in self.ins(node) {
            let (source, edge) = (self.source(edge), self.cut(edge));
            self.net.add_edge(source, self.exit, edge);
        }
        self.net.remove_node(node).is_some()
    }
}
