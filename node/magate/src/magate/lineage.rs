//! Whether this node alone continues its site's past, by the site's own adverts that members send.
//!
//! A member can replay any advert, so each conclusion rests on what no replay can show:
//!
//! - The store was put back if an earlier boot has saved more than the store accounts for.
//! - A twin runs if its advert names one that this node has signed since the last such proof.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use smartgrid_datastore::meet::{OwnAdvert, OwnNews, Twins};
use smartgrid_datastore::{Mark, Result, Store, Trigger, table};
use smartgrid_proto::{Advert, Capacity, Signed, Stamp, Time, Timestamp};
use tracing::{error, info};

use crate::Refused;
use crate::context::Context;
use crate::home::kernel::Kernel;
use crate::timers::Timer;

table! {
    Lineages: () => Row, in Lineage;
}

/// How long after a write the advert tells of it.
const SAVE_PERIOD: Duration = Duration::from_secs(60);
/// How long a twin counts as running after each proof.
const TWIN_TIMEOUT: Duration = Duration::from_secs(120);
/// How long members are given to tell a node that its store was put back.
const MEMBERS_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
struct Row {
    /// An advert that has saved no more than this shows nothing that the store has missed.
    known: Stamp,
    /// Whether the next job's number must keep clear of a twin's.
    must_renumber: bool,
}

#[derive(Debug)]
pub(super) struct Lineage {
    row: Row,
    /// What the row knew at the start.
    inherited: Stamp,
    news: Trigger<OwnNews>,
    /// The end of the writes that the last save stands for, and its stamp until that is on disk.
    saved: Mark,
    saving: Option<Stamp>,
    /// A twin must name an advert later than this.
    challenge: Stamp,
    twin: Option<Twin>,
    /// Until when it waits for its members' word.
    waits_until: Option<Time>,
    pub(super) is_put_back: bool,
}

#[derive(Debug)]
struct Twin {
    location: String,
    /// Whether it is the one that goes on. Members heed the higher boot.
    prevails: bool,
    until: Time,
}

impl Lineage {
    pub(super) fn recover(cx: &mut Context) -> Result<Self> {
        let row = cx.store.get::<Lineages>(&())?.unwrap_or_default();
        Ok(Self {
            row,
            inherited: row.known.max(start_of(cx.store.previous_boot())),
            news: cx.store.watch(),
            saved: cx.store.mark(),
            saving: None,
            challenge: start_of(cx.store.boot()),
            twin: None,
            waits_until: None,
            is_put_back: false,
        })
    }

    /// A restore accounts for all earlier boots.
    pub(super) fn mark_restored(store: &mut Store) {
        let known = start_of(store.boot());
        store.put::<Lineages>(&(), &Row { known, must_renumber: false });
    }

    pub(super) fn wait_for_members(&mut self, cx: &mut Context) {
        self.waits_until = Some(cx.now + MEMBERS_TIMEOUT);
        cx.wake_within(Timer::Lineage, MEMBERS_TIMEOUT);
    }

    /// Where the twin runs to which this node leaves the site's jobs.
    pub(super) fn yields_to(&self) -> Option<&str> {
        self.twin.as_ref().filter(|twin| twin.prevails).map(|twin| twin.location.as_str())
    }

    /// Whether the home is to start no task.
    pub(super) fn holds_jobs(&self) -> bool {
        self.is_put_back || self.waits_until.is_some() || self.yields_to().is_some()
    }

    /// Sees that the next job's number is no twin's.
    pub(super) fn before_numbering(
        &mut self,
        cx: &mut Context,
        kernel: &mut Kernel,
        at: Timestamp,
    ) -> Result<(), Refused> {
        if let Some(location) = self.yields_to() {
            return Err(Refused::Twin(location.into()));
        }
        if self.row.must_renumber {
            kernel.analyzer.renumber(cx, at);
            self.write(cx, Row { must_renumber: false, ..self.row });
        }
        Ok(())
    }

    /// Takes in the news, and says whether the capacity has to be advertised anew.
    pub(super) fn review(&mut self, cx: &mut Context, capacity: &mut Capacity) -> bool {
        let before = (capacity.saved, capacity.twin);
        if cx.store.changes(&self.news).is_some() {
            for advert in Vec::from_iter(cx.store.rows::<OwnNews>().map(|(_, it)| it.clone())) {
                cx.store.unset::<OwnNews>(&advert.version);
                self.on_advert(cx, capacity, advert);
            }
        }
        if let Some(saved) = self.saving.take_if(|_| cx.store.is_durable(self.saved)) {
            capacity.saved = saved;
        }
        if cx.store.mark() > self.saved {
            cx.wake_within(Timer::Save, SAVE_PERIOD);
        }
        before != (capacity.saved, capacity.twin)
    }

    fn on_advert(&mut self, cx: &mut Context, capacity: &mut Capacity, other: Signed<Advert>) {
        let Some(own) = cx.store.row::<OwnAdvert>(&()).cloned() else { return };
        let (boot, other_boot) = (own.version.boot, other.version.boot);
        let answer = other.capacity.twin.filter(|it| it.boot == boot);
        if other_boot < boot {
            self.is_put_back |= other.capacity.saved.max(start_of(other_boot)) > self.inherited;
            if answer.is_none() {
                return;
            }
        }
        // If this node outlives the other, it has not been put back for lacking what that one did.
        let known = Stamp { boot: other_boot, sequence: u64::MAX };
        let known = if other_boot > boot { self.row.known.max(known) } else { self.row.known };
        self.write(cx, Row { known, must_renumber: true });
        let is_proof = answer.is_some_and(|it| it > self.challenge);
        if is_proof || capacity.twin < Some(other.version) {
            capacity.twin = Some(other.version);
        }
        if is_proof {
            let prevails = (other_boot, other.node().1) > (boot, own.node().1);
            let (location, until) = (other.location(), cx.now + TWIN_TIMEOUT);
            if self.twin.as_ref().is_none_or(|known| known.prevails != prevails) {
                let then = match prevails {
                    true => "this node takes no jobs and starts no tasks while the other runs",
                    false => "this node goes on",
                };
                error!(other = location, "this site runs in two places at once; {then}");
            }
            (self.twin, self.challenge) = (Some(Twin { location, prevails, until }), cx.stamp());
            cx.store.set::<Twins>(cx.me(), [own, other]);
            cx.wake_by(Timer::Lineage, until);
        }
    }

    /// Notes how far the store has come, if it has been written to.
    pub(super) fn save(&mut self, cx: &mut Context) {
        if cx.store.mark() > self.saved {
            let stamp = cx.stamp();
            self.write(cx, Row { known: self.row.known.max(stamp), ..self.row });
            (self.saved, self.saving) = (cx.store.mark(), Some(stamp));
        }
    }

    /// Ends the waits whose time is up.
    pub(super) fn expire(&mut self, cx: &mut Context) {
        self.waits_until.take_if(|until| *until <= cx.now);
        if self.twin.take_if(|twin| twin.until <= cx.now).is_some() {
            info!("this site's other node has stopped");
            cx.store.unset::<Twins>(&cx.me());
        }
        for until in self.waits_until.into_iter().chain(self.twin.as_ref().map(|it| it.until)) {
            cx.wake_by(Timer::Lineage, until);
        }
    }

    fn write(&mut self, cx: &mut Context, row: Row) {
        if std::mem::replace(&mut self.row, row) != row {
            cx.store.put::<Lineages>(&(), &row);
        }
    }
}

fn start_of(boot: u32) -> Stamp {
    Stamp { boot, sequence: 0 }
}
