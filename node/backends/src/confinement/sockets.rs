//! The broker, which keeps tasks from the host's Unix sockets and lets them have their own.
//!
//! Landlock does not govern connecting to a socket's path, and behind such paths are servers
//! that run anything for their user. A filter cannot read an address. So the kernel hands each
//! `connect` to a thread of the helper, which makes the call itself with its own copy of the
//! address: the task could change the original after it was checked.

use std::ffi::OsStr;
use std::io::{self, IoSliceMut};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::{fs, thread};

use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketAddrUnix};
use rustix::process::{self, Pid, PidfdFlags, PidfdGetfdFlags};
use seccompiler::BpfProgram;

use super::{ABI_SCOPES, Policy, syscalls};
use crate::scratch::SlotDir;

pub(super) fn can_broker() -> bool {
    let yama = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    // A filter stays with its thread for good.
    let listens = || {
        rustix::thread::set_no_new_privs(true)?;
        let listener = Listener::install(&syscalls::allow_all())?;
        let me = process::pidfd_open(process::getpid(), PidfdFlags::empty())?;
        process::pidfd_getfd(me, listener.0.as_raw_fd(), PidfdGetfdFlags::empty())
    };
    !matches!(yama.trim(), "2" | "3")
        && thread::Builder::new().spawn(listens).is_ok_and(|it| matches!(it.join(), Ok(Ok(_))))
}

/// Filters the calling thread, and starts the broker beside it, outside the filter.
pub(super) fn filter_and_broker(policy: &Policy, slot: &SlotDir) -> io::Result<()> {
    let granted = policy.writable.iter().filter_map(|path| fs::canonicalize(path).ok());
    let rules = Rules {
        own: slot.path().into(),
        granted: granted.collect(),
        hidden: policy.hidden.iter().map(PathBuf::from).collect(),
        allows_abstract: policy.confinement.landlock_abi >= ABI_SCOPES,
    };
    let (sender, receiver) = mpsc::channel();
    thread::Builder::new().spawn(move || receiver.recv().map(|it| serve(it, rules)))?;
    _ = sender.send(Listener::install(&syscalls::filter(policy)?)?);
    Ok(())
}

struct Rules {
    own: PathBuf,
    granted: Vec<PathBuf>,
    hidden: Vec<PathBuf>,
    /// Only where Landlock keeps them within the sandbox.
    allows_abstract: bool,
}

impl Rules {
    fn allow(&self, socket: &Path) -> bool {
        let under = |roots: &[PathBuf]| roots.iter().any(|root| socket.starts_with(root));
        socket.starts_with(&self.own) || (under(&self.granted) && !under(&self.hidden))
    }
}

fn serve(listener: Listener, rules: Rules) {
    let shared = Arc::new((listener, rules));
    loop {
        let call = match shared.0.next() {
            Ok(call) => call,
            // The caller was interrupted or killed.
            Err(Errno::NOENT | Errno::INTR) => continue,
            Err(_) => return,
        };
        // Connecting may take minutes.
        let copy = Arc::clone(&shared);
        let answer = move || copy.0.answer(call.id, connect_for(&call, &copy.0, &copy.1));
        if thread::Builder::new().spawn(answer).is_err() {
            shared.0.answer(call.id, Err(Errno::NOMEM));
        }
    }
}

