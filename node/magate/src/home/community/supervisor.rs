//! A home's side of attempts: follows their reports, brings their output home, and notices silence.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use smartgrid_datastore::meet::Watched;
use smartgrid_proto::message::{Order, Progress};
use smartgrid_proto::{
    Attempt, AttemptId, Ending, HomeTag, JobId, Object, Outcome, SiteId, Size, Time,
};
use tracing::warn;

use super::saver::Saver;
use crate::context::Context;
use crate::home::kernel::{Catalog, Kernel, Phase};
use crate::timers::{Backoff, Timer};
use crate::{Effect, PullFailure, Transfer};

/// The time from an unconfirmed grant to the first audit of its site. Later pauses double.
const FIRST_AUDIT: Duration = Duration::from_secs(10);
/// The time to an audit after something that may have cost a message.
const PROMPT_AUDIT: Duration = Duration::from_secs(1);
/// How long beyond the grace period a silent site is still waited for.
const FORGET_AFTER: Duration = Duration::from_secs(24 * 3600);

/// A cancellation lets smaller outputs finish their way home.
const LARGE_OUTPUT: Size = Size(8 << 20);

/// Why a task that has been granted has no result yet.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Holdup {
    /// The site has it, and is fetching its inputs or freeing its slot.
    Starting,
    /// It has ended, and its output is on its way home.
    Collecting,
    /// It has ended, but its output did not get home, for this reason. That is tried again.
    Uncollected(String),
    /// The site is silent. After the grace period, the task is issued again or lost.
    Silent,
    /// The site stayed silent, and the task has been issued again.
    Abandoned,
    /// An attempt there had this ending, and the task has been issued again.
    Retried(Ending),
    /// An attempt there had this ending, and the task pauses before its retry.
    Resting(Ending),
    /// It has run there for four times as long as its like.
    Overdue,
}

#[derive(Debug, Default)]
pub(crate) struct Supervisor {
    sites: BTreeMap<SiteId, Peer>,
    /// The attempts that have ended, and whose files are on their way from this site.
    collecting: BTreeMap<AttemptId, (SiteId, Arc<Outcome>)>,
    /// Why the files of others did not arrive the last time.
    uncollected: BTreeMap<AttemptId, String>,
    pub(crate) saver: Saver,
}

/// What one site holds for this home.
#[derive(Debug)]
struct Peer {
    /// The attempts whose end it has not reported, even if their result no longer counts.
    attempts: BTreeSet<AttemptId>,
    /// Those that it has to be asked about. Of one that runs, it repeats the result unasked.
    doubtful: BTreeSet<AttemptId>,
    audit: Backoff,
    silent_since: Option<Time>,
}

impl Peer {
    fn audit_within(&mut self, cx: &mut Context, site: SiteId, pause: Duration) {
        self.audit = Backoff::at_once(self.audit.due.clamp(cx.now, cx.now + pause), pause);
        cx.wake_by(Timer::Supervision(site), self.audit.due);
    }
}

impl Supervisor {
    /// Asks every site that held attempts before the restart how they stand. Nothing is issued
    /// again until it has answered, or has been silent for a whole grace period.
    pub(crate) fn recover(cx: &mut Context, jobs: &Catalog) -> Self {
        let mut supervisor = Self::default();
        jobs.open_jobs().for_each(|job| supervisor.adopt(cx, jobs, job.status.id));
        supervisor
    }

    /// Likewise for one job, whose home this node has become.
    pub(crate) fn adopt(&mut self, cx: &mut Context, jobs: &Catalog, job: JobId) {
        for (attempt, open) in jobs.get(job).iter().flat_map(|job| job.attempts()) {
            self.on_grant(cx, open.site, job, &[attempt]);
        }
        self.audit_job(cx, job);
    }

    /// Asks at once how all of one job's attempts stand.
    pub(crate) fn audit_job(&mut self, cx: &mut Context, job: JobId) {
        for (&site, peer) in &mut self.sites {
            let mut held = peer.attempts.range(AttemptId::all_of(job)).peekable();
            if held.peek().is_some() {
                peer.doubtful.extend(held);
                peer.audit_within(cx, site, Duration::ZERO);
            }
        }
    }

