//! What a MaGate can be asked about replicated jobs.

use smartgrid_datastore::meet::{Liveness, Sites};
use smartgrid_datastore::{Mark, Store, StoreError};
use smartgrid_proto::{Blob, Epoch, JobId, Seat, SiteId, Time};

use super::kept::{Kept, Stage};
use super::{Keeping, NoKeepers, name_of};
use crate::kernel::Kernel;
use crate::{MaGate, Refused, Status};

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
        self.jobs.get(&job).is_some_and(is_follower) && Kernel::names_file(store, job, file)
    }

    fn visible(&self, job: JobId) -> Option<&Kept> {
        self.jobs
            .get(&job)
            .filter(|kept| matches!(kept.books.stage, Stage::Seated | Stage::Retired))
    }
}

impl MaGate {
    /// Who answers for a job.
    pub fn residence(&self, store: &Store, job: JobId) -> Residence {
        let me = self.shared.settings.id();
        let is_here = match self.parts.keeping.visible(job) {
            Some(kept) => kept.home.is_open,
            None => job.home == me.tag(),
        };
        match self.parts.home_of(store, me, job).filter(|&home| home != me) {
            _ if is_here => Residence::Here,
            Some(home) => Residence::At(home),
            None => Residence::Unknown,
        }
    }

    /// Has a job's home sought for a while, among the sites that may keep the job too.
    pub fn look_up(&mut self, store: &mut Store, now: Time, job: JobId) {
        self.parts.seek(&mut self.shared.context(store, now), job);
    }

    /// Who holds a job, if it is replicated and this node has a copy.
    pub fn custody(&self, store: &Store, job: JobId) -> Option<Custody> {
        let (kept, me) = (self.parts.keeping.visible(job)?, &self.shared.settings);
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
            trouble: match kept.home.staff.troubles.get(&seat) {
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
            is_paused: self.shared.gates.is_paused(job),
            is_homeless: kept.follower.has_given_up(),
            is_abandoned: kept.follower.has_given_up()
                && !kept.gone.is_empty()
                && kept.fellows().is_empty(),
        })
    }

    /// Why a job has lately found no keepers.
    pub fn keepers_refusal(&self, job: JobId) -> Option<NoKeepers> {
        let mut refusals = self.parts.keeping.refusals.iter();
        refusals.rfind(|(other, _)| *other == job).map(|(_, why)| why.clone())
    }

    /// The first `limit` of the replicated jobs that this node has a copy of, or of those after one.
    pub fn kept_jobs(
        &self,
        store: &Store,
        after: Option<JobId>,
        limit: usize,
    ) -> Result<Vec<Status>, StoreError> {
        let keeping = &self.parts.keeping;
        let jobs =
            keeping.jobs.keys().filter(|&&job| Some(job) > after && keeping.visible(job).is_some());
        jobs.filter_map(|&job| self.status(store, job).transpose()).take(limit).collect()
    }

    /// The jobs that this node decides: those that are open, and those that are replicated.
    pub fn jobs_at_home(&self) -> Vec<JobId> {
        let open = self.parts.kernel.open_jobs().map(|job| job.status.id);
        let kept = self.parts.keeping.jobs.values().filter(|kept| kept.home.is_open);
        let mut jobs = Vec::from_iter(open.chain(kept.map(|kept| kept.job)));
        jobs.sort_unstable();
        jobs.dedup();
        jobs
    }

    /// Has a job of this home pass to a keeper, as soon as one holds all of it. One that is not
    /// replicated becomes so. The attempt lasts for a minute from the latest call.
    pub fn hand_over(&mut self, store: &mut Store, now: Time, job: JobId) -> Result<(), Refused> {
        let cx = &mut self.shared.context(store, now);
        self.parts.keep(cx, |keeping, desk| keeping.hand_over(desk, job))
    }

    /// Take this with anything that is read of a job but its status, and pass that on only once it
    /// is [final](Self::finality). There is none while the job's rows here are behind or astray.
    pub fn pledge(&self, store: &Store, job: JobId) -> Option<Pledge> {
        let Some(kept) = self.parts.keeping.jobs.get(&job) else {
            return Some(Pledge { job, awaits: None });
        };
        let awaits = store.mark_of(job).map(|mark| (kept.replica.epoch(), mark));
        let is_in_line = kept.follower.written == Some(kept.replica.settled());
        (awaits.is_some() || (is_in_line && self.parts.keeping.visible(job).is_some()))
            .then_some(Pledge { job, awaits })
    }

    /// Whether two nodes hold all that a pledge stands for. An [`Effect::Changed`](crate::Effect)
    /// follows when they do.
    pub fn finality(&self, Pledge { job, awaits }: Pledge) -> Finality {
        let Some((epoch, mark)) = awaits else { return Finality::Final };
        let kept = self.parts.keeping.jobs.get(&job);
        if !kept.is_some_and(|kept| kept.home.is_open && kept.replica.epoch() == epoch) {
            Finality::Unknown
        } else if self.shared.gates.is_final(job, Some(mark)) {
            Finality::Final
        } else {
            Finality::Pending
        }
    }
}
