//! The cgroup of one helper.
//!
//! The helper is inside, so its tasks are too, from their first
//! instruction. It retires once a limit has been hit, so the kernel's counts are of one task.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use rustix::event::{EventfdFlags, eventfd};
use smartgrid_proto::{Limit, Size};

use super::Limits;
use super::grant::Version;

/// Room for what the helper itself uses.
const HELPER_MEMORY: u64 = 2 << 20;

/// The kernel refuses a limit above the number of ids that there can be.
const MAX_PIDS: u32 = 1 << 22;

#[derive(Debug)]
pub(crate) struct Group {
    pub(super) version: Version,
    pub(super) memory: PathBuf,
    pub(super) pids: PathBuf,
}

impl Group {
    /// Makes it, and moves the calling process there, which must have one thread.
    pub(super) fn join(&self) -> io::Result<Controls> {
        // Swap would turn the limit into a slowdown, and version 1 may inherit an order to hang
        // rather than kill. Not every kernel has these files.
        let (members, memory_max, zeroed) = match self.version {
            // Unlike a whole process, one thread moves without a lock that takes milliseconds.
            Version::V1 => {
                ("tasks", "memory.limit_in_bytes", &["memory.swappiness", "memory.oom_control"][..])
            }
            Version::V2 => ("cgroup.procs", "memory.max", &["memory.swap.max"][..]),
        };
        let mut paths = vec![&self.memory, &self.pids];
        paths.dedup();
        paths.iter().try_for_each(fs::create_dir)?;
        zeroed.iter().for_each(|file| _ = fs::write(self.memory.join(file), "0"));
        let open = |path| File::options().write(true).open(path);
        let controls = Controls {
            memory_max: open(self.memory.join(memory_max))?,
            pids_max: open(self.pids.join("pids.max"))?,
            statistics: File::open(self.memory.join("memory.stat"))?,
            counts: self.counts()?,
            set: None,
        };
        paths.iter().try_for_each(|path| fs::write(path.join(members), "0"))?;
        Ok(controls)
    }

    fn counts(&self) -> io::Result<Counts> {
        let memory = match self.version {
            Version::V1 => "memory.oom_control",
            Version::V2 => "memory.events",
        };
        let (memory, pids) = (self.memory.join(memory), self.pids.join("pids.events"));
        Ok(Counts { memory: File::open(memory)?, pids: File::open(pids)? })
    }

    /// Becomes readable when it runs out of memory. Version 1 counts a kill only in the victim's
    /// own cgroup, which may lie below; version 2 needs no such alarm.
    pub(super) fn alarm(&self) -> io::Result<OwnedFd> {
        let alarm = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        let subject = File::open(self.memory.join("memory.oom_control"))?;
        let request = format!("{} {}", alarm.as_raw_fd(), subject.as_raw_fd());
        fs::write(self.memory.join("cgroup.event_control"), request).map(|()| alarm)
    }

    /// The limit that was hit here, for when the kernel has picked the helper as its victim.
    pub(crate) fn hit(&self, limits: Limits) -> Option<Limit> {
        self.counts().ok()?.hit(limits).ok()?
    }
}

/// The files of a group, opened before confinement puts them out of reach.
pub(super) struct Controls {
    memory_max: File,
    pids_max: File,
    statistics: File,
    pub counts: Counts,
    set: Option<(Size, u32)>,
}

impl Controls {
    /// Costs nothing if the last task had the same.
    pub(super) fn set(&mut self, limits: Limits, helper_threads: u32) -> io::Result<()> {
        if self.set != Some((limits.memory, limits.processes)) {
            let pids = limits.processes.saturating_add(helper_threads).min(MAX_PIDS);
            let memory = limits.memory.0.saturating_add(HELPER_MEMORY);
            self.pids_max.write_all_at(pids.to_string().as_bytes(), 0)?;
            self.memory_max.write_all_at(memory.to_string().as_bytes(), 0)?;
            self.set = Some((limits.memory, limits.processes));
        }
        Ok(())
    }

    /// The memory that the kernel could not simply drop. Version 1 calls anonymous pages `rss`.
    pub(super) fn memory(&self) -> io::Result<Size> {
        sum(&self.statistics, &["anon", "rss", "shmem"]).map(Size)
    }

    pub(super) fn files_in_memory(&self) -> io::Result<Size> {
        sum(&self.statistics, &["shmem"]).map(Size)
    }
}

/// Where the kernel counts the processes that it has killed, and the forks that it has refused.
pub(super) struct Counts {
    memory: File,
    pids: File,
}

impl Counts {
    pub(super) fn hit(&self, limits: Limits) -> io::Result<Option<Limit>> {
        Ok(if sum(&self.memory, &["oom_kill"])? > 0 {
            Some(Limit::Memory(limits.memory))
        } else {
            (sum(&self.pids, &["max"])? > 0).then_some(Limit::Processes(limits.processes))
        })
    }
}

/// The sum of the counts with these names in one of a cgroup's files.
fn sum(file: &File, names: &[&str]) -> io::Result<u64> {
    let mut bytes = [0; 1024];
    let length = file.read_at(&mut bytes, 0)?;
    let text = String::from_utf8_lossy(&bytes[..length]);
    let counts = text.lines().filter_map(|line| line.split_once(' '));
    Ok(counts
        .filter(|(name, _)| names.contains(name))
        .filter_map(|(_, it)| it.parse::<u64>().ok())
        .sum())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn in_version_2_a_kill_is_a_hit_and_reclaiming_page_cache_is_not() {
        let base = tempfile::tempdir().unwrap();
        let path = base.path();
        let group = Group { version: Version::V2, memory: path.into(), pids: path.into() };
        let limits = Limits::sample();
        for (kills, refusals, hit) in
            [(0, 0, None), (1, 0, Some(Limit::Memory(Size(1)))), (0, 10, Some(Limit::Processes(2)))]
        {
            let events = format!("low 0\nhigh 0\nmax 52\noom {kills}\noom_kill {kills}\n");
            fs::write(path.join("memory.events"), events).unwrap();
            fs::write(path.join("pids.events"), format!("max {refusals}\n")).unwrap();
            assert_eq!(group.hit(limits), hit);
        }
    }
}
