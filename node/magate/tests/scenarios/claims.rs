//! Nodes that claim a replicated job of which they are no members.

use std::collections::BTreeMap;

use smartgrid_magate::{Event, JobState, Residence};
use smartgrid_proto::message::{
    Command, MaGateMessage, MemberMessage, MemberPayload, Order, ReplicationMessage,
};
use smartgrid_proto::*;
use smartgrid_quorum::{Message, Position};

use crate::world::{GRACE, World, cores, secs, task};

/// The site that runs the job's one task. The first is its home, and those between may keep it.
const SITE: usize = 6;
const EPOCH: Epoch = Epoch(9);
const END: Position = Position { epoch: EPOCH, index: u64::MAX };

fn running_job() -> (World, JobId, [usize; 2]) {
    let mut world = World::new([0, 0, 0, 0, 0, 0, 1].map(cores));
    world.pass(secs(2));
    world.tapped = Some(Vec::new());
    let keepers = (1..SITE).map(|site| format!("s{site}")).collect();
    let (job, keepers) = world.replicate(Job { keepers, ..task(900_000).into() });
    world.run_until(|world| !world.runs.is_empty());
    (world, job, keepers)
}

fn replace(world: &mut World, job: JobId, site: usize) {
    world.kill(site);
    world.pass(2 * GRACE);
    let members = world.custody(world.home_of(job), job).unwrap().members;
    assert!(members.len() == 3 && members.iter().all(|it| it.site != world.id(site)));
}

fn assert_unharmed(mut world: World, job: JobId, home: usize) {
    world.pass(secs(30));
    for site in world.holders(job).into_iter().chain([SITE]).filter(|&site| site != home) {
        let (magate, store) = world.daemon(site);
        assert_eq!(magate.residence(store, job), Residence::At(world.id(home)), "at site {site}");
    }
    assert_eq!(world.finish(job).state(), JobState::Succeeded);
    assert_eq!((world.runs.len(), world.holders(job).len()), (1, 3));
}

/// What liars know who have overheard every message.
struct Overheard {
    certificate: Signed<JobCertificate>,
    members: BTreeMap<usize, Member>,
    endorsements: Vec<Endorsements>,
    /// The epoch that they name.
    epoch: Epoch,
}

impl Overheard {
    fn new(world: &World) -> Self {
        let (mut certificate, mut members, mut endorsements) = (None, BTreeMap::new(), Vec::new());
        for (_, to, message) in world.tapped.clone().unwrap() {
            match message {
                MaGateMessage::Replication(_, ReplicationMessage::Enlist(it, ..)) => {
                    certificate = Some(it.certificate)
                }
                MaGateMessage::Replication(_, ReplicationMessage::Member(it)) => {
                    members.insert(to, Member { site: world.id(to), since: it.to });
                    endorsements.push(it.endorsements);
                }
                _ => {}
            }
        }
        endorsements.dedup();
        Self { certificate: certificate.unwrap(), members, endorsements, epoch: EPOCH }
    }

    fn member(&self, world: &World, site: usize) -> Member {
        let stranger = Member { site: world.id(site), since: Stamp::default() };
        self.members.get(&site).copied().unwrap_or(stranger)
    }

    /// Sends something to every other member, and lets the answers be heard.
    fn send(&self, world: &mut World, liar: usize, shown: &Endorsements, payload: MemberPayload) {
        let from = self.member(world, liar);
        for (&to, member) in self.members.iter().filter(|(to, _)| **to != liar) {
            let sent = MemberMessage {
                from: from.since,
                to: member.since,
                endorsements: shown.clone(),
                epoch: self.epoch,
                payload: payload.clone(),
            };
            let sent = ReplicationMessage::Member(sent.into());
            let message = MaGateMessage::Replication(self.certificate.job, sent);
            world.tell(to, Event::Message { from: from.site, message });
        }
        world.pass(secs(1) / 100);
    }
}

/// The first liar asks for votes. Then, from each roster that the job has had, the liars sign
/// that it is the home, with and without a roster of their own. It acts so towards every node.
fn claim(world: &mut World, job: JobId, liars: &[usize]) {
    let ask = MemberPayload::Quorum(Message::RequestVote(END));
    Overheard::new(world).send(world, liars[0], &Endorsements::default(), ask);

    let heard = Overheard::new(world);
    let claim = LeaderClaim { epoch: EPOCH, home: heard.member(world, liars[0]) };
    let all = heard.endorsements.iter().flat_map(|it| &it.latest);
    let votes = Vec::from_iter(all.filter(|it| it.claim == claim).cloned());
    let sites = liars.iter().copied().chain([SITE, 0]).take(3);
    let own =
        Roster { version: 1 << 40, members: sites.map(|it| heard.member(world, it)).collect() };
    for base in &heard.endorsements {
        for statement in [Statement::Votes(0), Statement::Holds(own.clone())] {
            let sign = |&liar: &usize| {
                let (by, statement) = (heard.member(world, liar), statement.clone());
                world.nodes[liar].settings.key.sign(Endorsement { job, by, claim, statement })
            };
            let latest = liars.iter().map(sign).chain(votes.clone()).collect();
            let endorsements = Endorsements { latest, ..base.clone() };
            let append = Message::Append { after: END, entries: Vec::new(), settled: 0 };
            for payload in [MemberPayload::Quorum(append), MemberPayload::Dismiss(END)] {
                heard.send(world, liars[0], &endorsements, payload);
            }
            let proof = LeaderProof { certificate: heard.certificate.clone(), claim, endorsements };
            let attempts = vec![world.runs[0].launch.attempt.attempt];
            let command =
                Command::Job { job, proof: Some(proof.into()), attempts, order: Order::Cancel };
            for site in world.holders(job).into_iter().chain([SITE]) {
                let message =
                    MaGateMessage::Command { stamp: Stamp::default(), command: command.clone() };
                world.tell(site, Event::Message { from: claim.home.site, message });
            }
        }
    }
}

