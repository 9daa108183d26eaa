//! The tables by which scripted ants are let loose, and tell what they have found.
//!
//! | Table | Written by | Says |
//! | --- | --- | --- |
//! | [`Trusted`] | the node | whose ants run here |
//! | [`Releases`] | MaGate | which ants to send |
//! | [`OwnReleases`] | Nest | what became of them |
//! | [`Leads`] | Nest | which sites a visiting ant has told of |

use std::collections::BTreeSet;
use std::sync::Arc;

use smartgrid_proto::message::scripted::{AntResults, Budget, Release};
use smartgrid_proto::{Advert, Signed, SiteId, Stamp};

use crate::table;

table! {
    /// Without a row, the default holds.
    pub Trusted: () => Trust;

    /// This site's new releases, by their stamps. The Nest takes each out.
    pub Releases: Stamp => Signed<Release>;

    /// The releases that the Nest has taken: all that are under way, and the latest of the others.
    pub OwnReleases: Stamp => OwnRelease;

    /// Verified adverts that ants have brought for the MaGate, which takes each out.
    pub Leads: SiteId => Signed<Advert>;
}

/// Whose ants a nest runs.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Trust {
    /// Whether it runs any. If so, it runs this site's own.
    pub is_enabled: bool,
    /// Whether it runs those of every inviter.
    pub inviters: bool,
    /// Further signers.
    pub sites: BTreeSet<SiteId>,
}

impl Default for Trust {
    fn default() -> Self {
        Self { is_enabled: true, inviters: true, sites: BTreeSet::new() }
    }
}

/// One of this site's releases.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct OwnRelease {
    /// What was released.
    pub release: Signed<Release>,
    /// Set once no ant is left.
    pub outcome: Option<Arc<ReleaseOutcome>>,
}

/// The result of a release.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ReleaseOutcome {
    /// What its ants have done.
    pub results: AntResults,
    /// What they have spent, with all that was lent to those that were lost.
    pub spent: Budget,
}
