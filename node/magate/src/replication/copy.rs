//! This node's copy of one replicated job: what is on disk, and what home and keeper both do.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use smartgrid_datastore::{Store, StoreError, table};
use smartgrid_proto::wire::v1::{Commission, Keeping, Letter, MaGateMessage, Piece, Word};
use smartgrid_proto::{Blob, Deed, Epoch, Hash, JobId, Keypair, Seat, SiteId, Stamp, Title};
use smartgrid_quorum::{Body, Driver, Entry, Memory, Message, Replica};
use tracing::error;

use super::follower::{Follower, QuotaState};
use super::leader::{Leader, TICK};
use crate::Effect;
use crate::context::Context;
use crate::home::Home;
use crate::home::kernel::retention;
use crate::timers::Timer;

table! {
    Commissions: JobId => Commission, in Commissions;
}

table! {
    Copies: JobId => Row, in Copies;
}

table! {
    /// Each replicated job's log of changes, by index.
    pub(super) Changes: (JobId, u64) => Entry<Seat, Piece>, in Changes;
}

/// The size at which an append takes no further entry.
const APPEND_BYTES: usize = 1 << 20;
const DAY: Duration = Duration::from_secs(24 * 3600);
/// The least time for which a copy is kept whose job has no home.
const HOMELESS: Duration = DAY.saturating_mul(30);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Row {
    since: Stamp,
    memory: Memory<Seat>,
    books: Books,
}

/// The state of a copy that outlasts a restart.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Books {
    pub(super) stage: Stage,
    /// Whether the job ran unreplicated before.
    pub(super) was_plain: bool,
    /// At the node that accepted it: whether the log has all the rows that the job had before.
    pub(super) is_logged: bool,
    /// Whether the node that accepted it has been revoked.
    pub(super) is_outlawed: bool,
    /// The index up to which the job's rows follow its log; `None` if they must be made anew.
    pub(super) rows: Option<u64>,
    /// Roughly, the bytes in its log, rows and files.
    pub(super) size: u64,
    /// This node's uptime when it learned that the job had ended, and when the job lost its home.
    pub(super) ended: Option<u64>,
    pub(super) forsaken: Option<u64>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Stage {
    /// It is a member of the job.
    #[default]
    Seated,
    /// It comes from a backup, and is only there to be read.
    Retired,
    Erasing,
    Gone,
}

#[derive(Debug)]
pub(super) struct JobCopy {
    pub(super) job: JobId,
    pub(super) commission: Commission,
    pub(super) replica: Replica<Seat>,
    pub(super) books: Books,
    /// What it knows in each role. Both start afresh with each epoch.
    pub(super) leader: Box<Leader>,
    pub(super) follower: Follower,
    /// The members that have said that their copy is gone.
    pub(super) gone: BTreeSet<Seat>,
    /// The epoch that the roles are of, and whether it leads in it.
    term: (Epoch, bool),
    /// The index up to which the kernel has been told how the job stands.
    pub(super) published: u64,
    /// It is written before any letter goes.
    saved: Option<Row>,
    letters: Vec<(Seat, Epoch, Word)>,
}

pub(crate) fn is_replicated(store: &Store, job: JobId) -> Result<bool, StoreError> {
    Ok(store.get::<Copies>(&job)?.is_some())
}

pub(super) fn retire_all(store: &mut Store) -> Result<(), StoreError> {
    for (job, mut row) in store.scan::<Copies>(.., usize::MAX)? {
        if row.books.stage == Stage::Seated {
            row.books.stage = Stage::Retired;
            store.put::<Copies>(&job, &row);
        }
    }
    Ok(())
}

impl JobCopy {
    pub(super) fn new(
        cx: &mut Context,
        commission: Commission,
        member: Seat,
        memory: Memory<Seat>,
    ) -> Self {
        cx.store.put::<Commissions>(&commission.charter.job, &commission);
        let row = Row { since: member.since, memory, books: Books::default() };
        Self { saved: None, ..Self::of(cx, commission, row) }
    }

    pub(super) fn load_all(cx: &mut Context) -> Result<Vec<Self>, StoreError> {
        let load = |(job, row): (JobId, Row)| {
            let lost = || StoreError::Damaged(format!("job {job} has lost its commission"));
            let commission = cx.store.get::<Commissions>(&job)?.ok_or_else(lost)?;
            Ok(Self::of(cx, commission, row))
        };
        let rows = cx.store.scan::<Copies>(.., usize::MAX)?;
        rows.into_iter().map(load).collect()
    }

    fn of(cx: &Context, commission: Commission, row: Row) -> Self {
        let mut replica =
            Replica::new(Seat { site: cx.me(), since: row.since }, row.memory.clone());
        if row.books.stage != Stage::Seated && replica.leads() {
            replica.resign();
        }
        Self {
            job: commission.charter.job,
            commission,
            term: (replica.epoch(), replica.leads()),
            replica,
            books: row.books,
            leader: Box::default(),
            follower: Follower::default(),
            gone: BTreeSet::new(),
            published: 0,
            saved: Some(row),
            letters: Vec::new(),
        }
    }

