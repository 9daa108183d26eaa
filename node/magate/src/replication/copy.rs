//! This node's copy of one replicated job: what is on disk, and what home and keeper both do.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use smartgrid_datastore::{Mark, Store, StoreError, table};
use smartgrid_proto::message::{
    ChangeChunk, MaGateMessage, MemberMessage, MemberPayload, ReplicaSetup, ReplicationMessage,
};
use smartgrid_proto::{Endorsements, Epoch, JobId, LeaderProof, Member, Object, SiteId, Stamp};
use smartgrid_quorum::{Body, Driver, Entry, HardState, Message, Replica};
use tracing::error;

use super::follower::{Follower, QuotaState};
use super::leader::Leader;
use super::trust::Endorsed;
use crate::Effect;
use crate::context::Context;
use crate::home::Home;
use crate::home::kernel::retention;
use crate::timers::Timer;

table! {
    ReplicaSetups: JobId => ReplicaSetup, in ReplicaSetups;
}

table! {
    Copies: JobId => Row, in Copies;
}

table! {
    /// Each replicated job's log of changes, by index.
    pub(super) Changes: (JobId, u64) => Entry<Member, ChangeChunk>, in Changes;
}

/// The size at which an append takes no further entry.
const APPEND_BYTES: usize = 1 << 20;
/// How far one member's word moves the epoch, so that none can use them all up.
const MAX_EPOCH_STEP: u32 = 64;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Row {
    since: Stamp,
    hard_state: HardState<Member>,
    state: CopyState,
}

/// The state of a copy that outlasts a restart.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct CopyState {
    pub(super) stage: CopyStage,
    /// Whether the job ran unreplicated before.
    pub(super) was_plain: bool,
    /// At the node that accepted it: whether the log has all the rows that the job had before.
    pub(super) is_logged: bool,
    /// Whether the node that accepted it has been revoked.
    pub(super) is_origin_revoked: bool,
    /// The index up to which the job's rows follow its log; `None` if they must be made anew.
    pub(super) rows: Option<u64>,
    /// Roughly, the bytes in its log, rows and files.
    pub(super) size: u64,
    /// This node's uptime when it learned that the job had ended, or had been fetched if its
    /// retention counts from then; and when the job lost its home.
    pub(super) ended: Option<u64>,
    pub(super) leaderless_since: Option<u64>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum CopyStage {
    /// It is a member of the job.
    #[default]
    Active,
    /// It comes from a backup, and is only there to be read.
    Retired,
    Erasing,
    Gone,
}

#[derive(Debug)]
pub(super) struct JobCopy {
    pub(super) job: JobId,
    pub(super) setup: ReplicaSetup,
    pub(super) replica: Replica<Member>,
    pub(super) state: CopyState,
    pub(super) endorsements: Endorsements,
    /// What it knows in each role. Both start afresh with each epoch.
    pub(super) leader: Box<Leader>,
    pub(super) follower: Follower,
    /// The members that have said that their copy is gone.
    pub(super) gone: BTreeSet<Member>,
    /// The epoch that the roles are of, and whether it leads in it.
    term: (Epoch, bool),
    /// The index up to which the kernel has been told how the job stands.
    pub(super) published: u64,
    /// It is written before any message goes.
    saved: Option<Row>,
    outgoing: Vec<(Member, Epoch, MemberPayload)>,
}

pub(crate) fn is_replicated(store: &Store, job: JobId) -> Result<bool, StoreError> {
    Ok(store.get::<Copies>(&job)?.is_some())
}

pub(super) fn retire_all(store: &mut Store) -> Result<(), StoreError> {
    for (job, mut row) in store.scan::<Copies>(.., usize::MAX)? {
        if row.state.stage == CopyStage::Active {
            row.state.stage = CopyStage::Retired;
            store.put::<Copies>(&job, &row);
        }
    }
    Ok(())
}

impl JobCopy {
    pub(super) fn new(
        cx: &mut Context,
        setup: ReplicaSetup,
        member: Member,
        hard_state: HardState<Member>,
    ) -> Self {
        cx.store.put::<ReplicaSetups>(&setup.certificate.job, &setup);
        let row = Row { since: member.since, hard_state, state: CopyState::default() };
        Self { saved: None, ..Self::of(cx, setup, row) }
    }

