//! Whether the node may make cgroups, and where.

use std::path::{Path, PathBuf};
use std::{fs, io};

use nix::unistd::Pid;
use rustix::fs::Access;

use crate::hardware;

/// In version 2, a cgroup that shares out memory can hold no process itself, so the node's own
/// live in this one below it. `deploy/smartgrid.service` has the same name.
const LEAF: &str = "smartgrid-node";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Version {
    V1,
    V2,
}

/// Why the node has no cgroups, and what its operator can do.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub(super) enum Lack {
    #[error(
        "the node's cgroup lacks the memory or the pids controller; enable and delegate both, as \
         systemd's `Delegate=yes` does"
    )]
    Controllers,
    #[error("the node may not write to its own, which are v1; start it as root")]
    NeedsRoot,
    #[error(
        "none is delegated to the node alone; start it with deploy/smartgrid.service under \
         systemd 254 or later, or with `systemd-run --user --scope -p Delegate=yes smartgrid start`"
    )]
    Delegation,
}

/// The cgroups below which the node may make its own. In version 2 they are one and the same.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Grant {
    pub version: Version,
    pub memory: PathBuf,
    pub pids: PathBuf,
}

impl Grant {
    /// Changes nothing. `ours` are the processes that may be moved out of the way.
    pub(super) fn find(ours: &[Pid]) -> Result<Self, Lack> {
        Self::among(["memory", "pids"].map(hardware::own_cgroups), ours)
    }

    fn among([memory, pids]: [Vec<PathBuf>; 2], ours: &[Pid]) -> Result<Self, Lack> {
        let is_v2 = |group: &&PathBuf| group.join("cgroup.controllers").exists();
        let v1 = |groups: &[PathBuf]| groups.iter().find(|group| !is_v2(group)).cloned();
        if let Some((memory, pids)) = v1(&memory).zip(v1(&pids)) {
            let is_granted = is_writable(&memory) && is_writable(&pids);
            let grant = Self { version: Version::V1, memory, pids };
            return is_granted.then_some(grant).ok_or(Lack::NeedsRoot);
        }

        let own = memory.iter().find(is_v2).ok_or(Lack::Controllers)?;
        let group = own.parent().filter(|_| own.ends_with(LEAF)).unwrap_or(own);
        if !is_writable(group) || !(shares_out(group) || can_be_vacated(group, own, ours)) {
            return Err(Lack::Delegation);
        }
        if !lists_both(&group.join("cgroup.controllers")) {
            return Err(Lack::Controllers);
        }
        Ok(Self { version: Version::V2, memory: group.into(), pids: group.into() })
    }

    /// Lets the cgroups below have limits.
    pub(super) fn open(&self, ours: &[Pid]) -> io::Result<()> {
        if self.version == Version::V1 || shares_out(&self.memory) {
            return Ok(());
        }
        let leaf = self.memory.join(LEAF);
        fs::create_dir_all(&leaf)?;
        for pid in members(&self.memory).into_iter().filter(|pid| ours.contains(pid)) {
            fs::write(leaf.join("cgroup.procs"), pid.to_string())?;
        }
        share_out(&self.memory)
    }
}

fn can_be_vacated(group: &Path, own: &Path, ours: &[Pid]) -> bool {
    // Unless told of the leaf, systemd starts a service's next daemon in this very cgroup. The
    // kernel would refuse that for as long as the runner lives.
    let is_needed = group == own && group.extension().is_some_and(|kind| kind == "service");
    !is_needed && members(group).iter().all(|pid| ours.contains(pid))
}

fn is_writable(group: &Path) -> bool {
    rustix::fs::access(group, Access::WRITE_OK).is_ok()
}

fn lists_both(file: &Path) -> bool {
    let names = fs::read_to_string(file).unwrap_or_default();
    ["memory", "pids"].iter().all(|wanted| names.split_whitespace().any(|name| name == *wanted))
}

fn shares_out(group: &Path) -> bool {
    lists_both(&group.join("cgroup.subtree_control"))
}

pub(super) fn share_out(group: &Path) -> io::Result<()> {
    fs::write(group.join("cgroup.subtree_control"), "+memory +pids")
}

pub(super) fn members(group: &Path) -> Vec<Pid> {
    let listed = fs::read_to_string(group.join("cgroup.procs")).unwrap_or_default();
    listed.lines().filter_map(|pid| pid.parse().ok()).map(Pid::from_raw).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const NODE: [Pid; 1] = [Pid::from_raw(7)];

    /// Plain files stand in for a cgroup of version 2.
    fn v2(path: PathBuf, controllers: &str, members: &str) -> PathBuf {
        fs::create_dir_all(&path).unwrap();
        fs::write(path.join("cgroup.controllers"), controllers).unwrap();
        fs::write(path.join("cgroup.procs"), members).unwrap();
        path
    }

    fn granted(own: &Path) -> Result<Grant, Lack> {
        Grant::among([vec![own.into()], vec![own.into()]], &NODE)
    }

    #[test]
    fn a_node_that_is_alone_in_its_cgroup_steps_aside_and_shares_it_out() {
        let base = tempfile::tempdir().unwrap();
        let own = v2(base.path().join("run.scope"), "cpu memory pids\n", "7\n");
        let grant = granted(&own).unwrap();
        assert!(!own.join(LEAF).exists());

        grant.open(&NODE).unwrap();
        assert_eq!(members(&own.join(LEAF)), NODE);
        let shared = fs::read_to_string(own.join("cgroup.subtree_control")).unwrap();
        assert_eq!(shared, "+memory +pids");
    }

    #[test]
    fn a_cgroup_with_strangers_or_without_a_controller_is_no_grant() {
        let base = tempfile::tempdir().unwrap();
        let shared = v2(base.path().join("session.scope"), "memory pids\n", "6\n7\n");
        assert_eq!(granted(&shared), Err(Lack::Delegation));
        assert_eq!(granted(&v2(base.path().join("a"), "pids\n", "7\n")), Err(Lack::Controllers));
    }

    #[test]
    fn a_service_s_cgroup_is_a_grant_only_if_systemd_starts_the_daemon_below_it() {
        let base = tempfile::tempdir().unwrap();
        let unit = v2(base.path().join("smartgrid.service"), "memory pids\n", "");
        assert_eq!(granted(&unit), Err(Lack::Delegation));
        assert_eq!(granted(&v2(unit.join(LEAF), "", "7\n")).unwrap().memory, unit);
    }
}
