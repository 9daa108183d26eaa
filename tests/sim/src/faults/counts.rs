//! How often each thing happened, so that a run that tests nothing shows.

use std::collections::BTreeMap;
use std::fmt;

use clap::ValueEnum;
use serde::{Serialize, Serializer};

/// What the community did about the work and the faults.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub(super) enum Milestone {
    JobAcknowledged,
    JobLostUnacknowledged,
    SubmissionRepeated,
    JobRetried,
    JobHeld,
    JobUpdated,
    JobDeleted,
    JobReplicated,
    KeepersRefused,
    TakenOver,
    HandoverAsked,
    KeeperReplaced,
    JobSucceeded,
    JobFailed,
    JobCancelled,
    TaskSucceeded,
    TaskReused,
    TaskFailed,
    TaskCancelled,
    TaskLost,
    TaskSkipped,
    Launch,
    LaunchAbroad,
    LaunchAtMostOnce,
    LaunchFromLane,
    LaunchAfterJob,
    LaunchWithInputs,
    TaskRunAgain,
    OutputAttached,
    AttemptLeftLane,
    AttemptHandedBack,
    AttemptOutlivedDaemon,
    OlderAttemptWon,
    LateResultKept,
    StoppedForCancel,
    StoppedForRival,
    GuestEvicted,
    GuestPreempted,
    CheckpointMade,
    LaunchFromCheckpoint,
    SiteDrained,
    PolicyChanged,
}

/// It lists what never happened too.
#[derive(Debug)]
pub(super) struct Counts<T>(BTreeMap<T, u64>);

impl<T: ValueEnum + Ord> Default for Counts<T> {
    fn default() -> Self {
        Self(T::value_variants().iter().map(|thing| (thing.clone(), 0)).collect())
    }
}

impl<T: Ord> Counts<T> {
    pub(super) fn add(&mut self, thing: T, count: impl Into<u64>) {
        *self.0.entry(thing).or_default() += count.into();
    }

    pub(super) fn one(&mut self, thing: T) {
        self.add(thing, true);
    }

    pub(super) fn merge(&mut self, other: Self) {
        other.0.into_iter().for_each(|(thing, count)| self.add(thing, count));
    }
}

/// As on a command line.
pub(super) fn name(thing: &impl ValueEnum) -> String {
    thing.to_possible_value().expect("no variant is skipped").get_name().to_owned()
}

impl<T: ValueEnum> Serialize for Counts<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(it, count)| (name(it).replace('-', "_"), count)))
    }
}

impl<T: ValueEnum> fmt::Display for Counts<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut counts = self.0.iter();
        counts
            .try_for_each(|(it, count)| writeln!(f, "{count:>12}  {}", name(it).replace('-', " ")))
    }
}
