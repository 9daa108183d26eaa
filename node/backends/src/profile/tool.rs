//! Asking something of a runtime or a launcher, and waiting for the answer.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::process::CommandExt;
use std::process::{self, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use rustix::fs::{MemfdFlags, memfd_create};
use serde::{Deserialize, Serialize};

use super::ProfileFault;
use super::host::{self, Variables};
use crate::account::{self, Account};
use crate::{processes, sys};

/// The first argument with which the binary makes a trial.
pub(super) const TRIAL: &str = "--smartgrid-trial";

/// No question takes this long, unless an engine hangs.
const PATIENCE: Duration = Duration::from_secs(20);

/// One of the operator's programs.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Tool {
    /// A full path.
    pub program: String,
    /// What goes before all other arguments.
    pub options: Vec<String>,
    /// All of its environment.
    pub environment: Variables,
}

impl Tool {
    pub(super) fn find(words: &[String], environment: Variables) -> Result<Self, ProfileFault> {
        let program = host::find(words.first().map_or("", String::as_str), &environment)?;
        Ok(Self { program, options: words.iter().skip(1).cloned().collect(), environment })
    }

    /// What it prints when it is given these arguments.
    pub(super) fn ask(&self, arguments: &[&str]) -> Result<String, ProfileFault> {
        self.answer(process::Command::new(&self.program), arguments, &|waited| waited < PATIENCE)
    }

    /// Starts it with these arguments, and with pipes for its standard input and output.
    pub(super) fn start(&self, arguments: &[&str]) -> io::Result<process::Child> {
        let mut command = process::Command::new(&self.program);
        command.args(&self.options).args(arguments).env_clear().envs(&self.environment);
        command.current_dir("/").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        sys::spawn_unblocked(&mut command)
    }

    /// As [`Self::ask`], for a process other than the runner's: it runs as the tasks' user, and
    /// leaves no process behind.
    pub(super) fn try_as(&self, user: &str, arguments: &[&str]) -> Result<String, ProfileFault> {
        self.run_as(user, arguments, &|waited| waited < PATIENCE)
    }

    /// Likewise, for as long as `goes_on` says.
    pub(super) fn run_as(
        &self,
        user: &str,
        arguments: &[&str],
        goes_on: &dyn Fn(Duration) -> bool,
    ) -> Result<String, ProfileFault> {
        let mut trial = process::Command::new("/proc/self/exe");
        trial.args([TRIAL, user, &self.program]).process_group(0);
        self.answer(trial, arguments, goes_on)
    }

    fn answer(
        &self,
        mut command: process::Command,
        arguments: &[&str],
        goes_on: &dyn Fn(Duration) -> bool,
    ) -> Result<String, ProfileFault> {
        // Not pipes, which a process that it leaves behind would hold open.
        let file =
            || io::Result::Ok(File::from(memfd_create("smartgrid-answer", MemfdFlags::CLOEXEC)?));
        let (stdout, stderr) = (file()?, file()?);
        command.args(&self.options).args(arguments).env_clear().envs(&self.environment);
        command.current_dir("/").stdin(Stdio::null());
        command.stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
        let mut child = sys::spawn_unblocked(&mut command)?;

        let failed = |says| ProfileFault::Failed { program: self.program.clone(), says };
        let start = Instant::now();
        while goes_on(start.elapsed()) {
            match child.try_wait()? {
                Some(status) if status.success() => return Ok(text(stdout)?),
                Some(status) => {
                    let says = last_words(&text(stderr)?);
                    return Err(failed(says.unwrap_or_else(|| status.to_string())));
                }
                None => std::thread::sleep(Duration::from_millis(2)),
            }
        }
        // A trial leads a group of its own.
        _ = killpg(Pid::from_raw(child.id() as i32), Signal::SIGKILL);
        child.kill()?;
        child.wait()?;
        Err(failed(format!("it gives no answer within {} s", start.elapsed().as_secs())))
    }
}

fn text(mut file: File) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).trim().into())
}

/// The line in which a program has said why it failed.
pub(super) fn last_words(stderr: &str) -> Option<String> {
    // Docker ends with a pointer to its help.
    let line = stderr.lines().map(str::trim).rfind(|it| !it.is_empty() && !it.contains("--help'"));
    line.map(|line| line.chars().take(400).collect())
}

/// Takes a user and a command, and returns the command's exit code.
pub(super) fn play_trial(words: Vec<OsString>) -> io::Result<i32> {
    let [user, program, arguments @ ..] = &words[..] else {
        return Err(io::ErrorKind::InvalidInput.into());
    };
    if account::is_root() {
        Account::for_tasks(&user.to_string_lossy())?.assume()?;
    }
    nix::sys::prctl::set_child_subreaper(true)?;
    let status = process::Command::new(program).args(arguments).status()?;
    processes::kill_descendants(drop);
    Ok(status.code().unwrap_or(1))
}