    pub(super) fn load_all(cx: &mut Context) -> Result<Vec<Self>, StoreError> {
        let load = |(job, row): (JobId, Row)| {
            let lost = || StoreError::Damaged(format!("job {job} has lost its setup"));
            let setup = cx.store.get::<ReplicaSetups>(&job)?.ok_or_else(lost)?;
            let endorsements = cx.store.get::<Endorsed>(&job)?.unwrap_or_default();
            Ok(Self { endorsements, ..Self::of(cx, setup, row) })
        };
        let rows = cx.store.scan::<Copies>(.., usize::MAX)?;
        rows.into_iter().map(load).collect()
    }

    fn of(cx: &Context, setup: ReplicaSetup, row: Row) -> Self {
        let mut replica =
            Replica::new(Member { site: cx.me(), since: row.since }, row.hard_state.clone());
        if row.state.stage != CopyStage::Active && replica.leads() {
            replica.resign();
        }
        Self {
            job: setup.certificate.job,
            setup,
            term: (replica.epoch(), replica.leads()),
            replica,
            state: row.state,
            endorsements: Endorsements::default(),
            leader: Box::default(),
            follower: Follower::default(),
            gone: BTreeSet::new(),
            published: 0,
            saved: Some(row),
            outgoing: Vec::new(),
        }
    }

    pub(super) fn is_saved(&self) -> bool {
        self.saved.is_some()
    }

    pub(super) fn origin(&self) -> Member {
        self.setup.certificate.origin
    }

    /// What it takes of this site's quota.
    pub(super) fn guest_bytes(&self) -> u64 {
        if self.origin().site == self.replica.id().site { 0 } else { self.state.size }
    }

    /// The others on its roster, its home, and any that is about to join.
    pub(super) fn peers(&self) -> BTreeSet<Member> {
        let members = self.replica.roster().iter().copied().chain(self.replica.leader());
        let all =
            members.chain(self.leader.membership.joining()).chain(self.follower.reported_home);
        all.filter(|member| *member != self.replica.id() && !self.gone.contains(member)).collect()
    }

    /// Drops the checkpoints whose replacement `is_final`.
    pub(super) fn drop_replaced(
        &mut self,
        cx: &mut Context,
        home: &mut Home,
        is_final: impl Fn(&Context, Mark) -> bool,
    ) {
        let freed = home.kernel.jobs.replaced.drop_final(cx, self.job, is_final);
        self.state.size = self.state.size.saturating_sub(freed.0);
    }

    /// Whether news of a site concerns it.
    pub(super) fn is_affected_by(&self, site: SiteId) -> bool {
        self.leader.membership.is_short
            || site == self.origin().site
            || self.peers().iter().any(|member| member.site == site)
    }

    pub(super) fn is_alive(&self, cx: &Context, member: Member) -> bool {
        cx.is_up(member.site) && !self.gone.contains(&member)
    }

    pub(super) fn tell(&mut self, to: Member, payload: MemberPayload) {
        self.outgoing.push((to, self.replica.epoch(), payload));
    }

    /// Lets the replica write and send.
    pub(super) fn with_replica(
        &mut self,
        store: &mut Store,
        act: impl FnOnce(&mut Replica<Member>, &mut LogWriter),
    ) {
        let Self { job, replica, state, outgoing, .. } = self;
        act(replica, &mut LogWriter { store, job: *job, state, outgoing });
    }

    pub(super) fn review(&mut self, cx: &mut Context, home: &mut Home) -> Result<(), StoreError> {
        self.endorse(cx);
        self.publish_status(cx, home)?;
        if self.state.stage != CopyStage::Erasing
            && (self.recall_if_deleted(cx, home)? || self.has_expired(cx, home))
        {
            self.erase_everywhere(cx);
        }
        match self.state.stage {
            CopyStage::Erasing => self.erase_some(cx, home),
            _ if self.replica.leads() => self.lead(cx, home),
            _ => self.follow(cx, home),
        }
    }

    /// Has this copy erased, and those of its followers if it leads.
    pub(super) fn erase_everywhere(&mut self, cx: &mut Context) {
        for (member, _) in Vec::from_iter(self.replica.followers()) {
            self.tell(member, MemberPayload::Dismiss(self.replica.last()));
        }
        self.replica.resign();
        self.state.stage = CopyStage::Erasing;
        cx.wake_by(Timer::Replica(self.job), cx.now);
    }

