//! How a command or a connection gets into a task of each profile.

use std::fs::{self, File};
use std::io;

use nix::sched::{CloneFlags, setns};
use nix::unistd::Pid;
use smartgrid_proto::message::Exec;

use super::{FirstProcess, Profile};
use crate::confinement::{Network, Policy};
use crate::processes;
use crate::protocol::Command;

const SPANS: &str = "its processes run on several machines";

/// Where a helper finds its task's ports.
pub(crate) enum PortAccess {
    /// It reaches just what the task does.
    Direct,
    InNamespacesOf(Pid),
}

/// What a helper that has started `launched` starts for a command in the same task.
pub(crate) fn exec_command(
    policy: &Policy,
    first: &FirstProcess,
    launched: &Command,
    Exec { command, terminal }: &Exec,
) -> Result<Command, String> {
    let (program, arguments) = command.split_first().ok_or("the command is empty")?;
    let mut inside = launched.clone();
    match (&policy.profile, first) {
        (Profile::Container(container), FirstProcess::Runtime(wrapper)) => {
            inside.arguments =
                container.engine.exec_words(&wrapper.container, terminal.as_ref())?;
            inside.arguments.extend(command.iter().cloned());
        }
        (profile, _) if profile.confines_helper() => {
            (inside.executable, inside.arguments) = (program.clone(), arguments.to_vec());
            inside.env.extend(terminal.iter().map(|it| ("TERM".into(), it.kind.clone())));
        }
        _ => return Err(SPANS.into()),
    }
    Ok(inside)
}

pub(crate) fn port_access(policy: &Policy) -> Result<PortAccess, &'static str> {
    let network = |process: &str| fs::read_link(format!("/proc/{process}/ns/net")).ok();
    let is_inside =
        |pid: &Pid| network(&pid.to_string()).is_some_and(|it| Some(it) != network("self"));
    match &policy.profile {
        profile if profile.confines_helper() => Ok(PortAccess::Direct),
        Profile::Container(_) if policy.network == Network::Host => Ok(PortAccess::Direct),
        Profile::Container(_) => {
            let inside = processes::tree().into_iter().map(|it| it.pid).find(is_inside);
            inside.map(PortAccess::InNamespacesOf).ok_or(
                "its container has a network of its own, which its site cannot enter; submit it \
                 with --network",
            )
        }
        _ => Err(SPANS),
    }
}

/// Moves the calling process, which must have one thread, to the network of another.
pub(crate) fn enter_network(process: Pid) -> io::Result<()> {
    let open = |kind: &str| File::open(format!("/proc/{process}/ns/{kind}"));
    let (user, network) = (open("user")?, open("net")?);
    setns(user, CloneFlags::CLONE_NEWUSER)?;
    Ok(setns(network, CloneFlags::CLONE_NEWNET)?)
}
