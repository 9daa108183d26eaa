//! The interfaces of a task's network namespace.
//!
//! The way out is a pair of virtual Ethernet devices. Unlike a TUN device, that needs no file
//! in `/dev`, which may be root's alone.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::os::fd::{AsRawFd, OwnedFd};

use netlink_packet_core::{NLM_F_ACK, NLM_F_CREATE, NLM_F_REQUEST, NetlinkMessage, NetlinkPayload};
use netlink_packet_route::address::{AddressAttribute, AddressHeaderFlags, AddressMessage};
use netlink_packet_route::link::{
    InfoData, InfoKind, InfoVeth, LinkAttribute, LinkFlags, LinkInfo, LinkMessage,
};
use netlink_packet_route::route::{RouteAttribute, RouteHeader, RouteMessage, RouteType};
use netlink_packet_route::{AddressFamily, RouteNetlinkMessage as Request};
use rustix::net::{self, RecvFlags, SendFlags, SocketFlags, SocketType, sockopt};
use rustix::thread::UnshareFlags;

/// The interfaces' numbers. The namespace is new, so they are free.
const LOOPBACK: u32 = 1;
const TASK_S: u32 = 10;
const GATEWAY_S: u32 = 11;

/// The task's end of the pair.
pub(super) const HARDWARE_ADDRESS: [u8; 6] = [2, 0, 0, 0, 0, 1];
pub(super) const MTU: usize = 65_000;

/// No route leads to these, so they hide nobody else's.
const ADDRESSES: (Ipv4Addr, Ipv6Addr) =
    (Ipv4Addr::new(192, 0, 0, 2), Ipv6Addr::new(0xfd53, 0x6d61, 0x7274, 0, 0, 0, 0, 2));

/// Moves the calling thread to a new namespace that has a loopback and nothing else.
#[allow(unsafe_code)]
pub(in crate::confinement) fn enter() -> io::Result<()> {
    // SAFETY: only the flag that gives a thread descriptors of its own makes this unsafe.
    unsafe { rustix::thread::unshare_unsafe(UnshareFlags::NEWNET) }?;
    Netlink::open()?.ask(Request::SetLink(link(LOOPBACK, LinkFlags::Up, Vec::new())))
}

/// Routes all that would leave the calling thread's namespace to the packet socket that it returns.
pub(in crate::confinement) fn link_to_gateway() -> io::Result<OwnedFd> {
    let netlink = Netlink::open()?;
    let named =
        |name: &str| vec![LinkAttribute::IfName(name.into()), LinkAttribute::Mtu(MTU as u32)];
    let peer = InfoVeth::Peer(link(GATEWAY_S, LinkFlags::Noarp, named("gateway")));
    let pair = vec![LinkInfo::Kind(InfoKind::Veth), LinkInfo::Data(InfoData::Veth(peer))];
    let more = vec![LinkAttribute::Address(HARDWARE_ADDRESS.into()), LinkAttribute::LinkInfo(pair)];
    netlink.ask(Request::NewLink(link(
        TASK_S,
        LinkFlags::Noarp,
        [named("eth0"), more].concat(),
    )))?;
    for index in [GATEWAY_S, TASK_S] {
        netlink.ask(Request::SetLink(link(index, LinkFlags::Up, Vec::new())))?;
    }
    netlink.route_from(AddressFamily::Inet, ADDRESSES.0.into(), 32)?;
    // The host may have IPv6 turned off.
    _ = netlink.route_from(AddressFamily::Inet6, ADDRESSES.1.into(), 128);
    packet_socket(GATEWAY_S)
}

fn link(index: u32, flags: LinkFlags, attributes: Vec<LinkAttribute>) -> LinkMessage {
    let mut link = LinkMessage::default();
    (link.header.index, link.header.flags, link.header.change_mask) = (index, flags, flags);
    link.attributes = attributes;
    link
}

struct Netlink(OwnedFd);

impl Netlink {
    fn open() -> io::Result<Self> {
        let family = net::AddressFamily::NETLINK;
        Ok(Self(net::socket_with(family, SocketType::RAW, SocketFlags::CLOEXEC, None)?))
    }

    /// Gives the task's end an address, and makes it the way to everywhere.
    fn route_from(&self, family: AddressFamily, ip: IpAddr, bits: u8) -> io::Result<()> {
        let mut address = AddressMessage::default();
        (address.header.family, address.header.index) = (family, TASK_S);
        (address.header.prefix_len, address.header.flags) = (bits, AddressHeaderFlags::Nodad);
        address.attributes = vec![AddressAttribute::Local(ip), AddressAttribute::Address(ip)];
        self.ask(Request::NewAddress(address))?;

        let mut route = RouteMessage::default();
        (route.header.address_family, route.header.kind) = (family, RouteType::Unicast);
        route.header.table = RouteHeader::RT_TABLE_MAIN;
        route.attributes = vec![RouteAttribute::Oif(TASK_S)];
        self.ask(Request::NewRoute(route))
    }

    fn ask(&self, request: Request) -> io::Result<()> {
        let mut message = NetlinkMessage::from(request);
        message.header.flags = NLM_F_REQUEST | NLM_F_ACK | NLM_F_CREATE;
        message.finalize();
        let mut bytes = vec![0; message.buffer_len()];
        message.serialize(&mut bytes);
        net::send(&self.0, &bytes, SendFlags::empty())?;

        let mut bytes = [0; 1024];
        let (length, _) = net::recv(&self.0, &mut bytes, RecvFlags::empty())?;
        let answer = NetlinkMessage::<Request>::deserialize(&bytes[..length]);
        match answer.map_err(io::Error::other)?.payload {
            NetlinkPayload::Error(error) if error.code.is_some() => Err(error.to_io()),
            _ => Ok(()),
        }
    }
}

#[allow(unsafe_code)]
fn packet_socket(interface: u32) -> io::Result<OwnedFd> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let socket = net::socket_with(net::AddressFamily::PACKET, SocketType::RAW, flags, None)?;
    // The kernel gives what it allows of this.
    sockopt::set_socket_recv_buffer_size(&socket, 4 << 20)?;
    sockopt::set_socket_send_buffer_size(&socket, 4 << 20)?;
    let address = libc::sockaddr_ll {
        sll_family: libc::AF_PACKET as u16,
        sll_protocol: (libc::ETH_P_ALL as u16).to_be(),
        sll_ifindex: interface as i32,
        sll_hatype: 0,
        sll_pkttype: 0,
        sll_halen: 0,
        sll_addr: [0; 8],
    };
    let length = size_of_val(&address) as libc::socklen_t;
    // SAFETY: the kernel only reads that many bytes of the address.
    let bound = unsafe { libc::bind(socket.as_raw_fd(), (&raw const address).cast(), length) };
    Ok(nix::errno::Errno::result(bound).map(|_| socket)?)
}
