//! The activities of a process or a set, and the transitions between them, as a graph.

use std::collections::BTreeMap;

use petgraph::stable_graph::NodeIndex;
use petgraph::visit::Dfs;

use super::binding::{self, DEFAULTS};
use super::block::Sequence;
use super::element::Element;
use super::graph::{Edge, Gate, Graph, Node, Side};
use super::reader::{Reader, max_rounds};
use super::scope::Scope;
use super::shell::Code;
use super::{past_limit, tokens};
use crate::Result;

const MAX_BRANCHES: usize = 100;

type Nodes<'a> = [(Element<'a>, NodeIndex)];

impl<'a> Reader<'a> {
    /// What they do together. `start` is the activity to begin with, if one is named.
    pub(super) fn flow(
        &mut self,
        owner: Element<'a>,
        start: Option<&str>,
        scope: &Scope<'a>,
    ) -> Result<Sequence> {
        let (activities, transitions) =
            (owner.all("Activities/Activity"), owner.all("Transitions/Transition"));
        self.count(owner, activities.len(), transitions.len())?;
        if activities.is_empty() {
            return Ok(Sequence::default());
        }
        let mut graph = Graph::new(owner, max_rounds(scope)?);
        let (mut by_id, mut nodes) = (BTreeMap::new(), Vec::new());
        for activity in activities {
            let node = graph.net.add_node(Node {
                join: Side::new(activity, self.gate(activity, "Join").unwrap_or(Gate::Exclusive)),
                split: Side::new(activity, self.gate(activity, "Split").unwrap_or(Gate::Inclusive)),
                body: self.activity(activity, scope)?,
            });
            if by_id.insert(activity.id(), node).is_some() {
                return Err(
                    activity.error(format!("two activities have the Id `{}`", activity.id()))
                );
            }
            nodes.push((activity, node));
        }
        let find = |at: Element, id: &str| {
            let node = by_id.get(id).copied();
            node.ok_or_else(|| at.error(format!("there is no activity `{id}` here")))
        };
        let mut leaving: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for transition in transitions {
            let end = |key| find(transition, transition.get(key).unwrap_or_default());
            leaving.entry(end("From")?).or_default().push((transition, end("To")?));
        }
        for &(activity, node) in &nodes {
            let transitions = leaving.remove(&node).unwrap_or_default();
            self.split(&mut graph, (activity, node), transitions, scope)?;
        }
        // An event on an activity's boundary cannot run, but is shown as a way out of that one.
        for &(activity, node) in &nodes {
            let event = activity.all("Event/IntermediateEvent").pop();
            if let Some(&host) = event.and_then(|event| by_id.get(event.get("Target")?)) {
                let guard = Some(Code::new("false").labelled("it is interrupted"));
                if graph.outs(host).len() == 1 {
                    graph.net[host].split.gate = Gate::Exclusive;
                }
                graph.net.add_edge(host, node, Edge { guard, ..Edge::default() });
            }
        }
        begin(&mut graph, &nodes, start.map(|id| find(owner, id)).transpose()?);
        refuse_interruptions(&mut graph, &nodes);

        let body = tokens::run(&mut graph, &self.prefix());
        self.lowered.unsupported.append(&mut graph.unsupported);
        Ok(body)
    }

    /// The kind of an activity's `Join` or `Split`, if it or its gateway states one.
    fn gate(&mut self, activity: Element, side: &str) -> Option<Gate> {
        let route = activity.child("Route");
        let restriction =
            activity.all(&format!("TransitionRestrictions/TransitionRestriction/{side}")).pop();
        let by_event = |it: &Element| {
            it.is_any_of("ExclusiveType", &["Event"]) || it.is_any_of("XORType", &["Event"])
        };
        let stated = restriction.and_then(|it| it.get("Type"));
        let kind = stated.or(route.map(|it| it.get("GatewayType").unwrap_or("Exclusive")))?;
        let kind = if route.iter().chain(&restriction).any(by_event) { "Event" } else { kind };
        Some(match kind.to_ascii_lowercase().as_str() {
            "xor" | "exclusive" => Gate::Exclusive,
            "or" | "inclusive" => Gate::Inclusive,
            "and" | "parallel" => Gate::Parallel,
            _ => {
                self.refuse(activity, format!("it is a gateway of the kind {kind}"));
                Gate::Exclusive
            }
        })
    }

