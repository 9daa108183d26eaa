//! What the operator decides about a batch system, and the time that allocations are asked for.

use std::env;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use smartgrid_dialects::{Cluster, System};
use smartgrid_proto::{HomeTag, Machines, Size, Survey};

use super::queues::{Queue, Sizes};

/// What an allocation needs beside its tasks' time: to start, to stop a task, and to hand over its files.
const MARGIN: Duration = Duration::from_secs(60);

/// How a site uses its batch system.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct BatchSettings {
    /// Which system it is.
    pub system: System,
    /// At least one, in the order in which they are preferred.
    pub queues: Vec<Queue>,
    /// The site, whose tag is in the name of each batch job.
    pub site: HomeTag,
    /// A directory that the compute machines share with this one. The spool is made in it.
    pub shared: PathBuf,
    /// Where a pilot makes its scratch on its machine, if not among the temporary files.
    pub scratch: Option<PathBuf>,
    /// The pause between two queries.
    pub poll: Duration,
    /// How long a command of the batch system may take.
    pub timeout: Duration,
    /// For how long after its start an allocation takes further tasks.
    pub bundle: Duration,
    /// Whether a pilot runs other sites' tasks on a machine that cannot confine them.
    pub allow_unconfined: bool,
    /// The most cores held at once, if not all that the cluster has.
    pub cores: Option<u32>,
    /// Memory likewise.
    pub memory: Option<Size>,
    /// GPUs likewise.
    pub gpus: Option<u32>,
}

impl BatchSettings {
    /// A command of the batch system that this process cannot find.
    pub(super) fn missing_program(&self) -> Option<&'static str> {
        let path = env::var_os("PATH").unwrap_or_default();
        let is_there = |program| env::split_paths(&path).any(|place| place.join(program).is_file());
        self.system.programs().iter().copied().find(|&program| !is_there(program))
    }

    /// That of the site's spool, which lies in the shared directory.
    pub fn spool_name(&self) -> String {
        format!("smartgrid-{}-spool", self.site)
    }

    /// What begins the name of each of this site's batch jobs.
    pub(super) fn prefix(&self) -> String {
        format!("sg-{}-", self.site)
    }

    /// For how long an allocation takes tasks, and what it is asked for beyond the time of one.
    pub(super) fn window(&self, cluster: &Cluster) -> (Duration, Duration) {
        let tenth = cluster.max_time.map_or(Duration::MAX, |limit| limit.duration() / 10);
        (self.bundle.min(tenth), self.bundle.min(tenth) + MARGIN.min(tenth))
    }

    pub(super) fn survey(&self, sizes: &Sizes, trouble: Option<String>) -> Survey {
        let Sizes { whole: cluster, queues } = sizes;
        // A system that does not account for memory limits no task by it.
        let or_any =
            |memory: Size| if memory.0 == 0 && cluster.cores > 0 { Size(1 << 50) } else { memory };
        let most = |of: &dyn Fn(&Cluster) -> (u32, Option<u64>)| {
            let within = |(has, limit): (u32, Option<u64>)| {
                limit.map_or(has, |it| it.min(has.into()) as u32)
            };
            queues.iter().map(of).map(within).max().unwrap_or(0)
        };
        let memory = |it: &Cluster| {
            or_any(it.machine_memory).min(it.limits.memory.unwrap_or(Size(u64::MAX)))
        };
        let times: Option<Vec<_>> = queues.iter().map(|it| self.task_time(it)).collect();
        Survey {
            cores: self.cores.filter(|_| cluster.cores > 0).unwrap_or(cluster.cores),
            is_capped: self.cores.is_some_and(|cap| cap < cluster.cores),
            memory: self.memory.unwrap_or(or_any(cluster.memory)),
            gpus: self.gpus.unwrap_or(cluster.gpus),
            machines: Machines {
                count: most(&|it| {
                    (if it.spans_machines { it.machines } else { 1 }, it.limits.machines)
                })
                .max(1),
                cores: most(&|it| (it.machine_cores, it.limits.cores)),
                memory: queues.iter().map(memory).max().unwrap_or_default(),
                gpus: most(&|it| (it.machine_gpus, it.limits.gpus)),
            },
            max_time: times.and_then(|all| all.into_iter().max()),
            free_cores: if trouble.is_some() { 0 } else { cluster.free_cores },
            queued_cores: cluster.queued_cores,
            trouble,
            pending: None,
        }
    }

    #[cfg(test)]
    pub(super) fn example() -> Self {
        Self {
            system: System::Slurm,
            queues: vec![Queue::default()],
            site: HomeTag([0; 5]),
            shared: "/".into(),
            scratch: None,
            poll: Duration::ZERO,
            timeout: Duration::ZERO,
            bundle: Duration::ZERO,
            allow_unconfined: false,
            cores: None,
            memory: None,
            gpus: None,
        }
    }
}
