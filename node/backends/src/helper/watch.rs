//! One task, from its start until none of its processes is left.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::time::{Duration, Instant, SystemTime};

use nix::sys::signalfd::SignalFd;
use nix::sys::wait::WaitPidFlag;
use nix::unistd::Pid;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use smartgrid_proto::{Ending, Size, Span, Usage};

use super::capture::Capture;
use super::{Helper, Instruction};
use crate::link::Link;
use crate::processes;
use crate::protocol::{Command, Exit};
use crate::sys::{self, Reaped, Wait};

impl Helper {
    pub(super) fn run(&mut self, command: &Command, link: &mut Link) -> io::Result<Exit> {
        let [stdout, stderr] = &mut self.logs;
        let mut captures = [Capture::new(stdout)?, Capture::new(stderr)?];
        let logs = [0, usize::from(!command.merges_streams)].map(|it| captures[it].writer.as_fd());

        let (started, clock) = (SystemTime::now(), Instant::now());
        let leader = match self.spawner.spawn(command, logs) {
            Ok(leader) => leader,
            Err(ending) => return Ok(Exit::bare(ending)),
        };
        let mut task = Running::new(leader, command);
        let watched = task.watch(&self.children, link, &mut captures, &mut self.buffer);
        let wall = clock.elapsed().into();
        processes::kill_descendants(|child| task.count(child));
        watched?;

        let [stdout, stderr] = captures.map(|capture| capture.finish(&mut self.buffer));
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
    /// Whether it has had TERM.
    stopping: bool,
    /// The end of its wall time, or of its grace.
    deadline: Option<Instant>,
    cpu: Duration,
    peak_memory: u64,
}

fn after(span: Span) -> Option<Instant> {
    Instant::now().checked_add(span.duration())
}

impl<'a> Running<'a> {
    fn new(leader: Pid, command: &'a Command) -> Self {
        let deadline = command.wall_time.and_then(after);
        let (cpu, peak_memory) = Default::default();
        Self { leader, command, ending: None, stopping: false, deadline, cpu, peak_memory }
    }

    /// Returns when whatever is left of the task is to be killed.
    fn watch(
        &mut self,
        children: &SignalFd,
        link: &mut Link,
        captures: &mut [Capture<'_>; 2],
        buffer: &mut [u8],
    ) -> io::Result<()> {
        loop {
            while let Some(Instruction::Cancel) = link.pop()? {
                self.stop(Ending::Cancelled);
            }
            let left = self.deadline.map(|it| it.saturating_duration_since(Instant::now()));
            let timeout = left.and_then(|left| Timespec::try_from(left).ok());
            let [stdout, stderr] = captures.each_ref().map(|capture| capture.reader.as_fd());
            let mut fds = [children.as_fd(), link.as_fd(), stdout, stderr]
                .map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
            rustix::io::retry_on_intr(|| poll(&mut fds, timeout.as_ref()))?;
            let [has_exits, has_orders, has_output @ ..] = fds.map(|fd| !fd.revents().is_empty());

            for (capture, _) in captures.iter_mut().zip(has_output).filter(|(_, ready)| *ready) {
                capture.pump(buffer)?;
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
            if left.is_some_and(|left| left.is_zero()) {
                if self.stopping {
                    return Ok(());
                }
                self.stop(Ending::TimedOut(self.command.wall_time.unwrap_or_default()));
            }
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
