//! The driver: passes the node's requests on to its berths, and what becomes of them back.

mod start;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};
use std::{fs, io};

use smartgrid_dialects::{Cluster, Request as BatchJob};
use smartgrid_proto::{AttemptId, BerthId, BerthNews, Ending, Launch, Outcome, Shape};
use tokio::sync::mpsc::UnboundedSender;
use tracing::debug;

use super::berth::{Berth, News};
use super::client::{self, ClientRequest, Finding};
use super::ledger::Ledger;
use super::messages::{Order, Terms};
use super::spool::{self, BerthDir, Spool};
use super::{BatchSettings, PILOT};
use crate::Event;
use crate::local::{PeekReply, Request};

/// A quiet berth is looked at this often...
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
/// ...or less often if there are many, so that any two looks are at least this far apart.
const SPACING: Duration = Duration::from_millis(5);
/// A pilot that has not answered a peek within this long is taken to have nothing new.
const PEEK_PATIENCE: Duration = Duration::from_secs(5);

pub(super) enum Input {
    Acquire(BerthId, Shape),
    Release(BerthId),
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
    berths: BTreeMap<BerthId, Berth>,
    /// The berth of each attempt that has not been forgotten.
    berth_of: BTreeMap<AttemptId, BerthId>,
    peeks: BTreeMap<u64, (PeekReply, Instant)>,
    requests: Sender<ClientRequest>,
    placer: Sender<Launch>,
    storer: Sender<(BerthDir, AttemptId, Outcome)>,
    events: UnboundedSender<Event>,
}

