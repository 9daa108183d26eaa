//! The runner's helpers: which one gets a task, and when one is let go.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use nix::unistd::Pid;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use smartgrid_proto::{AttemptId, JobId};

use super::priority;
use super::root::Root;
use crate::confinement::Policy;
use crate::limits::{Branch, Meter};
use crate::link::Link;
use crate::profile::{Engine, Profile};
use crate::scratch::SlotId;
use crate::{helper, sys};

/// How long a helper waits for another task of its job.
const LINGER: Duration = Duration::from_secs(1);

/// A spare lasts this long, as its rules hold only the directories that existed at its start. It is
/// renewed only if a helper was taken meanwhile, so an idle node has none.
const SPARE_LIFE: Duration = Duration::from_secs(2);

/// A stream of one-task jobs would otherwise leave thousands lingering.
const MAX_IDLE: usize = 8;

pub(super) struct Helper {
    pub pid: Pid,
    pub link: Link,
    pub state: State,
    started: Instant,
    pub policy: Policy,
    /// Those that it is held to, if any.
    cpus: Vec<usize>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    /// Has run nothing, so it suits any job.
    Spare,
    Busy(AttemptId),
    Idle(JobId, Instant),
}

pub(super) struct Pool {
    pub helpers: BTreeMap<SlotId, Helper>,
    /// Children that end by themselves and have not been reaped: helpers that were let go, with
    /// nothing below them, and sweeps.
    pub leaving: BTreeSet<Pid>,
    /// Where helpers make their cgroups, if the node was granted any.
    pub branch: Option<Branch>,
    /// The policy to keep a spare for: that of the last plain task that needed a new helper.
    expected: Option<Policy>,
    /// Until when one is started.
    spare_until: Instant,
    /// What may hold containers of this scratch.
    pub engine: Option<Engine>,
    lock: RawFd,
    /// The limit on open files that the node was started with, and that tasks get.
    open_files: Rlimit,
}

impl Pool {
    pub(super) fn new(lock: RawFd, branch: Option<Branch>) -> Self {
        let open_files = getrlimit(Resource::Nofile);
        _ = setrlimit(Resource::Nofile, Rlimit { current: open_files.maximum, ..open_files });
        let (helpers, leaving) = Default::default();
        let spare_until = Instant::now();
        Self {
            helpers,
            leaving,
            branch,
            expected: None,
            spare_until,
            engine: None,
            lock,
            open_files,
        }
    }

    pub(super) fn sweep_with(&mut self, engine: Engine, root: &Root) {
        self.engine = Some(engine);
        self.sweep(root);
    }

    /// Has a child remove the containers of helpers that have died.
    pub(super) fn sweep(&mut self, root: &Root) {
        if let Some(engine) = &self.engine {
            self.leaving.extend(sys::fork(&[], || engine.sweep(root.path())));
        }
    }

    pub(super) fn lacks_spare(&self) -> bool {
        self.expected.is_some()
            && Instant::now() < self.spare_until
            && !self
                .helpers
                .values()
                .any(|it| it.state == State::Spare && Some(&it.policy) == self.expected.as_ref())
    }

    /// A failure is left for the next task to meet and report.
    pub(super) fn add_spare(&mut self, root: &mut Root) -> bool {
        self.expected.clone().is_some_and(|policy| self.start(policy, root).is_ok())
    }

    /// A helper that is free for a task of this job.
    pub(super) fn hire(
        &mut self,
        job: JobId,
        policy: Policy,
        root: &mut Root,
    ) -> io::Result<SlotId> {
        let find = |suits: &dyn Fn(State) -> bool| {
            let mut helpers = self.helpers.iter();
            helpers.find(|(_, it)| suits(it.state) && it.policy == policy).map(|(slot, _)| *slot)
        };
        let idle = find(&|state| matches!(state, State::Idle(its, _) if its == job));
        if idle.is_none() && policy.profile == Profile::Plain {
            self.expected = Some(policy.clone());
            self.spare_until = Instant::now() + SPARE_LIFE;
        }
        match idle.or_else(|| find(&|state| state == State::Spare)) {
            // Scratch may have been cleared out while it waited.
            Some(slot) if root.slot(slot).work().is_dir() => return Ok(slot),
            Some(slot) => self.dismiss(slot, root),
            None => {}
        }
        self.start(policy, root)
    }