    /// The job is no longer at home here.
    pub(crate) fn forget(&mut self, job: JobId) {
        for peer in self.sites.values_mut() {
            for id in Vec::from_iter(peer.attempts.range(AttemptId::all_of(job)).copied()) {
                peer.attempts.remove(&id);
                peer.doubtful.remove(&id);
            }
        }
        self.saver.forget(job);
        self.collecting.retain(|id, _| id.job != job);
        self.uncollected.retain(|id, _| id.job != job);
    }

    /// What keeps an attempt that has ended from being concluded.
    pub(crate) fn holdup(&self, id: AttemptId) -> Option<Holdup> {
        let failed = self.uncollected.get(&id).cloned().map(Holdup::Uncollected);
        failed.or_else(|| self.collecting.contains_key(&id).then_some(Holdup::Collecting))
    }

    /// The files that are on their way home, each with the home whose cache holds it.
    pub(crate) fn expected_files(&self) -> impl Iterator<Item = (HomeTag, Object)> + '_ {
        self.collecting
            .iter()
            .flat_map(|(id, (_, it))| it.objects().map(|object| (id.job.home, object)))
            .chain(self.saver.expected_files())
    }

    /// Asks every site how all that it holds stands, and so for the results that are not home yet.
    pub(crate) fn audit_all(&mut self, cx: &mut Context) {
        for site in Vec::from_iter(self.sites.keys().copied()) {
            self.audit_within(cx, site, Duration::ZERO);
        }
    }

    pub(crate) fn on_grant(
        &mut self,
        cx: &mut Context,
        site: SiteId,
        job: JobId,
        attempts: &[Attempt],
    ) {
        let audit = Backoff::after(cx.now, FIRST_AUDIT);
        let peer = self.sites.entry(site).or_insert_with(|| {
            watch(cx, site);
            Peer { attempts: BTreeSet::new(), doubtful: BTreeSet::new(), audit, silent_since: None }
        });
        if peer.doubtful.is_empty() {
            peer.audit = audit;
        }
        for id in attempts.iter().map(|&attempt| AttemptId { job, attempt }) {
            peer.attempts.insert(id);
            peer.doubtful.insert(id);
        }
        peer.audit.hasten(cx.now, FIRST_AUDIT);
        cx.wake_by(Timer::Supervision(site), peer.audit.due);
    }

    /// Orders every site to stop what it holds of a job, and soon looks whether it has.
    pub(crate) fn cancel(&mut self, cx: &mut Context, kernel: &mut Kernel, job: JobId) {
        self.stop_collecting(cx, kernel, job);
        for (&site, peer) in &mut self.sites {
            let held: Vec<AttemptId> =
                peer.attempts.range(AttemptId::all_of(job)).copied().collect();
            if !held.is_empty() {
                cx.order(site, job, held.iter().map(|id| id.attempt).collect(), Order::Cancel);
                peer.doubtful.extend(held);
                peer.audit_within(cx, site, PROMPT_AUDIT);
            }
        }
    }

    /// Gives up the large outputs of a cancelled job that are on their way, unless nothing could
    /// compute them again.
    fn stop_collecting(&mut self, cx: &mut Context, kernel: &mut Kernel, job: JobId) {
        let is_large = |outcome: &Outcome| Object::total(outcome.objects()) > LARGE_OUTPUT;
        let large = self.collecting.range(AttemptId::all_of(job)).filter(|(_, it)| is_large(&it.1));
        for (id, site) in Vec::from_iter(large.map(|(&id, &(site, _))| (id, site))) {
            if kernel.jobs.attempt(id).is_some() && !kernel.is_at_most_once(id) {
                self.conclude(cx, kernel, site, id, Outcome::bare(Ending::Cancelled).into());
            }
        }
    }

    /// Messages to or from this site may have been lost.
    pub(crate) fn audit_soon(&mut self, cx: &mut Context, site: SiteId) {
        self.audit_within(cx, site, PROMPT_AUDIT);
    }

    /// Puts all that a site holds in doubt.
    pub(crate) fn audit_within(&mut self, cx: &mut Context, site: SiteId, pause: Duration) {
        if let Some(peer) = self.sites.get_mut(&site) {
            peer.doubtful.clone_from(&peer.attempts);
            peer.audit_within(cx, site, pause);
        }
    }

    /// Audits a live site when that is due, and gives up on a silent one after the grace period.
    pub(crate) fn review(&mut self, cx: &mut Context, kernel: &mut Kernel, site: SiteId) {
        let Some(peer) = self.sites.get_mut(&site) else { return };
        if peer.attempts.is_empty() {
            self.dismiss_site(cx, site);
        } else if cx.is_up(site) {
            peer.silent_since = None;
            if !peer.doubtful.is_empty() {
                if peer.audit.take_due(cx.now) {
                    audit(cx, &kernel.jobs, site, &peer.doubtful);
                }
                cx.wake_by(Timer::Supervision(site), peer.audit.due);
            }
        } else {
            let deadline = *peer.silent_since.get_or_insert(cx.now) + cx.settings.grace;
            for &id in &peer.attempts {
                let is_due = cx.now >= deadline || is_cancelled(&kernel.jobs, id.job);
                if is_live(&kernel.jobs, id) && is_due && !cx.is_paused(id.job) {
                    warn!(job = %id.job, task = %id.attempt.task, peer = %site.tag(), "its site is silent");
                    kernel.abandon(cx, id);
                }
            }
            match [deadline, deadline + FORGET_AFTER].into_iter().find(|&time| cx.now < time) {
                Some(next) => cx.wake_by(Timer::Supervision(site), next),
                // It is reviewed again when the job goes on.
                None if peer.attempts.iter().any(|id| cx.is_paused(id.job)) => {}
                None => self.dismiss_site(cx, site),
            }
        }
    }

    /// Gives up on a site that will never be heard again.
    pub(crate) fn write_off(&mut self, cx: &mut Context, kernel: &mut Kernel, site: SiteId) {
        for &id in self.sites.get(&site).into_iter().flat_map(|peer| &peer.attempts) {
            if is_live(&kernel.jobs, id) {
                kernel.abandon(cx, id);
            }
        }
        self.dismiss_site(cx, site);
    }

    fn dismiss_site(&mut self, cx: &mut Context, site: SiteId) {
        for id in self.sites.remove(&site).into_iter().flat_map(|peer| peer.attempts) {
            self.uncollected.remove(&id);
        }
        cx.store.unset::<Watched>(&site);
    }

    /// Acts on a site's report on an attempt.
    pub(crate) fn on_progress(
        &mut self,
        cx: &mut Context,
        kernel: &mut Kernel,
        from: SiteId,
        id: AttemptId,
        progress: Progress,
    ) {
        let is_open = kernel.jobs.is_open_at(from, id);
        if let Some(peer) = self.sites.get_mut(&from) {
            if peer.silent_since.is_some() {
                peer.silent_since = Some(cx.now);
                cx.wake_within(Timer::Supervision(from), cx.settings.grace);
            }
            // An order to cancel is repeated until the attempt has ended.
            if progress.is_running() && !is_cancelled(&kernel.jobs, id.job) {
                peer.doubtful.remove(&id);
            }
        }
        match progress {
            Progress::Started if is_open => kernel.on_started(cx, id),
            Progress::Saved(checkpoint) if is_open => {
                kernel.on_started(cx, id);
                self.saver.on_offer(cx, kernel, (from, id), checkpoint);
            }
            Progress::Started | Progress::Saved(_) => stop_unwanted(cx, &kernel.jobs, from, id),
            Progress::Returned { fault } => {
                if is_open {
                    kernel.on_returned(cx, id, fault);
                }
                self.drop_attempt(cx, from, id);
            }
            Progress::Finished(outcome) => {
                self.saver.stop(cx, from, id);
                let objects = Vec::from_iter(outcome.objects().filter(|_| from != cx.me()));
                match kernel.fits(cx.store, from, id, &outcome) {
                    Some(true) if objects.is_empty() => {
                        self.conclude(cx, kernel, from, id, outcome)
                    }
                    Some(true) => {
                        if self.collecting.insert(id, (from, outcome)).is_none() {
                            kernel.on_started(cx, id);
                            cx.emit(Effect::Pull {
                                from,
                                transfer: Transfer::Outputs(id),
                                objects,
                            });
                        }
                    }
                    Some(false) => {
                        let outcome = fault("it sent a result that the job did not ask for");
                        self.conclude(cx, kernel, from, id, outcome);
                    }
                    None => self.release(cx, from, id),
                }
            }
        }
    }

    pub(crate) fn on_outputs_pulled(
        &mut self,
        cx: &mut Context,
        kernel: &mut Kernel,
        id: AttemptId,
        result: Result<(), PullFailure>,
    ) {
        let Some((site, outcome)) = self.collecting.remove(&id) else { return };
        match result {
            Ok(()) => self.conclude(cx, kernel, site, id, outcome),
            Err(PullFailure::Unavailable) => {
                self.conclude(cx, kernel, site, id, fault("it lost the task's output"))
            }
            Err(PullFailure::Interrupted(cause)) => {
                // The site still holds the result, and repeats it, ever more rarely.
                warn!(job = %id.job, peer = %site.tag(), cause, "a task's output did not arrive");
                self.uncollected.insert(id, cause);
            }
        }
    }

    /// Has the kernel record an outcome, and lets the site drop it.
    fn conclude(
        &mut self,
        cx: &mut Context,
        kernel: &mut Kernel,
        site: SiteId,
        id: AttemptId,
        outcome: Arc<Outcome>,
    ) {
        kernel.record_outcome(cx, site, id, outcome);
        self.release(cx, site, id);
    }

    fn release(&mut self, cx: &mut Context, site: SiteId, id: AttemptId) {
        if self.collecting.get(&id).is_some_and(|&(from, _)| from == site) {
            self.collecting.remove(&id);
            cx.emit(Effect::StopPull(Transfer::Outputs(id)));
        }
        self.drop_attempt(cx, site, id);
        cx.order(site, id.job, vec![id.attempt], Order::Release);
    }

    fn drop_attempt(&mut self, cx: &mut Context, site: SiteId, id: AttemptId) {
        self.uncollected.remove(&id);
        let Some(peer) = self.sites.get_mut(&site) else { return };
        peer.attempts.remove(&id);
        peer.doubtful.remove(&id);
        if peer.attempts.is_empty() {
            // Not at once, as more tasks often follow.
            cx.wake_within(Timer::Supervision(site), FIRST_AUDIT);
        }
    }
}

