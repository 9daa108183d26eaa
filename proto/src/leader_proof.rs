//! How a node proves that it has become the home of a job that another accepted.
//!
//! The node that accepted the job signs its first roster, and two members of each roster sign the
//! next. A majority of the latest roster elects a home. Whoever knows a roster goes on from there,
//! so to that node the signature of a member that has left it counts for nothing.

use serde::{Deserialize, Serialize};
use smartgrid_quorum::MEMBERS;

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

/// Signed by the node that accepted a job, it says who signs the job's first roster.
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
    /// Whether the job's keepers share a key, whose signature proves a home without any roster.
    pub fn has_shared_key(&self) -> bool {
        self.key != self.origin.site.0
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

/// A job's members at some point of its log.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Roster {
    /// The index of the entry that names them.
    pub version: u64,
    /// Three, or four while one is being replaced.
    pub members: Vec<Member>,
}

/// What a member says of a home.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Statement {
    /// It follows that home, and holds this roster and an entry of that epoch. When two say so of
    /// one epoch, no later home can lack the roster.
    Holds(Roster),
    /// It votes for that home. The vote counts in no roster before this version.
    Votes(u64),
}

/// One member's signed statement.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Endorsement {
    /// The job.
    pub job: JobId,
    /// Its site signs this.
    pub by: Member,
    /// The home that it is about.
    pub claim: LeaderClaim,
    /// What it says.
    pub statement: Statement,
}

impl Endorsement {
    fn roster(&self) -> Option<&Roster> {
        match &self.statement {
            Statement::Holds(roster) => Some(roster),
            Statement::Votes(_) => None,
        }
    }

    fn is_vote(&self) -> bool {
        self.roster().is_none()
    }

    /// Whether one site has made both, and they are of one kind. Only the later is then kept.
    fn competes_with(&self, other: &Self) -> bool {
        (self.by.site, self.is_vote()) == (other.by.site, other.is_vote())
    }

    fn recency(&self) -> (Epoch, Option<u64>) {
        (self.claim.epoch, self.roster().map(|it| it.version))
    }
}

impl Signable for Endorsement {
    const DOMAIN: &'static str = "endorsement/1";
}

/// What is known of one job's rosters and homes. One that comes from another node says nothing
/// until it has been [added](Self::add) to one's own.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Endorsements {
    /// Those that prove each roster, in order.
    pub rosters: Vec<Signed<Endorsement>>,
    /// Those that prove a home which was elected after the last roster was signed.
    pub votes: Vec<Signed<Endorsement>>,
    /// The latest vote of each member of that roster, and its latest word for another roster.
    pub latest: Vec<Signed<Endorsement>>,
}

impl Endorsements {
    /// Replacing a member takes four, so this is enough for 500 in a row.
    const MAX: usize = 2048;
    /// The most in `votes` and `latest` together, with a roster of four.
    const MAX_OTHERS: usize = 12;

    /// The latest roster that is proved.
    pub fn roster(&self) -> Option<&Roster> {
        self.rosters.last()?.roster()
    }

    /// Whether any roster after the first is proved.
    pub fn has_roster_changed(&self) -> bool {
        self.rosters.len() > 1
    }

    /// Whether one more replacement could be proved.
    pub fn has_room(&self) -> bool {
        self.rosters.len() + 4 <= Self::MAX
    }

    /// The latest home that is proved.
    pub fn home(&self) -> Option<LeaderClaim> {
        self.votes.last().or(self.rosters.last()).map(|it| it.claim)
    }

    /// Whether this home is proved, and no later one.
    pub fn prove(&self, claim: LeaderClaim) -> bool {
        self.home() == Some(claim)
    }

    /// The members whose latest vote is for this home.
    pub fn voters(&self, claim: LeaderClaim) -> impl Iterator<Item = Member> {
        self.votes_for(claim).map(|it| it.by)
    }

    fn votes_for(&self, claim: LeaderClaim) -> impl Iterator<Item = &Signed<Endorsement>> {
        self.latest.iter().filter(move |it| it.is_vote() && it.claim == claim)
    }

    /// Whether this one would count, and is news.
    pub fn want(&self, job: &JobCertificate, new: &Endorsement) -> bool {
        self.counts(job, new)
            && self.latest.iter().all(|it| !it.competes_with(new) || it.recency() < new.recency())
    }

    fn counts(&self, job: &JobCertificate, new: &Endorsement) -> bool {
        let counts = match (&new.statement, self.rosters.last().zip(self.roster())) {
            (Statement::Votes(_), None) => job.has_shared_key() && new.by.site.0 == job.key,
            (Statement::Holds(_), None) => {
                !job.has_shared_key()
                    && new.by.site == job.origin.site
                    && new.claim == LeaderClaim { epoch: Epoch::default(), home: new.by }
            }
            (Statement::Votes(version), Some((last, roster))) => {
                roster.members.contains(&new.by)
                    && *version <= roster.version
                    && new.claim.epoch > last.claim.epoch
            }
            (Statement::Holds(next), Some((last, roster))) => {
                // Members that missed the proof of a roster prove it again, for their later home.
                let is_again = next == roster && new.claim.epoch > last.claim.epoch;
                roster.members.contains(&new.by)
                    && next.members.contains(&new.by)
                    && (next.version > roster.version || is_again)
                    && new.claim.epoch >= last.claim.epoch
                    && self.rosters.len() < Self::MAX
            }
        };
        counts
            && new.job == job.job
            && new.roster().is_none_or(|it| (MEMBERS..=MEMBERS + 1).contains(&it.members.len()))
    }

