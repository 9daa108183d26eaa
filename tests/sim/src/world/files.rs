//! The stand-in for file stores and transfers. A file is only its hash and its size.

use std::time::Duration;

use smartgrid_magate::{Event, PullFailure, Reading, Ticket, Transfer};
use smartgrid_proto::message::Source;
use smartgrid_proto::{JobId, Object, SiteId, Table};

use super::{BackgroundWork, Fault, InjectedBug, World};

const READING: Duration = Duration::from_millis(20);

impl World {
    pub(super) fn begin_pull(
        &mut self,
        node: usize,
        from: SiteId,
        transfer: Transfer,
        objects: Vec<Object>,
    ) {
        // Cubed, so that most are quick and a few outlast a timer.
        let takes = self.hazards.slowest_pull.mul_f64(self.random.f64().powi(3));
        let from = self.by_id[&from];
        self.start_background(node, takes, BackgroundWork::Pull { from, transfer, objects });
    }

    pub(super) fn end_pull(
        &mut self,
        node: usize,
        from: usize,
        transfer: Transfer,
        mut objects: Vec<Object>,
    ) {
        objects.retain(|object| !self.nodes[node].files.contains(object));
        let is_cut = self.chance(self.hazards.failed_pulls)
            || !self.can_hear(node, from)
            || !self.can_hear(from, node);
        let (asker, server, job) = (self.nodes[node].id(), &self.nodes[from], transfer.job());
        let result = match server.magate().filter(|_| !is_cut) {
            _ if objects.is_empty() => Ok(()),
            None => Err(PullFailure::Interrupted("the other site cannot be reached".into())),
            Some((magate, store)) => {
                let serves = |&object: &Object| {
                    server.has_file(job, object)
                        && magate.may_pull(
                            store,
                            asker,
                            Source::File { job, object, blob: object.root() },
                        )
                };
                if objects.iter().all(serves) { Ok(()) } else { Err(PullFailure::Unavailable) }
            }
        };
        match result {
            Ok(()) => self.nodes[node].files.extend(objects),
            Err(_) => self.note_fault(Fault::PullFailed),
        }
        let is_glossed_over = self.hazards.bug == Some(InjectedBug::EarlyCheckpoint)
            && matches!(transfer, Transfer::Checkpoint(..));
        self.notify_magate(
            node,
            Event::Pulled(transfer, if is_glossed_over { Ok(()) } else { result }),
        );
    }

    /// Jobs share no files here, so it only takes its time.
    pub(super) fn purge(&mut self, node: usize, job: JobId) {
        self.nodes[node].purged.insert(job);
        self.start_background(node, READING, BackgroundWork::Notify(Event::Purged(job).into()));
    }

    /// A file lists as many lines as it has bytes.
    pub(super) fn read(&mut self, node: usize, ticket: Ticket, files: Vec<Reading>) {
        let lines = |file: Reading| {
            Table::list(&file.name, (0..file.blob.size.0).map(|line| line.to_string()).collect())
        };
        let tables = Ok(files.into_iter().map(lines).collect());
        self.start_background(
            node,
            READING,
            BackgroundWork::Notify(Event::Read(ticket, tables).into()),
        );
    }
}
