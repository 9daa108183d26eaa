//! The kernel: the jobs that are at home here, and what runs next.
//!
//! Every change to a job goes through [`Kernel::log`], which writes the entry, applies it, and
//! lets the job's flow move on.

mod analyzer;
mod checks;
mod counting;
mod flow;
mod glance;
mod job;
mod late;
mod lessons;
mod listing;

mod pace;
mod queues;
mod quota;
mod records;
mod recovery;
mod replicated;
mod reports;
mod retention;
mod status;
mod verdict;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use smartgrid_datastore::StoreError;
use smartgrid_proto::wire::v1::{Fate, Order};
use smartgrid_proto::{AttemptId, HomeTag, JobId, Plan, Table};
use tracing::{error, info};

pub use analyzer::{NoKeepers, Refused, Submission};
pub use counting::{Counters, Histogram};
use flow::{Books, Flow, Walk};
pub use glance::{Glance, Run};
pub(crate) use job::{OpenAttempt, OpenJob, Phase};
pub use listing::Among;

use queues::Queue;
pub(crate) use queues::{Granted, QueueKey};
use quota::Quotas;
pub(crate) use records::Check;
use records::{Entry, Jobs, OpenJobs};
pub use recovery::NotRetried;
pub use reports::Agreements;
pub(crate) use retention::IsReplicated;
pub use status::{JobState, SiteTally, Status, Tally, TaskReport, TaskState};

use crate::alarms::Alarm;
use crate::context::Context;
use crate::external::selection::Experience;
use crate::{Effect, Ticket};

#[derive(Debug)]
pub(crate) struct Kernel {
    home: HomeTag,
    job_count: u64,
    uptime: retention::Uptime,
    pub(crate) experience: Experience,
    jobs: BTreeMap<JobId, Box<OpenJob>>,
    quotas: Quotas,
    pub(crate) counters: Counters,
    is_replicated: IsReplicated,
    /// Equal tasks wait in one queue. No queue is empty.
    queues: BTreeMap<QueueKey, Queue>,
    /// The queues that have grown, emptied or learned something since the broker last looked.
    stirred: BTreeSet<QueueKey>,
    changed: BTreeSet<JobId>,
    /// Each job that open ones wait for, with each of those.
    awaited: BTreeSet<(JobId, JobId)>,
    /// The jobs that have ended since that was last asked.
    ended: Vec<(JobId, Fate)>,
    /// How each replicated job stands by what is final.
    published: BTreeMap<JobId, Status>,
    /// The ended job that was read last. Its tasks are asked for page by page.
    last_read: RefCell<Option<(JobId, Arc<Plan>)>>,
}

impl Kernel {
    pub(crate) fn job(&self, id: JobId) -> Option<&OpenJob> {
        self.jobs.get(&id).map(Box::as_ref)
    }

    pub(crate) fn open_jobs(&self) -> impl Iterator<Item = &OpenJob> {
        self.jobs.values().map(Box::as_ref)
    }

    /// The attempt, if its result would count.
    pub(crate) fn attempt(&self, id: AttemptId) -> Option<OpenAttempt> {
        self.job(id.job)?.attempt(id.attempt)
    }

    /// Wakes those who wait for a job that has changed.
    pub(crate) fn announce_changes(&mut self, cx: &mut Context) {
        while let Some(job) = self.changed.pop_first() {
            if !self.published.contains_key(&job) {
                cx.emit(Effect::Changed { job, ended: !self.jobs.contains_key(&job) });
            }
        }
    }

    pub(crate) fn take_ended(&mut self) -> Vec<(JobId, Fate)> {
        std::mem::take(&mut self.ended)
    }

