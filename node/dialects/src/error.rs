//! What can go wrong. Every text is one line, safe to print on a terminal.

/// A query or a cancellation failed. It says nothing about any job, and may work later.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant means")]
pub enum QueryError {
    #[error("{program} failed: {said}")]
    Failed { program: &'static str, said: String },
    #[error("{program} printed something unexpected: {text}")]
    Garbled { program: &'static str, text: String },
    #[error("the batch system has no {0}")]
    Missing(String),
}

impl QueryError {
    pub(crate) fn garbled(program: &'static str, text: &str) -> Self {
        Self::Garbled { program, text: excerpt(text) }
    }
}

/// Why a submission gave no id.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum NotSubmitted {
    /// There is no job, and the same request would be refused again as things stand.
    #[error("the batch job was refused: {0}")]
    Refused(String),
    /// The job may have been accepted, or the controller is away: look for its tag before
    /// submitting it again.
    #[error("it is not known whether the batch job was accepted: {0}")]
    Unknown(String),
}

/// A setting that cannot be passed on to the batch system.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("the {setting} {value:?} {problem}")]
pub struct InvalidOptions {
    pub(crate) setting: &'static str,
    pub(crate) value: String,
    pub(crate) problem: &'static str,
}

/// A name that is not a batch system's.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a batch system; expected slurm, gridengine, pbs or htcondor")]
pub struct UnknownSystem(pub String);

/// The beginning of what a program printed, on one line.
pub(crate) fn excerpt(text: &str) -> String {
    const LENGTH: usize = 400;
    let words = text.split(|c: char| c.is_whitespace() || c.is_control());
    let words = words.filter(|word| !word.is_empty()).flat_map(|word| [" ", word]).skip(1);
    words.flat_map(str::chars).take(LENGTH).collect()
}
