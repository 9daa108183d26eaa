//! Results go to standard output; notices and warnings to standard error.
//!
//! Much of what is printed was written by other people, so it never reaches the terminal with
//! its control characters. Only a task's own logs are passed on byte for byte.

use std::fmt::{self, Display};
use std::io::{self, Write};

use serde::Serialize;

use crate::{Exit, Failure, Result};

/// What a shell reports for a program whose reader has gone, as with `| head`.
const BROKEN_PIPE: u8 = 141;
/// The widest that a cell is padded to. A longer one is still printed whole.
const MAX_PADDING: usize = 200;

/// Whether a character controls a terminal, breaks a line, or changes the direction of the text
/// around it.
fn is_unsafe_for_terminal(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn sanitized(text: &str) -> String {
    text.replace(|c| is_unsafe_for_terminal(c) && c != '\n', "\u{fffd}")
}

/// One line of JSON, in which such characters are escaped.
pub(crate) fn to_json(value: &impl Serialize) -> String {
    let line = serde_json::to_string(value).expect("it is plain data");
    line.chars().fold(String::with_capacity(line.len()), |mut escaped, c| {
        match is_unsafe_for_terminal(c) {
            true => escaped.push_str(&format!("\\u{:04x}", u32::from(c))),
            false => escaped.push(c),
        }
        escaped
    })
}

pub(crate) fn write_bytes(mut to: impl Write, bytes: &[u8]) -> Result<()> {
    to.write_all(bytes).and_then(|()| to.flush()).map_err(unwritable)
}

pub(crate) fn unwritable(error: io::Error) -> Failure {
    match error.kind() {
        io::ErrorKind::BrokenPipe => Failure::quiet(BROKEN_PIPE),
        _ => Failure::new(Exit::Failed, format!("cannot write the output: {error}")),
    }
}

/// Prints a result, and ends the line.
pub fn print(text: impl Display) -> Result<()> {
    write_bytes(io::stdout(), sanitized(&format!("{text}\n")).as_bytes())
}

/// Prints a result as one line of JSON.
pub fn print_json(value: &impl Serialize) -> Result<()> {
    write_bytes(io::stdout(), (to_json(value) + "\n").as_bytes())
}

/// Prints a list as one line of JSON, page by page.
#[derive(Default)]
pub(crate) struct JsonList {
    has_begun: bool,
}

impl JsonList {
    /// The page is not empty.
    pub(crate) fn add(&mut self, page: &[impl Serialize]) -> Result<()> {
        let (list, has_begun) = (to_json(&page), std::mem::replace(&mut self.has_begun, true));
        let items = [if has_begun { "," } else { "[" }, &list[1..list.len() - 1]].concat();
        write_bytes(io::stdout(), items.as_bytes())
    }

    pub(crate) fn finish(self) -> Result<()> {
        print(if self.has_begun { "]" } else { "[]" })
    }
}

/// Prints a notice. One that cannot be printed is not worth failing for.
pub fn note(text: impl Display) {
    write_bytes(io::stderr(), sanitized(&format!("{text}\n")).as_bytes()).ok();
}

/// Prints a warning.
pub fn warn(text: impl Display) {
    note(format!("warning: {text}"));
}

/// Text in aligned columns, one line a row. A column that is empty throughout takes no room,
/// unless it is the first, which then indents the others.
pub fn aligned<R: AsRef<[String]>>(rows: impl IntoIterator<Item = R>) -> String {
    let rows = Vec::from_iter(rows);
    let width = |at: usize| rows.iter().map(|row| row.as_ref()[at].chars().count()).max();
    let columns = rows.first().map_or(0, |row| row.as_ref().len());
    let widths = Vec::from_iter((0..columns).map(|at| width(at).unwrap_or(0).min(MAX_PADDING)));
    let line = |row: &R| {
        let mut line = String::new();
        for (column, (cell, &width)) in row.as_ref().iter().zip(&widths).enumerate() {
            if column == 0 || width > 0 {
                line += &format!("{:width$}  ", cell.replace('\n', " "));
            }
        }
        line.trim_end().to_owned()
    };
    Vec::from_iter(rows.iter().map(line)).join("\n")
}

/// A table with headings, and a row for each item.
pub struct TextTable<'a, T> {
    items: &'a [T],
    /// The headings, and then each item's cells.
    rows: Vec<Vec<String>>,
}

impl<'a, T> TextTable<'a, T> {
    /// A table of these items, with no columns yet.
    pub fn of(items: &'a [T]) -> Self {
        Self { items, rows: vec![Vec::new(); 1 + items.len()] }
    }

    /// Adds a column.
    pub fn column<C: Display>(mut self, heading: &str, cell: impl Fn(&'a T) -> C) -> Self {
        self.rows[0].push(heading.to_owned());
        for (row, item) in self.rows[1..].iter_mut().zip(self.items) {
            row.push(cell(item).to_string());
        }
        self
    }

    pub(crate) fn column_if<C: Display>(
        self,
        show: bool,
        heading: &str,
        cell: fn(&T) -> C,
    ) -> Self {
        if show { self.column(heading, cell) } else { self }
    }
}

impl<T> Display for TextTable<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&aligned(&self.rows))
    }
}

/// A cell that shows a dash for nothing.
pub(crate) fn or_dash(value: Option<impl Display>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| value.to_string())
}

pub(crate) fn or_blank(value: Option<impl Display>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// As in `a=1 b=2`.
pub(crate) fn key_values(pairs: impl IntoIterator<Item = (impl Display, impl Display)>) -> String {
    Vec::from_iter(pairs.into_iter().map(|(key, value)| format!("{key}={value}"))).join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_control_the_terminal_or_forge_a_row() {
        let table =
            TextTable::of(&["a\x1b[2J\nb"]).column("NAME", |it| it).column("STATE", |_| "up");
        assert_eq!(sanitized(&table.to_string()), "NAME     STATE\na\u{fffd}[2J b  up");
    }

    #[test]
    fn a_name_cannot_turn_the_text_around_it_backwards() {
        let name = "a\u{202e}b\u{2067}\u{9b}";
        assert_eq!(sanitized(name), "a\u{fffd}b\u{fffd}\u{fffd}");
        assert_eq!(to_json(&name), r#""a\u202eb\u2067\u009b""#);
    }
}
