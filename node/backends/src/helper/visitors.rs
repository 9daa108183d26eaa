//! What a job's owner brings into a running task: commands, and connections to its ports.
//!
//! The helper starts and makes them, so they have the task's confinement and count against its
//! limits. It hands their files to the daemon, and carries none of their bytes.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use nix::sys::signal::Signal;
use nix::unistd::{self, Pid};
use rustix::event::PollFd;
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{Winsize, tcsetwinsize};
use smartgrid_proto::message::{Exec, Terminal, Visit};

use super::spawn::Spawner;
use super::watch::Launched;
use crate::link::Link;
use crate::processes;
use crate::profile::{self, PortAccess};
use crate::protocol::Admission;
use crate::sys::{self, Leads, Reaped};

/// The most commands in one task.
const MAX_COMMANDS: usize = 16;
/// A port whose listener takes no more connections does not hold the helper up for longer.
const CONNECT_TIMEOUT: Duration = Duration::from_millis(500);

/// The commands that run in one task. Each leads a session, and has a link to the daemon.
#[derive(Default)]
pub(super) struct Visitors(Vec<(Pid, Link)>);

impl Visitors {
    pub(super) fn admit(
        &mut self,
        visit: &Visit,
        mut link: Link,
        task: Launched,
        spawner: &Spawner,
    ) {
        let admitted = match (visit, profile::port_access(task.policy)) {
            (Visit::Exec(_), _) if self.0.len() == MAX_COMMANDS => {
                Err(format!("it has {MAX_COMMANDS} commands running in it already"))
            }
            (Visit::Exec(exec), _) => match start(exec, task, spawner) {
                Ok((leader, files)) => {
                    answer(&mut link, Ok(files));
                    return self.0.push((leader, link));
                }
                Err(cause) => Err(cause),
            },
            (Visit::Port(0), Ok(_)) => Ok(Vec::new()),
            (&Visit::Port(port), Ok(PortAccess::Direct)) => connect(port),
            (&Visit::Port(port), Ok(PortAccess::InNamespacesOf(process))) => {
                let kept = [link.as_fd().as_raw_fd()];
                let entered = || profile::enter_network(process).map_err(|it| it.to_string());
                match sys::fork(&kept, || answer(&mut link, entered().and_then(|()| connect(port))))
                {
                    Ok(_) => return,
                    Err(error) => Err(error.to_string()),
                }
            }
            (Visit::Port(_), Err(cause)) => Err(cause.into()),
        };
        answer(&mut link, admitted);
    }

    /// A link is ready when the daemon has closed it.
    pub(super) fn links(&self) -> impl Iterator<Item = PollFd<'_>> {
        self.0.iter().map(|(_, link)| link.interest())
    }

    /// Whether a process is a command's.
    pub(super) fn includes(&self, process: Pid) -> bool {
        self.0.iter().any(|&(leader, _)| is_in_session(process, leader))
    }

    /// Kills the commands that `goes` picks by their positions.
    pub(super) fn dismiss(&mut self, goes: impl Fn(usize) -> bool) {
        for at in (0..self.0.len()).rev().filter(|&at| goes(at)) {
            kill_session(self.0.remove(at).0);
        }
    }

    /// Passes a child's exit code on, if it is a command.
    pub(super) fn on_exit(&mut self, child: &Reaped) {
        for (leader, mut link) in self.0.extract_if(.., |(leader, _)| *leader == child.pid) {
            let code = child.status.code().or(child.status.signal().map(|signal| 128 + signal));
            link.send(&(code.unwrap_or(1) as u8));
            kill_session(leader);
        }
    }
}

fn is_in_session(process: Pid, leader: Pid) -> bool {
    unistd::getsid(Some(process)) == Ok(leader)
}

fn kill_session(leader: Pid) {
    let members = processes::tree().into_iter().filter(|it| is_in_session(it.pid, leader));
    members.for_each(|member| processes::send(member.pid, Signal::SIGKILL));
}

fn answer(link: &mut Link, files: Result<Vec<OwnedFd>, String>) {
    let admission: Admission = files.map(|files| link.files.outgoing = files);
    link.send(&admission);
}

/// Starts a command, and returns the other ends of its terminal or its three streams.
fn start(exec: &Exec, task: Launched, spawner: &Spawner) -> Result<(Pid, Vec<OwnedFd>), String> {
    let command = profile::exec_command(task.policy, task.first, task.command, exec)?;
    let (leads, ends) = match &exec.terminal {
        Some(terminal) => (Leads::Terminal, open_terminal(terminal)),
        None => (Leads::Session, open_pipes()),
    };
    let (theirs, ours) = ends.map_err(|error| format!("cannot make its streams: {error}"))?;
    let streams = [0, 1, 2].map(|at| theirs[at % theirs.len()].as_fd());
    let leader = spawner.start(&command, streams, leads);
    Ok((leader.map_err(|ending| format!("the command {ending}"))?, ours))
}

fn open_terminal(
    &Terminal { size: [ws_row, ws_col], .. }: &Terminal,
) -> io::Result<(Vec<OwnedFd>, Vec<OwnedFd>)> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let ours = pty::openpt(flags)?;
    pty::unlockpt(&ours)?;
    tcsetwinsize(&ours, Winsize { ws_row, ws_col, ws_xpixel: 0, ws_ypixel: 0 })?;
    Ok((vec![pty::ioctl_tiocgptpeer(&ours, flags)?], vec![ours]))
}

fn open_pipes() -> io::Result<(Vec<OwnedFd>, Vec<OwnedFd>)> {
    let (stdin, stdout, stderr) = (io::pipe()?, io::pipe()?, io::pipe()?);
    let theirs = vec![stdin.0.into(), stdout.1.into(), stderr.1.into()];
    Ok((theirs, vec![stdin.1.into(), stdout.0.into(), stderr.0.into()]))
}

fn connect(port: u16) -> Result<Vec<OwnedFd>, String> {
    let addresses: [SocketAddr; 2] =
        [(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()];
    let connect = |address: &SocketAddr| TcpStream::connect_timeout(address, CONNECT_TIMEOUT).ok();
    let connection = addresses.iter().find_map(connect);
    Ok(vec![connection.ok_or_else(|| format!("nothing in it listens on port {port}"))?.into()])
}
