//! The size of a PBS queue.

use std::collections::BTreeMap;

use super::records::{Record, records};
use crate::cluster::{Machine, clock, longest};
use crate::{Cluster, Invocation, QueryError, Result, Shell};

pub(super) fn survey(shell: &mut dyn Shell, queue: Option<&str>) -> Result<Cluster> {
    let text = Invocation::new("qstat", &["-B", "-f"]).output(shell)?;
    let servers = records("qstat", "Server:", &text)?;
    let server = servers.first().ok_or_else(|| QueryError::garbled("qstat", &text))?;
    let name = queue.and_then(|it| it.split('@').next()).or(server.get("default_queue"));
    let name = name.ok_or_else(|| QueryError::Missing("default queue".into()))?;

    let text = Invocation::new("qstat", &["-Q", "-f"]).output(shell)?;
    let all = records("qstat", "Queue:", &text)?;
    let find = |name: &str| all.iter().find(|queue| queue.name == name);
    let queue = find(name).ok_or_else(|| QueryError::Missing(format!("queue {name}")))?;
    let mut queues = match queue.get("route_destinations") {
        Some(names) => names.split(',').filter_map(|it| find(it.split('@').next()?)).collect(),
        None => vec![queue],
    };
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

    let mut queued_cores = 0;
    if !queues.is_empty() {
        let call = Invocation::new("qstat", &["-f"]).with(queues.iter().map(|queue| queue.name));
        let text = call.output(shell)?;
        let jobs = records("qstat", "Job Id:", &text).unwrap_or_default();
        let pending = jobs.iter().filter(|job| job.get("job_state") == Some("Q"));
        queued_cores =
            pending.map(|it| u64::from(it.count("Resource_List.ncpus").unwrap_or(1))).sum();
    }

    let key = "resources_max.walltime";
    let limit = |it: &&Record| it.get(key).or(queue.get(key)).or(server.get(key)).and_then(clock);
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
