//! The names of sites, jobs, tasks and attempts.

use std::{fmt, ops::RangeInclusive, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::text::{
    BASE32, checked_string, debug_as_display, is_word, parse_base32, serde_as_text_or,
};
use crate::{ParseError, PublicKey};

/// A site's identity: its node's public key, from which its libp2p peer id follows.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct SiteId(pub PublicKey);

impl SiteId {
    /// The short form that opens this site's id and the ids of its jobs.
    pub fn tag(&self) -> HomeTag {
        HomeTag(std::array::from_fn(|i| self.0.0[i]))
    }

    /// Whether a word is this site's name, or at least eight characters of its id. A whole id
    /// never counts as a name, since a site could take another's for its own.
    pub fn answers_to(&self, name: &SiteName, word: &str) -> bool {
        (word == name.as_str() && word.parse::<PublicKey>().is_err())
            || (word.len() >= 8 && self.to_string().starts_with(word))
    }
}

impl fmt::Display for SiteId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Debug for SiteId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.tag().fmt(f)
    }
}

/// The first 40 bits of a [`SiteId`], written as its first eight characters.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct HomeTag(pub [u8; 5]);

impl fmt::Display for HomeTag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&BASE32.encode(&self.0))
    }
}

impl FromStr for HomeTag {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let error = || ParseError::new(text, "the first eight characters of a site's id");
        parse_base32(text).map(Self).ok_or_else(error)
    }
}

/// The name that people use for a site, fixed by its certificate.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct SiteName(String);

impl FromStr for SiteName {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let valid = text.len() <= 63 && is_word(text);
        let expected = "a site name (up to 63 letters, digits, `-`, `_` and `.`, \
                        beginning with a letter or digit)";
        valid.then(|| Self(text.to_owned())).ok_or_else(|| ParseError::new(text, expected))
    }
}

checked_string!(SiteName);

/// Stands for a site whose name is not known.
impl From<HomeTag> for SiteName {
    fn from(tag: HomeTag) -> Self {
        Self(tag.to_string())
    }
}

/// A job's id, such as `k3f9x2ab-17`: its home, and that home's count of accepted jobs.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct JobId {
    /// The node that accepted the job.
    pub home: HomeTag,
    /// Counts from 1 and is never reused.
    pub number: u64,
}

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.home, self.number)
    }
}

impl FromStr for JobId {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let parts = |(home, number): (&str, &str)| {
            Some(Self { home: home.parse().ok()?, number: number.parse().ok()? })
        };
        let error = || ParseError::new(text, "a job id such as k3f9x2ab-17");
        text.split_once('-').and_then(parts).ok_or_else(error)
    }
}

serde_as_text_or!(JobId, (HomeTag, u64), |id| (id.home, id.number), |(home, number)| {
    Ok(JobId { home, number })
});

/// Names a task within its job. In a job that is one array it is the task's array value; in any
/// other it counts from 0, in the order in which the job's tasks become known.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct TaskIndex(pub u64);

impl TaskIndex {
    /// The index after this one, which the job need not have.
    #[must_use]
    pub fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }
}

impl fmt::Display for TaskIndex {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// One run of a task, within a job.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Attempt {
    /// The task that is run.
    pub task: TaskIndex,
    /// Counts the task's grants from 1, those that were handed back unstarted included.
    pub number: u32,
}

/// One run of a task, within the whole community.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct AttemptId {
    /// The job.
    pub job: JobId,
    /// The run within it.
    pub attempt: Attempt,
}

impl AttemptId {
    /// The range in which every attempt of a job lies.
    pub fn all_of(job: JobId) -> RangeInclusive<Self> {
        let id = |task, number| Self { job, attempt: Attempt { task: TaskIndex(task), number } };
        id(0, 0)..=id(u64::MAX, u32::MAX)
    }
}

impl fmt::Display for AttemptId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.job, self.attempt.task, self.attempt.number)
    }
}

debug_as_display!(HomeTag, JobId, AttemptId);

/// Orders what one node says, across its restarts and without a clock.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Stamp {
    /// How often the node has started.
    pub boot: u32,
    /// Counts up within one boot.
    pub sequence: u64,
}

impl Stamp {
    /// Moves on, and returns a stamp higher than any that this one has returned before.
    pub fn advance(&mut self) -> Self {
        self.sequence += 1;
        *self
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Keypair;

    #[test]
    fn a_job_id_opens_like_the_id_of_its_home() {
        let site = SiteId(Keypair::from_seed([7; 32]).public());
        let job = JobId { home: site.tag(), number: 17 };
        assert_eq!(job.to_string(), format!("{}-17", &site.to_string()[..8]));
        assert_eq!(job.to_string().parse(), Ok(job));
    }

    #[test]
    fn malformed_job_ids_are_refused() {
        for text in ["", "17", "k3f9x2ab", "k3f9x2a-1", "k3f9x2ab-", "k3f9x2ab--1", "é3f9x2a-1"] {
            assert!(text.parse::<JobId>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_site_name_is_one_plain_word() {
        assert!("lab-2.uni_fr".parse::<SiteName>().is_ok());
        for text in ["", "-lab", "two words", "a/b", "a\n", &"x".repeat(64)] {
            assert!(text.parse::<SiteName>().is_err(), "{text}");
        }
    }
}
