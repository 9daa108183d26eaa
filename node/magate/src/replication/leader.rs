//! A replicated job at its home: taking it up, knowing what is final, and letting it go.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use smartgrid_datastore::meet::Sites;
use smartgrid_datastore::{JobWrite, Mark, Store, StoreError};
use smartgrid_proto::message::ChangeChunk;
use smartgrid_proto::{Epoch, Member, SiteId, Time};
use smartgrid_quorum::Message;
use tracing::{info, warn};

use super::copy::JobCopy;
use super::membership::Membership;
use crate::barrier::STALL;
use crate::context::Context;
use crate::home::Home;
use crate::home::kernel::NoKeepers;
use crate::timers::{Backoff, Timer};

/// The time between reviews of a busy job, and before an append is first repeated.
pub(super) const TICK: Duration = Duration::from_millis(250);
/// The longest pause between appends to a keeper that the job waits for.
const URGENT_PERIOD: Duration = Duration::from_secs(5);
/// How long a home goes on without a majority. It resigns, and can then show what is final.
const RESIGN_AFTER: Duration = Duration::from_secs(10);
/// How long a handover is tried after it was last asked for.
const HANDOVER_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a keeper has to take over, once the home has asked it to.
const TAKEOVER_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub(super) struct Leader {
    /// Whether the kernel has the job.
    pub(super) is_open: bool,
    /// Whether the next review comes within a tick.
    pub(super) is_review_due: bool,
    pub(super) membership: Membership,
    /// The version of the roster that its commands show.
    announced: u64,
    /// Why the job has just been given up for want of keepers.
    pub(super) refusal: Option<NoKeepers>,
    /// The changes that are not final: each one's last index, its mark, and when it was made.
    pub(super) tentative: VecDeque<(u64, Mark, Time)>,
    pub(super) repeats: BTreeMap<Member, Backoff>,
    /// Since when too few members are alive.
    pub(super) alone: Option<Time>,
    handover: Option<Handover>,
    /// The last of the job's earlier rows that it has logged, while there are more.
    pub(super) logged: Option<JobWrite>,
}

/// A handover under way.
#[derive(Debug, Clone, Copy)]
struct Handover {
    until: Time,
    /// When a keeper is next asked.
    next: Time,
}

impl JobCopy {
    /// Begins the log of a job that the kernel has.
    pub(super) fn start_log(
        &mut self,
        cx: &mut Context,
        home: &mut Home,
        was_plain: bool,
    ) -> Result<(), StoreError> {
        self.state.was_plain = was_plain;
        let status = home.kernel.jobs.tentative_status(cx.store, self.job)?;
        self.state.rows = Some(0);
        self.open_barrier(cx);
        status.into_iter().for_each(|status| home.kernel.publish(cx, status));
        self.lead(cx, home)
    }

    fn open_barrier(&mut self, cx: &mut Context) {
        cx.store.tap(self.job);
        cx.runtime.barrier.open(self.job, self.proof());
        (self.leader.is_open, self.leader.announced) = (true, self.roster_version());
        self.note_change(cx);
    }

    fn note_change(&mut self, cx: &mut Context) {
        let mark = cx.store.mark_of(self.job).expect("an open job is tapped");
        // A new log is still empty here, and its job is final only with its first entry.
        self.leader.tentative.push_back((self.replica.last().index.max(1), mark, cx.now));
        self.review_soon(cx);
    }

    fn review_soon(&mut self, cx: &mut Context) {
        self.leader.is_review_due = true;
        cx.wake_within(Timer::Replica(self.job), TICK);
    }

    pub(super) fn seal(&mut self, cx: &mut Context, home: &mut Home) -> Result<(), StoreError> {
        let writes = cx.store.take_tapped(self.job);
        if let Err(cause) = self.log(cx, home, &writes) {
            self.state.rows = None;
            self.replica.resign();
            return Err(cause);
        }
        self.note_change(cx);
        Ok(())
    }

