//! The queues, parallel environments and resources that this Grid Engine's administrator defined.

use smartgrid_proto::Span;

use super::GridEngine;
use crate::cluster::{clock, longest};
use crate::{Invocation, QueryError, Request, Result, Shell};

#[derive(Clone)]
pub(super) struct Setup {
    /// The queues that take batch jobs, of those that the operator chose.
    pub(super) queues: Vec<String>,
    pub(super) max_time: Option<Span>,
    pub(super) smp: Option<String>,
    pub(super) mpi: Option<String>,
    memory: Option<Resource>,
    pub(super) gpu: Option<Resource>,
}

#[derive(Clone)]
pub(super) struct Resource {
    pub(super) name: String,
    per: Per,
    is_consumable: bool,
}

/// What an amount of a resource is multiplied by.
#[derive(Clone, Copy)]
enum Per {
    Slot,
    Machine,
    Job,
}

impl Setup {
    pub(super) fn discover(shell: &mut dyn Shell, engine: &GridEngine) -> Result<Self> {
        let (chosen, options) = (engine.queue.as_deref(), &engine.options.grid_engine);
        let mut qconf = |arguments: &[&str]| {
            let text = Invocation::new("qconf", arguments).output(shell)?;
            Ok::<_, QueryError>(text.replace("\\\n", " "))
        };
        let (mut queues, mut limits, mut environments) = (Vec::new(), Vec::new(), Vec::new());
        for name in qconf(&["-sql"])?.split_whitespace().filter(|it| is_chosen(chosen, it)) {
            let queue = qconf(&["-sq", name])?;
            if setting(&queue, "qtype").any(|kind| kind == "BATCH") || chosen.is_some() {
                queues.push(name.to_owned());
                limits.push(setting(&queue, "h_rt").next().and_then(clock));
                environments.extend(setting(&queue, "pe_list").map(str::to_owned));
            }
        }
        if queues.is_empty() {
            let queue = chosen.unwrap_or("for batch jobs");
            return Err(QueryError::Missing(format!("queue {queue}")));
        }

        let (mut smp, mut mpi) = (options.smp_environment.clone(), options.mpi_environment.clone());
        environments.sort();
        environments.dedup();
        for name in environments.into_iter().filter(|name| name != "NONE") {
            if smp.is_some() && mpi.is_some() {
                break;
            }
            let environment = qconf(&["-sp", &name])?;
            // Without control_slaves, a launcher cannot start anything on the other machines.
            let is_tight = setting(&environment, "control_slaves").any(|it| it == "TRUE");
            match setting(&environment, "allocation_rule").next() {
                Some("$pe_slots") => smp = smp.or(Some(name)),
                Some("$fill_up" | "$round_robin") if is_tight => mpi = mpi.or(Some(name)),
                _ => {}
            }
        }

        let complex = qconf(&["-sc"])?;
        let pick = |named: &Option<String>, usual: &[&str]| match named {
            Some(name) => resource(&complex, name)
                .map(Some)
                .ok_or_else(|| QueryError::Missing(format!("requestable resource {name}"))),
            None => {
                let mut usual = usual.iter().filter_map(|name| resource(&complex, name));
                Ok(usual.find(|it| it.is_consumable))
            }
        };
        // Where memory is not accounted for, `mem_free` at least finds a machine with enough.
        let memory = ["m_mem_free", "mem_free", "h_rss", "h_vmem", "h_data", "virtual_free"];
        let memory = pick(&options.memory_resource, &memory)?;
        let memory = memory.or_else(|| resource(&complex, "mem_free"));
        let gpu = pick(&options.gpu_resource, &["gpu", "gpus", "ngpus"])?;
        Ok(Self { queues, max_time: longest(limits), smp, mpi, memory, gpu })
    }

    /// The arguments of `qsub` for cores, memory and GPUs, or what this Grid Engine lacks.
    pub(super) fn arguments(&self, request: &Request) -> Result<Vec<String>, &'static str> {
        let slots = request.process_cores() * u64::from(request.shape.processes);
        let mut arguments = Vec::new();
        if slots > 1 {
            let environment = match request.shape.machines {
                1 => self.smp.clone().ok_or("parallel environment for one machine"),
                _ => self.mpi.clone().ok_or("parallel environment for several machines"),
            };
            arguments.extend(["-pe".into(), environment?, slots.to_string()]);
        }
        let mut ask = |resource: &Resource, all: u64, each_machine: u64, unit: &str| {
            let amount = match resource.per {
                Per::Slot => all.div_ceil(slots),
                Per::Machine => each_machine,
                Per::Job => all,
            };
            arguments.extend(["-l".into(), format!("{}={amount}{unit}", resource.name)]);
        };
        if let Some(memory) = self.memory.as_ref().filter(|_| request.shape.memory.0 > 0) {
            ask(memory, request.shape.memory.0.div_ceil(1 << 20), request.machine_mebibytes(), "M");
        }
        if request.shape.gpus > 0 {
            let gpu = self.gpu.as_ref().ok_or("resource for GPUs")?;
            ask(gpu, request.shape.gpus.into(), request.machine_gpus(), "");
        }
        Ok(arguments)
    }
}

fn is_chosen(chosen: Option<&str>, queue: &str) -> bool {
    chosen.is_none_or(|list| list.split(',').any(|it| it.split('@').next() == Some(queue)))
}

/// The words of a line `key words…`, less the `[host=…]` exceptions that may follow them.
pub(super) fn setting<'a>(text: &'a str, key: &str) -> impl Iterator<Item = &'a str> {
    let line = text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(' '));
    let general = line.and_then(|line| line.split('[').next()).unwrap_or_default();
    general.split([' ', ',']).filter(|word| !word.is_empty())
}

/// Finds a resource in the table of `qconf -sc`.
fn resource(complex: &str, name: &str) -> Option<Resource> {
    let mut columns = setting(complex, name).skip(3);
    let (requestable, consumable) = (columns.next()?, columns.next()?);
    let per = match consumable {
        "JOB" => Per::Job,
        "HOST" => Per::Machine,
        // Limits such as `h_vmem` are multiplied by the slots even where they are not consumed.
        "NO" if !name.starts_with("h_") && !name.starts_with("s_") => Per::Machine,
        _ => Per::Slot,
    };
    let is_consumable = consumable != "NO";
    (requestable != "NO").then(|| Resource { name: name.into(), per, is_consumable })
}
