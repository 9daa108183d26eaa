//! Relaying: a router's service, and the reservations of a node that some cannot dial.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use libp2p::core::transport::ListenerId;
use libp2p::multiaddr::Protocol;
use libp2p::{Multiaddr, PeerId, relay};

use super::{Driver, Members, Notice};

/// Such a node keeps reservations at this many routers.
const RELAYS: usize = 2;
/// A router serves this many such nodes, and carries this many connections for them.
const MAX_CLIENTS: usize = 256;
const MAX_CIRCUITS: usize = 2048;

/// A relay for members only, without libp2p's limits of 128 KiB and two minutes a circuit.
pub(super) fn router(me: PeerId, members: &Members) -> relay::Behaviour {
    let members_only = || -> Vec<Box<dyn relay::RateLimiter>> {
        let members = members.subscribe();
        vec![Box::new(move |peer: PeerId, _: &Multiaddr, _| members.borrow().contains_key(&peer))]
    };
    let config = relay::Config {
        max_reservations: MAX_CLIENTS,
        reservation_rate_limiters: members_only(),
        max_circuits: MAX_CIRCUITS,
        max_circuits_per_peer: MAX_CLIENTS,
        max_circuit_duration: Duration::from_secs(u32::MAX.into()),
        max_circuit_bytes: u64::MAX,
        circuit_src_rate_limiters: members_only(),
        ..relay::Config::default()
    };
    relay::Behaviour::new(me, config)
}

/// The address at which to be reached through a router, or, with a peer id added, to reach that.
pub(crate) fn circuit(router: PeerId, address: Multiaddr) -> Option<Multiaddr> {
    let is_direct = !address.iter().any(|part| part == Protocol::P2pCircuit);
    Some(address.with_p2p(router).ok().filter(|_| is_direct)?.with(Protocol::P2pCircuit))
}

#[derive(Debug, Default)]
pub(super) struct Relays {
    /// The connected routers that have not been asked.
    spare: BTreeSet<PeerId>,
    /// The routers that have been asked, and whether they have agreed.
    asked: HashMap<ListenerId, (PeerId, bool)>,
}

impl Relays {
    pub(super) fn forget(&mut self, router: PeerId) {
        self.spare.remove(&router);
    }
}

impl Driver {
    pub(super) fn consider_relay(&mut self, router: PeerId) {
        if self.relays.asked.values().all(|&(asked, _)| asked != router) {
            self.relays.spare.insert(router);
            self.reserve();
        }
    }

    pub(super) fn drop_relay(&mut self, router: PeerId) {
        self.relays.forget(router);
        if let Some((&listener, _)) = self.relays.asked.iter().find(|it| it.1.0 == router) {
            self.swarm.remove_listener(listener);
            self.relay_lost(listener);
        }
    }

    pub(super) fn relay_ready(&mut self, listener: ListenerId) {
        if let Some((_, agreed @ false)) = self.relays.asked.get_mut(&listener) {
            *agreed = true;
            self.announce_relays();
        }
    }

    pub(super) fn relay_lost(&mut self, listener: ListenerId) {
        if self.relays.asked.remove(&listener).is_some() {
            self.announce_relays();
            self.reserve();
        }
    }

    fn reserve(&mut self) {
        while self.relays.asked.len() < RELAYS
            && let Some(router) = self.relays.spare.pop_first()
        {
            let address = self.address_of(router).and_then(|address| circuit(router, address));
            if let Some(Ok(listener)) = address.map(|address| self.swarm.listen_on(address)) {
                self.relays.asked.insert(listener, (router, false));
            }
        }
    }

    fn announce_relays(&mut self) {
        let agreed = self.relays.asked.values().filter(|(_, agreed)| *agreed);
        let routers: BTreeSet<PeerId> = agreed.map(|&(router, _)| router).collect();
        self.notices.send(Notice::Relays(routers.into_iter().collect())).ok();
    }
}
