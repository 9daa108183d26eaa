//! The kernel: the jobs that are at home here, and what runs next.
//!
//! The [`Kernel`] changes jobs: [`lifecycle`] brings them in, [`grants`] hands their tasks to
//! sites, and [`outcomes`] records what became of those. Every change goes through
//! [`Kernel::log`], which writes the entry, applies it, and lets the job's [`flow`] move on.

mod analyzer;
mod blame;
mod catalog;
mod checkpoints;
mod checks;
mod control;
mod counters;
mod dependencies;
mod earlier;
mod flow;
mod forecast;
mod grants;
mod job;
mod late;
mod lifecycle;
mod outcomes;
mod pace;
mod parking;
mod queues;
mod quota;
mod records;
pub(crate) mod retention;
mod reuse;
mod soundness;
mod statistics;
mod status;
mod tasks;

use std::sync::Arc;

use smartgrid_datastore::{Result, StoreError};
use smartgrid_proto::message::{JobEnd, Order};
use smartgrid_proto::{JobId, Table};
use tracing::{error, info};

use self::analyzer::Analyzer;
pub use self::analyzer::{NoKeepers, Refused, Submission};
pub use self::catalog::{Agreements, Among, Catalog};
pub use self::checkpoints::SavedCheckpoint;
pub use self::counters::{Counters, Histogram};
pub(crate) use self::dependencies::Dependencies;
pub use self::earlier::EarlierAttempt;
use self::flow::{Flow, FlowContext, Walk};
pub use self::forecast::{Forecast, Forecaster, Runs, StepForecast, task_name};
pub(crate) use self::grants::Granted;
pub(crate) use self::job::{OpenAttempt, OpenJob, Phase};
pub use self::lifecycle::NotRetried;
pub(crate) use self::queues::QueueKey;
use self::queues::Queues;
pub(crate) use self::records::Check;
use self::records::{Jobs, LogEntry, OpenJobs};
pub(crate) use self::retention::IsReplicated;
use self::retention::Retention;
pub use self::reuse::{Resumes, Reusable};
pub use self::status::{JobState, SiteTally, Status, Tally, TaskReport, TaskState};
pub use self::tasks::{Run, TaskSummary};
use crate::context::Context;
use crate::external::selection::Experience;
use crate::{Effect, Ticket};

#[derive(Debug)]
pub(crate) struct Kernel {
    pub(crate) analyzer: Analyzer,
    pub(crate) jobs: Catalog,
    pub(crate) queues: Queues,
    pub(crate) dependencies: Dependencies,
    pub(crate) retention: Retention,
    pub(crate) experience: Experience,
    pub(crate) counters: Counters,
    /// The jobs that have been opened since the last look for ones to park.
    lately_read: Vec<JobId>,
}

impl Kernel {
    /// Logs what has become of a job that some wait for.
    pub(crate) fn on_dependency_ended(&mut self, cx: &mut Context, other: JobId, end: JobEnd) {
        for id in Vec::from_iter(self.dependencies.dependents(other)) {
            self.unpark(cx, id);
            self.dependencies.remove(other, id);
            if self.jobs.get(id).is_some() {
                self.log(cx, id, LogEntry::Heard(other, end));
                self.lately_read.push(id);
                self.park_waiting(cx.store);
            }
        }
    }

    /// Hands a flow the values that it wanted read.
    pub(crate) fn read(
        &mut self,
        cx: &mut Context,
        ticket: Ticket,
        tables: Result<Vec<Table>, String>,
    ) {
        if self.jobs.get(ticket.job).is_some() {
            self.drive(cx, ticket.job, |flow, cx| {
                flow.read(cx, ticket, tables);
                Ok(())
            });
        }
    }

    fn log(&mut self, cx: &mut Context, id: JobId, entry: LogEntry) {
        let job = &mut self.jobs[id];
        job.write(cx.store, entry.clone());
        counters::count(cx, &mut self.counters, job, &entry);
        job.apply(&entry);
        let may_start = matches!(entry, LogEntry::Heard(..)).then(|| job.may_start()).flatten();
        self.drive(cx, id, |flow, cx| match (entry, may_start) {
            (LogEntry::Ended { task, state, .. }, _) => flow.task_ended(cx, task, state),
            (LogEntry::Reused(task), _) => flow.task_ended(cx, task, TaskState::Succeeded),
            (_, Some(may_start)) => flow.start_or_skip(cx, may_start),
            _ => Ok(()),
        });
    }

