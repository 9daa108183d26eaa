//! How a node proves that it has become the home of a job that another accepted.

use serde::{Deserialize, Serialize};

use crate::{Epoch, JobId, PublicKey, Signable, Signed, SiteId, Stamp};

/// One node's copy of a replicated job. A node that loses its copy joins again as a new member, so
/// that what a member has promised is either kept or never contradicted.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Member {
    /// The node.
    pub site: SiteId,
    /// When it joined.
    pub since: Stamp,
}

/// Signed by the node that accepted a job, it names the key that the job's keepers share.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobCertificate {
    /// The job.
    pub job: JobId,
    /// The node that accepted it, and is its home in the first epoch.
    pub origin: Member,
    /// The job's own key.
    pub key: PublicKey,
}

impl Signable for JobCertificate {
    const DOMAIN: &'static str = "charter/1";
}

impl Signed<JobCertificate> {
    /// Whether the node that this job's id names has made it for this job.
    pub fn is_for(&self, job: JobId) -> bool {
        let origin = self.origin.site;
        self.job == job && origin.tag() == job.home && self.is_signed_by(origin.0)
    }
}

/// Signed with a job's key, it names the job's home.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct LeaderClaim {
    /// The epoch.
    pub epoch: Epoch,
    /// The home in that epoch.
    pub home: Member,
}

impl Signable for LeaderClaim {
    const DOMAIN: &'static str = "title/1";
}

/// Shows any node where a job is at home. Of two, the one of the higher epoch holds.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct LeaderProof {
    /// Vouches for the claim's key.
    pub certificate: Signed<JobCertificate>,
    /// Names the home.
    pub claim: Signed<LeaderClaim>,
}

impl LeaderProof {
    /// Whether it proves anything of this job.
    pub fn is_for(&self, job: JobId) -> bool {
        self.certificate.is_for(job) && self.claim.is_signed_by(self.certificate.key)
    }

    /// Its epoch.
    pub fn epoch(&self) -> Epoch {
        self.claim.epoch
    }

    /// The job's home in that epoch.
    pub fn home(&self) -> SiteId {
        self.claim.home.site
    }
}
