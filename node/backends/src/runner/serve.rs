//! The runner's event loop.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::process::ExitStatusExt;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::wait::WaitPidFlag;
use nix::unistd::Pid;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use smartgrid_proto::{AttemptId, Ending, Inventory, Lanes, RunnerId};

use super::attempts::{Held, Stage};
use super::lanes::Queued;
use super::listener::Listener;
use super::lock::Lock;
use super::pool::{Pool, State};
use super::root::Root;
use crate::helper::{Done, News};
use crate::limits::Branch;
use crate::link::Link;
use crate::processes;
use crate::protocol::{Exit, Extras, Greeting, Log, Report, VERSION};
use crate::scratch::SlotId;
use crate::sys::{self, Wait};

/// How often it tidies up, and looks whether its node still exists.
const TICK: Duration = Duration::from_millis(500);

/// A spare is started after this much quiet, so that it does not slow the task that took the last.
const LULL: Duration = Duration::from_millis(4);

pub(super) struct Runner {
    id: RunnerId,
    lock: Lock,
    listener: Listener,
    signals: SignalFd,
    pub daemon: Option<Link>,
    /// Attempts whose helpers have died, and whose processes are being hunted down.
    stranded: Vec<(AttemptId, SlotId, Ending)>,
    user: String,
    cgroup_fault: Option<String>,
    pub root: Root,
    pub pool: Pool,
    pub held: BTreeMap<AttemptId, Held>,
    pub lanes: Lanes<Queued>,
    /// The reports that the daemon has yet to be sent, and since when each waits.
    pub unsent: Vec<(Report, Instant)>,
}

#[derive(Debug, Clone, Copy)]
enum Source {
    Helper(SlotId),
    /// The daemon, or the listener when there is none.
    Daemon,
    Signals,
}

impl Runner {
    pub(super) fn new(
        lock: Lock,
        listener: Listener,
        root: Root,
        branch: io::Result<Option<Branch>>,
        user: String,
    ) -> io::Result<Self> {
        let flags = SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK;
        Ok(Self {
            id: RunnerId(super::random()?),
            signals: SignalFd::with_flags(&(Signal::SIGCHLD | Signal::SIGTERM), flags)?,
            daemon: None,
            stranded: Vec::new(),
            cgroup_fault: branch.as_ref().err().map(io::Error::to_string),
            pool: Pool::new(lock.as_raw_fd(), branch.unwrap_or_default()),
            held: BTreeMap::new(),
            lanes: Lanes::default(),
            unsent: Vec::new(),
            lock,
            listener,
            user,
            root,
        })
    }

    /// Works until it is not needed, and then leaves nothing behind.
    pub(super) fn serve(mut self, daemon: Link) -> io::Result<()> {
        self.greet(daemon);
        let result = self.work();
        drop((self.listener, self.daemon));
        processes::kill_descendants(drop);
        if let Some(engine) = &self.pool.engine {
            engine.sweep(self.root.path());
            processes::kill_descendants(drop);
        }
        self.root.remove();
        result
    }

    fn work(&mut self) -> io::Result<()> {
        let mut last_tick = Instant::now();
        let mut can_fork = true;
        while self.daemon.is_some() || !self.held.is_empty() {
            let wants_spare = can_fork && self.daemon.is_some() && self.pool.lacks_spare();
            let timeout = if wants_spare { LULL } else { TICK.saturating_sub(last_tick.elapsed()) };
            let timeout = timeout.min(self.mind_lanes());
            let ready = self.wait(timeout)?;
            if wants_spare && ready.is_empty() {
                can_fork = self.pool.add_spare(&mut self.root);
            }
            for source in ready {
                match source {
                    Source::Helper(slot) => self.read_helper(slot),
                    Source::Daemon => self.read_daemon(),
                    Source::Signals => match self.signals.read_signal()? {
                        Some(it) if it.ssi_signo == Signal::SIGTERM as u32 => return Ok(()),
                        _ => self.reap(),
                    },
                }
            }
            if last_tick.elapsed() >= TICK {
                if self.lock.is_orphaned()
                    || (self.daemon.is_none() && self.listener.is_unreachable())
                {
                    break;
                }
                _ = self.root.mend();
                self.pool.dismiss_idle(&mut self.root);
                self.pool.prune_cgroups();
                self.pool.keep_guests_down();
                self.root.take_out_rubbish();
                (last_tick, can_fork) = (Instant::now(), true);
            }
        }
        Ok(())
    }

    fn wait(&self, timeout: Duration) -> io::Result<Vec<Source>> {
        // Nobody is let in until the last daemon's orders have all been read, so that the
        // next one's inventory is complete.
        let daemon = self.daemon.as_ref().map(Link::interest);
        let (sources, mut fds): (Vec<_>, Vec<_>) = (self.pool.helpers.iter())
            .map(|(slot, helper)| (Source::Helper(*slot), helper.link.interest()))
            .chain([
                (Source::Daemon, daemon.unwrap_or(PollFd::new(&self.listener, PollFlags::IN))),
                (Source::Signals, PollFd::new(&self.signals, PollFlags::IN)),
            ])
            .unzip();
        let timeout = Timespec::try_from(timeout).ok();
        rustix::io::retry_on_intr(|| poll(&mut fds, timeout.as_ref()))?;
        let ready = sources.into_iter().zip(fds).filter(|(_, fd)| !fd.revents().is_empty());
        Ok(ready.map(|(source, _)| source).collect())
    }

