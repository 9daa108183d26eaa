//! The gateway's end of the link to the task: IP packets in, and IP packets out.

use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use smoltcp::phy::{self, Checksum, DeviceCapabilities, Medium};
use smoltcp::time::Instant;
use smoltcp::wire::{IpProtocol, Ipv4Packet, Ipv6Packet, TcpPacket, UdpPacket};

use super::super::links::{HARDWARE_ADDRESS, MTU};
use super::Flow;

/// Two hardware addresses, and the type of the packet.
const ETHERNET_HEADER: usize = 14;

pub(super) struct Link(OwnedFd);

pub(super) enum Payload<'a> {
    Tcp { opens: bool },
    Udp(&'a [u8]),
}

impl Link {
    pub(super) fn new(socket: OwnedFd) -> Self {
        Self(socket)
    }

    /// The next packet, if one is waiting.
    pub(super) fn receive<'a>(&self, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
        let length = rustix::io::read(&self.0, &mut *buffer).ok()?;
        buffer.get(ETHERNET_HEADER..length)
    }

    /// Sends the packet that `fill` writes. Like any link, this one may lose it.
    pub(super) fn send<R>(&self, length: usize, fill: impl FnOnce(&mut [u8]) -> R) -> R {
        let mut frame = vec![0; ETHERNET_HEADER + length];
        let (header, packet) = frame.split_at_mut(ETHERNET_HEADER);
        let result = fill(packet);
        let kind = if is_ipv4(packet) { libc::ETH_P_IP } else { libc::ETH_P_IPV6 } as u16;
        header.copy_from_slice(&[&HARDWARE_ADDRESS[..], &[2; 6], &kind.to_be_bytes()].concat());
        _ = rustix::io::write(&self.0, &frame);
        result
    }
}

impl AsFd for Link {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

fn is_ipv4(packet: &[u8]) -> bool {
    packet.first().is_some_and(|byte| byte >> 4 == 4)
}

/// `None` for what is neither TCP nor UDP, and for a fragment.
pub(super) fn parse(packet: &[u8]) -> Option<(Flow, Payload<'_>)> {
    let (from, to, protocol, rest): (IpAddr, IpAddr, _, _) = if is_ipv4(packet) {
        let ip = Ipv4Packet::new_checked(packet).ok();
        let ip = ip.filter(|it| !it.more_frags() && it.frag_offset() == 0)?;
        (ip.src_addr().into(), ip.dst_addr().into(), ip.next_header(), ip.payload())
    } else {
        let ip = Ipv6Packet::new_checked(packet).ok()?;
        (ip.src_addr().into(), ip.dst_addr().into(), ip.next_header(), ip.payload())
    };
    let (from_port, to_port, payload) = match protocol {
        IpProtocol::Tcp => {
            let tcp = TcpPacket::new_checked(rest).ok()?;
            (tcp.src_port(), tcp.dst_port(), Payload::Tcp { opens: tcp.syn() && !tcp.ack() })
        }
        IpProtocol::Udp => {
            let udp = UdpPacket::new_checked(rest).ok()?;
            (udp.src_port(), udp.dst_port(), Payload::Udp(udp.payload()))
        }
        _ => return None,
    };
    let flow =
        Flow { task: SocketAddr::new(from, from_port), remote: SocketAddr::new(to, to_port) };
    Some((flow, payload))
}

/// The link as smoltcp takes it, with the packet that it is to read next.
pub(super) struct Device<'a>(pub &'a Link, pub Option<&'a [u8]>);

pub(super) struct Received<'a>(&'a [u8]);

impl phy::Device for Device<'_> {
    type RxToken<'a>
        = Received<'a>
    where
        Self: 'a;
    type TxToken<'a>
        = &'a Link
    where
        Self: 'a;

    fn receive(&mut self, _: Instant) -> Option<(Received<'_>, &Link)> {
        Some((Received(self.1.take()?), self.0))
    }

    fn transmit(&mut self, _: Instant) -> Option<&Link> {
        Some(self.0)
    }

    fn capabilities(&self) -> DeviceCapabilities {
        let mut capabilities = DeviceCapabilities::default();
        (capabilities.medium, capabilities.max_transmission_unit) = (Medium::Ip, MTU);
        // The kernel leaves the sums of its own packets to hardware that is not there.
        capabilities.checksum.tcp = Checksum::Tx;
        capabilities
    }
}

impl phy::RxToken for Received<'_> {
    fn consume<R, F: FnOnce(&[u8]) -> R>(self, read: F) -> R {
        read(self.0)
    }
}

impl phy::TxToken for &Link {
    fn consume<R, F: FnOnce(&mut [u8]) -> R>(self, length: usize, fill: F) -> R {
        self.send(length, fill)
    }
}
