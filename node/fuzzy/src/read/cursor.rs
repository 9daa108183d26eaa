//! Steps through tokens, and says what was expected when it meets something else.

use super::lexer::{self, Kind, Token};
use crate::{Error, Result, limits};

pub(super) struct Cursor<'a> {
    rest: std::vec::IntoIter<Token<'a>>,
    last: Token<'a>,
}

impl<'a> Cursor<'a> {
    pub(super) fn new(text: &'a str) -> Result<Self> {
        Ok(Self { rest: lexer::tokens(text)?.into_iter(), last: Token::START })
    }

    pub(super) fn peek(&self) -> Token<'a> {
        self.ahead(0)
    }

    pub(super) fn ahead(&self, skipped: usize) -> Token<'a> {
        self.rest.as_slice().get(skipped).copied().unwrap_or_else(|| self.last.end())
    }

    /// The token that was taken last.
    pub(super) fn last(&self) -> Token<'a> {
        self.last
    }

    pub(super) fn take(&mut self) -> Token<'a> {
        self.last = self.peek();
        self.rest.next();
        self.last
    }

    /// Takes this keyword or symbol if it comes next.
    pub(super) fn accept(&mut self, text: &str) -> bool {
        self.peek().is(text).then(|| self.take()).is_some()
    }

    pub(super) fn expect(&mut self, text: &str) -> Result<()> {
        match self.accept(text) {
            true => Ok(()),
            // The line that lacks its end is the one to mend, not the next.
            false if text == ";" => Err(self.last.end().error(self.expected("`;`").message)),
            false => Err(self.expected(&format!("`{text}`"))),
        }
    }

    /// Takes one of these keywords, and gives it as it is spelt here.
    pub(super) fn keyword(&mut self, among: &[&'static str]) -> Result<&'static str> {
        let found = among.iter().copied().find(|keyword| self.accept(keyword));
        found.ok_or_else(|| self.expected(&format!("one of {}", among.join(", "))))
    }

    pub(super) fn word(&mut self, what: &str) -> Result<Token<'a>> {
        if self.peek().kind == Kind::Word { Ok(self.take()) } else { Err(self.expected(what)) }
    }

    /// Takes a block's name, which is the rest of the line up to a keyword, and may be empty.
    pub(super) fn title(&mut self, keywords: &[&str]) -> String {
        let line = self.last.line;
        let belongs = |token: Token| {
            token.kind != Kind::End && token.line == line && !keywords.iter().any(|it| token.is(it))
        };
        let words = std::iter::from_fn(|| belongs(self.peek()).then(|| self.take().text));
        words.flat_map(str::chars).filter(|&c| c.is_alphanumeric() || "_-".contains(c)).collect()
    }

    pub(super) fn at_number(&self) -> bool {
        self.peek().kind == Kind::Number || self.peek().is("inf")
    }

    /// Takes a number, which may be infinite but is never NaN.
    pub(super) fn number(&mut self) -> Result<f64> {
        let parsed = self.peek().text.parse::<f64>().ok().filter(|_| self.at_number());
        let number = parsed.ok_or_else(|| self.expected("a number"))?;
        let token = self.take();
        let is_infinity = token.text.ends_with(char::is_alphabetic);
        if number.abs() > limits::MAGNITUDE && !is_infinity {
            return Err(token.invalid("is past the limit of 1e100"));
        }
        Ok(number)
    }

    pub(super) fn finite(&mut self) -> Result<f64> {
        let number = self.number()?;
        if number.is_finite() { Ok(number) } else { Err(self.last.invalid("is not finite")) }
    }

    pub(super) fn degree(&mut self) -> Result<f64> {
        match self.number()? {
            degree @ 0.0..=1.0 => Ok(degree),
            _ => Err(self.last.invalid("is not between 0 and 1")),
        }
    }

    /// Reads the `: NAME;` after a keyword into `slot`. fuzzylite's `NONE` chooses nothing.
    pub(super) fn choice<T: Copy>(
        &mut self,
        slot: &mut Option<T>,
        names: &[(&str, T)],
    ) -> Result<()> {
        let keyword = self.last;
        if slot.is_some() {
            return Err(keyword.twice());
        }
        self.expect(":")?;
        if !self.accept("NONE") {
            let name = self.word("a name")?;
            let known = Vec::from_iter(names.iter().map(|&(known, _)| known));
            let what = format!("choice of {}", keyword.text.to_uppercase());
            let chosen = names.iter().find(|(known, _)| name.is(known));
            *slot = Some(chosen.ok_or_else(|| unknown(name, &what, &known))?.1);
        }
        self.expect(";")
    }

    pub(super) fn expected(&self, what: &str) -> Error {
        let next = self.peek();
        let found = match next.kind {
            Kind::End => "the end of the file".into(),
            _ => format!("`{}`", next.text.escape_debug()),
        };
        next.error(format!("expected {what}, found {found}"))
    }
}

/// The position of a name among the known ones. Its case counts only where it tells two apart.
pub(super) fn position(name: Token, known: &[&str]) -> Option<usize> {
    known.iter().position(|&it| it == name.text).or_else(|| known.iter().position(|it| name.is(it)))
}

/// The [`position`] of a name that must be known; `what` says what sort of name it is.
pub(super) fn resolve(name: Token, what: &str, known: &[&str]) -> Result<usize> {
    position(name, known).ok_or_else(|| unknown(name, what, known))
}

fn unknown(name: Token, what: &str, known: &[&str]) -> Error {
    let choices = match known {
        [] => "none is defined above this line".into(),
        _ => format!("expected one of: {}", known.join(", ")),
    };
    name.error(format!("unknown {what} `{}`; {choices}", name.text))
}
