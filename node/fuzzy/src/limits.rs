//! The most that a rule base may hold. They bound the time that reading and evaluating it takes.

/// Bytes in a file.
pub const FILE_BYTES: usize = 256 << 10;
/// Bytes in a name or a number.
pub const WORD_BYTES: usize = 100;
/// Function blocks in a file.
pub const FUNCTION_BLOCKS: usize = 16;
/// Inputs of one function block, and likewise its outputs.
pub const VARIABLES: usize = 64;
/// Terms of one variable.
pub const TERMS: usize = 64;
/// Points of one term.
pub const POINTS: usize = 128;
/// Rules of one function block.
pub const RULES: usize = 4096;
/// Brackets and `NOT`s around one part of a condition.
pub(crate) const DEPTH: usize = 32;
/// The size of a finite number, so that no sum of products overflows. An input counts as no larger.
pub(crate) const MAGNITUDE: f64 = 1e100;
