//! A replicated job at its home: taking it up, knowing what is final, and letting it go.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use smartgrid_datastore::meet::Sites;
use smartgrid_datastore::{JobWrite, Mark, Store, StoreError};
use smartgrid_proto::wire::v1::Piece;
use smartgrid_proto::{Epoch, Seat, SiteId, Time};
use smartgrid_quorum::Message;
use tracing::{info, warn};

use super::kept::Kept;
use super::staff::Staff;
use crate::alarms::{Alarm, Backoff};
use crate::barrier::STALL;
use crate::context::Context;
use crate::home::Home;
use crate::home::kernel::NoKeepers;

/// A busy job is reviewed so often, and an append is first repeated after so long.
pub(super) const TICK: Duration = Duration::from_millis(250);
/// While the job waits for it, a keeper is spoken to at least so often.
const URGENT: Duration = Duration::from_secs(5);
/// A home that has had no majority for so long gives the job up, and can then show what is final.
const ALONE: Duration = Duration::from_secs(10);
/// A handover is given up so long after it was last asked for.
const LEAVING: Duration = Duration::from_secs(60);
/// A keeper that has been asked to succeed the home is given so long.
const SUCCEEDING: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub(super) struct Leader {
    /// Whether the kernel has the job.
    pub(super) is_open: bool,
    /// Whether the next review comes within a tick.
    pub(super) is_review_due: bool,
    pub(super) staff: Staff,
    /// Why the job has just been given up for want of keepers.
    pub(super) refusal: Option<NoKeepers>,
    /// The changes that are not final: each one's last index, its mark, and when it was made.
    pub(super) tentative: VecDeque<(u64, Mark, Time)>,
    pub(super) repeats: BTreeMap<Seat, Backoff>,
    /// Since when too few members are alive.
    pub(super) alone: Option<Time>,
    leaving: Option<Leaving>,
    /// The last of the job's earlier rows that it has logged, while there are more.
    pub(super) logged: Option<JobWrite>,
}

/// A handover under way.
#[derive(Debug, Clone, Copy)]
struct Leaving {
    until: Time,
    /// When a keeper is next asked.
    next: Time,
}

impl Kept {
    /// Begins the log of a job that the kernel has.
    pub(super) fn found(
        &mut self,
        cx: &mut Context,
        home: &mut Home,
        was_plain: bool,
    ) -> Result<(), StoreError> {
        self.books.was_plain = was_plain;
        let status = home.kernel.jobs.tentative_status(cx.store, self.job)?;
        self.books.rows = Some(0);
        self.open_gate(cx);
        status.into_iter().for_each(|status| home.kernel.publish(cx, status));
        self.lead(cx, home)
    }

    fn open_gate(&mut self, cx: &mut Context) {
        cx.store.tap(self.job);
        cx.runtime.gates.open(self.job, self.deed());
        self.leader.is_open = true;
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
        cx.ring_within(Alarm::Keeping(self.job), TICK);
    }

    pub(super) fn seal(&mut self, cx: &mut Context, home: &mut Home) -> Result<(), StoreError> {
        let writes = cx.store.take_tapped(self.job);
        if let Err(cause) = self.log(cx, home, &writes) {
            self.books.rows = None;
            self.replica.resign();
            return Err(cause);
        }
        self.note_change(cx);
        Ok(())
    }

    pub(super) fn lead(&mut self, cx: &mut Context, home: &mut Home) -> Result<(), StoreError> {
        (self.books.forsaken, self.leader.is_review_due) = (None, false);
        if !self.leader.is_open {
            if !self.write_rows(cx, self.replica.last().index)? {
                return Ok(());
            }
            self.open_gate(cx);
            self.repeat_to_laggards(cx.store);
            if self.replica.epoch() > Epoch::default() {
                info!(job = %self.job, epoch = self.replica.epoch().0, "this node is the job's home");
            }
            home.take_up(cx, self.job)?;
        }
        if self.books.is_outlawed
            && home.kernel.jobs.get(self.job).is_some_and(|it| !it.status.cancelled)
        {
            home.cancel(cx, self.job);
        }
        if self.replica.roster().is_empty() && !self.books.is_logged {
            self.log_earlier_rows(cx, home)?;
        }
        self.staff(cx, home)?;
        if self.replica.leads() {
            self.repeat_when_due(cx);
            self.pass_on(cx);
            self.count_allies(cx);
        }
        Ok(())
    }

    /// Takes the job from the kernel, with all that it has not sent.
    pub(super) fn step_down(&mut self, cx: &mut Context, home: &mut Home) {
        if std::mem::take(&mut self.leader.is_open) {
            if cx.store.untap(self.job) {
                self.books.rows = None;
            }
            cx.runtime.gates.shut(self.job);
            home.set_aside(self.job);
        }
    }

    /// Lets go of what is final, and pauses the job while nothing more can be.
    pub(super) fn work_gate(&mut self, cx: &mut Context, home: &mut Home) {
        if !self.leader.is_open {
            return;
        }
        // Pausing before they refuse anything keeps the job fit to be read, and to be cancelled.
        let is_too_much = !self.leader.staff.troubles.is_empty()
            && self.fit_allies(cx).is_empty()
            && home.kernel.jobs.get(self.job).is_some_and(|job| !job.status.cancelled);
        let (job, leader) = (self.job, &mut *self.leader);
        let settled =
            leader.tentative.partition_point(|(index, ..)| *index <= self.replica.settled());
        if let Some((_, mark, _)) = leader.tentative.drain(..settled).next_back() {
            cx.runtime.gates.settle(job, mark);
        }
        let stalls = leader.tentative.front().map(|&(.., made)| made + STALL);
        if let Some(time) = stalls.filter(|&time| time > cx.now) {
            cx.ring_by(Alarm::Keeping(job), time);
        }
        let is_paused = self.replica.roster().is_empty()
            || leader.alone.is_some()
            || leader.leaving.is_some()
            || is_too_much
            || stalls.is_some_and(|time| time <= cx.now);
        if cx.runtime.gates.pause(job, is_paused) {
            if is_paused {
                home.kernel.pause(job, true);
                cx.ring_within(Alarm::Keeping(job), TICK);
            } else {
                home.resume(cx, job);
            }
        }
    }