    /// Leaves no trace that the job was replicated, once its log is gone.
    pub(super) fn delete(&mut self, cx: &mut Context, home: &mut Home) {
        cx.store.delete::<ReplicaSetups>(&self.job);
        cx.store.delete::<Copies>(&self.job);
        cx.store.delete::<Endorsed>(&self.job);
        home.kernel.jobs.unpublish(self.job);
        cx.emit(Effect::Changed { job: self.job, ended: false });
        // No recall may reach a node that has been sent away.
        if self.origin().site != cx.me() {
            cx.emit(Effect::Purge(self.job));
        }
        self.state.stage = CopyStage::Gone;
    }

    pub(super) fn on_site_changed(&mut self, cx: &mut Context, site: SiteId) {
        match self.replica.leads() {
            true => self.repeat_to(cx, site),
            false => self.doubt_soon(cx),
        }
        cx.wake_by(Timer::Replica(self.job), cx.now);
    }

    pub(super) fn on_member_gone(&mut self, cx: &mut Context, member: Member) {
        let is_follower = self.replica.followers().any(|(follower, _)| follower == member);
        if is_follower || self.peers().contains(&member) {
            self.gone.insert(member);
            self.on_site_changed(cx, member.site);
        }
    }

    pub(super) fn on_proof(
        &mut self,
        cx: &mut Context,
        home: &mut Home,
        proof: &LeaderProof,
    ) -> Result<(), StoreError> {
        self.gather(cx.store, &proof.endorsements);
        self.replica.observe(proof.epoch());
        self.change_roles(cx, home);
        if proof.epoch() == self.replica.epoch() && self.replica.leader().is_none() {
            self.follower.reported_home = Some(proof.claim.home);
            self.doubt_soon(cx);
        }
        Ok(())
    }

    /// Acts on a message from another member.
    pub(super) fn on_message(
        &mut self,
        cx: &mut Context,
        home: &mut Home,
        site: SiteId,
        message: MemberMessage,
        quota: QuotaState,
    ) -> Result<(), StoreError> {
        let MemberMessage { from, endorsements, epoch, payload, .. } = message;
        let from = Member { site, since: from };
        self.gather(cx.store, &endorsements);
        let is_trusted = self.trusts((from, epoch), &payload);
        if is_trusted {
            let furthest = Epoch(self.replica.epoch().0.saturating_add(MAX_EPOCH_STEP));
            self.replica.observe(epoch.min(furthest));
        }
        self.change_roles(cx, home);
        if is_trusted && epoch > self.replica.epoch() {
            return Ok(());
        } else if !is_trusted {
            // One that has been replaced may only find that out.
            match payload {
                MemberPayload::Doubt(_) => {}
                MemberPayload::Quorum(_) if epoch < self.replica.epoch() => {}
                _ => return Ok(()),
            }
        }
        match (payload, self.replica.leads()) {
            (MemberPayload::Quorum(message), true) => {
                self.on_follower_message(cx, from, epoch, message)
            }
            (MemberPayload::Quorum(Message::Vote), false) if epoch == self.replica.epoch() => {
                self.on_vote(cx, from)
            }
            (MemberPayload::Quorum(message), false) => {
                self.on_leader_message(cx, (from, epoch), message, quota)
            }
            (MemberPayload::Doubt(_), true) => self.on_doubt(cx, from),
            (MemberPayload::Doubt(last), false) => self.on_peer_doubt(cx, from, last),
            // The home does not follow one that it has replaced into a later epoch. A dismissal
            // that is older than this log is late, and the home has taken it back since.
            (MemberPayload::Dismiss(last), false) if last >= self.replica.last() => {
                self.erase_everywhere(cx)
            }
            _ if epoch < self.replica.epoch() => {}
            (MemberPayload::Trouble(trouble), true) => self.on_trouble(cx, from, trouble),
            (MemberPayload::Support, false) => self.on_support(cx, from),
            (MemberPayload::Trouble(_) | MemberPayload::Support | MemberPayload::Dismiss(_), _) => {
            }
        }
        Ok(())
    }

    /// Starts afresh if the epoch or its part in it has changed.
    fn change_roles(&mut self, cx: &mut Context, home: &mut Home) {
        let term = (self.replica.epoch(), self.replica.leads());
        if std::mem::replace(&mut self.term, term) != term {
            home.kernel.counters.takeovers += u64::from(term.1);
            self.step_down(cx, home);
            home.kernel.jobs.replaced.keep(self.job);
            self.leader.refusal = std::mem::take(&mut *self.leader).refusal;
            self.follower.forget_home();
            self.doubt_soon(cx);
            cx.wake_by(Timer::Replica(self.job), cx.now);
        }
    }

