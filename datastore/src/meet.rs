//! The tables where the MaGate and the Nest meet. Each has one writer, and wakes the other part.
//!
//! | Table | Written by | Says |
//! | --- | --- | --- |
//! | [`OwnAdvert`] | MaGate | what this site has, and how busy it is |
//! | [`Searches`] | MaGate | which sites to seek |
//! | [`Watched`] | MaGate | whose life or death matters now |
//! | [`ReplicaPeers`] | MaGate | with whom it holds replicated jobs |
//! | [`Hints`] | MaGate | whom a declining site suggested |
//! | [`Sites`] | Nest | which sites are known, and whether they are alive |
//! | [`Neighbours`] | Nest | which of them it is linked to |
//! | [`Claims`] | Nest | whom they say they are linked to |
//! | [`OwnNews`] | Nest | what members have heard from this site, but not from this node |
//! | [`Twins`] | Nest, but this site's row by the MaGate | which sites run in two places at once |
//!
//! Those of scripted ants are in [`scripted`].

pub mod scripted;

use smartgrid_proto::{Advert, HomeTag, Query, Signed, SiteId, Stamp, Time};

use crate::{Store, table};

/// While a node knows at most this many other live sites, its Nest keeps in touch with them all.
pub const SMALL_COMMUNITY: usize = 64;

table! {
    /// This site's current advert. It exists before the Nest starts.
    pub OwnAdvert: () => Signed<Advert>;

    /// The discovery requests. What the Nest finds appears in [`Sites`], and stays there while
    /// the row does. For as long as the row exists, the Nest widens the search, with back-off,
    /// until it knows a live site that matches. Free room is sought only once for each round.
    pub Searches: Query => Search;

    /// The sites that run this node's tasks. The Nest keeps them in
    /// [`Sites`], seeks any that it does not know, and notices within seconds when one dies.
    pub Watched: SiteId => ();

    /// The sites that hold replicated jobs with this one, each with whether one of those is open.
    /// They are watched too, and then so closely that a takeover need not wait.
    pub ReplicaPeers: SiteId => bool;

    /// Verified adverts that reached the MaGate second-hand. The Nest takes each out, and
    /// confirms it with the site itself.
    pub Hints: SiteId => Signed<Advert>;

    /// The other sites that this node knows: all of a small community, a bounded share of a large
    /// one. A row is rewritten only when it changes.
    pub Sites: SiteId => Site;

    /// The sites that this one is linked to in the overlay. It is there for operators to look at.
    pub Neighbours: SiteId => ();

    /// What other sites have said of their own links: all of a small community, and in a large one
    /// the neighbours. It too is only there to be looked at.
    pub Claims: SiteId => Claim;
}

table! {
    /// This site's adverts from other boots or addresses, as members have sent them. They may be
    /// of any age. The MaGate takes each out.
    pub OwnNews: Stamp => Signed<Advert>;

    /// The sites, this one included, that run in two places at once, with the advert of each place.
    pub Twins: SiteId => [Signed<Advert>; 2];
}

/// A site's neighbours, by its latest message to this node.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Claim {
    /// The neighbours.
    pub links: Vec<HomeTag>,
    /// Since when it has said so. Where the two ends of a link differ, the later word holds.
    pub since: Time,
}

/// How hard to seek.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Search {
    /// Raised when the sites found so far have not agreed. Each rise makes the Nest seek others,
    /// more widely, even though it knows sites that match.
    pub round: u32,
}

/// What the Nest knows of another site.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Site {
    /// Its newest known advert.
    pub advert: Signed<Advert>,
    /// Whether it is alive.
    pub liveness: Liveness,
}

impl Site {
    /// The known sites, this one first.
    pub fn all(store: &Store) -> Vec<Self> {
        let own = store.row::<OwnAdvert>(&()).cloned();
        let own = own.map(|advert| Self { advert, liveness: Liveness::Up });
        own.into_iter().chain(store.rows::<Sites>().map(|(_, site)| site.clone())).collect()
    }
}

/// Whether a site is alive.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Liveness {
    /// It has lately been heard from, directly or by way of ants.
    Up,
    /// It does not answer, or has not since this node started.
    Down,
}