    pub(super) fn is_saved(&self) -> bool {
        self.saved.is_some()
    }

    pub(super) fn origin(&self) -> Seat {
        self.commission.charter.origin
    }

    /// What it takes of this site's quota.
    pub(super) fn guest_bytes(&self) -> u64 {
        if self.origin().site == self.replica.seat().site { 0 } else { self.books.size }
    }

    /// The others on its roster, its home, and any that is about to join.
    pub(super) fn peers(&self) -> BTreeSet<Seat> {
        let members = self.replica.roster().iter().copied().chain(self.replica.leader());
        let all =
            members.chain(self.leader.membership.joining()).chain(self.follower.reported_home);
        all.filter(|member| *member != self.replica.seat() && !self.gone.contains(member)).collect()
    }

    /// Whether news of a site concerns it.
    pub(super) fn is_affected_by(&self, site: SiteId) -> bool {
        self.leader.membership.is_short
            || site == self.origin().site
            || self.peers().iter().any(|member| member.site == site)
    }

    pub(super) fn is_alive(&self, cx: &Context, member: Seat) -> bool {
        cx.is_up(member.site) && !self.gone.contains(&member)
    }

    /// Names the home that it knows, unless that is the first, which needs no leader proof.
    pub(super) fn proof(&self) -> Option<Deed> {
        let (epoch, home) = (self.replica.epoch(), self.replica.leader()?);
        (epoch > Epoch::default()).then(|| Deed {
            charter: self.commission.charter.clone(),
            title: Keypair::from_seed(self.commission.secret.0).sign(Title { epoch, home }),
        })
    }

    fn pass_of(&self, site: SiteId) -> Hash {
        Hash::of(&[self.commission.secret.0, site.0.0].concat())
    }

    pub(super) fn tell(&mut self, to: Seat, word: Word) {
        self.letters.push((to, self.replica.epoch(), word));
    }

    /// Lets the replica write and send.
    pub(super) fn with_replica(
        &mut self,
        store: &mut Store,
        act: impl FnOnce(&mut Replica<Seat>, &mut LogWriter),
    ) {
        let Self { job, replica, books, letters, .. } = self;
        act(replica, &mut LogWriter { store, job: *job, books, letters });
    }

    pub(super) fn review(&mut self, cx: &mut Context, home: &mut Home) -> Result<(), StoreError> {
        self.publish_status(cx, home)?;
        if self.books.stage != Stage::Erasing && self.has_expired(cx, home) {
            self.erase_everywhere(cx);
        }
        match self.books.stage {
            Stage::Erasing => self.erase_some(cx, home),
            _ if self.replica.leads() => self.lead(cx, home),
            _ => self.follow(cx, home),
        }
    }

    /// The home drops an ended job everywhere. A copy that misses that is left without a home.
    fn has_expired(&self, cx: &mut Context, home: &mut Home) -> bool {
        let is_first_home = self.replica.leads() && self.origin().site == cx.me();
        let keep = if is_first_home {
            cx.settings.policy.keep_jobs
        } else {
            self.commission.keep.duration()
        };
        let long = self.commission.keep.duration().saturating_mul(2).saturating_add(DAY);
        let limits = [
            (self.books.ended.filter(|_| self.replica.leads()), keep),
            (self.books.forsaken, long.max(HOMELESS)),
        ];
        let left = limits.into_iter().filter_map(|(since, limit)| {
            let age =
                Duration::from_millis(home.kernel.retention.uptime(cx.now).saturating_sub(since?));
            Some(limit.saturating_sub(age))
        });
        let Some(left) = left.min() else { return false };
        cx.wake_within(Timer::Replica(self.job), left.clamp(TICK, DAY));
        // A retry may be on its way to being final.
        left.is_zero() && home.kernel.jobs.get(self.job).is_none()
    }

    /// Has this copy erased, and those of its followers if it leads.
    pub(super) fn erase_everywhere(&mut self, cx: &mut Context) {
        for (member, _) in Vec::from_iter(self.replica.followers()) {
            self.tell(member, Word::Dismiss);
        }
        self.replica.resign();
        self.books.stage = Stage::Erasing;
        cx.wake_by(Timer::Replica(self.job), cx.now);
    }

    /// Leaves no trace that the job was replicated, once its log is gone.
    pub(super) fn delete(&mut self, cx: &mut Context, home: &mut Home) {
        cx.store.delete::<Commissions>(&self.job);
        cx.store.delete::<Copies>(&self.job);
        home.kernel.jobs.unpublish(self.job);
        cx.emit(Effect::Changed { job: self.job, ended: false });
        self.books.stage = Stage::Gone;
    }

    pub(super) fn on_site_changed(&mut self, cx: &mut Context, site: SiteId) {
        match self.replica.leads() {
            true => self.repeat_to(cx, site),
            false => self.doubt_soon(cx),
        }
        cx.wake_by(Timer::Replica(self.job), cx.now);
    }

    pub(super) fn on_member_gone(&mut self, cx: &mut Context, member: Seat) {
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
        proof: &Deed,
    ) -> Result<(), StoreError> {
        self.replica.observe(proof.epoch());
        self.change_roles(cx, home);
        if proof.epoch() == self.replica.epoch() && self.replica.leader().is_none() {
            self.follower.reported_home = Some(proof.title.home);
            self.doubt_soon(cx);
        }
        Ok(())
    }

