//! The back end that runs tasks through a batch system.
//!
//! An *allocation* is a batch job whose program is a [pilot], which has a runner of its own and runs
//! task after task. Node and pilots share nothing but files in the [spool]. On the node's side, the
//! [driver] follows those files, the [batch client](client) talks to the batch system, and two
//! [stagers](stager) move inputs and outputs. Each has a thread, so that neither a silent
//! controller nor a stalled file system holds up the other, or the node.

mod allocation;
mod client;
mod dialects;
mod driver;
mod endings;
mod former;
mod ledger;
mod mail;
mod messages;
mod pilot;
mod queues;
mod settings;
mod shell;
mod spool;
mod stager;
mod trial;

use std::sync::{Arc, mpsc};

use smartgrid_datastore::FileStore;
use smartgrid_proto::{AllocationId, Shape};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use self::driver::{Driver, Input};
pub(crate) use self::endings::too_late;
pub use self::former::end_former_allocations;
pub use self::pilot::{PILOT, serve_as_pilot};
pub use self::queues::Queue;
pub use self::settings::BatchSettings;
use self::spool::Spool;
pub(crate) use self::trial::try_out;
use crate::account::Account;
use crate::local::Request;
use crate::{Error, Event, Fault, Settings, health};

/// The back end that runs tasks through a batch system. They run on when the daemon stops.
#[derive(Debug, Clone)]
pub struct Batch {
    inputs: mpsc::Sender<Input>,
    settings: Arc<(Settings, BatchSettings)>,
}

impl Batch {
    /// Takes up the allocations in the spool. The first event is their inventory, and the second a
    /// survey of the cluster.
    pub async fn attach(
        tasks: Settings,
        batch: BatchSettings,
        files: FileStore,
    ) -> Result<(Self, UnboundedReceiver<Event>), Error> {
        let (events, outbox) = unbounded_channel();
        let runtime = tokio::runtime::Handle::current();
        let settings = Arc::new((tasks.clone(), batch.clone()));
        let start = move || Driver::start(tasks, Arc::new(batch), files, events, runtime);
        let inputs = tokio::task::spawn_blocking(start).await.map_err(std::io::Error::from)??;
        Ok((Self { inputs, settings }, outbox))
    }

    /// Drops every allocation, for when those are another release's and hold no task. Their pilots
    /// then end by themselves.
    pub fn clear_spool(tasks: &Settings, batch: &BatchSettings) -> Result<(), Error> {
        let account = Account::for_tasks(&tasks.user).map_err(|it| Error::Batch(it.to_string()))?;
        let spool =
            Spool::claim(batch, &account).map_err(|it| Error::Spool(batch.shared.clone(), it))?;
        account.visit(|| {
            spool.allocations()?.into_iter().for_each(|id| spool.allocation(id).remove());
            Ok(())
        })
    }

    /// Asks the batch system for an allocation.
    pub fn acquire(&self, allocation: AllocationId, shape: Shape) {
        _ = self.inputs.send(Input::Acquire(allocation, shape));
    }

    /// Ends an allocation, queued or running.
    pub fn release(&self, allocation: AllocationId) {
        _ = self.inputs.send(Input::Release(allocation));
    }

    pub(crate) async fn check(&self) -> Vec<Fault> {
        let (tasks, batch) = (*self.settings).clone();
        health::check_batch(tasks, batch).await
    }

    pub(crate) fn request(&self, request: Request) {
        _ = self.inputs.send(Input::Request(request));
    }
}
