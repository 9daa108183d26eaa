//! A helper's user, mount, PID and IPC namespaces. The helper is their first process.

mod etc;
pub(crate) mod ipc;
mod mounts;
mod plan;
pub(crate) mod trial;

use std::{fs, io};

use nix::sys::prctl::set_dumpable;
use rustix::thread::UnshareFlags;

use super::Policy;
use super::network::Reach;
use crate::account::Account;
use crate::scratch::SlotDir;

/// The network's namespace comes later, so that a thread can stay outside it.
pub(super) const AT_FORK: UnshareFlags = UnshareFlags::NEWUSER
    .union(UnshareFlags::NEWNS)
    .union(UnshareFlags::NEWPID)
    .union(UnshareFlags::NEWIPC);

/// Furnishes the namespaces that the calling process was forked into, and returns its slot as seen
/// from inside.
pub(super) fn enter(policy: &Policy, slot: &SlotDir, reach: &Reach) -> io::Result<SlotDir> {
    map_ids(&policy.account)?;
    let (plan, etc) = (plan::of(policy, slot), etc::files(policy, reach));
    mounts::Root::switch()?.furnish(&plan, &etc)?;
    scatter_process_ids();
    Ok(SlotDir::inside())
}

/// The user keeps its ids, and is the only one that has any.
fn map_ids(Account { uid, gid, .. }: &Account) -> io::Result<()> {
    // Otherwise these files are root's.
    set_dumpable(true)?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{uid} {uid} 1"))?;
    fs::write("/proc/self/gid_map", format!("{gid} {gid} 1"))?;
    Ok(set_dumpable(false)?)
}

/// Programs seed random numbers and name files by their process id. If every first task had the
/// id 2, those that start in the same second would draw the same numbers.
fn scatter_process_ids() {
    let most = fs::read_to_string("/proc/sys/kernel/pid_max").ok();
    let most = most.and_then(|it| it.trim().parse().ok()).unwrap_or(1 << 15);
    let first = getrandom::u32().unwrap_or_default() % most;
    // Not every kernel has this file.
    _ = fs::write("/proc/sys/kernel/ns_last_pid", first.to_string());
}