    fn greet(&mut self, mut daemon: Link) {
        if daemon.stop_blocking().is_err() {
            return;
        }
        let attempts = self.held.iter().map(|(id, held)| (*id, held.resources.clone())).collect();
        daemon.send(&VERSION);
        daemon.send(&Greeting {
            inventory: Inventory { runner: self.id, attempts, allocations: Vec::new() },
            scratch: self.root.path().into(),
            user: self.user.clone(),
            account: self.root.account.clone(),
            cgroup_fault: self.cgroup_fault.clone(),
        });
        for (attempt, held) in &self.held {
            if let Stage::Ended(remains, extras) = &held.stage {
                daemon.send(&Report::EndedWith(*attempt, remains.clone().into(), extras.clone()));
            }
        }
        self.unsent.clear();
        self.daemon = Some(daemon);
    }

    pub(super) fn report(&mut self, report: Report) {
        self.unsent.push((report, Instant::now()));
        self.send_reports();
    }

    pub(super) fn send_reports(&mut self) {
        let reports = self.unsent.drain(..).map(|(report, _)| report);
        if let Some(daemon) = &mut self.daemon {
            daemon.send_all(reports);
        }
    }

    fn read_daemon(&mut self) {
        if self.daemon.is_none() {
            if let Some(daemon) = self.listener.admit() {
                self.greet(daemon);
            }
        } else if self.take_orders().is_err() {
            self.daemon = None;
            // The next daemon finds that these never started.
            self.give_back(|_, _| true);
            self.root.discard_inputs();
            self.resume_all();
        }
    }

    fn take_orders(&mut self) -> io::Result<()> {
        if let Some(daemon) = &mut self.daemon {
            daemon.flush();
            daemon.fill()?;
        }
        while let Some(order) = self.daemon.as_mut().map_or(Ok(None), Link::pop)? {
            self.on_order(order);
        }
        Ok(())
    }

    fn read_helper(&mut self, slot: SlotId) {
        let Some(helper) = self.pool.helpers.get_mut(&slot) else { return };
        helper.link.flush();
        let filled = helper.link.fill();
        while let Some(helper) = self.pool.helpers.get_mut(&slot) {
            match (helper.link.pop(), helper.state) {
                (Ok(None), _) if filled.is_ok() => return,
                (Ok(Some(News::MemoryInUse(size))), State::Busy(it)) => {
                    self.on_memory_in_use(it, size)
                }
                (Ok(Some(News::Usage(usage))), State::Busy(it)) => self.on_usage(it, usage),
                (Ok(Some(News::Paused(moment))), State::Busy(it)) => {
                    self.on_paused(it, slot, moment)
                }
                (Ok(Some(News::Done(done))), State::Busy(it)) => self.finish(it, slot, *done),
                _ => {
                    // Reaped here and now, so that its tasks have become the runner's children.
                    let pid = helper.pid;
                    processes::send(pid, Signal::SIGKILL);
                    _ = nix::sys::wait::waitpid(pid, None);
                    self.lose(slot);
                    self.reap();
                }
            }
        }
    }

    /// Drops a helper that has died and been reaped.
    fn lose(&mut self, slot: SlotId) {
        match self.pool.helpers.remove(&slot).map(|helper| helper.state) {
            Some(State::Busy(attempt)) => {
                self.stranded.push((attempt, slot, self.ending_without_helper(attempt)))
            }
            _ => self.root.discard(self.root.slot(slot).path()),
        }
    }

    fn reap(&mut self) {
        while let Wait::Reaped(child) = sys::wait(WaitPidFlag::WNOHANG | WaitPidFlag::WUNTRACED) {
            if child.status.stopped_signal().is_some() {
                // A task must not escape its wall time by stopping its helper.
                processes::send(child.pid, Signal::SIGKILL);
            } else if let Some(slot) = self.pool.slot_of(child.pid) {
                self.lose(slot);
            } else {
                self.pool.leaving.remove(&child.pid);
                self.root.janitor.take_if(|janitor| *janitor == child.pid);
            }
        }
        // Each death among the strays brings the runner back here.
        if !self.stranded.is_empty() && !processes::kill_children(|pid| self.knows(pid)) {
            for (attempt, slot, ending) in std::mem::take(&mut self.stranded) {
                let exit = Exit { stdout: Log::InSlot, stderr: Log::InSlot, ..Exit::bare(ending) };
                self.finish(
                    attempt,
                    slot,
                    Done { exit, extras: Extras::default(), reusable: false },
                );
            }
            self.pool.sweep(&self.root);
        }
    }

    fn knows(&self, child: Pid) -> bool {
        self.pool.slot_of(child).is_some()
            || self.pool.leaving.contains(&child)
            || self.root.janitor == Some(child)
    }
}
