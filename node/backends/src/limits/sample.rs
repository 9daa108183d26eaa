//! Measuring the helper's descendants through `/proc`.
//!
//! Memory is what the kernel could not simply drop: anonymous, shared and swapped pages, and files
//! that live in memory. Mapped files, page cache and untouched address space do not count.

use std::collections::BTreeMap;
use std::fs;

use nix::unistd::Pid;
use rustix::fs::{stat, statvfs};
use smartgrid_proto::{Limit, Size};

use super::Limits;
use crate::confinement::ipc;
use crate::processes::{self, Member};
use crate::sys;

const SHM: &str = "/dev/shm";

/// Below this part of its limit, an upper bound of a task's memory will do.
const ROUGH: u64 = 16;

pub(super) struct Sampler {
    /// The device of the host's `/dev/shm`, whose files are not the task's alone.
    host_shm: Option<u64>,
    /// Whether the task's processes may have another root than the helper.
    pub in_container: bool,
}

impl Sampler {
    /// Call it before confinement.
    pub(super) fn new() -> Self {
        Self { host_shm: stat(SHM).ok().map(|it| it.st_dev), in_container: false }
    }

    /// The task's memory, or the limit that it is past.
    pub(super) fn memory(&self, limits: Limits) -> Result<Size, Limit> {
        // A sample takes time, in which processes that come and go can be counted side by side.
        self.sample(limits).or_else(|_| self.sample(limits))
    }

    /// The device of a `/dev/shm` that is the task's own, and the bytes in it.
    pub(super) fn own_shm(&self, root: &str) -> Option<(u64, u64)> {
        let path = format!("{root}{SHM}");
        let device =
            stat(&path).ok().map(|it| it.st_dev).filter(|it| Some(*it) != self.host_shm)?;
        statvfs(path).ok().map(|it| (device, (it.f_blocks - it.f_bfree) * it.f_frsize))
    }

    fn sample(&self, limits: Limits) -> Result<Size, Limit> {
        let tree = processes::tree();
        if tree.iter().map(|member| member.threads.len()).sum::<usize>() > limits.processes as usize
        {
            return Err(Limit::Processes(limits.processes));
        }
        // The first thread has no memory to show if it has ended before the others.
        let thread = |member: &Member| member.threads.last().copied();
        // Mapped pages of such files show in the processes too.
        let files = self.files_in_memory(&tree);
        let sum = |pages: &mut dyn Iterator<Item = [u64; 2]>| {
            let [private, shared] = pages.fold([0; 2], |sum, it| [sum[0] + it[0], sum[1] + it[1]]);
            private + shared.max(files)
        };
        let mut bytes = sum(&mut tree.iter().filter_map(thread).map(resident));
        // Shares take a walk through every page table.
        if tree.len() > 1 && bytes > limits.memory.0 / ROUGH {
            // Between `vfork` and `exec`, a child shows all its parent's memory as its own.
            let owners = tree.iter().filter(|it| !sys::share_memory(it.parent, it.pid));
            bytes = sum(&mut owners
                .filter_map(thread)
                .map(|it| share(it).unwrap_or_else(|| resident(it))));
        }
        if bytes > limits.memory.0 { Err(Limit::Memory(limits.memory)) } else { Ok(Size(bytes)) }
    }

    /// The bytes in the task's `/dev/shm`, its System V segments, and its files without a name.
    fn files_in_memory(&self, tree: &[Member]) -> u64 {
        let own = self.own_shm("");
        let roots =
            tree.iter().filter(|_| self.in_container).map(|it| format!("/proc/{}/root", it.pid));
        let shms = BTreeMap::from_iter(roots.filter_map(|root| self.own_shm(&root)).chain(own));
        let deleted = processes::deleted_files(tree).into_iter();
        let nameless = deleted.filter(|it| it.is_in_memory && !shms.contains_key(&it.device));
        let segments = own.map_or(0, |_| ipc::bytes());
        shms.values().sum::<u64>() + nameless.map(|it| it.bytes).sum::<u64>() + segments
    }
}

/// A process's private and shared memory, with a page that it shares counted in full.
fn resident(thread: Pid) -> [u64; 2] {
    let text = read(thread, "status");
    [&["RssAnon", "VmSwap"][..], &["RssShmem"]].map(|names| total(&text, names).unwrap_or(0))
}

/// The same, with each page divided among those that share it. A process can keep this from being
/// read.
fn share(thread: Pid) -> Option<[u64; 2]> {
    let text = read(thread, "smaps_rollup");
    // Before Linux 5.3, mapped files are not told apart.
    let private =
        total(&text, &["Pss_Anon", "SwapPss"]).or_else(|| total(&text, &["Pss", "SwapPss"]));
    Some([private?, total(&text, &["Pss_Shmem"]).unwrap_or(0)])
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