    /// Writes all that has just changed, and then sends what follows from it.
    pub(super) fn save_and_send(
        &mut self,
        cx: &mut Context,
        home: &mut Home,
    ) -> Result<(), StoreError> {
        self.change_roles(cx, home);
        self.endorse(cx);
        let published = self.publish_status(cx, home);
        self.update_barrier(cx, home);
        if self.leader.is_open {
            let job = self.job;
            self.drop_replaced(cx, home, |cx, mark| cx.runtime.barrier.is_final(job, Some(mark)));
        }
        let (member, hard_state) = (self.replica.id(), self.replica.hard_state());
        // A sync for each acknowledgement would only slow the home down.
        let is_current = |saved: &Row| {
            saved.state == self.state
                && (saved.hard_state == *hard_state
                    || (self.leader.is_review_due && saved.hard_state.is_like(hard_state)))
        };
        if self.state.stage != CopyStage::Gone && !self.saved.as_ref().is_some_and(is_current) {
            let row =
                Row { since: member.since, hard_state: hard_state.clone(), state: self.state };
            cx.store.put::<Copies>(&self.job, &row);
            self.saved = Some(row);
        }
        for (to, epoch, payload) in std::mem::take(&mut self.outgoing) {
            let endorsements = self.endorsements.clone();
            let message =
                MemberMessage { from: member.since, to: to.since, endorsements, epoch, payload };
            cx.send(
                to.site,
                MaGateMessage::Replication(self.job, ReplicationMessage::Member(message.into())),
            );
        }
        published
    }
}

/// Writes a replica's entries to the store, and gathers its messages.
pub(super) struct LogWriter<'a> {
    store: &'a mut Store,
    job: JobId,
    state: &'a mut CopyState,
    outgoing: &'a mut Vec<(Member, Epoch, MemberPayload)>,
}

impl Driver<Member> for LogWriter<'_> {
    type Data = ChangeChunk;

    fn write(&mut self, index: u64, entry: Entry<Member, ChangeChunk>) {
        if let Body::Data(chunk) = &entry.body {
            retention::note_files(self.store, self.job, chunk.files.iter().copied());
            // The writes are there twice: in the log, and as rows.
            let sizes =
                chunk.files.iter().map(|file| file.size().0).chain([2 * bytes_in(chunk) as u64]);
            self.state.size = sizes.fold(self.state.size, u64::saturating_add).min(u64::MAX >> 16);
        }
        self.store.put::<Changes>(&(self.job, index), &entry);
    }

    fn erase(&mut self, indices: RangeInclusive<u64>) {
        self.state.rows.take_if(|rows| *rows >= *indices.start());
        indices.for_each(|index| self.store.delete::<Changes>(&(self.job, index)));
    }

    fn read(&self, indices: RangeInclusive<u64>) -> Vec<Entry<Member, ChangeChunk>> {
        let (mut entries, mut bytes) = (Vec::new(), 0);
        for index in indices {
            match entry(self.store, self.job, index) {
                Ok(mut entry) if bytes < APPEND_BYTES => {
                    if let Body::Data(chunk) = &mut entry.body {
                        // The job no longer has the trees of checkpoints that have been replaced.
                        chunk.files.retain(|&file| {
                            matches!(file, Object::Blob(_))
                                || retention::names_file(self.store, self.job, file)
                        });
                    }
                    bytes += size_of_val(&entry);
                    bytes += if let Body::Data(chunk) = &entry.body { bytes_in(chunk) } else { 0 };
                    entries.push(entry);
                }
                Ok(_) => break,
                Err(cause) => {
                    error!(job = %self.job, %cause, "a replicated job's log cannot be sent");
                    break;
                }
            }
        }
        entries
    }

    fn send(&mut self, to: Member, epoch: Epoch, message: Message<Member, ChangeChunk>) {
        self.outgoing.push((to, epoch, MemberPayload::Quorum(message)));
    }
}

fn bytes_in(ChangeChunk { writes, files, status, .. }: &ChangeChunk) -> usize {
    writes.len() + files.len() * size_of::<Object>() + status.as_ref().map_or(0, |it| it.len())
}

pub(super) fn entry(
    store: &Store,
    job: JobId,
    index: u64,
) -> Result<Entry<Member, ChangeChunk>, StoreError> {
    let gap = || StoreError::Damaged(format!("the changes to job {job} have a gap"));
    store.get::<Changes>(&(job, index))?.ok_or_else(gap)
}
