//! Finding out how this node looks from outside: a member dials it back.

use std::collections::VecDeque;
use std::io;
use std::time::{Duration, SystemTime};

use futures::future::join_all;
use smartgrid_proto::wire::{ProbeAnswer, ProbeRequest, Protocol, Reached};
use smartgrid_proto::{Address, Hash, Keypair, SiteId, Timestamp, Untrusted};
use tokio::io::AsyncWriteExt;
use tokio::time::{Instant, timeout};

use crate::identity::{MAX_DIALLED, peer_of, resolve};
use crate::network::OPENING_TIMEOUT;
use crate::swarm_driver::{Members, SwarmDriver};
use crate::{Network, Stream, Unreachable, frame, lock};

/// The most probes that a node answers in a [`WINDOW`]: of one member, and of all.
pub(crate) const PER_MEMBER: usize = 6;
const IN_ALL: usize = 60;
const WINDOW: Duration = Duration::from_secs(60);
/// For looking up one address and dialling it.
const DIAL_BACK_TIMEOUT: Duration = Duration::from_secs(7);

/// What a member has found out about this node.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Probe {
    /// Each address in this node's advert, and whether the member reached this node there.
    pub addresses: Vec<(Address, bool)>,
    /// How long a message takes there and back.
    pub round_trip: Duration,
    /// By how many milliseconds the member's clock is ahead, give or take half the round trip.
    pub clock_ahead_ms: i64,
}

/// The probes that this node has lately answered, oldest first.
#[derive(Debug, Default)]
pub(crate) struct Answered(VecDeque<(Instant, SiteId)>);

impl Answered {
    fn allow(&mut self, site: SiteId, now: Instant) -> bool {
        self.0.retain(|&(at, _)| now - at < WINDOW);
        let its_own = self.0.iter().filter(|&&(_, other)| other == site).count();
        let is_allowed = its_own < PER_MEMBER && self.0.len() < IN_ALL;
        self.0.extend(is_allowed.then_some((now, site)));
        is_allowed
    }
}

impl Network {
    /// Asks a member to dial each address in the advert that this node last sent to anyone.
    pub async fn probe(&self, site: SiteId) -> Result<Probe, Unreachable> {
        let advert = self.book().get(self.0.credentials.certificate().site).cloned();
        let advert = advert.ok_or_else(|| Unreachable("this node has met no member yet".into()))?;
        let mut stream = self.open(site, Protocol::Probe).await?;
        let exchange = async {
            let (began, ours) = (Instant::now(), Timestamp::from(SystemTime::now()));
            frame::write(&mut stream, &ProbeRequest { advert: advert.clone() }).await?;
            let ProbeAnswer::Dialling(theirs) =
                frame::read(&mut stream, frame::MAX_OPENING).await?
            else {
                return Err(io::Error::other("it has been asked too often; try in a minute"));
            };
            let round_trip = began.elapsed();
            let midway = ours + (round_trip / 2).into();
            let clock_ahead_ms = i64::try_from(i128::from(theirs.0) - i128::from(midway.0));
            let reached: Reached = frame::read(&mut stream, frame::MAX_OPENING).await?;
            Ok(Probe {
                addresses: advert.addresses.iter().cloned().zip(reached).collect(),
                round_trip,
                clock_ahead_ms: clock_ahead_ms.unwrap_or(i64::MAX),
            })
        };
        Ok(timeout(2 * OPENING_TIMEOUT, exchange).await.map_err(io::Error::from)??)
    }

    /// Answers a member's probe, in less than the time that a stream has to open.
    pub(crate) async fn answer_probe(&self, from: SiteId, mut stream: Stream) -> io::Result<()> {
        let ProbeRequest { advert } = frame::read(&mut stream, frame::MAX_OPENING).await?;
        if advert.site() != from {
            return Err(io::Error::other(Untrusted::OtherSite));
        }
        if !lock(&self.0.probes).allow(from, Instant::now()) {
            return frame::write(&mut stream, &ProbeAnswer::TooOften).await;
        }
        self.book().check_advert(&advert).map_err(io::Error::other)?;
        frame::write(&mut stream, &ProbeAnswer::Dialling(SystemTime::now().into())).await?;
        // Why a dial failed is not told: that would make this node a port scanner for its members.
        let reached = reached_at(&self.0.key, from, &advert.addresses).await;
        frame::write(&mut stream, &reached).await?;
        stream.shutdown().await
    }
}

/// Whether a site answers at each of these addresses. They are dialled under keys of no other use,
/// made from this one, so that neither end takes a connection for real work.
pub async fn reached_at(key: &Keypair, site: SiteId, addresses: &[Address]) -> Reached {
    let dial = async |address: &Address| {
        let seed = [&b"dial back"[..], &key.seed(), address.as_str().as_bytes()].concat();
        let key = Keypair::from_seed(Hash::of(&seed).0);
        let (swarm_driver, _notices) = SwarmDriver::spawn(&key, false, Members::default());
        let resolved = resolve(std::slice::from_ref(address)).await?;
        swarm_driver.dial(Some(peer_of(site)?), resolved).await
    };
    let mut dials = Vec::new();
    for address in addresses.iter().take(MAX_DIALLED) {
        dials.push(timeout(DIAL_BACK_TIMEOUT, dial(address)));
    }
    join_all(dials).await.iter().map(|dialled| matches!(dialled, Ok(Ok(_)))).collect()
}

#[cfg(test)]
mod tests {
    use smartgrid_proto::PublicKey;

    use super::*;

    #[test]
    fn many_members_together_get_only_so_many_probes_a_minute() {
        let (mut answered, now) = (Answered::default(), Instant::now());
        let site = |number| SiteId(PublicKey([number; 32]));
        assert_eq!((0..200).filter(|&number| answered.allow(site(number), now)).count(), IN_ALL);
        assert!(answered.allow(site(0), now + WINDOW));
    }
}
