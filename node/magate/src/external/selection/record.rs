//! What has been learned about one site.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use smartgrid_proto::{Time, Weights};

/// The speed of a task that takes as long as its like, which is a quarter of its lifetime.
pub(crate) const PAR: f64 = 0.75;
/// The least share that the latest attempt has in an average.
const RECENCY: f64 = 0.2;

/// The suspicion at which a site counts as failing. One that is as good as the others gets there
/// by bad luck less than once in e⁷, about a thousand, attempts.
const ALARM: f64 = 7.0;
/// Suspicion rises no further, so that five successes always clear a site.
const MOST_SUSPICION: f64 = 10.0;

/// A failing site is left alone for as long as it has been failing, within these bounds.
const PAUSES: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(600)];

/// What one attempt says about its site.
#[derive(Debug, Clone, Copy)]
pub(super) enum Observation {
    /// It succeeded, with this share of its lifetime left.
    Success { speed: f64 },
    /// It failed or outlasted its lifetime, as this share of its like do at other sites.
    Failure { elsewhere: f64 },
}

/// Moving averages of how a site's attempts went, so that it can recover.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// How many attempts have counted.
    pub attempts: u64,
    /// The share of them that succeeded.
    pub success: f64,
    /// The share of its lifetime that an attempt had left; none, for one that failed.
    pub speed: f64,
    /// A cumulative sum test (Page, 1954) of "it fails as often as other sites" against "it
    /// also fails half of the tasks that they do not". Unlike a threshold on the success rate,
    /// that spares the sites of a job whose tasks often fail anywhere.
    suspicion: f64,
    /// Its successes since its last failure.
    streak: u32,
    /// Since when it has counted as failing, and when its latest failure was.
    #[serde(skip)]
    failing: Option<(Time, Time)>,
}

impl Default for Record {
    /// An untried site is taken to be perfect, so that it is tried.
    fn default() -> Self {
        Self { attempts: 0, success: 1.0, speed: 1.0, suspicion: 0.0, streak: 0, failing: None }
    }
}

impl Record {
    /// From 0 to 1.
    pub(crate) fn fitness(&self, weights: Weights) -> f64 {
        weights.blend(self.success, self.speed)
    }

    /// Whether it fails more often than chance explains.
    pub fn is_failing(&self) -> bool {
        self.suspicion >= ALARM
    }

    /// Its fitness by its successes alone.
    pub(super) fn promise(&self, weights: Weights) -> f64 {
        weights.blend(1.0, if self.success > 0.0 { self.speed / self.success } else { PAR })
    }

    pub(super) fn no_more_suspect_than(self, other: &Self) -> Self {
        Self { suspicion: self.suspicion.min(other.suspicion), ..self }
    }

    pub(super) fn is_tried(&self) -> bool {
        self.attempts > 0
    }

    pub(super) fn has_just_failed(&self) -> bool {
        self.is_tried() && self.streak == 0
    }

    /// When the pause after its latest failure ends.
    pub(super) fn rests_until(&self) -> Option<Time> {
        self.failing.map(|(first, last)| last + (last - first).clamp(PAUSES[0], PAUSES[1]))
    }

    /// How many attempts it may hold at once while it counts as failing.
    pub(super) fn allowance(&self, now: Time) -> u64 {
        match self.rests_until() {
            Some(until) if now < until => 0,
            _ => 2_u64.saturating_pow(self.streak),
        }
    }

    pub(super) fn learn(&mut self, now: Time, observation: Observation) {
        let (success, speed, evidence) = match observation {
            Observation::Success { speed } => {
                (self.streak, self.failing) = (self.streak.saturating_add(1), None);
                (1.0, speed.clamp(0.0, 1.0), 0.5_f64.ln())
            }
            Observation::Failure { elsewhere } => {
                let first = self.failing.filter(|_| self.is_failing()).map_or(now, |it| it.0);
                (self.streak, self.failing) = (0, Some((first, now)));
                (0.0, 0.0, (f64::midpoint(elsewhere, 1.0) / elsewhere).ln())
            }
        };
        self.attempts += 1;
        let share = RECENCY.max(1.0 / self.attempts as f64);
        self.success += share * (success - self.success);
        self.speed += share * (speed - self.speed);
        self.suspicion = (self.suspicion + evidence).clamp(0.0, MOST_SUSPICION);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SUCCESS: Observation = Observation::Success { speed: PAR };

    fn after(observations: impl IntoIterator<Item = Observation>) -> Record {
        let mut record = Record::default();
        observations.into_iter().for_each(|observation| record.learn(Time::START, observation));
        record
    }

    #[test]
    fn fitness_is_the_weighted_mean_of_success_and_speed() {
        let fitness = |record: Record, weights: &str| {
            (record.fitness(weights.parse().unwrap()) * 1000.0).round() / 1000.0
        };
        assert_eq!(fitness(after([]), "60:40"), 1.0);
        assert_eq!(fitness(after([SUCCESS]), "60:40"), 0.9);
        assert_eq!(fitness(after([Observation::Success { speed: 0.25 }]), "0:1"), 0.25);
        assert_eq!(
            fitness(after([SUCCESS, Observation::Failure { elsewhere: 0.5 }]), "60:40"),
            0.45
        );
    }

    #[test]
    fn five_successes_clear_a_site_however_long_it_has_failed() {
        let failures = || std::iter::repeat_n(Observation::Failure { elsewhere: 0.02 }, 500);
        assert!(after(failures().chain([SUCCESS; 4])).is_failing());
        assert!(!after(failures().chain([SUCCESS; 5])).is_failing());
    }

    #[test]
    fn a_site_that_fails_as_often_as_the_others_rarely_counts_as_failing() {
        let mut random = fastrand::Rng::with_seed(1);
        for elsewhere in [0.02, 0.1, 0.5, 0.9] {
            let (mut record, mut alarms) = (Record::default(), 0);
            for _ in 0..100_000 {
                let (fails, was_failing) = (random.f64() < elsewhere, record.is_failing());
                record.learn(
                    Time::START,
                    if fails { Observation::Failure { elsewhere } } else { SUCCESS },
                );
                alarms += u32::from(record.is_failing() && !was_failing);
            }
            assert!(alarms < 100, "{alarms} false alarms at {elsewhere}");
        }
    }
}
