//! A vocabulary file as it is written.

use std::collections::BTreeMap;

use serde::Deserialize;
use toml::Spanned;
use toml_parser::{Source, lexer::TokenKind};

use super::names::checked;
use crate::{FeatureError, Vocabulary};

/// More than any key of the format has.
const MAX_DOTS: usize = 8;

/// A validation error, and its offset in the file.
pub(super) struct ErrorAt(pub(super) usize, pub(super) String);

impl ErrorAt {
    pub(super) fn at(name: &SpannedName, cause: String) -> Self {
        Self(name.span().start, cause)
    }
}

/// A name, and where it stands.
pub(super) type SpannedName = Spanned<Name>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct File {
    pub(super) structure: BTreeMap<SpannedName, Kind<Part>>,
    pub(super) behaviour: BTreeMap<SpannedName, Kind<Behaviour>>,
    pub(super) label: BTreeMap<SpannedName, Kind<Label>>,
    pub(super) figure: BTreeMap<SpannedName, Figure>,
}

impl File {
    pub(super) fn read(text: &str) -> Result<Self, ErrorAt> {
        let limit = Vocabulary::MAX_FILE_BYTES;
        if text.len() > limit {
            return Err(ErrorAt(0, format!("the file is past the limit of {limit} bytes")));
        }
        refuse_long_keys(text)?;
        toml::from_str(text).map_err(|error| {
            let message = error.message().replace(char::is_control, " ");
            ErrorAt(error.span().map_or(0, |span| span.start), message)
        })
    }
}

/// The parser's own limits on dots and on brackets multiply, to a depth that overflows the stack.
fn refuse_long_keys(text: &str) -> Result<(), ErrorAt> {
    let mut dots = 0;
    for token in Source::new(text).lex() {
        match token.kind() {
            TokenKind::Dot if dots == MAX_DOTS => {
                return Err(ErrorAt(token.span().start(), "this key has too many parts".into()));
            }
            TokenKind::Dot => dots += 1,
            TokenKind::Equals | TokenKind::Comma | TokenKind::Newline => dots = 0,
            _ => {}
        }
    }
    Ok(())
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, bound = "Word: Default + Deserialize<'de>")]
pub(super) struct Kind<Word> {
    pub(super) synonyms: Vec<SpannedName>,
    pub(super) words: BTreeMap<SpannedName, Word>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table, such as {} or { is = [\"blas\"] }")]
pub(super) struct Part {
    pub(super) synonyms: Vec<SpannedName>,
    pub(super) is: Vec<SpannedName>,
    pub(super) programs: Vec<String>,
    pub(super) libraries: Vec<String>,
    pub(super) gpus: Option<u32>,
    pub(super) require: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table, such as { figure = 50 }")]
pub(super) struct Behaviour {
    pub(super) synonyms: Vec<SpannedName>,
    pub(super) figure: Option<f64>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table, such as { figures = { latency = 2 } }")]
pub(super) struct Label {
    pub(super) synonyms: Vec<SpannedName>,
    pub(super) figures: BTreeMap<Name, Finite>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table, such as { default = 2 }")]
pub(super) struct Figure {
    pub(super) synonyms: Vec<SpannedName>,
    pub(super) units: BTreeMap<String, Finite>,
    pub(super) default: Option<Finite>,
}

/// A name as it is written, so that two spellings of one stay two keys.
#[derive(PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Name(pub(super) String);

impl TryFrom<String> for Name {
    type Error = FeatureError;

    fn try_from(name: String) -> Result<Self, FeatureError> {
        checked(&name).map(|_| Self(name))
    }
}

#[derive(Deserialize)]
#[serde(try_from = "f64")]
pub(super) struct Finite(pub(super) f64);

impl TryFrom<f64> for Finite {
    type Error = &'static str;

    fn try_from(number: f64) -> Result<Self, Self::Error> {
        number.is_finite().then_some(Self(number)).ok_or("expected a finite number")
    }
}
