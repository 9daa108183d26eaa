//! The load analyzer: how long work would wait at this site.

use std::time::Duration;

use smartgrid_proto::Span;

/// Learns how long this site's tasks run. It never sees a task's run time before its end.
#[derive(Debug, Default)]
pub(crate) struct LoadAnalyzer {
    /// A moving average, once a task has ended.
    run_time: Option<Duration>,
}

impl LoadAnalyzer {
    /// The share of the average that the latest task makes up.
    const WEIGHT: f64 = 0.2;
    /// The guess before any task has ended.
    const PRIOR: Duration = Duration::from_secs(10);

    pub(crate) fn observe(&mut self, ran: Duration) {
        let blend = |mean: Duration| mean.mul_f64(1.0 - Self::WEIGHT) + ran.mul_f64(Self::WEIGHT);
        self.run_time = Some(self.run_time.map_or(ran, blend));
    }

    /// How long it takes until `cores` of the site's busy cores have come free, given how long the
    /// running tasks have run on average. Tasks that outlast the mean raise the estimate.
    pub(crate) fn wait_for(&self, cores: u64, of: u32, running_for: Duration) -> Span {
        let run_time = self.run_time.unwrap_or(Self::PRIOR).max(running_for);
        run_time.mul_f64(cores as f64 / f64::from(of.max(1))).into()
    }
}
