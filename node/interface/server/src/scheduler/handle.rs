//! How other tasks reach the MaGate, which lives in the node's event loop.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use smartgrid_datastore::Store;
use smartgrid_magate::MaGate;
use smartgrid_proto::{JobId, Time};
use tokio::sync::{broadcast, mpsc, oneshot};

use super::Scheduler;
use super::journal::Journal;
use super::watchers::{Interest, JobWatch, Watchers};

/// How many calls can queue for the event loop before callers have to wait.
const MAX_CALLS: usize = 1024;
/// How many ends of jobs are buffered for one who follows them all.
const MAX_ENDINGS: usize = 1024;

/// Work for the event loop.
pub type LoopCall = Box<dyn FnOnce(&mut MaGate, &mut Store, Time) -> LoopReply + Send>;

/// Hands a call's result back. The event loop runs it once all that the call saw is durable.
pub type LoopReply = Box<dyn FnOnce() + Send>;

/// The event loop has ended.
#[derive(Debug, Clone, Copy)]
pub struct Stopping;

/// A handle on the event loop.
#[derive(Debug, Clone)]
pub struct Handle {
    calls: mpsc::Sender<LoopCall>,
    watchers: Watchers,
    endings: broadcast::Sender<JobId>,
    journal: Arc<Mutex<Journal>>,
}

impl Handle {
    /// A handle, and the calls that the event loop is to run.
    pub fn new() -> (Self, mpsc::Receiver<LoopCall>) {
        let (calls, inbox) = mpsc::channel(MAX_CALLS);
        let endings = broadcast::Sender::new(MAX_ENDINGS);
        (Self { calls, watchers: Watchers::default(), endings, journal: Arc::default() }, inbox)
    }

    /// Runs a function in the event loop, and returns once its result can no longer be undone.
    pub async fn ask<T: Send + 'static>(
        &self,
        question: impl FnOnce(&mut MaGate, &mut Store, Time) -> T + Send + 'static,
    ) -> Result<T, Stopping> {
        let (answer, answered) = oneshot::channel();
        let call: LoopCall = Box::new(|magate, store, now| {
            let result = question(magate, store, now);
            Box::new(|| drop(answer.send(result)))
        });
        self.calls.send(call).await.map_err(|_| Stopping)?;
        answered.await.map_err(|_| Stopping)
    }

    /// Wakes those who wait for a job.
    pub fn announce(&self, job: JobId, ended: bool) {
        self.journal().note(job, Instant::now());
        self.watchers.wake((job, Interest::Changes));
        if ended {
            self.watchers.wake((job, Interest::End));
            // Sending fails only when nobody waits.
            self.endings.send(job).ok();
        }
    }

    fn journal(&self) -> MutexGuard<'_, Journal> {
        self.journal.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Scheduler {
    /// Whether the event loop has ended.
    pub(crate) fn has_stopped(&self) -> bool {
        self.handle.calls.is_closed()
    }

    pub(crate) fn journal(&self) -> MutexGuard<'_, Journal> {
        self.handle.journal()
    }

    /// Subscribe before looking at the job, so that no change is missed in between.
    pub(crate) fn changes(&self, job: JobId) -> JobWatch {
        self.handle.watchers.watch((job, Interest::Changes))
    }

    /// Likewise, but only for the job's end.
    pub(crate) fn ending(&self, job: JobId) -> JobWatch {
        self.handle.watchers.watch((job, Interest::End))
    }

    /// Every job as it ends.
    pub(crate) fn endings(&self) -> broadcast::Receiver<JobId> {
        self.handle.endings.subscribe()
    }
}
