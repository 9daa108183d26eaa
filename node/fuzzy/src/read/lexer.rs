//! Cuts a text into tokens, and drops its comments.

use crate::{Error, Result, limits};

const BLOCK_COMMENTS: [(&str, &str); 2] = [("(*", "*)"), ("/*", "*/")];
const LINE_COMMENTS: [&str; 2] = ["//", "#"];

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Kind {
    Word,
    Number,
    Symbol,
    #[default]
    End,
}

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Token<'a> {
    pub(super) kind: Kind,
    pub(super) text: &'a str,
    pub(super) line: usize,
    pub(super) column: usize,
}

impl Token<'_> {
    pub(super) const START: Self = Self { kind: Kind::End, text: "", line: 1, column: 1 };

    /// Whether it is this keyword, in any case, or this symbol.
    pub(super) fn is(self, text: &str) -> bool {
        self.text.eq_ignore_ascii_case(text)
    }

    pub(super) fn error(self, message: impl Into<String>) -> Error {
        Error { line: self.line, column: self.column, message: message.into() }
    }

    /// The error of which this token is the subject and `problem` the rest of the sentence.
    pub(super) fn invalid(self, problem: &str) -> Error {
        self.error(format!("`{}` {problem}", self.text))
    }

    pub(super) fn twice(self) -> Error {
        self.invalid("is given twice")
    }

    /// Refuses a `count` that this token has taken past `most`.
    pub(super) fn within(self, count: usize, most: usize, of: &str) -> Result<()> {
        if count > most {
            return Err(self.error(format!("this is past the limit of {most} {of}")));
        }
        Ok(())
    }

    /// The empty token right after this one.
    pub(super) fn end(self) -> Self {
        let (mut line, mut column) = (self.line, self.column);
        for (at, c) in self.text.char_indices() {
            match c {
                '\r' if self.text[at..].starts_with("\r\n") => {}
                '\r' | '\n' => (line, column) = (line + 1, 1),
                '\u{feff}' => {}
                _ => column += 1,
            }
        }
        Self { line, column, ..Self::START }
    }
}

pub(super) fn tokens(mut text: &str) -> Result<Vec<Token<'_>>> {
    let mut tokens = Vec::new();
    let mut here = Token::START;
    here.within(text.len(), limits::FILE_BYTES, "bytes in a rule base")?;
    while !text.is_empty() {
        let (kind, length) = first(text).map_err(|problem| here.error(problem))?;
        (here.text, text) = text.split_at(length);
        if let Some(kind) = kind {
            here.within(length, limits::WORD_BYTES, "bytes in a word")?;
            tokens.push(Token { kind, ..here });
        }
        here = here.end();
    }
    Ok(tokens)
}

/// The kind and length of what a text begins with. Blanks and comments have no kind.
fn first(text: &str) -> Result<(Option<Kind>, usize), &'static str> {
    let run = |of: fn(char) -> bool| text.find(|c| !of(c)).unwrap_or(text.len());
    let is_blank = |c: char| c.is_whitespace() || c == '\u{feff}';
    for (opening, closing) in BLOCK_COMMENTS {
        if let Some(body) = text.strip_prefix(opening) {
            let length = body.find(closing).ok_or("this comment is never closed")?;
            return Ok((None, opening.len() + length + closing.len()));
        }
    }
    Ok(if LINE_COMMENTS.iter().any(|opening| text.starts_with(opening)) {
        (None, run(|c| c != '\n' && c != '\r'))
    } else if text.starts_with(is_blank) {
        (None, run(is_blank))
    } else if text.starts_with(|c: char| c.is_alphabetic() || c == '_') {
        (Some(Kind::Word), run(|c| c.is_alphanumeric() || c == '_'))
    } else if text.starts_with(":=") || text.starts_with("..") {
        (Some(Kind::Symbol), 2)
    } else if let Some(length) = number(text) {
        (Some(Kind::Number), length)
    } else {
        (Some(Kind::Symbol), text.chars().next().map_or(0, char::len_utf8))
    })
}

/// The length of the number that a text begins with.
fn number(text: &str) -> Option<usize> {
    fn unsigned(text: &str) -> &str {
        text.strip_prefix(['+', '-']).unwrap_or(text)
    }
    fn digits(text: &str) -> Option<&str> {
        let rest = text.trim_start_matches(|c: char| c.is_ascii_digit());
        (rest.len() < text.len()).then_some(rest)
    }
    let start = unsigned(text);
    let rest = match digits(start) {
        Some(rest) if rest.starts_with("..") => rest,
        Some(rest) => rest.strip_prefix('.').map_or(rest, |rest| digits(rest).unwrap_or(rest)),
        None => start.strip_prefix("inf").or_else(|| digits(start.strip_prefix('.')?))?,
    };
    let exponent = rest.strip_prefix(['e', 'E']).map(unsigned).and_then(digits);
    Some(text.len() - exponent.unwrap_or(rest).len())
}
