//! The driver: passes the node's requests on to its allocations, and what becomes of them back.

mod start;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};
use std::{fs, io};

use smartgrid_dialects::{Cluster, Request as BatchJob};
use smartgrid_proto::{AllocationId, AllocationNews, AttemptId, Ending, Launch, Outcome, Shape};
use tokio::sync::mpsc::UnboundedSender;
use tracing::debug;

use super::allocation::{Allocation, News};
use super::client::{self, ClientRequest, Finding};
use super::ledger::Ledger;
use super::messages::{Order, Terms};
use super::spool::{self, AllocationDir, Spool};
use super::{BatchSettings, PILOT};
use crate::Event;
use crate::local::{PeekReply, Request};

/// A quiet allocation is looked at this often...
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
/// ...or less often if there are many, so that any two looks are at least this far apart.
const SPACING: Duration = Duration::from_millis(5);
/// A pilot that has not answered a peek within this long is taken to have nothing new.
const PEEK_PATIENCE: Duration = Duration::from_secs(5);

pub(super) enum Input {
    Acquire(AllocationId, Shape),
    Release(AllocationId),
    Request(Request),
    Found(Finding),
    Placed(AttemptId, io::Result<()>),
    Stored(AttemptId, Outcome),
}

pub(super) struct Driver {
    settings: Arc<BatchSettings>,
    spool: Spool,
    ledger: Ledger,
    /// This program.
    build: fs::File,
    terms: Terms,
    cluster: Cluster,
    allocations: BTreeMap<AllocationId, Allocation>,
    /// The allocation of each attempt that has not been forgotten.
    allocation_of: BTreeMap<AttemptId, AllocationId>,
    peeks: BTreeMap<u64, (PeekReply, Instant)>,
    requests: Sender<ClientRequest>,
    placer: Sender<Launch>,
    storer: Sender<(AllocationDir, AttemptId, Outcome)>,
    events: UnboundedSender<Event>,
}

