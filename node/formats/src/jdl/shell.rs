//! What a shell would make of a text, worked out in advance.
//!
//! gLite and DIRAC hand `Arguments` and `Environment` to a shell at the site. A task has none
//! around it, so quotes and variables are settled here, and the rest is reported.

use std::collections::BTreeMap;

use smartgrid_proto::limits;

/// What stands for `$PATH`: the one that a task has by default.
const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// Signs that mean something to a shell outside quotes.
const OPERATORS: &str = "|&;<>()*";

/// Signs that a shell may expand, and that are as often meant as they stand, as in a URL.
const WILDCARDS: &str = "?[";

/// Something in a text that cannot be settled exactly.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Caveat {
    /// An unset variable in a command. The grid was meant to set it, so the job cannot work.
    Unset(String),
    /// An unset variable elsewhere, which is read as empty.
    Empty(String),
    /// A variable for one of the task's directories, for which `.` stands.
    Directory(String),
    /// What only a shell at the site could do or know.
    Shell(String),
    /// A sign that a shell might have expanded.
    Literal(char),
    /// A quote that is never closed.
    Unclosed,
    /// More text than a command can have.
    TooLong,
}

/// Reads templates, and notes what it cannot resolve exactly.
pub(super) struct Shell<'a> {
    variables: &'a BTreeMap<String, String>,
    keeps_unset: bool,
    expanded: usize,
    pub(super) caveats: Vec<Caveat>,
}

impl<'a> Shell<'a> {
    /// A variable that is unset is empty, unless it is to be kept as it is written.
    pub(super) fn new(variables: &'a BTreeMap<String, String>, keeps_unset: bool) -> Self {
        Self { variables, keeps_unset, expanded: 0, caveats: Vec::new() }
    }

    /// A text as if it stood in double quotes.
    pub(super) fn expand(&mut self, mut rest: &str) -> String {
        let mut text = String::new();
        while let Some(c) = next(&mut rest) {
            self.quoted(c, &mut rest, &mut text);
        }
        text
    }

    /// The words of a command line.
    pub(super) fn split(&mut self, mut rest: &str) -> Vec<String> {
        let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
        while let Some(c) = next(&mut rest) {
            let plain = match (quote, c) {
                (Some(open), _) if c == open => {
                    quote = None;
                    continue;
                }
                (Some('\''), _) => c,
                (Some(_), _) => {
                    self.quoted(c, &mut rest, word.get_or_insert_default());
                    continue;
                }
                (None, '"' | '\'') => {
                    quote = Some(c);
                    word.get_or_insert_default();
                    continue;
                }
                (None, '$') => {
                    self.variable(&mut rest).chars().for_each(|c| add(c, &mut word, &mut words));
                    continue;
                }
                (None, '\\') => {
                    // gLite's manual writes `\\\&` for `&`, which is `\\&` by now.
                    let doubled = rest.strip_prefix('\\');
                    rest = doubled.filter(|it| it.starts_with(is_operator)).unwrap_or(rest);
                    next(&mut rest).unwrap_or(c)
                }
                (None, _) => {
                    if is_operator(c) || c == '`' {
                        self.caveats.push(Caveat::Shell(c.into()));
                    } else if WILDCARDS.contains(c) || c == '~' && word.is_none() {
                        self.caveats.push(Caveat::Literal(c));
                    }
                    add(c, &mut word, &mut words);
                    continue;
                }
            };
            word.get_or_insert_default().push(plain);
        }
        self.caveats.extend(quote.map(|_| Caveat::Unclosed));
        words.extend(word);
        words
    }

    fn quoted(&mut self, c: char, rest: &mut &str, text: &mut String) {
        match c {
            '$' => text.push_str(&self.variable(rest)),
            '\\' if rest.starts_with(['$', '`', '"', '\\']) => text.extend(next(rest)),
            _ => {
                self.caveats.extend((c == '`').then(|| Caveat::Shell(c.into())));
                text.push(c);
            }
        }
    }

    /// The value of the variable that is named after a `$`.
    fn variable(&mut self, rest: &mut &str) -> String {
        let braced = rest.strip_prefix('{');
        let inner = braced.unwrap_or(rest);
        let end = inner.find(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let (name, after) = inner.split_at(end.unwrap_or(inner.len()));
        let after = if braced.is_some() { after.strip_prefix('}') } else { Some(after) };
        let Some(after) = after.filter(|_| !name.is_empty()) else {
            let special = rest.chars().next().filter(|&c| "({$?!#@".contains(c));
            self.caveats.extend(special.map(|c| Caveat::Shell(format!("${c}"))));
            return "$".into();
        };
        let written = format!("${}", &rest[..rest.len() - after.len()]);
        *rest = after;
        let (value, caveat) = match (self.variables.get(name), name) {
            _ if self.expanded > limits::COMMAND_BYTES => ("", Some(Caveat::TooLong)),
            (Some(value), _) => (value.as_str(), None),
            (_, "PATH") => (PATH, None),
            (_, "HOME" | "PWD" | "TMPDIR") => (".", Some(Caveat::Directory(name.into()))),
            _ if name.starts_with("SMARTGRID_") => {
                (&*written, Some(Caveat::Shell(written.clone())))
            }
            _ if self.keeps_unset => (&*written, Some(Caveat::Unset(name.into()))),
            _ => ("", Some(Caveat::Empty(name.into()))),
        };
        self.expanded += value.len();
        self.caveats.extend(caveat);
        value.to_owned()
    }
}

fn is_operator(c: char) -> bool {
    OPERATORS.contains(c)
}

fn next(rest: &mut &str) -> Option<char> {
    let mut chars = rest.chars();
    let c = chars.next();
    *rest = chars.as_str();
    c
}

/// Adds a character outside quotes, where white space ends a word.
fn add(c: char, word: &mut Option<String>, words: &mut Vec<String>) {
    if c.is_ascii_whitespace() {
        words.extend(word.take());
    } else {
        word.get_or_insert_default().push(c);
    }
}
