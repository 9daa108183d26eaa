//! A replicated job at a node that is not its home: following the home, and missing it.

use std::collections::BTreeSet;
use std::time::Duration;

use smartgrid_datastore::StoreError;
use smartgrid_proto::message::{ChangeChunk, MaGateMessage, MemberPayload, ReplicationMessage};
use smartgrid_proto::{Epoch, LeaderClaim, Member, Object, Stamp, Time};
use smartgrid_quorum::{Body, Message, Position};

use super::copy::{CopyStage, JobCopy};
use super::leader::TICK;
use crate::context::Context;
use crate::home::Home;
use crate::home::kernel::retention;
use crate::timers::Timer;
use crate::{Effect, PullFailure, Transfer};

/// The least wait for a home that has gone down, as it may only be restarting. Each doubt that
/// leads nowhere doubles that.
const FIRST_DOUBT: Duration = Duration::from_secs(1);
/// How often a home that is up but silent is asked whether it still has the job.
const LONGEST_DOUBT: Duration = Duration::from_secs(300);

/// The time after which a trouble is reported again, as the home may have restarted.
const TROUBLE_PERIOD: Duration = Duration::from_secs(5);

/// How this site's quota stands.
#[derive(Debug, Clone, Copy)]
pub(super) struct QuotaState {
    /// Whether it is past it, and wants to be replaced.
    pub(super) is_crowded: bool,
    /// Whether it is past twice the quota, and takes only the files which no other keeper has
    /// taken.
    pub(super) is_overfull: bool,
}

/// When it next asks whether the job has a home, and the pause before that.
#[derive(Debug, Clone, Copy)]
struct Doubt {
    due: Time,
    pause: Duration,
}

#[derive(Debug, Default)]
pub(super) struct Follower {
    doubt: Option<Doubt>,
    /// How many epochs have begun since it heard a home.
    epochs: u8,
    /// Whether it has asked, and not stood or heard a home since.
    is_asking: bool,
    /// Who has voted for it. A newcomer's vote proves nothing, and waits here for those that do.
    voters: BTreeSet<Member>,
    /// A home that it knows only by a leader proof.
    pub(super) reported_home: Option<Member>,
    /// The append whose files are on their way, with the ticket of that transfer.
    awaited: Option<(Stamp, Member, Message<Member, ChangeChunk>)>,
    /// The index after which it has last left an append to the other keeper.
    declined: Option<u64>,
    /// Why the last such files did not arrive.
    /// It is over once the log reaches this index, as a replaced checkpoint is not sent again.
    failure: Option<(u64, PullFailure)>,
    /// What it has last told the home of its troubles, and when.
    told: Option<(String, Time)>,
    /// The index of the log that the job's rows are in line with, if any.
    pub(super) written: Option<u64>,
}

impl Follower {
    /// Whether it has asked after a home more than once, and in vain.
    pub(super) fn has_given_up(&self) -> bool {
        self.is_asking && self.doubt.is_some_and(|it| it.pause > 2 * FIRST_DOUBT)
    }
    pub(super) fn forget_home(&mut self) {
        *self = Self { epochs: self.epochs.saturating_add(1), ..Self::default() };
    }
}

impl JobCopy {
    fn misses_home(&self, cx: &Context) -> bool {
        self.replica
            .leader()
            .or(self.follower.reported_home)
            .is_none_or(|home| !self.is_alive(cx, home))
    }

    fn doubt_after(&mut self, cx: &mut Context, pause: Duration) {
        let due = cx.now + pause.mul_f64(1.0 + cx.random().f64());
        self.follower.doubt = Some(Doubt { due, pause });
        cx.wake_by(Timer::Replica(self.job), due);
    }

    pub(super) fn doubt_soon(&mut self, cx: &mut Context) {
        // Elections that fail come ever more slowly, so that one of them has the time it needs.
        let pause = FIRST_DOUBT * u32::from(self.follower.epochs.clamp(1, 8));
        if self.follower.doubt.is_none_or(|it| it.due > cx.now + 2 * pause) {
            self.doubt_after(cx, pause);
        }
    }

