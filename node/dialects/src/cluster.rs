//! The size of a cluster, and how busy it is.

use serde::{Deserialize, Serialize};
use smartgrid_proto::{Shape, Size, Span};

/// The machines of one queue that are up and take new jobs.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cluster {
    /// How many there are.
    pub machines: u32,
    /// Their cores in all.
    pub cores: u32,
    /// Those cores that no job holds.
    pub free_cores: u32,
    /// Their memory in all.
    pub memory: Size,
    /// Their GPUs in all.
    pub gpus: u32,
    /// The most cores that a job can get on one machine.
    pub machine_cores: u32,
    /// The most memory of any one machine.
    pub machine_memory: Size,
    /// The most GPUs of any one machine.
    pub machine_gpus: u32,
    /// Whether one job can get several machines.
    pub spans_machines: bool,
    /// The longest time that a job may ask for.
    pub max_time: Option<Span>,
    /// The cores wanted by everyone's pending jobs, held ones aside.
    pub queued_cores: u64,
    /// What one of this user's jobs may have, where that is less than the machines do.
    pub limits: JobLimits,
}

/// The most that one job may ask for in all.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the fields are those of `Shape`")]
pub struct JobLimits {
    pub machines: Option<u64>,
    pub cores: Option<u64>,
    pub memory: Option<Size>,
    pub gpus: Option<u64>,
}

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Machine {
    pub(crate) cores: u32,
    pub(crate) free_cores: u32,
    pub(crate) memory: Size,
    pub(crate) gpus: u32,
}

impl Cluster {
    /// Whether a job of this shape could ever start, its time aside.
    pub fn fits(&self, shape: &Shape) -> bool {
        let Shape { machines, cores, memory, gpus, .. } = *shape;
        let is_within =
            |amount: u32, limit: Option<u64>| limit.is_none_or(|it| it >= amount.into());
        // A system that does not account for memory limits no job by it.
        let has_memory = self.machine_memory.0 == 0
            || memory.0.div_ceil(machines.into()) <= self.machine_memory.0;
        machines <= if self.spans_machines { self.machines } else { 1 }
            && cores.div_ceil(machines) <= self.machine_cores
            && gpus.div_ceil(machines) <= self.machine_gpus
            && has_memory
            && is_within(machines, self.limits.machines)
            && is_within(cores, self.limits.cores)
            && is_within(gpus, self.limits.gpus)
            && self.limits.memory.is_none_or(|limit| memory <= limit)
    }

    /// The sums and maxima of `machines`, with nothing queued and no limit.
    pub(crate) fn of(machines: impl IntoIterator<Item = Machine>) -> Self {
        machines.into_iter().fold(Self::default(), |sum, machine| Self {
            machines: sum.machines.saturating_add(1),
            cores: sum.cores.saturating_add(machine.cores),
            free_cores: sum.free_cores.saturating_add(machine.free_cores.min(machine.cores)),
            memory: Size(sum.memory.0.saturating_add(machine.memory.0)),
            gpus: sum.gpus.saturating_add(machine.gpus),
            machine_cores: sum.machine_cores.max(machine.cores),
            machine_memory: sum.machine_memory.max(machine.memory),
            machine_gpus: sum.machine_gpus.max(machine.gpus),
            ..sum
        })
    }
}

/// The longest of several queues' limits, where `None` is no limit.
pub(crate) fn longest(limits: impl IntoIterator<Item = Option<Span>>) -> Option<Span> {
    limits.into_iter().collect::<Option<Vec<_>>>()?.into_iter().max()
}

/// Reads `[[hours:]minutes:]seconds`. A word such as `INFINITY` is no limit.
pub(crate) fn clock(text: &str) -> Option<Span> {
    let add = |sum: u64, part: &str| sum.checked_mul(60)?.checked_add(part.parse().ok()?);
    text.split(':').try_fold(0, add).map(Span::from_secs)
}
