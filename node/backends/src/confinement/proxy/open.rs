//! The descriptors that the proxy opens for a task that lacks the namespaces to open them itself.

use std::ffi::OsString;

use nix::sys::socket::{setsockopt, sockopt::BindToDevice};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, Shutdown, SocketFlags, SocketType};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer};

use super::Rules;
use super::call::{Answer, Call};

/// An IP socket on the host's network: for TCP, whose `connect` is checked, or a mute one for UDP.
pub(super) fn socket(call: &Call, rules: &Rules) -> Result<Answer, Errno> {
    let [family, kind, protocol, ..] = call.arguments().map(|it| it as i32);
    let flags = SocketFlags::from_bits_retain((kind & !0xf) as u32);
    let kind = match (kind & 0xf, protocol) {
        (libc::SOCK_STREAM, 0 | libc::IPPROTO_TCP) => SocketType::STREAM,
        (libc::SOCK_DGRAM, 0 | libc::IPPROTO_UDP) => SocketType::DGRAM,
        _ => return Err(Errno::PROTONOSUPPORT),
    };
    let family = AddressFamily::from_raw(family as u16);
    let file = net::socket_with(family, kind, flags | SocketFlags::CLOEXEC, None)?;
    if kind == SocketType::DGRAM {
        // A datagram can go anywhere with no `connect`. Programs also want such a socket to list
        // the interfaces, which still works. This takes effect for good, although it fails.
        _ = net::shutdown(&file, Shutdown::Both);
    }
    if rules.stays_on_loopback {
        // Nobody else can connect to it then. Only root can undo this.
        setsockopt(&file, BindToDevice, &OsString::from("lo")).map_err(|_| Errno::NETUNREACH)?;
    }
    Ok(Answer::Opened { file, closes_on_exec: flags.contains(SocketFlags::CLOEXEC) })
}

/// C's `tmpfile` takes no notice of `TMPDIR`.
pub(super) fn temporary_file(call: &Call, rules: &Rules) -> Result<Answer, Errno> {
    let [_, path, flags, mode, ..] = call.arguments();
    if call.string(path)? != "/tmp" {
        return Ok(Answer::Unchanged);
    }
    let flags = OFlags::from_bits_retain(flags as u32);
    let own = flags | OFlags::CLOEXEC | OFlags::NOFOLLOW;
    let file = rustix::fs::open(&rules.tmp, own, Mode::from_raw_mode(mode as u32))?;
    Ok(Answer::Opened { file, closes_on_exec: flags.contains(OFlags::CLOEXEC) })
}

/// The other end of a terminal that the task has made. The rest of `/dev/pts` is its user's.
pub(super) fn terminal(call: &Call) -> Result<Answer, Errno> {
    let [fd, _, flags, ..] = call.arguments();
    let own = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let file = ioctl_tiocgptpeer(call.descriptor(fd)?, own)?;
    Ok(Answer::Opened { file, closes_on_exec: flags as i32 & libc::O_CLOEXEC != 0 })
}
