//! What Nests say to each other.

use serde::{Deserialize, Serialize};

use super::scripted::AntMessage;
use crate::{Advert, HomeTag, Query, Signed, SiteId, codec};

/// A message from Nest to Nest.
///
/// Each one says who the sender is and whom it is linked to. So any message can be answered, is a
/// sign of life, and repairs a link that only one end believes in.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct NestMessage {
    /// The sender's current advert.
    pub sender: Signed<Advert>,
    /// The sender's neighbours.
    pub links: Vec<HomeTag>,
    /// What it is sent for.
    pub payload: NestPayload,
}

/// What a [`NestMessage`] is sent for.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum NestPayload {
    /// Asks for [`News`](Self::News), as a sign of life.
    Probe {
        /// The sites that the sender knows, if it wants to hear of the others.
        knows: Option<Vec<HomeTag>>,
    },
    /// Answers a probe, or merely brings the sender's changed advert.
    News {
        /// Live sites that the receiver may not know.
        sites: Vec<Signed<Advert>>,
        /// As in a probe, if the probe named sites that the sender does not know.
        knows: Option<Vec<HomeTag>>,
    },
    /// This neighbour of the sender does not answer. The receiver finds out for itself.
    Suspect(SiteId),
    /// Asks to become neighbours. The answer is `Linked` or `Unlink`.
    Link {
        /// The link may be the only one between two overlays, so a receiver without room
        /// introduces the sender to a neighbour.
        bridge: bool,
    },
    /// Grants a link.
    Linked,
    /// Refuses or cuts a link.
    Unlink,
    /// Asks the receiver to link to a site or, without room, to pass this on.
    Introduce {
        /// The site.
        site: Signed<Advert>,
        /// How often it may still be passed on.
        hops: u8,
    },
    /// The sender shuts down.
    Leave {
        /// Whom the receiver links to instead, to close the ring of the sender's neighbours.
        successor: Option<Signed<Advert>>,
    },
    /// A BlåtAnt ant.
    Ant {
        /// Its latest visits, oldest first.
        trail: Vec<Footprint>,
        /// How many more it will make.
        hops: u8,
    },
    /// A discovery ant.
    Seek(Box<Seeker>),
    /// What a discovery ant found. The origin confirms each site with the site itself.
    Found {
        /// Who asked: the receiver, or a neighbour of it that cannot be dialled.
        origin: SiteId,
        /// The sites.
        sites: Vec<Signed<Advert>>,
    },
    /// A scripted ant, or a message about one.
    Scripted(Box<AntMessage>),
}

/// What a BlåtAnt ant saw at one site.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Footprint {
    /// The site.
    pub advert: Signed<Advert>,
    /// Its neighbours.
    pub links: Vec<HomeTag>,
}

/// A discovery ant.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seeker {
    /// Who asks.
    pub origin: SiteId,
    /// Where finds go: to the origin or, if that cannot be dialled, to a neighbour of it.
    pub reply_to: Signed<Advert>,
    /// What it seeks.
    pub query: Query,
    /// Matching sites that the origin knows already.
    pub except: Vec<HomeTag>,
    /// How it moves.
    pub movement: Movement,
    /// How often it may still be passed on.
    pub hops: u8,
}

/// How a discovery ant moves.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Movement {
    /// To one neighbour at a time, consulting each cache.
    Walk {
        /// Where it has been.
        visited: Vec<HomeTag>,
    },
    /// To every neighbour. A site answers only for itself.
    Flood {
        /// Drawn at random, so that a site passes each flood on once.
        id: u64,
    },
}

impl NestMessage {
    /// The most neighbours of one site.
    pub const MAX_LINKS: usize = 8;
    /// The most footprints in a trail.
    pub const MAX_TRAIL: usize = 15;
    /// The most sites in one find.
    pub const MAX_FOUND: usize = 3;
    /// The most sites in any other list.
    pub const MAX_SITES: usize = 72;
    /// The most bytes in an encoded query.
    pub(crate) const MAX_QUERY_BYTES: usize = 16 << 10;

    /// Every advert in the message. The network layer verifies each, and learns from them
    /// where sites listen.
    pub fn adverts(&self) -> Vec<&Signed<Advert>> {
        let mut adverts = vec![&self.sender];
        match &self.payload {
            NestPayload::News { sites, .. } | NestPayload::Found { sites, .. } => {
                adverts.extend(sites)
            }
            NestPayload::Introduce { site, .. } => adverts.push(site),
            NestPayload::Leave { successor } => adverts.extend(successor),
            NestPayload::Ant { trail, .. } => adverts.extend(trail.iter().map(|step| &step.advert)),
            NestPayload::Seek(seeker) => adverts.push(&seeker.reply_to),
            NestPayload::Scripted(scripted) => adverts.extend(scripted.adverts()),
            NestPayload::Probe { .. }
            | NestPayload::Suspect(_)
            | NestPayload::Link { .. }
            | NestPayload::Linked
            | NestPayload::Unlink => {}
        }
        adverts
    }

    /// Whether every list keeps to its limit. A Nest ignores a message that does not, so its
    /// adverts are not worth verifying.
    pub fn is_bounded(&self) -> bool {
        let few = |tags: &Vec<HomeTag>| tags.len() <= Self::MAX_SITES;
        self.links.len() <= Self::MAX_LINKS
            && match &self.payload {
                NestPayload::Probe { knows } => knows.iter().all(few),
                NestPayload::News { sites, knows } => {
                    sites.len() <= Self::MAX_SITES && knows.iter().all(few)
                }
                NestPayload::Ant { trail, .. } => {
                    trail.len() <= Self::MAX_TRAIL
                        && trail.iter().all(|step| step.links.len() <= Self::MAX_LINKS)
                }
                NestPayload::Seek(seeker) => {
                    let Seeker { query, except, movement, .. } = &**seeker;
                    few(except)
                        && !matches!(movement, Movement::Walk { visited } if !few(visited))
                        && codec::encode(query).len() <= Self::MAX_QUERY_BYTES
                }
                NestPayload::Found { sites, .. } => sites.len() <= Self::MAX_FOUND,
                NestPayload::Scripted(scripted) => scripted.is_bounded(),
                NestPayload::Suspect(_)
                | NestPayload::Link { .. }
                | NestPayload::Linked
                | NestPayload::Unlink
                | NestPayload::Introduce { .. }
                | NestPayload::Leave { .. } => true,
            }
    }
}
