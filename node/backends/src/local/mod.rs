//! The daemon's side of the runner.

mod checkpoints;
mod connection;
mod environment;
mod given;
mod inputs;
mod install;
mod layout;
mod output_walk;
mod outputs;
mod replace;
mod script;
mod session;
mod sharing;
mod snapshot;
mod task;
mod visitor;

use std::fs::File;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use smartgrid_datastore::{FileStore, Protection};
use smartgrid_proto::message::{LiveUsage, Visit};
use smartgrid_proto::{
    AllocationId, AllocationNews, AttemptId, Checkpoint, Ending, Eviction, Inventory, Launch,
    Outcome, RelPath, Stream, Survey,
};
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::sync::oneshot;

use self::connection::Connection;
pub(crate) use self::inputs::{Interest, Wanted, check_room};
pub(crate) use self::layout::share;
use self::session::Session;
pub use self::visitor::Visitor;
use crate::protocol::Greeting;
use crate::{Error, Fault, Retention, Settings, health};

/// The pause between tries to replace a runner.
const RETRY: Duration = Duration::from_secs(1);

/// A runner that takes longer than this to answer is reported.
const ANSWER: Duration = Duration::from_secs(20);

/// The back end that runs tasks on this machine.
///
/// Dropping the last clone detaches from the runner, whose tasks run on.
#[derive(Debug, Clone)]
pub struct Local {
    requests: UnboundedSender<Request>,
    pings: UnboundedSender<PeekReply>,
    settings: Arc<Settings>,
}

/// What a back end has to say.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Event {
    /// Comes first, and again with a new id if the runner died and another took its place. The
    /// dead one's tasks are dead too, and launches that were meant for it are not repeated.
    Attached(Inventory),
    /// The runner is an earlier release's, and starts no task. Once it holds none, another takes
    /// its place.
    Outdated,
    /// Comes once for each launch, unless the runner dies, and again after each attach until
    /// the attempt is forgotten.
    Ended {
        /// The attempt.
        attempt: AttemptId,
        /// Its blobs are durable in the file store, in the cache of the job's home.
        outcome: Outcome,
    },
    /// An attempt has a checkpoint. Its last one comes before its end.
    Saved {
        /// The attempt.
        attempt: AttemptId,
        /// Its files are durable in the file store, in the cache of the job's home.
        checkpoint: Checkpoint,
        /// Keeps them there, until whoever takes this has said that they are needed.
        protection: Protection,
    },
    /// An attempt has waited in its lane until it was cancelled, or for too long, and is dropped.
    Unstarted(AttemptId),
    /// Something has become of an allocation.
    Allocation(AllocationId, AllocationNews),
    /// The batch system has been asked how it stands.
    Surveyed(Survey),
}

/// What differs for a pilot, whose tasks find their data and software in the spool.
pub(crate) struct InSpool {
    pub path: PathBuf,
    /// After this, the batch job has too little time left for a task that has waited for those.
    pub latest_start: Instant,
}

#[derive(Debug)]
pub(crate) enum Request {
    Launch(Launch),
    Cancel(AttemptId),
    Evict(AttemptId, Eviction),
    Inspect(AttemptId, Inspection),
    Visit(AttemptId, Box<Visit>, OwnedFd),
    Forget(AttemptId),
    Peek { attempt: AttemptId, stream: Stream, offset: u64, reply: PeekReply },
    Prune(Retention),
    Purge(crate::shared::Purge),
}

/// A question about a running attempt. It has no answer if the attempt does not run.
#[derive(Debug)]
pub(crate) enum Inspection {
    Usage(oneshot::Sender<LiveUsage>),
    /// For a tar archive of the files at these paths.
    Files(Vec<RelPath>, oneshot::Sender<File>),
}

pub(crate) type PeekReply = oneshot::Sender<Option<Vec<u8>>>;

impl Local {
    /// Attaches to this directory's runner, starting one if there is none.
    pub async fn attach(
        settings: Settings,
        files: FileStore,
    ) -> Result<(Self, UnboundedReceiver<Event>), Error> {
        Self::open(settings, files, true, None).await
    }

    /// As [`Local::attach`], but a runner that it starts acts as if no cgroups were granted.
    pub async fn attach_without_cgroups(
        settings: Settings,
        files: FileStore,
    ) -> Result<(Self, UnboundedReceiver<Event>), Error> {
        Self::open(settings, files, false, None).await
    }

    pub(crate) async fn attach_in_allocation(
        settings: Settings,
        files: FileStore,
        spool: InSpool,
    ) -> Result<(Self, UnboundedReceiver<Event>), Error> {
        Self::open(settings, files, false, Some(spool)).await
    }

