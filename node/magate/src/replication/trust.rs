//! Whose word counts about a job: the endorsements that a member gives, gathers and asks for.

use smartgrid_datastore::{Store, table};
use smartgrid_proto::message::MemberPayload;
use smartgrid_proto::{
    Endorsement, Endorsements, Epoch, JobId, Keypair, LeaderClaim, LeaderProof, Member, Role,
    SiteId,
};
use smartgrid_quorum::{Body, Entry, MEMBERS, Message};

use super::copy::{CopyStage, JobCopy};
use crate::context::Context;

table! {
    pub(super) Endorsed: JobId => Endorsements, in Endorsements;
}

impl JobCopy {
    /// Names the home that it knows, unless that is the first, which needs no leader proof.
    pub(super) fn proof(&self) -> Option<LeaderProof> {
        let claim = LeaderClaim { epoch: self.replica.epoch(), home: self.replica.leader()? };
        (claim.epoch > Epoch::default()).then(|| LeaderProof {
            certificate: self.setup.certificate.clone(),
            claim,
            endorsements: self.endorsements.about(&[], claim.epoch),
        })
    }

    /// Signs for the members on its roster and for its vote, as far as those still lack proof.
    pub(super) fn endorse(&mut self, cx: &mut Context) {
        if self.state.stage != CopyStage::Active {
            return;
        }
        let (replica, certificate) = (&self.replica, &self.setup.certificate);
        let vote = replica.leader().or(replica.voted());
        let vote = vote.map(|home| LeaderClaim { epoch: replica.epoch(), home });
        let keepers = replica.roster().iter().filter(|it| it.site != certificate.origin.site);
        let vote = vote.filter(|claim| claim.epoch > Epoch::default()).map(Role::Home);
        for role in keepers.map(|&member| Role::Keeper(member)).chain(vote) {
            let site = if self.setup.secret.is_some() { SiteId(certificate.key) } else { cx.me() };
            let new = Endorsement { job: self.job, by: Member { site, ..replica.id() }, role };
            if self.endorsements.want(certificate, &new) {
                let shared = self.setup.secret.map(|secret| Keypair::from_seed(secret.0));
                self.endorsements.0.push(shared.as_ref().unwrap_or(&cx.settings.key).sign(new));
                cx.store.put::<Endorsed>(&self.job, &self.endorsements);
            }
        }
    }

    /// Whether the sender has the role to say this. If so, keeps the endorsements that came with it.
    pub(super) fn trusts(
        &mut self,
        store: &mut Store,
        (from, epoch): (Member, Epoch),
        payload: &MemberPayload,
        endorsements: &Endorsements,
    ) -> bool {
        let (certificate, roster) = (&self.setup.certificate, self.replica.roster());
        let mut known = self.endorsements.about(roster, self.replica.epoch());
        known.add(certificate, endorsements);
        let is_home = match epoch {
            // By its site: this copy may stem from an earlier try at replicating the job.
            Epoch(0) => from.site == certificate.origin.site,
            _ => known.prove(certificate, Role::Home(LeaderClaim { epoch, home: from })),
        };
        let is_member = is_home
            || from.site == certificate.origin.site
            || roster.contains(&from)
            || self.replica.followers().any(|(follower, _)| follower == from)
            || (roster.is_empty() && known.prove(certificate, Role::Keeper(from)));
        let is_allowed = match payload {
            MemberPayload::Quorum(Message::Append { entries, .. }) => {
                is_home && entries.iter().all(|entry| is_sound(entry, epoch))
            }
            MemberPayload::Quorum(Message::TakeOver) | MemberPayload::Dismiss(_) => is_home,
            _ => is_member,
        };
        if is_allowed && known != self.endorsements {
            store.put::<Endorsed>(&self.job, &known);
            self.endorsements = known;
        }
        is_allowed
    }
}

fn is_sound<D>(entry: &Entry<Member, D>, leader: Epoch) -> bool {
    let is_roster = |roster: &[Member]| {
        let is_twice = |at: usize| roster[..at].contains(&roster[at]);
        (MEMBERS..=MEMBERS + 1).contains(&roster.len()) && !(0..roster.len()).any(is_twice)
    };
    entry.epoch <= leader && !matches!(&entry.body, Body::Roster(it) if !is_roster(it))
}