/// Has the Nest keep an eye on a site.
fn watch(cx: &mut Context, site: SiteId) {
    if site != cx.me() {
        cx.store.set::<Watched>(site, ());
    }
}

fn fault(cause: &str) -> Arc<Outcome> {
    Arc::new(Outcome::bare(Ending::SiteFault(cause.to_owned())))
}

fn is_live(jobs: &Catalog, id: AttemptId) -> bool {
    jobs.attempt(id).is_some_and(|open| open.phase != Phase::Abandoned)
}

fn is_cancelled(jobs: &Catalog, job: JobId) -> bool {
    jobs.get(job).is_some_and(|job| job.status.cancelled)
}

fn audit(cx: &mut Context, jobs: &Catalog, site: SiteId, attempts: &BTreeSet<AttemptId>) {
    let attempts: Vec<&AttemptId> = attempts.iter().collect();
    for of_one_job in attempts.chunk_by(|a, b| a.job == b.job) {
        let job = of_one_job[0].job;
        let order = if is_cancelled(jobs, job) { Order::Cancel } else { Order::Audit };
        if !cx.is_paused(job) {
            cx.order(site, job, of_one_job.iter().map(|id| id.attempt).collect(), order);
        }
    }
}

/// Stops an attempt whose result would not count. But a lost task has no other attempt, and
/// silence is no reason to kill its only one.
fn stop_unwanted(cx: &mut Context, jobs: &Catalog, site: SiteId, id: AttemptId) {
    if jobs.is_lost(cx.store, id.job, id.attempt.task).is_ok_and(|is_lost| !is_lost) {
        cx.order(site, id.job, vec![id.attempt], Order::Cancel);
    }
}
