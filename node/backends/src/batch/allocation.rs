//! One allocation as the node sees it: the replay of its orders and its reports.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io;
use std::time::{Duration, Instant, SystemTime};

use smartgrid_dialects::End;
use smartgrid_proto::{AllocationNews, AttemptId, Ending, Hash, Launch, Outcome};

use super::mail::{self, Mail};
use super::messages::{Order, Report, Terms};
use super::spool::AllocationDir;
use super::verdict;
use crate::{Error, removal};

/// A pilot with no task hears this often that the node is still there.
const HEARTBEAT: Duration = Duration::from_secs(15);

/// One that has not stopped a task this long after its grace may be suspended.
const DEAF: Duration = Duration::from_secs(30);

/// What the driver has to pass on.
pub(super) enum News {
    Allocation(AllocationNews),
    /// Its files are still in the spool.
    Ended(AttemptId, Box<Outcome>),
    Peeked(u64),
    /// Only the batch system can stop its task.
    Deaf,
}

struct Held {
    launch: Launch,
    stage: Stage,
}

enum Stage {
    /// Its inputs are on their way to the spool.
    Placing,
    /// It is the order of this number.
    Sent {
        order: u64,
        at: SystemTime,
        killed: Option<Box<Outcome>>,
    },
    Ended,
}

pub(super) struct Allocation {
    pub dir: AllocationDir,
    pub terms: Terms,
    /// The inputs that its tasks have used. The next may well use them too.
    pub inputs: BTreeSet<Hash>,
    pub has_pilot: bool,
    /// Whether the MaGate has let go of it or heard that it is gone.
    pub is_dismissed: bool,
    /// Whether the batch system is done with it.
    is_over: bool,
    held: BTreeMap<AttemptId, Held>,
    orders: Mail,
    ordered: u64,
    reports: Mail,
    last_order: Instant,
    /// Since when it has been told to stop its task.
    cancelled: Option<Instant>,
    last_news: Instant,
    pub next_look: Instant,
    pub news: Vec<News>,
}

impl Allocation {
    /// The mail is there before the pilot looks for it: NFS would remember that it was not.
    pub(super) fn create(dir: AllocationDir, terms: Terms) -> io::Result<Self> {
        fs::create_dir(&dir.0)?;
        [dir.orders(), dir.reports()]
            .iter()
            .try_for_each(|path| File::create_new(path).map(drop))?;
        terms.write(&dir)?;
        Ok(Self::new(dir, terms))
    }

    fn new(dir: AllocationDir, terms: Terms) -> Self {
        let (orders, reports, now) =
            (Mail::new(dir.orders()), Mail::new(dir.reports()), Instant::now());
        Self {
            dir,
            terms,
            inputs: BTreeSet::new(),
            has_pilot: false,
            is_dismissed: false,
            is_over: false,
            held: BTreeMap::new(),
            orders,
            ordered: 0,
            reports,
            last_order: now,
            cancelled: None,
            last_news: now,
            next_look: now,
            news: Vec::new(),
        }
    }

    /// Takes up one that an earlier daemon made. Its reports are read at the next look.
    pub(super) fn resume(dir: AllocationDir) -> Result<Self, Error> {
        let mut allocation = Self::new(dir.clone(), Terms::read(&dir)?);
        // Only the last launch can still run, and few orders follow that.
        let at = fs::metadata(dir.orders())?.modified()?;
        for order in allocation.orders.receive()? {
            allocation.ordered += 1;
            match order {
                Order::Launch(launch) => allocation
                    .hold(launch, Stage::Sent { order: allocation.ordered, at, killed: None }),
                Order::Forget(attempt) => drop(allocation.held.remove(&attempt)),
                Order::Leave => allocation.is_dismissed = true,
                Order::Cancel(_) | Order::Peek { .. } | Order::Stay => {}
            }
        }
        Ok(allocation)
    }

    pub(super) fn launches(&self) -> impl Iterator<Item = &Launch> {
        self.held.values().map(|held| &held.launch)
    }

    fn hold(&mut self, launch: Launch, stage: Stage) {
        self.inputs.extend(launch.work.blobs().map(|blob| blob.hash));
        self.held.insert(launch.attempt, Held { launch, stage });
    }

    pub(super) fn admit(&mut self, launch: Launch) {
        self.hold(launch, Stage::Placing);
    }

    /// Sends an attempt whose inputs have been placed, unless it has ended meanwhile.
    pub(super) fn send(&mut self, attempt: AttemptId, placed: io::Result<()>) {
        let Some(Held { launch, stage: Stage::Placing }) = self.held.get(&attempt) else { return };
        let launch = launch.clone();
        let unsent = match placed {
            Err(error) => {
                Ending::StartFault(format!("cannot put its inputs in the spool: {error}"))
            }
            Ok(()) if self.is_dismissed => Ending::StartFault("its batch job has ended".into()),
            Ok(()) => match self.order(&Order::Launch(launch)) {
                Err(error) => Ending::SiteFault(format!("cannot write to the spool: {error}")),
                Ok(()) => {
                    let stage =
                        Stage::Sent { order: self.ordered, at: SystemTime::now(), killed: None };
                    self.held.entry(attempt).and_modify(|held| held.stage = stage);
                    return;
                }
            },
        };
        self.end(attempt, Outcome::bare(unsent));
    }

