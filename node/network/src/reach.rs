//! Staying within reach: a node follows its host's addresses, and finds out who cannot dial them.
//!
//! It has routers dial it back. One that fails to is asked to relay for it, as that one stands
//! where the others who fail do. Those that can dial it, as on its own network, go on doing so.

use std::collections::HashMap;
use std::net::IpAddr;
use std::time::{Duration, SystemTime};

use futures::future::join_all;
use libp2p::multiaddr::Protocol;
use smartgrid_proto::{Address, SiteId};
use tokio::time::{Instant, sleep};
use tracing::{debug, info};

use crate::identity::peer_of;
use crate::{Event, Network, lock, reachable_at};

const LOOK: Duration = Duration::from_secs(1);
/// The wall clock gains this much on the other only while the host sleeps, or when it is set.
const SLEEP: Duration = Duration::from_secs(10);
/// So many routers are asked at once after a start or a move. Later, one is every [`PACE`].
const FIRST_ASKED: usize = 6;
const PACE: Duration = Duration::from_secs(30);
/// A router that has failed is asked again so soon, which also keeps the way through a NAT open.
const AFTER_FAILURE: Duration = Duration::from_secs(120);
const AFTER_SUCCESS: Duration = Duration::from_secs(600);

/// What has come of asking one router.
struct Verdict {
    is_reached: bool,
    /// When it may be asked again.
    until: Instant,
}

struct Watcher {
    network: Network,
    addresses: Vec<Address>,
    verdicts: HashMap<SiteId, Verdict>,
    /// How many routers may be asked now, and when that rises.
    allowance: usize,
    next_allowance: Instant,
}

impl Network {
    /// Keeps a node that listens within reach, for ever. It gives out `addresses`, which follow
    /// those of its host unless they `are_fixed`.
    pub async fn stay_in_reach(self, addresses: Vec<Address>, are_fixed: bool) {
        let (verdicts, next_allowance) = (HashMap::new(), Instant::now());
        let mut of_host = reachable_at(self.bound());
        let mut watcher = Watcher {
            network: self.clone(),
            addresses,
            verdicts,
            allowance: FIRST_ASKED,
            next_allowance,
        };
        loop {
            let (began, by_the_wall) = (Instant::now(), SystemTime::now());
            watcher.ask_routers().await;
            sleep(LOOK).await;
            let has_slept = by_the_wall.elapsed().is_ok_and(|it| it > began.elapsed() + SLEEP);
            let before = std::mem::replace(&mut of_host, reachable_at(self.bound()));
            if of_host != before && !are_fixed {
                let list = Vec::from_iter(of_host.iter().map(Address::as_str)).join(",");
                info!(addresses = %list, "this host's addresses have changed");
                watcher.addresses.clone_from(&of_host);
                self.emit(Event::Moved(of_host.clone())).await;
            }
            if has_slept || of_host != before {
                self.0.swarm_driver.check_connections(None);
                watcher.allowance = FIRST_ASKED;
                watcher.verdicts.values_mut().for_each(|it| it.until = Instant::now());
            }
        }
    }
}

impl Watcher {
    async fn ask_routers(&mut self) {
        let (network, now) = (self.network.clone(), Instant::now());
        if now >= self.next_allowance {
            (self.allowance, self.next_allowance) = (self.allowance.max(1), now + PACE);
        }
        let own = network.book().get(network.0.credentials.certificate().site).cloned();
        if own.is_none_or(|advert| advert.addresses != self.addresses) || self.addresses.is_empty()
        {
            return;
        }
        self.verdicts.retain(|_, verdict| now < verdict.until + AFTER_SUCCESS);
        let mut due = Vec::new();
        for (router, is_new) in network.linked_routers() {
            let verdict = self.verdicts.get(&router);
            if is_new && verdict.is_some_and(|it| !it.is_reached) {
                self.follow(router, false);
            }
            if self.allowance > 0
                && verdict.is_none_or(|it| it.until <= now)
                && let Some(ip) = self.address_of(router).await.filter(|ip| !ip.is_loopback())
            {
                let is_near = matches!(ip, IpAddr::V4(ip) if ip.is_private());
                due.push((is_near, verdict.map(|it| (it.is_reached, it.until)), router));
            }
        }
        due.sort_unstable();
        due.truncate(self.allowance);
        self.allowance -= due.len();
        let probes = join_all(due.iter().map(|&(.., router)| network.probe(router))).await;
        for ((.., router), probe) in due.into_iter().zip(probes) {
            let was_reached = self.verdicts.get(&router).is_none_or(|it| it.is_reached);
            let (is_reached, pause) = match probe {
                Ok(probe) if probe.addresses.iter().any(|it| it.1) => (true, AFTER_SUCCESS),
                Ok(_) => (false, AFTER_FAILURE),
                Err(cause) => {
                    debug!(peer = %router.tag(), %cause, "a router has not dialled back");
                    network.0.swarm_driver.check_connections(peer_of(router).ok());
                    (was_reached, PACE)
                }
            };
            if is_reached != was_reached {
                let can =
                    if is_reached { "can dial this node again" } else { "cannot dial this node" };
                info!(peer = %router.tag(), "a member {can}");
            }
            self.follow(router, is_reached);
            self.verdicts.insert(router, Verdict { is_reached, until: Instant::now() + pause });
        }
    }

    fn follow(&self, router: SiteId, is_reached: bool) {
        match (peer_of(router), is_reached) {
            (Ok(router), true) => self.network.0.swarm_driver.drop_relay(router),
            (Ok(router), false) => self.network.0.swarm_driver.consider_relay(router),
            (Err(_), _) => {}
        }
    }

    /// That of a router's connection, unless that is relayed itself.
    async fn address_of(&self, router: SiteId) -> Option<IpAddr> {
        let address = self.network.0.swarm_driver.address_of(peer_of(router).ok()?).await?;
        match address.iter().next()? {
            _ if address.iter().any(|it| it == Protocol::P2pCircuit) => None,
            Protocol::Ip4(ip) => Some(ip.into()),
            Protocol::Ip6(ip) => Some(ip.into()),
            _ => None,
        }
    }
}

impl Network {
    /// The routers that are linked, and whether each has been linked anew since the last call.
    fn linked_routers(&self) -> Vec<(SiteId, bool)> {
        let links = self.links();
        let mut routers = lock(&self.0.routers);
        routers.retain(|&site, _| links.is_open(site));
        routers.iter_mut().map(|(&site, is_new)| (site, std::mem::take(is_new))).collect()
    }
}
