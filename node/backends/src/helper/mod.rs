//! A helper: the process that runs one job's tasks in one slot, one after another.
//!
//! Confining a process and making directories cost more than spawning a task. A helper pays for
//! them once, and its tasks inherit the confinement as they are spawned.

mod capture;
mod checkpoints;
mod gauge;
pub(crate) mod program;
mod session;
mod small_outputs;
mod spawn;
mod tidy;
mod visitors;
mod watch;

use std::io;
use std::path::PathBuf;

use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use serde::{Deserialize, Serialize};
use smartgrid_proto::message::{LiveUsage, Visit};
use smartgrid_proto::{Ending, Limit, Size, Stream};

use self::capture::Capture;
use self::session::Session;
use self::spawn::Spawner;
use self::tidy::Directory;
use self::watch::Launched;
use crate::confinement::{Policy, Sandbox, ipc};
use crate::limits::Meter;
use crate::link::Link;
use crate::profile;
use crate::protocol::{Command, Exit, Extras, Moment, Outputs};
use crate::scratch::SlotDir;
use crate::shared::{Holds, MountPoints};

/// What the runner tells a helper. Closing the link kills the task and ends the helper.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Instruction {
    Run {
        command: Box<Command>,
        outputs: Outputs,
    },
    /// Stops the task for this reason, with a TERM and its grace.
    Stop(Ending),
    /// Kills it for this one.
    Kill(Limit),
    /// Answers [`News::Paused`].
    Resume(Result<bool, String>),
    /// A socket comes with it.
    Visit(Box<Visit>),
}

/// What a helper tells the runner.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum News {
    /// Comes whenever the running task's memory has changed by much.
    MemoryInUse(Size),
    Usage(LiveUsage),
    /// The task is frozen for a checkpoint.
    Paused(Box<Moment>),
    Done(Box<Done>),
}

/// A helper's answer to [`Instruction::Run`], sent when no process of the task is left.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Done {
    pub exit: Exit,
    pub extras: Extras,
    /// Whether the slot is as good as new, once the runner has taken the results out of it.
    pub reusable: bool,
}

/// The life of a helper, which the runner has forked with every signal blocked.
pub(crate) fn serve(mut link: Link, slot: &SlotDir, policy: &Policy, meter: Meter) {
    let mut helper = Helper::new(slot, policy, meter);
    while let Ok(instruction) = link.receive() {
        // The others can cross with the end of their task.
        if let Instruction::Visit(_) = instruction {
            link.files.incoming.pop_front();
        }
        let Instruction::Run { command, outputs } = instruction else { continue };
        let done = match &mut helper {
            Ok(helper) => helper.see_through(policy, &command, &outputs, &mut link),
            Err(error) => {
                let exit = Exit::bare(Ending::SiteFault(format!("cannot confine it: {error}")));
                Done { exit, extras: Extras::default(), reusable: false }
            }
        };
        link.send(&News::Done(done.into()));
    }
}

struct Helper {
    sandbox: Sandbox,
    directories: Vec<Directory>,
    /// Where what a task writes counts against its limit.
    counted: Vec<PathBuf>,
    holds: Holds,
    data: MountPoints,
    captures: [Capture; 2],
    spawner: Spawner,
    /// Set until it has been lowered, if the tasks are to yield.
    session: Option<Session>,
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
        let session = Session::open(policy);
        nix::sys::prctl::set_child_subreaper(true)?;
        let captures =
            [Capture::new(&slot.log(Stream::Stdout))?, Capture::new(&slot.log(Stream::Stderr))?];
        let holds = policy.shares.hold()?;
        let sandbox = if policy.profile.confines_helper() {
            policy.enforce(slot)?
        } else {
            std::fs::create_dir(slot.private())?;
            std::env::set_current_dir(slot.private())?;
            Sandbox { slot: slot.clone(), gateway: profile::open_network(policy, slot)? }
        };
        let shm = meter.has_own_shm().then(|| "/dev/shm".into());
        let ([work, others @ ..], data) =
            (sandbox.slot.task_directories(), policy.shares.mount_points());
        let of_work = data
            .directories(work)
            .into_iter()
            .map(|(path, data)| Directory::new(path, data.clone()));
        let others = others.into_iter().chain(shm);
        let directories =
            of_work.chain(others.map(|it| Directory::new(it, MountPoints::default())));
        let counted = sandbox.slot.task_directories().into_iter();
        let counted = counted.chain(policy.shares.writable_prefix()).collect();
        let flags = SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK;
        Ok(Self {
            directories: directories.collect::<Result<_, _>>()?,
            spawner: Spawner::new(&sandbox.slot, policy)?,
            children: SignalFd::with_flags(&SigSet::from(Signal::SIGCHLD), flags)?,
            buffer: vec![0; 64 << 10],
            counted,
            holds,
            data,
            sandbox,
            session,
            captures,
            meter,
        })
    }

    /// Runs a task, and makes the slot ready for another if it can.
    fn see_through(
        &mut self,
        policy: &Policy,
        task: &Command,
        outputs: &Outputs,
        link: &mut Link,
    ) -> Done {
        self.session.take_if(|session| session.lower());
        let (slot, mut checkpoint) = (&self.sandbox.slot.clone(), None);
        let exit = profile::launch(policy, slot, task, &outputs.files, |command, first| {
            let exit;
            (exit, checkpoint) =
                self.run(Launched { policy, command, first, slot, outputs }, link)?;
            Ok(exit)
        });
        let mut exit =
            exit.unwrap_or_else(|error| Exit::bare(Ending::SiteFault(error.to_string())));
        if let (Some(gateway), Some(_)) = (&self.sandbox.gateway, exit.ending.exit_code()) {
            gateway.flush();
        }
        // Even exit code 0 says nothing about a task whose inputs have vanished under it.
        if exit.ending.fault().is_none()
            && exit.ending != Ending::Cancelled
            && self.captures[0].is_deleted()
        {
            exit.ending = Ending::SiteFault(SlotDir::DELETED.into());
        }
        if let Ending::OverLimit(Limit::Disk(_) | Limit::FreeSpace(_)) = exit.ending {
            // What has filled this disk is not to fill another.
            self.directories.iter_mut().for_each(|directory| _ = directory.empty());
        }
        let taken = small_outputs::take(&slot.work(), &self.data, &outputs.files, &exit);
        let leaves_outputs = outputs.has_files() && taken.is_none();
        let reusable = exit.ending.fault().is_none()
            && checkpoint.is_none()
            && self.meter.is_reusable(leaves_outputs || exit.has_log_files())
            && (!policy.confinement.has_namespaces() || ipc::is_empty())
            && (policy.mounts_data() || policy.shares.are_linked_in(&slot.work()))
            && self.tidy(&exit, leaves_outputs).is_ok();
        Done { exit, extras: Extras { taken: taken.unwrap_or_default(), checkpoint }, reusable }
    }

    /// Removes all that the task has left but its results.
    fn tidy(&mut self, exit: &Exit, leaves_outputs: bool) -> io::Result<()> {
        let work = self.sandbox.slot.work();
        for directory in &mut self.directories {
            if leaves_outputs && directory.path.starts_with(&work) {
                directory.check()?;
            } else {
                directory.empty()?;
            }
        }
        let mut logs = self.captures.iter_mut().zip([&exit.stdout, &exit.stderr]);
        logs.try_for_each(|(capture, log)| capture.clear(log))
    }
}
