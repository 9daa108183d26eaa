//! What a MaGate can be asked about replicated jobs.

use smartgrid_datastore::{Store, StoreError};
use smartgrid_proto::{JobId, Time};

use crate::MaGate;
use crate::home::kernel::{NoKeepers, Refused, Status};
use crate::replication::{Custody, Finality, ReadBarrier, Residence};

impl MaGate {
    /// Who answers for a job.
    pub fn residence(&self, store: &Store, job: JobId) -> Residence {
        let me = self.settings.id();
        let is_here = self.router.replication.is_home_of(job).unwrap_or(job.home == me.tag());
        match self.router.replication.home_of(store, me, job).filter(|&home| home != me) {
            _ if is_here => Residence::Here,
            Some(home) => Residence::At(home),
            None => Residence::Unknown,
        }
    }

    /// Has a job's home sought for a while, among the sites that may keep the job too.
    pub fn look_up(&mut self, store: &mut Store, now: Time, job: JobId) {
        let (cx, router) = &mut self.enter(store, now);
        router.replication.find_home(cx, &mut router.monitor, job);
    }

    /// The first `limit` of the replicated jobs that this node has a copy of, or of those after one.
    pub fn kept_jobs(
        &self,
        store: &Store,
        after: Option<JobId>,
        limit: usize,
    ) -> Result<Vec<Status>, StoreError> {
        let jobs = self.router.replication.visible_jobs().filter(|&job| Some(job) > after);
        jobs.filter_map(|job| self.jobs().status(store, job).transpose()).take(limit).collect()
    }

    /// The jobs that this node decides: those that are open, and those that are replicated.
    pub fn jobs_at_home(&self) -> Vec<JobId> {
        let open = self.jobs().open_jobs().map(|job| job.status.id);
        let open = open.chain(self.jobs().parked.keys().copied());
        let kept = self.router.replication.led_jobs();
        let mut jobs = Vec::from_iter(open.chain(kept));
        jobs.sort_unstable();
        jobs.dedup();
        jobs
    }

    /// Has a job of this home pass to a keeper, as soon as one holds all of it. One that is not
    /// replicated becomes so. The attempt lasts for a minute from the latest call.
    pub fn hand_over(&mut self, store: &mut Store, now: Time, job: JobId) -> Result<(), Refused> {
        let (cx, router) = &mut self.enter(store, now);
        router.home.kernel.unpark(cx, job);
        router.replication.hand_over(cx, &mut router.home, job)
    }

    /// Who holds a job, if it is replicated and this node has a copy.
    pub fn custody(&self, store: &Store, job: JobId) -> Option<Custody> {
        self.router.replication.custody(store, &self.settings, &self.runtime.barrier, job)
    }

    /// Why a job has lately found no keepers.
    pub fn keepers_refusal(&self, job: JobId) -> Option<NoKeepers> {
        self.router.replication.keepers_refusal(job)
    }

    /// Take this with anything that is read of a job but its status, and pass that on only once it
    /// is [final](Self::finality). There is none while the job's rows here lag behind its log, or
    /// differ from it.
    pub fn read_barrier(&self, store: &Store, job: JobId) -> Option<ReadBarrier> {
        self.router.replication.read_barrier(store, job)
    }

    /// Whether two nodes hold all that a read barrier marks. An [`Effect::Changed`](crate::Effect)
    /// follows when they do.
    pub fn finality(&self, read: ReadBarrier) -> Finality {
        self.router.replication.finality(&self.runtime.barrier, read)
    }
}
