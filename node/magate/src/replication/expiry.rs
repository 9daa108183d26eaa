//! When the copies of a replicated job go: once its time is up, or it has been deleted.

use std::collections::BTreeSet;
use std::time::Duration;

use smartgrid_datastore::StoreError;
use smartgrid_proto::{JobId, SiteId, Span, Statement, Time};

use super::Replication;
use super::copy::{CopyStage, JobCopy};
use super::leader::TICK;
use crate::context::Context;
use crate::home::Home;
use crate::timers::Timer;
use crate::{Catalog, KEEP_FETCHED, Settings};

/// In a job's setup, this stands for the default: it stays until a while after it has been fetched.
pub(super) const UNTIL_FETCHED: Span = Span::from_millis(u64::MAX);
const DAY: Duration = Duration::from_secs(24 * 3600);
/// The least time for which a copy is kept whose job has no home.
const HOMELESS: Duration = DAY.saturating_mul(30);

impl JobCopy {
    /// For how long the job is kept after `state.ended`, unless it waits to be fetched.
    fn retention(&self, settings: &Settings, home: &Home) -> Option<Duration> {
        let is_first_home = self.replica.leads() && self.origin().site == settings.id();
        let set = match self.setup.keep {
            _ if is_first_home => settings.policy.keep_jobs,
            UNTIL_FETCHED => None,
            keep => Some(keep.duration()),
        };
        set.or_else(|| home.kernel.jobs.published(self.job)?.fetched.map(|_| KEEP_FETCHED))
    }

    fn time_left(&self, now: Time, settings: &Settings, home: &Home) -> Option<Duration> {
        let age = home.kernel.retention.age(now, self.state.ended?);
        Some(self.retention(settings, home)?.saturating_sub(age))
    }

    /// Whether the job has gone on without this copy, and the members that it knows have dropped it since. A
    /// later home may never have heard of a keeper that was about to join, and so cannot recall it.
    fn is_stray(&self) -> bool {
        let (me, Some(roster)) = (self.replica.id(), self.endorsements.roster()) else {
            return false;
        };
        let is_behind =
            self.endorsements.home().is_some_and(|it| it.epoch > self.replica.last().epoch);
        me.site != self.origin().site
            && (is_behind || !roster.members.contains(&me))
            && !self.gone.is_empty()
            && self.replica.roster().iter().all(|it| *it == me || self.gone.contains(it))
    }

    /// The home drops an ended job everywhere. A copy that misses that is left without a home.
    pub(super) fn has_expired(&self, cx: &mut Context, home: &Home) -> bool {
        if self.is_stray() {
            return true;
        }
        let as_home = self.time_left(cx.now, cx.settings, home).filter(|_| self.replica.leads());
        // This may be the last copy of results that nobody has seen, unless others have dropped theirs.
        let is_obsolete = !self.gone.is_empty()
            || self.replica.roster().is_empty()
            || self.state.stage == CopyStage::Retired;
        let keep = self.retention(cx.settings, home).or(is_obsolete.then_some(KEEP_FETCHED));
        let homeless = self.state.leaderless_since.zip(keep).map(|(since, keep)| {
            let limit = keep.saturating_mul(2).saturating_add(DAY).max(HOMELESS);
            limit.saturating_sub(home.kernel.retention.age(cx.now, since))
        });
        let Some(left) = as_home.into_iter().chain(homeless).min() else { return false };
        cx.wake_within(Timer::Replica(self.job), left.clamp(TICK, DAY));
        // A retry may be on its way to being final.
        left.is_zero() && home.kernel.jobs.get(self.job).is_none()
    }

    /// Every node that has been a member, or is about to be.
    fn all_members(&self) -> BTreeSet<SiteId> {
        let proved = self.endorsements.rosters.iter().flat_map(|it| match &it.statement {
            Statement::Holds(roster) => &roster.members[..],
            Statement::Votes(_) => &[],
        });
        let present = self.replica.followers().map(|(member, _)| member);
        let all = proved.copied().chain(present).chain([self.origin(), self.replica.id()]);
        all.map(|member| member.site).collect()
    }

    /// Whoever is the job's home once its deletion is final recalls it. Says whether this node has.
    pub(super) fn recall_if_deleted(
        &self,
        cx: &mut Context,
        home: &mut Home,
    ) -> Result<bool, StoreError> {
        let is_deleted = home.kernel.jobs.published(self.job).is_some_and(|it| it.is_deleted);
        if is_deleted && self.leader.is_open {
            let mut sites = self.all_members();
            sites.extend(Catalog::sites_of(cx.store, self.job)?.into_keys());
            home.recalls.add(cx, self.job, self.proof(), sites);
        }
        Ok(is_deleted && self.leader.is_open)
    }
}

impl Replication {
    pub(crate) fn has_copy(&self, job: JobId) -> bool {
        self.jobs.contains_key(&job)
    }

    pub(crate) fn all_members(&self, job: JobId) -> BTreeSet<SiteId> {
        self.jobs.get(&job).map(JobCopy::all_members).unwrap_or_default()
    }

    pub(crate) fn time_left(
        &self,
        now: Time,
        settings: &Settings,
        home: &Home,
        job: JobId,
    ) -> Option<Duration> {
        self.jobs.get(&job)?.time_left(now, settings, home)
    }

    /// Erases any copy of a job that a site recalls. Returns false if the copy knows a later home.
    pub(crate) fn on_recall(
        &mut self,
        cx: &mut Context,
        home: &mut Home,
        from: SiteId,
        job: JobId,
    ) -> bool {
        let Some(copy) = self.jobs.get(&job) else { return true };
        let is_home = copy.endorsements.home().is_none_or(|claim| claim.home.site == from);
        if !is_home {
            self.redirect(cx, from, job);
        } else if copy.state.stage != CopyStage::Erasing {
            self.update(cx, home, job, JobCopy::erase_everywhere);
        }
        is_home
    }
}
