//! One value of every variant that concerns replicated jobs.

use smartgrid_proto::message::*;
use smartgrid_proto::*;
use smartgrid_quorum::{Body, Entry, Message as Quorum, Position};

use crate::samples::{BLOB, JOB, TREE, founder, key, site};

const SINCE: Stamp = Stamp { boot: 2, sequence: 3 };
const LAST: Position = Position { epoch: Epoch(4), index: 5 };

fn member(seed: u8) -> Member {
    Member { site: site(seed), since: SINCE }
}

fn certificate() -> Signed<JobCertificate> {
    key(1).sign(JobCertificate { job: JOB, origin: member(1), key: key(7).public() })
}

fn endorsements() -> Endorsements {
    let claim = LeaderClaim { epoch: Epoch(3), home: member(2) };
    let signed =
        |statement| vec![key(1).sign(Endorsement { job: JOB, by: member(1), claim, statement })];
    Endorsements {
        rosters: signed(Statement::Holds(Roster { version: 4, members: vec![member(2)] })),
        votes: signed(Statement::Votes(5)),
        latest: signed(Statement::Votes(6)),
    }
}

pub(crate) fn proof() -> LeaderProof {
    LeaderProof {
        certificate: certificate(),
        claim: LeaderClaim { epoch: Epoch(3), home: member(2) },
        endorsements: endorsements(),
    }
}

fn payloads() -> impl Iterator<Item = MemberPayload> {
    let chunk = ChangeChunk {
        format: 3,
        writes: vec![1].into(),
        files: vec![BLOB.into(), Object::Tree(TREE)],
        status: Some(vec![2].into()),
    };
    let bodies = [Body::Opening, Body::Roster(vec![member(1)]), Body::Data(chunk)];
    let entries = bodies.map(|body| Entry { epoch: Epoch(6), body }).into();
    let quorum = [
        Quorum::Append { after: LAST, entries, settled: 7 },
        Quorum::Holds { index: 1, settled: 2 },
        Quorum::Lacks { index: 3, retry: 4 },
        Quorum::RequestVote(LAST),
        Quorum::Vote,
        Quorum::TakeOver,
        Quorum::Outdated,
    ];
    let others = [
        MemberPayload::Doubt(LAST),
        MemberPayload::Support,
        MemberPayload::Dismiss(LAST),
        MemberPayload::Trouble(Some("t".into())),
    ];
    quorum.map(MemberPayload::Quorum).into_iter().chain(others)
}

pub(crate) fn messages() -> Vec<Message> {
    let (secret, keep) = (Some(Secret([7; 32])), Span::from_millis(8));
    let setup =
        ReplicaSetup { origin: founder(), certificate: certificate(), secret, keep, format: 9 };
    let refusals = [
        KeeperRefusal::Closed,
        KeeperRefusal::Unwelcome,
        KeeperRefusal::NoRoom(Size(1)),
        KeeperRefusal::Full,
        KeeperRefusal::TooOld,
    ];
    let to = Stamp { boot: 10, sequence: 11 };
    let outgoing = payloads().map(|payload| MemberMessage {
        from: SINCE,
        to,
        endorsements: endorsements(),
        epoch: Epoch(13),
        payload,
    });
    let plain = [
        ReplicationMessage::Enlist(setup.into(), Size(14), Some(proof())),
        ReplicationMessage::Enlisted(Ok(SINCE)),
        ReplicationMessage::Gone(SINCE),
        ReplicationMessage::Where,
        ReplicationMessage::LeaderProof(proof()),
    ];
    let all = plain.into_iter().chain(refusals.map(|why| ReplicationMessage::Enlisted(Err(why))));
    let all = all.chain(outgoing.map(|sent| ReplicationMessage::Member(sent.into())));
    all.map(|message| Message::MaGate(MaGateMessage::Replication(JOB, message))).collect()
}
