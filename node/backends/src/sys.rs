//! The few things that no crate offers safely.

use std::fs;
use std::io;
use std::os::fd::RawFd;
use std::os::unix::process::CommandExt;
use std::panic::{self, AssertUnwindSafe};
use std::process::{Child, Command};
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::signal::{self, SigHandler, SigSet, Signal};
use nix::sys::wait::WaitPidFlag;
use nix::unistd::Pid;
use rustix::thread::UnshareFlags;

/// Runs `child` in a copy of this process that has no descriptors but `kept` and the standard
/// three. The caller must be the only thread, as the runner is.
pub(crate) fn fork(kept: &[RawFd], child: impl FnOnce()) -> io::Result<Pid> {
    fork_into(UnshareFlags::empty(), kept, child)
}

/// As [`fork`], and the child is the first process of these new namespaces.
#[allow(unsafe_code)]
pub(crate) fn fork_into(
    namespaces: UnshareFlags,
    kept: &[RawFd],
    child: impl FnOnce(),
) -> io::Result<Pid> {
    let flags = libc::c_long::from(namespaces.bits()) | libc::c_long::from(libc::SIGCHLD);
    // SAFETY: with one thread, the child inherits no lock that another holds. With no stack given,
    // `clone` returns twice as `fork` does, which has no way to ask for namespaces.
    let forked = unsafe {
        match namespaces.is_empty() {
            true => libc::fork().into(),
            false => libc::syscall(libc::SYS_clone, flags, 0usize, 0usize, 0usize, 0usize),
        }
    };
    if Errno::result(forked)? > 0 {
        return Ok(Pid::from_raw(forked as i32));
    }
    let done =
        panic::catch_unwind(AssertUnwindSafe(|| close_all_but(kept).map(|()| child()).is_ok()));
    // SAFETY: `_exit` has no preconditions. Leaving this way keeps the owners of the closed
    // descriptors, further up the stack, from ever being used or dropped.
    unsafe { libc::_exit(i32::from(!done.unwrap_or(false))) }
}

/// Closes inherited descriptors. Only for the start of a process, before anything uses them.
#[allow(unsafe_code)]
pub(crate) fn close_all_but(kept: &[RawFd]) -> io::Result<()> {
    let open: Vec<RawFd> = fs::read_dir("/proc/self/fd")?
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
        .collect();
    for fd in open.into_iter().filter(|fd| *fd > 2 && !kept.contains(fd)) {
        // SAFETY: at the start of a process, nothing that will run owns this descriptor.
        unsafe { libc::close(fd) };
    }
    Ok(())
}

/// Undoes an inherited `SIG_IGN`, under which the kernel would discard exit statuses.
#[allow(unsafe_code)]
pub(crate) fn hear_of_children() -> io::Result<()> {
    // SAFETY: the default disposition runs no code of ours.
    unsafe { signal::signal(Signal::SIGCHLD, SigHandler::SigDfl) }?;
    Ok(())
}

/// Unlike `sigfillset`, includes the C library's own signals, which `posix_spawn` would
/// otherwise leave ignored.
#[allow(unsafe_code)]
pub(crate) fn every_signal() -> SigSet {
    const ONES: [u8; size_of::<libc::sigset_t>()] = [u8::MAX; size_of::<libc::sigset_t>()];
    // SAFETY: a `sigset_t` is a plain array of bits.
    unsafe { SigSet::from_sigset_t_unchecked(std::mem::transmute::<[u8; _], libc::sigset_t>(ONES)) }
}

/// Starts a command with none of the signals blocked that the caller has.
#[allow(unsafe_code)]
pub(crate) fn spawn_unblocked(command: &mut Command) -> io::Result<Child> {
    // SAFETY: setting the mask neither allocates nor locks, so it is safe after a fork.
    unsafe { command.pre_exec(|| Ok(SigSet::empty().thread_set_mask()?)) }.spawn()
}

/// Whether two processes are known to have the very same address space.
#[allow(unsafe_code)]
pub(crate) fn share_memory(one: Pid, other: Pid) -> bool {
    const KCMP_VM: libc::c_int = 1;
    // SAFETY: this comparison reads no memory of ours and only returns a number.
    unsafe { libc::syscall(libc::SYS_kcmp, one.as_raw(), other.as_raw(), KCMP_VM, 0, 0) == 0 }
}

/// A child that has ended or stopped, with what it and the children it waited for have used.
#[derive(Debug)]
pub(crate) struct Reaped {
    pub pid: Pid,
    pub status: std::process::ExitStatus,
    pub cpu: Duration,
    pub peak_memory: u64,
}

#[derive(Debug)]
pub(crate) enum Wait {
    Reaped(Reaped),
    AllRunning,
    NoChildren,
}

/// Waits for any child.
#[allow(unsafe_code)]
pub(crate) fn wait(flags: WaitPidFlag) -> Wait {
    let mut status = 0;
    // SAFETY: a `rusage` is plain numbers, and both pointers are to live locals.
    let (pid, usage) = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        (libc::wait4(-1, &mut status, flags.bits() | libc::__WALL, &mut usage), usage)
    };
    let time = |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
    match pid {
        0 => Wait::AllRunning,
        // Its callers block every signal, so nothing interrupts the call.
        ..0 => Wait::NoChildren,
        _ => Wait::Reaped(Reaped {
            pid: Pid::from_raw(pid),
            status: std::os::unix::process::ExitStatusExt::from_raw(status),
            cpu: time(usage.ru_utime) + time(usage.ru_stime),
            peak_memory: usage.ru_maxrss as u64 * 1024,
        }),
    }
}
