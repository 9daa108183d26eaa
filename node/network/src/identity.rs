//! Between our keys and addresses and libp2p's.

use std::io;
use std::net::SocketAddr;

use libp2p::identity::{self, ed25519};
use libp2p::multiaddr::Protocol;
use libp2p::{Multiaddr, PeerId};
use smartgrid_proto::{Address, Keypair, PublicKey, SiteId};

/// The most addresses that are dialled of one site, and of one host name.
pub(crate) const MAX_DIALLED: usize = 16;

pub(crate) fn libp2p_key(key: &Keypair) -> identity::Keypair {
    identity::Keypair::ed25519_from_bytes(key.seed()).expect("any 32 bytes are a secret key")
}

pub(crate) fn peer_of(site: SiteId) -> io::Result<PeerId> {
    let key = ed25519::PublicKey::try_from_bytes(&site.0.0).map_err(io::Error::other)?;
    Ok(identity::PublicKey::from(key).to_peer_id())
}

/// The peer id of an Ed25519 key holds the key itself.
pub(crate) fn site_of(peer: PeerId) -> Option<SiteId> {
    let key = identity::PublicKey::try_decode_protobuf(peer.as_ref().digest()).ok()?;
    Some(SiteId(PublicKey(key.try_into_ed25519().ok()?.to_bytes())))
}

pub(crate) fn multiaddr(address: SocketAddr) -> Multiaddr {
    Multiaddr::from(address.ip()).with(Protocol::Tcp(address.port()))
}

/// Looks up the names among some addresses, and fails only if none of them is known.
pub(crate) async fn resolve(addresses: &[Address]) -> io::Result<Vec<Multiaddr>> {
    let mut found = Vec::new();
    let mut failure = io::Error::other("it has no address");
    for address in addresses.iter().take(MAX_DIALLED) {
        match tokio::net::lookup_host(address.as_str()).await {
            Ok(resolved) => found.extend(resolved.take(MAX_DIALLED).map(multiaddr)),
            Err(error) => failure = error,
        }
    }
    if found.is_empty() { Err(failure) } else { Ok(found) }
}
