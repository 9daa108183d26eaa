//! The work that a daemon has started beside its event loop. It is lost if the daemon dies.

use std::time::Duration;

use smartgrid_datastore::Batch;
use smartgrid_magate::{Event, Transfer};
use smartgrid_proto::{HomeTag, Object, RunnerId, Tree};

use super::runner::Order;
use super::{Purpose, World, WorldEvent};

pub(super) enum BackgroundWork {
    Write(Batch),
    /// With the batch that the store is then told of.
    Sync(Option<Batch>),
    Pull {
        from: usize,
        transfer: Transfer,
        objects: Vec<Object>,
    },
    Order(RunnerId, Order),
    Discard(HomeTag, Tree),
    Notify(Box<Event>),
}

impl World {
    pub(super) fn start_background(&mut self, node: usize, takes: Duration, work: BackgroundWork) {
        let boot = self.nodes[node].boot().expect("only a daemon has background work");
        self.schedule(node, takes, WorldEvent::Background(boot, Box::new(work)));
    }

    pub(super) fn finish_background(&mut self, node: usize, boot: u32, work: BackgroundWork) {
        match work {
            _ if self.nodes[node].boot() != Some(boot) => {}
            BackgroundWork::Write(batch) => self.write(node, batch),
            BackgroundWork::Sync(batch) => self.sync(node, batch),
            BackgroundWork::Pull { from, transfer, objects } => {
                self.end_pull(node, from, transfer, objects)
            }
            BackgroundWork::Order(runner, _) if runner != self.nodes[node].runner => {}
            BackgroundWork::Order(_, order) => self.on_order(node, order),
            BackgroundWork::Discard(home, tree) => self.discard(node, home, tree),
            BackgroundWork::Notify(event) => self.notify_magate(node, *event),
        }
    }

    pub(super) fn notify_magate(&mut self, node: usize, event: Event) {
        self.call(node, Purpose::Scheduling, |magate, store, now| magate.handle(store, now, event));
    }
}
