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
use super::checkpoints::{Checkpoints, Finding};
use super::gauge::Gauge;
use super::spawn::Spawner;
use super::visitors::Visitors;
use super::{Helper, Instruction, News};
use crate::confinement::Policy;
use crate::leftovers::{Killed, Leftovers};
use crate::limits::{self, Disk, Meter, REST};
use crate::link::Link;
use crate::processes;
use crate::profile::FirstProcess;
use crate::protocol::{Command, Exit, Moment, Outputs};
use crate::scratch::SlotDir;
use crate::sys::{self, Reaped, Wait};

/// Once leftover processes are killed, a runtime or a launcher gets this long to exit, even past
/// the task's time limit.
const EXIT: Duration = Duration::from_secs(30);

/// What a helper starts for a task: its own command, or a runtime or a launcher.
#[derive(Clone, Copy)]
pub(super) struct Launched<'a> {
    pub policy: &'a Policy,
    pub command: &'a Command,
    pub first: &'a FirstProcess,
    pub slot: &'a SlotDir,
    pub outputs: &'a Outputs,
}

impl Helper {
    /// Returns how the task has ended, and its last checkpoint.
    pub(super) fn run(
        &mut self,
        launched: Launched<'_>,
        link: &mut Link,
    ) -> io::Result<(Exit, Option<Box<Moment>>)> {
        let command = launched.command;
        self.meter.set(command.limits)?;
        let captures = &mut self.captures;
        let logs = [0, usize::from(!command.merges_streams)].map(|it| captures[it].writer.as_fd());

        let (data, layer) = (&self.holds.data, launched.first.layer());
        let disk = Disk::new(launched.slot, command.limits, &self.counted, data, layer);
        let checkpoints = command.checkpoint.as_deref().map(|plan| {
            let can_freeze = launched.policy.profile.is_in_sight();
            Checkpoints::new(plan, launched.slot.work(), command.limits.output, can_freeze)
        });
        let (started, clock) = (SystemTime::now(), Instant::now());
        let leader = match self.spawner.spawn(command, logs) {
            Ok(leader) => leader,
            Err(ending) => {
                let hit = self.meter.recorded(command.limits);
                return Ok((Exit::bare(hit.map_or(ending, Ending::OverLimit)), None));
            }
        };
        let mut task = Running { checkpoints, ..Running::new(leader, launched, disk) };
        let helper = (&self.children, &self.spawner);
        let watched = task.watch(helper, link, &mut self.meter, captures, &mut self.buffer);
        let wall = clock.elapsed().into();
        let last = task.kill();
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
        let (checkpoint, complaint) = match last {
            Some(Finding::Moment(moment)) => (Some(moment), None),
            Some(Finding::Complaint(line)) => (None, Some(line)),
            None => (None, None),
        };
        let mut remarks = task.killed.iter().map(Killed::to_string).chain(complaint);
        remarks.try_for_each(|line| captures[1].remark(&line, &task.room))?;
        let [stdout, stderr] = captures.each_mut().map(|it| it.finish(&mut self.buffer));
        let ending = task.ending.ok_or_else(|| io::Error::other("its exit status was lost"))?;
        let would_succeed =
            ending.is_success() || (launched.outputs.ignores_error && ending.exit_code().is_some());
        let complaint = task.killed.and_then(|it| it.complaint()).filter(|_| would_succeed);
        let exit = Exit {
            ending: complaint.map_or(ending, Ending::BadOutput),
            usage: Usage {
                started: Some(started.into()),
                wall,
                cpu: task.cpu.into(),
                peak_memory: Size(task.peak_memory),
            },
            stdout: stdout?,
            stderr: stderr?,
        };
        Ok((exit, checkpoint))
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
    gauge: Gauge,
    checkpoints: Option<Checkpoints<'a>>,
    visitors: Visitors,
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
            deadline: command.time_limit.as_ref().and_then(|&(time, _)| after(time)),
            next_look: Instant::now() + limits::PERIOD,
            room: Room::new(command.limits.output),
            disk,
            gauge: Gauge::new(launched.policy.profile.is_in_sight()),
            checkpoints: None,
            visitors: Visitors::default(),
            cpu: Duration::ZERO,
            peak_memory: 0,
        }
    }

    /// Returns when whatever is left of the task is to be killed.
    fn watch(
        &mut self,
        (children, spawner): (&SignalFd, &Spawner),
        link: &mut Link,
        meter: &mut Meter,
        captures: &mut [Capture; 2],
        buffer: &mut [u8],
    ) -> io::Result<()> {
        loop {
            while let Some(instruction) = link.pop()? {
                match instruction {
                    Instruction::Kill(limit) => {
                        self.blame(limit);
                        return Ok(());
                    }
                    Instruction::Stop(reason) => self.stop(reason),
                    Instruction::Resume(saved) => {
                        let finding = self.checkpoints.as_mut().and_then(|it| it.resume(saved));
                        self.on_finding(finding, link, captures, buffer)?;
                    }
                    Instruction::Visit(visit) => {
                        let socket =
                            link.files.incoming.pop_front().filter(|_| self.ending.is_none());
                        if let Some(daemon) = socket.map(|it| Link::new(it.into())) {
                            self.visitors.admit(&visit, daemon, self.launched, spawner);
                        }
                    }
                    Instruction::Run { .. } => unreachable!("the runner waits for the task's end"),
                }
            }

            let (now, look) = (Instant::now(), self.next_look.min(self.disk.next_look));
            let others =
                self.deadline.into_iter().chain(self.checkpoints.as_ref().map(|it| it.next_look));
            let wake = others.fold(look, Instant::min);
            let timeout = Timespec::try_from(wake.saturating_duration_since(now)).ok();
            let [stdout, stderr] = captures.each_ref().map(|capture| capture.reader.as_fd());
            let own = [children.as_fd(), link.as_fd(), stdout, stderr];
            let own = own.into_iter().map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
            let mut fds = Vec::from_iter(own.chain(self.visitors.links()));
            rustix::io::retry_on_intr(|| poll(&mut fds, timeout.as_ref()))?;
            let ready = Vec::from_iter(fds.into_iter().map(|fd| !fd.revents().is_empty()));
            let (&[has_exits, has_orders, has_output @ ..], have_left) =
                ready.split_first_chunk::<4>().expect("those are always polled");

            self.visitors.dismiss(|at| have_left[at]);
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
            if let Some(checkpoints) = self.checkpoints.as_mut().filter(|it| it.next_look <= now) {
                // A launcher or a runtime would pass the signals on, and say so.
                let launcher =
                    (!matches!(self.launched.first, FirstProcess::Task)).then_some(self.leader);
                let finding =
                    checkpoints.look(|pid| Some(pid) == launcher || self.visitors.includes(pid));
                self.on_finding(finding, link, captures, buffer)?;
            }
            if self.deadline.is_some_and(|deadline| deadline <= now) {
                if self.stopping {
                    return Ok(());
                }
                let limit = self.launched.command.time_limit.clone();
                self.stop(limit.map_or(Ending::TimedOut(Span::default()), |(_, ending)| ending));
            }
        }
    }

    fn measure(&mut self, meter: &mut Meter, link: &mut Link) -> Result<(), Limit> {
        let memory = meter.look(self.launched.command.limits)?;
        self.gauge.report(link, [memory, self.disk.used()], self.cpu);
        Ok(())
    }

    fn on_finding(
        &mut self,
        finding: Option<Finding>,
        link: &mut Link,
        captures: &mut [Capture; 2],
        buffer: &mut [u8],
    ) -> io::Result<()> {
        match finding {
            Some(Finding::Moment(moment)) => {
                // The checkpoint has the ends of the logs.
                for capture in captures {
                    capture.pump(buffer, &mut self.room).and_then(|_| capture.spill())?;
                }
                link.send(&News::Paused(moment));
                Ok(())
            }
            Some(Finding::Complaint(line)) => captures[1].remark(&line, &self.room),
            None => Ok(()),
        }
    }

    /// Kills what is left of it, and looks for a last checkpoint.
    fn kill(&mut self) -> Option<Finding> {
        let checkpoints = self.checkpoints.take();
        let mut kill = || processes::kill_descendants(|child| self.count(child));
        let last = checkpoints.and_then(|it| it.finish(&mut kill));
        kill();
        last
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
            let grace = self.launched.command.kill_grace;
            self.visitors.dismiss(|_| true);
            self.checkpoints.take_if(|_| reason == Ending::Cancelled);
            (self.ending, self.deadline) = (Some(reason), after(grace));
            match &mut self.checkpoints {
                Some(checkpoints) => checkpoints.leave(grace.duration()),
                None => processes::terminate_descendants(),
            }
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
        self.visitors.on_exit(&child);
        if child.pid == self.leader && self.ending.is_none() {
            self.visitors.dismiss(|_| true);
            self.checkpoints = None;
            let signalled = child.status.signal().map(Ending::Signalled);
            self.ending = child.status.code().map(Ending::Exited).or(signalled);
        }
    }
}
