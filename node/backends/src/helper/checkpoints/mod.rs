//! Choosing the moments at which a task's checkpoints are made.
//!
//! A good moment is one at which none of the files is half written, and none has changed for a
//! while, as a task may write several in a row. The longer that is sought, the shorter a while will
//! do. The task is then frozen, so that all files are of the same moment. A task that must leave
//! gets its TERM at such a moment too, so that it cannot die in the middle of a file.

mod freeze;
mod writers;

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use nix::unistd::Pid;
use smartgrid_proto::{Hash, Size};

use self::freeze::Frozen;
use self::writers::{Writers, Writing};
use crate::limits::REST;
use crate::listing::Listing;
use crate::processes;
use crate::protocol::{CheckpointPlan, Moment};

/// The while that is sought at first. It halves this many times, and then none is needed.
const QUIET: Duration = Duration::from_secs(2);
const HALVINGS: f64 = 11.0;
/// The while that is always needed of processes which cannot be frozen, or are about to be killed.
const LEAST_QUIET: Duration = Duration::from_secs(1);
/// A file counts as kept open after the interval, or after this long if that is more.
const KEPT_OPEN: Duration = Duration::from_secs(30);
const SOONEST_LOOK: Duration = Duration::from_millis(5);
/// A task runs for at least this many times as long as it was frozen.
const RUNS_PER_PAUSE: u32 = 4;
/// A daemon that hangs keeps a task frozen for this long, and a second more for so many bytes.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
const SLOWEST_COPY: u64 = 10 << 20;

/// The checkpoints of one task.
pub(super) struct Checkpoints<'a> {
    plan: &'a CheckpointPlan,
    work: PathBuf,
    /// The most that one may hold.
    limit: Size,
    /// Whether the task's processes are the helper's descendants.
    can_freeze: bool,
    started: Instant,
    writers: Writers,
    /// How the files were when they were last saved, or put in place.
    saved: Option<Hash>,
    phase: Phase,
    pub next_look: Instant,
    /// Why one could not be made, as the task was last told.
    complaint: Option<String>,
}

enum Phase {
    /// The next is due from this time on.
    Running(Instant),
    /// The daemon is saving the one that was due then.
    Paused { due: Instant, since: Instant, digest: Hash, _frozen: Frozen },
    /// The task has had to leave since this time, and is to get its TERM within that while.
    Leaving(Instant, Duration),
    /// It has had its TERM.
    Left { may_be_torn: bool },
}

/// What a look has led to.
pub(super) enum Finding {
    /// The task has ended, or is frozen until [`Checkpoints::resume`].
    Moment(Box<Moment>),
    /// A line for the task's standard error.
    Complaint(String),
}

impl<'a> Checkpoints<'a> {
    /// Call it before the task starts.
    pub(super) fn new(
        plan: &'a CheckpointPlan,
        work: PathBuf,
        limit: Size,
        can_freeze: bool,
    ) -> Self {
        let (started, every) = (Instant::now(), plan.every.duration());
        let due = later(started, every);
        Self {
            writers: Writers::new(work.metadata().map_or(0, |it| it.dev()), every.max(KEPT_OPEN)),
            saved: Listing::take(&work, &plan.selection).ok().map(|it| it.digest()),
            phase: Phase::Running(due),
            next_look: due,
            complaint: None,
            plan,
            work,
            limit,
            can_freeze,
            started,
        }
    }

    /// Call it at [`Self::next_look`]. Some processes may be spared the freezing.
    pub(super) fn look(&mut self, is_spared: impl Fn(Pid) -> bool) -> Option<Finding> {
        let (now, every) = (Instant::now(), self.plan.every.duration());
        match self.phase {
            Phase::Running(due) => {
                let found = self.seek(due, is_spared);
                if self.next_look <= now {
                    let pause = SOONEST_LOOK.max(every / 1000).max(now.elapsed() * REST);
                    self.next_look = later(Instant::now(), pause);
                }
                found.map_or_else(
                    |cause| self.complain(&cause.to_string()),
                    |it| it.map(Finding::Moment),
                )
            }
            Phase::Paused { .. } => self.resume(Ok(false)),
            Phase::Leaving(since, patience) => {
                let quiet = self.quiet(now - since, patience.min(LEAST_QUIET));
                match self.freeze(quiet, is_spared) {
                    Ok(Some(_frozen)) => self.terminate(false),
                    Ok(None) if now - since < patience => self.next_look = now + SOONEST_LOOK,
                    _ => {
                        let can_finish = self.survey().is_ok_and(|(_, it)| it.can_finish());
                        self.terminate(!(can_finish && self.can_freeze));
                    }
                }
                None
            }
            Phase::Left { .. } => None,
        }
    }

    fn seek(
        &mut self,
        due: Instant,
        is_spared: impl Fn(Pid) -> bool,
    ) -> io::Result<Option<Box<Moment>>> {
        let every = self.plan.every.duration();
        let (listing, writing) =
            self.survey().inspect_err(|_| self.schedule(due, Duration::ZERO))?;
        if !self.is_new(&listing) && writing.in_use.is_empty() {
            self.schedule(due, Duration::ZERO);
            return Ok(None);
        }
        let Some((frozen, listing, writing)) =
            self.freeze(self.quiet(due.elapsed(), every / 2), is_spared)?
        else {
            if due.elapsed() / 2 < every.max(KEPT_OPEN) {
                return Ok(None);
            }
            let name =
                writing.unfinished.first().map_or("one of its files", |(path, _)| path.as_str());
            let advice = "write it under another name, and rename that";
            return Err(io::Error::other(format!("{name} is always being written; {advice}")));
        };
        let (moment, since) = (self.moment(&listing, writing), Instant::now());
        self.next_look =
            since + LONGEST_PAUSE + Duration::from_secs(listing.size().0 / SLOWEST_COPY);
        self.phase = Phase::Paused { due, since, digest: moment.digest, _frozen: frozen };
        Ok(Some(moment))
    }

