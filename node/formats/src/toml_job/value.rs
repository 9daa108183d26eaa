//! TOML values that know their key and their place, so that every error names both.

use std::{fmt::Display, str::FromStr};

use smartgrid_proto::Array;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::{ReadError, Result};

/// One `key = value`.
#[derive(Clone, Copy)]
pub(super) struct KeyValue<'a> {
    pub(super) key: &'a str,
    pub(super) offset: usize,
    pub(super) value: Value<'a>,
}

impl KeyValue<'_> {
    /// An error at its key.
    pub(super) fn error(&self, message: impl Display) -> ReadError {
        ReadError::new(self.offset, message)
    }
}

/// A table's entries, in the order of the file.
pub(super) fn entries<'a>(table: &'a DeTable<'a>, source: &'a str) -> Vec<KeyValue<'a>> {
    let mut entries = Vec::from_iter(table.iter().map(|(name, node)| {
        let key = name.get_ref().as_ref();
        KeyValue { key, offset: name.span().start, value: Value { key, node, source } }
    }));
    entries.sort_by_key(|entry| entry.offset);
    entries
}

#[derive(Clone, Copy)]
pub(super) struct Value<'a> {
    key: &'a str,
    node: &'a Spanned<DeValue<'a>>,
    source: &'a str,
}

impl<'a> Value<'a> {
    pub(super) fn offset(self) -> usize {
        self.node.span().start
    }

    pub(super) fn error(self, message: impl Display) -> ReadError {
        ReadError::new(self.offset(), message)
    }

    pub(super) fn expected(self, what: &str) -> ReadError {
        self.error(format!("`{}` takes {what}", self.key))
    }

    fn invalid(self, error: impl Display) -> ReadError {
        self.error(format!("`{}`: {error}", self.key))
    }

    fn as_written(self) -> &'a str {
        self.source.get(self.node.span()).unwrap_or_default()
    }

    pub(super) fn is_list(self) -> bool {
        self.node.get_ref().is_array()
    }

    /// Whether it is a table that begins with a `[header]` line.
    pub(super) fn has_header(self) -> bool {
        self.node.get_ref().is_table() && self.as_written().starts_with('[')
    }

    /// A string, or any other single value as it is written: version `12.10` is not `12.1`.
    pub(super) fn text(self) -> Result<&'a str> {
        match self.node.get_ref() {
            DeValue::String(text) => Ok(text),
            DeValue::Array(_) => Err(self.expected("text here, not a list")),
            DeValue::Table(_) => Err(self.expected("text here, not a table")),
            _ => Ok(self.as_written()),
        }
    }

    pub(super) fn parse_with<T, E: Display>(
        self,
        read: impl Fn(&str) -> Result<T, E>,
    ) -> Result<T> {
        read(self.text()?).map_err(|error| self.invalid(error))
    }

    pub(super) fn parse<T: FromStr<Err: Display>>(self) -> Result<T> {
        self.parse_with(str::parse)
    }

    pub(super) fn positive(self) -> Result<u32> {
        let count = self.count().ok().filter(|&count| count > 0);
        count.ok_or_else(|| self.expected("a whole number from 1 up"))
    }

    pub(super) fn count(self) -> Result<u32> {
        let count = match self.node.get_ref() {
            DeValue::Integer(number) => u32::from_str_radix(number.as_str(), number.radix()).ok(),
            DeValue::String(text) => text.trim().parse().ok(),
            _ => None,
        };
        count.ok_or_else(|| self.expected("a whole number from 0 to 4294967295"))
    }

    pub(super) fn signed(self) -> Result<i32> {
        let number = self.text().ok().and_then(|text| text.trim().replace('_', "").parse().ok());
        number.ok_or_else(|| self.expected("a whole number, such as 5 or -1"))
    }

    pub(super) fn flag(self) -> Result<bool> {
        let flag = self.text().ok().and_then(|text| text.parse().ok());
        flag.ok_or_else(|| self.expected("true or false"))
    }

    /// An array, and the limit after its `%`.
    pub(super) fn array(self) -> Result<(Array, Option<u32>)> {
        if let DeValue::Integer(_) = self.node.get_ref() {
            let number = self.as_written();
            let hint =
                format!(r#"write "1-{number}" for that many tasks, or "{number}" for that one"#);
            let message = "a bare number in `array` could be a count or an index";
            return Err(self.error(message).hint(hint));
        }
        let parts: Vec<_> = self.texts()?;
        Array::parse_with_limit(&parts.join(",")).map_err(|error| self.invalid(error))
    }

    /// The items of a list. A single value is a list of one.
    pub(super) fn items(self) -> Vec<Self> {
        match self.node.get_ref() {
            DeValue::Array(items) => items.iter().map(|node| Self { node, ..self }).collect(),
            _ => vec![self],
        }
    }

    /// The text of each item.
    pub(super) fn texts<C: FromIterator<String>>(self) -> Result<C> {
        self.items().into_iter().map(|item| item.text().map(str::to_owned)).collect()
    }

    pub(super) fn parse_items<T: FromStr<Err: Display>>(self) -> Result<Vec<T>> {
        self.items().into_iter().map(Self::parse).collect()
    }

    pub(super) fn entries(self) -> Result<Vec<KeyValue<'a>>> {
        match self.node.get_ref() {
            DeValue::Table(table) => Ok(entries(table, self.source)),
            _ => Err(self.expected(r#"a table, such as { name = "value" }"#)),
        }
    }
}
