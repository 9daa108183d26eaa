//! The fallback: measuring the helper's descendants through `/proc`.
//!
//! Memory is what the kernel could not simply drop: anonymous, shared and swapped pages. Mapped
//! files, page cache and address space that was never touched do not count.

use std::fs;

use nix::unistd::Pid;
use smartgrid_proto::Limit;

use super::Limits;
use crate::processes::{self, Member};
use crate::sys;

/// The limit that the task is past.
pub(super) fn excess(limits: Limits) -> Option<Limit> {
    // A sample takes time, in which processes that come and go can be counted side by side.
    sample(limits).and_then(|_| sample(limits))
}

fn sample(limits: Limits) -> Option<Limit> {
    let tree = processes::tree();
    if tree.iter().map(|member| member.threads.len()).sum::<usize>() > limits.processes as usize {
        return Some(Limit::Processes(limits.processes));
    }
    // The first thread has no memory to show if it has ended before the others.
    let thread = |member: &Member| member.threads.last().copied();
    let passes = |bytes: u64| bytes > limits.memory.0;
    // Between `vfork` and `exec`, a child shows all its parent's memory as its own.
    let owners = tree.iter().filter(|it| !sys::share_memory(it.parent, it.pid)).filter_map(thread);
    // Shares take a walk through every page table, so the cheap upper bound goes first.
    let is_over = passes(tree.iter().filter_map(thread).map(resident).sum())
        && passes(owners.map(|it| share(it).unwrap_or_else(|| resident(it))).sum());
    is_over.then_some(Limit::Memory(limits.memory))
}

/// Counts a shared page in full.
fn resident(thread: Pid) -> u64 {
    total(&read(thread, "status"), &["RssAnon", "RssShmem", "VmSwap"]).unwrap_or(0)
}

/// Divides each page among those that share it. A process can keep this from being read.
fn share(thread: Pid) -> Option<u64> {
    let text = read(thread, "smaps_rollup");
    // Before Linux 5.3, mapped files are not told apart.
    total(&text, &["Pss_Anon", "Pss_Shmem", "SwapPss"])
        .or_else(|| total(&text, &["Pss", "SwapPss"]))
}

fn read(thread: Pid, file: &str) -> String {
    String::from_utf8_lossy(&fs::read(format!("/proc/{thread}/{file}")).unwrap_or_default()).into()
}

/// The sum in bytes of these fields, if all are there.
fn total(text: &str, names: &[&str]) -> Option<u64> {
    let field = |name: &&str| {
        let value = text.lines().find_map(|line| line.strip_prefix(*name)?.strip_prefix(':'))?;
        value.trim().strip_suffix(" kB")?.parse::<u64>().ok()
    };
    names.iter().map(field).sum::<Option<u64>>().map(|kibibytes| kibibytes * 1024)
}
