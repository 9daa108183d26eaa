//! Running a batch system's commands, as the tasks' user and in the node's environment.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::{Output, Stdio};
use std::time::Duration;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use smartgrid_dialects::{Invocation, Reply, Shell};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tokio::runtime::Handle;

use super::BatchSettings;
use super::dialects::Dialects;
use crate::Error;
use crate::account::{self, Account};

/// Variables that begin so would send a job where no query looks, filter or reshape what a query
/// prints, or take the node's keys to S3 along into a batch job.
const WITHHELD: [&str; 10] = [
    "AWS_ACCESS_KEY",
    "AWS_SECRET",
    "AWS_SESSION",
    "PBS_DPREFIX",
    "SACCT_",
    "SBATCH_",
    "SCANCEL_",
    "SINFO_",
    "SLURM_CLUSTERS",
    "SQUEUE_",
];

pub(super) struct UserShell {
    runtime: Handle,
    pub account: Account,
    user: String,
    /// Stands for the user's home if the node is root's.
    directory: PathBuf,
    timeout: Duration,
}

impl Shell for UserShell {
    fn run(&mut self, invocation: Invocation) -> Reply {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        match self.runtime.block_on(self.output(&invocation)) {
            Ok(it) => {
                Reply { code: it.status.code(), stdout: text(&it.stdout), stderr: text(&it.stderr) }
            }
            Err(error) => Reply { stderr: error.to_string(), ..Reply::default() },
        }
    }
}

impl UserShell {
    /// The site's dialects, and the shell that runs their commands. `user` is that of its tasks.
    pub(super) fn with_dialects(
        user: &str,
        batch: &BatchSettings,
        runtime: Handle,
    ) -> Result<(Dialects, Self), Error> {
        if let Some(program) = batch.missing_program() {
            return Err(Error::Batch(format!("{program} is not in the node's PATH")));
        }
        let account = Account::for_tasks(user).map_err(|it| Error::Batch(it.to_string()))?;
        let user = account.name();
        let dialects = Dialects::new(batch, &user)?;
        let (directory, timeout) = (batch.shared.join(batch.spool_name()), batch.timeout);
        Ok((dialects, Self { runtime, account, user, directory, timeout }))
    }

    async fn output(&self, invocation: &Invocation) -> io::Result<Output> {
        let mut command = Command::new(invocation.program);
        command.args(&invocation.arguments).current_dir("/").env("LC_ALL", "C").process_group(0);
        for (name, _) in std::env::vars_os() {
            if WITHHELD.iter().any(|start| name.as_bytes().starts_with(start.as_bytes())) {
                command.env_remove(name);
            }
        }
        if account::is_root() {
            command.uid(self.account.uid).gid(self.account.gid);
            command.env("USER", &self.user).env("LOGNAME", &self.user).env("HOME", &self.directory);
        }
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let (group, stdin) = (child.id().map(|id| Pid::from_raw(id as i32)), child.stdin.take());
        let feed = async move {
            // One that fails before it reads says why by itself.
            stdin?.write_all(invocation.stdin.as_bytes()).await.ok()
        };
        let run = async { tokio::join!(feed, child.wait_with_output()).1 };
        tokio::time::timeout(self.timeout, run).await.unwrap_or_else(|_| {
            // A site's commands are often wrappers, whose children must go too.
            group.into_iter().for_each(|group| _ = killpg(group, Signal::SIGKILL));
            Err(io::Error::other(format!("no answer within {:?}", self.timeout)))
        })
    }
}
