//! How a node proves that it has become the home of a job that another accepted.
//!
//! A member has a role by the word of the node that accepted the job, or by that of two members.
//! So no keeper, present or former, can give itself or an accomplice one.

use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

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

/// Signed by the node that accepted a job, it says whose word on the job is enough by itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobCertificate {
    /// The job.
    pub job: JobId,
    /// The node that accepted it, and is its home in the first epoch.
    pub origin: Member,
    /// That node's key. A job from store format 1 has one of its own, which its keepers share.
    pub key: PublicKey,
}

impl JobCertificate {
    fn is_authority(&self, site: SiteId) -> bool {
        site == self.origin.site || site.0 == self.key
    }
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

/// Names a job's home.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct LeaderClaim {
    /// The epoch.
    pub epoch: Epoch,
    /// The home in that epoch.
    pub home: Member,
}

/// What a member is to a job.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Role {
    /// It is on the roster, or has been.
    Keeper(Member),
    /// It has been voted for.
    Home(LeaderClaim),
}

/// One member's word for a role.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Endorsement {
    /// The job.
    pub job: JobId,
    /// Its site signs this.
    pub by: Member,
    /// What it vouches for.
    pub role: Role,
}

impl Signable for Endorsement {
    const DOMAIN: &'static str = "endorsement/1";
}

/// Endorsements of one job, each after those that make its signer a keeper.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Endorsements(pub Vec<Signed<Endorsement>>);

impl Endorsements {
    /// Enough for some 500 keepers in a row, each endorsed by the two before it.
    const MAX: usize = 1024;

    /// Whether they are enough for a role. Each must have been [added](Self::add).
    pub fn prove(&self, job: &JobCertificate, role: Role) -> bool {
        let mut signers = self.0.iter().filter(|it| it.role == role).map(|it| it.by.site);
        let first = signers.clone().next();
        signers.any(|site| job.is_authority(site) || Some(site) != first)
    }

    /// Whether this one would count, and bring a role closer to being proved.
    pub fn want(&self, job: &JobCertificate, new: &Endorsement) -> bool {
        new.job == job.job
            && self.0.len() < Self::MAX
            && !self.prove(job, new.role)
            && self.0.iter().all(|it| (it.by.site, it.role) != (new.by.site, new.role))
            && (job.is_authority(new.by.site) || self.prove(job, Role::Keeper(new.by)))
    }

    /// Adds those that it wants, up to the first that is forged.
    pub fn add(&mut self, job: &JobCertificate, others: &Self) {
        for new in others.0.iter().take(Self::MAX) {
            if self.want(job, new) {
                if !new.is_signed_by(new.by.site.0) {
                    return;
                }
                self.0.push(new.clone());
            }
        }
    }

    /// Those that bear on these members, or on the home in this epoch.
    #[must_use]
    pub fn about(&self, members: &[Member], epoch: Epoch) -> Self {
        let mut needed = BTreeSet::from_iter(members.iter().copied());
        let mut is_needed = |it: &Endorsement| {
            let is_needed = match it.role {
                Role::Keeper(member) => needed.contains(&member),
                Role::Home(claim) => claim.epoch == epoch,
            };
            needed.extend(is_needed.then_some(it.by));
            is_needed
        };
        let mut kept = Vec::from_iter(self.0.iter().rev().filter(|it| is_needed(it)).cloned());
        kept.reverse();
        Self(kept)
    }
}

/// Shows any node where a job is at home. Of two, the one of the higher epoch holds.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct LeaderProof {
    /// Where the endorsements begin.
    pub certificate: Signed<JobCertificate>,
    /// Names the home.
    pub claim: LeaderClaim,
    /// The votes for that home, and what makes their signers keepers.
    pub endorsements: Endorsements,
}

impl LeaderProof {
    /// Whether it proves anything of this job, and holds nothing forged or idle.
    pub fn is_for(&self, job: JobId) -> bool {
        let mut checked = Endorsements::default();
        checked.add(&self.certificate, &self.endorsements);
        checked == self.endorsements
            && checked.prove(&self.certificate, Role::Home(self.claim))
            && self.certificate.is_for(job)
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
