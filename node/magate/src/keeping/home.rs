//! A replicated job at its home: taking it up, knowing what is final, and letting it go.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use smartgrid_datastore::meet::Sites;
use smartgrid_datastore::{JobWrite, Mark, Store, StoreError};
use smartgrid_proto::wire::v1::Piece;
use smartgrid_proto::{Epoch, Seat, SiteId, Time};
use smartgrid_quorum::Message;
use tracing::{info, warn};

use super::Desk;
use super::kept::Kept;
use super::staff::{NoKeepers, Staff};
use crate::alarms::{Alarm, Backoff};
use crate::context::Context;

/// A busy job is reviewed so often, and an append is first repeated after so long.
pub(super) const TICK: Duration = Duration::from_millis(250);
/// A job pauses while a change has waited so long to be final, as when large files are copied.
pub(super) const STALL: Duration = Duration::from_secs(3);
/// While the job waits for it, a keeper is spoken to at least so often.
const URGENT: Duration = Duration::from_secs(5);
/// A home that has had no majority for so long gives the job up, and can then show what is final.
const ALONE: Duration = Duration::from_secs(10);
/// A handover is given up so long after it was last asked for.
const LEAVING: Duration = Duration::from_secs(60);
/// A keeper that has been asked to succeed the home is given so long.
const SUCCEEDING: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub(super) struct Home {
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
    pub(super) fn found(&mut self, desk: &mut Desk, was_plain: bool) -> Result<(), StoreError> {
        self.books.was_plain = was_plain;
        let status = desk.kernel.tentative_status(desk.cx.store, self.job)?;
        self.books.rows = Some(0);
        self.open_gate(desk.cx);
        status.into_iter().for_each(|status| desk.kernel.publish(desk.cx, status));
        self.lead(desk)
    }

    fn open_gate(&mut self, cx: &mut Context) {
        cx.store.tap(self.job);
        cx.shared.gates.open(self.job, self.deed());
        self.home.is_open = true;
        self.note_change(cx);
    }

    fn note_change(&mut self, cx: &mut Context) {
        let mark = cx.store.mark_of(self.job).expect("an open job is tapped");
        // A new log is still empty here, and its job is final only with its first entry.
        self.home.tentative.push_back((self.replica.last().index.max(1), mark, cx.now));
        self.review_soon(cx);
    }

    fn review_soon(&mut self, cx: &mut Context) {
        self.home.is_review_due = true;
        cx.ring_within(Alarm::Keeping(self.job), TICK);
    }

    pub(super) fn seal(&mut self, desk: &mut Desk) -> Result<(), StoreError> {
        let writes = desk.cx.store.take_tapped(self.job);
        if let Err(cause) = self.log(desk, &writes) {
            self.books.rows = None;
            self.replica.resign();
            return Err(cause);
        }
        self.note_change(desk.cx);
        Ok(())
    }

    pub(super) fn lead(&mut self, desk: &mut Desk) -> Result<(), StoreError> {
        (self.books.forsaken, self.home.is_review_due) = (None, false);
        if !self.home.is_open {
            if !self.write_rows(desk, self.replica.last().index)? {
                return Ok(());
            }
            self.open_gate(desk.cx);
            self.repeat_to_laggards(desk.cx.store);
            if self.replica.epoch() > Epoch::default() {
                info!(job = %self.job, epoch = self.replica.epoch().0, "this node is the job's home");
            }
            desk.kernel.take_up(desk.cx, self.job)?;
            desk.supervisor.adopt(desk.cx, desk.kernel, self.job);
        }
        if self.books.is_outlawed
            && desk.kernel.job(self.job).is_some_and(|it| !it.status.cancelled)
        {
            desk.kernel.cancel(desk.cx, self.job);
            desk.supervisor.cancel(desk.cx, desk.kernel, self.job);
        }
        if self.replica.roster().is_empty() && !self.books.is_logged {
            self.log_earlier_rows(desk)?;
        }
        self.staff(desk)?;
        if self.replica.leads() {
            self.repeat_when_due(desk.cx);
            self.pass_on(desk.cx);
            self.count_allies(desk.cx);
        }
        Ok(())
    }

    /// Takes the job from the kernel, with all that it has not sent.
    pub(super) fn step_down(&mut self, desk: &mut Desk) {
        if std::mem::take(&mut self.home.is_open) {
            if desk.cx.store.untap(self.job) {
                self.books.rows = None;
            }
            desk.cx.shared.gates.shut(self.job);
            desk.supervisor.forget(self.job);
            desk.kernel.set_aside(self.job);
        }
    }

    /// Lets go of what is final, and pauses the job while nothing more can be.
    pub(super) fn work_gate(&mut self, Desk { cx, kernel, supervisor }: &mut Desk) {
        if !self.home.is_open {
            return;
        }
        // Pausing before they refuse anything keeps the job fit to be read, and to be cancelled.
        let is_too_much = !self.home.staff.troubles.is_empty()
            && self.fit_allies(cx).is_empty()
            && kernel.job(self.job).is_some_and(|job| !job.status.cancelled);
        let (job, home) = (self.job, &mut *self.home);
        let settled =
            home.tentative.partition_point(|(index, ..)| *index <= self.replica.settled());
        if let Some((_, mark, _)) = home.tentative.drain(..settled).next_back() {
            cx.shared.gates.settle(job, mark);
        }
        let stalls = home.tentative.front().map(|&(.., made)| made + STALL);
        if let Some(time) = stalls.filter(|&time| time > cx.now) {
            cx.ring_by(Alarm::Keeping(job), time);
        }
        let is_paused = self.replica.roster().is_empty()
            || home.alone.is_some()
            || home.leaving.is_some()
            || is_too_much
            || stalls.is_some_and(|time| time <= cx.now);
        if cx.shared.gates.pause(job, is_paused) {
            kernel.pause(job, is_paused);
            if is_paused {
                cx.ring_within(Alarm::Keeping(job), TICK);
            } else {
                supervisor.audit_job(cx, job);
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
        self.home.repeats.remove(&from);
        self.act(cx.store, |replica, pen| replica.hear(pen, from, epoch, message));
        self.review_soon(cx);
        if self.home.leaving.is_some() || self.home.staff.is_short {
            cx.ring_by(Alarm::Keeping(self.job), cx.now);
        }
    }

    pub(super) fn repeat(&mut self, store: &mut Store, seat: Seat) {
        self.home.repeats.remove(&seat);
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
        let troubled = self.home.staff.troubles.keys().copied();
        let troubled = troubled.filter(|_| cx.shared.gates.is_paused(self.job));
        let laggards =
            BTreeSet::from_iter(self.replica.laggards().chain(troubled).filter(may_hear));
        self.home.repeats.retain(|seat, _| laggards.contains(seat));
        let is_urgent = cx.shared.gates.is_paused(self.job) || !self.home.tentative.is_empty();
        for seat in laggards {
            let first = if self.replica.laggards().any(|it| it == seat) { TICK } else { URGENT };
            let backoff = self.home.repeats.entry(seat).or_insert(Backoff::after(cx.now, first));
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
        allies.retain(|(seat, _)| !self.home.staff.troubles.contains_key(seat));
        allies
    }

    pub(super) fn has_majority(&self, cx: &Context) -> bool {
        self.allies(cx).len() >= self.replica.allies_needed()
    }

    fn count_allies(&mut self, cx: &mut Context) {
        if self.replica.roster().is_empty() || self.has_majority(cx) {
            self.home.alone = None;
            return;
        }
        let deadline = *self.home.alone.get_or_insert(cx.now) + ALONE;
        if cx.now < deadline {
            cx.ring_by(Alarm::Keeping(self.job), deadline);
        } else {
            if self.books.ended.is_none() {
                warn!(job = %self.job, "its keepers are silent, so nothing more is decided here");
            }
            self.replica.resign();
        }
    }

    pub(super) fn leave(&mut self, desk: &mut Desk) -> Result<(), StoreError> {
        if self.replica.leads() {
            let next = self.home.leaving.map_or(desk.cx.now, |it| it.next);
            self.home.leaving = Some(Leaving { until: desk.cx.now + LEAVING, next });
            desk.cx.ring_by(Alarm::Keeping(self.job), desk.cx.now);
        }
        Ok(())
    }

    fn pass_on(&mut self, cx: &mut Context) {
        let (mut heirs, has_roster) = (self.fit_allies(cx), !self.replica.roster().is_empty());
        self.home.leaving.take_if(|it| it.until <= cx.now || (has_roster && heirs.is_empty()));
        let Some(leaving) = self.home.leaving else { return };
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
            self.home.leaving = Some(Leaving { next: cx.now + SUCCEEDING, ..leaving });
        }
        cx.ring_within(Alarm::Keeping(self.job), SUCCEEDING);
    }
}
