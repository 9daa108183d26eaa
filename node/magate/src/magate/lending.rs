//! How an owner takes a machine back.

use smartgrid_datastore::Store;
use smartgrid_proto::{Eviction, JobId, NotLending, SiteId, Time, Timestamp};
use tracing::info;

use super::router::Router;
use crate::context::Context;
use crate::{Evicted, MaGate, RunningAttempt};

impl MaGate {
    /// The attempts that run here, for any home, the youngest first.
    pub fn running(&self, store: &Store, now: Time) -> Vec<RunningAttempt> {
        self.router.site.drm.running(store, &self.settings, now)
    }

    /// Whether this site holds attempts of a job for that home, which may then look into them.
    pub fn holds_for(&self, home: SiteId, job: JobId) -> bool {
        self.router.site.drm.holds_for(home, job)
    }

    /// Whom the owner keeps out.
    pub fn evicted(&self) -> &Evicted {
        self.router.site.drm.lending.evicted()
    }

    /// Sends the tasks of one guest's job, or of all, away, and keeps them out until some time.
    /// Those that run at most once go only `by_force`. Returns the attempts that this concerns.
    pub fn evict(
        &mut self,
        store: &mut Store,
        now: Time,
        (job, until): (Option<JobId>, Option<Timestamp>),
        by_force: bool,
    ) -> Vec<RunningAttempt> {
        let concerns = |it: &RunningAttempt| it.is_guest && job.is_none_or(|job| job == it.id.job);
        let guests = Vec::from_iter(self.running(store, now).into_iter().filter(concerns));
        let (cx, router) = &mut self.enter(store, now);
        router.site.drm.lending.change(cx.store, |evicted| _ = evicted.insert(job, until));
        router.apply_lending(cx);
        for guest in guests.iter().filter(|_| by_force) {
            router.site.drm.evict(cx, guest.id, Eviction::NotLending(NotLending::Evicted));
        }
        guests
    }

    /// Lets one evicted job come back, or all guests.
    pub fn undo_eviction(&mut self, store: &mut Store, now: Time, job: Option<JobId>) {
        let (cx, router) = &mut self.enter(store, now);
        let stays_out = |other: &Option<JobId>| job.is_some() && *other != job;
        if router.site.drm.lending.change(cx.store, |all| all.retain(|it, _| stays_out(it))) {
            router.apply_lending(cx);
        }
    }

    /// Takes the time of the wall clock, and whether the site's policy is against lending now.
    pub fn review_lending(
        &mut self,
        store: &mut Store,
        now: Time,
        at: Timestamp,
        by_policy: Option<NotLending>,
    ) {
        let (cx, router) = &mut self.enter(store, now);
        let lending = &mut router.site.drm.lending;
        let holds = |until: &Option<Timestamp>| until.is_none_or(|until| at < until);
        let has_expired = lending.change(cx.store, |all| all.retain(|_, until| holds(until)));
        if std::mem::replace(&mut lending.by_policy, by_policy) != by_policy || has_expired {
            router.apply_lending(cx);
        }
    }
}

impl Router {
    fn apply_lending(&mut self, cx: &mut Context) {
        match self.site.drm.lending.closure() {
            closure if closure == self.site.capacity().not_lending => {}
            Some(why) => info!("this site {why}, and takes no guests"),
            None => info!("this site takes guests again"),
        }
        self.renegotiate(cx);
        self.site.drm.evict_unwelcome(cx);
    }
}
