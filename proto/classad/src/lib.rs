//! ClassAd expressions, as HTCondor and gLite write them: a parser, a printer and an evaluator.
//!
//! Expressions come from other sites and are evaluated on a node's event loop, so their size, their
//! depth and the work of evaluating them are bounded by [`limits`]. The crate touches no clock,
//! file or source of randomness, and so has no `time()` or `random()`.

#![deny(clippy::disallowed_methods, clippy::disallowed_types)]

mod evaluate;
mod expr;
mod functions;
mod operators;
mod parse;
mod pattern;
mod print;
mod token;
mod value;

pub use evaluate::{Evaluator, Target};
pub use expr::{Binary, Expr, Unary};
pub use functions::is_function;
pub use parse::{Problem, SyntaxError};
pub use pattern::is_pattern;
pub use token::skip_blanks;
pub use value::Value;

/// What bounds the cost of an expression.
pub mod limits {
    /// Bytes in its text.
    pub const BYTES: usize = 4 << 10;
    /// Names, literals and signs in it.
    pub(crate) const TOKENS: usize = 2048;
    /// Levels of brackets and operators; each operator of a chain is one.
    pub const DEPTH: usize = 100;
    /// Steps of an [`Evaluator`](crate::Evaluator). One makes a value, or 16 bytes of a text.
    pub(crate) const WORK: usize = 100_000;
    /// Bytes in a compiled regular expression.
    pub(crate) const PATTERN_BYTES: usize = 32 << 10;
}
