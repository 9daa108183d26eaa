//! Finding and ending trees of processes.
//!
//! The runner and its helpers are subreapers, so whatever a task starts stays their descendant,
//! however it detaches.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use nix::sys::signal::{self, Signal};
use nix::sys::statfs::{TMPFS_MAGIC, statfs};
use nix::sys::wait::WaitPidFlag;
use nix::unistd::{self, Pid};

use crate::sys::{self, Reaped, Wait};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Process {
    pid: Pid,
    parent: Pid,
}

impl Process {
    fn read(pid: Pid) -> Option<Self> {
        Self::parse(pid, &fs::read(format!("/proc/{pid}/stat")).ok()?)
    }

    fn parse(pid: Pid, stat: &[u8]) -> Option<Self> {
        Some(Self { pid, parent: Pid::from_raw(field(stat, 1)?.parse().ok()?) })
    }
}

/// A field of a `stat` file, counted from the state. The name that precedes that is the process's
/// own choice, and may hold any byte.
fn field(stat: &[u8], index: usize) -> Option<&str> {
    str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?).ok()?.split_whitespace().nth(index)
}

/// Whether a process or thread is in a state that has one of these letters.
pub(crate) fn is_in_state(id: Pid, letters: &str) -> bool {
    let stat = fs::read(format!("/proc/{id}/stat")).unwrap_or_default();
    field(&stat, 0).is_some_and(|state| letters.contains(state))
}

fn pids() -> impl Iterator<Item = Pid> {
    ids_in("/proc".into())
}

fn ids_in(directory: String) -> impl Iterator<Item = Pid> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).map(Pid::from_raw)
}

/// Signals one process. To the kernel, ids below 1 mean many.
pub(crate) fn send(pid: Pid, signal: Signal) {
    if pid.as_raw() > 1 {
        _ = signal::kill(pid, signal);
    }
}

pub(crate) fn descendants(roots: &[Pid]) -> Vec<Pid> {
    let mut others: Vec<Process> = pids().filter_map(Process::read).collect();
    let mut found = roots.to_vec();
    let mut next = 0;
    while let Some(&parent) = found.get(next) {
        found.extend(others.extract_if(.., |other| other.parent == parent).map(|child| child.pid));
        next += 1;
    }
    found.split_off(roots.len())
}

/// A descendant of this process.
pub(crate) struct Member {
    pub pid: Pid,
    pub parent: Pid,
    pub threads: Vec<Pid>,
}

impl Member {
    /// Whether one of its threads runs, waits for a core, or waits for a disk.
    pub(crate) fn is_busy(&self) -> bool {
        self.threads.iter().any(|&thread| is_in_state(thread, "RD"))
    }

    /// The user and system time that it has used, with the children that it has waited for.
    pub(crate) fn cpu_time(&self) -> Duration {
        let stat = fs::read(format!("/proc/{}/stat", self.pid)).unwrap_or_default();
        let ticks: u64 = (11..=14).filter_map(|at| field(&stat, at)?.parse::<u64>().ok()).sum();
        Duration::from_millis(ticks * 1000 / rustix::param::clock_ticks_per_second())
    }

    /// Its name, made safe to print.
    pub(crate) fn name(&self) -> Option<String> {
        let name = fs::read(format!("/proc/{}/comm", self.pid)).ok()?;
        Some(name.trim_ascii_end().escape_ascii().to_string())
    }
}

/// Every descendant. Where the kernel lists children, this costs by the size of the tree and not
/// of the machine, but may miss some while others end.
pub(crate) fn tree() -> Vec<Member> {
    tree_of(unistd::getpid())
}

/// The same for another process.
pub(crate) fn tree_of(root: Pid) -> Vec<Member> {
    let member = |pid, parent| Member {
        pid,
        parent,
        threads: ids_in(format!("/proc/{pid}/task")).collect(),
    };
    if !fs::exists("/proc/thread-self/children").unwrap_or(false) {
        let found = descendants(&[root]).into_iter().filter_map(Process::read);
        return found.map(|it| member(it.pid, it.parent)).collect();
    }
    let (mut found, mut seen) = (vec![member(root, root)], BTreeSet::new());
    let mut next = 0;
    while let Some(&Member { pid, ref threads, .. }) = found.get(next) {
        let lists = threads.iter().map(|thread| format!("/proc/{pid}/task/{thread}/children"));
        let children: Vec<Pid> = lists.flat_map(|list| listed_in(&list)).collect();
        found.extend(children.into_iter().filter(|it| seen.insert(*it)).map(|it| member(it, pid)));
        next += 1;
    }
    found.split_off(1)
}

