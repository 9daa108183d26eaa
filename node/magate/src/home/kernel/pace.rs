//! How long a step's tasks take.

use std::collections::VecDeque;
use std::time::Duration;

use smartgrid_proto::Span;

use crate::external::selection::PAR;

/// How many of the latest successes count.
const WINDOW: usize = 15;
/// Below this, times say more about the network and the disk than about a site.
const SHORTEST_LIFETIME: Duration = Duration::from_secs(2);

#[derive(Debug, Default)]
pub(super) struct Pace(VecDeque<Span>);

impl Pace {
    pub(super) fn note(&mut self, took: Span) {
        self.0.truncate(WINDOW - 1);
        self.0.push_front(took);
    }

    /// Four times the median, once a task has succeeded.
    pub(super) fn usual_lifetime(&self) -> Option<Duration> {
        let mut times = Vec::from_iter(self.0.iter().map(|it| it.duration()));
        times.sort_unstable();
        Some(times.get(times.len() / 2)?.saturating_mul(4).max(SHORTEST_LIFETIME))
    }

    /// How long a task may take before it counts as overdue. One success does not tell.
    pub(super) fn lifetime(&self) -> Option<Duration> {
        self.usual_lifetime().filter(|_| self.0.len() > 1)
    }

    /// The share of its lifetime that a task has left. Without others to compare it with, a
    /// stated limit says how cautious its user is, and not how fast its site.
    pub(super) fn speed(&self, took: Span, limit: Option<Span>) -> f64 {
        let Some(usual) = self.usual_lifetime() else { return PAR };
        let lifetime = limit.map_or(usual, |limit| limit.duration().min(usual));
        1.0 - took.duration().div_duration_f64(lifetime)
    }
}
