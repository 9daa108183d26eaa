//! Any TOML file, with the parser's errors put into a user's words.

use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeTable, Deserializer, Error};
use toml_parser::{Source, lexer::TokenKind};

use crate::name_error::NameError;
use crate::{Diagnostic, ReadError, Result, suggest, text};

const MAX_DEPTH: usize = 64;

/// Two bytes can make a table, which takes over a kilobyte of memory.
const MAX_TABLES: usize = 200_000;

/// Reads a TOML file. A key or enum value that `T` refuses as unknown
/// gets a suggestion.
pub fn read_toml<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Diagnostic> {
    let text = text::decode(bytes)?;
    let read = |tree| {
        T::deserialize(Deserializer::from(tree)).map_err(|error| explain_data::<T>(&error, &text))
    };
    parse(&text).and_then(read).map_err(|error| error.locate(&text))
}

/// The file's tree, with the place of every key and value.
pub(crate) fn parse(text: &str) -> Result<Spanned<DeTable<'_>>> {
    limit_depth(text)?;
    limit_tables(text)?;
    DeTable::parse(text).map_err(|error| explain(&error, text))
}

/// The parser limits brackets and dotted keys each on their own. Together they multiply, to a
/// tree so deep that dropping it overflows the stack.
fn limit_depth(text: &str) -> Result<()> {
    // For each open bracket, the depth of the items in it.
    let mut open = Vec::new();
    let mut depth = 0;
    for token in Source::new(text).lex() {
        match token.kind() {
            TokenKind::Dot => depth += 1,
            TokenKind::LeftSquareBracket | TokenKind::LeftCurlyBracket => {
                depth += 1;
                open.push(depth);
            }
            TokenKind::RightSquareBracket | TokenKind::RightCurlyBracket => {
                depth = open.pop().map_or(0, |inside| inside - 1);
            }
            TokenKind::Newline if open.is_empty() => depth = 0,
            TokenKind::Comma => depth = open.last().copied().unwrap_or(0),
            _ => {}
        }
        if depth > MAX_DEPTH {
            let offset = token.span().start();
            return Err(ReadError::past_limit(offset, "file", MAX_DEPTH, "levels of nesting"));
        }
    }
    Ok(())
}

/// Counts headers, braces and the dots in keys, each of which may make a table.
fn limit_tables(text: &str) -> Result<()> {
    let (mut tables, mut dots, mut open, mut is_value) = (0, 0, 0_usize, false);
    for token in Source::new(text).lex() {
        match token.kind() {
            TokenKind::Dot => dots += 1,
            TokenKind::Equals => (tables, dots, is_value) = (tables + dots, 0, true),
            TokenKind::LeftCurlyBracket => (tables, open) = (tables + 1, open + 1),
            TokenKind::LeftSquareBracket => open += 1,
            TokenKind::RightSquareBracket if !is_value => {
                (tables, dots, open) = (tables + dots + 1, 0, open.saturating_sub(1));
            }
            TokenKind::RightSquareBracket | TokenKind::RightCurlyBracket => {
                open = open.saturating_sub(1);
            }
            TokenKind::Newline if open == 0 => (dots, is_value) = (0, false),
            TokenKind::Comma => dots = 0,
            _ => {}
        }
        if tables > MAX_TABLES {
            return Err(ReadError::past_limit(token.span().start(), "file", MAX_TABLES, "tables"));
        }
    }
    Ok(())
}

/// Explains why a well-formed file is no `T`.
fn explain_data<T: DeserializeOwned>(error: &Error, text: &str) -> ReadError {
    let offset = error.span().map_or(0, |span| span.start);
    match toml::from_str(text).ok().and_then(NameError::find::<T>) {
        Some(NameError::UnknownField(key, known)) => suggest::unknown(offset, "key", &key, known),
        Some(NameError::UnknownVariant(it, known)) => suggest::unknown(offset, "value", &it, known),
        Some(NameError::MissingField(key)) => {
            ReadError::new(offset, format!("missing key `{key}`"))
        }
        Some(NameError::Other) | None => explain(error, text),
    }
}

/// The parser's syntax errors have no kinds, so only their wording tells them apart.
fn explain(error: &Error, text: &str) -> ReadError {
    let (message, offset) = (error.message(), error.span().map_or(0, |span| span.start));
    let culprit = error.span().and_then(|span| text.get(span)).unwrap_or_default();
    let error = match message {
        "duplicate key" => ReadError::new(offset, format!("`{culprit}` is given twice")),
        _ => ReadError::new(offset, message),
    };
    let line_start = text.get(..offset).and_then(|head| head.rfind('\n')).map_or(0, |end| end + 1);
    match likely_cause(message, text[line_start..].lines().next().unwrap_or_default()) {
        Some(hint) => error.hint(hint),
        None => error,
    }
}

/// The usual cause of a syntax error, where the parser sees only its effect.
fn likely_cause(message: &str, line: &str) -> Option<&'static str> {
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
    Some(if line.contains(['“', '”', '‘', '’']) {
        "this line has typographic quotes; TOML needs straight ones"
    } else if line.contains(['\u{a0}', '\u{200b}', '\u{feff}']) {
        "this line has a no-break or zero-width space; type it again"
    } else if says(&["escape", "unicode value"]) {
        "between 'single quotes' a backslash stands for itself"
    } else if says(&["invalid float", "invalid date", "invalid time", "must be quoted"]) {
        r#"text, sizes, times and ranges go in quotes, as in "200M""#
    } else {
        return None;
    })
}
