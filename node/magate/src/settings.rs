//! What a MaGate is told about its site.

use std::time::Duration;

use smartgrid_proto::{Address, Capacity, Credentials, Keypair, SiteId, SiteName};

/// A site's identity, resources and policy.
#[derive(Debug, Clone)]
pub struct Settings {
    /// The node's key, which signs adverts, agreements and certificates.
    pub key: Keypair,
    /// The node's certificate.
    pub credentials: Credentials,
    /// Where other nodes can reach this one.
    pub addresses: Vec<Address>,
    /// What the site has.
    pub capacity: Capacity,
    /// Whether it takes submissions.
    pub takes_submissions: bool,
    /// Whether its tasks are confined well enough to take other sites' work.
    pub takes_guests: bool,
    /// How long a site may be silent before its tasks are issued again.
    pub grace: Duration,
}

impl Settings {
    pub(crate) fn id(&self) -> SiteId {
        self.credentials.certificate().site
    }

    pub(crate) fn name(&self) -> &SiteName {
        &self.credentials.certificate().name
    }
}
