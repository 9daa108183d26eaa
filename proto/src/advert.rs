//! What a site tells the community about itself, and how others search for it.

use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::text::checked_string;
use crate::{
    Capacity, Credentials, HomeTag, Mismatch, Needs, ParseError, Signable, SiteId, SiteName, Size,
    Span, Stamp,
};

/// Where a node listens: `HOST:PORT`, with a DNS name, an IPv4 address or `[an IPv6 one]`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address(String);

impl Address {
    /// Whether only this machine can reach it.
    pub fn is_loopback(&self) -> bool {
        self.ip().map_or_else(|| self.0.starts_with("localhost:"), |ip| ip.is_loopback())
    }

    /// The host, unless it is a name.
    pub(crate) fn ip(&self) -> Option<IpAddr> {
        self.0.parse::<SocketAddr>().ok().map(|address| address.ip())
    }
}

impl From<SocketAddr> for Address {
    fn from(address: SocketAddr) -> Self {
        Self(SocketAddr::new(address.ip(), address.port()).to_string())
    }
}

impl FromStr for Address {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let is_host =
            |host: &str| match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
                Some(ip) => ip.parse::<Ipv6Addr>().is_ok(),
                None => {
                    (1..=253).contains(&host.len())
                        && host.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
                }
            };
        match text.rsplit_once(':').map(|(host, port)| (host, port.parse::<u16>())) {
            Some((host, Ok(port))) if is_host(host) => Ok(Self(format!("{host}:{port}"))),
            _ => Err(ParseError::new(text, "an address of the form HOST:PORT")),
        }
    }
}

checked_string!(Address);

/// A site's description of itself, which it signs and ants carry.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Advert {
    /// Who it is.
    pub credentials: Credentials,
    /// Of two adverts of one site, the higher is the newer.
    pub version: Stamp,
    /// Where it listens; empty if it only dials out.
    pub addresses: Vec<Address>,
    /// The routers through which it can be reached by those who cannot dial it.
    pub relays: Vec<SiteId>,
    /// What it has.
    pub capacity: Capacity,
    /// How busy it is.
    pub load: Load,
}

impl Signable for Advert {
    const DOMAIN: &'static str = "advert/2";
}

impl Advert {
    /// The most bytes in an encoded advert.
    pub const MAX_BYTES: usize = 8 << 10;

    /// The site.
    pub fn site(&self) -> SiteId {
        self.credentials.certificate().site
    }

    /// The site's name.
    pub fn name(&self) -> &SiteName {
        &self.credentials.certificate().name
    }

    /// Whether a word names the site, or its group.
    pub fn answers_to(&self, word: &str) -> bool {
        self.site().answers_to(self.name(), word) || self.capacity.is_in_group_called(word)
    }

    /// Whether the two sites are one, or are in one group.
    pub fn is_with(&self, other: &Self) -> bool {
        self.site() == other.site()
            || self.capacity.group().is_some_and(|it| Some(it) == other.capacity.group())
    }

    /// Whether some members cannot dial it.
    pub fn is_hidden(&self) -> bool {
        self.addresses.is_empty() || !self.relays.is_empty()
    }

    /// What tells its node from another that runs as the same site.
    pub fn node(&self) -> (u32, &[Address]) {
        (self.version.boot, self.capacity.first_addresses.as_ref().unwrap_or(&self.addresses))
    }

    /// Where its node runs, for people.
    pub fn location(&self) -> String {
        match Vec::from_iter(self.addresses.iter().map(Address::as_str)) {
            all if all.is_empty() => "a host that only dials out".into(),
            all => all.join(", "),
        }
    }

    /// Whether the site could ever run such a task.
    pub fn check(&self, needs: &Needs) -> Result<(), Mismatch> {
        needs.check(self.site(), self.name(), &self.capacity)?;
        needs.requirements.iter().try_for_each(|it| it.check(self)).map_err(Mismatch::Requirement)
    }
}

/// How busy a site is.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Load {
    /// Cores that are neither in use nor promised.
    pub free_cores: u32,
    /// Memory likewise.
    pub free_memory: Size,
    /// GPUs likewise.
    pub free_gpus: u32,
    /// Tasks that run there.
    pub running: u32,
    /// How long a task that does not fit now would wait, by the site's own estimate.
    pub wait: Span,
}

impl Load {
    /// How many such tasks could start now.
    pub fn room_for(&self, needs: &Needs) -> u32 {
        let by_cores = self.free_cores / needs.cores.max(1);
        let by_gpus = self.free_gpus.checked_div(needs.gpus).unwrap_or(u32::MAX);
        let by_memory = self.free_memory.0.checked_div(needs.memory.0).unwrap_or(u64::MAX);
        by_cores.min(by_gpus).min(by_memory.try_into().unwrap_or(u32::MAX))
    }

    /// What is left once such a task has taken its share, as far as that is free.
    #[must_use]
    pub fn less(self, needs: &Needs) -> Self {
        Self {
            free_cores: self.free_cores.saturating_sub(needs.cores.max(1)),
            free_memory: Size(self.free_memory.0.saturating_sub(needs.memory.0)),
            free_gpus: self.free_gpus.saturating_sub(needs.gpus),
            ..self
        }
    }
}

/// What a discovery request seeks.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Query {
    /// Sites that could ever run such a task.
    Capable(Needs),
    /// Sites that have room for such a task now.
    Free(Needs),
    /// The site whose id opens so: the home of a job, or an executor to be found again.
    Site(HomeTag),
    /// Sites that hold replicated jobs which that site accepted.
    KeeperFor(HomeTag),
}

impl Query {
    /// Whether this advert answers it.
    pub fn matches(&self, advert: &Advert) -> bool {
        match self {
            Self::Capable(needs) => advert.check(needs).is_ok(),
            Self::Free(needs) => advert.load.room_for(needs) > 0 && advert.check(needs).is_ok(),
            Self::Site(tag) => advert.site().tag() == *tag,
            Self::KeeperFor(tag) => advert.capacity.keeps_for.contains(tag),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_has_a_host_and_a_port() {
        for text in ["lab.example:7411", "127.0.0.1:0", "[::1]:7411"] {
            assert_eq!(text.parse::<Address>().unwrap().as_str(), text);
        }
        for text in ["", "lab", ":1", "lab:", "lab:70000", "::1:7411", "a b:1", "tcp://lab:1"] {
            assert!(text.parse::<Address>().is_err(), "{text}");
        }
    }

    #[test]
    fn the_scarcest_resource_decides_the_room() {
        let load = Load { free_cores: 8, free_memory: Size(5), free_gpus: 1, ..Load::default() };
        assert_eq!(load.room_for(&Needs { cores: 3, ..Needs::default() }), 2);
        assert_eq!(load.room_for(&Needs { memory: Size(1), ..Needs::default() }), 5);
        assert_eq!(load.room_for(&Needs { gpus: 2, ..Needs::default() }), 0);
    }
}
