//! The few things that no crate offers safely.

use std::cell::Cell;
use std::ffi::{CStr, CString};
use std::fs;
use std::io;
use std::os::fd::{BorrowedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::panic::{self, AssertUnwindSafe};
use std::process::{Child, Command};
use std::time::Duration;

use nix::errno::Errno;
use nix::sched::CloneFlags;
use nix::sys::signal::{self, SigHandler, SigSet, Signal};
use nix::sys::wait::WaitPidFlag;
use nix::unistd::Pid;
use rustix::thread::UnshareFlags;

/// Runs `child` in a copy of this process that has no descriptors but `kept` and the standard
/// three. The caller must be the only thread, as the runner is, but for a gateway's.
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
    // SAFETY: the child takes no lock that another thread holds: a gateway shares only the
    // allocator's with it, which `fork` sees to, and a process with a gateway makes no namespaces.
    // With no stack given, `clone` returns twice as `fork` does, which cannot ask for namespaces.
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

/// Gives every signal its default action, the C library's own among them, so that no program
/// inherits one as ignored. The caller keeps them blocked.
#[allow(unsafe_code)]
pub(crate) fn reset_signals() {
    /// The kernel's `sigaction` for `SIG_DFL` with no flags, and the size of its set of signals.
    const DEFAULT: ([u64; 4], usize) = ([0; 4], 8);
    for signal in 1..=64 {
        // SAFETY: the kernel only reads the action, which runs no code of ours.
        unsafe { libc::syscall(libc::SYS_rt_sigaction, signal, &DEFAULT.0, 0usize, DEFAULT.1) };
    }
}

pub(crate) const LOWEST_PRIORITY: i32 = 19;

/// That of the calling thread, and of all that it starts.
pub(crate) fn lower_priority() {
    _ = rustix::process::setpriority_process(None, LOWEST_PRIORITY);
}

/// What a new process leads.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Leads {
    Group,
    Session,
    /// A session whose terminal is its standard input.
    Terminal,
}

/// A program to start with no signal blocked.
pub(crate) struct Spawn<'a> {
    pub program: &'a CStr,
    pub arguments: &'a [CString],
    pub env: &'a [CString],
    /// Its standard input, output and error.
    pub streams: [BorrowedFd<'a>; 3],
    pub leads: Leads,
    pub has_lowest_priority: bool,
}

impl Spawn<'_> {
    /// As `posix_spawn`, which cannot set a priority. Call [`reset_signals`] once before.
    #[allow(unsafe_code)]
    pub(crate) fn start(&self) -> Result<Pid, Errno> {
        let pointers = |words: &[CString]| {
            Vec::from_iter(words.iter().map(|word| word.as_ptr()).chain([std::ptr::null()]))
        };
        let (arguments, env, failure) =
            (pointers(self.arguments), pointers(self.env), Cell::new(None));
        let prepare = || {
            match self.leads {
                Leads::Group => rustix::process::setpgid(None, None)?,
                Leads::Session | Leads::Terminal => drop(rustix::process::setsid()?),
            }
            if self.leads == Leads::Terminal {
                rustix::process::ioctl_tiocsctty(self.streams[0])?;
            }
            rustix::stdio::dup2_stdin(self.streams[0])?;
            rustix::stdio::dup2_stdout(self.streams[1])?;
            rustix::stdio::dup2_stderr(self.streams[2])
        };
        let child = Box::new(|| {
            if let Err(error) = prepare() {
                failure.set(Some(Errno::from_raw(error.raw_os_error())));
                return 127;
            }
            _ = SigSet::empty().thread_set_mask();
            if self.has_lowest_priority {
                lower_priority();
            }
            // SAFETY: both lists end with a null pointer, and their strings outlive the call.
            unsafe { libc::execve(self.program.as_ptr(), arguments.as_ptr(), env.as_ptr()) };
            failure.set(Some(Errno::last()));
            127
        });
        let flags = CloneFlags::CLONE_VM | CloneFlags::CLONE_VFORK;
        // SAFETY: this thread sleeps until the child has left its memory. The child only makes
        // system calls: it allocates and locks nothing, has no signal handler, and needs little stack.
        let pid =
            unsafe { nix::sched::clone(child, &mut [0; 32 << 10], flags, Some(libc::SIGCHLD)) }?;
        failure.get().map_or(Ok(pid), |error| nix::sys::wait::waitpid(pid, None).and(Err(error)))
    }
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