    /// The open jobs that wait for this one.
    pub(crate) fn dependents(&self, of: JobId) -> impl Iterator<Item = JobId> + '_ {
        let from = self.awaited.range((of, JobId { home: HomeTag([0; 5]), number: 0 })..);
        from.take_while(move |(awaited, _)| *awaited == of).map(|&(_, job)| job)
    }

    /// Hears what has become of a job that some wait for.
    pub(crate) fn heard(&mut self, cx: &mut Context, other: JobId, fate: Fate) {
        for id in Vec::from_iter(self.dependents(other)) {
            self.awaited.remove(&(other, id));
            self.log(cx, id, Entry::Heard(other, fate));
        }
    }

    /// Hands a flow the values that it wanted read.
    pub(crate) fn read(
        &mut self,
        cx: &mut Context,
        ticket: Ticket,
        tables: Result<Vec<Table>, String>,
    ) {
        if self.jobs.contains_key(&ticket.job) {
            self.drive(cx, ticket.job, |flow, books| {
                flow.read(books, ticket, tables);
                Ok(())
            });
        }
    }

    /// Logs that a job is cancelled, unless it has ended.
    pub(crate) fn cancel(&mut self, cx: &mut Context, id: JobId) {
        let Some(job) = self.jobs.get_mut(&id).filter(|job| !job.status.cancelled) else { return };
        let mut tally = job.status.tally;
        job.flow.iter_mut().for_each(|flow| flow.record_skips(cx.store));
        let held = job.begun.values().filter(|task| task.leading().is_some()).count() as u64;
        tally.total = tally.total.max(tally.ended() + held);
        tally.cancelled += tally.total - tally.ended() - held;
        self.log(cx, id, Entry::Cancelled(tally));
    }

    fn log(&mut self, cx: &mut Context, id: JobId, entry: Entry) {
        let job = self.jobs.get_mut(&id).expect("only an open job is logged to");
        job.write(cx.store, entry.clone());
        counting::count(cx, &mut self.counters, job, &entry);
        job.apply(&entry);
        let gate = matches!(entry, Entry::Heard(..)).then(|| job.gate()).flatten();
        self.drive(cx, id, |flow, books| match (entry, gate) {
            (Entry::Ended { task, state, .. }, _) => flow.task_ended(books, task, state),
            (_, Some(gate)) => flow.open_gate(books, gate),
            _ => Ok(()),
        });
    }

    /// Tells an open job's flow something, and brings all else in line with where that leads it.
    fn drive(
        &mut self,
        cx: &mut Context,
        id: JobId,
        tell: impl FnOnce(&mut Flow, &mut Books) -> Result<(), StoreError>,
    ) {
        let OpenJob { flow, status, begun, .. } =
            &mut **self.jobs.get_mut(&id).expect("the job is open");
        let readings = &mut Vec::new();
        if let Some(flow) = flow.as_mut().filter(|_| !status.cancelled) {
            let books = &mut Books { store: cx.store, tally: &mut status.tally, begun, readings };
            if let Err(cause) = tell(flow, books).and_then(|()| flow.advance(books)) {
                return self.stall(id, &cause);
            }
        }
        readings.drain(..).for_each(|(ticket, files)| cx.emit(Effect::Read(ticket, files)));
        self.requeue(id);
        self.changed.insert(id);
        self.close_if_ended(cx, id);
    }

    /// Issues no more of a job whose records cannot be read. What runs goes on, and a restart
    /// takes the job up again.
    fn stall(&mut self, id: JobId, cause: &StoreError) {
        error!(job = %id, %cause, "a job cannot go on until the node restarts");
        self.jobs.entry(id).and_modify(|job| job.flow = None);
        self.requeue(id);
    }

    /// Starts a job's flow, which walks on to where its results leave it.
    fn open(&mut self, cx: &mut Context, mut job: OpenJob, walk: Walk) -> Result<(), StoreError> {
        let (id, gate, readings) = (job.status.id, job.gate(), &mut Vec::new());
        if !job.status.cancelled {
            let (plan, run) = (Arc::clone(&job.plan), (id, job.status.pass));
            let (tally, begun) = (&mut job.status.tally, &job.begun);
            let books = &mut Books { store: cx.store, tally, begun, readings };
            let mut flow = Box::new(Flow::new(books, plan, run, walk, job.log_length > 0)?);
            gate.clone().map_or(Ok(()), |gate| flow.open_gate(books, gate))?;
            flow.advance(books)?;
            flow.is_retracing = false;
            for &task in job.begun.keys() {
                let stamp = cx.stamp();
                flow.remake(cx.store, stamp, task)?;
            }
            job.flow = Some(flow);
        }
        readings.drain(..).for_each(|(ticket, files)| cx.emit(Effect::Read(ticket, files)));
        for other in job.awaited().filter(|_| gate.is_none()) {
            self.awaited.insert((other, id));
            cx.ring_by(Alarm::Inquiry(other), cx.now);
        }
        self.quotas.add(&job.claim);
        self.jobs.insert(id, job.into());
        self.drive(cx, id, |_, _| Ok(()));
        Ok(())
    }

    fn close_if_ended(&mut self, cx: &mut Context, id: JobId) {
        let job = self.jobs.get_mut(&id).expect("the job is open");
        let is_cancelled = job.status.cancelled && job.begun.is_empty();
        if !is_cancelled && job.flow.as_ref().is_none_or(|flow| !flow.has_ended()) {
            return;
        }
        if let Err(cause) = late::count_all(cx.store, &job.plan, &mut job.status, late::is_last) {
            error!(job = %id, %cause, "the late results of a job cannot be read");
        }
        let Tally { failed, lost, .. } = job.status.tally;
        let (state, fate) = if is_cancelled {
            (JobState::Cancelled, Fate::Cancelled)
        } else if failed + lost > 0 || job.gate() != Some(Ok(())) {
            (JobState::Failed, Fate::Failed)
        } else {
            (JobState::Succeeded, Fate::Succeeded)
        };
        info!(job = %id, %state, "job ended");
        let mut checkpoint = job.checkpoint();
        (checkpoint.status.end, checkpoint.status.ended) =
            (Some(state), Some(retention::note_end(cx, self.uptime, id)));
        cx.store.put::<Jobs>(&id, &checkpoint);
        cx.store.delete::<OpenJobs>(&id);
        for (check, open) in job.running_checks() {
            cx.order(open.site, id, vec![check], Order::Cancel);
        }
        if cx.store.mark_of(id).is_none() {
            self.ended.push((id, fate));
        }
        self.unload(id);
    }

    /// Takes an open job out of memory.
    fn unload(&mut self, id: JobId) {
        let Some(job) = self.jobs.remove(&id) else { return };
        self.quotas.remove(&job.claim);
        for other in job.awaited() {
            self.awaited.remove(&(other, id));
        }
    }
}