    pub(super) fn lead(&mut self, cx: &mut Context, home: &mut Home) -> Result<(), StoreError> {
        (self.state.leaderless_since, self.leader.is_review_due) = (None, false);
        if !self.leader.is_open {
            if !self.write_rows(cx, home, self.replica.last().index)? {
                return Ok(());
            }
            self.open_barrier(cx);
            self.repeat_to_laggards(cx.store);
            if self.replica.epoch() > Epoch::default() {
                info!(job = %self.job, epoch = self.replica.epoch().0, "this node is the job's home");
            }
            home.take_up(cx, self.job)?;
        }
        if self.state.is_origin_revoked
            && home.kernel.jobs.get(self.job).is_some_and(|it| !it.status.cancelled)
        {
            home.cancel(cx, self.job);
        }
        if self.replica.roster().is_empty() && !self.state.is_logged {
            self.log_earlier_rows(cx, home)?;
        }
        self.review_members(cx, home)?;
        if self.replica.leads() {
            self.repeat_when_due(cx);
            self.try_hand_over(cx);
            self.check_majority(cx);
        }
        Ok(())
    }

    /// Takes the job from the kernel, with all that it has not sent.
    pub(super) fn step_down(&mut self, cx: &mut Context, home: &mut Home) {
        if std::mem::take(&mut self.leader.is_open) {
            if cx.store.untap(self.job) {
                self.state.rows = None;
            }
            cx.runtime.barrier.discard(self.job);
            home.set_aside(self.job);
        }
    }

    /// Shows a new roster to the sites that hold the job's attempts, so that they heed no member
    /// that has left it.
    fn announce_roster(&mut self, cx: &mut Context, home: &mut Home) {
        let version = self.roster_version();
        if std::mem::replace(&mut self.leader.announced, version) != version
            && let Some(proof) = self.proof()
        {
            cx.runtime.barrier.set_proof(self.job, proof);
            home.supervisor.audit_job(cx, self.job);
        }
    }

    /// Releases the commands that are final, and pauses the job while nothing more can be.
    pub(super) fn update_barrier(&mut self, cx: &mut Context, home: &mut Home) {
        if !self.leader.is_open {
            return;
        }
        self.announce_roster(cx, home);
        // Pausing before they refuse anything keeps the job fit to be read, and to be cancelled.
        let is_too_much = !self.leader.membership.troubles.is_empty()
            && self.fit_followers(cx).is_empty()
            && home.kernel.jobs.get(self.job).is_some_and(|job| !job.status.cancelled);
        let (job, leader) = (self.job, &mut *self.leader);
        let settled =
            leader.tentative.partition_point(|(index, ..)| *index <= self.replica.settled());
        if let Some((_, mark, _)) = leader.tentative.drain(..settled).next_back() {
            cx.runtime.barrier.settle(job, mark);
        }
        let stalls = leader.tentative.front().map(|&(.., made)| made + STALL);
        if let Some(time) = stalls.filter(|&time| time > cx.now) {
            cx.wake_by(Timer::Replica(job), time);
        }
        let is_paused = self.replica.roster().is_empty()
            || leader.alone.is_some()
            || leader.handover.is_some()
            || is_too_much
            || stalls.is_some_and(|time| time <= cx.now);
        if cx.runtime.barrier.pause(job, is_paused) {
            if is_paused {
                home.kernel.pause(job, true);
                cx.wake_within(Timer::Replica(job), TICK);
            } else {
                home.resume(cx, job);
            }
        }
    }

    pub(super) fn on_follower_message(
        &mut self,
        cx: &mut Context,
        from: Member,
        epoch: Epoch,
        message: Message<Member, ChangeChunk>,
    ) {
        self.leader.repeats.remove(&from);
        self.with_replica(cx.store, |replica, log| replica.handle(log, from, epoch, message));
        self.review_soon(cx);
        if self.leader.handover.is_some() || self.leader.membership.is_short {
            cx.wake_by(Timer::Replica(self.job), cx.now);
        }
    }

    pub(super) fn repeat(&mut self, store: &mut Store, member: Member) {
        self.leader.repeats.remove(&member);
        self.with_replica(store, |replica, log| replica.repeat(log, member));
    }

    pub(super) fn repeat_to(&mut self, cx: &mut Context, site: SiteId) {
        let members = self.replica.followers().map(|(member, _)| member);
        for member in Vec::from_iter(members.filter(|it| it.site == site && self.is_alive(cx, *it)))
        {
            self.repeat(cx.store, member);
        }
    }

