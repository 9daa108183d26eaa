//! The figures by which an operator's monitoring follows a MaGate.

use std::time::Duration;

use smartgrid_proto::{Load, Time};

use crate::{JobState, MaGate};

/// Counts how many spans of time fell within each of some bounds.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Histogram {
    /// Each bound in seconds, rising, with how many spans were no longer.
    pub buckets: Vec<(f64, u64)>,
    /// How many there were in all.
    pub count: u64,
    /// Their total.
    pub sum: Duration,
}

impl Histogram {
    /// An empty one with these bounds, in seconds.
    pub fn new(bounds: &[f64]) -> Self {
        Self { buckets: bounds.iter().map(|&bound| (bound, 0)).collect(), ..Self::default() }
    }

    /// Counts one more.
    pub fn observe(&mut self, span: Duration) {
        let within = self.buckets.iter_mut().filter(|(bound, _)| span.as_secs_f64() <= *bound);
        within.for_each(|(_, count)| *count += 1);
        (self.count, self.sum) = (self.count + 1, self.sum.saturating_add(span));
    }
}

/// What has happened since the node started. All but `guests` are about its own jobs.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Counters {
    /// Tasks whose result was a success.
    pub succeeded: u64,
    /// Tasks that failed for good, or were lost.
    pub failed: u64,
    /// Attempts that ended badly, after which their tasks were issued again.
    pub setbacks: u64,
    /// Attempts whose sites fell silent, likewise.
    pub abandoned: u64,
    /// Attempts that were handed back unstarted.
    pub returned: u64,
    /// Attempts that started here.
    pub at_home: u64,
    /// Attempts that started at other sites.
    pub abroad: u64,
    /// Other homes' attempts that started here.
    pub guests: u64,
    /// The times that it was elected the home of a replicated job.
    pub takeovers: u64,
    /// From a job's acceptance, or the node's start if that was later, to its first task's start.
    pub waits: Histogram,
}

impl Counters {
    pub(crate) fn new() -> Self {
        let bounds = [0.01, 0.1, 1.0, 10.0, 60.0, 600.0, 3600.0, 21_600.0, 86_400.0];
        Self { waits: Histogram::new(&bounds), ..Self::default() }
    }
}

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

impl MaGate {
    /// Its figures as of now.
    pub fn metrics(&self, now: Time) -> Metrics {
        let (kernel, parts) = (&self.parts.kernel, &self.parts);
        let backlogs = kernel.queue_keys().map(|key| kernel.backlog(now, key));
        let mut metrics = Metrics {
            queues: backlogs.map(|it| (it.waiting, it.waited.duration())).collect(),
            cores: self.shared.settings.capacity.cores,
            load: parts.drm.load(now, parts.host.cores_wanted() + 1),
            counters: self.shared.counters.clone(),
            ..Metrics::default()
        };
        (metrics.kept_jobs, metrics.kept_bytes) = parts.keeping.size();
        for job in kernel.open_jobs().map(|job| &job.status) {
            metrics.jobs_waiting += u64::from(job.state() == JobState::Waiting);
            metrics.jobs_running += u64::from(job.state() == JobState::Running);
            metrics.tasks_waiting += job.tally.waiting();
            metrics.tasks_running += job.tally.running;
        }
        metrics
    }
}
