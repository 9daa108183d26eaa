//! What is wrong with a rule base, and where.

/// A fault in a rule base. Its text is one line, safe to print on a terminal.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("line {line}, column {column}: {problem}")]
pub struct Error {
    /// The line, counted from 1.
    pub line: usize,
    /// The column, counted from 1 in characters.
    pub(crate) column: usize,
    /// What is wrong there.
    pub(crate) problem: Problem,
}

/// What is wrong at one place of a rule base.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant means")]
pub enum Problem {
    #[error("expected {expected}, found {found}")]
    Syntax { expected: String, found: String },
    #[error("this comment is never closed")]
    OpenComment,
    #[error("unknown {what} `{name}`; {}", choices(.known))]
    Unknown { what: String, name: String, known: Vec<String> },
    #[error("{0} is given twice")]
    Twice(String),
    #[error("{shape} takes these numbers: {parameters}")]
    Parameters { shape: &'static str, parameters: &'static str },
    #[error("`{name}` {problem}")]
    Invalid { name: String, problem: &'static str },
    #[error("this is past the limit of {most} {of}")]
    Limit { most: usize, of: &'static str },
}

fn choices(known: &[String]) -> String {
    match known {
        [] => "none is defined above this line".into(),
        _ => format!("expected one of: {}", known.join(", ")),
    }
}