    /// Tells an open job's flow something, and brings all else in line with where that leads it.
    fn drive(
        &mut self,
        cx: &mut Context,
        id: JobId,
        tell: impl FnOnce(&mut Flow, &mut FlowContext) -> Result<()>,
    ) {
        let OpenJob { flow, status, begun, .. } = &mut self.jobs[id];
        let readings = &mut Vec::new();
        if let Some(flow) = flow.as_mut().filter(|_| !status.cancelled) {
            let flow_cx =
                &mut FlowContext { store: cx.store, tally: &mut status.tally, begun, readings };
            if let Err(cause) = tell(flow, flow_cx).and_then(|()| flow.advance(flow_cx)) {
                return self.stall(id, &cause);
            }
        }
        readings.drain(..).for_each(|(ticket, files)| cx.emit(Effect::Read(ticket, files)));
        self.queues.update(&mut self.jobs[id]);
        self.jobs.changed.insert(id);
        self.reuse_soon(cx, id);
        self.close_if_ended(cx, id);
    }

    /// Issues no more of a job whose records cannot be read. What runs goes on, and a restart
    /// takes the job up again.
    fn stall(&mut self, id: JobId, cause: &StoreError) {
        error!(job = %id, %cause, "a job cannot go on until the node restarts");
        self.jobs[id].flow = None;
        self.queues.update(&mut self.jobs[id]);
    }

    /// Starts a job's flow, which walks on to where its results leave it.
    fn open(&mut self, cx: &mut Context, mut job: OpenJob, walk: Walk) -> Result<()> {
        let (id, may_start, readings) = (job.status.id, job.may_start(), &mut Vec::new());
        if let Err(cause) = job.plan.job().check_extensions() {
            error!(job = %id, %cause, "a job cannot go on");
        } else if !job.status.cancelled {
            let (plan, run) = (Arc::clone(&job.plan), (id, job.status.pass));
            let (tally, begun) = (&mut job.status.tally, &job.begun);
            let flow_cx = &mut FlowContext { store: cx.store, tally, begun, readings };
            let mut flow = Box::new(Flow::new(flow_cx, plan, run, walk, job.log_length > 0)?);
            flow.may_reuse = job.status.resumes.is_some() && job.status.pass == 0;
            may_start.clone().map_or(Ok(()), |may_start| flow.start_or_skip(flow_cx, may_start))?;
            flow.advance(flow_cx)?;
            flow.is_retracing = false;
            for &task in job.begun.keys() {
                let stamp = cx.stamp();
                flow.remake(cx.store, stamp, task)?;
            }
            job.flow = Some(flow);
        }
        readings.drain(..).for_each(|(ticket, files)| cx.emit(Effect::Read(ticket, files)));
        if may_start.is_none() {
            self.dependencies.add(cx, id, job.awaited());
        }
        self.analyzer.quotas.add(&job.quota_use);
        self.jobs.insert(job);
        self.lately_read.push(id);
        self.drive(cx, id, |_, _| Ok(()));
        Ok(())
    }

    fn close_if_ended(&mut self, cx: &mut Context, id: JobId) {
        let job = &mut self.jobs[id];
        let is_cancelled = job.status.cancelled && job.begun.is_empty();
        if !is_cancelled && job.flow.as_ref().is_none_or(|flow| !flow.has_ended()) {
            return;
        }
        if let Err(cause) = late::count_all(cx.store, &job.plan, &mut job.status, late::is_last) {
            error!(job = %id, %cause, "the late results of a job cannot be read");
        }
        if job.status.resumes.is_some()
            && let Err(cause) = self.end_reuse(cx.store, id)
        {
            error!(job = %id, %cause, "the results that a job did not reuse cannot be dropped");
        }
        let job = &self.jobs[id];
        let Tally { failed, lost, .. } = job.status.tally;
        let (state, end) = if is_cancelled {
            (JobState::Cancelled, JobEnd::Cancelled)
        } else if failed + lost > 0 || job.may_start() != Some(Ok(())) {
            (JobState::Failed, JobEnd::Failed)
        } else {
            (JobState::Succeeded, JobEnd::Succeeded)
        };
        info!(job = %id, %state, "job ended");
        let mut row = job.row();
        (row.status.end, row.status.ended) = (Some(state), Some(self.retention.note_end(cx, id)));
        cx.store.put::<Jobs>(&id, &row);
        cx.store.delete::<OpenJobs>(&id);
        for (check, open) in job.running_checks() {
            cx.order(open.site, id, vec![check], Order::Cancel);
        }
        if cx.store.mark_of(id).is_none() {
            self.dependencies.ended.push((id, end));
        }
        self.unload(id);
    }

    /// Takes an open job out of memory.
    fn unload(&mut self, id: JobId) {
        let Some(job) = self.jobs.remove(id) else { return };
        self.analyzer.quotas.remove(&job.quota_use);
        for other in job.awaited() {
            self.dependencies.remove(other, id);
        }
    }
}
