//! What all the seeds came to. It does not depend on the order in which they end.

use std::fmt;

use serde::Serialize;

use super::counts::{Counts, Milestone, name};
use super::promise::Violation;
use super::trial::Verdict;
use crate::report::Failure;
use crate::world::{Fault, InjectedBug};

#[derive(Debug, Default, Serialize)]
pub(crate) struct Summary {
    first_seed: u64,
    seeds: u64,
    plant: Option<String>,
    /// How many seeds broke a promise.
    pub(super) broken: u64,
    /// One for each promise that was broken, by their lowest seeds.
    breaches: Vec<Example>,
    /// The longest from the healing until every job had ended, and the lowest seed that took it.
    slowest_recovery_s: u64,
    slowest_seed: u64,
    faults: Counts<Fault>,
    outcomes: Counts<Milestone>,
}

#[derive(Debug, Serialize)]
struct Example {
    promise: String,
    says: &'static str,
    /// How many seeds broke this promise first. The rest is of the lowest.
    seeds: u64,
    seed: u64,
    how: String,
    rerun: String,
}

impl Summary {
    pub(super) fn new(first_seed: u64, seeds: u64, plant: Option<InjectedBug>) -> Self {
        let plant = plant.as_ref().map(name);
        Self { first_seed, seeds, plant, slowest_seed: first_seed, ..Self::default() }
    }

    pub(super) fn add(&mut self, Verdict { seed, result, faults, milestones }: Verdict) {
        self.faults.merge(faults);
        self.outcomes.merge(milestones);
        match result.map(|recovery| recovery.as_secs()) {
            Ok(took) if (took, self.slowest_seed) > (self.slowest_recovery_s, seed) => {
                (self.slowest_recovery_s, self.slowest_seed) = (took, seed);
            }
            Ok(_) => {}
            Err(violation) => self.add_violation(seed, violation),
        }
    }

    fn add_violation(&mut self, seed: u64, Violation(promise, how): Violation) {
        self.broken += 1;
        let plant = self.plant.as_ref().map(|it| format!(" --plant {it}")).unwrap_or_default();
        let rerun = format!("smartgrid-sim faults --seeds 1 --seed {seed}{plant}");
        let new =
            Example { promise: name(&promise), says: promise.words(), seeds: 1, seed, how, rerun };
        match self.breaches.iter_mut().find(|old| old.promise == new.promise) {
            Some(old) if old.seed < seed => old.seeds += 1,
            Some(old) => *old = Example { seeds: old.seeds + 1, ..new },
            None => self.breaches.push(new),
        }
        self.breaches.sort_by_key(|example| example.seed);
    }

    pub(crate) fn verdict(&self) -> Result<(), Failure> {
        let Some(Example { seed, says, rerun, .. }) = self.breaches.first() else { return Ok(()) };
        Err(Failure::Broken(format!(
            "seed {seed} broke the promise that {says}\nto see how: {rerun} --story"
        )))
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { first_seed, seeds, broken, slowest_recovery_s, slowest_seed, .. } = self;
        writeln!(f, "Faults\n{}\nOutcomes\n{}", self.faults, self.outcomes)?;
        for Example { promise, says, seeds, seed, how, rerun } in &self.breaches {
            writeln!(f, "Broken in {seeds} of the seeds: {says} ({promise})")?;
            writeln!(f, "  seed {seed}: {how}\n  rerun: {rerun}\n")?;
        }
        let sound = seeds - broken;
        writeln!(f, "{sound} of {seeds} seeds from {first_seed} on kept every promise.")?;
        if broken < seeds {
            writeln!(
                f,
                "Their jobs ended at most {slowest_recovery_s} s after the healing (seed {slowest_seed})."
            )?;
        }
        Ok(())
    }
}
