//! Who holds a replicated job, and whether what was read of it is final.

use smartgrid_datastore::meet::{Liveness, Sites};
use smartgrid_datastore::{Mark, Store};
use smartgrid_proto::{Epoch, HomeTag, JobId, Member, Object, SiteId};

use super::copy::{CopyStage, JobCopy};
use super::{Replication, name_of};
use crate::Settings;
use crate::barrier::CommitBarrier;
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

/// Marks all that had been written to a job when it was read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ReadBarrier {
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

impl Replication {
    /// Whether a site may have one of a job's files, as it holds that job with this one.
    pub(crate) fn shares(&self, store: &Store, site: SiteId, job: JobId, file: Object) -> bool {
        let is_follower =
            |copy: &JobCopy| copy.replica.followers().any(|(member, _)| member.site == site);
        self.jobs.get(&job).is_some_and(is_follower) && retention::names_file(store, job, file)
    }

    /// The files that are on their way to this node's copies, each with the cache that it goes into.
    pub(crate) fn awaited_files(&self) -> impl Iterator<Item = (HomeTag, Object)> + '_ {
        self.jobs.iter().flat_map(|(job, copy)| copy.awaited_files().map(|file| (job.home, file)))
    }

    fn visible(&self, job: JobId) -> Option<&JobCopy> {
        self.jobs
            .get(&job)
            .filter(|copy| matches!(copy.state.stage, CopyStage::Active | CopyStage::Retired))
    }

    pub(crate) fn custody(
        &self,
        store: &Store,
        me: &Settings,
        barrier: &CommitBarrier,
        job: JobId,
    ) -> Option<Custody> {
        let copy = self.visible(job)?;
        let is_down =
            |site| store.row::<Sites>(&site).is_none_or(|it| it.liveness == Liveness::Down);
        let keeper = |&member: &Member| Keeper {
            site: member.site,
            name: if member.site == me.id() {
                me.name().to_string()
            } else {
                name_of(store, member.site)
            },
            is_home: copy.replica.leader() == Some(member),
            trouble: match copy.leader.membership.troubles.get(&member) {
                _ if copy.gone.contains(&member) => Some("has lost its copy".into()),
                _ if member.site != me.id() && is_down(member.site) => Some("is down".into()),
                trouble => trouble.cloned(),
            },
        };
        Some(Custody {
            origin: copy.origin().site,
            epoch: copy.replica.epoch(),
            members: copy.replica.roster().iter().map(keeper).collect(),
            is_held: copy.replica.settled() > 0,
            is_paused: barrier.is_paused(job),
            is_homeless: copy.follower.has_given_up(),
            is_abandoned: copy.follower.has_given_up()
                && !copy.gone.is_empty()
                && copy.peers().is_empty(),
        })
    }

    pub(crate) fn keepers_refusal(&self, job: JobId) -> Option<NoKeepers> {
        let mut refusals = self.refusals.iter();
        refusals.rfind(|(other, _)| *other == job).map(|(_, why)| why.clone())
    }

    pub(crate) fn read_barrier(&self, store: &Store, job: JobId) -> Option<ReadBarrier> {
        let Some(copy) = self.jobs.get(&job) else {
            return Some(ReadBarrier { job, awaits: None });
        };
        let awaits = store.mark_of(job).map(|mark| (copy.replica.epoch(), mark));
        let is_in_line = copy.follower.written == Some(copy.replica.settled());
        (awaits.is_some() || (is_in_line && self.visible(job).is_some()))
            .then_some(ReadBarrier { job, awaits })
    }

    pub(crate) fn finality(
        &self,
        barrier: &CommitBarrier,
        ReadBarrier { job, awaits }: ReadBarrier,
    ) -> Finality {
        let Some((epoch, mark)) = awaits else { return Finality::Final };
        let copy = self.jobs.get(&job);
        if !copy.is_some_and(|copy| copy.leader.is_open && copy.replica.epoch() == epoch) {
            Finality::Unknown
        } else if barrier.is_final(job, Some(mark)) {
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
        self.jobs.values().filter(|copy| copy.leader.is_open).map(|copy| copy.job)
    }

    /// Whether this node is a job's home, if it has a copy to show.
    pub(crate) fn is_home_of(&self, job: JobId) -> Option<bool> {
        Some(self.visible(job)?.leader.is_open)
    }
}
