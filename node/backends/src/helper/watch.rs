//! One task, from its start until none of its processes is left.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::time::{Duration, Instant, SystemTime};

use nix::sys::signalfd::SignalFd;
use nix::sys::wait::WaitPidFlag;
use nix::unistd::Pid;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::time::{ClockId, clock_gettime};
use smartgrid_proto::{Ending, Limit, Size, Span, Usage};

use super::capture::{Capture, Room};
use super::{Helper, Instruction, News};
use crate::leftovers::{Killed, Leftovers};
use crate::limits::{self, Disk, Meter, REST};
use crate::link::Link;
use crate::processes;
use crate::profile::FirstProcess;
use crate::protocol::{Command, Exit, Outputs};
use crate::scratch::SlotDir;
use crate::sys::{self, Reaped, Wait};

/// The runner hears of a change in a task's memory from this many bytes.
const NOTABLE: u64 = 1 << 20;

/// Once leftover processes are killed, a runtime or a launcher gets this long to exit, even past
/// the task's time limit.
const EXIT: Duration = Duration::from_secs(30);

/// What a helper starts for a task: its own command, or a runtime or a launcher.
#[derive(Clone, Copy)]
pub(super) struct Launched<'a> {
    pub command: &'a Command,
    pub first: &'a FirstProcess,
    pub slot: &'a SlotDir,
    pub outputs: &'a Outputs,
}

impl Helper {
    pub(super) fn run(&mut self, launched: Launched<'_>, link: &mut Link) -> io::Result<Exit> {
        let command = launched.command;
        self.meter.set(command.limits)?;
        let captures = &mut self.captures;
        let logs = [0, usize::from(!command.merges_streams)].map(|it| captures[it].writer.as_fd());

        let disk = Disk::new(launched.slot, command.limits, &self.counted, &self.holds.data);
        let (started, clock) = (SystemTime::now(), Instant::now());
        let leader = match self.spawner.spawn(command, logs) {
            Ok(leader) => leader,
            Err(ending) => {
                let hit = self.meter.recorded(command.limits);
                return Ok(Exit::bare(hit.map_or(ending, Ending::OverLimit)));
            }
        };
        let mut task = Running::new(leader, launched, disk);
        let watched = task.watch(&self.children, link, &mut self.meter, captures, &mut self.buffer);
        let wall = clock.elapsed().into();
        processes::kill_descendants(|child| task.count(child));
        watched?;

        let drained =
            captures.iter_mut().try_for_each(|it| it.drain(&mut self.buffer, &mut task.room));
        // What a task makes of a refused fork or a killed child hides the cause, even as exit 0.
        let hit = self.meter.recorded(command.limits).or(task.overflow());
        if let Some(limit) = hit.or_else(|| task.disk.look_at_end(logged(captures))) {
            task.blame(limit);
        }
        if let Some(Ending::OverLimit(Limit::Output(_) | Limit::Disk(_) | Limit::FreeSpace(_))) =
            task.ending
        {
            captures.iter_mut().try_for_each(Capture::abridge)?;
        } else {
            drained?;
        }
        let stdout = captures[0].finish(&mut self.buffer, &task.room, None);
        let notice = task.killed.as_ref().map(Killed::to_string);
        let stderr = captures[1].finish(&mut self.buffer, &task.room, notice);
        let ending = task.ending.ok_or_else(|| io::Error::other("its exit status was lost"))?;
        let would_succeed =
            ending.is_success() || (launched.outputs.ignores_error && ending.exit_code().is_some());
        let complaint = task.killed.and_then(|it| it.complaint()).filter(|_| would_succeed);
        Ok(Exit {
            ending: complaint.map_or(ending, Ending::BadOutput),
            usage: Usage {
                started: Some(started.into()),
                wall,
                cpu: task.cpu.into(),
                peak_memory: Size(task.peak_memory),
            },
            stdout: stdout?,
            stderr: stderr?,
        })
    }
}

struct Running<'a> {
    leader: Pid,
    launched: Launched<'a>,
    /// The first reason for its end.
    ending: Option<Ending>,
    /// Whether it has had TERM, or has hit a limit.
    stopping: bool,
    /// The end of its wall time, or of its grace.
    deadline: Option<Instant>,
    /// When its memory and processes are next looked at.
    next_look: Instant,
    /// Set while processes outlive its first one.
    leftovers: Option<Leftovers<'a>>,
    /// Set if those have not ended by themselves.
    killed: Option<Killed>,
    room: Room,
    disk: Disk<'a>,
    /// Its memory, as the runner has last heard of it.
    reported: Size,
    cpu: Duration,
    peak_memory: u64,
}

fn after(span: Span) -> Option<Instant> {
    Instant::now().checked_add(span.duration())
}

fn logged(captures: &[Capture; 2]) -> u64 {
    captures.iter().map(Capture::length).sum()
}

fn cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

impl<'a> Running<'a> {
    fn new(leader: Pid, launched: Launched<'a>, disk: Disk<'a>) -> Self {
        let command = launched.command;
        Self {
            leader,
            launched,
            leftovers: None,
            killed: None,
            ending: None,
            stopping: false,
            deadline: command.wall_time.and_then(after),
            next_look: Instant::now() + limits::PERIOD,
            room: Room::new(command.limits.output),
            disk,
            reported: Size(0),
            cpu: Duration::ZERO,
            peak_memory: 0,
        }
    }