    /// Adds the edges that leave a node.
    fn split(
        &mut self,
        graph: &mut Graph,
        (activity, node): (Element<'a>, NodeIndex),
        mut transitions: Vec<(Element<'a>, NodeIndex)>,
        scope: &Scope,
    ) -> Result<()> {
        if transitions.len() > MAX_BRANCHES {
            let unit = "transitions from one activity";
            return Err(past_limit(activity.offset(), MAX_BRANCHES, unit));
        }
        let listed = activity
            .all("TransitionRestrictions/TransitionRestriction/Split/TransitionRefs/TransitionRef");
        transitions.sort_by_cached_key(|&(transition, _)| {
            let place = listed.iter().position(|it| it.id() == transition.id());
            (is_otherwise(transition), place.unwrap_or(usize::MAX))
        });
        let ordinary = transitions.iter().filter(|(it, _)| !is_otherwise(*it)).count();
        if ordinary == 1 && transitions.len() == 2 {
            graph.net[node].split.gate = Gate::Exclusive;
        }
        let is_exclusive = graph.net[node].split.gate == Gate::Exclusive;

        let mut guards: Vec<Option<Code>> = Vec::new();
        for (rank, &(transition, target)) in transitions.iter().enumerate() {
            self.warn_of_others(transition, &["Condition", "Assignments"]);
            let mut guard = self.condition(transition, scope)?;
            let is_shadowed = guards.iter().take(ordinary).any(Option::is_none);
            if is_shadowed && (is_exclusive || rank >= ordinary) {
                let (name, from) = (transition.title(), activity.title());
                let message =
                    format!("`{name}` is never taken: another from `{from}` has no condition");
                self.warn(transition, message);
            }
            if rank >= ordinary && !is_exclusive {
                let others =
                    guards[..ordinary].iter().map(|it| it.clone().unwrap_or(Code::new("true")));
                guard = others.reduce(Code::or).map(|any| any.negated().labelled("otherwise"));
                guard.iter().try_for_each(|guard| self.spend_on(transition, guard))?;
            }
            let [first, last] = self.assignments(transition, scope)?;
            guards.push(guard.clone());
            let edge = Edge { rank: rank + 1, guard, body: first.then(last).into() };
            graph.net.add_edge(node, target, edge);
        }
        // A path ends where no transition leaves, or where a task's only one does not hold.
        let is_task = activity.child("Route").is_none();
        if guards.is_empty() || matches!(guards[..], [Some(_)] if is_task) {
            graph.net[node].split.gate = Gate::Exclusive;
            graph.net.add_edge(node, graph.exit, Edge { rank: usize::MAX, ..Edge::default() });
        }
        Ok(())
    }

    fn condition(&mut self, transition: Element<'a>, scope: &Scope) -> Result<Option<Code>> {
        let keys: &[&[&str]] = &[&["command", "script", "stdin"], &DEFAULTS];
        let settings =
            self.settings(transition, if is_otherwise(transition) { &[] } else { keys })?;
        let condition = transition.child("Condition").filter(|_| !is_otherwise(transition));
        if condition.is_some_and(|it| it.is_any_of("Type", &["EXCEPTION", "DEFAULTEXCEPTION"])) {
            return Ok(Some(self.refuse(transition, "it is taken on an exception")));
        } else if transition.get("Quantity").is_some_and(|count| count != "1") {
            self.refuse(transition, "it carries several tokens");
        }
        if let Some(test) = binding::test(&settings, scope)? {
            self.spend_on(transition, &test)?;
            return Ok(Some(test));
        }
        let Some(condition) = condition else { return Ok(None) };
        let inner = condition.expression("Expression").or(condition.expression("Xpression"));
        match inner.unwrap_or_else(|| condition.text()) {
            source if !source.is_empty() => self.test(transition, &source, scope).map(Some),
            // A modeller's "yes" or "no", which only a person can judge.
            _ if condition.is_any_of("Type", &["CONDITION"])
                && transition.get("Name").is_some() =>
            {
                Ok(Some(self.refuse(transition, "its condition is empty")))
            }
            _ => Ok(None),
        }
    }
}

fn is_otherwise(transition: Element) -> bool {
    transition.child("Condition").is_some_and(|it| it.is_any_of("Type", &["OTHERWISE"]))
}

/// Leads the entry to the named start, or else to all nodes that nothing leads to.
fn begin(graph: &mut Graph, nodes: &Nodes, named: Option<NodeIndex>) {
    let is_start = |&&(activity, node): &&(Element, NodeIndex)| match named {
        Some(named) => node == named,
        None => graph.ins(node).is_empty() || activity.is_true("StartActivity"),
    };
    let starts = Vec::from_iter(nodes.iter().filter(is_start));
    for &&(_, node) in
        starts.iter().filter(|(it, _)| !it.all("Event/StartEvent").is_empty()).skip(1)
    {
        graph.refuse(node, "it is a second start event, and a job starts in one way");
    }
    for (rank, &&(_, node)) in starts.iter().enumerate() {
        graph.net.add_edge(graph.entry, node, Edge { rank, ..Edge::default() });
    }
    let mut search = Dfs::new(&graph.net, graph.entry);
    for &(_, node) in nodes {
        while search.next(&graph.net).is_some() {}
        if !search.discovered.contains(node.index()) {
            graph.refuse(node, "no path from the start leads to it");
            graph.net.add_edge(graph.entry, node, Edge::default());
            search.move_to(node);
        }
    }
}

/// Terminating is plain ending, unless another branch may still be under way.
fn refuse_interruptions(graph: &mut Graph, nodes: &Nodes) {
    let forks = |node: NodeIndex| {
        graph.net[node].split.gate != Gate::Exclusive && graph.outs(node).len() > 1
    };
    let has_branches = graph.net.node_indices().any(forks);
    for &(activity, node) in nodes {
        let terminates =
            activity.all("Event/EndEvent").iter().any(|it| it.is_any_of("Result", &["Terminate"]));
        if terminates && has_branches && graph.ins(node).len() + graph.ins(graph.exit).len() > 2 {
            graph.refuse(node, "it would terminate branches that are under way");
        }
    }
}
