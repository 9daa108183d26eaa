//! What must never be broken.

use clap::ValueEnum;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub(super) enum Promise {
    JobKept,
    IdUnique,
    OneHome,
    HeldByTwo,
    ThreeCopies,
    ResultFinal,
    SuccessFinal,
    AtMostOnce,
    NoKillForSilence,
    NotOversubscribed,
    LaunchedOnce,
    ResultReal,
    StartsReady,
    CheckpointKept,
    CheckpointNewest,
    EvictionFree,
    HoldStands,
    DeletedEverywhere,
    JobsEnd,
    TalliesMatch,
    NoLeak,
    NoPanic,
}

/// A promise, and how it was broken.
#[derive(Debug)]
pub(super) struct Violation(pub(super) Promise, pub(super) String);

pub(super) type Checked = Result<(), Violation>;

impl Promise {
    pub(super) fn words(self) -> &'static str {
        match self {
            Self::JobKept => "an acknowledged job is never lost",
            Self::IdUnique => "an id names one submission, and a submission has one id",
            Self::OneHome => "never two homes decide a job in one epoch",
            Self::HeldByTwo => "two nodes hold the files of a replicated job's final result",
            Self::ThreeCopies => {
                "once all is healed, a replicated job has a home and two equal copies"
            }
            Self::ResultFinal => "a final result never changes",
            Self::SuccessFinal => "no task is granted again after its success",
            Self::AtMostOnce => "an at-most-once task never starts twice",
            Self::NoKillForSilence => "running work is never killed for silence alone",
            Self::NotOversubscribed => "no site is oversubscribed",
            Self::LaunchedOnce => "no attempt is launched twice",
            Self::ResultReal => "a result is of a run that happened, and its files are home",
            Self::StartsReady => "a task starts with its inputs, after the jobs that it waits for",
            Self::CheckpointKept => "a checkpoint's files are home, and at two nodes if replicated",
            Self::CheckpointNewest => "no task goes back to an older checkpoint",
            Self::EvictionFree => {
                "eviction fails no task, but one that runs at most once and is forced out"
            }
            Self::HoldStands => "a held job stays held, and none of its tasks is granted",
            Self::DeletedEverywhere => "once all is healed, no node has anything of a deleted job",
            Self::JobsEnd => "every job ends once all is healed",
            Self::TalliesMatch => "an ended job's tally matches its list of tasks",
            Self::NoLeak => "no slot or attempt stays held once every job has ended",
            Self::NoPanic => "nothing panics",
        }
    }

    pub(super) fn require(self, holds: bool, how: impl FnOnce() -> String) -> Checked {
        if holds { Ok(()) } else { Err(Violation(self, how())) }
    }
}
