//! Any XML file, parsed within limits. No entity is ever defined, so none is resolved.

mod tag;

use std::borrow::Cow;

use roxmltree::{Document, Error, ParsingOptions, TextPos};
use xmlparser::{ElementEnd, Token, Tokenizer};

pub(crate) use self::tag::Tag;
use crate::{ReadError, Result};

const MAX_DEPTH: usize = 64;
/// Attributes of one element; the parser compares each with all the others.
const MAX_ATTRIBUTES: usize = 64;
/// Namespace declarations in scope at once, which the parser copies and compares likewise.
const MAX_NAMESPACES: usize = 64;

/// The text with its declaration blanked out and every offset kept. Decoding has had what it
/// needs from it, and people put blank lines and licences above it, which XML forbids.
pub(crate) fn without_declaration(text: &str) -> Cow<'_, str> {
    let mut rest = text.trim_start();
    while let Some((_, after)) = rest.strip_prefix("<!--").and_then(|rest| rest.split_once("-->")) {
        rest = after.trim_start();
    }
    match rest.split_once("?>").filter(|_| rest.starts_with("<?xml")) {
        Some((_, body)) => {
            let blank = |byte| if byte == b'\n' { '\n' } else { ' ' };
            let head: String = text.bytes().take(text.len() - body.len()).map(blank).collect();
            (head + body).into()
        }
        None => text.into(),
    }
}

pub(crate) fn parse(text: &str) -> Result<Document<'_>> {
    let allow_dtd = survey(text)?;
    let options = ParsingOptions { allow_dtd, ..ParsingOptions::default() };
    Document::parse_with_options(text, options).map_err(|error| explain(&error, text))
}

/// Enforces the limits before a tree is built, and says whether there is a harmless DOCTYPE.
/// Syntax errors are left to the parser, which words them better.
fn survey(text: &str) -> Result<bool> {
    let past = |offset, limit, what| Err(ReadError::past_limit(offset, "file", limit, what));
    // For each open element, the namespaces that were in scope outside it.
    let mut open = Vec::new();
    let (mut attributes, mut namespaces, mut doctype) = (0, 0, false);
    for token in Tokenizer::from(text).map_while(Result::ok) {
        let offset = token.span().start();
        match token {
            Token::DtdStart { .. } => {
                let error = ReadError::new(
                    offset,
                    "a DOCTYPE that declares entities or defaults is not read",
                );
                return Err(error.hint("remove it, and write the values in place"));
            }
            Token::EmptyDtd { .. } => doctype = true,
            Token::ElementStart { .. } => {
                open.push(namespaces);
                attributes = 0;
            }
            Token::Attribute { prefix, .. } if prefix == "xmlns" => namespaces += 1,
            Token::Attribute { .. } => attributes += 1,
            Token::ElementEnd { end: ElementEnd::Close(..) | ElementEnd::Empty, .. } => {
                namespaces = open.pop().unwrap_or(0);
            }
            _ => {}
        }
        if open.len() > MAX_DEPTH {
            return past(offset, MAX_DEPTH, "levels of nesting");
        } else if attributes > MAX_ATTRIBUTES {
            return past(offset, MAX_ATTRIBUTES, "attributes in an element");
        } else if namespaces > MAX_NAMESPACES {
            return past(offset, MAX_NAMESPACES, "namespaces in scope");
        }
    }
    Ok(doctype)
}

fn explain(error: &Error, text: &str) -> ReadError {
    let position = error.pos();
    let message = error.to_string().replace(&format!(" at {position}"), "");
    let broken = ReadError::new(offset(text, position), format!("broken XML: {message}"));
    match error {
        Error::UnclosedRootNode | Error::UnexpectedEndOfStream | Error::NoRootNode => {
            ReadError::new(text.len(), "broken XML: the file ends too soon")
        }
        Error::MalformedEntityReference(_) | Error::UnknownEntityReference(..) => {
            broken.hint("in XML, & is written &amp;")
        }
        Error::InvalidName(_) => broken.hint("in XML text, < is written &lt;"),
        _ => broken,
    }
}

fn offset(text: &str, TextPos { row, col }: TextPos) -> usize {
    let before = |number: u32| number.saturating_sub(1) as usize;
    let line: usize = text.split_inclusive('\n').take(before(row)).map(str::len).sum();
    line + text[line..].chars().take(before(col)).map(char::len_utf8).sum::<usize>()
}
