//! What can be wrong with a description, a vocabulary or a rule base.

use crate::Vocabulary;

/// Why the description of an application, or of a site, makes no sense.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant means")]
pub enum FeatureError {
    #[error(
        "{0:?} cannot name a feature: use 1 to {most} printable bytes",
        most = Vocabulary::MAX_WORD_BYTES
    )]
    NoWord(String),
    #[error("unknown kind of feature `{kind}`; did you mean `{meant}`?")]
    MisspeltKind { kind: String, meant: String },
    #[error("unknown kind of behaviour `{kind}`; expected one of: {}", .known.join(", "))]
    UnknownBehaviour { kind: String, known: Vec<String> },
    #[error("unknown {kind} `{word}`; expected a number from 0 to 100{}", or_one_of(.known))]
    UnknownWord { kind: String, word: String, known: Vec<String> },
    #[error("an application has one {kind}, not both `{first}` and `{second}`")]
    TwoWords { kind: String, first: String, second: String },
    #[error("`{word}` requires the label {key}={needs}, and the job also requires {key}={other}")]
    LabelClash { word: String, key: String, needs: String, other: String },
    #[error("unknown label {key}={value}; expected one of: {}", .known.join(", "))]
    UnknownLabel { key: String, value: String, known: Vec<String> },
    #[error("the label {key}={value} must be a number{}", in_units(.units))]
    NoFigure { key: String, value: String, units: Vec<String> },
}

fn or_one_of(known: &[String]) -> String {
    if known.is_empty() { String::new() } else { format!(", or one of: {}", known.join(", ")) }
}

fn in_units(units: &[String]) -> String {
    if units.is_empty() { String::new() } else { format!(", bare or in {}", units.join(", ")) }
}

/// An error in a vocabulary file.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct VocabularyError {
    /// The line, counted from 1.
    pub line: usize,
    /// What is wrong there.
    pub(crate) cause: String,
}

/// Why a rule base cannot rank sites.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant means")]
pub enum RulesError {
    #[error(transparent)]
    Fcl(#[from] smartgrid_fuzzy::Error),
    #[error("it needs exactly one output named `adequacy`")]
    NoAdequacy,
    #[error(
        "nothing supplies the input `{0}`: begin its name with `application` for a behaviour, or \
         with `resource` for a site's figure"
    )]
    ForeignInput(String),
    #[error("the input `{input}` is about none of the behaviours: {}", .known.join(", "))]
    UnknownBehaviour { input: String, known: Vec<String> },
}