    pub(super) fn cancel(&mut self, attempt: AttemptId) {
        match self.held.get(&attempt).map(|held| &held.stage) {
            Some(Stage::Placing) => self.end(attempt, Outcome::bare(Ending::Cancelled)),
            // The home repeats a cancellation until the attempt has ended.
            Some(Stage::Sent { .. }) => {
                self.cancelled.get_or_insert_with(Instant::now);
                _ = self.order(&Order::Cancel(attempt));
            }
            Some(Stage::Ended) | None => {}
        }
    }

    pub(super) fn forget(&mut self, attempt: AttemptId) {
        if self.held.remove(&attempt).is_some() {
            _ = self.order(&Order::Forget(attempt));
            _ = removal::remove(&self.dir.outputs(attempt));
        }
    }

    pub(super) fn runs(&self, attempt: AttemptId) -> bool {
        self.held.get(&attempt).is_some_and(|it| matches!(it.stage, Stage::Sent { .. }))
    }

    pub(super) fn is_done(&self) -> bool {
        self.is_over && self.held.is_empty()
    }

    pub(super) fn order(&mut self, order: &Order) -> io::Result<()> {
        // An order that a power cut undoes would pass for proof that its task never started.
        let is_durable = matches!(order, Order::Launch(it) if it.work.action.at_most_once);
        self.orders.send(order, is_durable)?;
        let now = Instant::now();
        (self.ordered, self.last_order) = (self.ordered + 1, now);
        if !matches!(order, Order::Stay | Order::Peek { .. }) {
            (self.last_news, self.next_look) = (now, now);
        }
        Ok(())
    }

    /// Reads its reports. A file system that fails says nothing about the pilot.
    pub(super) fn look(&mut self, longest_pause: Duration) -> io::Result<()> {
        self.next_look = Instant::now() + longest_pause;
        for report in self.reports.receive()? {
            if !matches!(report, Report::Peeked(_)) {
                self.last_news = Instant::now();
            }
            self.hear(report);
        }
        let patience = self.terms.kill_grace.duration() + DEAF;
        if self.cancelled.take_if(|since| since.elapsed() > patience).is_some() {
            self.dismiss(AllocationNews::Gone);
            self.news.push(News::Deaf);
        }
        let is_busy = self.held.keys().any(|&attempt| self.runs(attempt));
        if self.has_pilot && !self.is_dismissed && !is_busy && self.last_order.elapsed() > HEARTBEAT
        {
            self.order(&Order::Stay)?;
        }
        self.next_look = Instant::now() + mail::pause(self.last_news, longest_pause);
        Ok(())
    }

    fn hear(&mut self, report: Report) {
        match report {
            Report::Up => {
                self.has_pilot = true;
                self.tell(AllocationNews::Up);
            }
            Report::Spent => self.tell(AllocationNews::Spent),
            Report::Ended(attempt, outcome) => self.end(attempt, outcome),
            Report::Killed(attempt, outcome) => {
                if let Some(Held { stage: Stage::Sent { killed, .. }, .. }) =
                    self.held.get_mut(&attempt)
                {
                    *killed = Some(outcome.into());
                }
            }
            Report::Peeked(number) => self.news.push(News::Peeked(number)),
            Report::Left { obeyed } => {
                self.dismiss(AllocationNews::Gone);
                let is_unread =
                    |it: &&Held| matches!(it.stage, Stage::Sent { order, .. } if order > obeyed);
                for attempt in
                    Vec::from_iter(self.held.values().filter(is_unread).map(|it| it.launch.attempt))
                {
                    self.end(
                        attempt,
                        Outcome::bare(Ending::StartFault("its batch job has ended".into())),
                    );
                }
            }
        }
    }

    /// The batch system is done with it, and all its reports have been read.
    pub(super) fn conclude(&mut self, end: Option<&End>) {
        self.is_over = true;
        let was_accepted = end.is_some() || self.dir.batch_id().exists();
        self.dismiss(match self.has_pilot || !was_accepted {
            true => AllocationNews::Gone,
            false => AllocationNews::Refused(verdict::stillborn(end, self.dir.last_words())),
        });
        for (&attempt, Held { launch, stage }) in &mut self.held {
            if let Stage::Sent { at, killed, .. } = stage {
                let (ran, seen) =
                    (at.elapsed().unwrap_or_default(), killed.as_ref().map(|it| it.ending.clone()));
                let ending = verdict::ending(launch, ran, seen, end);
                let outcome = killed.take().map_or_else(|| Outcome::bare(ending.clone()), |it| *it);
                self.news.push(News::Ended(attempt, Outcome { ending, ..outcome }.into()));
                *stage = Stage::Ended;
            }
        }
    }

    pub(super) fn dismiss(&mut self, news: AllocationNews) {
        self.tell(news);
        self.is_dismissed = true;
    }

    fn tell(&mut self, news: AllocationNews) {
        self.news.extend((!self.is_dismissed).then_some(News::Allocation(news)));
    }

    fn end(&mut self, attempt: AttemptId, outcome: Outcome) {
        if let Some(held) =
            self.held.get_mut(&attempt).filter(|it| !matches!(it.stage, Stage::Ended))
        {
            (held.stage, self.cancelled) = (Stage::Ended, None);
            self.news.push(News::Ended(attempt, outcome.into()));
        }
    }
}
