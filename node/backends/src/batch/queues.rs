//! Which of a site's queues an allocation goes to, and how much time it asks for.
//!
//! A task that states no time may need a second or a week. It first gets a *trial*: the first queue
//! that has room for it, and leave for the batch system to cut its time down to a gap in its plan.
//! If it outlasts that, its like get the most time that any queue gives.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use smartgrid_dialects::{Cluster, Options};
use smartgrid_proto::{Shape, Span};

use super::BatchSettings;

/// The least time of a trial.
const LEAST_TRIAL: Span = Span::from_secs(3600);

/// One queue of a site's, with what its operator says of it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Queue {
    /// What its batch jobs say, but for their user.
    pub options: Options,
    /// The longest of its batch jobs, if the system allows longer ones.
    pub max_time: Option<Span>,
    /// The most cores of one, likewise.
    pub max_cores: Option<u32>,
    /// Whether it takes only tasks that need a GPU.
    pub gpus_only: bool,
}

/// What a survey has found.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Sizes {
    /// Each machine counts once, however many queues it is in.
    pub whole: Cluster,
    /// Within the limits that the operator has set.
    pub queues: Vec<Cluster>,
}

/// Where an allocation goes.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Choice {
    pub queue: usize,
    /// What each of its tasks may have.
    pub time: Option<Span>,
    /// What the batch system may cut that down to.
    pub least_time: Option<Span>,
    pub trial: Trial,
}

/// Why an allocation may be too short for a task that a later one is not.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Trial {
    pub may_be_cut: bool,
    pub has_longer_queue: bool,
}

impl Trial {
    pub(super) fn is_one(self) -> bool {
        self.may_be_cut || self.has_longer_queue
    }
}

impl Queue {
    pub(super) fn narrow(&self, mut cluster: Cluster) -> Cluster {
        let cores = self.max_cores.map(u64::from);
        cluster.max_time = cluster.max_time.into_iter().chain(self.max_time).min();
        cluster.limits.cores = cluster.limits.cores.into_iter().chain(cores).min();
        cluster
    }
}

fn or_endless(time: Option<Span>) -> Duration {
    time.map_or(Duration::MAX, Span::duration)
}

impl BatchSettings {
    /// The longest that a task can run in a queue.
    pub(super) fn task_time(&self, queue: &Cluster) -> Option<Span> {
        queue.max_time.map(|limit| Span::from(limit.duration() - self.window(queue).1))
    }

    pub(super) fn choose(&self, sizes: &Sizes, shape: &Shape, may_try: bool) -> Option<Choice> {
        let all = self.queues.iter().zip(&sizes.queues).enumerate();
        let fitting =
            all.filter(|(_, (it, size))| size.fits(shape) && (shape.gpus > 0 || !it.gpus_only));
        let offers = Vec::from_iter(fitting.map(|(queue, (_, size))| {
            (queue, shape.time.into_iter().chain(self.task_time(size)).min())
        }));
        let best = *offers.iter().min_by_key(|it| std::cmp::Reverse(or_endless(it.1)))?;
        if !shape.is_time_open || shape.runs_once || !may_try {
            let (queue, time) = best;
            let choice = Choice { queue, time, least_time: None, trial: Trial::default() };
            return (shape.is_time_open || time == shape.time).then_some(choice);
        }
        let (queue, time) = offers[0];
        let is_long = or_endless(time) > 2 * LEAST_TRIAL.duration();
        let least_time = (is_long && self.system.can_shorten()).then_some(LEAST_TRIAL);
        let trial = Trial { may_be_cut: least_time.is_some(), has_longer_queue: time != best.1 };
        Some(Choice { queue, time, least_time, trial })
    }
}

#[cfg(test)]
mod tests {
    use smartgrid_dialects::JobLimits;

    use super::*;

    const HOUR: u64 = 3600;

    /// The queue, the hours that are asked for, and whether that is a trial.
    fn chosen(
        cores: u32,
        gpus: u32,
        hours: Option<u64>,
        may_try: bool,
    ) -> Option<(usize, u64, bool)> {
        let size = |hours: u64, machine_gpus, cores| Cluster {
            machines: 1,
            machine_cores: 8,
            machine_gpus,
            max_time: Some(Span::from_secs(hours * HOUR + 60)),
            limits: JobLimits { cores, ..JobLimits::default() },
            ..Cluster::default()
        };
        let sizes = Sizes {
            queues: vec![size(1, 0, None), size(48, 2, None), size(24, 0, Some(4))],
            ..Sizes::default()
        };
        let queues = [false, true, false].map(|gpus_only| Queue { gpus_only, ..Queue::default() });
        let settings = BatchSettings { queues: queues.into(), ..BatchSettings::example() };
        let time = Some(Span::from_secs(hours.unwrap_or(48) * HOUR));
        let shape = Shape {
            machines: 1,
            cores,
            gpus,
            time,
            is_time_open: hours.is_none(),
            ..Shape::default()
        };
        let choice = settings.choose(&sizes, &shape, may_try)?;
        Some((
            choice.queue,
            choice.time.unwrap().duration().as_secs() / HOUR,
            choice.trial.is_one(),
        ))
    }

    #[test]
    fn a_task_goes_to_the_first_queue_that_it_fits() {
        assert_eq!(chosen(1, 0, Some(1), true), Some((0, 1, false)));
        assert_eq!(chosen(1, 0, Some(2), true), Some((2, 2, false)));
        assert_eq!(chosen(1, 1, Some(1), true), Some((1, 1, false)));
        assert_eq!([chosen(8, 0, Some(2), true), chosen(1, 0, Some(30), true)], [None, None]);
    }

    #[test]
    fn one_that_states_no_time_has_a_trial_only_if_more_can_follow() {
        assert_eq!(chosen(1, 0, None, true), Some((0, 1, true)));
        assert_eq!(chosen(1, 0, None, false), Some((2, 24, false)));
        assert_eq!(chosen(8, 0, None, true), Some((0, 1, false)));
        assert_eq!(chosen(1, 1, None, true), Some((1, 48, true)));
    }
}
