//! The figures by which an operator's monitoring follows a MaGate.

use crate::home::kernel::{Counters, OpenJob, Phase};
use smartgrid_proto::{Load, SiteId, Time};
use std::collections::BTreeMap;
use std::time::Duration;

use crate::{JobState, MaGate};

/// How a MaGate stands, and what it has done.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Metrics {
    /// Its jobs of which no task has started.
    pub jobs_waiting: u64,
    /// Its other jobs that have neither ended nor been cancelled.
    pub jobs_running: u64,
    /// Their tasks that wait for anything, other steps included.
    pub tasks_waiting: u64,
    /// Their tasks that run, at any site.
    pub tasks_running: u64,
    /// For each queue of equal tasks: how many wait for a site, and the age of its first job.
    pub queues: Vec<(u64, Duration)>,
    /// This site's cores.
    pub cores: u32,
    /// How busy it is.
    pub load: Load,
    /// The replicated jobs that it has a copy of.
    pub kept_jobs: usize,
    /// The bytes in those of other nodes.
    pub kept_bytes: u64,
    /// What has happened.
    pub counters: Counters,
}

/// The attempts that one site holds for one home.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Traffic {
    /// Those that wait there for their inputs or a slot.
    pub waiting: u64,
    /// Those that run.
    pub running: u64,
}

impl MaGate {
    /// Its figures as of now.
    pub fn metrics(&self, now: Time) -> Metrics {
        let (kernel, router) = (&self.router.home.kernel, &self.router);
        let backlogs = kernel.queues.keys().map(|key| kernel.queues.backlog(now, key));
        let mut metrics = Metrics {
            queues: backlogs.map(|it| (it.waiting, it.waited.duration())).collect(),
            cores: router.site.capacity().cores,
            load: router.site.load(now),
            counters: Counters {
                guests: router.site.drm.guests_started,
                ..kernel.counters.clone()
            },
            ..Metrics::default()
        };
        (metrics.kept_jobs, metrics.kept_bytes) = router.replication.size();
        metrics.jobs_waiting = kernel.jobs.parked.len() as u64;
        metrics.tasks_waiting = kernel.jobs.parked.values().map(|job| job.tasks).sum();
        for job in kernel.jobs.open_jobs().map(|job| &job.status) {
            metrics.jobs_waiting += u64::from(job.state() == JobState::Waiting);
            metrics.jobs_running += u64::from(job.state() == JobState::Running);
            metrics.tasks_waiting += job.tally.waiting();
            metrics.tasks_running += job.tally.running;
        }
        metrics
    }

    /// By home and site: this home's attempts wherever they are, and other homes' attempts here.
    pub fn traffic(&self) -> BTreeMap<(SiteId, SiteId), Traffic> {
        let me = self.settings.id();
        let sent = (self.router.home.kernel.jobs.open_jobs().flat_map(OpenJob::attempts))
            .filter(|(_, open)| open.phase != Phase::Abandoned)
            .map(|(_, open)| ((me, open.site), open.phase == Phase::Started));
        let guests = self.router.site.drm.guests().filter(|&(home, _)| home != me);
        let mut all = BTreeMap::<_, Traffic>::new();
        for (way, runs) in sent.chain(guests.map(|(home, runs)| ((home, me), runs))) {
            let traffic = all.entry(way).or_default();
            *if runs { &mut traffic.running } else { &mut traffic.waiting } += 1;
        }
        all
    }
}