    /// Acts on a letter from another member.
    pub(super) fn on_letter(
        &mut self,
        cx: &mut Context,
        home: &mut Home,
        site: SiteId,
        letter: Letter,
        quota: QuotaState,
    ) -> Result<(), StoreError> {
        let Letter { from, pass, epoch, word, .. } = letter;
        if pass != self.pass_of(site) {
            return Ok(());
        }
        let from = Seat { site, since: from };
        self.replica.observe(epoch);
        self.change_roles(cx, home);
        match (word, self.replica.leads()) {
            (Word::Quorum(message), true) => self.on_follower_message(cx, from, epoch, message),
            (Word::Quorum(message), false) => {
                self.on_leader_message(cx, (from, epoch), message, quota)
            }
            (Word::Doubt(_), true) => self.on_doubt(cx, from),
            (Word::Doubt(last), false) => self.on_peer_doubt(cx, from, last),
            _ if epoch < self.replica.epoch() => {}
            (Word::Trouble(trouble), true) => self.on_trouble(cx, from, trouble),
            (Word::Support, false) => self.on_support(cx, from),
            (Word::Dismiss, false) => self.erase_everywhere(cx),
            (Word::Trouble(_), false) | (Word::Support | Word::Dismiss, true) => {}
        }
        Ok(())
    }

    /// Starts afresh if the epoch or its part in it has changed.
    fn change_roles(&mut self, cx: &mut Context, home: &mut Home) {
        let term = (self.replica.epoch(), self.replica.leads());
        if std::mem::replace(&mut self.term, term) != term {
            home.kernel.counters.takeovers += u64::from(term.1);
            self.step_down(cx, home);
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
        let published = self.publish_status(cx, home);
        self.update_barrier(cx, home);
        let (member, memory) = (self.replica.seat(), self.replica.memory());
        // A sync for each acknowledgement would only slow the home down.
        let is_current = |saved: &Row| {
            saved.books == self.books
                && (saved.memory == *memory
                    || (self.leader.is_review_due && saved.memory.is_like(memory)))
        };
        if self.books.stage != Stage::Gone && !self.saved.as_ref().is_some_and(is_current) {
            let row = Row { since: member.since, memory: memory.clone(), books: self.books };
            cx.store.put::<Copies>(&self.job, &row);
            self.saved = Some(row);
        }
        for (to, epoch, word) in std::mem::take(&mut self.letters) {
            let (from, pass) = (member.since, self.pass_of(member.site));
            let letter = Letter { from, to: to.since, pass, epoch, word };
            cx.send(to.site, MaGateMessage::Keeping(self.job, Keeping::Seated(letter.into())));
        }
        published
    }
}

/// Writes a replica's entries to the store, and gathers its messages.
pub(super) struct LogWriter<'a> {
    store: &'a mut Store,
    job: JobId,
    books: &'a mut Books,
    letters: &'a mut Vec<(Seat, Epoch, Word)>,
}

impl Driver<Seat> for LogWriter<'_> {
    type Data = Piece;

    fn write(&mut self, index: u64, entry: Entry<Seat, Piece>) {
        if let Body::Data(piece) = &entry.body {
            retention::note_files(self.store, self.job, piece.files.iter().copied());
            // The writes are there twice: in the log, and as rows.
            let sizes =
                piece.files.iter().map(|file| file.size.0).chain([2 * bytes_in(piece) as u64]);
            self.books.size = sizes.fold(self.books.size, u64::saturating_add).min(u64::MAX >> 16);
        }
        self.store.put::<Changes>(&(self.job, index), &entry);
    }

    fn erase(&mut self, indices: RangeInclusive<u64>) {
        self.books.rows.take_if(|rows| *rows >= *indices.start());
        indices.for_each(|index| self.store.delete::<Changes>(&(self.job, index)));
    }

    fn read(&self, indices: RangeInclusive<u64>) -> Vec<Entry<Seat, Piece>> {
        let (mut entries, mut bytes) = (Vec::new(), 0);
        for index in indices {
            match entry(self.store, self.job, index) {
                Ok(entry) if bytes < APPEND_BYTES => {
                    bytes += size_of_val(&entry);
                    bytes += if let Body::Data(piece) = &entry.body { bytes_in(piece) } else { 0 };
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

    fn send(&mut self, to: Seat, epoch: Epoch, message: Message<Seat, Piece>) {
        self.letters.push((to, epoch, Word::Quorum(message)));
    }
}

fn bytes_in(Piece { writes, files, status }: &Piece) -> usize {
    writes.len() + files.len() * size_of::<Blob>() + status.as_ref().map_or(0, |it| it.len())
}

pub(super) fn entry(
    store: &Store,
    job: JobId,
    index: u64,
) -> Result<Entry<Seat, Piece>, StoreError> {
    let gap = || StoreError::Damaged(format!("the changes to job {job} have a gap"));
    store.get::<Changes>(&(job, index))?.ok_or_else(gap)
}
