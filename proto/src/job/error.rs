//! Why a job cannot be accepted.

use std::fmt;

use super::Result;
use crate::{ContainerPath, RelPath, StepName};

/// A validation error, and the step that has it.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub struct InvalidJob {
    /// `None` if the error is the whole job's, or the job has only one step.
    pub step: Option<StepName>,
    /// What is wrong.
    pub cause: ValidationError,
}

impl fmt::Display for InvalidJob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.step {
            Some(step) => write!(f, "step `{step}`: {}", self.cause),
            None => self.cause.fmt(f),
        }
    }
}

impl From<ValidationError> for InvalidJob {
    fn from(cause: ValidationError) -> Self {
        Self { step: None, cause }
    }
}

/// What is wrong with a job, a step or a task.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant means")]
pub enum ValidationError {
    #[error("the job names no program to run")]
    NoExecutable,
    #[error("the command or its environment holds a NUL character")]
    Nul,
    #[error("{0:?} cannot be the name of an environment variable")]
    VariableName(String),
    #[error("{0} is set by the site, and a job cannot change it")]
    ReservedVariable(String),
    #[error("a task needs at least one core")]
    NoCores,
    #[error("a time limit of zero would stop the task as it starts; leave it out for no limit")]
    NoTime,
    #[error("a job that runs at most once cannot be retried")]
    RetriedOnce,
    #[error("a job that runs at most once cannot speculate")]
    CopiedOnce,
    #[error("texts are to be replaced in {0}, which is not among the input files")]
    NothingToReplace(RelPath),
    #[error("the input {0} is given twice, or as both a file and a directory")]
    InputClash(String),
    #[error("standard input is {0}, which is not among the input files")]
    StdinNotStaged(RelPath),
    #[error("{0:?} is not a path inside the task's directory")]
    BadPath(String),
    #[error("nothing can be mounted at {:?} in a container; choose another path", .0.as_str())]
    Unmountable(ContainerPath),
    #[error("the job has {found} {what}; the limit is {limit}")]
    PastLimit { what: &'static str, found: u64, limit: u64 },
    #[error("`{0}` must be at least 1")]
    Zero(&'static str),
    #[error("it uses `{0}`, which takes a newer smartgrid")]
    UnknownExtension(String),

    #[error("the sweep is empty")]
    NoTasks,
    #[error("{0:?} cannot name a value: use letters, digits and `_`, and begin with no digit")]
    ValueName(String),
    #[error("`{0}` is taken: SmartGRID sets a value of that name itself")]
    ReservedValue(String),
    #[error("two values are named `{0}`")]
    ValueTwice(String),
    #[error("a table's cells do not fill its rows")]
    Ragged,
    #[error("the lists to zip differ in length: `{0}` has {1} values and `{2}` has {3}")]
    Uneven(String, u64, String, u64),
    #[error("{0:?} is not a file pattern: {1}")]
    BadPattern(String, &'static str),
    #[error("unknown placeholder {{{{{name}}}}}")]
    UnknownPlaceholder { name: String, known: Vec<String> },
    #[error(
        "a shell would read the values of {{{{{0}}}}} as code; write \"${0}\" there instead, which \
         the shell takes from its environment"
    )]
    ShellCode(String),
    #[error(
        "${0} does not hold the value `{0}`, because that variable controls how programs are found \
         or loaded; pass the value under another name, with env.NAME = \"{{{{{0}}}}}\""
    )]
    ValueNotExported(String),

    #[error("two steps are named `{0}`")]
    StepTwice(StepName),
    #[error("unknown step `{0}`")]
    UnknownStep(StepName),
    #[error("the steps form a cycle: {}", .0.join(" -> "))]
    Cycle(Vec<String>),
    #[error("`{name}` {why}")]
    Misplaced { name: StepName, why: &'static str },
    #[error("{0}")]
    Shape(&'static str),
    #[error(
        "it would receive {found} files from `{from}`, and the limit is {limit}; have each task \
         do more of the work, or reduce in stages with a `farm`"
    )]
    TooMuchToGather { from: StepName, found: u64, limit: usize },
}

pub(super) fn within(what: &'static str, found: usize, limit: usize) -> Result<()> {
    let (found, limit) = (found as u64, limit as u64);
    if found > limit { Err(ValidationError::PastLimit { what, found, limit }) } else { Ok(()) }
}

impl ValidationError {
    /// Whether it may be gone once the job's input files have been found.
    pub fn awaits_inputs(&self) -> bool {
        matches!(self, Self::StdinNotStaged(_) | Self::NothingToReplace(_))
    }
}
