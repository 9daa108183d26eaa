//! What can go wrong in a world beyond its conditions. By default nothing does, and nothing is
//! drawn for it.

use std::collections::BTreeSet;
use std::time::Duration;

use clap::ValueEnum;
use smartgrid_magate::Event;
use smartgrid_proto::message::{MaGateMessage, MemberMessage, MemberPayload, ReplicationMessage};
use smartgrid_proto::{
    Endorsement, Endorsements, Inventory, LeaderClaim, Member, SiteId, Statement, Timestamp,
};
use smartgrid_quorum::Message;

use super::{Fault, Purpose, World};

#[derive(Debug, Default)]
pub(crate) struct Hazards {
    /// The share of messages that are held up, so that later ones overtake them.
    pub(crate) late: f64,
    /// The share of messages that come a second time.
    pub(crate) repeated: f64,
    /// The pairs of which the first cannot reach the second.
    pub(crate) cuts: BTreeSet<(usize, usize)>,
    pub(crate) slowest_pull: Duration,
    pub(crate) failed_pulls: f64,
    /// How long an order takes to reach a runner, and a task to die.
    pub(crate) runner_lag: Duration,
    pub(crate) bug: Option<InjectedBug>,
}

/// A bug that the world puts into what it tells the state machines, which themselves carry none.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum InjectedBug {
    /// A commit is reported when it is written, before it is synced
    EarlyCommit,
    /// Commands are stamped as they arrive, so that no stamp fences a late grant
    FreshStamps,
    /// A runner's inventory leaves out what still runs, as if that had never started
    ShortInventory,

    /// A rival's request for a vote also counts as its vote
    StolenVotes,
    /// A checkpoint whose transfer has broken off is reported as having arrived
    EarlyCheckpoint,
}

impl World {
    /// A message that is made up, to come before this one.
    pub(super) fn forge(
        &self,
        from: SiteId,
        to: usize,
        message: &MaGateMessage,
    ) -> Option<MaGateMessage> {
        let MaGateMessage::Replication(job, ReplicationMessage::Member(sent)) = message else {
            return None;
        };
        let is_vote_request =
            matches!(sent.payload, MemberPayload::Quorum(Message::RequestVote(_)));
        (self.hazards.bug == Some(InjectedBug::StolenVotes) && is_vote_request).then(|| {
            let home = Member { site: self.nodes[to].id(), since: sent.to };
            let signed = self.nodes[self.index_of(from)].settings.key.sign(Endorsement {
                job: *job,
                by: Member { site: from, since: sent.from },
                claim: LeaderClaim { epoch: sent.epoch, home },
                statement: Statement::Votes(0),
            });
            let vote = MemberMessage {
                payload: MemberPayload::Quorum(Message::Vote),
                endorsements: Endorsements { latest: vec![signed], ..sent.endorsements.clone() },
                ..**sent
            };
            MaGateMessage::Replication(*job, ReplicationMessage::Member(vote.into()))
        })
    }

    pub(crate) fn chance(&mut self, share: f64) -> bool {
        share > 0.0 && self.random.f64() < share
    }

    /// `kill -9`: the daemon's connections close, its tasks run on, and what it wrote stays.
    pub(crate) fn kill(&mut self, node: usize) {
        self.close_connections(node);
        self.drop_daemon(node);
        self.note_fault(Fault::Kill);
    }

    /// The daemon and the tasks die, unsynced writes may too, and nothing tells the others.
    pub(crate) fn cut_power(&mut self, node: usize) {
        if self.nodes[node].is_unplugged {
            return;
        }
        self.drop_daemon(node);
        self.empty_disk_cache(node);
        self.nodes[node].replace_runner();
        self.nodes[node].is_unplugged = true;
        self.note_fault(Fault::PowerCut);
    }

    /// The machine is gone for good, with its disk.
    pub(crate) fn destroy(&mut self, node: usize) {
        self.cut_power(node);
        self.note_fault(Fault::DiskLost);
    }

    fn drop_daemon(&mut self, node: usize) {
        if self.nodes[node].daemon.is_some() && self.nodes[node].is_busy() {
            self.note_fault(Fault::CrashInCommit);
        }
        self.nodes[node].daemon = None;
    }

    /// The tasks die with their runner, and the daemon starts another.
    pub(crate) fn kill_runner(&mut self, node: usize) {
        let runner = self.nodes[node].replace_runner();
        self.note_fault(Fault::RunnerKill);
        self.notify_magate(node, Event::Attached(Inventory { runner, ..Inventory::default() }));
    }

    /// Starts a node that is down, with this time on its wall clock.
    pub(crate) fn restart(&mut self, node: usize, wall_clock: Timestamp) {
        self.nodes[node].is_unplugged = false;
        self.nodes[node].set_wall_clock(wall_clock);
        self.start(node);
    }

    /// As after a suspend: all the timers within this span are due at once.
    pub(crate) fn jump_clock(&mut self, node: usize, span: Duration) {
        let Some(daemon) = &mut self.nodes[node].daemon else { return };
        daemon.jumped += span;
        self.note_fault(Fault::ClockJump);
        self.settle(node, Purpose::Upkeep);
    }
}
