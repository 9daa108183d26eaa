//! How a helper learns that its task has hit a limit on memory or processes.

use std::io;
use std::os::fd::OwnedFd;
use std::time::Duration;

use smartgrid_proto::{Limit, Size};

use super::group::Controls;
use super::sample::Sampler;
use super::{Branch, Limits};
use crate::scratch::SlotId;

/// How often a running task is looked at. Most tasks of a fast sweep end before the first look.
pub(crate) const PERIOD: Duration = Duration::from_millis(200);

/// Looking at a large task takes long. It then gets this many times as long to itself.
pub(crate) const REST: u32 = 20;

pub(crate) struct Meter {
    /// `None` where sampling stands in.
    cgroup: Option<Controls>,
    helper_threads: u32,
    has_tripped: bool,
    sampler: Sampler,
    alarm: Option<OwnedFd>,
}

impl Meter {
    /// Call it before confinement, which leaves the helper with `helper_threads` threads.
    pub(crate) fn new(branch: Option<&Branch>, slot: SlotId, helper_threads: u32) -> Self {
        // The kernel can run out of cgroups, and a sampled task is better than a failed one.
        let cgroup = branch.and_then(|branch| branch.group(slot).join().ok());
        Self { cgroup, helper_threads, has_tripped: false, sampler: Sampler::new(), alarm: None }
    }

    /// For a container, which its runtime may move to a cgroup of its own.
    pub(crate) fn follow_containers(&mut self, branch: Option<&Branch>, slot: SlotId) {
        self.alarm = branch.and_then(|branch| branch.group(slot).alarm().ok());
        self.sampler.in_container = true;
    }

    /// Whether the helper's `/dev/shm` is not the host's.
    pub(crate) fn has_own_shm(&self) -> bool {
        self.sampler.own_shm("").is_some()
    }

    /// Makes ready for a task.
    pub(crate) fn set(&mut self, limits: Limits) -> io::Result<()> {
        let Some(cgroup) = &mut self.cgroup else { return Ok(()) };
        cgroup.set(limits, self.helper_threads).map_err(|error| {
            io::Error::new(error.kind(), format!("cannot set the limits of its cgroup: {error}"))
        })
    }

    /// The task's memory, or the limit that it has hit or is past now.
    pub(crate) fn look(&mut self, limits: Limits) -> Result<Size, Limit> {
        self.recorded(limits).map_or(Ok(()), Err)?;
        let cgroup = self.cgroup.as_ref().filter(|_| !self.sampler.in_container);
        // The cgroup allows a little more, for the helper.
        let counted = cgroup.and_then(|it| it.memory().ok()).map(|it| it.min(limits.memory));
        counted.map_or_else(|| self.sampler.memory(limits), Ok)
    }

    /// The limit that the kernel has held the task to, which still shows after its end.
    pub(crate) fn recorded(&mut self, limits: Limits) -> Option<Limit> {
        let is_full = || self.sampler.own_shm("").is_some_and(|(_, bytes)| bytes > limits.memory.0);
        is_full()
            .then_some(Limit::Memory(limits.memory))
            .or_else(|| self.recorded_by_cgroup(limits))
    }

    fn recorded_by_cgroup(&mut self, limits: Limits) -> Option<Limit> {
        let hit = self.cgroup.as_ref()?.counts.hit(limits);
        // The files fail when someone above takes the controllers away.
        let hit = hit.inspect_err(|_| self.cgroup = None).ok()?;
        let has_rung = |alarm: &OwnedFd| rustix::io::read(alarm, &mut [0; 8]).is_ok();
        let hit =
            hit.or(self.alarm.take_if(|it| has_rung(it)).map(|_| Limit::Memory(limits.memory)));
        self.has_tripped |= hit.is_some();
        hit
    }

    /// Whether it could tell another task's hit from an earlier one's. Where scratch is in memory,
    /// the files that a task leaves would count against the next.
    pub(crate) fn is_reusable(&self, leaves_files: bool) -> bool {
        const TRIFLE: Size = Size(256 << 10);
        let holds_files = |it: &Controls| it.files_in_memory().is_ok_and(|size| size > TRIFLE);
        !(self.has_tripped || leaves_files && self.cgroup.as_ref().is_some_and(holds_files))
    }
}
