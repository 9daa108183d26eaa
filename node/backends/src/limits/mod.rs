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
mod count;
mod disk;
mod grant;
mod group;
mod meter;
mod sample;

use serde::{Deserialize, Serialize};
use smartgrid_datastore::Room;
use smartgrid_proto::{FileEntry, Launch, Object, Size};

pub(crate) use self::branch::{Branch, clear_after};
pub(crate) use self::count::{Amount, Trees};
pub(crate) use self::disk::Disk;
use self::grant::{Grant, Lack, Version};
pub(crate) use self::meter::{Meter, PERIOD, REST};
use crate::{Confinement, Settings};

/// The limits of one task.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Limits {
    pub memory: Size,
    /// Threads count too.
    pub processes: u32,
    pub output: Size,
    /// The scratch space that it has asked for, beside its inputs.
    pub disk: Option<Size>,
    /// What those take: bytes, and files.
    pub inputs: [u64; 2],
    /// The memory for all tasks together.
    pub site_memory: Size,
}

impl Limits {
    /// Of a task that asks for nothing.
    fn by_default(settings: &Settings) -> Self {
        // A site's memory is 0 where it could not be detected.
        let memory = if settings.memory.0 > 0 { settings.memory } else { Size(u64::MAX) };
        let (processes, output) = (settings.max_processes, settings.max_output);
        Self { memory, processes, output, disk: None, inputs: [0; 2], site_memory: memory }
    }

    pub(crate) fn of(launch @ Launch { work, slot, .. }: &Launch, settings: &Settings) -> Self {
        /// What a file or a directory may take beyond its length.
        const BLOCK: u64 = 4096;
        /// A disk that is nearly full already is not the task's fault.
        const LEAST_OUTPUT: Size = Size(1 << 20);
        let (default, asked) = (Self::by_default(settings), work.action.needs.disk);
        let stated = |size: Size| (size.0 > 0).then_some(size);
        // Its output goes to the node's store, which may be on another disk than scratch.
        let free =
            Room::of(&settings.dir).free().map_or(default.output, |(free, _)| Size(free.0 / 2));
        let [bytes, entries] = copied(launch);
        Self {
            memory: stated(slot.memory).unwrap_or(default.memory),
            output: default.output.min(free.max(asked).max(LEAST_OUTPUT)),
            disk: stated(asked),
            inputs: [bytes.saturating_add(BLOCK * entries), entries],
            ..default
        }
    }
}

/// The bytes and the entries that are copied into a task's directory.
fn copied(Launch { work, resume, .. }: &Launch) -> [u64; 2] {
    let objects = work.inputs.iter().filter_map(FileEntry::object);
    let objects = objects
        .chain(work.action.project.into_iter().chain(resume.map(|it| it.files)).map(Object::Tree));
    let held = |object| if let Object::Tree(tree) = object { tree.entries.into() } else { 0 };
    let paths = work.inputs.iter().map(|it| it.path.places().count() as u64);
    [Object::total(objects.clone()).0, paths.chain(objects.map(held)).sum()]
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
        let confinement = Confinement::probe(settings);
        Self {
            cgroups: Grant::find(&[nix::unistd::getpid()]).map(|grant| grant.version),
            has_file_rules: confinement.has_file_rules() || confinement.has_namespaces(),
            limits: Limits::by_default(settings),
        }
    }

    /// Whether the kernel enforces the limits on memory and processes. If not, sampling does.
    pub fn uses_cgroups(&self) -> bool {
        self.cgroups.is_ok()
    }

    /// The name of each limit, and in words its value and what enforces it.
    pub fn limits(&self) -> [(&'static str, String); 4] {
        let Limits { memory, processes, output, .. } = self.limits;
        let means = match self.cgroups {
            Ok(Version::V1) => "cgroups (v1)".into(),
            Ok(Version::V2) => "cgroups (v2)".into(),
            Err(_) => format!("sampling every {} ms", PERIOD.as_millis()),
        };
        [
            ("memory", format!("what a task sets aside, or else {}, by {means}", memory.rounded())),
            ("processes", format!("{processes} with their threads, by {means}")),
            ("output", format!("{} in logs and outputs, by counting", output.rounded())),
            ("disk", "what a task asks for, or else half of the free space, by counting".into()),
        ]
    }

    /// What is left open and what would close it, a sentence for each.
    pub fn gaps(&self) -> Vec<String> {
        match self.cgroups {
            Err(lack) => vec![format!(
                "between two samples a task can pass its limits on memory and processes, far \
                 enough to exhaust the machine: this takes cgroups, but {lack}"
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
impl Limits {
    pub(crate) fn sample() -> Self {
        let (disk, inputs, site_memory) = (Some(Size(4)), [5, 6], Size(7));
        Self { memory: Size(1), processes: 2, output: Size(3), disk, inputs, site_memory }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(cgroups: Result<Version, Lack>, has_file_rules: bool) -> Enforcement {
        let limits = Limits { processes: 7, ..Limits::sample() };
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
