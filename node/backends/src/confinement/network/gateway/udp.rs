//! The task's UDP datagrams, and the answers to them.

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Instant;

use rustix::event::PollFlags;
use smoltcp::phy::ChecksumCapabilities;
use smoltcp::wire::{IpProtocol, IpRepr, UdpPacket, UdpRepr};

use super::link::Link;
use super::{BURST, Flow, MAX_FLOWS, Reach};

const HOP_LIMIT: u8 = 64;

/// A socket of the host's for each flow, and when the task last sent through it.
#[derive(Default)]
pub(super) struct Exchanges(BTreeMap<Flow, (UdpSocket, Instant)>);

impl Exchanges {
    pub(super) fn on_datagram(&mut self, flow: Flow, bytes: &[u8], reach: &Reach) {
        let known = self.0.remove(&flow).map(|(socket, _)| socket);
        let Some(socket) = known.or_else(|| dial(reach.route(flow.remote)?).ok()) else { return };
        _ = socket.send(bytes);
        if self.0.len() >= MAX_FLOWS {
            let oldest = self.0.values().map(|(_, used)| *used).min();
            self.0.retain(|_, (_, used)| Some(*used) != oldest);
        }
        self.0.insert(flow, (socket, Instant::now()));
    }

    /// Passes on the answers that have come.
    pub(super) fn advance(&self, link: &Link, buffer: &mut [u8]) {
        for (flow, (socket, _)) in &self.0 {
            for _ in 0..BURST {
                let Ok(length) = socket.recv(buffer) else { break };
                answer(link, flow, &buffer[..length]);
            }
        }
    }

    pub(super) fn interests(&self) -> impl Iterator<Item = (BorrowedFd<'_>, PollFlags)> {
        self.0.values().map(|(socket, _)| (socket.as_fd(), PollFlags::IN))
    }
}

fn dial(to: SocketAddr) -> io::Result<UdpSocket> {
    let any = if to.is_ipv4() { IpAddr::from([0; 4]) } else { IpAddr::from([0; 16]) };
    let socket = UdpSocket::bind((any, 0))?;
    socket.connect(to).and_then(|()| socket.set_nonblocking(true)).map(|()| socket)
}

fn answer(link: &Link, Flow { task, remote }: &Flow, bytes: &[u8]) {
    let (from, to, sums) = (remote.ip().into(), task.ip().into(), ChecksumCapabilities::default());
    let udp = UdpRepr { src_port: remote.port(), dst_port: task.port() };
    let ip = IpRepr::new(from, to, IpProtocol::Udp, udp.header_len() + bytes.len(), HOP_LIMIT);
    link.send(ip.buffer_len(), |packet| {
        ip.emit(&mut *packet, &sums);
        let mut datagram = UdpPacket::new_unchecked(&mut packet[ip.header_len()..]);
        udp.emit(&mut datagram, &from, &to, bytes.len(), |room| room.copy_from_slice(bytes), &sums);
    });
}
