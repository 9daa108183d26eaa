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

/// Prints a notice. One that cannot be printed is not worth failing for.
pub fn note(text: impl Display) {
    write_bytes(io::stderr(), sanitized(&format!("{text}\n")).as_bytes()).ok();
}

/// Prints a warning.
pub fn warn(text: impl Display) {
    note(format!("warning: {text}"));
}

/// Text in aligned columns, one line a row. A column that is empty throughout takes no room.
#[derive(Debug, Default)]
pub struct TextTable<const N: usize>(Vec<[String; N]>);

impl<const N: usize> TextTable<N> {
    /// A table with these headings.
    pub fn new(headings: [&str; N]) -> Self {
        Self(vec![headings.map(str::to_owned)])
    }

    /// Adds a row.
    pub fn row(&mut self, cells: [&dyn Display; N]) {
        self.0.push(cells.map(|cell| cell.to_string().replace('\n', " ")));
    }
}

impl<const N: usize> Display for TextTable<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width =
            |column: usize| self.0.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
        // The last column is not padded, and so may be of any length.
        let widths: Vec<usize> =
            (0..N).map(|column| if column + 1 < N { width(column).min(200) } else { 0 }).collect();
        let is_shown: [bool; N] = std::array::from_fn(|column| column == 0 || width(column) > 0);
        let line = |row: &[String; N]| {
            let cells = row.iter().zip(&widths).zip(is_shown).filter(|(_, is_shown)| *is_shown);
            let cells: Vec<String> =
                cells.map(|((cell, &width), _)| format!("{cell:width$}")).collect();
            cells.join("  ").trim_end().to_owned()
        };
        f.write_str(&self.0.iter().map(line).collect::<Vec<_>>().join("\n"))
    }
}

/// A cell that shows a dash for nothing.
pub(crate) fn or_dash(value: Option<impl Display>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| value.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_control_the_terminal_or_forge_a_row() {
        let mut table = TextTable::new(["NAME", "STATE"]);
        table.row([&"a\x1b[2J\nb", &"up"]);
        assert_eq!(sanitized(&table.to_string()), "NAME     STATE\na\u{fffd}[2J b  up");
    }

    #[test]
    fn a_name_cannot_turn_the_text_around_it_backwards() {
        let name = "a\u{202e}b\u{2067}\u{9b}";
        assert_eq!(sanitized(name), "a\u{fffd}b\u{fffd}\u{fffd}");
        assert_eq!(to_json(&name), r#""a\u202eb\u2067\u009b""#);
    }
}
