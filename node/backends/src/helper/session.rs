//! Lowering the priority of a guest's session, as desktops share the CPUs among sessions first.
//!
//! The kernel lowers only ten sessions a second on the whole machine. Tasks that each end their
//! helper would always be ahead of that, so on a busy machine they wait for their turn.

use std::fs::{self, File};
use std::io::{self, Write};
use std::time::Duration;

use nix::sys::prctl::set_dumpable;

use crate::confinement::Policy;
use crate::sys::LOWEST_PRIORITY;

const PAUSE: Duration = Duration::from_millis(10);

/// The session of the calling helper and its tasks.
pub(super) struct Session {
    autogroup: File,
    cpus: usize,
}

impl Session {
    /// Call it before confinement. `None` if there is nothing to lower.
    pub(super) fn open(policy: &Policy) -> Option<Self> {
        let is_in_use =
            || fs::read("/proc/sys/kernel/sched_autogroup_enabled").is_ok_and(|it| it == b"1\n");
        // With neither, a task could raise it again, or reach into a helper that is dumpable.
        let is_shielded =
            policy.confinement.has_namespaces() || policy.confinement.has_file_rules();
        if !(policy.yields && is_shielded && is_in_use()) {
            return None;
        }
        // Otherwise the file is root's.
        set_dumpable(true).ok()?;
        let autogroup = File::options().write(true).open("/proc/self/autogroup");
        set_dumpable(false).ok()?;
        // The helper may have been held to its task's CPUs already.
        let online = fs::read_to_string("/proc/stat").unwrap_or_default();
        let cpus = online.lines().skip(1).take_while(|line| line.starts_with("cpu")).count();
        Some(Self { autogroup: autogroup.ok()?, cpus })
    }

    /// Returns once it is lowered, or nobody waits for a CPU. Says whether no further try is needed.
    pub(super) fn lower(&self) -> bool {
        loop {
            match (&self.autogroup).write(LOWEST_PRIORITY.to_string().as_bytes()) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                _ => return true,
            }
            if runnable_threads().is_some_and(|count| count <= self.cpus) {
                return false;
            }
            std::thread::sleep(PAUSE);
        }
    }
}

/// Those of the whole machine, with the calling one.
fn runnable_threads() -> Option<usize> {
    let load = fs::read_to_string("/proc/loadavg").ok()?;
    load.split_whitespace().nth(3)?.split_once('/')?.0.parse().ok()
}
