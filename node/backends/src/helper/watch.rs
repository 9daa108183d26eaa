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
use super::{Helper, Instruction};
use crate::limits::{self, Meter};
use crate::link::Link;
use crate::processes;
use crate::protocol::{Command, Exit};
use crate::sys::{self, Reaped, Wait};

/// Looking at a large task takes long. It then gets so many times as long to itself.
const REST: u32 = 20;

impl Helper {
    pub(super) fn run(&mut self, command: &Command, link: &mut Link) -> io::Result<Exit> {
        self.meter.set(command.limits)?;
        let captures = &mut self.captures;
        let logs = [0, usize::from(!command.merges_streams)].map(|it| captures[it].writer.as_fd());

        let (started, clock) = (SystemTime::now(), Instant::now());
        let leader = match self.spawner.spawn(command, logs) {
            Ok(leader) => leader,
            Err(ending) => {
                let hit = self.meter.recorded(command.limits);
                return Ok(Exit::bare(hit.map_or(ending, Ending::OverLimit)));
            }
        };
        let mut task = Running::new(leader, command);
        let watched = task.watch(&self.children, link, &mut self.meter, captures, &mut self.buffer);
        let wall = clock.elapsed().into();
        processes::kill_descendants(|child| task.count(child));
        watched?;

        let [stdout, stderr] =
            captures.each_mut().map(|capture| capture.finish(&mut self.buffer, &mut task.room));
        // What a task makes of a refused fork or a killed child hides the cause, even as exit 0.
        if let Some(limit) = self.meter.recorded(command.limits).or(task.overflow()) {
            task.blame(limit);
        }
        Ok(Exit {
            ending: task.ending.ok_or_else(|| io::Error::other("its exit status was lost"))?,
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
    command: &'a Command,
    /// The first reason for its end.
    ending: Option<Ending>,
    /// Whether it has had TERM, or has hit a limit.
    stopping: bool,
    /// The end of its wall time, or of its grace.
    deadline: Option<Instant>,
    /// When its memory and processes are next looked at.
    next_look: Instant,
    room: Room,
    cpu: Duration,
    peak_memory: u64,
}

fn after(span: Span) -> Option<Instant> {
    Instant::now().checked_add(span.duration())
}

fn cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

impl<'a> Running<'a> {
    fn new(leader: Pid, command: &'a Command) -> Self {
        Self {
            leader,
            command,
            ending: None,
            stopping: false,
            deadline: command.wall_time.and_then(after),
            next_look: Instant::now() + limits::PERIOD,
            room: Room::new(command.limits.output),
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
            while let Some(Instruction::Cancel) = link.pop()? {
                self.stop(Ending::Cancelled);
            }
            let now = Instant::now();
            let wake = self.deadline.map_or(self.next_look, |it| it.min(self.next_look));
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
            // No grace: it would go on growing meanwhile.
            if let Some(limit) = self.overflow().or_else(|| self.look(meter, now)) {
                self.blame(limit);
                return Ok(());
            }
            if self.deadline.is_some_and(|deadline| deadline <= now) {
                if self.stopping {
                    return Ok(());
                }
                self.stop(Ending::TimedOut(self.command.wall_time.unwrap_or_default()));
            }
        }
    }

    fn overflow(&self) -> Option<Limit> {
        self.room.overflowed.then_some(Limit::Output(self.command.limits.output))
    }

    /// Does nothing until a look is due.
    fn look(&mut self, meter: &mut Meter, now: Instant) -> Option<Limit> {
        if now < self.next_look {
            return None;
        }
        // By the clock, a task that crowds the helper off its core would be looked at less.
        let before = cpu_time();
        let hit = meter.look(self.command.limits);
        self.next_look = Instant::now() + limits::PERIOD.max((cpu_time() - before) * REST);
        hit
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
            self.deadline = after(self.command.kill_grace);
            processes::terminate_descendants();
        }
    }

    /// Says whether the task is over. The grace is for all its processes, not the leader alone.
    fn reap(&mut self) -> bool {
        loop {
            match sys::wait(WaitPidFlag::WNOHANG) {
                Wait::Reaped(child) => self.count(child),
                Wait::AllRunning => return self.ending.is_some() && !self.stopping,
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
