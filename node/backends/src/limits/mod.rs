//! What a task may use: by cgroups where the node was granted them, and else by sampling.
//!
//! ```text
//! the node's cgroup         a `Grant`; in version 1 there are two, for memory and processes
//!   smartgrid-node/         the daemon, in version 2 only
//!   smartgrid-tasks-ID/     the runner's `Branch`
//!     runner/               in version 2 only
//!     slot-N/               a `Group`: one helper and its task
//! ```

mod branch;
mod grant;
mod group;
mod meter;
mod sample;

use serde::{Deserialize, Serialize};
use smartgrid_proto::Size;

pub(crate) use self::branch::{Branch, clear_after};
use self::grant::{Grant, Lack, Version};
pub(crate) use self::meter::{Meter, PERIOD};
use crate::{Confinement, Settings};

/// The limits of one task.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Limits {
    pub memory: Size,
    /// Threads count too.
    pub processes: u32,
    pub output: Size,
}

impl Limits {
    /// Of a task with the memory `set_aside`, which may be none.
    pub(crate) fn new(settings: &Settings, set_aside: Size) -> Self {
        // A site's memory is 0 where it could not be detected.
        let memory = [set_aside, settings.memory].into_iter().find(|size| size.0 > 0);
        Self {
            memory: memory.unwrap_or(Size(u64::MAX)),
            processes: settings.max_processes,
            output: settings.max_output,
        }
    }
}

/// How tasks' limits are enforced on this machine.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Enforcement {
    cgroups: Result<Version, Lack>,
    has_file_rules: bool,
    limits: Limits,
}

impl Enforcement {
    /// Looks at the cgroups of the calling process, and changes nothing. The answer holds for a
    /// node only if that process is its daemon, or was started in the same way.
    pub fn probe(settings: &Settings) -> Self {
        Self {
            cgroups: Grant::find(&[nix::unistd::getpid()]).map(|grant| grant.version),
            has_file_rules: Confinement::probe(settings).has_file_rules(),
            limits: Limits::new(settings, Size(0)),
        }
    }

    /// Whether the kernel enforces the limits on memory and processes. If not, sampling does.
    pub fn uses_cgroups(&self) -> bool {
        self.cgroups.is_ok()
    }

    /// The name of each limit, and in words its value and what enforces it.
    pub fn limits(&self) -> [(&'static str, String); 3] {
        let Limits { memory, processes, output } = self.limits;
        let means = match self.cgroups {
            Ok(Version::V1) => "cgroups (v1)".into(),
            Ok(Version::V2) => "cgroups (v2)".into(),
            Err(_) => format!("sampling every {} ms", PERIOD.as_millis()),
        };
        [
            ("memory", format!("what a task sets aside, or else {}, by {means}", memory.rounded())),
            ("processes", format!("{processes} with their threads, by {means}")),
            ("output", format!("{} in logs and outputs, by counting", output.rounded())),
        ]
    }

    /// What is left open and what would close it, a sentence for each.
    pub fn gaps(&self) -> Vec<String> {
        match self.cgroups {
            Err(lack) => vec![format!(
                "between two samples a task can pass its limits on memory and processes, far \
                 enough to exhaust the machine, and memory that it has not mapped, such as files \
                 in /dev/shm, is not counted: this takes cgroups, but {lack}"
            )],
            Ok(_) if !self.has_file_rules => vec![
                "a task that sets out to can raise the limits of its own cgroup: this takes \
                 Landlock (Linux 5.13)"
                    .into(),
            ],
            Ok(_) => Vec::new(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(cgroups: Result<Version, Lack>, has_file_rules: bool) -> Enforcement {
        let limits = Limits { memory: Size(1 << 30), processes: 7, output: Size(1 << 20) };
        Enforcement { cgroups, has_file_rules, limits }
    }

    #[test]
    fn the_fallback_is_named_with_what_it_leaves_open_and_the_remedy() {
        let fallback = with(Err(Lack::NeedsRoot), true);
        assert_eq!(fallback.limits()[1].1, "7 with their threads, by sampling every 200 ms");
        let [gap] = &fallback.gaps()[..] else { panic!("{:?}", fallback.gaps()) };
        assert!(gap.contains("between two samples") && gap.contains("as root"), "{gap}");
    }

    #[test]
    fn cgroups_leave_nothing_open_if_tasks_cannot_write_to_them() {
        assert_eq!([true, false].map(|rules| with(Ok(Version::V2), rules).gaps().len()), [0, 1]);
    }
}