    pub(super) fn follow(&mut self, cx: &mut Context, home: &mut Home) -> Result<(), StoreError> {
        let (uptime, is_member) =
            (home.kernel.retention.uptime(cx.now), self.state.stage == CopyStage::Active);
        let is_homeless = !is_member || self.misses_home(cx);
        self.state.leaderless_since =
            is_homeless.then(|| self.state.leaderless_since.unwrap_or(uptime));
        match self.follower.doubt {
            _ if !is_member => {}
            None => self.doubt_after(cx, 2 * FIRST_DOUBT),
            Some(Doubt { due, .. }) if cx.now < due => cx.wake_by(Timer::Replica(self.job), due),
            Some(Doubt { pause, .. }) => {
                self.doubt(cx);
                self.doubt_after(cx, LONGEST_DOUBT.min(2 * pause));
            }
        }
        let settled = self.replica.settled();
        // A home that has just stepped down may well see the rest of its log made final.
        let is_early = self.state.rows > Some(settled)
            && is_member
            && self.follower.epochs > 0
            && !self.follower.is_asking;
        if !is_early && self.follower.written != Some(settled) {
            self.follower.written = None;
            self.follower.written = self.write_rows(cx, home, settled)?.then_some(settled);
            self.drop_replaced(cx, home, |_, _| true);
        }
        Ok(())
    }

    fn doubt(&mut self, cx: &mut Context) {
        let is_missed = self.misses_home(cx);
        let home = self.replica.leader().or(self.follower.reported_home);
        self.follower.is_asking = is_missed;
        // One that has forgotten a leader proof would otherwise never hear of the home again.
        self.follower.reported_home.take_if(|_| is_missed);
        for member in self.peers().into_iter().chain(home.filter(|_| is_missed)) {
            if (is_missed || Some(member) == home) && !cx.is_down(member.site) {
                self.tell(member, MemberPayload::Doubt(self.replica.last()));
            }
        }
        if is_missed && !self.replica.roster().is_empty() {
            cx.wake_by(Timer::LeaderSearch(self.job), cx.now);
        }
    }

    /// Answers another keeper that asks whether the job still has a home.
    pub(super) fn on_peer_doubt(&mut self, cx: &mut Context, from: Member, last: Position) {
        if !self.misses_home(cx) {
            if let Some(proof) = self.proof() {
                cx.send(
                    from.site,
                    MaGateMessage::Replication(self.job, ReplicationMessage::LeaderProof(proof)),
                );
            }
            // The other may have found the home without its copy.
            self.doubt_soon(cx);
        } else if last >= self.replica.last() {
            self.tell(from, MemberPayload::Support);
        } else {
            self.doubt_soon(cx);
        }
    }

    pub(super) fn on_support(&mut self, cx: &mut Context, by: Member) {
        if self.follower.is_asking && self.misses_home(cx) && self.replica.roster().contains(&by) {
            self.with_replica(cx.store, |replica, log| replica.stand(log));
        }
    }

    /// Counts the votes once they prove this member the home, and until then asks those who have
    /// not voted. If its log names a roster that is not proved yet, it needs a majority of both.
    pub(super) fn on_vote(&mut self, cx: &mut Context, by: Member) {
        let (me, last) = (self.replica.id(), self.replica.last());
        let claim = LeaderClaim { epoch: self.replica.epoch(), home: me };
        self.follower.voters.extend(self.endorsements.voters(claim).chain([by]));
        let voters = self.follower.voters.clone();
        if self.endorsements.prove(claim) || self.setup.secret.is_some() {
            self.with_replica(cx.store, |replica, log| {
                voters.iter().for_each(|&it| replica.handle(log, it, claim.epoch, Message::Vote))
            });
        }
        if self.replica.leader().is_none() && self.replica.voted() == Some(me) {
            let proved = self.endorsements.roster().into_iter().flat_map(|it| it.members.clone());
            for other in Vec::from_iter(proved.filter(|it| *it != me && !voters.contains(it))) {
                self.tell(other, MemberPayload::Quorum(Message::RequestVote(last)));
            }
        }
    }

