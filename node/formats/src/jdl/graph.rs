//! Collections and DAGs: jobs as nodes, and the dependencies between them.

use std::collections::BTreeSet;
use std::rc::Rc;

use smartgrid_proto::{StepName, limits};

use super::document::{Document, Scope};
use super::sources::Sources;
use super::syntax::{Ad, Item, ItemKind};
use super::value::Value;
use crate::{Lowered, ReadError, Result, suggest};

/// Leaves room in a step's name for the numbers that make it unique.
const NAME_CHARS: usize = 150;

pub(super) struct Node {
    pub(super) name: String,
    pub(super) step: StepName,
    /// Its record among the `Nodes`.
    pub(super) entry: Rc<Ad>,
    /// That same record, its `Description`, or what its `File` holds.
    pub(super) job: Rc<Ad>,
}

/// The nodes of a file in the order in which they are written, with their files read.
pub(super) fn nodes(root: &Ad, sources: &mut Sources) -> Result<Vec<Node>> {
    let Some(all) = root.get("Nodes").map(|it| &it.item) else { return Ok(Vec::new()) };
    let mut entries: Vec<(Option<&str>, &Item)> = match &all.kind {
        ItemKind::List(items) => items.iter().map(|item| (None, item)).collect(),
        ItemKind::Record(ad) => {
            if let Some(twice) = ad.replaced.first() {
                return Err(ReadError::new(twice.offset, format!("{} is set twice", twice.name)));
            }
            let nodes = ad.attributes.iter().filter(|(key, _)| *key != "dependencies");
            nodes.map(|(_, it)| (Some(it.name.as_str()), &it.item)).collect()
        }
        _ => return Err(ReadError::new(all.offset, "Nodes must be a list or a record of jobs")),
    };
    if entries.len() > limits::STEPS {
        return Err(ReadError::new(all.offset, format!("the limit is {} nodes", limits::STEPS)));
    }
    entries.sort_by_key(|(_, item)| item.offset);

    let (mut nodes, mut taken) = (Vec::new(), BTreeSet::new());
    for (position, (name, item)) in entries.into_iter().enumerate() {
        let ItemKind::Record(entry) = &item.kind else {
            return Err(ReadError::new(item.offset, "a node must be a record: [ … ]"));
        };
        let job = description(entry, sources)?;
        let stated = [entry, &job].into_iter().find_map(|ad| ad.get("NodeName")?.item.written());
        let name = name.or(stated).map_or_else(|| format!("Node_{position}"), str::to_owned);
        let mut step = step_name(&name);
        while !taken.insert(step.clone()) {
            step = format!("{step}_{position}");
        }
        let step = step.parse().map_err(|error| ReadError::new(item.offset, error))?;
        nodes.push(Node { name, step, entry: Rc::clone(entry), job });
    }
    Ok(nodes)
}

fn description(entry: &Rc<Ad>, sources: &mut Sources) -> Result<Rc<Ad>> {
    let job = match (entry.get("Description").map(|it| &it.item.kind), entry.get("File")) {
        (Some(ItemKind::Record(_)), Some(file)) => {
            let message = "a node has a File or a Description, not both";
            return Err(ReadError::new(file.offset, message));
        }
        (Some(ItemKind::Record(job)), None) => Rc::clone(job),
        (_, Some(file)) => {
            let path = file.item.written();
            let path = path.ok_or_else(|| ReadError::new(file.offset, "File must be one path"))?;
            sources.load(file.item.offset, path.strip_prefix("file://").unwrap_or(path))?
        }
        (_, None) => Rc::clone(entry),
    };
    match job.get("Nodes") {
        Some(nested) => Err(ReadError::new(nested.offset, "a node cannot have nodes of its own")),
        None => Ok(job),
    }
}

fn step_name(node: &str) -> String {
    let plain = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
    let prefix = if node.starts_with(|c: char| c.is_ascii_alphanumeric()) { "" } else { "node" };
    prefix.chars().chain(node.chars().map(plain).take(NAME_CHARS)).collect()
}

