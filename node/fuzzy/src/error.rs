//! What is wrong with a rule base, and where.

/// An error in a rule base. Its text is one line, safe to print on a terminal.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("line {line}, column {column}: {message}")]
pub struct Error {
    /// The line, counted from 1.
    pub line: usize,
    /// The column, counted from 1 in characters.
    pub(crate) column: usize,
    pub(crate) message: String,
}