#[test]
fn a_node_that_never_held_the_job_cannot_claim_it() {
    let (mut world, job, keepers) = running_job();
    let stranger = (1..SITE).find(|site| !keepers.contains(site)).unwrap();
    claim(&mut world, job, &[stranger]);
    assert_eq!(world.custody(0, job).unwrap().epoch, Epoch(0));
    assert_unharmed(world, job, 0);
}

#[test]
fn two_former_keepers_cannot_claim_the_job_together() {
    let (mut world, job, keepers) = running_job();
    keepers.into_iter().for_each(|site| replace(&mut world, job, site));
    claim(&mut world, job, &keepers);
    assert_eq!(world.custody(0, job).unwrap().epoch, Epoch(0));
    assert_unharmed(world, job, 0);
}

/// A job with a former keeper, and a member that is cut off and has not heard of its removal.
fn stale_member() -> (World, JobId, [usize; 2]) {
    let (mut world, job, [former, stale]) = running_job();
    let roster = |world: &World, site| world.custody(site, job).unwrap().members.len();
    world.kill(former);
    world.run_until(|world| roster(world, 0) == 4);
    world.run_until(|world| roster(world, 0) == 3);
    world.nodes[stale].is_cut_off = true;
    world.pass(secs(5));
    assert_eq!(roster(&world, stale), 4);
    (world, job, [former, stale])
}

#[test]
fn a_former_keeper_cannot_use_up_the_epochs() {
    let (mut world, job, [former, stale]) = stale_member();
    let heard = Overheard { epoch: Epoch(u32::MAX), ..Overheard::new(&world) };
    let ask = MemberPayload::Quorum(Message::RequestVote(END));
    heard.send(&mut world, former, &Endorsements::default(), ask);
    world.nodes[stale].is_cut_off = false;
    world.pass(secs(30));
    let home = world.home_of(job);
    assert_unharmed(world, job, home);
}

#[test]
fn a_former_keeper_is_not_elected_by_a_member_that_missed_its_replacement() {
    let (mut world, job, [former, stale]) = stale_member();
    claim(&mut world, job, &[former]);
    assert_eq!(world.custody(stale, job).map(|it| it.epoch), Some(EPOCH), "it has voted");
    world.nodes[stale].is_cut_off = false;
    world.pass(secs(30));
    let home = world.home_of(job);
    assert_unharmed(world, job, home);
}

#[test]
fn the_first_home_cannot_take_the_job_back_once_it_is_replaced() {
    let (mut world, job, _) = running_job();
    replace(&mut world, job, 0);
    claim(&mut world, job, &[0]);
    world.pass(secs(30));
    let home = world.home_of(job);
    assert_unharmed(world, job, home);
}

#[test]
fn two_of_three_take_over_when_only_one_of_them_has_heard_of_a_replacement() {
    let (mut world, job, [_, stale]) = stale_member();
    world.kill(0);
    world.nodes[stale].is_cut_off = false;
    world.run_until(|world| !world.homes_of(job).is_empty());
    assert_eq!((world.finish(job).state(), world.runs.len()), (JobState::Succeeded, 1));
}

#[test]
fn a_newcomers_vote_counts_although_it_comes_before_those_that_prove_the_home() {
    let (mut world, job, [former, slow]) = running_job();
    world.kill(former);
    world.run_until(|world| world.custody(0, job).unwrap().members.len() == 4);
    world.nodes[slow].is_cut_off = true;
    world.run_until(|world| world.homes_of(job).is_empty());
    assert_eq!(world.custody(slow, job).unwrap().members.len(), 3);

    world.nodes[slow].is_cut_off = false;
    world.nodes[slow].latency *= 10;
    world.run_until(|world| !world.homes_of(job).is_empty());
    assert_eq!((world.finish(job).state(), world.runs.len()), (JobState::Succeeded, 1));
}

#[test]
fn a_member_follows_a_home_that_has_had_its_roster_proved_again_in_a_later_epoch() {
    let (mut world, job, [late, early]) = running_job();
    let custody = |world: &World, site| world.custody(site, job).unwrap();
    world.kill(late);
    world.run_until(|world| custody(world, early).members.len() == 4);
    world.nodes[early].is_cut_off = true;
    world.run_until(|world| world.homes_of(job).is_empty());
    world.start(late);
    world.run_until(|world| custody(world, late).members.len() == 4);
    world.pass(secs(2));

    world.nodes[early].is_cut_off = false;
    world.pass(secs(30));
    let home = world.home_of(job);
    assert_eq!(custody(&world, early).epoch, custody(&world, home).epoch);
    assert_unharmed(world, job, home);
}