impl Driver {
    fn run(mut self, inbox: &Receiver<Input>) {
        self.tidy();
        // What the batch client found at the start goes before any news of an allocation.
        inbox.try_iter().for_each(|input| self.handle(input));
        while !self.events.is_closed() {
            let next = self.attend();
            match inbox.recv_timeout(next.saturating_duration_since(Instant::now())) {
                Ok(input) => {
                    [input].into_iter().chain(inbox.try_iter()).for_each(|it| self.handle(it))
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }

    fn handle(&mut self, input: Input) {
        match input {
            Input::Acquire(id, shape) => {
                if let Err(error) = self.acquire(id, shape) {
                    self.spool.allocation(id).remove();
                    self.tell(Event::Allocation(
                        id,
                        AllocationNews::Refused(format!("cannot write to the spool: {error}")),
                    ));
                }
            }
            Input::Release(id) => self.with(id, |allocation, requests| {
                allocation.is_dismissed = true;
                _ = allocation.order(&Order::Leave);
                _ = requests
                    .send(ClientRequest::Drop { allocation: id, has_pilot: allocation.has_pilot });
            }),
            Input::Request(request) => self.serve(request),
            Input::Found(finding) => self.learn(finding),
            Input::Placed(attempt, placed) => {
                self.at(attempt, |allocation| allocation.send(attempt, placed))
            }
            Input::Stored(attempt, outcome) => {
                // Once it is forgotten, its files may have gone while they were being read.
                if self.allocation_of.contains_key(&attempt) {
                    self.tell(Event::Ended { attempt, outcome });
                }
            }
        }
    }

    fn acquire(&mut self, id: AllocationId, shape: Shape) -> io::Result<()> {
        let (dir, (window, extra)) =
            (self.spool.allocation(id), self.settings.window(&self.cluster));
        let text = |path: &std::path::Path| {
            path.to_str()
                .map(str::to_owned)
                .ok_or_else(|| io::Error::other("its path is not UTF-8"))
        };
        let Shape { machines, processes, cores, memory, gpus, time } = shape;
        let job = BatchJob {
            tag: client::tag(&self.settings, id),
            time: time.map(|time| time.duration().saturating_add(extra).into()),
            directory: text(&dir.0)?,
            command: vec![text(&self.terms.program)?, PILOT.into(), text(&dir.0)?],
            machines,
            processes,
            cores,
            memory,
            gpus,
        };
        self.spool.install(&self.build)?;
        let allocation = Allocation::create(dir, Terms { shape, window, ..self.terms.clone() })?;
        self.ledger.write(self.allocations.keys().chain([&id]))?;
        self.allocations.insert(id, allocation);
        _ = self.requests.send(ClientRequest::Submit(id, job));
        Ok(())
    }

    fn serve(&mut self, request: Request) {
        match request {
            Request::Launch(launch) if self.allocation_of.contains_key(&launch.attempt) => {}
            Request::Launch(launch) => self.launch(launch),
            Request::Cancel(attempt) => self.at(attempt, |allocation| allocation.cancel(attempt)),
            Request::Forget(attempt) => {
                self.at(attempt, |allocation| allocation.forget(attempt));
                self.allocation_of.remove(&attempt);
            }
            Request::Peek { attempt, stream, offset, reply } => {
                let Some(allocation) =
                    self.allocation_of.get(&attempt).and_then(|id| self.allocations.get_mut(id))
                else {
                    return;
                };
                let number = getrandom::u64().unwrap_or_default();
                if allocation.runs(attempt)
                    && allocation.order(&Order::Peek { number, attempt, stream, offset }).is_ok()
                {
                    self.peeks.insert(number, (reply, Instant::now()));
                } else {
                    _ = reply.send(Some(Vec::new()));
                }
            }
        }
    }

    fn launch(&mut self, launch: Launch) {
        let (attempt, id) = (launch.attempt, launch.slot.allocation);
        let Some((id, allocation)) = id.and_then(|id| Some((id, self.allocations.get_mut(&id)?)))
        else {
            let outcome = Outcome::bare(Ending::StartFault("its batch job has ended".into()));
            return self.tell(Event::Ended { attempt, outcome });
        };
        self.allocation_of.insert(attempt, id);
        allocation.admit(launch.clone());
        if launch.work.blobs().next().is_some() {
            _ = self.placer.send(launch);
        } else {
            allocation.send(attempt, Ok(()));
        }
    }

    fn learn(&mut self, finding: Finding) {
        match finding {
            Finding::Submitted(id, batch_id) => self
                .with(id, |allocation, _| _ = spool::write(&allocation.dir.batch_id(), &batch_id)),
            Finding::Refused(id, reason) => {
                self.with(id, |allocation, _| allocation.dismiss(AllocationNews::Refused(reason)))
            }
            Finding::Over(id, end) => {
                self.with(id, |allocation, requests| match allocation.look(LONGEST_PAUSE) {
                    // Its exit record may be behind a file server that is away, so ask again.
                    Err(error) if error.kind() != io::ErrorKind::NotFound => {
                        _ = requests.send(ClientRequest::Watch(
                            id,
                            spool::read(&allocation.dir.batch_id()).ok(),
                        ));
                    }
                    _ => allocation.conclude(end.as_ref()),
                })
            }
            Finding::Surveyed(cluster, trouble) => {
                if cluster != self.cluster {
                    _ = spool::write(&self.spool.cluster(), &cluster);
                }
                self.tell(Event::Surveyed(self.settings.survey(&cluster, trouble)));
                self.cluster = cluster;
            }
        }
    }

    /// Looks at the allocations that are due, passes on their news, and says when the next one is.
    fn attend(&mut self) -> Instant {
        let (now, count) = (Instant::now(), self.allocations.len());
        let longest_pause = LONGEST_PAUSE.max(SPACING * count as u32);
        for (&id, allocation) in &mut self.allocations {
            if allocation.next_look <= now
                && let Err(error) = allocation.look(longest_pause)
            {
                debug!(%error, "an allocation's reports cannot be read");
            }
            for news in allocation.news.drain(..) {
                match news {
                    News::Allocation(news) => drop(self.events.send(Event::Allocation(id, news))),
                    News::Ended(attempt, outcome) if outcome.blobs().next().is_some() => {
                        _ = self.storer.send((allocation.dir.clone(), attempt, *outcome));
                    }
                    News::Ended(attempt, outcome) => {
                        _ = self.events.send(Event::Ended { attempt, outcome: *outcome });
                    }
                    News::Deaf => drop(
                        self.requests
                            .send(ClientRequest::Drop { allocation: id, has_pilot: false }),
                    ),
                    News::Peeked(number) => {
                        if let Some((reply, _)) = self.peeks.remove(&number) {
                            _ = reply.send(Some(
                                fs::read(allocation.dir.peek(number)).unwrap_or_default(),
                            ));
                        }
                        _ = fs::remove_file(allocation.dir.peek(number));
                    }
                }
            }
        }
        let late = self.peeks.iter().filter(|(_, (_, asked))| asked.elapsed() > PEEK_PATIENCE);
        for number in Vec::from_iter(late.map(|(&number, _)| number)) {
            _ = self.peeks.remove(&number).map(|(reply, _)| reply.send(Some(Vec::new())));
        }
        if self.allocations.values().any(Allocation::is_done) {
            let done: BTreeMap<AllocationId, Allocation>;
            (done, self.allocations) =
                std::mem::take(&mut self.allocations).into_iter().partition(|(_, it)| it.is_done());
            _ = self.ledger.write(self.allocations.keys());
            done.values().for_each(|allocation| allocation.dir.remove());
            self.tidy();
        }
        self.allocations
            .values()
            .map(|allocation| allocation.next_look)
            .fold(now + PEEK_PATIENCE, Instant::min)
    }

    fn tidy(&self) {
        let inputs = self
            .allocations
            .values()
            .flat_map(|allocation| &allocation.inputs)
            .map(|&it| self.spool.input(it));
        let programs =
            self.allocations.values().map(|allocation| &allocation.terms).chain([&self.terms]);
        let needed = BTreeSet::from_iter(inputs.chain(programs.map(|terms| terms.program.clone())));
        self.spool.tidy(|path| needed.contains(&path.with_extension("")));
    }

    fn with(
        &mut self,
        id: AllocationId,
        act: impl FnOnce(&mut Allocation, &Sender<ClientRequest>),
    ) {
        if let Some(allocation) = self.allocations.get_mut(&id) {
            act(allocation, &self.requests);
        }
    }

    fn at(&mut self, attempt: AttemptId, act: impl FnOnce(&mut Allocation)) {
        if let Some(&id) = self.allocation_of.get(&attempt) {
            self.with(id, |allocation, _| act(allocation));
        }
    }

    fn tell(&self, event: Event) {
        _ = self.events.send(event);
    }
}
