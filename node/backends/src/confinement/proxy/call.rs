//! One system call that waits for the proxy: reading its arguments, and answering it.

use std::ffi::OsString;
use std::fs;
use std::io::IoSliceMut;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::process::{self, Pid, PidfdFlags, PidfdGetfdFlags};

use super::listener::Listener;

/// The paths that mean another file to each process, and what they are in its directory in `/proc`.
const SELF: [(&str, &str); 6] = [
    ("/proc/self", ""),
    ("/proc/thread-self", ""),
    ("/dev/fd", "fd"),
    ("/dev/stdin", "fd/0"),
    ("/dev/stdout", "fd/1"),
    ("/dev/stderr", "fd/2"),
];

#[derive(Clone)]
pub(super) struct Call {
    notification: libc::seccomp_notif,
    listener: Arc<Listener>,
}

pub(super) enum Answer {
    /// The call returns 0.
    Done,
    /// It returns this descriptor.
    Opened { file: OwnedFd, closes_on_exec: bool },
    /// The kernel is to make it after all. Only for a call that is safe with any arguments.
    Unchanged,
    /// Another thread will answer.
    Later,
}

/// A copy of another process's descriptor.
pub(super) fn descriptor_of(process: i32, fd: i32) -> Result<OwnedFd, Errno> {
    let process =
        process::pidfd_open(Pid::from_raw(process).ok_or(Errno::SRCH)?, PidfdFlags::empty())?;
    process::pidfd_getfd(process, fd, PidfdGetfdFlags::empty())
}

impl Call {
    pub(super) fn next(listener: &Arc<Listener>) -> Result<Self, Errno> {
        Ok(Self { notification: listener.next()?, listener: Arc::clone(listener) })
    }

    pub(super) fn number(&self) -> libc::c_long {
        self.notification.data.nr.into()
    }

    pub(super) fn arguments(&self) -> [u64; 6] {
        self.notification.data.args
    }

    /// Fails once the caller has gone. Its id may then have passed to another process, so this
    /// follows whatever is read by that id.
    pub(super) fn still_waits(&self) -> Result<(), Errno> {
        self.listener.still_waits(self.notification.id)
    }

    pub(super) fn answer(&self, answer: Result<Answer, Errno>) {
        let id = self.notification.id;
        let (result, flags) = match answer {
            Ok(Answer::Later) => return,
            Ok(Answer::Done) => (Ok(0), 0),
            Ok(Answer::Opened { file, closes_on_exec }) => {
                (self.listener.add_descriptor(id, &file, closes_on_exec), 0)
            }
            Ok(Answer::Unchanged) => (Ok(0), libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            Err(error) => (Err(error), 0),
        };
        self.listener.respond(id, result, flags);
    }

    /// These fields of the calling thread's `status`.
    fn status<const N: usize>(&self, names: [&str; N]) -> [String; N] {
        let status =
            fs::read(format!("/proc/{}/status", self.notification.pid)).unwrap_or_default();
        let status = String::from_utf8_lossy(&status);
        let field = |name| status.lines().find_map(|it| it.strip_prefix(name)?.strip_prefix(":\t"));
        names.map(|name| field(name).unwrap_or_default().into())
    }

    /// Whether a signal waits for the caller to return. One for the whole process falls to its
    /// first thread, unless that blocks it.
    pub(super) fn has_signal(&self) -> bool {
        let [process, masks @ ..] = self.status(["Tgid", "SigPnd", "ShdPnd", "SigBlk"]);
        let [own, shared, blocked] = masks.map(|it| u64::from_str_radix(&it, 16).unwrap_or(0));
        let is_first = process == self.notification.pid.to_string();
        (own | if is_first { shared } else { 0 }) & !blocked != 0
    }

    pub(super) fn descriptor(&self, fd: u64) -> Result<OwnedFd, Errno> {
        let [process] = self.status(["Tgid"]);
        let file = descriptor_of(process.parse().map_err(|_| Errno::SRCH)?, fd as i32)?;
        self.still_waits().map(|()| file)
    }

    pub(super) fn bytes(&self, pointer: u64, length: usize) -> Result<Vec<u8>, Errno> {
        let mut bytes = vec![0; length];
        let remote = [RemoteIoVec { base: pointer as usize, len: length }];
        let thread = nix::unistd::Pid::from_raw(self.notification.pid as i32);
        match process_vm_readv(thread, &mut [IoSliceMut::new(&mut bytes)], &remote) {
            Ok(read) if read == length => self.still_waits().map(|()| bytes),
            _ => Err(Errno::FAULT),
        }
    }

    pub(super) fn string(&self, pointer: u64) -> Result<OsString, Errno> {
        /// No page is smaller, so none of these reads goes on into one that is not mapped.
        const STEP: u64 = 4096;
        let mut string = Vec::new();
        while string.len() < libc::PATH_MAX as usize {
            let next = pointer.wrapping_add(string.len() as u64);
            string.extend(self.bytes(next, (STEP - next % STEP) as usize)?);
            if let Some(end) = string.iter().position(|byte| *byte == 0) {
                string.truncate(end);
                return Ok(OsString::from_vec(string));
            }
        }
        Err(Errno::NAMETOOLONG)
    }

    /// The file that the caller means by a path, which starts from its descriptor `at`.
    pub(super) fn find(&self, at: i32, path: &Path, flags: OFlags) -> Result<OwnedFd, Errno> {
        let own = PathBuf::from(format!("/proc/{}", self.notification.pid));
        let in_own = |(name, there): &(&str, &str)| {
            Some(own.join(there).join(path.strip_prefix(name).ok()?).components().collect())
        };
        let path = match (SELF.iter().find_map(in_own), at) {
            (Some(path), _) => path,
            (_, libc::AT_FDCWD) => own.join("cwd").join(path),
            _ => own.join(format!("fd/{at}")).join(path),
        };
        let file = rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC | flags, Mode::empty())?;
        self.still_waits().map(|()| file)
    }
}