    /// Adds one that it [wants](Self::want), and whose signature is good.
    pub fn insert(&mut self, new: Signed<Endorsement>) {
        self.latest.retain(|it| !it.competes_with(&new));
        let agrees =
            |it: &&Signed<Endorsement>| (it.claim, &it.statement) == (new.claim, &new.statement);
        let second = self.latest.iter().find(agrees).cloned();
        match new.roster() {
            Some(roster) if second.is_some() || self.rosters.is_empty() => {
                self.latest.retain(|it| {
                    it.is_vote()
                        && roster.members.contains(&it.by)
                        && it.claim.epoch > new.claim.epoch
                });
                self.votes.clear();
                self.rosters.extend(second.into_iter().chain([new]));
            }
            _ => self.latest.push(new),
        }
        self.count_votes();
    }

    fn count_votes(&mut self) {
        let majority = self.roster().map_or(1, |roster| roster.members.len() / 2 + 1);
        let claims = self.latest.iter().filter(|it| it.is_vote()).map(|it| it.claim);
        let elected = claims.filter(|&claim| self.votes_for(claim).count() >= majority).max();
        let is_later = |claim: &LeaderClaim| self.home().is_none_or(|it| it.epoch < claim.epoch);
        if let Some(claim) = elected.filter(is_later) {
            self.votes = self.votes_for(claim).cloned().collect();
        }
    }

    /// Adds those that it wants, up to the first that is forged. Says whether there were any.
    pub fn add(&mut self, job: &JobCertificate, others: &Self) -> bool {
        let mut has_changed = false;
        let all = others.rosters.iter().chain(&others.votes).chain(&others.latest);
        for (at, new) in all.take(Self::MAX + Self::MAX_OTHERS).enumerate() {
            // A proof of a roster stands, even if one of its two signers has said more since.
            let completes = |other: &Signed<Endorsement>| {
                (other.claim, &other.statement) == (new.claim, &new.statement)
                    && other.by != new.by
                    && self.counts(job, other)
                    && other.is_signed_by(other.by.site.0)
            };
            let beside = if at % 2 == 1 { at + 1 } else { at.saturating_sub(1) };
            let is_proof = || {
                at < others.rosters.len()
                    && !new.is_vote()
                    && others.rosters.get(beside).is_some_and(completes)
            };
            if self.want(job, new) || (self.counts(job, new) && is_proof()) {
                if !new.is_signed_by(new.by.site.0) {
                    break;
                }
                self.insert(new.clone());
                has_changed = true;
            }
        }
        has_changed
    }

    /// Without those that prove nothing yet.
    #[must_use]
    pub fn proving(&self) -> Self {
        Self { latest: Vec::new(), ..self.clone() }
    }
}

/// Shows any node where a job is at home. Of two, the one of the higher epoch holds.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct LeaderProof {
    /// Where the endorsements begin.
    pub certificate: Signed<JobCertificate>,
    /// Names the home.
    pub claim: LeaderClaim,
    /// The job's rosters, and the votes for that home.
    pub endorsements: Endorsements,
}

impl LeaderProof {
    /// Checks it, going on from what is known of the job. If it holds, returns it with all of that.
    pub fn check(&self, job: JobId, mut known: Endorsements) -> Option<Self> {
        if !self.certificate.is_for(job) {
            return None;
        }
        known.add(&self.certificate, &self.endorsements);
        known.prove(self.claim).then(|| Self { endorsements: known.proving(), ..self.clone() })
    }

    /// Of two proofs, the higher is the later.
    pub fn recency(&self) -> (Epoch, Option<u64>) {
        (self.epoch(), self.endorsements.roster().map(|it| it.version))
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Keypair, SiteId, Stamp};

    #[test]
    fn the_proof_of_a_roster_counts_although_one_of_its_signers_has_said_more_since() {
        let keys = [0, 1, 2, 3].map(|seed| Keypair::from_seed([seed; 32]));
        let members =
            keys.each_ref().map(|it| Member { site: SiteId(it.public()), since: Stamp::default() });
        let job = JobId { home: members[0].site.tag(), number: 1 };
        let certificate = JobCertificate { job, origin: members[0], key: keys[0].public() };
        let holds = |by: usize, epoch, count: usize| {
            let roster = Roster { version: count as u64, members: members[..count].into() };
            let claim = LeaderClaim { epoch: Epoch(epoch), home: members[0] };
            keys[by].sign(Endorsement {
                job,
                by: members[by],
                claim,
                statement: Statement::Holds(roster),
            })
        };
        let with = |all: &[Signed<Endorsement>]| {
            let mut known = Endorsements::default();
            all.iter().for_each(|it| known.insert(it.clone()));
            known
        };
        let proved = with(&[holds(0, 0, 3), holds(0, 0, 4), holds(1, 0, 4)]);
        let mut behind = with(&[holds(0, 0, 3), holds(0, 3, 4)]);
        assert!(behind.add(&certificate, &proved));
        assert_eq!(behind.roster().map(|it| it.version), Some(4));
    }
}