/// Whether the file is a collection or a DAG, as its `Type` and its `Nodes` must agree.
pub(super) fn is_compound(top: Scope) -> Result<bool> {
    let has_nodes = !top.document.nodes.is_empty();
    let Some(kind) = top.get("Type")? else { return Ok(has_nodes) };
    match (kind.text()?.trim().to_ascii_lowercase().as_str(), has_nodes) {
        ("job", false) | ("dag" | "collection", true) => Ok(has_nodes),
        ("job", true) => Err(kind.must_be("DAG or Collection in a file with Nodes")),
        ("dag" | "collection", false) => {
            Err(kind.error("there is nothing to run: it has no Nodes"))
        }
        _ => Err(kind.must_be("Job, DAG or Collection")),
    }
}

/// Adds the steps of all nodes, and returns the offset of each.
pub(super) fn lower(document: &Document, lowered: &mut Lowered) -> Result<Vec<usize>> {
    let parents = parents(document)?;
    let (mut places, mut parametric) = (Vec::new(), BTreeSet::new());
    for (node, parents) in document.nodes.iter().zip(parents) {
        super::lower_job(document.scope(&node.job), &node.step, lowered)?;
        let retries = document.scope(&node.entry).get("NodeRetryCount")?.map(Value::whole);
        let retries = retries.transpose()?;
        for step in &mut lowered.job.steps[places.len()..] {
            document.top().charge(parents.len())?;
            let after = parents.iter().map(|&parent| document.nodes[parent].step.clone());
            step.after = Vec::from_iter(BTreeSet::from_iter(after.chain(step.after.drain(..))));
            let names = step.after.iter().map(|name| name.as_str().len()).sum();
            let counted = document.budget.borrow_mut().add(names, step.after.len());
            counted.map_err(|diagnostic| diagnostic.at(node.entry.offset))?;
            if let Some((action, retries)) = step.action_mut().zip(retries) {
                action.retries = retries;
            }
            if step.sweep.is_some() || step.name != node.step {
                parametric.insert(&node.step);
            }
            places.push(node.entry.offset);
        }
    }
    for ((step, sent), &offset) in lowered.job.steps.iter().zip(&lowered.sent).zip(&places) {
        let is_sent = |name: &&StepName| {
            sent.inputs.binary_search_by(|it| it.target.as_str().cmp(name.as_str())).is_ok()
        };
        if let Some(parent) = step.after.iter().find(is_sent) {
            let message =
                format!("the outputs of the node {parent} would replace the input {parent}");
            return Err(ReadError::new(offset, message).hint("rename one of the two"));
        }
        if let Some(parent) = step.after.iter().find(|it| parametric.contains(it)) {
            let message = format!("no node can wait for the parametric {parent}");
            return Err(ReadError::new(offset, message));
        }
    }
    Ok(places)
}

/// For each node, the positions of those that `Dependencies` puts before it.
fn parents(document: &Document) -> Result<Vec<BTreeSet<usize>>> {
    let top = document.top();
    let mut parents = vec![BTreeSet::new(); document.nodes.len()];
    let scopes = [Some(top), top.own("Nodes").and_then(Value::record)];
    for all in scopes.into_iter().filter_map(|scope| scope?.own("Dependencies")) {
        let mut pairs = all.list().ok_or_else(|| all.must_be("a list of pairs"))?;
        // One pair may stand alone.
        if pairs.iter().any(|pair| pair.list().is_none()) {
            pairs = vec![all];
        }
        for pair in pairs {
            let Some(&[before, after]) = pair.list().as_deref() else {
                let hint = "write {a, b} to run b after a, and {{a, b}, c} to run c after both";
                return Err(pair.error("a dependency must be a pair").hint(hint));
            };
            let before = named(document, before)?;
            for child in named(document, after)? {
                top.charge(before.len())?;
                parents[child].extend(&before);
            }
        }
    }
    Ok(parents)
}

/// The positions of one node, or of a list of them.
fn named(document: &Document, side: Value) -> Result<Vec<usize>> {
    let position = |value: Value| {
        let name = value.item.written().ok_or_else(|| value.error("expected a node's name"))?;
        let short = || document.position(name.to_ascii_lowercase().strip_prefix("root.nodes.")?);
        document.position(name).or_else(short).ok_or_else(|| {
            let known = Vec::from_iter(document.nodes.iter().map(|node| node.name.as_str()));
            suggest::unknown(value.offset(), "node", name, &known)
        })
    };
    side.list().unwrap_or_else(|| vec![side]).into_iter().map(position).collect()
}
