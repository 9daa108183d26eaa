//! A helper: the process that runs one job's tasks in one slot, one after another.
//!
//! Confining a process and making directories cost more than spawning a task. A helper pays for
//! them once, and its tasks inherit the confinement through a plain `posix_spawn`.

mod capture;
pub(crate) mod program;
mod spawn;
mod tidy;
mod watch;

use std::io;

use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use serde::{Deserialize, Serialize};
use smartgrid_proto::{Ending, Stream};

use self::capture::Capture;
use self::spawn::Spawner;
use self::tidy::Directory;
use self::watch::Launched;
use crate::confinement::Policy;
use crate::limits::Meter;
use crate::link::Link;
use crate::profile;
use crate::protocol::{Command, Exit, Outputs};
use crate::scratch::SlotDir;

/// What the runner tells a helper. Closing the link kills the task and ends the helper.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Instruction {
    Run { command: Box<Command>, outputs: Outputs },
    Cancel,
}

/// A helper's answer to [`Instruction::Run`], sent when no process of the task is left.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Done {
    pub exit: Exit,
    /// Whether the slot is as good as new. If not, it stays as the task left it.
    pub reusable: bool,
}

/// The life of a helper, which the runner has forked with every signal blocked.
pub(crate) fn serve(mut link: Link, slot: SlotDir, policy: &Policy, meter: Meter) {
    let mut helper = Helper::new(&slot, policy, meter);
    while let Ok(instruction) = link.receive() {
        // A cancellation can cross with the end of its task.
        let Instruction::Run { command, outputs } = instruction else { continue };
        let exit = match &mut helper {
            Ok(helper) => {
                profile::launch(policy, &slot, &command, &outputs.files, |command, first| {
                    helper
                        .run(Launched { command, first, slot: &slot, outputs: &outputs }, &mut link)
                })
            }
            Err(error) => Err(io::Error::other(format!("cannot confine it: {error}"))),
        };
        let mut exit =
            exit.unwrap_or_else(|error| Exit::bare(Ending::SiteFault(error.to_string())));
        // Even exit code 0 says nothing about a task whose inputs have vanished under it.
        if exit.ending.fault().is_none() && exit.ending != Ending::Cancelled && slot.is_deleted() {
            exit.ending = Ending::SiteFault(SlotDir::DELETED.into());
        }
        let leaves_files = !outputs.files.is_empty() || exit.has_log_files();
        let is_sound = exit.ending.fault().is_none();
        let reusable = is_sound && !leaves_files && helper.as_mut().is_ok_and(Helper::reset);
        link.send(&Done { exit, reusable });
    }
}

struct Helper {
    directories: Vec<Directory>,
    captures: [Capture; 2],
    spawner: Spawner,
    meter: Meter,
    children: SignalFd,
    /// Holds all that a pipe does.
    buffer: Vec<u8>,
}

impl Helper {
    fn new(slot: &SlotDir, policy: &Policy, meter: Meter) -> io::Result<Self> {
        nix::sys::prctl::set_name(c"sg-helper")?;
        // A session of its own keeps a task from joining the process group of another job.
        nix::unistd::setsid()?;
        nix::sys::prctl::set_child_subreaper(true)?;
        let directories = slot.task_directories().map(Directory::new);
        let flags = SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK;
        let helper = Self {
            directories: directories.into_iter().collect::<Result<_, _>>()?,
            captures: [
                Capture::new(&slot.log(Stream::Stdout))?,
                Capture::new(&slot.log(Stream::Stderr))?,
            ],
            spawner: Spawner::new(slot)?,
            children: SignalFd::with_flags(&SigSet::from(Signal::SIGCHLD), flags)?,
            buffer: vec![0; 64 << 10],
            meter,
        };
        if policy.profile.confines_helper() {
            std::env::set_current_dir(slot.work())?;
            policy.enforce(slot)?;
        } else {
            std::fs::create_dir(slot.private())?;
            std::env::set_current_dir(slot.private())?;
        }
        Ok(helper)
    }

    /// Makes the slot ready for another task, and says whether it could.
    fn reset(&mut self) -> bool {
        self.meter.is_reusable()
            && self.directories.iter_mut().try_for_each(Directory::empty).is_ok()
            && self.captures.iter_mut().try_for_each(Capture::clear).is_ok()
    }
}
