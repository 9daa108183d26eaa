//! The MaGate's public methods. The [`router`] passes what they take in to the roles.

mod custody;
mod deletion;
mod invites;
mod lending;
mod lineage;
mod metrics;
mod operator;
mod plugins;
mod queries;
mod router;

use smartgrid_datastore::{Result, Store};
use smartgrid_proto::{Changes, Inventory, JobId, Time};

pub use self::invites::{OpenInvite, Terms};
pub use self::metrics::{Metrics, Traffic};
pub use self::queries::{Choice, Explanation, Wait};
use self::router::Router;
use crate::context::{Availability, Context, Runtime};
use crate::{Effect, Event, NotRetried, Refused, Reusable, Settings, Submission};

/// A node's scheduler.
///
/// After feeding it events, and after each commit, trigger and due timer, call [`MaGate::wake`];
/// then drain [`MaGate::poll_effect`]. What a method returns reflects writes that may not be
/// durable yet, so pass it on through an [`Outbox`](smartgrid_datastore::Outbox).
#[derive(Debug)]
pub struct MaGate {
    settings: Settings,
    availability: Availability,
    runtime: Runtime,
    router: Router,
}

impl MaGate {
    /// Picks up where the store and the runner say that this node left off, and writes its advert.
    pub fn new(
        settings: Settings,
        seed: u64,
        inventory: Inventory,
        store: &mut Store,
        now: Time,
    ) -> Result<Self> {
        let availability = operator::availability(store)?;
        invites::withdraw_from_revoked(store, &settings)?;
        let mut runtime = Runtime::new(seed, store.boot());
        let cx =
            &mut Context { store, now, settings: &settings, availability, runtime: &mut runtime };
        let router = Router::recover(cx, inventory)?;
        Ok(Self { settings, availability, runtime, router })
    }

    fn enter<'a>(&'a mut self, store: &'a mut Store, now: Time) -> (Context<'a>, &'a mut Router) {
        let Self { settings, availability, runtime, router } = self;
        (Context { store, now, settings, availability: *availability, runtime }, router)
    }

    /// Takes in an event.
    pub fn handle(&mut self, store: &mut Store, now: Time, event: Event) {
        let was_upgrading = self.availability.is_upgrading;
        if let Event::RunnerOutdated | Event::Attached(_) = event {
            self.availability.is_upgrading = matches!(event, Event::RunnerOutdated);
        }
        let (cx, router) = &mut self.enter(store, now);
        router.on_event(cx, event);
        if cx.availability.is_upgrading != was_upgrading {
            router.renegotiate(cx);
        }
    }

    /// Accepts a job. One that is replicated counts as accepted once it [is held](crate::Custody).
    pub fn submit(
        &mut self,
        store: &mut Store,
        now: Time,
        submission: Submission,
    ) -> Result<JobId, Refused> {
        self.submit_as(store, now, None, submission)
    }

    /// Gives out the id for a job whose inputs are yet to come, if it would take one like it now.
    pub fn reserve(
        &mut self,
        store: &mut Store,
        now: Time,
        like: &Submission,
    ) -> Result<JobId, Refused> {
        let (cx, router) = &mut self.enter(store, now);
        router.lineage.before_numbering(cx, &mut router.home.kernel, like.at)?;
        router.home.kernel.analyzer.reserve(cx, like)
    }

    /// Copies results of an earlier job for the one that is to have this reserved id.
    pub fn offer_reuse(&mut self, store: &mut Store, id: JobId, results: &[Reusable]) {
        self.router.home.kernel.offer_reuse(store, id, results);
    }

    /// Drops those again, unless a job has been accepted under the id.
    pub fn withdraw_reuse(&mut self, store: &mut Store, id: JobId) -> Result<()> {
        self.router.home.kernel.withdraw_reuse(store, id)
    }

    /// Accepts a job under an id that was [reserved](Self::reserve) and has not been used, or else
    /// under the next.
    pub fn submit_as(
        &mut self,
        store: &mut Store,
        now: Time,
        reserved: Option<JobId>,
        submission: Submission,
    ) -> Result<JobId, Refused> {
        if let Some(earlier) = submission.earlier_job(store)? {
            return Ok(earlier);
        }
        let (cx, router) = &mut self.enter(store, now);
        if reserved.is_none() {
            router.lineage.before_numbering(cx, &mut router.home.kernel, submission.at)?;
        }
        if !cx.settings.policy.replicates(submission.plan.job()) {
            return router.home.kernel.submit(cx, submission, reserved);
        }
        router.replication.check(cx, submission.plan.job())?;
        let job = router.home.kernel.submit(cx, submission, reserved)?;
        router.replication.replicate(cx, &mut router.home, job, false);
        Ok(job)
    }

    /// Cancels a job of this home. Of one that has ended, it stops any lost task that still runs.
    pub fn cancel(&mut self, store: &mut Store, now: Time, job: JobId) {
        let (cx, router) = &mut self.enter(store, now);
        router.home.cancel(cx, job);
    }

    /// Opens an ended job of this home again, to run the tasks that have not succeeded, and those
    /// that came after them.
    pub fn retry(
        &mut self,
        store: &mut Store,
        now: Time,
        job: JobId,
        changes: Changes,
    ) -> Result<(), NotRetried> {
        if self.router.replication.is_elsewhere(job) {
            return Err(NotRetried::Elsewhere);
        }
        let (cx, router) = &mut self.enter(store, now);
        router.home.kernel.retry(cx, job, changes)
    }

    /// Grants no more tasks of an open job of this home, or does so again.
    pub fn hold(
        &mut self,
        store: &mut Store,
        now: Time,
        job: JobId,
        holds: bool,
    ) -> Result<(), Refused> {
        let (cx, router) = &mut self.enter(store, now);
        router.home.kernel.hold(cx, job, holds)
    }

    /// Changes an open job of this home, for the attempts that are granted from now on.
    pub fn update(
        &mut self,
        store: &mut Store,
        now: Time,
        job: JobId,
        changes: Changes,
    ) -> Result<(), Refused> {
        let (cx, router) = &mut self.enter(store, now);
        router.home.kernel.update(cx, job, changes)
    }

    /// Before a clean stop: hands back what has not started. Running tasks go on.
    pub fn leave(&mut self, store: &mut Store, now: Time) {
        let (cx, router) = &mut self.enter(store, now);
        router.site.hand_back_waiting(cx);
        router.replication.seal(cx, &mut router.home);
    }

    /// Acts on triggers, due timers, commits, and all that has been taken in since the last call.
    pub fn wake(&mut self, store: &mut Store, now: Time) {
        let (cx, router) = &mut self.enter(store, now);
        router.settle(cx);
    }

    /// When [`MaGate::wake`] is next due, if nothing else happens.
    pub fn next_wake(&self) -> Option<Time> {
        self.runtime.timers.next()
    }

    /// The next effect whose writes are durable.
    pub fn poll_effect(&mut self, store: &Store) -> Option<Effect> {
        self.runtime.poll_effect(store)
    }
}
