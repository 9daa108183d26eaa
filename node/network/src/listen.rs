//! Where a node listens, and which addresses it gives out.

use std::io;
use std::net::{IpAddr, Ipv6Addr, SocketAddr, TcpListener, ToSocketAddrs};

use smartgrid_proto::Address;

use crate::identity::multiaddr;
use crate::swarm_driver::SwarmDriver;

/// The most addresses that a node gives out of its own accord.
const MAX_ADDRESSES: usize = 8;

/// A node cannot listen where its settings say.
#[derive(Debug, thiserror::Error)]
#[error("cannot listen on {address}: {source}")]
pub struct ListenError {
    address: Address,
    source: io::Error,
}

impl ListenError {
    /// Whether another program has the port.
    pub fn is_in_use(&self) -> bool {
        self.source.kind() == io::ErrorKind::AddrInUse
    }
}

/// Listens at an address, and returns it with its port chosen. `0.0.0.0` includes IPv6.
pub(crate) async fn listen(
    swarm_driver: &SwarmDriver,
    address: &Address,
) -> Result<Vec<SocketAddr>, ListenError> {
    let failed = |source| ListenError { address: address.clone(), source };
    let first = listen_at(swarm_driver, address.as_str()).await.map_err(failed)?;
    let mut bound = vec![first];
    if first.ip().is_unspecified() && first.is_ipv4() {
        // A host without IPv6 is no error.
        let ipv6 = SocketAddr::from((Ipv6Addr::UNSPECIFIED, first.port()));
        bound.extend(swarm_driver.listen(multiaddr(ipv6)).await.ok().map(|()| ipv6));
    }
    Ok(bound)
}

async fn listen_at(
    swarm_driver: &SwarmDriver,
    address: impl ToSocketAddrs,
) -> io::Result<SocketAddr> {
    // libp2p would silently share a port with another node, so a plain bind tries it first.
    let free = TcpListener::bind(address)?.local_addr()?;
    swarm_driver.listen(multiaddr(free)).await?;
    Ok(free)
}

/// Where others can reach a node that is bound so: for "all interfaces", this host's routable
/// addresses, or loopback if it has none.
pub fn reachable_at(bound: &[SocketAddr]) -> Vec<Address> {
    let mut interfaces = if_addrs::get_if_addrs().unwrap_or_default();
    interfaces.retain(|it| !it.is_link_local() && (it.is_oper_up() || it.is_loopback()));
    choose(bound, &Vec::from_iter(interfaces.iter().map(if_addrs::Interface::ip)))
}

fn choose(bound: &[SocketAddr], interfaces: &[IpAddr]) -> Vec<Address> {
    let mut addresses = Vec::new();
    for &socket in bound {
        if socket.ip().is_unspecified() {
            let same_family = interfaces.iter().filter(|ip| ip.is_ipv4() == socket.is_ipv4());
            addresses
                .extend(same_family.map(|&ip| Address::from(SocketAddr::new(ip, socket.port()))));
        } else {
            addresses.push(socket.into());
        }
    }
    if !addresses.iter().all(Address::is_loopback) {
        addresses.retain(|address| !address.is_loopback());
    }
    addresses.truncate(MAX_ADDRESSES);
    addresses
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(bound: &str, interfaces: &[&str]) -> Vec<String> {
        let interfaces: Vec<IpAddr> = interfaces.iter().map(|ip| ip.parse().unwrap()).collect();
        choose(&[bound.parse().unwrap()], &interfaces).iter().map(Address::to_string).collect()
    }

    #[test]
    fn loopback_is_given_out_only_for_want_of_better() {
        assert_eq!(
            chosen("0.0.0.0:7", &["127.0.0.1", "198.51.100.1", "2001:db8::1"]),
            ["198.51.100.1:7"]
        );
        assert_eq!(chosen("0.0.0.0:7", &["127.0.0.1"]), ["127.0.0.1:7"]);
        assert_eq!(chosen("127.0.0.2:7", &["198.51.100.1"]), ["127.0.0.2:7"]);
    }
}
