//! A batch job as its system sees it.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::error::excerpt;
use crate::script::NO_DIRECTORY;

/// The system's own name for a job, such as `12`, Slurm's `12;cluster` or PBS's `12.server`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct BatchId(pub String);

impl BatchId {
    /// The digits that it begins with, which every command of a system writes alike.
    pub(crate) fn number(&self) -> Option<u64> {
        self.0.split(['.', ';']).next().and_then(digits)
    }
}

impl fmt::Display for BatchId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The number, if `text` is nothing but its digits.
pub(crate) fn digits(text: &str) -> Option<u64> {
    text.parse().ok().filter(|_| !text.starts_with('+'))
}

/// The answer to a query for jobs.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Listing {
    /// The jobs that could be read.
    pub jobs: Vec<Listed>,
    /// The text of each entry that could not.
    pub unreadable: Vec<String>,
}

impl Listing {
    /// Sorts entries, each of which is a job or else its text.
    pub(crate) fn of(entries: impl IntoIterator<Item = Result<Listed, String>>) -> Self {
        let mut listing = Self::default();
        for entry in entries {
            match entry {
                Ok(job) => listing.jobs.push(job),
                Err(text) => listing.unreadable.push(text),
            }
        }
        listing
    }

    pub(crate) fn with_prefix(mut self, prefix: &str) -> Self {
        self.jobs.retain(|job| job.tag.starts_with(prefix));
        self
    }

    /// How the job with this tag and id ended, if it is listed as ended.
    pub(crate) fn end_of(self, tag: &str, id: &BatchId) -> Option<End> {
        self.jobs.into_iter().find_map(|job| match job.state {
            State::Ended(end) if job.is(tag, id) => Some(end),
            _ => None,
        })
    }

    /// The ids of those of `jobs` that have yet to end.
    pub(crate) fn live_among(self, jobs: &[(String, BatchId)]) -> impl Iterator<Item = BatchId> {
        let live = self.jobs.into_iter().filter(|job| !matches!(job.state, State::Ended(_)));
        live.filter(|job| jobs.iter().any(|(tag, id)| job.is(tag, id))).map(|job| job.id)
    }

    /// An unreadable entry that has this part of a tag, or this id, cut to one printable line. The
    /// job that it names may well be alive.
    pub fn unreadable_about(&self, tag: &str, id: Option<&BatchId>) -> Option<String> {
        let number = id.and_then(BatchId::number);
        let has_id = |text: &str| {
            let words = text.split(|c: char| !c.is_alphanumeric());
            words.filter_map(digits).any(|it| Some(it) == number)
        };
        self.unreadable.iter().find(|it| it.contains(tag) || has_id(it)).map(|it| excerpt(it))
    }
}

/// One job in a list.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Listed {
    /// The tag that it was submitted with.
    pub tag: String,
    /// Its id.
    pub id: BatchId,
    /// Where it stands.
    pub state: State,
    /// Why it has not started, if it is queued and the system says.
    pub reason: Option<String>,
}

impl Listed {
    fn is(&self, tag: &str, id: &BatchId) -> bool {
        self.tag == tag && self.id.number() == id.number()
    }
}

/// Where a job stands.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum State {
    /// It waits for its turn.
    Queued,
    /// It holds machines, though it may be starting, suspended or being cleaned up. A state that
    /// the dialect does not know counts as this, so that the job is kept and can be cancelled.
    Running,
    /// It is held or in error for this reason, and will not start by itself. Cancel it.
    Stuck(String),
    /// It is over.
    Ended(End),
}

/// How a job ended.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum End {
    /// Its command exited with 0.
    Finished,
    /// Someone cancelled it.
    Cancelled,
    /// It reached its time limit.
    TimedOut,
    /// It reached its memory limit.
    OutOfMemory,
    /// It had to make way for another job.
    Preempted,
    /// One of its machines went down.
    MachineFailed,
    /// It could not be started, or its prologue or command failed, as the text says.
    Failed(String),
}

impl End {
    pub(crate) fn exited(code: i64) -> Self {
        match code {
            0 => Self::Finished,
            NO_DIRECTORY => Self::Failed(format!(
                "exit status {code}: its directory cannot be written to from the compute machine"
            )),
            _ => Self::Failed(format!("exit status {code}")),
        }
    }

    pub(crate) fn signalled(signal: i64) -> Self {
        Self::Failed(format!("killed by signal {signal}"))
    }
}
