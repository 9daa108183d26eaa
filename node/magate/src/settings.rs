//! What a MaGate is told about its site.

use std::time::Duration;

use serde::Deserialize;
use smartgrid_proto::{Address, Capacity, Credentials, Keypair, Needs, SiteId, SiteName};

use crate::{Policy, Priorities};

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
    /// Set if its slots come from a batch system, whose surveys then give the size of the site.
    pub batch: Option<BatchLimits>,
    /// The order in which it serves the queues in its wait queue.
    pub order: WaitOrder,
    /// How it sorts those queues into classes.
    pub priorities: Priorities,
    /// Whether it takes submissions.
    pub takes_submissions: bool,
    /// Whether its tasks are confined well enough to take other sites' work.
    pub takes_guests: bool,
    /// Which of those tasks may have the network, if the site gives it at all.
    pub guest_network: GuestNetwork,
    /// How long a site may be silent before its tasks are issued again.
    pub grace: Duration,
    /// What its operator decides about other sites' work, and about what has ended.
    pub policy: Policy,
}

/// The tasks that a site can keep to the addresses which guests may reach.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names say it")]
pub enum GuestNetwork {
    #[default]
    All,
    OutsideContainers,
    None,
}

impl GuestNetwork {
    pub(crate) fn allows(self, needs: &Needs) -> bool {
        match self {
            Self::All => true,
            Self::OutsideContainers => !needs.network || needs.image.is_none(),
            Self::None => !needs.network && needs.processes.is_none(),
        }
    }
}

/// How a site spares its batch system.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct BatchLimits {
    /// The most of its batch jobs that wait in the queue at once.
    pub max_queued: usize,
    /// How long it keeps a batch job for which it has no task.
    pub linger: Duration,
}

/// Which of the queues that wait at a site gets its next free slots.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WaitOrder {
    /// The site's own users first. Then the home, and of its users the one, that holds fewest
    /// cores; equals take turns. The classes order each user's queues, and the first turn.
    #[default]
    Fair,
    /// The one in the highest class, whoever it belongs to.
    Classes,
    /// The one whose first task has waited longest, as in one central queue.
    Fifo,
}

impl Settings {
    /// The grace period of a site whose operator sets none.
    pub const DEFAULT_GRACE: Duration = Duration::from_secs(60);

    pub(crate) fn id(&self) -> SiteId {
        self.credentials.certificate().site
    }

    pub(crate) fn name(&self) -> &SiteName {
        &self.credentials.certificate().name
    }
}
