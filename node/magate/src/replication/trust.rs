//! Whose word counts about a job: the endorsements that a member gives, gathers and asks for.

use smartgrid_datastore::{Store, table};
use smartgrid_proto::message::MemberPayload;
use smartgrid_proto::{
    Endorsement, Endorsements, Epoch, JobId, Keypair, LeaderClaim, LeaderProof, Member, Roster,
    SiteId, Statement,
};
use smartgrid_quorum::{Body, Entry, MEMBERS, Message};

use super::copy::{CopyStage, JobCopy};
use crate::context::Context;

table! {
    pub(super) Endorsed: JobId => Endorsements, in Endorsements;
}

impl JobCopy {
    /// Names the home that it follows or is; one that merely has the votes may never count them.
    /// The first home needs no proof, and shows one only to tell that the roster has changed.
    pub(super) fn proof(&self) -> Option<LeaderProof> {
        let claim = LeaderClaim { epoch: self.replica.epoch(), home: self.replica.leader()? };
        let is_needed = claim.epoch > Epoch::default() || self.endorsements.has_roster_changed();
        (is_needed && self.endorsements.prove(claim)).then(|| LeaderProof {
            certificate: self.setup.certificate.clone(),
            claim,
            endorsements: self.endorsements.proving(),
        })
    }

    /// Signs for its roster and for its vote, as far as those still lack proof.
    pub(super) fn endorse(&mut self, cx: &mut Context) {
        let replica = &self.replica;
        let (epoch, leader, version) = (replica.epoch(), replica.leader(), replica.roster_index());
        // With a shared key any signature is proof, so only an elected home gets one.
        let vote = leader.or(replica.voted().filter(|_| self.setup.secret.is_none()));
        let Some(home) = vote.filter(|_| self.state.stage == CopyStage::Active) else { return };
        let claim = LeaderClaim { epoch, home };
        if leader.is_some() && replica.last().epoch == epoch && version > self.roster_version() {
            let roster = Roster { version, members: replica.roster().to_vec() };
            self.sign(cx, claim, Statement::Holds(roster));
        }
        if epoch > Epoch::default() {
            self.sign(cx, claim, Statement::Votes(self.roster_version()));
        }
    }

    fn sign(&mut self, cx: &mut Context, claim: LeaderClaim, statement: Statement) {
        let certificate = &self.setup.certificate;
        let site = if self.setup.secret.is_some() { SiteId(certificate.key) } else { cx.me() };
        let by = Member { site, ..self.replica.id() };
        let new = Endorsement { job: self.job, by, claim, statement };
        if self.endorsements.want(certificate, &new) {
            let shared = self.setup.secret.map(|secret| Keypair::from_seed(secret.0));
            self.endorsements.insert(shared.as_ref().unwrap_or(&cx.settings.key).sign(new));
            cx.store.put::<Endorsed>(&self.job, &self.endorsements);
        }
    }

    /// Keeps those of another node's endorsements that count, and leaves an epoch that they prove over.
    pub(super) fn gather(&mut self, store: &mut Store, endorsements: &Endorsements) {
        if self.endorsements.add(&self.setup.certificate, endorsements) {
            store.put::<Endorsed>(&self.job, &self.endorsements);
            self.replica.observe(self.endorsements.home().map(|it| it.epoch).unwrap_or_default());
        }
    }

    /// That of the latest roster that is proved.
    pub(super) fn roster_version(&self) -> u64 {
        self.endorsements.roster().map_or(0, |it| it.version)
    }

    /// The members by the latest proved roster, and by its log unless that is behind.
    pub(super) fn electorate(&self) -> impl Iterator<Item = Member> {
        let proved = self.endorsements.roster().into_iter().flat_map(|it| &it.members);
        let is_ahead = self.replica.roster_index() > self.roster_version();
        proved.chain(self.replica.roster().iter().filter(move |_| is_ahead)).copied()
    }

    /// Whether the sender has the role to say this.
    pub(super) fn trusts(&self, (from, epoch): (Member, Epoch), payload: &MemberPayload) -> bool {
        let is_origin = from.site == self.origin().site;
        let is_deposed = self.endorsements.home().is_some_and(|it| it.epoch > epoch);
        let is_home = !is_deposed
            && match epoch {
                // By its site: this copy may stem from an earlier try at replicating the job.
                Epoch(0) => is_origin,
                _ => {
                    self.endorsements.prove(LeaderClaim { epoch, home: from })
                        || (self.replica.epoch(), self.replica.leader()) == (epoch, Some(from))
                }
            };
        let is_member = is_home || self.electorate().any(|member| member == from);
        match payload {
            MemberPayload::Quorum(Message::Append { entries, .. }) => {
                is_home && entries.iter().all(|entry| is_sound(entry, epoch))
            }
            MemberPayload::Quorum(Message::TakeOver) | MemberPayload::Dismiss(_) => is_home,
            MemberPayload::Quorum(Message::RequestVote(_)) => is_member,
            _ => is_member || is_origin || self.replica.followers().any(|it| it.0 == from),
        }
    }
}

fn is_sound<D>(entry: &Entry<Member, D>, leader: Epoch) -> bool {
    let is_roster = |roster: &[Member]| {
        let is_twice = |at: usize| roster[..at].contains(&roster[at]);
        (MEMBERS..=MEMBERS + 1).contains(&roster.len()) && !(0..roster.len()).any(is_twice)
    };
    entry.epoch <= leader && !matches!(&entry.body, Body::Roster(it) if !is_roster(it))
}
