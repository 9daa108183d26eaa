//! The stand-in for file stores and transfers. A file is only its hash and its size.

use std::time::Duration;

use smartgrid_magate::{Event, PullFailure, Reading, Ticket, Transfer};
use smartgrid_proto::message::Source;
use smartgrid_proto::{Blob, SiteId, Table};

use super::{BackgroundWork, Fault, World};

const READING: Duration = Duration::from_millis(20);

impl World {
    pub(super) fn begin_pull(
        &mut self,
        node: usize,
        from: SiteId,
        transfer: Transfer,
        blobs: Vec<Blob>,
    ) {
        // Cubed, so that most are quick and a few outlast a timer.
        let takes = self.hazards.slowest_pull.mul_f64(self.random.f64().powi(3));
        let from = self.by_id[&from];
        self.start_background(node, takes, BackgroundWork::Pull { from, transfer, blobs });
    }

    pub(super) fn end_pull(
        &mut self,
        node: usize,
        from: usize,
        transfer: Transfer,
        mut blobs: Vec<Blob>,
    ) {
        blobs.retain(|blob| !self.nodes[node].files.contains(blob));
        let is_cut = self.chance(self.hazards.failed_pulls)
            || !self.can_hear(node, from)
            || !self.can_hear(from, node);
        let (asker, server, job) = (self.nodes[node].id(), &self.nodes[from], transfer.job());
        let result = match server.magate().filter(|_| !is_cut) {
            _ if blobs.is_empty() => Ok(()),
            None => Err(PullFailure::Interrupted("the other site cannot be reached".into())),
            Some((magate, store)) => {
                let serves = |&blob: &Blob| {
                    server.files.contains(&blob)
                        && magate.may_pull(store, asker, Source::File { job, blob })
                };
                if blobs.iter().all(serves) { Ok(()) } else { Err(PullFailure::Unavailable) }
            }
        };
        match result {
            Ok(()) => self.nodes[node].files.extend(blobs),
            Err(_) => self.note_fault(Fault::PullFailed),
        }
        self.notify_magate(node, Event::Pulled(transfer, result));
    }

    /// A file lists as many lines as it has bytes.
    pub(super) fn read(&mut self, node: usize, ticket: Ticket, files: Vec<Reading>) {
        let lines = |file: Reading| {
            Table::list(&file.name, (0..file.blob.size.0).map(|line| line.to_string()).collect())
        };
        let tables = Ok(files.into_iter().map(lines).collect());
        self.start_background(node, READING, BackgroundWork::Notify(Event::Read(ticket, tables)));
    }
}
