//! The proxy: a thread of the helper that makes some system calls on its tasks' behalf.
//!
//! A filter cannot read a path or an address, so the kernel hands such calls over. The proxy makes
//! each one itself, with its own copy of the arguments: the task could change the originals after
//! they were checked.

mod attributes;
mod call;
mod connect;
mod listener;
mod open;

use std::ffi::OsString;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::{fs, io, thread};

use rustix::fs::{StatVfsMountFlags, fstatvfs};
use rustix::io::Errno;
use rustix::process::{self, PidfdFlags, PidfdGetfdFlags};
use seccompiler::BpfProgram;

pub(super) use self::attributes::calls as attribute_calls;
use self::call::{Answer, Call};
use self::listener::Listener;
use super::network::Reach;
use super::{Network, Policy, syscalls};
use crate::scratch::SlotDir;

pub(super) fn is_possible() -> bool {
    let yama = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    // A filter stays with its thread for good.
    let works = || {
        rustix::thread::set_no_new_privs(true)?;
        let listener = Listener::install(&syscalls::allow_all())?;
        let me = process::pidfd_open(process::getpid(), PidfdFlags::empty())?;
        let copy = process::pidfd_getfd(me, listener.as_raw_fd(), PidfdGetfdFlags::empty())?;
        // There is no such call. A kernel that cannot add descriptors gives another error.
        Ok::<_, Errno>(listener.add_descriptor(0, &copy, false) == Err(Errno::NOENT))
    };
    !matches!(yama.trim(), "2" | "3")
        && thread::Builder::new().spawn(works).is_ok_and(|it| matches!(it.join(), Ok(Ok(true))))
}

/// A proxy that has started, and has no calls to serve yet.
pub(super) struct Proxy(mpsc::Sender<Listener>);

/// The thread is free of whatever restricts the caller afterwards.
pub(super) fn start(policy: &Policy, slot: &SlotDir, reach: Reach) -> io::Result<Proxy> {
    let own = slot.task_directories().into_iter().map(fs::canonicalize);
    let mut own: Vec<PathBuf> = own.collect::<Result<_, _>>()?;
    own.extend(policy.shares.writable_prefix());
    if policy.confinement.namespaces {
        own.extend(["/dev/pts", "/dev/shm", "/tmp", "/var/tmp"].map(PathBuf::from));
    }
    let is_writable =
        |path: &OsString| policy.writable.iter().any(|it| Path::new(path).starts_with(it));
    let aliases = policy.aliases.iter().filter(|(_, found)| is_writable(found)).map(|(it, _)| it);
    let rules = Rules {
        own,
        writable: policy.writable.iter().chain(aliases).map(PathBuf::from).collect(),
        hidden: policy.hidden.iter().map(PathBuf::from).collect(),
        tmp: slot.tmp(),
        allows_abstract: policy.hides_abstract_sockets(),
        reach: policy.has_filtered_network().then_some(reach),
        stays_on_loopback: policy.network == Network::Loopback,
    };
    let (sender, receiver) = mpsc::channel();
    thread::Builder::new().spawn(move || receiver.recv().map(|it| serve(it, &rules)))?;
    Ok(Proxy(sender))
}

impl Proxy {
    /// Filters the calling thread, and serves what the filter hands over.
    pub(super) fn serve(self, filter: &BpfProgram) -> io::Result<()> {
        self.0.send(Listener::install(filter)?).map_err(|_| io::Error::other("the proxy has died"))
    }
}

struct Rules {
    own: Vec<PathBuf>,
    writable: Vec<PathBuf>,
    hidden: Vec<PathBuf>,
    tmp: PathBuf,
    allows_abstract: bool,
    /// Set if the task is on the host's network, and may not reach all of it.
    reach: Option<Reach>,
    stays_on_loopback: bool,
}

impl Rules {
    /// Whether a file lies where the task may write.
    fn may_write(&self, file: &OwnedFd) -> bool {
        if fstatvfs(file).is_ok_and(|mount| mount.f_flag.contains(StatVfsMountFlags::RDONLY)) {
            return false;
        }
        let Ok(path) = fs::read_link(pinned(file)) else { return false };
        let under = |roots: &[PathBuf]| roots.iter().any(|root| path.starts_with(root));
        // A pipe, a socket and a file in memory have no path, and `/dev/shm` is open to every task.
        let is_loose = path.is_relative()
            || path.to_string_lossy().starts_with("/memfd:")
            || path.parent() == Some(Path::new("/dev/shm"));
        is_loose || under(&self.own) || (under(&self.writable) && !under(&self.hidden))
    }
}

/// A path that leads to this very file, whatever becomes of its name.
fn pinned(file: &OwnedFd) -> String {
    format!("/proc/self/fd/{}", file.as_raw_fd())
}

fn serve(listener: Listener, rules: &Rules) {
    let listener = Arc::new(listener);
    loop {
        let call = match Call::next(&listener) {
            Ok(call) => call,
            // The caller was interrupted or killed.
            Err(Errno::NOENT | Errno::INTR) => continue,
            Err(_) => return,
        };
        let answer = match call.number() {
            libc::SYS_connect => connect::connect(&call, rules),
            libc::SYS_socket => open::socket(&call, rules),
            libc::SYS_openat => open::temporary_file(&call, rules),
            libc::SYS_ioctl => open::terminal(&call),
            _ => attributes::change(&call, rules).map(|()| Answer::Done),
        };
        call.answer(answer);
    }
}
