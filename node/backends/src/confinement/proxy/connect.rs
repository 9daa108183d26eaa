//! `connect`: to the task's own Unix sockets and not the host's, behind which are servers that run
//! anything for their user; and, on the host's network, only to where the task may go.

use std::ffi::OsStr;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;
use std::{fs, thread};

use rustix::fs::OFlags;
use rustix::io::Errno;
use rustix::net::sockopt::{self, Timeout};
use rustix::net::{self, AddressFamily, SocketType};

use super::call::{Answer, Call, descriptor_of};
use super::listener::checked;
use super::{Rules, pinned};
use crate::confinement::network::{self, Reach};
use crate::processes;

/// How often a call that blocks is asked whether a signal has come for it.
const ROUND: Duration = Duration::from_millis(50);

/// The kernel's own error, which it turns into `EINTR` or a restart as the signal's handler asks.
const ERESTARTSYS: i32 = 512;

pub(super) fn connect(call: &Call, rules: &Rules) -> Result<Answer, Errno> {
    let [fd, pointer, length, ..] = call.arguments();
    let socket = call.descriptor(fd)?;
    if length as u32 as usize > size_of::<libc::sockaddr_storage>() {
        return Err(Errno::INVAL);
    }
    let mut address = call.bytes(pointer, length as u32 as usize)?;
    let (family, name) = address.split_first_chunk().ok_or(Errno::INVAL)?;
    let is_unspecified = u16::from_ne_bytes(*family) == libc::AF_UNSPEC as u16;

    let mut target = None;
    match (sockopt::socket_domain(&socket)?, &rules.reach) {
        // This dissolves a connection.
        _ if is_unspecified => {}
        (AddressFamily::UNIX, _) => {
            match name.split(|byte| *byte == 0).next().unwrap_or_default() {
                [] if rules.allows_abstract => {}
                [] => return Err(Errno::PERM),
                path => {
                    let file = call.find(
                        libc::AT_FDCWD,
                        OsStr::from_bytes(path).as_ref(),
                        OFlags::empty(),
                    )?;
                    if !rules.may_write(&file) {
                        return Err(Errno::ACCESS);
                    }
                    address = [family, pinned(&file).as_bytes()].concat();
                    target = Some(file);
                }
            }
        }
        // A datagram socket on the host's network sends nothing.
        (AddressFamily::INET | AddressFamily::INET6, Some(reach))
            if sockopt::socket_type(&socket)? == SocketType::STREAM =>
        {
            check(reach, parse(&address).ok_or(Errno::INVAL)?)?;
        }
        _ => {}
    }

    if rustix::fs::fcntl_getfl(&socket)?.contains(OFlags::NONBLOCK) {
        return attempt(&socket, &address).map(|()| Answer::Done);
    }
    let call = call.clone();
    let wait = move || {
        call.answer(wait(&call, &socket, &address).map(|()| Answer::Done));
        drop(target);
    };
    thread::Builder::new().spawn(wait).map(|_| Answer::Later).map_err(|_| Errno::NOMEM)
}

/// Connects a socket that blocks, which may take minutes.
fn wait(call: &Call, socket: &OwnedFd, address: &[u8]) -> Result<(), Errno> {
    if sockopt::socket_timeout(socket, Timeout::Send)?.is_some() {
        return attempt(socket, address);
    }
    sockopt::set_socket_timeout(socket, Timeout::Send, Some(ROUND))?;
    let mut had_signal = false;
    let result = loop {
        match attempt(socket, address) {
            Err(Errno::INPROGRESS | Errno::ALREADY | Errno::AGAIN)
                if call.still_waits().is_ok() => {}
            result => break result,
        }
        // One that is still there after a round was not for another thread.
        let has_signal = call.has_signal();
        if std::mem::replace(&mut had_signal, has_signal) && has_signal {
            break Err(Errno::from_raw_os_error(ERESTARTSYS));
        }
    };
    sockopt::set_socket_timeout(socket, Timeout::Send, None).and(result)
}

#[allow(unsafe_code)]
fn attempt(socket: &OwnedFd, address: &[u8]) -> Result<(), Errno> {
    let length = address.len() as libc::socklen_t;
    // SAFETY: the kernel copies `length` bytes from the slice, and needs no alignment.
    match checked(unsafe { libc::connect(socket.as_raw_fd(), address.as_ptr().cast(), length) }) {
        // An older kernel restarts a call whose answer crosses with a signal.
        Err(Errno::ISCONN) if peer(socket) == parse(address) => Ok(()),
        result => result.map(drop),
    }
}

fn peer(socket: &OwnedFd) -> Option<SocketAddr> {
    let peer: SocketAddr = net::getpeername(socket).ok()??.try_into().ok()?;
    Some(SocketAddr::new(peer.ip().to_canonical(), peer.port()))
}

/// Reads a `sockaddr_in` or a `sockaddr_in6`.
fn parse(address: &[u8]) -> Option<SocketAddr> {
    let port = u16::from_be_bytes(address.get(2..4)?.try_into().ok()?);
    let ip = match u16::from_ne_bytes(*address.first_chunk()?).into() {
        libc::AF_INET => IpAddr::from(<[u8; 4]>::try_from(address.get(4..8)?).ok()?),
        libc::AF_INET6 => IpAddr::from(<[u8; 16]>::try_from(address.get(8..24)?).ok()?),
        _ => return None,
    };
    Some(SocketAddr::new(ip.to_canonical(), port))
}

/// Of the servers on this host, a task reaches its own and those that the operator lists.
fn check(reach: &Reach, to: SocketAddr) -> Result<(), Errno> {
    if reach.allows(to) {
        Ok(())
    } else if network::is_this_host(to.ip()) {
        has_server_at(to).then_some(()).ok_or(Errno::CONNREFUSED)
    } else {
        Err(Errno::NETUNREACH)
    }
}

/// Whether one of the task's processes listens there.
fn has_server_at(to: SocketAddr) -> bool {
    let takes_it = |socket: OwnedFd| {
        let own: SocketAddr = net::getsockname(&socket).ok()?.try_into().ok()?;
        let takes_address = match own.ip().to_canonical() {
            IpAddr::V4(ip) if ip.is_unspecified() => to.is_ipv4(),
            IpAddr::V6(ip) if ip.is_unspecified() => {
                to.is_ipv6() || !sockopt::ipv6_v6only(&socket).ok()?
            }
            ip => ip == to.ip(),
        };
        Some(takes_address && own.port() == to.port() && sockopt::socket_acceptconn(&socket).ok()?)
    };
    processes::tree().iter().any(|process| {
        let open =
            fs::read_dir(format!("/proc/{}/fd", process.pid)).into_iter().flatten().flatten();
        let numbers = open.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        let mut files = numbers.filter_map(|fd| descriptor_of(process.pid.as_raw(), fd).ok());
        files.any(|file| takes_it(file) == Some(true))
    })
}
