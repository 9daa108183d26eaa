//! What a daemon has set going beside its event loop, and what so dies with it.

use std::time::Duration;

use smartgrid_datastore::Batch;
use smartgrid_magate::{Event, Transfer};
use smartgrid_proto::{Blob, RunnerId};

use super::runner::Order;
use super::{Happening, Purpose, World};

pub(super) enum Errand {
    Write(Batch),
    /// With the batch that the store is then told of.
    Sync(Option<Batch>),
    Pull {
        from: usize,
        transfer: Transfer,
        blobs: Vec<Blob>,
    },
    Order(RunnerId, Order),
    Tell(Event),
}

impl World {
    pub(super) fn run_errand(&mut self, node: usize, takes: Duration, errand: Errand) {
        let boot = self.nodes[node].boot().expect("only a daemon has errands");
        self.agenda.plan(self.now + takes, (node, Happening::Errand(boot, Box::new(errand))));
    }

    pub(super) fn finish_errand(&mut self, node: usize, boot: u32, errand: Errand) {
        match errand {
            _ if self.nodes[node].boot() != Some(boot) => {}
            Errand::Write(batch) => self.write(node, batch),
            Errand::Sync(batch) => self.sync(node, batch),
            Errand::Pull { from, transfer, blobs } => self.end_pull(node, from, transfer, blobs),
            Errand::Order(runner, _) if runner != self.nodes[node].runner => {}
            Errand::Order(_, order) => self.obey(node, order),
            Errand::Tell(event) => self.tell(node, event),
        }
    }

    pub(super) fn tell(&mut self, node: usize, event: Event) {
        self.call(node, Purpose::Scheduling, |magate, store, now| magate.handle(store, now, event));
    }
}
