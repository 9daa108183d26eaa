//! The kernel's interface for the system calls that a filter hands over.

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};

use rustix::io::Errno;
use seccompiler::BpfProgram;

pub(super) struct Listener(OwnedFd);

pub(super) fn checked(result: impl Into<libc::c_long>) -> Result<libc::c_long, Errno> {
    match result.into() {
        ..0 => Err(Errno::from_raw_os_error(nix::errno::Errno::last_raw())),
        result => Ok(result),
    }
}

#[allow(unsafe_code)]
impl Listener {
    /// Filters the calling thread.
    pub(super) fn install(program: &BpfProgram) -> Result<Self, Errno> {
        let filter = program.as_ptr().cast_mut().cast();
        let program = libc::sock_fprog { len: program.len() as u16, filter };
        let install = |more: libc::c_ulong| {
            // Before Linux 5.16 a filter would also turn off speculation, and slow every task.
            let flags =
                libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
            let mode = libc::SECCOMP_SET_MODE_FILTER;
            // SAFETY: the kernel only reads the program, whose instructions have its own layout.
            checked(unsafe { libc::syscall(libc::SYS_seccomp, mode, flags | more, &program) })
        };
        // Without this flag, from Linux 5.19, a signal restarts a call that the proxy has made.
        let fd = install(libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV).or_else(|_| install(0))?;
        // SAFETY: the descriptor is new, and nothing else owns it.
        Ok(Self(unsafe { OwnedFd::from_raw_fd(fd as i32) }))
    }

    pub(super) fn next(&self) -> Result<libc::seccomp_notif, Errno> {
        // SAFETY: the structure is plain numbers, and is the one that this request fills.
        unsafe {
            let mut call: libc::seccomp_notif = std::mem::zeroed();
            let request = libc::SECCOMP_IOCTL_NOTIF_RECV;
            checked(libc::ioctl(self.as_raw_fd(), request, &mut call)).map(|_| call)
        }
    }

    pub(super) fn still_waits(&self, id: u64) -> Result<(), Errno> {
        let request = libc::SECCOMP_IOCTL_NOTIF_ID_VALID;
        // SAFETY: this request reads one `u64`.
        checked(unsafe { libc::ioctl(self.as_raw_fd(), request, &id) }).map(drop)
    }

    /// Gives the caller a copy of a descriptor, and returns the number that it has there.
    pub(super) fn add_descriptor(
        &self,
        id: u64,
        file: &OwnedFd,
        closes_on_exec: bool,
    ) -> Result<libc::c_long, Errno> {
        let newfd_flags = if closes_on_exec { libc::O_CLOEXEC as u32 } else { 0 };
        let srcfd = file.as_raw_fd() as u32;
        let order = libc::seccomp_notif_addfd { id, flags: 0, srcfd, newfd: 0, newfd_flags };
        // SAFETY: this request reads that structure.
        checked(unsafe { libc::ioctl(self.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ADDFD, &order) })
    }

    pub(super) fn respond(&self, id: u64, result: Result<libc::c_long, Errno>, flags: u32) {
        let error = result.err().map_or(0, |error| -error.raw_os_error());
        let response = libc::seccomp_notif_resp { id, val: result.unwrap_or(0), error, flags };
        // SAFETY: this request reads that structure. It fails only if the caller has gone.
        unsafe { libc::ioctl(self.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &response) };
    }
}

impl AsRawFd for Listener {
    fn as_raw_fd(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}