    async fn open(
        settings: Settings,
        files: FileStore,
        cgroups: bool,
        spool: Option<InSpool>,
    ) -> Result<(Self, UnboundedReceiver<Event>), Error> {
        let attached = Connection::open(&settings, cgroups).await?;
        let (requests, inbox) = mpsc::unbounded_channel();
        let (events, outbox) = mpsc::unbounded_channel();
        let ((pings, pinged), settings) = (mpsc::unbounded_channel(), Arc::new(settings));
        let local = Self { requests, pings, settings: Arc::clone(&settings) };
        let driver =
            Driver { settings, cgroups, spool, files, requests: inbox, pings: pinged, events };
        tokio::spawn(driver.run(attached));
        Ok((local, outbox))
    }

    pub(crate) async fn check(&self) -> Vec<Fault> {
        let runner = match health::stopped_runner(&self.settings) {
            None if !self.answers().await => Some(Fault::new(
                "the runner does not answer, so no task starts or ends",
                "see the node's log; if `sg-runner` hangs, kill it, and the node starts another",
            )),
            stopped => stopped,
        };
        runner.into_iter().chain(health::scratch(&self.settings).await).collect()
    }

    async fn answers(&self) -> bool {
        let (reply, answer) = oneshot::channel();
        _ = self.pings.send(reply);
        matches!(tokio::time::timeout(ANSWER, answer).await, Ok(Ok(_)))
    }

    pub(crate) fn request(&self, request: Request) {
        _ = self.requests.send(request);
    }

    /// Starts an attempt, as soon as its files are in place. One that is held is left alone.
    pub fn launch(&self, launch: Launch) {
        _ = self.requests.send(Request::Launch(launch));
    }

    /// Stops all of an attempt's processes, with TERM and then KILL. It ends as cancelled, with
    /// its output so far, unless it has ended already.
    pub fn cancel(&self, attempt: AttemptId) {
        _ = self.requests.send(Request::Cancel(attempt));
    }

    /// Lets the runner drop an attempt. No more is said of it; if it still runs, it is stopped.
    pub fn forget(&self, attempt: AttemptId) {
        _ = self.requests.send(Request::Forget(attempt));
    }

    /// Drops data and software that no task uses.
    pub fn prune(&self, retention: Retention) {
        _ = self.requests.send(Request::Prune(retention));
    }

    /// Up to 1 MiB of what an attempt has written from `offset` on; `None` if it is not held.
    pub async fn peek(&self, attempt: AttemptId, stream: Stream, offset: u64) -> Option<Vec<u8>> {
        let (reply, answer) = oneshot::channel();
        self.requests.send(Request::Peek { attempt, stream, offset, reply }).ok()?;
        answer.await.ok()?
    }
}

/// Keeps a runner attached for as long as a [`Local`] exists.
struct Driver {
    settings: Arc<Settings>,
    cgroups: bool,
    spool: Option<InSpool>,
    files: FileStore,
    requests: UnboundedReceiver<Request>,
    pings: UnboundedReceiver<PeekReply>,
    events: UnboundedSender<Event>,
}

impl Driver {
    async fn run(mut self, mut attached: (Connection, Greeting)) {
        loop {
            let mut session = Session::new(
                attached,
                &self.settings,
                self.spool.as_ref(),
                &self.files,
                &self.events,
            );
            let Err(error) = session.run(&mut self.requests, &mut self.pings).await else { return };
            if !session.has_seen_out() {
                tracing::warn!(%error, "the runner is gone; starting another");
            }
            let orphans = session.into_attempts();
            let Some(next) = self.reattach(orphans).await else { return };
            attached = next;
        }
    }

    async fn reattach(&mut self, mut orphans: Vec<AttemptId>) -> Option<(Connection, Greeting)> {
        loop {
            let error = match Connection::open(&self.settings, self.cgroups).await {
                Ok(attached) => {
                    // These were meant for the runner that died.
                    while self.requests.try_recv().is_ok() {}
                    return Some(attached);
                }
                Err(error) => error,
            };
            tracing::error!(%error, "tasks cannot run");
            while self.pings.try_recv().is_ok() {}
            // No inventory is coming to say that these are gone.
            for attempt in orphans.drain(..) {
                let outcome = Outcome::bare(Ending::SiteFault("its runner went down".into()));
                _ = self.events.send(Event::Ended { attempt, outcome });
            }
            let refuse = async {
                while let Some(request) = self.requests.recv().await {
                    if let Request::Launch(Launch { attempt, .. }) = request {
                        let outcome = Outcome::bare(Ending::StartFault(error.to_string()));
                        _ = self.events.send(Event::Ended { attempt, outcome });
                    }
                }
            };
            if tokio::time::timeout(RETRY, refuse).await.is_ok() {
                return None;
            }
        }
    }
}
