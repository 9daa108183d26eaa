//! The driver: passes the node's requests on to its allocations, and what becomes of them back.

mod peeks;
mod start;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};
use std::{fs, io};

use smartgrid_datastore::Protection;
use smartgrid_dialects::Request as BatchJob;
use smartgrid_proto::{
    AllocationId, AllocationNews, AttemptId, Checkpoint, Launch, Outcome, Shape, Size, Survey, Tree,
};
use tokio::sync::mpsc::UnboundedSender;
use tracing::debug;

use self::peeks::{Asker, Peeks};
use super::allocation::{Allocation, AllocationEvent};
use super::client::{self, ClientEvent, ClientRequest};
use super::ledger::Ledger;
use super::messages::{Order, PilotConfig};
use super::queues::{Choice, Sizes};
use super::spool::{self, AllocationDir, Spool};
use super::stager::Load;
use super::{BatchSettings, PILOT, endings};
use crate::Event;
use crate::local::Request;
use crate::shared::{self, Cache};

/// A quiet allocation is polled this often...
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
/// ...or less often if there are many, so that any two polls are at least this far apart.
const SPACING: Duration = Duration::from_millis(5);

/// For so long after that, a shape gets no further trials.
const OUTLASTED_STANDS: Duration = Duration::from_secs(24 * 3600);

pub(super) enum Input {
    Acquire(AllocationId, Shape),
    Release(AllocationId),
    Request(Request),
    Client(ClientEvent),
    Placed(AttemptId, io::Result<()>),
    Stored(AttemptId, Outcome, Protection),
    Saved(AttemptId, Checkpoint, Protection),
}

pub(super) struct Driver {
    settings: Arc<BatchSettings>,
    spool: Spool,
    cache: Cache,
    ledger: Ledger,
    /// This program.
    build: fs::File,
    config: PilotConfig,
    sizes: Sizes,
    survey: Survey,
    /// When a task of each shape last outlasted a trial.
    outlasted: BTreeMap<Shape, Instant>,
    allocations: BTreeMap<AllocationId, Allocation>,
    /// The allocation of each attempt that has not been forgotten.
    allocation_of: BTreeMap<AttemptId, AllocationId>,
    /// What keeps each attempt's files in the store until the MaGate knows of them.
    unclaimed: BTreeMap<AttemptId, Protection>,
    /// The files of each attempt's last checkpoint that has been stored.
    checkpoints: BTreeMap<AttemptId, Tree>,
    peeks: Peeks,
    requests: Sender<ClientRequest>,
    placer: Sender<Launch>,
    storer: Sender<(AllocationDir, AttemptId, Load)>,
    events: UnboundedSender<Event>,
}

