//! The records and lists of a file, each with its place.
//!
//! gLite's JDL is a ClassAd. DIRAC's only looks like one: it has dotted names, and words and paths
//! without quotes. So a value that is no string is kept as written until its attribute is known.

use std::collections::BTreeMap;
use std::rc::Rc;

use smartgrid_classad::{Expr, Value, skip_blanks};

use crate::{ReadError, Result};

/// The most records and lists inside one another.
const MAX_NESTING: usize = 32;

/// A record.
#[derive(Default)]
pub(super) struct Ad {
    pub(super) offset: usize,
    /// By their names in lower case.
    pub(super) attributes: BTreeMap<String, Attribute>,
    /// Those that a later one of the same name has replaced.
    pub(super) replaced: Vec<Attribute>,
}

pub(super) struct Attribute {
    pub(super) offset: usize,
    pub(super) name: String,
    pub(super) item: Item,
}

pub(super) struct Item {
    pub(super) offset: usize,
    pub(super) kind: ItemKind,
}

pub(super) enum ItemKind {
    /// A string.
    Text(String),
    /// An expression or a bare word, as written.
    Code(String),
    List(Vec<Item>),
    Record(Rc<Ad>),
}

impl Ad {
    /// Whether the text of any attribute contains this.
    pub(super) fn mentions(&self, marker: &str) -> bool {
        self.attributes.values().any(|it| it.item.any(&|text| text.contains(marker)))
    }

    pub(super) fn get(&self, name: &str) -> Option<&Attribute> {
        self.attributes.get(&name.to_ascii_lowercase())
    }
}

impl Item {
    /// Its text as written, unless it is a list or a record.
    pub(super) fn written(&self) -> Option<&str> {
        match &self.kind {
            ItemKind::Text(text) | ItemKind::Code(text) => Some(text),
            _ => None,
        }
    }

    /// Whether it is `""` or `{}`, which DIRAC writes for what is not set.
    pub(super) fn is_blank(&self) -> bool {
        match &self.kind {
            ItemKind::List(items) => items.iter().all(Self::is_blank),
            _ => self.written().is_some_and(|text| text.trim().is_empty()),
        }
    }

    /// Whether any text in it, outside records, passes a test.
    pub(super) fn any(&self, test: &impl Fn(&str) -> bool) -> bool {
        match &self.kind {
            ItemKind::List(items) => items.iter().any(|item| item.any(test)),
            _ => self.written().is_some_and(test),
        }
    }
}

/// Reads a file whose offsets are counted from `base`. Its outer brackets are optional.
pub(super) fn parse(text: &str, base: usize) -> Result<Ad> {
    let mut parser = Parser { rest: skip_blanks(text), end: base + text.len() };
    let offset = parser.offset();
    let is_bracketed = parser.takes('[');
    let ad = parser.attributes(offset, 0)?;
    if is_bracketed {
        parser.close(']', offset)?;
        parser.takes(';');
    }
    if !parser.rest.is_empty() {
        return Err(ReadError::new(parser.offset(), "expected the end of the file"));
    }
    Ok(ad)
}

struct Parser<'a> {
    /// What is left. It never begins with white space or a comment.
    rest: &'a str,
    /// The offset of the end of the file.
    end: usize,
}

impl<'a> Parser<'a> {
    fn offset(&self) -> usize {
        self.end - self.rest.len()
    }

    fn take(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(length);
        self.rest = skip_blanks(rest);
        taken
    }

    fn takes(&mut self, sign: char) -> bool {
        self.rest.starts_with(sign) && !self.take(1).is_empty()
    }

    fn close(&mut self, sign: char, opened: usize) -> Result<()> {
        match self.takes(sign) {
            true => Ok(()),
            false if self.rest.is_empty() => {
                Err(ReadError::new(opened, "this bracket is never closed"))
            }
            false => Err(ReadError::new(self.offset(), format!("expected `,` or `{sign}`"))),
        }
    }

    fn is_at_end_of_record(&self) -> bool {
        self.rest.is_empty() || self.rest.starts_with(']')
    }

    fn attributes(&mut self, offset: usize, nesting: usize) -> Result<Ad> {
        let mut ad = Ad { offset, ..Ad::default() };
        while !self.is_at_end_of_record() {
            if !self.takes(';') {
                let attribute = self.attribute(nesting)?;
                ad.replaced
                    .extend(ad.attributes.insert(attribute.name.to_ascii_lowercase(), attribute));
            }
        }
        Ok(ad)
    }

    fn attribute(&mut self, nesting: usize) -> Result<Attribute> {
        let offset = self.offset();
        let is_in_name = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c);
        let name = self.take(self.rest.find(|c| !is_in_name(c)).unwrap_or(self.rest.len()));
        if name.is_empty() {
            return Err(ReadError::new(offset, "expected the name of an attribute"));
        } else if !self.takes('=') {
            return Err(ReadError::new(self.offset(), format!("expected `=` after {name}")));
        }
        let item = self.item(nesting)?;
        if !self.takes(';') && !self.is_at_end_of_record() {
            let message = format!("expected `;` after the value of {name}");
            return Err(ReadError::new(self.offset(), message));
        }
        Ok(Attribute { offset, name: name.to_owned(), item })
    }

    fn item(&mut self, nesting: usize) -> Result<Item> {
        let offset = self.offset();
        let kind = if nesting == MAX_NESTING {
            return Err(ReadError::past_limit(offset, "file", MAX_NESTING, "levels"));
        } else if self.takes('[') {
            let ad = self.attributes(offset, nesting + 1)?;
            self.close(']', offset)?;
            ItemKind::Record(ad.into())
        } else if self.takes('{') {
            let mut items = Vec::new();
            while !self.rest.is_empty() && !self.rest.starts_with('}') {
                items.push(self.item(nesting + 1)?);
                if !self.takes(',') {
                    break;
                }
            }
            self.close('}', offset)?;
            ItemKind::List(items)
        } else {
            self.scalar()?
        };
        Ok(Item { offset, kind })
    }

    fn scalar(&mut self) -> Result<ItemKind> {
        if self.rest.starts_with(['“', '”', '„', '‘', '’']) {
            return Err(
                ReadError::new(self.offset(), "this quote is curly").hint("write \" for it")
            );
        } else if let Some(length) = bare_length(self.rest) {
            return Ok(ItemKind::Code(self.take(length).to_owned()));
        }
        let (expr, length) = Expr::parse_prefix(self.rest)
            .map_err(|error| ReadError::new(self.offset() + error.offset, error))?;
        let written = self.take(length);
        Ok(match expr {
            Expr::Literal(Value::Text(text)) => ItemKind::Text(text),
            _ => ItemKind::Code(written.to_owned()),
        })
    }
}

/// The length of a whole value that lies on one line, with no quote, bracket or comment in it.
fn bare_length(text: &str) -> Option<usize> {
    let ends = |&(at, c): &(usize, char)| match c {
        '(' => !text[..at].ends_with('%'),
        ' ' | '\t' => text[at + 1..].starts_with("//") || text[at + 1..].starts_with("/*"),
        _ => ";,\n\"'#[]{}".contains(c),
    };
    let end = text.char_indices().find(ends).map_or(text.len(), |(at, _)| at);
    let (word, next) = (text[..end].trim_end(), skip_blanks(&text[end..]).chars().next());
    (!word.is_empty() && next.is_none_or(|c| ";,]}".contains(c))).then_some(word.len())
}
