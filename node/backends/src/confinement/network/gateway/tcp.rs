//! The task's TCP connections. smoltcp plays the remote end of each, and a socket of the host's
//! carries its bytes on.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use rustix::event::PollFlags;
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketFlags, SocketType, sockopt};
use smoltcp::iface::{Config, Interface, SocketHandle, SocketSet};
use smoltcp::socket::tcp::{Socket, SocketBuffer, State};
use smoltcp::time::Instant;
use smoltcp::wire::{HardwareAddress, IpCidr};

use super::link::{Device, Link};
use super::{Flow, MAX_FLOWS, Reach};

/// For each direction of each connection.
const BUFFER: usize = 256 << 10;

/// After this much silence, the task's kernel is asked whether it still has the connection.
const KEEP_ALIVE: Duration = Duration::from_secs(60);

pub(super) struct Connections<'a> {
    link: &'a Link,
    interface: Interface,
    sockets: SocketSet<'static>,
    /// Those that wait for the remote end, each with the task's first packet. The task gets no
    /// answer until then, so its `connect` ends as the host's does.
    opening: BTreeMap<Flow, (TcpStream, Vec<u8>)>,
    open: BTreeMap<Flow, Connection>,
    sent: u64,
}

struct Connection {
    remote: TcpStream,
    task: SocketHandle,
    /// Taken from smoltcp, which forgets what it holds soon after both ends have closed.
    unsent: VecDeque<u8>,
    /// Whether the end of the task's bytes has been passed on.
    has_sent_all: bool,
}

impl<'a> Connections<'a> {
    pub(super) fn new(link: &'a Link) -> Self {
        let mut config = Config::new(HardwareAddress::Ip);
        config.random_seed = getrandom::u64().unwrap_or_default();
        let mut interface = Interface::new(config, &mut Device(link, None), Instant::now());
        interface.set_any_ip(true);
        let own = ["192.0.0.1/32", "fd53:6d61:7274::1/128"].map(str::parse::<IpCidr>);
        interface.update_ip_addrs(|addresses| addresses.extend(own.into_iter().flatten()));
        let (sockets, opening, open) =
            (SocketSet::new(Vec::new()), BTreeMap::new(), BTreeMap::new());
        Self { link, interface, sockets, opening, open, sent: 0 }
    }

    pub(super) fn on_packet(&mut self, flow: Flow, opens: bool, packet: &[u8], reach: &Reach) {
        if self.opening.contains_key(&flow) {
            return;
        }
        if opens && !self.open.contains_key(&flow) {
            // Without an answer, the task's kernel asks again.
            if self.opening.len() + self.open.len() >= MAX_FLOWS {
                return;
            }
            if let Some(Ok(remote)) = reach.route(flow.remote).map(dial) {
                self.opening.insert(flow, (remote, packet.into()));
                return;
            }
        }
        self.feed(packet);
    }

    /// A packet that no socket takes is answered with a reset.
    fn feed(&mut self, packet: &[u8]) {
        let mut device = Device(self.link, Some(packet));
        self.interface.poll_ingress_single(Instant::now(), &mut device, &mut self.sockets);
    }

    /// Does all that can be done without waiting, and returns the time until more is due. `report`
    /// hears of [`Self::sending`], and of a new connection before the task does.
    pub(super) fn advance(&mut self, report: impl Fn(Option<u64>)) -> Option<Duration> {
        for (flow, (remote, first)) in std::mem::take(&mut self.opening) {
            match (remote.take_error(), remote.peer_addr()) {
                (Ok(None), Ok(_)) => self.accept(flow, remote, &first),
                (Ok(None), Err(_)) => _ = self.opening.insert(flow, (remote, first)),
                _ => self.feed(&first),
            }
        }
        for connection in self.open.values_mut() {
            let task = self.sockets.get_mut::<Socket>(connection.task);
            if connection.copy(task, &mut self.sent).is_err() {
                task.abort();
                connection.has_sent_all = true;
            }
        }
        report(self.sending());
        self.interface.poll(Instant::now(), &mut Device(self.link, None), &mut self.sockets);
        self.open.retain(|_, connection| {
            let task = self.sockets.get::<Socket>(connection.task);
            let is_open =
                task.is_active() || !connection.has_sent_all && !connection.unsent.is_empty();
            if !is_open {
                self.sockets.remove(connection.task);
            }
            is_open
        });
        report(self.sending());
        self.interface.poll_delay(Instant::now(), &self.sockets).map(Into::into)
    }