    pub(super) fn hear_follower(
        &mut self,
        cx: &mut Context,
        from: Seat,
        epoch: Epoch,
        message: Message<Seat, Piece>,
    ) {
        self.leader.repeats.remove(&from);
        self.act(cx.store, |replica, pen| replica.hear(pen, from, epoch, message));
        self.review_soon(cx);
        if self.leader.leaving.is_some() || self.leader.staff.is_short {
            cx.ring_by(Alarm::Keeping(self.job), cx.now);
        }
    }

    pub(super) fn repeat(&mut self, store: &mut Store, seat: Seat) {
        self.leader.repeats.remove(&seat);
        self.act(store, |replica, pen| replica.repeat(pen, seat));
    }

    pub(super) fn repeat_to(&mut self, cx: &mut Context, site: SiteId) {
        let seats = self.replica.followers().map(|(seat, _)| seat);
        for seat in Vec::from_iter(seats.filter(|it| it.site == site && self.is_alive(cx, *it))) {
            self.repeat(cx.store, seat);
        }
    }

    pub(super) fn repeat_to_laggards(&mut self, store: &mut Store) {
        Vec::from_iter(self.replica.laggards()).into_iter().for_each(|it| self.repeat(store, it));
    }

    fn repeat_when_due(&mut self, cx: &mut Context) {
        let may_hear = |seat: &Seat| !cx.is_down(seat.site) && !self.gone.contains(seat);
        // A keeper says that its trouble is over only when it is spoken to.
        let troubled = self.leader.staff.troubles.keys().copied();
        let troubled = troubled.filter(|_| cx.is_paused(self.job));
        let laggards =
            BTreeSet::from_iter(self.replica.laggards().chain(troubled).filter(may_hear));
        self.leader.repeats.retain(|seat, _| laggards.contains(seat));
        let is_urgent = cx.is_paused(self.job) || !self.leader.tentative.is_empty();
        for seat in laggards {
            let first = if self.replica.laggards().any(|it| it == seat) { TICK } else { URGENT };
            let backoff = self.leader.repeats.entry(seat).or_insert(Backoff::after(cx.now, first));
            let is_due = backoff.take_due(cx.now);
            if is_urgent && cx.is_up(seat.site) {
                backoff.hasten(cx.now, URGENT);
            }
            cx.ring_by(Alarm::Keeping(self.job), backoff.due);
            if is_due {
                self.act(cx.store, |replica, pen| replica.repeat(pen, seat));
            }
        }
    }

    /// The other members that are alive, each with how much of the log it holds.
    fn allies(&self, cx: &Context) -> Vec<(Seat, u64)> {
        let is_ally =
            |seat: &Seat| self.replica.roster().contains(seat) && self.is_alive(cx, *seat);
        self.replica.followers().filter(|(seat, _)| is_ally(seat)).collect()
    }

    /// Those of them that have told of no trouble.
    fn fit_allies(&self, cx: &Context) -> Vec<(Seat, u64)> {
        let mut allies = self.allies(cx);
        allies.retain(|(seat, _)| !self.leader.staff.troubles.contains_key(seat));
        allies
    }

    pub(super) fn has_majority(&self, cx: &Context) -> bool {
        self.allies(cx).len() >= self.replica.allies_needed()
    }

    fn count_allies(&mut self, cx: &mut Context) {
        if self.replica.roster().is_empty() || self.has_majority(cx) {
            self.leader.alone = None;
            return;
        }
        let deadline = *self.leader.alone.get_or_insert(cx.now) + ALONE;
        if cx.now < deadline {
            cx.ring_by(Alarm::Keeping(self.job), deadline);
        } else {
            if self.books.ended.is_none() {
                warn!(job = %self.job, "its keepers are silent, so nothing more is decided here");
            }
            self.replica.resign();
        }
    }

    pub(super) fn leave(&mut self, cx: &mut Context) {
        if self.replica.leads() {
            let next = self.leader.leaving.map_or(cx.now, |it| it.next);
            self.leader.leaving = Some(Leaving { until: cx.now + LEAVING, next });
            cx.ring_by(Alarm::Keeping(self.job), cx.now);
        }
    }

    fn pass_on(&mut self, cx: &mut Context) {
        let (mut heirs, has_roster) = (self.fit_allies(cx), !self.replica.roster().is_empty());
        self.leader.leaving.take_if(|it| it.until <= cx.now || (has_roster && heirs.is_empty()));
        let Some(leaving) = self.leader.leaving else { return };
        heirs.retain(|&(_, holds)| holds == self.replica.last().index);
        cx.random().shuffle(&mut heirs);
        let may_leave_too = |(seat, _): &(Seat, u64)| {
            let advert = cx.store.row::<Sites>(&seat.site).map(|known| &known.advert);
            advert.is_none_or(|it| it.capacity.closed.is_some() || it.addresses.is_empty())
        };
        if let Some((heir, _)) = heirs.into_iter().min_by_key(may_leave_too)
            && leaving.next <= cx.now
        {
            self.act(cx.store, |replica, pen| replica.hand_over(pen, heir));
            self.leader.leaving = Some(Leaving { next: cx.now + SUCCEEDING, ..leaving });
        }
        cx.ring_within(Alarm::Keeping(self.job), SUCCEEDING);
    }
}
