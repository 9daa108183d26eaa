//! The node as a home: the jobs that were submitted here.
//!
//! The [`kernel`] keeps the jobs and queues their ready tasks, the [`matchmaker`] finds sites for
//! each queue, and the [`community`] part deals with those sites. It sends them commands, and
//! hears their reports in [`Home::on_report`].

mod community;
pub(crate) mod kernel;
mod matchmaker;

use smartgrid_datastore::StoreError;
use smartgrid_proto::wire::v1::{AgreementId, Progress, QueueId, Report};
use smartgrid_proto::{AttemptId, JobId, SiteId};

use self::community::{Bid, Broker, Supervisor};
use self::kernel::{IsReplicated, Kernel};
use crate::context::Context;
pub(crate) use community::Inquiries;
pub use community::{Holdup, Standing};

#[derive(Debug)]
pub(crate) struct Home {
    pub(crate) kernel: Kernel,
    pub(crate) broker: Broker,
    pub(crate) supervisor: Supervisor,
    pub(crate) inquiries: Inquiries,
}

impl Home {
    /// Takes up the open jobs, except those that `is_replicated` leaves to the replication.
    pub(crate) fn recover(
        cx: &mut Context,
        is_replicated: IsReplicated,
    ) -> Result<Self, StoreError> {
        let kernel = Kernel::recover(cx, is_replicated)?;
        let supervisor = Supervisor::recover(cx, &kernel);
        Ok(Self { kernel, broker: Broker::default(), supervisor, inquiries: Inquiries::default() })
    }

    pub(crate) fn cancel(&mut self, cx: &mut Context, job: JobId) {
        self.kernel.cancel(cx, job);
        self.supervisor.cancel(cx, &mut self.kernel, job);
    }

    /// Goes on with a replicated job whose rows are here, as after a restart.
    pub(crate) fn take_up(&mut self, cx: &mut Context, job: JobId) -> Result<(), StoreError> {
        self.kernel.take_up(cx, job)?;
        self.supervisor.adopt(cx, &self.kernel, job);
        Ok(())
    }

    /// Decides no more about a replicated job, and tells nobody.
    pub(crate) fn set_aside(&mut self, job: JobId) {
        self.supervisor.forget(job);
        self.kernel.set_aside(job);
    }

    /// Ends a replicated job's pause, and asks for the reports that were ignored meanwhile.
    pub(crate) fn resume(&mut self, cx: &mut Context, job: JobId) {
        self.kernel.pause(job, false);
        self.supervisor.audit_job(cx, job);
    }

    pub(crate) fn on_report(&mut self, cx: &mut Context, from: SiteId, report: Report) {
        match report {
            Report::Accept { agreement, granted, credit, load, as_of, class, soon } => {
                self.broker.matchmaker.note_load(cx, from, as_of, load);
                self.broker.accepted(
                    cx,
                    from,
                    &agreement,
                    granted,
                    Bid { wait: load.wait, class, soon },
                );
                self.grant(cx, from, (agreement.queue, agreement.id), credit);
            }
            Report::Credit { queue, agreement, credit } => {
                self.grant(cx, from, (queue, agreement), credit)
            }
            Report::Refer { queue, idle } => self.broker.referred(cx, from, queue, idle),
            Report::Decline { queue, reason, hints } => {
                self.broker.declined(cx, from, queue, reason, hints)
            }
            Report::Attempt { job, attempt, progress } => {
                let id = AttemptId { job, attempt };
                if self.kernel.attempt(id).is_some_and(|open| open.site == from) {
                    self.rate_site(cx, from, &progress);
                }
                self.supervisor.heard(cx, &mut self.kernel, from, id, progress);
            }
        }
    }

    /// Spends a site's credit on tasks, and has those supervised.
    fn grant(
        &mut self,
        cx: &mut Context,
        site: SiteId,
        under: (QueueId, AgreementId),
        credit: u64,
    ) {
        for granted in self.broker.credited(cx, &mut self.kernel, site, under, credit) {
            self.supervisor.granted(cx, site, granted.job, &granted.attempts);
            if site != cx.me() {
                self.broker.matchmaker.note_files(site, granted.blobs());
            }
        }
    }

    /// Lets what became of an attempt count for or against its site.
    fn rate_site(&mut self, cx: &mut Context, site: SiteId, progress: &Progress) {
        if *progress != Progress::Started {
            // A slot has come free there, so its last word on its load is out of date.
            self.broker.matchmaker.forget(site);
        }
        if let Progress::Finished(outcome) = progress
            && site != cx.me()
        {
            self.broker.matchmaker.note_files(site, outcome.blobs());
        }
        match progress {
            Progress::Returned { fault: Some(fault) } => self.broker.penalise(cx, site, fault),
            Progress::Finished(outcome) => match outcome.ending.fault() {
                Some(fault) => self.broker.penalise(cx, site, fault),
                None => self.broker.pardon(cx.now, site),
            },
            Progress::Started | Progress::Returned { fault: None } => {}
        }
    }
}