    fn accept(&mut self, flow: Flow, remote: TcpStream, first: &[u8]) {
        let buffer = || SocketBuffer::new(vec![0; BUFFER]);
        let mut socket = Socket::new(buffer(), buffer());
        socket.set_nagle_enabled(false);
        socket.set_ack_delay(None);
        socket.set_keep_alive(Some(KEEP_ALIVE.into()));
        if socket.listen(flow.remote).is_ok() {
            let task = self.sockets.add(socket);
            self.open.insert(
                flow,
                Connection { remote, task, unsent: VecDeque::new(), has_sent_all: false },
            );
        }
        self.feed(first);
    }

    /// How many bytes have gone out, if more may be to come.
    fn sending(&self) -> Option<u64> {
        self.open.values().any(|connection| !connection.has_sent_all).then_some(self.sent)
    }

    pub(super) fn interests(&self) -> impl Iterator<Item = (BorrowedFd<'_>, PollFlags)> {
        let opening = self.opening.values().map(|(remote, _)| (remote.as_fd(), PollFlags::OUT));
        let open = self.open.values().map(|connection| {
            let (task, mut flags) =
                (self.sockets.get::<Socket>(connection.task), PollFlags::empty());
            flags.set(PollFlags::IN, task.can_send());
            flags.set(PollFlags::OUT, !connection.unsent.is_empty() && !connection.has_sent_all);
            (connection.remote.as_fd(), flags)
        });
        opening.chain(open).filter(|(_, flags)| !flags.is_empty())
    }
}

impl Connection {
    fn copy(&mut self, task: &mut Socket<'_>, sent: &mut u64) -> io::Result<()> {
        loop {
            while task.can_recv() && (self.unsent.is_empty() || !task.is_active()) {
                let take = |bytes: &mut [u8]| (bytes.len(), self.unsent.extend(&*bytes));
                task.recv(take).map_err(io::Error::other)?;
            }
            let next = Some(self.unsent.as_slices().0).filter(|bytes| !bytes.is_empty());
            let Some(count) = next.map_or(Ok(None), |it| moved(self.remote.write(it)).1)? else {
                break;
            };
            self.unsent.drain(..count);
            *sent += count as u64;
        }
        let has_more =
            task.may_recv() || task.state() == State::SynReceived || !self.unsent.is_empty();
        if !has_more && !std::mem::replace(&mut self.has_sent_all, true) {
            sockopt::set_socket_linger(&self.remote, None)?;
            _ = self.remote.shutdown(Shutdown::Write);
        }
        while task.can_send() {
            match task.send(|room| moved(self.remote.read(room))).map_err(io::Error::other)?? {
                Some(0) => task.close(),
                Some(_) => {}
                None => break,
            }
        }
        Ok(())
    }
}

/// How many bytes smoltcp is to count, and that again unless the socket was not ready.
fn moved(result: io::Result<usize>) -> (usize, io::Result<Option<usize>>) {
    match result {
        Ok(count) => (count, Ok(Some(count))),
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => (0, Ok(None)),
        Err(error) => (0, Err(error)),
    }
}

/// Begins to connect.
fn dial(to: SocketAddr) -> io::Result<TcpStream> {
    let family = if to.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let socket = net::socket_with(family, SocketType::STREAM, flags, None)?;
    // The task's own socket has waited for more bytes already, if it was to.
    sockopt::set_tcp_nodelay(&socket, true)?;
    // Until all has been sent, closing it resets it: a part is not to pass for the whole.
    sockopt::set_socket_linger(&socket, Some(Duration::ZERO))?;
    sockopt::set_socket_keepalive(&socket, true)?;
    match net::connect(&socket, &to) {
        Ok(()) | Err(Errno::INPROGRESS) => Ok(socket.into()),
        Err(error) => Err(error.into()),
    }
}
