//! The node as a home: the jobs that were submitted here.
//!
//! The [`kernel`] keeps the jobs and queues their ready tasks, the [`matchmaker`] finds sites for
//! each queue, and the [`community`] part deals with those sites. It sends them commands, and
//! hears their reports in [`Home::on_report`].

mod community;
pub(crate) mod kernel;
mod matchmaker;
mod recalls;

use smartgrid_datastore::Result;
use smartgrid_proto::message::Report;
use smartgrid_proto::{AttemptId, JobId, SiteId};

pub(crate) use self::community::Inquiries;
use self::community::{Bid, Broker, Supervisor};
pub use self::community::{Holdup, Standing};
use self::kernel::{IsReplicated, Kernel};
pub(crate) use self::recalls::Recalls;
use crate::context::Context;

#[derive(Debug)]
pub(crate) struct Home {
    pub(crate) kernel: Kernel,
    pub(crate) broker: Broker,
    pub(crate) supervisor: Supervisor,
    pub(crate) inquiries: Inquiries,
    pub(crate) recalls: Recalls,
}

impl Home {
    /// Takes up the open jobs, except those that `is_replicated` leaves to the replication.
    pub(crate) fn recover(cx: &mut Context, is_replicated: IsReplicated) -> Result<Self> {
        let kernel = Kernel::recover(cx, is_replicated)?;
        let supervisor = Supervisor::recover(cx, &kernel.jobs);
        let (broker, inquiries) = Default::default();
        Ok(Self { kernel, broker, supervisor, inquiries, recalls: Recalls::recover(cx)? })
    }

    pub(crate) fn cancel(&mut self, cx: &mut Context, job: JobId) {
        self.kernel.cancel(cx, job);
        self.supervisor.cancel(cx, &mut self.kernel, job);
    }

    /// Goes on with a replicated job whose rows are here, as after a restart.
    pub(crate) fn take_up(&mut self, cx: &mut Context, job: JobId) -> Result<()> {
        self.kernel.take_up(cx, job)?;
        self.supervisor.adopt(cx, &self.kernel.jobs, job);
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
        self.kernel.reuse_soon(cx, job);
        self.supervisor.audit_job(cx, job);
    }

    pub(crate) fn on_report(&mut self, cx: &mut Context, from: SiteId, report: Report) {
        let Self { kernel, broker, supervisor, .. } = self;
        match report {
            Report::Accept { agreement, granted, credit, load, as_of, class, soon } => {
                broker.matchmaker.note_load(cx, from, as_of, load);
                let bid = Bid { wait: load.wait, class, soon };
                broker.on_accept(cx, from, &agreement, granted, bid);
                let under = (agreement.queue, agreement.id);
                broker.on_credit(cx, kernel, supervisor, from, under, credit);
            }
            Report::Credit { queue, agreement, credit } => {
                broker.on_credit(cx, kernel, supervisor, from, (queue, agreement), credit)
            }
            Report::Refer { queue, idle } => broker.on_referral(cx, from, queue, idle),
            Report::Decline { queue, reason, hints } => {
                broker.on_decline(cx, from, queue, reason, hints)
            }
            Report::Attempt { job, attempt, progress } => {
                let id = AttemptId { job, attempt };
                if kernel.jobs.is_open_at(from, id) {
                    broker.rate_site(cx, from, &progress);
                }
                supervisor.on_progress(cx, kernel, from, id, progress);
            }
        }
    }
}
