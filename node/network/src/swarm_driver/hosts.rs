//! Keeps one host from taking all the places for connections that are still being secured.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv6Addr};

use libp2p::Multiaddr;
use libp2p::multiaddr::Protocol;
use libp2p::swarm::{ConnectionDenied, ConnectionId};

/// Not fewer, because many members may share one address.
pub(crate) const MAX_HANDSHAKES_PER_HOST: usize = 64;

/// The host of each connection that is still being secured.
#[derive(Default)]
pub(crate) struct Hosts(HashMap<ConnectionId, IpAddr>);

/// An IPv6 host usually has a whole /64 to itself.
fn host_of(address: &Multiaddr) -> Option<IpAddr> {
    match address.iter().next()? {
        Protocol::Ip4(ip) => Some(ip.into()),
        Protocol::Ip6(ip) => Some(Ipv6Addr::from_bits(ip.to_bits() >> 64 << 64).into()),
        _ => None,
    }
}

impl Hosts {
    /// Counts a new connection against its host, unless that has too many.
    pub(crate) fn begin(
        &mut self,
        id: ConnectionId,
        remote: &Multiaddr,
    ) -> Result<(), ConnectionDenied> {
        let Some(host) = host_of(remote) else { return Ok(()) };
        if self.0.values().filter(|&&other| other == host).count() >= MAX_HANDSHAKES_PER_HOST {
            return Err(ConnectionDenied::new("its host has too many handshakes under way"));
        }
        self.0.insert(id, host);
        Ok(())
    }

    /// The connection has been secured, or has failed.
    pub(crate) fn end(&mut self, id: ConnectionId) {
        self.0.remove(&id);
    }
}
