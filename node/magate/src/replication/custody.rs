//! Who holds a replicated job, and whether what was read of it is final.

use smartgrid_datastore::meet::{Liveness, Sites};
use smartgrid_datastore::{Mark, Store};
use smartgrid_proto::{Blob, Epoch, JobId, Seat, SiteId};

use super::kept::{Kept, Stage};
use super::{Keeping, name_of};
use crate::Settings;
use crate::barrier::Gates;
use crate::home::kernel::{NoKeepers, retention};

/// Who holds a replicated job, as far as this node knows.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Custody {
    /// The node that accepted it.
    pub origin: SiteId,
    /// Rises with each change of home.
    pub epoch: Epoch,
    /// Its home and its keepers. There are none until two keepers have been found.
    pub members: Vec<Keeper>,
    /// Whether two nodes are known to hold it.
    pub is_held: bool,
    /// Whether it is at home here, and waits for its keepers.
    pub is_paused: bool,
    /// Whether this node has sought a home for it for some time, in vain.
    pub is_homeless: bool,
    /// Whether all other members have dropped it, as when it was pruned while this node was away.
    pub is_abandoned: bool,
}

/// One of the nodes that hold a job.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Keeper {
    /// The node.
    pub site: SiteId,
    /// Its name, or else the start of its id.
    pub name: String,
    /// Whether it is the job's home.
    pub is_home: bool,
    /// What is wrong with it.
    pub trouble: Option<String>,
}

/// Who answers for a job.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Residence {
    /// This node, if there is such a job at all.
    Here,
    /// This other site, by the latest news.
    At(SiteId),
    /// Nobody is known to.
    Unknown,
}

/// Stands for all that had been written to a job when it was read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Pledge {
    job: JobId,
    /// `None` if it was final already.
    awaits: Option<(Epoch, Mark)>,
}

/// Whether what was read of a job can be told to anyone.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Finality {
    /// It can, and will stay true.
    Final,
    /// Not yet.
    Pending,
    /// This node will not find out, as it is no longer the job's home.
    Unknown,
}

impl Keeping {
    /// Whether a site may have one of a job's files, as it holds that job with this one.
    pub(crate) fn shares(&self, store: &Store, site: SiteId, job: JobId, file: Blob) -> bool {
        let is_follower = |kept: &Kept| kept.replica.followers().any(|(seat, _)| seat.site == site);
        self.jobs.get(&job).is_some_and(is_follower) && retention::names_file(store, job, file)
    }

    fn visible(&self, job: JobId) -> Option<&Kept> {
        self.jobs
            .get(&job)
            .filter(|kept| matches!(kept.books.stage, Stage::Seated | Stage::Retired))
    }

    pub(crate) fn custody(
        &self,
        store: &Store,
        me: &Settings,
        gates: &Gates,
        job: JobId,
    ) -> Option<Custody> {
        let kept = self.visible(job)?;
        let is_down =
            |site| store.row::<Sites>(&site).is_none_or(|it| it.liveness == Liveness::Down);
        let keeper = |&seat: &Seat| Keeper {
            site: seat.site,
            name: if seat.site == me.id() {
                me.name().to_string()
            } else {
                name_of(store, seat.site)
            },
            is_home: kept.replica.leader() == Some(seat),
            trouble: match kept.leader.staff.troubles.get(&seat) {
                _ if kept.gone.contains(&seat) => Some("has lost its copy".into()),
                _ if seat.site != me.id() && is_down(seat.site) => Some("is down".into()),
                trouble => trouble.cloned(),
            },
        };
        Some(Custody {
            origin: kept.origin().site,
            epoch: kept.replica.epoch(),
            members: kept.replica.roster().iter().map(keeper).collect(),
            is_held: kept.replica.settled() > 0,
            is_paused: gates.is_paused(job),
            is_homeless: kept.follower.has_given_up(),
            is_abandoned: kept.follower.has_given_up()
                && !kept.gone.is_empty()
                && kept.fellows().is_empty(),
        })
    }

    pub(crate) fn keepers_refusal(&self, job: JobId) -> Option<NoKeepers> {
        let mut refusals = self.refusals.iter();
        refusals.rfind(|(other, _)| *other == job).map(|(_, why)| why.clone())
    }

    pub(crate) fn pledge(&self, store: &Store, job: JobId) -> Option<Pledge> {
        let Some(kept) = self.jobs.get(&job) else {
            return Some(Pledge { job, awaits: None });
        };
        let awaits = store.mark_of(job).map(|mark| (kept.replica.epoch(), mark));
        let is_in_line = kept.follower.written == Some(kept.replica.settled());
        (awaits.is_some() || (is_in_line && self.visible(job).is_some()))
            .then_some(Pledge { job, awaits })
    }

    pub(crate) fn finality(&self, gates: &Gates, Pledge { job, awaits }: Pledge) -> Finality {
        let Some((epoch, mark)) = awaits else { return Finality::Final };
        let kept = self.jobs.get(&job);
        if !kept.is_some_and(|kept| kept.leader.is_open && kept.replica.epoch() == epoch) {
            Finality::Unknown
        } else if gates.is_final(job, Some(mark)) {
            Finality::Final
        } else {
            Finality::Pending
        }
    }

    /// The jobs of which it has a copy to show.
    pub(crate) fn visible_jobs(&self) -> impl Iterator<Item = JobId> + '_ {
        self.jobs.keys().copied().filter(|&job| self.visible(job).is_some())
    }

    /// The replicated jobs that are at home here.
    pub(crate) fn led_jobs(&self) -> impl Iterator<Item = JobId> + '_ {
        self.jobs.values().filter(|kept| kept.leader.is_open).map(|kept| kept.job)
    }

    /// Whether this node is a job's home, if it has a copy to show.
    pub(crate) fn is_home_of(&self, job: JobId) -> Option<bool> {
        Some(self.visible(job)?.leader.is_open)
    }
}
