//! The one thread that commits.

use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use crate::{Batch, Disk, Result};

/// Commits batches away from the event loop, which meanwhile gathers the next one.
///
/// Dropping it waits for the commit in progress.
#[derive(Debug)]
pub struct Writer {
    batches: Option<mpsc::Sender<Batch>>,
    thread: Option<JoinHandle<()>>,
}

impl Writer {
    /// Starts the thread, which calls `done` with each batch once it is durable. It stops at the
    /// first error, after which the disk must be opened anew.
    pub fn spawn(
        disk: Arc<dyn Disk>,
        mut done: impl FnMut(Result<Batch>) + Send + 'static,
    ) -> std::io::Result<Self> {
        let (batches, inbox) = mpsc::channel::<Batch>();
        let thread = thread::Builder::new().name("store-writer".into()).spawn(move || {
            for batch in inbox {
                match disk.commit(&batch) {
                    Ok(()) => done(Ok(batch)),
                    Err(error) => return done(Err(error)),
                }
            }
        })?;
        Ok(Self { batches: Some(batches), thread: Some(thread) })
    }

    /// Hands over a batch.
    pub fn commit(&self, batch: Batch) {
        if let Some(batches) = &self.batches {
            // The thread is gone only after an error that it has already reported.
            batches.send(batch).ok();
        }
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.batches = None;
        self.thread.take().map(JoinHandle::join);
    }
}
