//! The MaGate's timers.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use smartgrid_proto::message::QueueId;
use smartgrid_proto::{HomeTag, JobId, SiteId, Time};

/// What to look at when a timer is due. Timers are never cancelled, so each handler checks whether
/// there is anything to do.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Timer {
    /// The negotiation for one of this home's queues.
    Negotiation(QueueId),
    /// A site that holds this home's attempts.
    Supervision(SiteId),
    /// This site's agreement with a home's queue.
    Agreement(SiteId, QueueId),
    /// A home whose attempts this site holds.
    Reminder(SiteId),
    /// This site's advert.
    Advert,
    /// The search for a site.
    Lookup(HomeTag),
    /// The search for the sites that keep another's jobs.
    KeeperLookup(HomeTag),
    /// A job whose tasks pause before a retry.
    Backoff(JobId),
    /// A job whose attempts may be overdue.
    Lifetime(JobId),
    /// A resumed job whose tasks are to be looked up among the earlier results.
    Reuse(JobId),
    /// A site that has yet to drop what it has of deleted jobs.
    Recall(SiteId),
    /// A job that one of this home waits for.
    Inquiry(JobId),
    /// The ended job whose time is up next.
    Prune,
    /// Another hour has passed since a restore.
    RestoreHour,
    /// This site's own queues, which may take cores from guests.
    Preempt,
    /// This site's allocations.
    Allocations,
    /// The results that a home has not taken.
    Expiry(SiteId),
    /// This node's copy of a replicated job.
    Replica(JobId),
    /// The other members of such jobs, and what the advert says of them.
    Members,
    /// The commands that wait for a change to be final.
    Barrier,
    /// The work that one wake had no turns left for.
    Unsettled,
    /// A job whose home is to be sought.
    LeaderSearch(JobId),
    /// The writes that the advert has yet to tell of.
    Save,
    /// The wait for members' word on the store, or for a twin to stop.
    Lineage,
}

#[derive(Debug, Default)]
pub(crate) struct Timers {
    by_timer: BTreeMap<Timer, Time>,
    by_time: BTreeSet<(Time, Timer)>,
}

impl Timers {
    /// Makes the timer due at this time at the latest.
    pub(crate) fn wake_by(&mut self, timer: Timer, time: Time) {
        match self.by_timer.get(&timer) {
            Some(&set) if set <= time => return,
            Some(&set) => drop(self.by_time.remove(&(set, timer))),
            None => {}
        }
        self.by_timer.insert(timer, time);
        self.by_time.insert((time, timer));
    }

    pub(crate) fn next(&self) -> Option<Time> {
        self.by_time.first().map(|&(time, _)| time)
    }

    pub(crate) fn pop_due(&mut self, now: Time) -> Option<Timer> {
        self.next().filter(|&time| time <= now)?;
        let (_, timer) = self.by_time.pop_first()?;
        self.by_timer.remove(&timer);
        Some(timer)
    }
}

/// When to repeat something, with pauses that double.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Backoff {
    pub(crate) due: Time,
    pause: Duration,
}

impl Backoff {
    const SHORTEST: Duration = Duration::from_secs(1);
    const LONGEST: Duration = Duration::from_secs(600);

    /// First due after `pause`.
    pub(crate) fn after(now: Time, pause: Duration) -> Self {
        Self { due: now + pause, pause }
    }

    /// First due at this time, and next after twice `pause`.
    pub(crate) fn at_once(due: Time, pause: Duration) -> Self {
        Self { due, pause }
    }

    /// Starts over from `pause`, but never puts off what is due sooner.
    pub(crate) fn hasten(&mut self, now: Time, pause: Duration) {
        *self = Self { due: self.due.min(now + pause), pause: self.pause.min(pause) };
    }

    /// Whether it is due; if so, it is next due after twice the pause.
    pub(crate) fn take_due(&mut self, now: Time) -> bool {
        let due = self.due <= now;
        if due {
            *self = Self::after(now, (self.pause * 2).clamp(Self::SHORTEST, Self::LONGEST));
        }
        due
    }
}
