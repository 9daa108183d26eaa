//! What a job says about the rows of a list or a table.

use std::collections::BTreeSet;

use super::suspect::Suspect;
use crate::{Diagnostic, ReadError};

/// The most texts in `skip_rows` and `keep_rows` together. Each row is compared with all.
const MAX_RULES: usize = 100;

/// What a job says about a file of values.
#[derive(Debug, Default)]
pub struct Rules<'a> {
    /// Where its user can say more.
    pub written_in: RulesIn,
    /// The names that the job uses, in lower case. They tell a header from a title or a remark.
    pub used: Option<&'a BTreeSet<String>>,
    /// The rows that begin with one of these get no task.
    pub skip: Vec<String>,
    /// Those that begin with one of these get a task, whatever they look like.
    pub keep: Vec<String>,
}

/// Where the rules for a file are written.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum RulesIn {
    /// Beside the file's name in a job file.
    JobFile,
    /// In the options of `submit` and `run`.
    Options,
    /// Nowhere: a step writes the file.
    #[default]
    Nowhere,
}

impl Rules<'_> {
    pub(super) fn validate(&self) -> Result<(), Diagnostic> {
        if self.skip.len() + self.keep.len() > MAX_RULES {
            return Err(Diagnostic::new(format!("the limit is {MAX_RULES} rows to skip or keep")));
        }
        if self.skip.iter().chain(&self.keep).any(|start| start.trim().is_empty()) {
            return Err(Diagnostic::new("a row to skip or keep is named by an empty text")
                .hint("give the words that it begins with"));
        }
        Ok(())
    }

    /// Whether a row gets a task, if the job says. A rule matches whole words, and the longest wins.
    pub(super) fn keeps(&self, row: impl FnOnce() -> String) -> Option<bool> {
        if self.skip.is_empty() && self.keep.is_empty() {
            return None;
        }
        let row = row();
        let begins = |start: &&String| {
            let is_in_word = |c: char| c.is_alphanumeric() || "_-.".contains(c);
            let rest = row.trim_start().strip_prefix(start.trim());
            rest.is_some_and(|it| {
                !(start.trim().ends_with(is_in_word) && it.starts_with(is_in_word))
            })
        };
        let longest = |rules: &[String]| rules.iter().filter(begins).map(String::len).max();
        let (keep, skip) = (longest(&self.keep), longest(&self.skip));
        keep.or(skip).map(|_| keep > skip)
    }

    pub(super) fn refusal(&self, suspect: Suspect, is_table: bool) -> ReadError {
        let Suspect { offset, what, start } = suspect;
        let noun = if is_table { "row" } else { "line" };
        let error = ReadError::new(offset, format!("this {noun} could be {what}, or a task's"));
        error.hint(match self.written_in {
            RulesIn::JobFile => format!(
                "beside the file's name, write skip_rows = [{start:?}] to leave it out, or \
                 keep_rows = [{start:?}] to give it a task"
            ),
            RulesIn::Options => format!(
                "add --skip-row '{start}' to leave it out, or --keep-row '{start}' to give it a task"
            ),
            RulesIn::Nowhere if is_table => "have the step that writes the file leave it out, or \
                 put its first cell in quotes, and the header's in none, to give it a task"
                .into(),
            RulesIn::Nowhere => "have the step that writes the file leave it out, or write a \
                 `csv` table with this value in quotes"
                .into(),
        })
    }
}
