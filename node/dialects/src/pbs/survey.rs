//! The size of a PBS queue.

use std::collections::BTreeMap;

use super::records::{Record, records};
use crate::cluster::{Machine, clock, longest};
use crate::{Cluster, Invocation, QueryError, Result, Shell};

pub(super) fn survey(shell: &mut dyn Shell, queue: Option<&str>) -> Result<Cluster> {
    let text = Invocation::new("qstat", &["-B", "-f"]).output(shell)?;
    let servers = records("qstat", "Server:", &text)?;
    let server = servers.first().ok_or_else(|| QueryError::garbled("qstat", &text))?;
    let names = queue.or(server.get("default_queue"));
    let names = names.ok_or_else(|| QueryError::Missing("default queue".into()))?;

    let text = Invocation::new("qstat", &["-Q", "-f"]).output(shell)?;
    let all = records("qstat", "Queue:", &text)?;
    let find = |name: &str| all.iter().find(|queue| Some(queue.name) == name.split('@').next());
    let (mut queues, key) = (Vec::new(), "resources_max.walltime");
    let mut entry_limits = Vec::new();
    for name in names.split(',') {
        let queue = find(name).ok_or_else(|| QueryError::Missing(format!("queue {name}")))?;
        entry_limits.push(queue.get(key).and_then(clock));
        match queue.get("route_destinations") {
            Some(names) => queues.extend(names.split(',').filter_map(find)),
            None => queues.push(queue),
        }
    }
    queues.retain(|it| it.get("enabled") != Some("False") && it.get("started") != Some("False"));

    let text = Invocation::new("pbsnodes", &["-a", "-v"]).output(shell)?;
    let nodes = records("pbsnodes", "", &text)?;
    let mut machines = BTreeMap::<&str, Machine>::new();
    if !nodes.is_empty() && nodes.iter().all(|node| node.get("state").is_none()) {
        return Err(QueryError::garbled("pbsnodes", &text));
    }
    for node in &nodes {
        let Some(state) = node.get("state") else { continue };
        // A queue with machines of its own uses no others.
        let serves = |queue: &&Record| match node.get("queue") {
            Some(name) => name == queue.name,
            None => queue.get("hasnodes") != Some("True"),
        };
        let is_up =
            |it: &str| matches!(it, "free" | "busy" | "job-busy" | "job-exclusive" | "job-sharing");
        if state.split(',').all(is_up) && queues.iter().any(serves) {
            // One machine may be divided into several virtual nodes.
            let host = node.get("resources_available.host").unwrap_or(node.name);
            add(machines.entry(host).or_default(), node, state == "free");
        }
    }

    // Their cores could be had only by fetching everybody's jobs, so each counts as one.
    let queued = |queue: &&Record| {
        let mut counts = queue.get("state_count")?.split_whitespace();
        counts.find_map(|it| it.strip_prefix("Queued:"))?.parse::<u32>().ok()
    };
    let queued_cores = queues.iter().filter_map(queued).map(u64::from).sum();

    let general = longest(entry_limits).or(server.get(key).and_then(clock));
    let limit = |it: &&Record| it.get(key).and_then(clock).or(general);
    let size = Cluster::of(machines.into_values().filter(|machine| machine.cores > 0));
    Ok(Cluster {
        spans_machines: size.machines > 1
            && queues.iter().any(|it| it.count("resources_max.nodect") != Some(1)),
        max_time: longest(queues.iter().map(limit)),
        queued_cores,
        ..size
    })
}

fn add(machine: &mut Machine, node: &Record, is_free: bool) {
    let count = |key| node.count(key).unwrap_or(0);
    let cores = count("resources_available.ncpus");
    let free = if is_free { cores.saturating_sub(count("resources_assigned.ncpus")) } else { 0 };
    let memory = node.size("resources_available.mem").unwrap_or_default();
    machine.cores = machine.cores.saturating_add(cores);
    machine.free_cores = machine.free_cores.saturating_add(free);
    machine.memory.0 = machine.memory.0.saturating_add(memory.0);
    machine.gpus = machine.gpus.saturating_add(count("resources_available.ngpus"));
}