impl Driver {
    fn run(mut self, inbox: &Receiver<Input>) {
        self.tidy();
        while !self.events.is_closed() {
            // What the batch client found at the start goes before any event of an allocation.
            inbox.try_iter().for_each(|input| self.handle(input));
            let next = self.poll_allocations();
            match inbox.recv_timeout(next.saturating_duration_since(Instant::now())) {
                Ok(input) => self.handle(input),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }

    fn handle(&mut self, input: Input) {
        match input {
            Input::Acquire(id, shape) => {
                self.outlasted.retain(|_, at| at.elapsed() < OUTLASTED_STANDS);
                let may_try = !self.outlasted.contains_key(&shape);
                let Some(choice) = self.settings.choose(&self.sizes, &shape, may_try) else {
                    let reason = "no one queue allows a job of that size for that time".into();
                    return self.emit(Event::Allocation(id, AllocationNews::Refused(reason)));
                };
                if let Err(error) = self.acquire(id, shape, choice) {
                    self.spool.allocation(id).remove();
                    let reason = format!("cannot write to the spool: {error}");
                    self.emit(Event::Allocation(id, AllocationNews::Refused(reason)));
                }
            }
            Input::Release(id) => {
                let Some(allocation) = self.allocations.get_mut(&id) else { return };
                allocation.is_dismissed = true;
                _ = allocation.order(&Order::Leave);
                let has_pilot = allocation.has_pilot;
                _ = self.requests.send(ClientRequest::Drop { allocation: id, has_pilot });
            }
            Input::Request(request) => self.serve(request),
            Input::Client(event) => self.on_client_event(event),
            Input::Placed(attempt, placed) => {
                _ = self.holder(attempt).map(|it| it.send(attempt, placed))
            }
            Input::Saved(attempt, checkpoint, protection) => {
                if self.allocation_of.contains_key(&attempt) {
                    self.checkpoints.insert(attempt, checkpoint.files);
                    self.emit(Event::Saved { attempt, checkpoint, protection });
                }
            }
            Input::Stored(attempt, outcome, protection) => {
                // Once it is forgotten, its files may have gone while they were being read.
                if self.allocation_of.contains_key(&attempt) {
                    self.unclaimed.insert(attempt, protection);
                    self.emit(Event::Ended { attempt, outcome });
                }
            }
        }
    }

    fn acquire(&mut self, id: AllocationId, shape: Shape, choice: Choice) -> io::Result<()> {
        let Choice { queue, time, least_time, trial } = choice;
        let dir = self.spool.allocation(id);
        let (window, extra) = self.settings.window(&self.sizes.queues[queue]);
        let not_utf8 = || io::Error::other("its path is not UTF-8");
        let text = |path: &Path| path.to_str().map(str::to_owned).ok_or_else(not_utf8);
        let asked = time.map(|time| time.duration().saturating_add(extra).into());
        let job = BatchJob {
            tag: client::tag(&self.settings, id),
            shape: Shape { time: asked, ..shape },
            least_time,
            directory: text(&dir.0)?,
            command: vec![text(&self.config.program)?, PILOT.into(), text(&dir.0)?],
        };
        self.spool.install(&self.build)?;
        let allocation = Allocation::create(
            dir,
            PilotConfig { shape, time, trial, window, ..self.config.clone() },
        )?;
        self.ledger.write(self.allocations.keys().chain([&id]))?;
        self.allocations.insert(id, allocation);
        _ = self.requests.send(ClientRequest::Submit(id, queue, job));
        Ok(())
    }

    fn serve(&mut self, request: Request) {
        match request {
            Request::Launch(launch) if self.allocation_of.contains_key(&launch.attempt) => {}
            Request::Launch(launch) => self.launch(launch),
            Request::Cancel(attempt) => _ = self.holder(attempt).map(|it| it.stop(attempt, None)),
            Request::Evict(attempt, why) => {
                _ = self.holder(attempt).map(|it| it.stop(attempt, Some(why)))
            }
            Request::Forget(attempt) => {
                _ = self.holder(attempt).map(|it| it.forget(attempt));
                self.allocation_of.remove(&attempt);
                self.unclaimed.remove(&attempt);
                self.checkpoints.remove(&attempt);
            }
            Request::Prune(retention) => {
                let launches = self.allocations.values().flat_map(Allocation::launches);
                let needed = launches.flat_map(|it| shared::split(it).1).map(|want| want.key);
                let (cache, needed) = (self.cache.clone(), needed.collect());
                std::thread::spawn(move || cache.prune(retention, Size(0), &needed));
            }
            Request::Purge(purge) => self.cache.purge_in_background(purge),
            Request::Peek { attempt, stream, offset, reply } => {
                self.peek(attempt, Asker::Log(stream, offset, reply))
            }
            Request::Inspect(attempt, inspection) => self.peek(attempt, Asker::Other(inspection)),
            Request::Visit(..) => {}
        }
    }

    fn peek(&mut self, attempt: AttemptId, asker: Asker) {
        let holder = self.allocation_of.get(&attempt).and_then(|id| self.allocations.get_mut(id));
        if let Some(allocation) = holder {
            self.peeks.ask(allocation, attempt, asker);
        }
    }

    fn launch(&mut self, mut launch: Launch) {
        let (attempt, id) = (launch.attempt, launch.slot.allocation);
        let Some((id, allocation)) = id.and_then(|id| Some((id, self.allocations.get_mut(&id)?)))
        else {
            let outcome = Outcome::bare(endings::too_late());
            return self.emit(Event::Ended { attempt, outcome });
        };
        self.allocation_of.insert(attempt, id);
        launch.max_time = launch.max_time.into_iter().chain(allocation.config.time).min();
        allocation.admit(launch.clone());
        if launch.objects().next().is_some() || launch.work.action.needs.image.is_some() {
            _ = self.placer.send(launch);
        } else {
            allocation.send(attempt, Ok(()));
        }
    }

    fn on_client_event(&mut self, event: ClientEvent) {
        match event {
            ClientEvent::Submitted(id, batch_id) => {
                let Some(allocation) = self.allocations.get(&id) else { return };
                _ = spool::write(&allocation.dir.batch_id(), &batch_id);
            }
            ClientEvent::Refused(id, reason) => {
                let Some(allocation) = self.allocations.get_mut(&id) else { return };
                allocation.dismiss(AllocationNews::Refused(reason));
            }
            ClientEvent::Over(id, end) => {
                let Some(allocation) = self.allocations.get_mut(&id) else { return };
                match allocation.poll(LONGEST_PAUSE) {
                    // Its exit record may be behind a file server that is away, so ask again.
                    Err(error) if error.kind() != io::ErrorKind::NotFound => {
                        _ = self.requests.send(ClientRequest::Watch(id, allocation.batch_id()));
                    }
                    _ => allocation.conclude(end.as_ref()),
                }
            }
            ClientEvent::Surveyed(sizes, trouble) => {
                if sizes != self.sizes {
                    _ = spool::write(&self.spool.cluster(), &sizes);
                }
                let pending = self.survey.pending.take();
                self.survey = Survey { pending, ..self.settings.survey(&sizes, trouble) };
                self.sizes = sizes;
                self.emit(Event::Surveyed(self.survey.clone()));
            }
            ClientEvent::Pending(pending) => {
                self.survey.pending = pending;
                // The first survey is still to come after the first list.
                if !self.sizes.queues.is_empty() {
                    self.emit(Event::Surveyed(self.survey.clone()));
                }
            }
        }
    }

    /// Polls the allocations that are due, passes on their events, and says when the next is due.
    fn poll_allocations(&mut self) -> Instant {
        let (now, count) = (Instant::now(), self.allocations.len());
        let longest_pause = LONGEST_PAUSE.max(SPACING * count as u32);
        let mut outlasted = Vec::new();
        for (&id, allocation) in &mut self.allocations {
            if allocation.next_poll <= now
                && let Err(error) = allocation.poll(longest_pause)
            {
                debug!(%error, "an allocation's reports cannot be read");
            }
            for event in std::mem::take(&mut allocation.events) {
                match event {
                    AllocationEvent::Changed(news) => {
                        _ = self.events.send(Event::Allocation(id, news))
                    }
                    AllocationEvent::Saved(attempt, checkpoint) => {
                        let load = Load::Checkpoint(
                            checkpoint.into(),
                            self.checkpoints.get(&attempt).copied(),
                        );
                        _ = self.storer.send((allocation.dir.clone(), attempt, load));
                    }
                    // An end must not overtake the last checkpoint.
                    AllocationEvent::Ended(attempt, outcome)
                        if outcome.objects().next().is_some()
                            || allocation.has_checkpoint(attempt) =>
                    {
                        _ = self.storer.send((
                            allocation.dir.clone(),
                            attempt,
                            Load::Outcome(outcome),
                        ));
                    }
                    AllocationEvent::Ended(attempt, outcome) => {
                        _ = self.events.send(Event::Ended { attempt, outcome: *outcome });
                    }
                    AllocationEvent::Outlasted => {
                        _ = self.events.send(Event::Allocation(id, AllocationNews::Spent));
                        outlasted.push(allocation.config.shape);
                    }
                    AllocationEvent::Unresponsive => {
                        let cancel = ClientRequest::Drop { allocation: id, has_pilot: false };
                        _ = self.requests.send(cancel);
                    }
                    AllocationEvent::Peeked(number) => {
                        self.peeks.on_answer(&allocation.dir, number)
                    }
                }
            }
        }
        outlasted.into_iter().for_each(|shape| self.end_trials(shape));
        self.peeks.expire(|attempt| self.allocation_of.contains_key(&attempt));
        if self.allocations.values().any(Allocation::is_done) {
            let done: BTreeMap<AllocationId, Allocation>;
            (done, self.allocations) =
                std::mem::take(&mut self.allocations).into_iter().partition(|(_, it)| it.is_done());
            _ = self.ledger.write(self.allocations.keys());
            done.values().for_each(|allocation| allocation.dir.remove());
            self.tidy();
        }
        self.allocations.values().map(|it| it.next_poll).fold(now + peeks::TIMEOUT, Instant::min)
    }

    /// Has the tasks of a shape wait for allocations with all the time that there is.
    fn end_trials(&mut self, shape: Shape) {
        self.outlasted.insert(shape, Instant::now());
        for (&id, Allocation { config, is_dismissed, .. }) in &self.allocations {
            if config.trial.is_one() && config.shape == shape && !is_dismissed {
                self.emit(Event::Allocation(id, AllocationNews::Spent));
            }
        }
    }

    /// Removes the programs and inputs that no allocation needs from the spool.
    fn tidy(&self) {
        let mut needed = BTreeSet::from([self.config.program.clone()]);
        for allocation in self.allocations.values() {
            needed.insert(allocation.config.program.clone());
            needed.extend(allocation.inputs.iter().map(|&hash| self.spool.input(hash)));
        }
        self.spool.tidy(|path| needed.contains(&path.with_extension("")));
    }

    /// The allocation that an attempt was assigned to.
    fn holder(&mut self, attempt: AttemptId) -> Option<&mut Allocation> {
        self.allocations.get_mut(self.allocation_of.get(&attempt)?)
    }

    fn emit(&self, event: Event) {
        _ = self.events.send(event);
    }
}
