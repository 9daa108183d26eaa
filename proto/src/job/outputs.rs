//! Which paths a task's declared outputs stand for.

use std::collections::BTreeSet;

use glob::Pattern;

use super::Form;
use crate::RelPath;

/// A task's declared outputs. Each stands for itself, and for the paths that it matches.
#[derive(Debug, Default)]
pub struct DeclaredOutputs<'a> {
    names: BTreeSet<&'a str>,
    patterns: Vec<Pattern>,
}

impl<'a> FromIterator<&'a RelPath> for DeclaredOutputs<'a> {
    fn from_iter<I: IntoIterator<Item = &'a RelPath>>(outputs: I) -> Self {
        let names = BTreeSet::from_iter(outputs.into_iter().map(RelPath::as_str));
        Self { patterns: names.iter().filter_map(|name| Self::pattern(name)).collect(), names }
    }
}

impl DeclaredOutputs<'_> {
    /// An output as a pattern, if it can be one.
    pub fn pattern(output: &str) -> Option<Pattern> {
        output.contains(['*', '?', '[']).then(|| Pattern::new(output).ok())?
    }

    /// Whether a path is one of them, or lies in one.
    pub fn cover(&self, path: &RelPath) -> bool {
        path.places().any(|place| {
            self.names.contains(place)
                || self.patterns.iter().any(|it| it.matches_with(place, Form::MATCHING))
        })
    }

    /// Whether any is a pattern.
    pub fn has_patterns(&self) -> bool {
        !self.patterns.is_empty()
    }
}