/// A file that has no name, and takes room for as long as it is open.
pub(crate) struct DeletedFile {
    pub device: u64,
    pub bytes: u64,
    pub is_in_memory: bool,
}

/// Those that these processes hold, each once.
pub(crate) fn deleted_files(processes: &[Member]) -> Vec<DeletedFile> {
    let open = processes.iter().filter_map(|it| fs::read_dir(format!("/proc/{}/fd", it.pid)).ok());
    let mut seen = BTreeSet::new();
    let deleted = |descriptor: fs::DirEntry| {
        let file =
            fs::metadata(descriptor.path()).ok().filter(|it| it.is_file() && it.nlink() == 0)?;
        let is_in_memory = statfs(&descriptor.path()).ok()?.filesystem_type() == TMPFS_MAGIC;
        let found = DeletedFile { device: file.dev(), bytes: file.blocks() * 512, is_in_memory };
        seen.insert((file.dev(), file.ino())).then_some(found)
    };
    open.flatten().flatten().filter_map(deleted).collect()
}

fn listed_in(file: &str) -> Vec<Pid> {
    let listed = fs::read_to_string(file).unwrap_or_default();
    listed.split_whitespace().filter_map(|pid| pid.parse().ok()).map(Pid::from_raw).collect()
}

/// Asks every descendant to end, and wakes those that are stopped so that they can.
pub(crate) fn terminate_descendants() {
    for pid in descendants(&[unistd::getpid()]) {
        send(pid, Signal::SIGTERM);
        send(pid, Signal::SIGCONT);
    }
}

/// The kernel's own list is not always built in, and `hidepid` can hide a child from a search.
fn children() -> BTreeSet<Pid> {
    let listed = listed_in("/proc/thread-self/children").into_iter();
    let me = unistd::getpid();
    let found = pids().filter_map(Process::read).filter(|it| it.parent == me).map(|it| it.pid);
    listed.chain(found).collect()
}

/// Kills the children that are not spared, and says whether there were any. Their own children
/// become ours, for the next call.
///
/// The id of an unreaped child cannot pass to a stranger. Its group goes with it, as a signal
/// to a group cannot be outrun by forking.
pub(crate) fn kill_children(spared: impl Fn(Pid) -> bool) -> bool {
    let is_foreign = |group: &Pid| *group != unistd::getpgrp() && group.as_raw() > 1;
    let doomed: Vec<Pid> = children().into_iter().filter(|child| !spared(*child)).collect();
    for &child in &doomed {
        if let Some(group) = unistd::getpgid(Some(child)).ok().filter(is_foreign) {
            _ = signal::killpg(group, Signal::SIGKILL);
        }
        send(child, Signal::SIGKILL);
    }
    !doomed.is_empty()
}

/// Kills and reaps every descendant. With none, this costs one system call.
pub(crate) fn kill_descendants(mut reaped: impl FnMut(Reaped)) {
    let mut flags = WaitPidFlag::WNOHANG;
    loop {
        match sys::wait(std::mem::replace(&mut flags, WaitPidFlag::WNOHANG)) {
            Wait::Reaped(child) => reaped(child),
            Wait::NoChildren => return,
            Wait::AllRunning => {
                kill_children(|_| false);
                flags = WaitPidFlag::empty();
            }
        }
    }
}

/// Kills the processes with a variable that begins with these bytes, and their descendants, and
/// says whether there were any.
pub(crate) fn kill_marked(mark: &[u8]) -> bool {
    let has_mark = |pid: &Pid| {
        fs::read(format!("/proc/{pid}/environ"))
            .is_ok_and(|all| all.split(|byte| *byte == 0).any(|one| one.starts_with(mark)))
    };
    let marked: Vec<Pid> = pids().filter(has_mark).collect();
    for &pid in marked.iter().chain(&descendants(&marked)) {
        send(pid, Signal::SIGKILL);
    }
    !marked.is_empty()
}

/// Whether the user's process of this id is known to have ended, reaped or not.
pub(crate) fn has_ended(pid: Pid) -> bool {
    signal::kill(pid, None).is_err() || is_in_state(pid, "Z")
}

/// Whether a process is known to descend from this one.
pub(crate) fn is_descendant(pid: Pid) -> bool {
    let parent = |pid: &Pid| Some(Process::read(*pid)?.parent);
    std::iter::successors(parent(&pid), parent).any(|ancestor| ancestor == unistd::getpid())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_cannot_pose_as_another_s_child_by_its_name() {
        let [pid, parent] = [7, 20].map(Pid::from_raw);
        let parsed = Process::parse(pid, b"7 (\xff) S 1 1 ) S 20 30 40 0");
        assert_eq!(parsed, Some(Process { pid, parent }));
    }
}
