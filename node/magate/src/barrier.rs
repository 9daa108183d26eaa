//! The commit barrier, or "final, then send": a command about a replicated job waits until two
//! nodes hold all that has been written to the job.
//!
//! Commands to one site keep their order as far as it matters: within a job always, and within a
//! queue for as long as a change should take.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use smartgrid_datastore::{Mark, Store};
use smartgrid_proto::message::{Command, Order, QueueId};
use smartgrid_proto::{JobId, LeaderProof, SiteId, Time};

/// How long a change may wait to be final before its job pauses, as when large files are copied.
pub(crate) const STALL: Duration = Duration::from_secs(3);

#[derive(Debug, Default)]
pub(crate) struct CommitBarrier {
    /// The replicated jobs that are at home here.
    jobs: BTreeMap<JobId, JobBarrier>,
    held: BTreeMap<SiteId, VecDeque<HeldCommand>>,
    /// Whether something that is held may have become free to go.
    is_dirty: bool,
}

#[derive(Debug)]
struct JobBarrier {
    proof: Option<LeaderProof>,
    /// The job's writes up to here are final.
    settled: Option<Mark>,
    is_paused: bool,
}

#[derive(Debug)]
struct HeldCommand {
    command: Command,
    /// The latest write to its job, if that is replicated.
    mark: Option<Mark>,
    since: Time,
}

fn job_of(command: &Command) -> Option<JobId> {
    if let Command::Job { job, .. } = command { Some(*job) } else { None }
}

fn queue_of(command: &Command) -> Option<QueueId> {
    match command {
        Command::Offer { queue, .. } | Command::Withdraw(queue) => Some(*queue),
        Command::Job { order: Order::Grant(grant), .. } => Some(grant.queue),
        Command::Job { .. } => None,
    }
}

impl CommitBarrier {
    pub(crate) fn open(&mut self, job: JobId, proof: Option<LeaderProof>) {
        self.jobs.insert(job, JobBarrier { proof, settled: None, is_paused: false });
    }

    pub(crate) fn set_proof(&mut self, job: JobId, proof: LeaderProof) {
        self.jobs.entry(job).and_modify(|it| it.proof = Some(proof));
    }

    pub(crate) fn settle(&mut self, job: JobId, mark: Mark) {
        self.jobs.entry(job).and_modify(|it| it.settled = Some(mark));
        self.mark_dirty();
    }

    /// Says whether that changes anything.
    pub(crate) fn pause(&mut self, job: JobId, is_paused: bool) -> bool {
        let it = self.jobs.get_mut(&job);
        it.is_some_and(|it| std::mem::replace(&mut it.is_paused, is_paused) != is_paused)
    }

    /// The job is no longer at home here, so its commands never go.
    pub(crate) fn discard(&mut self, job: JobId) {
        self.held.values_mut().for_each(|held| held.retain(|it| job_of(&it.command) != Some(job)));
        self.remove(job);
    }

    /// The job is no longer replicated.
    pub(crate) fn remove(&mut self, job: JobId) {
        self.jobs.remove(&job);
        self.mark_dirty();
    }

    pub(crate) fn mark_dirty(&mut self) {
        self.is_dirty = true;
    }

    pub(crate) fn proof(&self, job: JobId) -> Option<LeaderProof> {
        self.jobs.get(&job)?.proof.clone()
    }

    /// Whether nothing is to be decided about a job for now.
    pub(crate) fn is_paused(&self, job: JobId) -> bool {
        self.jobs.get(&job).is_some_and(|it| it.is_paused)
    }

    pub(crate) fn is_final(&self, job: JobId, mark: Option<Mark>) -> bool {
        self.jobs.get(&job).is_none_or(|it| mark <= it.settled)
    }

    /// Gives a command back if it may go at once, and otherwise holds it.
    pub(crate) fn pass(
        &mut self,
        store: &Store,
        now: Time,
        site: SiteId,
        command: Command,
    ) -> Option<Command> {
        let (job, is_behind) = (job_of(&command), self.held.contains_key(&site));
        let mark = job.and_then(|job| store.mark_of(job));
        let is_final = job.is_none_or(|job| self.is_final(job, mark));
        if is_final && !is_behind {
            return Some(command);
        }
        self.is_dirty |= is_final;
        self.held.entry(site).or_default().push_back(HeldCommand { command, mark, since: now });
        None
    }

    /// The commands that may go now, and when a queue next stops waiting for one that may not.
    pub(crate) fn release(&mut self, now: Time) -> (Vec<(SiteId, Command)>, Option<Time>) {
        let (mut free, mut next) = (Vec::new(), None::<Time>);
        if !std::mem::take(&mut self.is_dirty) {
            return (free, next);
        }
        for (site, held) in std::mem::take(&mut self.held) {
            let (mut jobs, mut queues) = (BTreeSet::new(), BTreeSet::new());
            for it in held {
                let (job, queue) = (job_of(&it.command), queue_of(&it.command));
                let waits = job
                    .is_some_and(|job| jobs.contains(&job) || !self.is_final(job, it.mark))
                    || queue.is_some_and(|queue| queues.contains(&queue));
                if !waits {
                    free.push((site, it.command));
                    continue;
                }
                jobs.extend(job);
                if let Some(end) = Some(it.since + STALL).filter(|&end| end > now) {
                    queues.extend(queue);
                    next = Some(next.map_or(end, |next| next.min(end)));
                }
                self.held.entry(site).or_default().push_back(it);
            }
        }
        (free, next)
    }
}
