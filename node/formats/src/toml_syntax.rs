//! Any TOML file, with the parser's errors put into a user's words.

use serde::de::DeserializeOwned;
use toml::de::{DeTable, Error};

use crate::diagnostic::{Diagnostic, Fault};
use crate::{suggest, text};

/// Reads a TOML file in any common encoding. A key or enum value that `T` refuses as unknown
/// gets a suggestion.
pub fn read_toml<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Diagnostic> {
    let text = text::decode(bytes)?;
    toml::from_str(&text).map_err(|error| explain(&error, &text).locate(&text))
}

/// The file's tree, with the place of every key and value.
pub(crate) fn parse(text: &str) -> Result<DeTable<'_>, Fault> {
    DeTable::parse(text).map(toml::Spanned::into_inner).map_err(|error| explain(&error, text))
}

fn explain(error: &Error, text: &str) -> Fault {
    let (message, offset) = (error.message(), error.span().map_or(0, |span| span.start));
    // Serde hands over the known names only as prose: "unknown field `a`, expected `b` or `c`".
    for (opening, kind) in [("unknown field `", "key"), ("unknown variant `", "value")] {
        if let Some((word, rest)) =
            message.strip_prefix(opening).and_then(|rest| rest.split_once("`, "))
        {
            let known: Vec<&str> = rest.split('`').skip(1).step_by(2).collect();
            return suggest::unknown(offset, kind, word, &known);
        }
    }
    let fault = Fault::new(offset, message.replace("missing field", "missing key"));
    let line_start = text.get(..offset).and_then(|head| head.rfind('\n')).map_or(0, |end| end + 1);
    let line = text[line_start..].lines().next().unwrap_or_default();
    if line.contains(['“', '”', '‘', '’']) {
        fault.hint("this line has typographic quotes; TOML needs straight ones")
    } else if line.contains(['\u{a0}', '\u{200b}', '\u{feff}']) {
        fault.hint("this line has a no-break or zero-width space; type it again")
    } else if message.contains("escape") || message.contains("unicode value") {
        fault.hint("between 'single quotes' a backslash stands for itself")
    } else if message.contains("invalid float") || message.contains("invalid integer") {
        fault.hint("a value with a unit goes in quotes, as in \"200M\"")
    } else {
        fault
    }
}
