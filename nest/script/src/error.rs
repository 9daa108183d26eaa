//! Why a script does not compile, or why a run of it failed.

use std::fmt::{self, Display};

use rhai::{EvalAltResult, ParseError, ParseErrorType, Position};

use crate::limits::{CALL_DEPTH, MESSAGE_BYTES, VALUE_BYTES};

/// What the functions that scripts call return.
pub(crate) type Fallible<T> = Result<T, Box<EvalAltResult>>;

/// A fault in a script.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ScriptError {
    /// Where it lies, counted from 1, if it lies anywhere.
    pub line: Option<usize>,
    /// What it is, in one short line.
    pub message: String,
}

impl ScriptError {
    pub(crate) fn new(message: impl Display) -> Self {
        Self::at(Position::NONE, message)
    }

    pub(crate) fn at(position: Position, message: impl Display) -> Self {
        Self { line: position.line(), message: one_short_line(&message.to_string()) }
    }
}

impl Display for ScriptError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.line.iter().try_for_each(|line| write!(f, "line {line}: "))?;
        f.write_str(&self.message)
    }
}

impl std::error::Error for ScriptError {}

impl From<ParseError> for ScriptError {
    fn from(ParseError(kind, position): ParseError) -> Self {
        match *kind {
            ParseErrorType::ExprTooDeep => {
                Self::at(position, "this nests too deeply; move a part of it into a function")
            }
            kind => Self::at(position, uncapitalised(&kind)),
        }
    }
}

impl From<Box<EvalAltResult>> for ScriptError {
    fn from(mut error: Box<EvalAltResult>) -> Self {
        while let EvalAltResult::ErrorInFunctionCall(_, _, inner, _) = *error {
            error = inner;
        }
        let position = error.take_position();
        let message = match *error {
            EvalAltResult::ErrorRuntime(value, _) | EvalAltResult::ErrorTerminated(value, _) => {
                value.to_string()
            }
            EvalAltResult::ErrorStackOverflow(_) => {
                format!("calls nest more than {CALL_DEPTH} deep")
            }
            EvalAltResult::ErrorDataTooLarge(..) => too_large(),
            EvalAltResult::ErrorPropertyNotFound(key, _) => {
                format!("the map has no `{key}`; `get(\"{key}\")` gives `()` instead of failing")
            }
            EvalAltResult::ErrorFunctionNotFound(call, _) => {
                let call = call.replace("&str | ImmutableString | String", "string");
                format!("there is no function for these arguments: {call}")
            }
            other => uncapitalised(&other),
        };
        Self::at(position, message)
    }
}

pub(crate) fn too_large() -> String {
    format!("a value takes more than {} KiB of memory", VALUE_BYTES >> 10)
}

/// Scripts choose these words, and they end up in logs and on terminals.
pub(crate) fn one_short_line(text: &str) -> String {
    let mut line = String::new();
    for character in text.chars() {
        if line.len() + character.len_utf8() > MESSAGE_BYTES {
            break;
        }
        line.push(if character.is_control() { ' ' } else { character });
    }
    line
}

fn uncapitalised(message: &impl Display) -> String {
    let mut text = message.to_string();
    text.get_mut(..1).into_iter().for_each(str::make_ascii_lowercase);
    text
}
