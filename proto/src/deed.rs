//! How a node proves that it has become the home of a job that another accepted.

use serde::{Deserialize, Serialize};

use crate::{Epoch, JobId, PublicKey, Signable, Signed, SiteId, Stamp};

/// One node's place among those that hold a job. A node that loses its copy never has that seat
/// again, so that what a seat has promised is either kept or never contradicted.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Seat {
    /// The node.
    pub site: SiteId,
    /// When it took the seat.
    pub since: Stamp,
}

/// Signed by the node that accepted a job, it names the key that the job's keepers share.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Charter {
    /// The job.
    pub job: JobId,
    /// The node that accepted it, and is its home in the first epoch.
    pub origin: Seat,
    /// The job's own key.
    pub key: PublicKey,
}

impl Signable for Charter {
    const DOMAIN: &'static str = "charter/1";
}

impl Signed<Charter> {
    /// Whether the node that this job's id names has made it for this job.
    pub fn is_for(&self, job: JobId) -> bool {
        let origin = self.origin.site;
        self.job == job && origin.tag() == job.home && self.is_signed_by(origin.0)
    }
}

/// Signed with a job's key, it names the job's home.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Title {
    /// The epoch.
    pub epoch: Epoch,
    /// The home in that epoch.
    pub home: Seat,
}

impl Signable for Title {
    const DOMAIN: &'static str = "title/1";
}

/// Shows any member where a job is at home. Of two, the one of the higher epoch holds.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Deed {
    /// Vouches for the title's key.
    pub charter: Signed<Charter>,
    /// Names the home.
    pub title: Signed<Title>,
}

impl Deed {
    /// Whether it proves anything of this job.
    pub fn is_for(&self, job: JobId) -> bool {
        self.charter.is_for(job) && self.title.is_signed_by(self.charter.key)
    }

    /// Its epoch.
    pub fn epoch(&self) -> Epoch {
        self.title.epoch
    }

    /// The job's home in that epoch.
    pub fn home(&self) -> SiteId {
        self.title.home.site
    }
}