    pub(super) fn repeat_to_laggards(&mut self, store: &mut Store) {
        Vec::from_iter(self.replica.laggards()).into_iter().for_each(|it| self.repeat(store, it));
    }

    fn repeat_when_due(&mut self, cx: &mut Context) {
        let may_hear = |member: &Member| !cx.is_down(member.site) && !self.gone.contains(member);
        // A keeper says that its trouble is over only when it is spoken to.
        let troubled = self.leader.membership.troubles.keys().copied();
        let troubled = troubled.filter(|_| cx.is_paused(self.job));
        let laggards =
            BTreeSet::from_iter(self.replica.laggards().chain(troubled).filter(may_hear));
        self.leader.repeats.retain(|member, _| laggards.contains(member));
        let is_urgent = cx.is_paused(self.job) || !self.leader.tentative.is_empty();
        for member in laggards {
            let first =
                if self.replica.laggards().any(|it| it == member) { TICK } else { URGENT_PERIOD };
            let backoff =
                self.leader.repeats.entry(member).or_insert(Backoff::after(cx.now, first));
            let is_due = backoff.take_due(cx.now);
            if is_urgent && cx.is_up(member.site) {
                backoff.hasten(cx.now, URGENT_PERIOD);
            }
            cx.wake_by(Timer::Replica(self.job), backoff.due);
            if is_due {
                self.with_replica(cx.store, |replica, log| replica.repeat(log, member));
            }
        }
    }

    /// The other members that are alive, each with how much of the log it holds.
    fn live_followers(&self, cx: &Context) -> Vec<(Member, u64)> {
        let is_live =
            |member: &Member| self.replica.roster().contains(member) && self.is_alive(cx, *member);
        self.replica.followers().filter(|(member, _)| is_live(member)).collect()
    }

    /// The live followers that have reported no trouble.
    fn fit_followers(&self, cx: &Context) -> Vec<(Member, u64)> {
        let mut live_followers = self.live_followers(cx);
        live_followers.retain(|(member, _)| !self.leader.membership.troubles.contains_key(member));
        live_followers
    }

    pub(super) fn has_majority(&self, cx: &Context) -> bool {
        self.live_followers(cx).len() >= self.replica.allies_needed()
    }

    fn check_majority(&mut self, cx: &mut Context) {
        if self.replica.roster().is_empty() || self.has_majority(cx) {
            self.leader.alone = None;
            return;
        }
        let deadline = *self.leader.alone.get_or_insert(cx.now) + RESIGN_AFTER;
        if cx.now < deadline {
            cx.wake_by(Timer::Replica(self.job), deadline);
        } else {
            if self.state.ended.is_none() {
                warn!(job = %self.job, "its keepers are silent, so nothing more is decided here");
            }
            self.replica.resign();
        }
    }

    pub(super) fn leave(&mut self, cx: &mut Context) {
        if self.replica.leads() {
            let next = self.leader.handover.map_or(cx.now, |it| it.next);
            self.leader.handover = Some(Handover { until: cx.now + HANDOVER_TIMEOUT, next });
            cx.wake_by(Timer::Replica(self.job), cx.now);
        }
    }

    fn try_hand_over(&mut self, cx: &mut Context) {
        let (mut successors, has_roster) =
            (self.fit_followers(cx), !self.replica.roster().is_empty());
        self.leader
            .handover
            .take_if(|it| it.until <= cx.now || (has_roster && successors.is_empty()));
        let Some(handover) = self.leader.handover else { return };
        successors.retain(|&(_, holds)| holds == self.replica.last().index);
        cx.random().shuffle(&mut successors);
        let may_leave_too = |(member, _): &(Member, u64)| {
            let advert = cx.store.row::<Sites>(&member.site).map(|known| &known.advert);
            advert.is_none_or(|it| it.capacity.closed.is_some() || it.is_hidden())
        };
        if let Some((successor, _)) = successors.into_iter().min_by_key(may_leave_too)
            && handover.next <= cx.now
        {
            self.with_replica(cx.store, |replica, log| replica.hand_over(log, successor));
            self.leader.handover = Some(Handover { next: cx.now + TAKEOVER_TIMEOUT, ..handover });
        }
        cx.wake_within(Timer::Replica(self.job), TAKEOVER_TIMEOUT);
    }
}