    /// Takes an append only once it has the files that it names.
    pub(super) fn on_leader_message(
        &mut self,
        cx: &mut Context,
        (from, epoch): (Member, Epoch),
        message: Message<Member, ChangeChunk>,
        quota: QuotaState,
    ) {
        let (Message::Append { after, entries, settled }, true) =
            (&message, epoch == self.replica.epoch())
        else {
            return self
                .with_replica(cx.store, |replica, log| replica.handle(log, from, epoch, message));
        };
        let follower = &mut self.follower;
        (follower.epochs, follower.is_asking, follower.reported_home) = (0, false, Some(from));
        self.doubt_after(cx, LONGEST_DOUBT);
        let is_guest = self.guest_bytes() > 0;
        let held = self.replica.last().index;
        let trouble = match self.follower.failure.as_ref().filter(|(until, _)| held < *until) {
            _ if cx.availability.is_disk_full => Some("has a full disk".into()),
            _ if is_guest && quota.is_crowded => Some("is past its `keeper_quota`".into()),
            failure => failure.map(|(_, cause)| format!("cannot get the job's files: {cause}")),
        };
        let told = self.follower.told.as_ref();
        // The news that a trouble is over can be lost too, so it is repeated at each empty append.
        if told.map(|it| &it.0) != trouble.as_ref()
            || told.is_some_and(|it| it.1 + TROUBLE_PERIOD <= cx.now)
            || entries.is_empty()
        {
            self.follower.told = trouble.clone().map(|trouble| (trouble, cx.now));
            self.tell(from, MemberPayload::Trouble(trouble));
        }
        let objects = Vec::from_iter(files_in(&message));
        if objects.is_empty() {
            return self.take(cx, from, message);
        }
        // If the append comes again and is still not final, the job depends on this node. The home
        // has paused by then, so little more follows.
        let declines = is_guest
            && quota.is_overfull
            && (self.follower.declined.replace(after.index) != Some(after.index)
                || *settled > after.index);
        if !declines && !cx.availability.is_disk_full && self.follower.awaited.is_none() {
            let ticket = cx.stamp();
            self.follower.awaited = Some((ticket, from, message));
            cx.emit(Effect::Pull {
                from: from.site,
                transfer: Transfer::Copies(self.job, ticket),
                objects,
            });
        }
    }

    /// The files that are on their way here.
    pub(super) fn awaited_files(&self) -> impl Iterator<Item = Object> + '_ {
        self.follower.awaited.iter().flat_map(|(.., append)| files_in(append))
    }

    pub(super) fn on_pulled(
        &mut self,
        cx: &mut Context,
        ticket: Stamp,
        result: Result<(), PullFailure>,
    ) {
        if let Some((_, from, append)) = self.follower.awaited.take_if(|it| it.0 == ticket) {
            let Message::Append { after, entries, .. } = &append else { return };
            self.follower.failure =
                result.err().map(|cause| (after.index + entries.len() as u64, cause));
            if self.follower.failure.is_none() {
                retention::note_files(cx.store, self.job, files_in(&append));
                self.take(cx, from, append);
            }
        }
    }

    fn take(&mut self, cx: &mut Context, from: Member, append: Message<Member, ChangeChunk>) {
        self.with_replica(cx.store, |replica, log| {
            replica.handle(log, from, replica.epoch(), append)
        });
        cx.wake_within(Timer::Replica(self.job), TICK);
    }
}

fn files_in(message: &Message<Member, ChangeChunk>) -> impl Iterator<Item = Object> + '_ {
    let entries = if let Message::Append { entries, .. } = message { &entries[..] } else { &[] };
    let files = entries.iter().filter_map(|entry| match &entry.body {
        Body::Data(chunk) => Some(&chunk.files),
        Body::Opening | Body::Roster(_) => None,
    });
    files.flatten().copied()
}