    /// The while without a change that is needed, when one has been `sought` for so long.
    fn quiet(&self, sought: Duration, patience: Duration) -> Duration {
        let left =
            QUIET.mul_f64(0.5_f64.powf(HALVINGS * sought.div_duration_f64(patience).min(1.0)));
        match self.can_freeze {
            true if sought >= patience => Duration::ZERO,
            true => left,
            false => left.max(LEAST_QUIET),
        }
    }

    fn survey(&mut self) -> io::Result<(Listing, Writing)> {
        let listing = Listing::take(&self.work, &self.plan.selection)?;
        if listing.size() > self.limit {
            let (size, limit) = (listing.size().rounded(), self.limit.rounded());
            return Err(io::Error::other(format!("it holds {size}, and its site allows {limit}")));
        }
        let writing = self.writers.look(&listing);
        Ok((listing, writing))
    }

    /// Freezes the task, if this is a good moment and still is one then.
    fn freeze(
        &mut self,
        quiet: Duration,
        is_spared: impl Fn(Pid) -> bool,
    ) -> io::Result<Option<(Frozen, Listing, Writing)>> {
        let is_good = |(listing, writing): &(Listing, Writing)| {
            writing.unfinished.is_empty() && listing.changed.elapsed().unwrap_or_default() >= quiet
        };
        if !is_good(&self.survey()?) {
            return Ok(None);
        }
        let frozen = Frozen::all_but(|pid| !self.can_freeze || is_spared(pid));
        Ok(Some(self.survey()?)
            .filter(is_good)
            .map(|(listing, writing)| (frozen, listing, writing)))
    }

    /// Files that have gone never replace a checkpoint: the task may be about to write new ones.
    fn is_new(&self, listing: &Listing) -> bool {
        listing.files().next().is_some() && self.saved != Some(listing.digest())
    }

    fn moment(&self, listing: &Listing, Writing { in_use, .. }: Writing) -> Box<Moment> {
        let (selection, ran) = (self.plan.selection.clone(), self.started.elapsed().into());
        Box::new(Moment { selection, digest: listing.digest(), in_use, ran })
    }

    fn schedule(&mut self, due: Instant, paused: Duration) {
        let every = self.plan.every.duration();
        let rest = (paused * RUNS_PER_PAUSE).max(every / 4);
        self.next_look = later(due, every).max(later(Instant::now(), rest));
        self.phase = Phase::Running(self.next_look);
    }

    fn complain(&mut self, cause: &str) -> Option<Finding> {
        let line = format!("smartgrid: no checkpoint was saved: {cause}");
        (self.complaint.replace(line.clone()).is_none()).then_some(Finding::Complaint(line))
    }

    /// Lets the task go on, given whether its files have been saved.
    pub(super) fn resume(&mut self, saved: Result<bool, String>) -> Option<Finding> {
        let Phase::Paused { due, since, digest, .. } = self.phase else { return None };
        self.schedule(due, since.elapsed());
        if saved == Ok(true) {
            (self.saved, self.complaint) = (Some(digest), None);
        }
        self.complain(&saved.err()?)
    }

    /// Has the task sent a TERM within the first half of its grace.
    pub(super) fn leave(&mut self, grace: Duration) {
        match self.phase {
            Phase::Paused { .. } => self.terminate(false),
            _ => {
                (self.phase, self.next_look) =
                    (Phase::Leaving(Instant::now(), grace / 2), Instant::now())
            }
        }
    }

    fn terminate(&mut self, may_be_torn: bool) {
        processes::terminate_descendants();
        (self.phase, self.next_look) =
            (Phase::Left { may_be_torn }, later(Instant::now(), Duration::MAX));
    }

    /// The last checkpoint of a task that had to leave. Call it before any of its processes that
    /// have outlasted the grace are killed, with `kill`.
    pub(super) fn finish(mut self, kill: impl FnOnce()) -> Option<Finding> {
        let has_left = matches!(self.phase, Phase::Leaving(..) | Phase::Left { .. });
        let frozen = (has_left && !processes::tree().is_empty())
            .then(|| self.freeze(LEAST_QUIET, |_| false));
        kill();
        let is_torn = matches!(self.phase, Phase::Left { may_be_torn: true });
        self.complaint = None;
        match has_left.then(|| self.survey())? {
            Err(cause) => self.complain(&cause.to_string()),
            Ok(_) if is_torn || frozen.is_some_and(|it| !matches!(it, Ok(Some(_)))) => {
                self.complain("the task was still writing its files when it had to stop")
            }
            Ok((listing, _)) if listing.files().next().is_none() => {
                let paths = Vec::from_iter(self.plan.selection.paths.iter().map(|it| it.as_str()));
                self.complain(&format!("there is no file at {}", paths.join(", ")))
            }
            Ok((listing, writing)) => {
                self.is_new(&listing).then(|| Finding::Moment(self.moment(&listing, writing)))
            }
        }
    }
}

/// A time that is too far off never comes.
fn later(time: Instant, by: Duration) -> Instant {
    time + by.min(Duration::from_secs(1 << 30))
}
