//! Starting a task's first process.

use std::ffi::{CString, OsStr, OsString};
use std::fs::File;
use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::unistd::Pid;
use smartgrid_proto::Ending;

use super::program;
use crate::confinement::Policy;
use crate::protocol::Command;
use crate::scratch::SlotDir;
use crate::sys::{self, Leads};

const SHELL: &str = "/bin/sh";

/// What all of a helper's tasks start with. They also inherit its working directory.
pub(super) struct Spawner {
    has_lowest_priority: bool,
    /// Unless a job sets them.
    variables: Vec<(&'static str, OsString)>,
    work: PathBuf,
    /// The standard input of those that have none.
    null: File,
    /// That of those whose input has not come yet.
    silent: (PipeReader, PipeWriter),
}

impl Spawner {
    pub(super) fn new(slot: &SlotDir, policy: &Policy) -> io::Result<Self> {
        sys::reset_signals();
        let null = File::open("/dev/null")?;
        let mut variables = Vec::from(slot.variables().map(|(name, path)| (name, path.into())));
        if policy.closes_tmp() {
            // Java takes no notice of `TMPDIR`.
            let options = format!("'-Djava.io.tmpdir={}' -XX:-UsePerfData", slot.tmp().display());
            variables.push(("JAVA_TOOL_OPTIONS", options.into()));
        }
        Ok(Self {
            has_lowest_priority: policy.yields,
            variables,
            work: slot.work(),
            null,
            silent: io::pipe()?,
        })
    }

    /// Starts the command, or says how it has ended instead.
    pub(super) fn spawn(
        &self,
        command: &Command,
        logs: [BorrowedFd<'_>; 2],
    ) -> Result<Pid, Ending> {
        let stdin = command.stdin.as_ref().map(|input| File::open(self.work.join(input)));
        let stdin = stdin.transpose().map_err(|error| {
            Ending::StartFault(format!("cannot open its standard input: {error}"))
        })?;
        let stdin = match &stdin {
            Some(file) => file.as_fd(),
            None if command.open_stdin => self.silent.0.as_fd(),
            None => self.null.as_fd(),
        };
        self.start(command, [stdin, logs[0], logs[1]], Leads::Group)
    }

    /// Likewise, with these standard streams.
    pub(super) fn start(
        &self,
        command: &Command,
        streams: [BorrowedFd<'_>; 3],
        leads: Leads,
    ) -> Result<Pid, Ending> {
        let program = program::find(&command.executable, command.path())?;

        let start = |program: &Path, first: &[&OsStr]| {
            let words = first.iter().copied().chain(command.arguments.iter().map(OsStr::new));
            let arguments = words.map(|word| c_string(&[word])).collect::<Result<Vec<_>, _>>()?;
            let (program, env) = (&c_string(&[program.as_ref()])?, &self.env(command)?);
            let Self { has_lowest_priority, .. } = *self;
            sys::Spawn { program, arguments: &arguments, env, streams, leads, has_lowest_priority }
                .start()
        };
        match when_not_busy(|| start(&program, &[command.executable.as_ref()])) {
            Err(Errno::ENOEXEC) if program::is_text(&program) => {
                start(SHELL.as_ref(), &[SHELL.as_ref(), program.as_ref()])
            }
            started => started,
        }
        .map_err(|error| program::diagnose(&program, error))
    }

    fn env(&self, command: &Command) -> Result<Vec<CString>, Errno> {
        let defaults = self.variables.iter().filter(|(name, _)| !command.env.contains_key(*name));
        defaults
            .map(|(name, value)| (*name, value.as_os_str()))
            .chain(command.env.iter().map(|(name, value)| (name.as_str(), value.as_ref())))
            .map(|(name, value)| c_string(&[name.as_ref(), "=".as_ref(), value]))
            .collect()
    }
}

/// If the daemon spawned anything while it wrote an input, that child holds the file open until
/// its `exec`, and the kernel runs no file that is open for writing.
fn when_not_busy(start: impl Fn() -> Result<Pid, Errno>) -> Result<Pid, Errno> {
    for _ in 0..1000 {
        match start() {
            Err(Errno::ETXTBSY) => std::thread::sleep(std::time::Duration::from_millis(2)),
            started => return started,
        }
    }
    Err(Errno::ETXTBSY)
}

fn c_string(parts: &[&OsStr]) -> Result<CString, Errno> {
    let mut bytes = Vec::with_capacity(parts.iter().map(|part| part.len()).sum::<usize>() + 1);
    parts.iter().for_each(|part| bytes.extend(part.as_bytes()));
    CString::new(bytes).map_err(|_| Errno::EINVAL)
}
