//! The limits of the node's cgroups, in either version. Every ancestor's limit binds too.

use std::path::{Path, PathBuf};

use super::Machine;

/// The CPU quota in whole cores, rounded down.
pub(super) fn cores(machine: &Machine) -> Option<u64> {
    let quota = |group: &PathBuf| {
        let text = ["cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"]
            .map(|file| machine.read(group.join(file)))
            .join(" ");
        // No limit is written as `max` or `-1`.
        let mut numbers = text.split_whitespace().map(|word| word.parse::<u64>().ok());
        numbers.next()??.checked_div(numbers.next()??)
    };
    lineages(machine, "cpu").concat().iter().filter_map(quota).min()
}

pub(super) fn memory(machine: &Machine) -> Option<u64> {
    let groups = lineages(machine, "memory").concat();
    let files = ["memory.max", "memory.high", "memory.limit_in_bytes"];
    let paths = groups.iter().flat_map(|group| files.map(|file| group.join(file)));
    paths.filter_map(|path| machine.read(path).trim().parse().ok()).min()
}

/// The directory of this process's cgroup in each hierarchy that may have this controller.
pub(crate) fn own_cgroups(controller: &str) -> Vec<PathBuf> {
    let lineages = lineages(&Machine("/".into()), controller);
    lineages.into_iter().filter_map(|lineage| lineage.into_iter().next()).collect()
}

/// For each mount, the directories of the node's cgroup and then of its visible ancestors.
fn lineages(machine: &Machine, controller: &str) -> Vec<Vec<PathBuf>> {
    let lists = |names: &str| names.split(',').any(|name| name == controller);
    let memberships = machine.read("/proc/self/cgroup");
    let membership = |is_v2: bool| {
        memberships.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
            (if is_v2 { controllers.is_empty() } else { lists(controllers) }).then_some(path)
        })
    };
    let under = |mount: &str| {
        let (place, source) = mount.split_once(" - ")?;
        let path = match source.split(' ').collect::<Vec<_>>()[..] {
            ["cgroup2", ..] => membership(true)?,
            ["cgroup", _, options] if lists(options) => membership(false)?,
            _ => return None,
        };
        let mut place = place.split(' ').skip(3);
        let (root, mount_point) = (place.next()?, Path::new(place.next()?));
        let below = Path::new(path).strip_prefix(root).ok()?;
        Some(below.ancestors().map(|group| mount_point.join(group)).collect::<Vec<_>>())
    };
    machine.read("/proc/self/mountinfo").lines().filter_map(under).collect()
}