    /// Makes a helper that was hired busy with an attempt.
    pub(super) fn assign(&mut self, slot: SlotId, attempt: AttemptId, cores: u32) -> &mut Helper {
        let cpus = self.helpers[&slot].policy.yields.then(|| {
            priority::choose_cpus(cores, &Vec::from_iter(self.busy().map(|it| &it.cpus[..])))
        });
        let helper = self.helpers.get_mut(&slot).expect("it has just been hired");
        if let Some(cpus) = cpus.filter(|cpus| *cpus != helper.cpus) {
            priority::pin(helper.pid, &cpus);
            helper.cpus = cpus;
        }
        helper.state = State::Busy(attempt);
        helper
    }

    fn busy(&self) -> impl Iterator<Item = &Helper> {
        self.helpers.values().filter(|helper| matches!(helper.state, State::Busy(_)))
    }

    pub(super) fn keep_guests_down(&self) {
        let guests = self.busy().filter(|helper| helper.policy.yields);
        guests.for_each(|helper| priority::enforce(helper.pid, &helper.cpus));
    }

    fn start(&mut self, policy: Policy, root: &mut Root) -> io::Result<SlotId> {
        let is_idle = |state| matches!(state, State::Idle(..));
        let idle = || self.helpers.iter().filter(|(_, helper)| is_idle(helper.state));
        if let Some((&oldest, _)) = idle().next().filter(|_| idle().count() >= MAX_IDLE) {
            self.dismiss(oldest, root);
        }

        let (ours, theirs) = UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let slot = root.make_slot()?;
        let dir =
            if policy.closes_tmp() { root.slot_with_short_tmp(slot) } else { root.slot(slot) };
        let prepared = policy.shares.prepare(&dir.work(), policy.mounts_data());
        prepared.inspect_err(|_| root.discard(root.slot(slot).path()))?;
        let pid = sys::fork_into(policy.namespaces(), &[theirs.as_raw_fd(), self.lock], || {
            _ = setrlimit(Resource::Nofile, self.open_files);
            let engine = policy.profile.engine().inspect(|engine| engine.sweep(root.path()));
            if policy.yields {
                priority::forbid_raising();
            }
            let mut meter = Meter::new(self.branch.as_ref(), slot, policy.threads());
            if engine.is_some() {
                meter.follow_containers(self.branch.as_ref(), slot);
            }
            helper::serve(Link::new(theirs), &dir, &policy, meter);
        })
        .inspect_err(|_| root.discard(root.slot(slot).path()))?;
        self.helpers.insert(
            slot,
            Helper {
                pid,
                link: Link::new(ours),
                state: State::Spare,
                started: Instant::now(),
                policy,
                cpus: Vec::new(),
            },
        );
        Ok(slot)
    }

    /// Lets a helper go, and leaves its slot to the caller.
    pub(super) fn release(&mut self, slot: SlotId) {
        self.leaving.extend(self.helpers.remove(&slot).map(|helper| helper.pid));
    }

    pub(super) fn dismiss(&mut self, slot: SlotId, root: &mut Root) {
        self.release(slot);
        root.discard(root.slot(slot).path());
    }

    pub(super) fn dismiss_idle(&mut self, root: &mut Root) {
        self.dismiss_all(root, |helper| match helper.state {
            State::Spare => helper.started.elapsed() > SPARE_LIFE,
            State::Busy(_) => false,
            State::Idle(_, since) => since.elapsed() > LINGER,
        });
    }

    pub(super) fn prune_cgroups(&self) {
        if let Some(branch) = &self.branch {
            branch.prune(|slot| self.helpers.contains_key(&slot));
        }
    }

    fn dismiss_all(&mut self, root: &mut Root, goes: impl Fn(&Helper) -> bool) {
        let going = self.helpers.iter().filter(|(_, helper)| goes(helper));
        for slot in going.map(|(slot, _)| *slot).collect::<Vec<_>>() {
            self.dismiss(slot, root);
        }
    }

    pub(super) fn slot_of(&self, pid: Pid) -> Option<SlotId> {
        self.helpers.iter().find(|(_, helper)| helper.pid == pid).map(|(slot, _)| *slot)
    }
}
