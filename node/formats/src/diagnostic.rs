//! What is wrong with a file, and where.

use std::fmt::Display;

use smartgrid_proto::ValidationError;

/// The most characters of a source line that are shown.
const EXCERPT_CHARS: usize = 100;
/// The most characters in a message or a hint, either of which may quote the file.
const MESSAGE_CHARS: usize = 400;

/// An error or a warning about a file. Its texts are safe to print on a terminal.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Diagnostic {
    /// What is wrong.
    pub message: String,
    /// What to do about it.
    pub hint: Option<String>,
    position: Option<Box<Position>>,
    /// The file that it is about, if that is not the one that was being read.
    file: Option<String>,
}

impl Diagnostic {
    /// A diagnostic about the file as a whole.
    pub(crate) fn new(message: impl Display) -> Self {
        Self { message: printable(&message), hint: None, position: None, file: None }
    }

    pub(crate) fn hint(self, hint: impl Display) -> Self {
        Self { hint: Some(printable(&hint)), ..self }
    }

    /// The same, about a place in the file.
    pub(crate) fn at(self, offset: usize) -> ReadError {
        ReadError { offset, diagnostic: self.into() }
    }

    /// `job.toml:3:1: message`, without line and column if it is about the whole file.
    pub fn one_line(&self, file: &str) -> String {
        let file = self.file.as_deref().unwrap_or(file);
        match self.position.as_deref() {
            Some(Position { line, column, .. }) => format!("{file}:{line}:{column}: {self}"),
            None => format!("{file}: {self}"),
        }
    }

    /// [`one_line`](Self::one_line) with the hint, as a warning has no line of its own for that.
    pub fn with_hint(&self, file: &str) -> String {
        let line = self.one_line(file);
        self.hint.as_ref().map_or_else(|| line.clone(), |hint| format!("{line}; {hint}"))
    }

    /// [`one_line`](Self::one_line), then the source line with a caret. It leaves out the hint,
    /// and ends without a newline.
    pub fn render(&self, file: &str) -> String {
        let heading = self.one_line(file);
        let Some(Position { line, before, after, .. }) = self.position.as_deref() else {
            return heading;
        };
        let margin = " ".repeat(line.to_string().len());
        let indent = " ".repeat(before.chars().count());
        format!("{heading}\n {line} | {before}{after}\n {margin} | {indent}^")
    }
}

/// A line and column, counted from 1 in characters, and the text on either side.
#[derive(Debug, Clone, PartialEq, Eq)]
struct Position {
    line: usize,
    column: usize,
    before: String,
    after: String,
}

impl Position {
    fn find(text: &str, offset: usize) -> Self {
        // An error at the very end is shown after the last word, not on an empty line.
        let offset = offset.min(text.trim_end().len());
        let (head, tail) = (0..=offset)
            .rfind(|&at| text.is_char_boundary(at))
            .map_or(("", text), |at| text.split_at(at));
        let before = head.rsplit('\n').next().unwrap_or_default();
        let after = tail.lines().next().unwrap_or_default();
        let width = before.chars().count();
        let hidden = width.saturating_sub(EXCERPT_CHARS / 2);
        let ellipsis = (hidden > 0).then_some('…');
        Self {
            line: head.matches('\n').count() + 1,
            column: width + 1,
            before: ellipsis.into_iter().chain(before.chars().skip(hidden).map(harmless)).collect(),
            after: clipped(after, EXCERPT_CHARS - (width - hidden)),
        }
    }
}

/// An error or a warning at a byte offset. [`locate`](Self::locate) makes it a [`Diagnostic`]
/// with a line and column, which is slow, and so is done only for those that are shown.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct ReadError {
    pub(crate) offset: usize,
    diagnostic: Box<Diagnostic>,
}

impl ReadError {
    pub(crate) fn new(offset: usize, message: impl Display) -> Self {
        Self { offset, diagnostic: Box::new(Diagnostic::new(message)) }
    }

    pub(crate) fn hint(self, hint: impl Display) -> Self {
        Self { diagnostic: Box::new(self.diagnostic.hint(hint)), ..self }
    }

    /// "The `subject` is past the limit of `limit` `unit`".
    pub(crate) fn past_limit(offset: usize, subject: &str, limit: usize, unit: &str) -> Self {
        Self::new(offset, format!("the {subject} is past the limit of {limit} {unit}"))
    }

    /// The length of its texts.
    pub(crate) fn bytes(&self) -> usize {
        self.diagnostic.message.len() + self.diagnostic.hint.as_ref().map_or(0, String::len)
    }

    /// An error in a file that the job file names.
    pub(crate) fn in_other_file(file: &str, diagnostic: Diagnostic) -> Self {
        let diagnostic = Diagnostic { file: Some(printable(&file)), ..diagnostic };
        Self { offset: 0, diagnostic: diagnostic.into() }
    }

    pub(crate) fn locate(self, text: &str) -> Diagnostic {
        match self.diagnostic.file {
            Some(_) => *self.diagnostic,
            None => Diagnostic {
                position: Some(Position::find(text, self.offset).into()),
                ..*self.diagnostic
            },
        }
    }
}

/// Checks one of the job model's limits, with the model's own message.
pub(crate) fn within(
    offset: usize,
    what: &'static str,
    found: u64,
    limit: u64,
) -> Result<(), ReadError> {
    if found > limit {
        return Err(ReadError::new(offset, ValidationError::PastLimit { what, found, limit }));
    }
    Ok(())
}

fn printable(text: &impl Display) -> String {
    clipped(&text.to_string(), MESSAGE_CHARS)
}

fn clipped(text: &str, most: usize) -> String {
    let ellipsis = text.chars().nth(most).map(|_| '…');
    text.chars().take(most).map(harmless).chain(ellipsis).collect()
}

/// Replaces what could steer a terminal or reorder the line, one for one so the caret stays put.
fn harmless(c: char) -> char {
    match c {
        '\t' | '\n' => ' ',
        '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => char::REPLACEMENT_CHARACTER,
        _ if c.is_control() => char::REPLACEMENT_CHARACTER,
        _ => c,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn render(text: &str) -> String {
        ReadError::new(text.find('X').unwrap(), "bad").locate(text).render("job")
    }

    #[test]
    fn the_caret_counts_characters_not_bytes() {
        assert_eq!(render("one\n\té = X\nthree"), "job:2:6: bad\n 2 |  é = X\n   |      ^");
    }

    #[test]
    fn a_long_line_is_clipped_around_the_fault() {
        let rendered = render(&format!("{0}X{0}", "-".repeat(5000)));
        let lines: Vec<&str> = rendered.lines().collect();
        let column = |line: &str, wanted| line.chars().position(|c| c == wanted);
        assert_eq!(lines[0], "job:1:5001: bad");
        assert!(lines[1].chars().count() < 110);
        assert_eq!(column(lines[1], 'X'), column(lines[2], '^'));
    }

    #[test]
    fn a_file_cannot_steer_the_terminal() {
        let text = "\x1b[2J";
        let diagnostic = ReadError::new(0, text).hint(text).locate(text);
        assert!(!(diagnostic.render("job") + &diagnostic.hint.unwrap()).contains('\x1b'));
    }
}
