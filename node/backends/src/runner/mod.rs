//! The runner: the process that holds a node's attempts while daemons come and go.
//!
//! It has one thread, which lets it fork its helpers. That is faster than executing the binary
//! again, shares their memory, and works when the binary is gone or out of the user's reach.

mod attempts;
mod lanes;
mod listener;
mod lock;
mod memory;
mod pool;
mod priority;
mod results;
mod root;
mod serve;
mod spare_links;

use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;

use nix::sys::signal::SigSet;
use rustix::fs::Mode;
use smartgrid_datastore::NodeDir;

use self::listener::Listener;
use self::lock::Lock;
pub(crate) use self::lock::{Record, runner_pid};
pub use self::lock::{has_runner, stop_runner};
use self::root::Root;
use self::serve::Runner;
pub(crate) use self::spare_links::SpareLinks;
use crate::account::Account;
use crate::limits::Branch;
use crate::link::Link;
use crate::protocol::Setup;
use crate::sys;

/// The name under which the binary is the runner.
pub(crate) const NAME: &str = "smartgrid-runner";

/// If this process was started as the runner or as one of its aids, plays that part and never returns.
///
/// Call it first in `main`, while there is one thread and no open file.
pub fn play_part_if_asked() {
    if std::env::args_os().next().is_some_and(|name| name == NAME) {
        std::process::exit(i32::from(play().is_err()));
    }
    crate::profile::play_part_if_asked();
}

/// Standard input is the connection to the daemon that started it.
fn play() -> io::Result<()> {
    nix::unistd::setsid()?;
    SigSet::all().thread_block()?;
    sys::hear_of_children()?;
    sys::close_all_but(&[])?;
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    rustix::stdio::dup2_stdin(std::fs::File::open("/dev/null")?)?;

    let mut daemon = Link::new(socket);
    let runner = start(&daemon.receive()?);
    daemon.send(&runner.as_ref().map(drop).map_err(io::Error::to_string));
    runner?.serve(daemon)
}

fn start(setup: &Setup) -> io::Result<Runner> {
    let dir = NodeDir::new(setup.dir.as_ref())?;
    let account = Account::for_tasks(&setup.user)?;
    nix::sys::prctl::set_name(c"sg-runner")?;
    rustix::process::umask(Mode::WGRP | Mode::WOTH);
    std::env::set_current_dir("/")?;

    let lock = Lock::take(&dir)?;
    if let Ok(previous) = Record::read(&dir) {
        root::clear_after(previous.scratch.as_ref());
    }
    let root = Root::claim(Path::new(&setup.scratch), &account)?;
    let record = Record { key: random()?, scratch: root.path().into() };
    lock.write(&record)?;
    let listener = Listener::open(&dir, record.key)?;

    let branch = if setup.cgroups { Branch::make(lock.file(), &account) } else { Ok(None) };
    nix::sys::prctl::set_child_subreaper(true)?;

    let lowered = account.assume().map_err(|error| {
        io::Error::other(format!("cannot become the user {:?}: {error}", setup.user))
    });
    if let Err(error) = lowered.and_then(|()| root.check_reach()) {
        root.remove();
        return Err(error);
    }
    // Keeps tasks, which share its user, out of its memory and descriptors, and its helpers'.
    nix::sys::prctl::set_dumpable(false)?;
    Runner::new(lock, listener, root, branch, setup.user.clone())
}

fn random() -> io::Result<u128> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| io::Error::other(error.to_string()))?;
    Ok(u128::from_le_bytes(bytes))
}
