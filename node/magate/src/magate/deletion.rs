//! Deleting a job, with all that other nodes have of it.
//!
//! The home forgets the job, and recalls it from each node that has had any of it, itself included.
//! A node drops its copy and its attempts, has the files dropped, and then confirms.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use smartgrid_datastore::{Result, Store};
use smartgrid_proto::message::MaGateMessage;
use smartgrid_proto::{JobId, SiteId, Time};
use tracing::{error, info};

use super::router::Router;
use crate::context::Context;
use crate::home::Recalls;
use crate::replication::name_of;
use crate::site::cache;
use crate::{Catalog, Effect, MaGate, Refused, Status, UsedFile};

/// The deleted jobs whose files are being dropped here, each with the home that waits to hear.
pub(super) type Purges = BTreeMap<JobId, SiteId>;

impl MaGate {
    /// Deletes a job of this home that has ended, and returns the nodes that it is recalled from.
    /// A replicated one stays known until a keeper has heard of that.
    pub fn delete(
        &mut self,
        store: &mut Store,
        now: Time,
        job: JobId,
    ) -> Result<BTreeMap<SiteId, String>, Refused> {
        let keepers = self.router.replication.all_members(job);
        let granted = Catalog::sites_of(store, job)?.into_iter();
        let mut sites = BTreeMap::from_iter(keepers.iter().map(|&it| (it, name_of(store, it))));
        sites.extend(granted.map(|(site, name)| (site, name.to_string())));
        sites.insert(self.id(), self.settings.name().to_string());

        let (cx, router) = &mut self.enter(store, now);
        router.home.kernel.delete(cx, job)?;
        info!(%job, "job deleted");
        if !router.replication.has_copy(job) {
            router.home.recalls.add(cx, job, None, sites.keys().copied());
        }
        Ok(sites)
    }

    /// Whether a site has yet to confirm that it has dropped a job that was deleted here.
    pub fn is_unconfirmed(store: &Store, site: SiteId, job: JobId) -> Result<bool> {
        Recalls::is_pending(store, site, job)
    }

    /// Notes that all of an ended job's results have been fetched.
    pub fn note_fetch(&mut self, store: &mut Store, now: Time, job: JobId) -> Result<()> {
        if self.router.replication.is_elsewhere(job) {
            return Ok(());
        }
        let (cx, router) = &mut self.enter(store, now);
        router.home.kernel.retention.note_fetch(cx, job)
    }

    /// For how long of this node's running a job is still kept, unless that has no end yet.
    pub fn time_left(&self, now: Time, job: &Status) -> Option<Duration> {
        let Router { home, replication, .. } = &self.router;
        match replication.has_copy(job.id) {
            true => replication.time_left(now, &self.settings, home, job.id),
            false => home.kernel.retention.time_left(now, self.policy().keep_jobs, job),
        }
    }

    /// Forgets that jobs have had these files, which are no longer here, unless they may yet come.
    pub fn forget_cached(&self, store: &mut Store, files: Vec<UsedFile>) {
        let jobs = BTreeSet::from_iter(files.iter().map(|(job, ..)| *job)).into_iter();
        let idle = jobs.filter(|&job| self.router.site.drm.attempts_of(job).is_empty());
        let idle = BTreeSet::from_iter(idle);
        for file in files.into_iter().filter(|(job, ..)| idle.contains(job)) {
            cache::forget_file(store, file);
        }
    }
}

impl Router {
    /// The sender is known to be the job's home. It asks again until it has its answer.
    pub(super) fn on_recall(&mut self, cx: &mut Context, home: SiteId, job: JobId) {
        if !self.replication.on_recall(cx, &mut self.home, home, job) {
            return;
        }
        let is_kept = self.home.kernel.retention.is_kept(cx.store, job).unwrap_or(true);
        if self.site.expel_job(cx, job) && !is_kept {
            self.purges.insert(job, home);
            cx.emit(Effect::Purge(job));
        }
    }

    pub(super) fn on_purged(&mut self, cx: &mut Context, job: JobId) {
        let Some(home) = self.purges.remove(&job) else { return };
        match cache::forget_job(cx.store, job) {
            Ok(()) => cx.send(home, MaGateMessage::Recalled(job)),
            Err(cause) => error!(%job, %cause, "the files of a deleted job cannot be forgotten"),
        }
    }

    /// Whether a job has been deleted, and its files here have yet to be dropped.
    pub(super) fn is_recalled(&self, store: &Store, me: SiteId, job: JobId) -> bool {
        self.purges.contains_key(&job) || Recalls::is_pending(store, me, job).unwrap_or(true)
    }
}
