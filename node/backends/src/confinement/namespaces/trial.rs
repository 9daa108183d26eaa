//! Whether the tasks' user may have namespaces on this machine.
//!
//! Too many settings, security modules and outer containers have a say to tell but by trying.

use std::ffi::OsString;
use std::io;
use std::os::fd::AsFd;
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use nix::sys::wait::waitpid;

use super::{AT_FORK, map_ids, mounts};
use crate::account::Account;
use crate::confinement::network;
use crate::sys;

/// The first argument with which the binary makes the trial. The second is the tasks' user.
pub(crate) const PART: &str = "--smartgrid-try-namespaces";

/// The lines that it prints as it goes.
const STAGES: [&str; 2] = ["namespaces", "gateway"];

pub(in crate::confinement) struct Found {
    pub has_gateway: bool,
}

static OUTCOME: OnceLock<Result<Found, String>> = OnceLock::new();

/// Tries once in the life of this process.
pub(in crate::confinement) fn outcome(user: &str) -> &'static Result<Found, String> {
    OUTCOME.get_or_init(|| {
        let trial = Command::new("/proc/self/exe").args([PART, user]).stdin(Stdio::null()).output();
        let trial = trial.map_err(|error| error.to_string())?;
        let passed = String::from_utf8_lossy(&trial.stdout);
        match STAGES.map(|stage| passed.lines().any(|line| line == stage)) {
            [true, has_gateway] => Ok(Found { has_gateway }),
            [false, _] => Err(String::from_utf8_lossy(&trial.stderr).trim().into()),
        }
    })
}

/// Why the trial has failed.
pub(in crate::confinement) fn failure() -> Option<&'static str> {
    OUTCOME.get()?.as_ref().err().map(String::as_str)
}

pub(crate) fn play(words: Vec<OsString>) -> io::Result<i32> {
    let account =
        Account::for_tasks(&words.first().ok_or(io::ErrorKind::InvalidInput)?.to_string_lossy())?;
    account.assume()?;
    sys::hear_of_children()?;
    let child =
        sys::fork_into(AT_FORK, &[], || _ = stages(&account).inspect_err(|it| eprintln!("{it}")))?;
    waitpid(child, None)?;
    Ok(0)
}

fn stages(account: &Account) -> io::Result<()> {
    map_ids(account)?;
    mounts::Root::switch()?;
    for kind in ["proc", "devpts"] {
        mounts::make_read_only(mounts::new_file_system(kind, &[])?.as_fd(), 0)?;
    }
    network::enter()?;
    println!("{}", STAGES[0]);
    network::link_to_gateway()?;
    println!("{}", STAGES[1]);
    Ok(())
}
