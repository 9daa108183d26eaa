//! A home's side of attempts: hears how they go, brings their output home, and notices silence.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use smartgrid_proto::wire::v1::{Order, Progress};
use smartgrid_proto::{Attempt, AttemptId, Blob, Ending, JobId, Outcome, SiteId, Time};
use tracing::warn;

use crate::alarms::{Alarm, Backoff};
use crate::context::Context;
use crate::kernel::{Kernel, Phase};
use crate::{Effect, PullFailure, Transfer};

/// A site is first audited so long after a grant, and then ever more rarely.
const FIRST_AUDIT: Duration = Duration::from_secs(10);
/// And so long after something that may have cost a message.
const PROMPT_AUDIT: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub(crate) struct Supervisor {
    sites: BTreeMap<SiteId, Charge>,
    /// The attempts that have ended, and whose files are on their way.
    collecting: BTreeMap<AttemptId, Arc<Outcome>>,
}

/// What one site holds for this home.
#[derive(Debug)]
struct Charge {
    /// A superset of its open attempts.
    attempts: BTreeSet<AttemptId>,
    audit: Backoff,
    silent_since: Option<Time>,
}

impl Supervisor {
    /// Asks every site that held attempts before the restart how they stand. Nothing is issued
    /// again until it has answered, or has been silent for a whole grace period.
    pub(crate) fn recover(cx: &mut Context, kernel: &Kernel) -> Self {
        let mut supervisor = Self::default();
        for job in kernel.open_jobs() {
            for (attempt, open) in job.attempts() {
                supervisor.granted(cx, open.site, job.status.id, &[attempt]);
            }
        }
        for site in supervisor.sites().collect::<Vec<_>>() {
            supervisor.audit_within(cx, site, Duration::ZERO);
        }
        supervisor
    }

