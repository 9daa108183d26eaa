//! A network behind the gateway, for rootless Podman's containers to join.
//!
//! It must belong to Podman's user namespace. So a child goes there and makes it, and leaves it
//! mounted on a file in Podman's mount namespace. It lasts until that file is deleted.

use std::fs::File;
use std::io;
use std::net::Ipv4Addr;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;

use nix::sched::{CloneFlags, setns};
use nix::sys::wait::waitpid;
use nix::unistd::Pid;

use super::{Gateway, Reach, enter, link_to_gateway, start_gateway};
use crate::confinement::Policy;
use crate::link::Link;
use crate::sys;

/// Makes the network at `file`. `member` is a process in Podman's namespaces.
pub(crate) fn open(policy: &Policy, member: Pid, file: &Path) -> io::Result<Gateway> {
    File::create_new(file)?;
    let (ours, theirs) = UnixStream::pair()?;
    let child = sys::fork(&[theirs.as_raw_fd()], || {
        let mut link = Link::new(theirs);
        let made = make(member, file).map(|socket| link.files.outgoing.push(socket));
        link.send(&made.map_err(|error| error.to_string()));
    })?;
    let mut link = Link::new(ours);
    let made = link.receive::<Result<(), String>>();
    waitpid(child, None)?;
    made?.map_err(io::Error::other)?;

    let socket = link.files.incoming.pop_front().ok_or(io::ErrorKind::UnexpectedEof)?;
    let (gateway, sender) = start_gateway(Reach::new(&policy.network), policy.yields)?;
    sender.send(socket).map_err(|_| io::Error::other("the gateway has died"))?;
    Ok(gateway)
}

fn make(member: Pid, file: &Path) -> io::Result<OwnedFd> {
    let open = |kind: &str| File::open(format!("/proc/{member}/ns/{kind}"));
    let (user, mounts) = (open("user")?, open("mnt")?);
    setns(user, CloneFlags::CLONE_NEWUSER)?;
    setns(mounts, CloneFlags::CLONE_NEWNS)?;
    enter()?;
    rustix::mount::mount_bind("/proc/self/ns/net", file)?;
    link_to_gateway()
}

/// The addresses at which such a container reaches the host's name servers.
pub(crate) fn name_servers(policy: &Policy) -> Vec<Ipv4Addr> {
    Reach::new(&policy.network).stand_ins().collect()
}