    /// Returns when whatever is left of the task is to be killed.
    fn watch(
        &mut self,
        children: &SignalFd,
        link: &mut Link,
        meter: &mut Meter,
        captures: &mut [Capture; 2],
        buffer: &mut [u8],
    ) -> io::Result<()> {
        loop {
            while let Some(instruction) = link.pop()? {
                let Instruction::Stop(limit) = instruction else {
                    self.stop(Ending::Cancelled);
                    continue;
                };
                self.blame(limit);
                return Ok(());
            }
            let (now, look) = (Instant::now(), self.next_look.min(self.disk.next_look));
            let wake = self.deadline.map_or(look, |it| it.min(look));
            let timeout = Timespec::try_from(wake.saturating_duration_since(now)).ok();
            let [stdout, stderr] = captures.each_ref().map(|capture| capture.reader.as_fd());
            let mut fds = [children.as_fd(), link.as_fd(), stdout, stderr]
                .map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
            rustix::io::retry_on_intr(|| poll(&mut fds, timeout.as_ref()))?;
            let [has_exits, has_orders, has_output @ ..] = fds.map(|fd| !fd.revents().is_empty());

            for (capture, _) in captures.iter_mut().zip(has_output).filter(|(_, ready)| *ready) {
                capture.pump(buffer, &mut self.room)?;
            }
            if has_exits {
                children.read_signal()?;
                if self.reap() {
                    return Ok(());
                }
            }
            if has_orders {
                link.fill()?;
            }
            let now = Instant::now();
            let is_late = self.deadline.is_some_and(|deadline| deadline <= now);
            if now >= self.disk.next_look {
                captures.iter_mut().try_for_each(Capture::spill)?;
            }
            let disk = (now >= self.disk.next_look).then(|| self.disk.look(logged(captures)));
            // By the clock, a task that crowds the helper off its core would be looked at less.
            let look = (now >= self.next_look || is_late).then(cpu_time);
            let hit = self.overflow().or(disk.flatten());
            // No grace: it would go on growing meanwhile.
            if let Some(limit) = hit.or_else(|| look.and_then(|_| self.measure(meter, link).err()))
            {
                self.blame(limit);
                return Ok(());
            }
            if let Some(before) = look {
                self.look_at_leftovers(logged(captures), is_late);
                if self.is_over() {
                    return Ok(());
                }
                self.next_look = Instant::now() + limits::PERIOD.max((cpu_time() - before) * REST);
            }
            if self.deadline.is_some_and(|deadline| deadline <= now) {
                if self.stopping {
                    return Ok(());
                }
                self.stop(Ending::TimedOut(self.launched.command.wall_time.unwrap_or_default()));
            }
        }
    }

    fn measure(&mut self, meter: &mut Meter, link: &mut Link) -> Result<(), Limit> {
        let memory = meter.look(self.launched.command.limits)?;
        if memory.0.abs_diff(self.reported.0) >= NOTABLE {
            self.reported = memory;
            link.send(&News::MemoryInUse(memory));
        }
        Ok(())
    }

    fn overflow(&self) -> Option<Limit> {
        self.room.overflowed.then_some(Limit::Output(self.launched.command.limits.output))
    }

    /// Gives the processes that outlive the task's program their time, and then kills them.
    fn look_at_leftovers(&mut self, logged: u64, is_late: bool) {
        let Launched { first, slot, outputs, .. } = self.launched;
        let running = self.ending.is_none().then_some(self.leader);
        let Some(processes) = (!self.stopping).then(|| first.leftovers(running)).flatten() else {
            self.leftovers = None;
            return;
        };
        if self.killed.is_none() {
            let leftovers =
                self.leftovers.get_or_insert_with(|| Leftovers::new(slot.work(), &outputs.files));
            self.killed = leftovers.look(&processes, logged, is_late);
            if self.killed.is_some() {
                self.deadline = Some(Instant::now() + EXIT);
            }
        }
        if self.killed.is_some() {
            first.kill(&processes);
        }
    }

    /// Whether nothing that still runs is to be waited for. The grace is for all its processes.
    fn is_over(&self) -> bool {
        // What a container's runtime leaves is not the task's.
        let is_runtime = matches!(self.launched.first, FirstProcess::Runtime(_));
        self.ending.is_some() && !self.stopping && (is_runtime || self.killed.is_some())
    }

    /// Makes a limit the reason for its end, unless the helper had one already.
    fn blame(&mut self, limit: Limit) {
        if !std::mem::replace(&mut self.stopping, true) {
            self.ending = Some(Ending::OverLimit(limit));
        }
    }

    fn stop(&mut self, reason: Ending) {
        if !std::mem::replace(&mut self.stopping, true) {
            self.ending = Some(reason);
            self.deadline = after(self.launched.command.kill_grace);
            processes::terminate_descendants();
        }
    }

    /// Says whether the task is over.
    fn reap(&mut self) -> bool {
        loop {
            match sys::wait(WaitPidFlag::WNOHANG) {
                Wait::Reaped(child) => self.count(child),
                Wait::AllRunning => return self.is_over(),
                Wait::NoChildren => return true,
            }
        }
    }

    fn count(&mut self, child: Reaped) {
        self.cpu += child.cpu;
        self.peak_memory = self.peak_memory.max(child.peak_memory);
        if child.pid == self.leader && self.ending.is_none() {
            let signalled = child.status.signal().map(Ending::Signalled);
            self.ending = child.status.code().map(Ending::Exited).or(signalled);
        }
    }
}