    pub(crate) fn sites(&self) -> impl Iterator<Item = SiteId> + '_ {
        self.sites.keys().copied()
    }

    pub(crate) fn is_collecting(&self, id: AttemptId) -> bool {
        self.collecting.contains_key(&id)
    }

    pub(crate) fn granted(
        &mut self,
        cx: &mut Context,
        site: SiteId,
        job: JobId,
        attempts: &[Attempt],
    ) {
        let audit = Backoff::after(cx.now, FIRST_AUDIT);
        let charge = self.sites.entry(site).or_insert(Charge {
            attempts: BTreeSet::new(),
            audit,
            silent_since: None,
        });
        charge.attempts.extend(attempts.iter().map(|&attempt| AttemptId { job, attempt }));
        self.audit_within(cx, site, FIRST_AUDIT);
    }

    /// Messages to or from this site may have been lost.
    pub(crate) fn audit_soon(&mut self, cx: &mut Context, site: SiteId) {
        self.audit_within(cx, site, PROMPT_AUDIT);
    }

    pub(crate) fn audit_within(&mut self, cx: &mut Context, site: SiteId, pause: Duration) {
        if let Some(charge) = self.sites.get_mut(&site) {
            charge.audit.hasten(cx.now, pause);
            cx.ring_by(Alarm::Supervision(site), charge.audit.due);
        }
    }

    /// Audits a live site when that is due, and gives up on a silent one after the grace period.
    pub(crate) fn review(&mut self, cx: &mut Context, kernel: &mut Kernel, site: SiteId) {
        let Some(charge) = self.sites.get_mut(&site) else { return };
        charge.attempts.retain(|&id| kernel.attempt(id).is_some());
        if charge.attempts.is_empty() {
            self.sites.remove(&site);
        } else if cx.is_up(site) {
            charge.silent_since = None;
            if charge.audit.take_due(cx.now) {
                audit(cx, kernel, site, &charge.attempts);
            }
            cx.ring_by(Alarm::Supervision(site), charge.audit.due);
        } else {
            let deadline = *charge.silent_since.get_or_insert(cx.now) + cx.settings().grace;
            for &id in &charge.attempts {
                let is_live = kernel.attempt(id).is_some_and(|open| open.phase != Phase::Abandoned);
                if is_live && (cx.now >= deadline || is_cancelled(kernel, id.job)) {
                    warn!(job = %id.job, task = %id.attempt.task, peer = %site.tag(), "its site is silent");
                    kernel.abandon(cx, id);
                }
            }
            let next = if cx.now < deadline {
                deadline
            } else {
                cx.now + cx.settings().grace.max(FIRST_AUDIT)
            };
            cx.ring_by(Alarm::Supervision(site), next);
        }
    }

    /// Hears a site's report on an attempt.
    pub(crate) fn heard(
        &mut self,
        cx: &mut Context,
        kernel: &mut Kernel,
        from: SiteId,
        id: AttemptId,
        progress: Progress,
    ) {
        if kernel.attempt(id).is_none_or(|open| open.site != from) {
            return dismiss(cx, kernel, from, id, &progress);
        }
        if let Some(charge) = self.sites.get_mut(&from) {
            charge.silent_since = charge.silent_since.and(Some(cx.now));
        }
        match progress {
            Progress::Started => kernel.started(cx, id),
            Progress::Returned { fault } => {
                kernel.returned(cx, id, fault);
                self.discharge(from, id);
            }
            Progress::Finished(outcome) => self.collect(cx, kernel, from, id, outcome),
        }
    }

    fn collect(
        &mut self,
        cx: &mut Context,
        kernel: &mut Kernel,
        from: SiteId,
        id: AttemptId,
        outcome: Arc<Outcome>,
    ) {
        let blobs: Vec<Blob> = outcome.blobs().collect();
        if kernel.job(id.job).is_some_and(|job| !outcome.fits(&job.step)) {
            self.conclude(
                cx,
                kernel,
                from,
                id,
                fault("it sent a result that the job did not ask for"),
            );
        } else if blobs.is_empty() || from == cx.me() {
            self.conclude(cx, kernel, from, id, outcome);
        } else if self.collecting.insert(id, outcome).is_none() {
            kernel.started(cx, id);
            cx.emit(Effect::Pull { from, transfer: Transfer::Outputs(id), blobs });
        }
    }

    pub(crate) fn collected(
        &mut self,
        cx: &mut Context,
        kernel: &mut Kernel,
        id: AttemptId,
        result: Result<(), PullFailure>,
    ) {
        let Some((outcome, open)) = self.collecting.remove(&id).zip(kernel.attempt(id)) else {
            return;
        };
        match result {
            Ok(()) => self.conclude(cx, kernel, open.site, id, outcome),
            Err(PullFailure::Unavailable) => {
                self.conclude(cx, kernel, open.site, id, fault("it lost the task's output"))
            }
            Err(PullFailure::Interrupted(cause)) => {
                // The site still holds the result, and reports it again when audited.
                warn!(job = %id.job, peer = %open.site.tag(), cause, "a task's output did not arrive");
                self.audit_soon(cx, open.site);
            }
        }
    }

    fn conclude(
        &mut self,
        cx: &mut Context,
        kernel: &mut Kernel,
        site: SiteId,
        id: AttemptId,
        outcome: Arc<Outcome>,
    ) {
        kernel.finished(cx, id, outcome);
        self.discharge(site, id);
        cx.order(site, id.job, vec![id.attempt], Order::Release);
    }

    fn discharge(&mut self, site: SiteId, id: AttemptId) {
        if let Some(charge) = self.sites.get_mut(&site) {
            charge.attempts.remove(&id);
        }
    }
}

fn fault(cause: &str) -> Arc<Outcome> {
    Arc::new(Outcome::bare(Ending::SiteFault(cause.to_owned())))
}

fn is_cancelled(kernel: &Kernel, job: JobId) -> bool {
    kernel.job(job).is_some_and(|job| job.status.cancelled)
}

fn audit(cx: &mut Context, kernel: &Kernel, site: SiteId, attempts: &BTreeSet<AttemptId>) {
    let attempts: Vec<&AttemptId> = attempts.iter().collect();
    for of_one_job in attempts.chunk_by(|a, b| a.job == b.job) {
        let job = of_one_job[0].job;
        let order = if is_cancelled(kernel, job) { Order::Cancel } else { Order::Audit };
        cx.order(site, job, of_one_job.iter().map(|id| id.attempt).collect(), order);
    }
}

/// Tells a site to drop an attempt whose result would not count.
fn dismiss(cx: &mut Context, kernel: &Kernel, site: SiteId, id: AttemptId, progress: &Progress) {
    let order = match progress {
        Progress::Returned { .. } => return,
        // A lost task has no other attempt, and silence is no reason to kill its only one.
        Progress::Started if kernel.is_lost(cx.store, id.job, id.attempt.task).unwrap_or(true) => {
            return;
        }
        Progress::Started => Order::Cancel,
        Progress::Finished(_) => Order::Release,
    };
    cx.order(site, id.job, vec![id.attempt], order);
}