fn connect_for(
    call: &libc::seccomp_notif,
    listener: &Listener,
    rules: &Rules,
) -> Result<(), Errno> {
    let [fd, pointer, length, ..] = call.data.args;
    let caller = process::pidfd_open(process_of(call.pid)?, PidfdFlags::empty())?;
    let socket = process::pidfd_getfd(caller, fd as i32, PidfdGetfdFlags::empty())?;

    let mut storage = [0; size_of::<libc::sockaddr_storage>()];
    let address = storage.get_mut(..length as u32 as usize).ok_or(Errno::INVAL)?;
    let remote = [RemoteIoVec { base: pointer as usize, len: address.len() }];
    let thread = nix::unistd::Pid::from_raw(call.pid as i32);
    process_vm_readv(thread, &mut [IoSliceMut::new(address)], &remote).map_err(|_| Errno::FAULT)?;
    // Until now, the caller's id might have passed to another process.
    listener.still_waits(call.id)?;

    if net::sockopt::socket_domain(&socket)? != AddressFamily::UNIX {
        return connect(&socket, address);
    }
    let name = address.get(size_of::<libc::sa_family_t>()..).ok_or(Errno::INVAL)?;
    match name.split(|byte| *byte == 0).next().unwrap_or_default() {
        [] if rules.allows_abstract => connect(&socket, address),
        [] => Err(Errno::PERM),
        path => {
            let path = Path::new(&format!("/proc/{thread}/cwd")).join(OsStr::from_bytes(path));
            let target = rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
            let pinned = format!("/proc/self/fd/{}", target.as_raw_fd());
            if !fs::read_link(&pinned).is_ok_and(|path| rules.allow(&path)) {
                return Err(Errno::ACCESS);
            }
            net::connect(&socket, &SocketAddrUnix::new(pinned)?)
        }
    }
}

fn process_of(thread: u32) -> Result<Pid, Errno> {
    let status = fs::read(format!("/proc/{thread}/status")).map_err(|_| Errno::SRCH)?;
    let id = |line: &str| Pid::from_raw(line.strip_prefix("Tgid:")?.trim().parse().ok()?);
    String::from_utf8_lossy(&status).lines().find_map(id).ok_or(Errno::SRCH)
}

fn checked(result: libc::c_long) -> Result<libc::c_long, Errno> {
    if result < 0 {
        Err(Errno::from_raw_os_error(nix::errno::Errno::last_raw()))
    } else {
        Ok(result)
    }
}

#[allow(unsafe_code)]
fn connect(socket: &OwnedFd, address: &[u8]) -> Result<(), Errno> {
    let length = address.len() as libc::socklen_t;
    // SAFETY: the kernel copies `length` bytes from the slice, and needs no alignment.
    checked(unsafe { libc::connect(socket.as_raw_fd(), address.as_ptr().cast(), length) }.into())
        .map(drop)
}

/// Where the calls arrive that a filter hands over.
struct Listener(OwnedFd);

#[allow(unsafe_code)]
impl Listener {
    fn install(program: &BpfProgram) -> Result<Self, Errno> {
        let filter = program.as_ptr().cast_mut().cast();
        let program = libc::sock_fprog { len: program.len() as u16, filter };
        let mode = libc::SECCOMP_SET_MODE_FILTER;
        // Before Linux 5.16 a filter would also turn off speculation, and slow every task.
        let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
        // SAFETY: the kernel only reads the program, whose instructions have its own layout.
        let fd = checked(unsafe { libc::syscall(libc::SYS_seccomp, mode, flags, &program) })?;
        // SAFETY: the descriptor is new, and nothing else owns it.
        Ok(Self(unsafe { OwnedFd::from_raw_fd(fd as i32) }))
    }

    fn next(&self) -> Result<libc::seccomp_notif, Errno> {
        // SAFETY: the structure is plain numbers, and is the one that this request fills.
        unsafe {
            let mut call: libc::seccomp_notif = std::mem::zeroed();
            let request = libc::SECCOMP_IOCTL_NOTIF_RECV;
            checked(libc::ioctl(self.0.as_raw_fd(), request, &mut call).into()).map(|_| call)
        }
    }

    fn still_waits(&self, id: u64) -> Result<(), Errno> {
        let request = libc::SECCOMP_IOCTL_NOTIF_ID_VALID;
        // SAFETY: this request reads one `u64`.
        checked(unsafe { libc::ioctl(self.0.as_raw_fd(), request, &id) }.into()).map(drop)
    }

    fn answer(&self, id: u64, result: Result<(), Errno>) {
        let error = result.err().map_or(0, |error| -error.raw_os_error());
        let answer = libc::seccomp_notif_resp { id, val: 0, error, flags: 0 };
        // SAFETY: this request reads that structure. It fails only if the caller has gone.
        unsafe { libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &answer) };
    }
}
