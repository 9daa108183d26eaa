//! Holding a guest to its cores, and making it yield to the owner's programs.
//!
//! This takes no cgroup. The tasks inherit their helper's CPUs, and their filter keeps them from
//! changing those. The helper lowers each task's priority and keeps its own, so that a busy task
//! cannot keep it from its limits.

use std::fs;

use nix::unistd::Pid;
use rustix::process::{self, Resource, Rlimit};
use rustix::thread::{self, CpuSet};

use crate::processes;
use crate::sys::LOWEST_PRIORITY;

/// Keeps the calling helper's tasks from raising their priority.
pub(super) fn forbid_raising() {
    for raising in [Resource::Nice, Resource::Rtprio] {
        _ = process::setrlimit(raising, Rlimit { current: Some(0), maximum: Some(0) });
    }
}

/// The runner's CPUs that the fewest guests have. Among equals, they start from the one that the
/// kernel has just woken the runner on, which was idle if any was.
pub(super) fn choose_cpus(count: u32, taken: &[&[usize]]) -> Vec<usize> {
    let (own, here) = (thread::sched_getaffinity(None).unwrap_or_default(), thread::sched_getcpu());
    let all = (0..CpuSet::MAX_CPU).filter(|cpu| own.is_set(*cpu));
    let mut cpus = Vec::from_iter(all.take(own.count() as usize));
    cpus.sort_by_cached_key(|cpu| {
        (taken.iter().filter(|it| it.contains(cpu)).count(), *cpu < here)
    });
    cpus.truncate(count as usize);
    cpus
}

pub(super) fn pin(thread: Pid, cpus: &[usize]) {
    let mut set = CpuSet::new();
    cpus.iter().for_each(|cpu| set.set(*cpu));
    _ = thread::sched_setaffinity(process::Pid::from_raw(thread.as_raw()), &set);
}

/// Sets what a helper's descendants do not inherit, or can shed.
pub(super) fn enforce(helper: Pid, cpus: &[usize]) {
    for process in processes::tree_of(helper) {
        // A container's processes have no filter of ours.
        process.threads.iter().for_each(|thread| pin(*thread, cpus));
        // A task can start a session, which has a priority of its own.
        for (file, value) in [("autogroup", LOWEST_PRIORITY), ("oom_score_adj", 1000)] {
            let (path, value) = (format!("/proc/{}/{file}", process.pid), value.to_string());
            if fs::read_to_string(&path)
                .is_ok_and(|it| it.split_whitespace().last() != Some(&value))
            {
                _ = fs::write(path, value);
            }
        }
    }
}
