//! The size of a Grid Engine's queues.

use roxmltree::Node;
use smartgrid_proto::Size;

use super::setup::Setup;
use super::{GridEngine, xml};
use crate::cluster::Machine;
use crate::{Cluster, Invocation, Result, Shell};

pub(super) fn survey(shell: &mut dyn Shell, engine: &GridEngine) -> Result<Cluster> {
    let setup = &engine.discover(shell)?;
    let gpu = setup.gpu.iter().flat_map(|gpu| ["-F", &gpu.name]);
    let machines =
        xml::read(shell, Invocation::new("qhost", &["-xml", "-q"]).with(gpu), "qhost", |root| {
            let read = Vec::from_iter(xml::elements(root, "host").map(|host| machine(host, setup)));
            let machines = Vec::from_iter(read.iter().flatten().copied().filter(|it| it.cores > 0));
            (!machines.is_empty() || read.iter().all(Option::is_some)).then_some(machines)
        })?;

    let call = Invocation::new("qstat", &["-xml", "-u", "*", "-s", "p", "-g", "d"])
        .option("-q", engine.queue.clone());
    let wanted = |job: Node| match xml::text(job, "state")? {
        state if state.contains(['h', 'E']) => Some(0),
        _ => xml::text(job, "slots")?.parse::<u32>().ok().map(u64::from),
    };
    let queued_cores = xml::read(shell, call, "job_info", |root| {
        Some(xml::elements(root, "job_list").filter_map(wanted).sum())
    })?;

    let size = Cluster::of(machines);
    Ok(Cluster {
        machine_cores: size.machine_cores.min(if setup.smp.is_some() { u32::MAX } else { 1 }),
        spans_machines: size.machines > 1 && setup.mpi.is_some(),
        max_time: setup.max_time,
        queued_cores,
        ..size
    })
}

/// A machine with no usable queue has no cores.
fn machine(host: Node, setup: &Setup) -> Option<Machine> {
    let (mut slots, mut widest, mut free, mut used) = (0u32, 0u32, 0u32, 0u32);
    for queue in xml::elements(host, "queue") {
        let value = |name| xml::value(queue, "queuevalue", name);
        let all: u32 = value("slots")?.parse().ok()?;
        let taken: u32 = value("slots_used")?.parse().ok()?;
        used = used.saturating_add(taken);
        // A load alarm (a, A) or a queue that outranks it (S) makes it busy, not unusable.
        let state = value("state_string")?;
        let is_usable = state.chars().all(|flag| "aAS".contains(flag));
        if is_usable && setup.queues.iter().any(|name| queue.attribute("name") == Some(name)) {
            slots = slots.saturating_add(all);
            widest = widest.max(all);
            free =
                free.saturating_add(if state.is_empty() { all.saturating_sub(taken) } else { 0 });
        }
    }
    // Several queues often offer the same cores.
    let processors = xml::value(host, "hostvalue", "num_proc").and_then(|it| it.parse().ok());
    let capacity = widest.max(processors.unwrap_or(0));
    let gpus = setup.gpu.as_ref().and_then(|gpu| xml::value(host, "resourcevalue", &gpu.name));
    let memory = xml::value(host, "hostvalue", "mem_total").and_then(|it| it.parse::<Size>().ok());
    Some(Machine {
        cores: slots.min(capacity),
        free_cores: free.min(capacity.saturating_sub(used)),
        memory: memory.unwrap_or_default(),
        // `qhost` tells only how many are free.
        gpus: gpus.and_then(|it| it.parse::<f64>().ok()).map_or(0, |gpus| gpus as u32),
    })
}