impl Driver {
    fn run(mut self, inbox: &Receiver<Input>) {
        self.tidy();
        // What the batch client found at the start goes before any news of a berth.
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
                    self.spool.berth(id).remove();
                    self.tell(Event::Berth(
                        id,
                        BerthNews::Refused(format!("cannot write to the spool: {error}")),
                    ));
                }
            }
            Input::Release(id) => self.with(id, |berth, requests| {
                berth.is_dismissed = true;
                _ = berth.order(&Order::Leave);
                _ = requests.send(ClientRequest::Drop { berth: id, has_pilot: berth.has_pilot });
            }),
            Input::Request(request) => self.serve(request),
            Input::Found(finding) => self.learn(finding),
            Input::Placed(attempt, placed) => self.at(attempt, |berth| berth.send(attempt, placed)),
            Input::Stored(attempt, outcome) => {
                // Once it is forgotten, its files may have gone while they were being read.
                if self.berth_of.contains_key(&attempt) {
                    self.tell(Event::Ended { attempt, outcome });
                }
            }
        }
    }

    fn acquire(&mut self, id: BerthId, shape: Shape) -> io::Result<()> {
        let (dir, (window, extra)) = (self.spool.berth(id), self.settings.window(&self.cluster));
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
        let berth = Berth::create(dir, Terms { shape, window, ..self.terms.clone() })?;
        self.ledger.write(self.berths.keys().chain([&id]))?;
        self.berths.insert(id, berth);
        _ = self.requests.send(ClientRequest::Submit(id, job));
        Ok(())
    }

    fn serve(&mut self, request: Request) {
        match request {
            Request::Launch(launch) if self.berth_of.contains_key(&launch.attempt) => {}
            Request::Launch(launch) => self.launch(launch),
            Request::Cancel(attempt) => self.at(attempt, |berth| berth.cancel(attempt)),
            Request::Forget(attempt) => {
                self.at(attempt, |berth| berth.forget(attempt));
                self.berth_of.remove(&attempt);
            }
            Request::Peek { attempt, stream, offset, reply } => {
                let Some(berth) =
                    self.berth_of.get(&attempt).and_then(|id| self.berths.get_mut(id))
                else {
                    return;
                };
                let number = getrandom::u64().unwrap_or_default();
                if berth.runs(attempt)
                    && berth.order(&Order::Peek { number, attempt, stream, offset }).is_ok()
                {
                    self.peeks.insert(number, (reply, Instant::now()));
                } else {
                    _ = reply.send(Some(Vec::new()));
                }
            }
        }
    }

    fn launch(&mut self, launch: Launch) {
        let (attempt, id) = (launch.attempt, launch.allocation.berth);
        let Some((id, berth)) = id.and_then(|id| Some((id, self.berths.get_mut(&id)?))) else {
            let outcome = Outcome::bare(Ending::StartFault("its batch job has ended".into()));
            return self.tell(Event::Ended { attempt, outcome });
        };
        self.berth_of.insert(attempt, id);
        berth.admit(launch.clone());
        if launch.work.blobs().next().is_some() {
            _ = self.placer.send(launch);
        } else {
            berth.send(attempt, Ok(()));
        }
    }

    fn learn(&mut self, finding: Finding) {
        match finding {
            Finding::Submitted(id, batch_id) => {
                self.with(id, |berth, _| _ = spool::write(&berth.dir.batch_id(), &batch_id))
            }
            Finding::Refused(id, reason) => {
                self.with(id, |berth, _| berth.dismiss(BerthNews::Refused(reason)))
            }
            Finding::Over(id, end) => {
                self.with(id, |berth, requests| match berth.look(LONGEST_PAUSE) {
                    // Its exit record may be behind a file server that is away, so ask again.
                    Err(error) if error.kind() != io::ErrorKind::NotFound => {
                        _ = requests.send(ClientRequest::Watch(
                            id,
                            spool::read(&berth.dir.batch_id()).ok(),
                        ));
                    }
                    _ => berth.conclude(end.as_ref()),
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

    /// Looks at the berths that are due, passes on their news, and says when the next one is.
    fn attend(&mut self) -> Instant {
        let (now, count) = (Instant::now(), self.berths.len());
        let longest_pause = LONGEST_PAUSE.max(SPACING * count as u32);
        for (&id, berth) in &mut self.berths {
            if berth.next_look <= now
                && let Err(error) = berth.look(longest_pause)
            {
                debug!(%error, "a berth's reports cannot be read");
            }
            for news in berth.news.drain(..) {
                match news {
                    News::Berth(news) => drop(self.events.send(Event::Berth(id, news))),
                    News::Ended(attempt, outcome) if outcome.blobs().next().is_some() => {
                        _ = self.storer.send((berth.dir.clone(), attempt, outcome));
                    }
                    News::Ended(attempt, outcome) => {
                        drop(self.events.send(Event::Ended { attempt, outcome }))
                    }
                    News::Deaf => drop(
                        self.requests.send(ClientRequest::Drop { berth: id, has_pilot: false }),
                    ),
                    News::Peeked(number) => {
                        if let Some((reply, _)) = self.peeks.remove(&number) {
                            _ = reply
                                .send(Some(fs::read(berth.dir.peek(number)).unwrap_or_default()));
                        }
                        _ = fs::remove_file(berth.dir.peek(number));
                    }
                }
            }
        }
        let late = self.peeks.iter().filter(|(_, (_, asked))| asked.elapsed() > PEEK_PATIENCE);
        for number in Vec::from_iter(late.map(|(&number, _)| number)) {
            _ = self.peeks.remove(&number).map(|(reply, _)| reply.send(Some(Vec::new())));
        }
        if self.berths.values().any(Berth::is_done) {
            let done: BTreeMap<BerthId, Berth>;
            (done, self.berths) =
                std::mem::take(&mut self.berths).into_iter().partition(|(_, it)| it.is_done());
            _ = self.ledger.write(self.berths.keys());
            done.values().for_each(|berth| berth.dir.remove());
            self.tidy();
        }
        self.berths.values().map(|berth| berth.next_look).fold(now + PEEK_PATIENCE, Instant::min)
    }

    fn tidy(&self) {
        let inputs =
            self.berths.values().flat_map(|berth| &berth.inputs).map(|&it| self.spool.input(it));
        let programs = self.berths.values().map(|berth| &berth.terms).chain([&self.terms]);
        let needed = BTreeSet::from_iter(inputs.chain(programs.map(|terms| terms.program.clone())));
        self.spool.tidy(|path| needed.contains(&path.with_extension("")));
    }

    fn with(&mut self, id: BerthId, act: impl FnOnce(&mut Berth, &Sender<ClientRequest>)) {
        if let Some(berth) = self.berths.get_mut(&id) {
            act(berth, &self.requests);
        }
    }

    fn at(&mut self, attempt: AttemptId, act: impl FnOnce(&mut Berth)) {
        if let Some(&id) = self.berth_of.get(&attempt) {
            self.with(id, |berth, _| act(berth));
        }
    }

    fn tell(&self, event: Event) {
        _ = self.events.send(event);
    }
}
