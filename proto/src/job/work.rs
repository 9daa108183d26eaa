//! A task as it travels: what it shares with its step's others, and what is its own.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::error::within;
use super::{Action, Replacement, Result, ValidationError, Values, limits, template, variables};
use crate::codec::Extensions;
use crate::{FileEntry, Object, RelPath, Resume, codec};

/// An action, and the files that it finds in its directory.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Work {
    /// What runs.
    pub action: Action,
    /// Its inputs.
    pub inputs: Vec<FileEntry>,
}

/// What sets one task apart from the others of its step.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Point {
    /// Its array value, else its position in its sweep.
    pub number: u64,
    /// They fill its placeholders, and are added to its environment.
    pub values: Values,
    /// The inputs that it alone is given.
    pub inputs: Vec<FileEntry>,
    /// The checkpoint that it goes on from.
    pub resume: Option<Resume>,
    /// The fields of a later release.
    pub unknown: Extensions,
}

impl From<Action> for Work {
    fn from(action: Action) -> Self {
        Self { action, inputs: Vec::new() }
    }
}

impl Point {
    /// A template, filled for this task.
    pub fn fill(&self, template: &str) -> Result<String> {
        self.check_growth([template])?;
        let number = self.number.to_string();
        let value_of = |name: &str| match name {
            "task" => Some(number.as_str()),
            _ => self.values.get(name).map(String::as_str),
        };
        template::fill(template, value_of).map_err(|name| ValidationError::UnknownPlaceholder {
            name: name.to_owned(),
            known: self.values.keys().cloned().collect(),
        })
    }

    /// A long value in many placeholders must be refused before it has filled the memory.
    fn check_growth<'a>(&self, templates: impl IntoIterator<Item = &'a str>) -> Result<()> {
        let names = templates.into_iter().flat_map(template::names);
        let bytes = names.filter_map(|name| self.values.get(name)).map(String::len).sum();
        within("bytes of values in one command", bytes, limits::COMMAND_BYTES)
    }

    /// An action as this task runs it.
    pub fn action(&self, template: &Action) -> Result<Action> {
        self.check_growth(template.templates())?;
        let mut action = template.rewritten(|text| self.fill(text))?;
        variables::check(template, self.values.keys().map(String::as_str))?;
        for (name, value) in self.values.iter().filter(|it| !variables::controls_loading(it.0)) {
            action.env.entry(name.clone()).or_insert_with(|| value.clone());
        }
        action.validate_command()?;
        Ok(action)
    }
}

impl Work {
    /// All that a site must have before it can start.
    pub fn objects(&self) -> impl Iterator<Item = Object> + '_ {
        self.inputs.iter().filter_map(FileEntry::object).chain(self.action.objects())
    }

    /// The work of one task, with no placeholder left.
    pub fn at(self: &Arc<Self>, point: &Point) -> Result<Arc<Self>> {
        let is_plain = point.values.is_empty()
            && point.inputs.is_empty()
            && !self.action.templates().any(|text| text.contains("{{"));
        let work = if is_plain {
            Arc::clone(self)
        } else {
            let inputs = FileEntry::overlay(self.inputs.iter().chain(&point.inputs).cloned());
            Arc::new(Self { action: point.action(&self.action)?, inputs })
        };
        within("inputs for one task", work.inputs.len(), limits::GATHERED)?;
        let is_file =
            |path: &RelPath| work.inputs.iter().any(|it| it.path == *path && it.blob().is_some());
        for Replacement { file, .. } in &work.action.replacements {
            let blob = work.inputs.iter().find(|it| it.path == *file).and_then(FileEntry::blob);
            let size = blob.ok_or_else(|| ValidationError::NothingToReplace(file.clone()))?.size;
            let what = "bytes in a file with texts to replace";
            within(what, size.0 as usize, limits::REPLACED_BYTES)?;
        }
        match &work.action.stdin {
            Some(path) if !is_file(path) => Err(ValidationError::StdinNotStaged(path.clone())),
            _ => Ok(work),
        }
    }

    /// Checks all that can be known without a site or a point.
    pub fn validate(&self) -> Result<()> {
        self.action.validate()?;
        validate_tree(&self.inputs)?;
        within("inputs for one task", self.inputs.len(), limits::GATHERED)?;
        within("bytes in one task's description", codec::length(self), limits::TASK_BYTES)
    }
}

pub(super) fn validate_object(object: Object) -> Result<()> {
    let Object::Tree(tree) = object else { return Ok(()) };
    within("files and directories in one directory", tree.entries as usize, limits::TREE_ENTRIES)
}

pub(super) fn validate_tree(entries: &[FileEntry]) -> Result<()> {
    entries.iter().filter_map(FileEntry::object).try_for_each(validate_object)?;
    let files = entries.iter().filter(|entry| entry.blob().is_some());
    let files: BTreeSet<&str> = files.map(|entry| entry.path.as_str()).collect();
    let mut seen = BTreeSet::new();
    for FileEntry { path, .. } in entries {
        let twice = (!seen.insert(path)).then_some(path.as_str());
        if let Some(clash) = twice.or_else(|| path.ancestors().find(|it| files.contains(it))) {
            return Err(ValidationError::InputClash(clash.to_owned()));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Blob, FileKind, Hash, Size};

    fn files(paths: &[&str]) -> Vec<FileEntry> {
        let blob = Blob { hash: Hash::of(b""), size: Size(0) };
        let kind = FileKind::File { blob, executable: false };
        paths.iter().map(|path| FileEntry::new(path.parse().unwrap(), kind)).collect()
    }

    fn bound(value: &str) -> Result<Arc<Work>> {
        let action = Action {
            executable: "echo".into(),
            arguments: vec!["{{x}}".into(), "{{task}}".into()],
            outputs: vec!["out/{{x}}".parse().unwrap()],
            ..Action::default()
        };
        let values = [("x".into(), value.into())].into();
        let point = Point { number: 7, values, inputs: files(&["a/b", "c"]), ..Point::default() };
        Arc::new(Work { action, inputs: files(&["a", "c/d", "e"]) }).at(&point)
    }

    #[test]
    fn inputs_must_form_a_tree() {
        assert_eq!(validate_tree(&files(&["a/b", "a/c"])), Ok(()));
        for inputs in [["a", "a"], ["a/b", "a"]] {
            assert_eq!(
                validate_tree(&files(&inputs)),
                Err(ValidationError::InputClash("a".into()))
            );
        }
    }

    #[test]
    fn a_value_fills_one_word_and_a_tasks_own_files_replace_what_is_in_their_way() {
        let work = bound("a 'b' $(c)").unwrap();
        assert_eq!(work.action.arguments, ["a 'b' $(c)", "7"]);
        assert_eq!(work.action.env["x"], "a 'b' $(c)");
        assert_eq!(work.inputs, files(&["a/b", "c", "e"]));
    }

    #[test]
    fn placeholders_cannot_multiply_a_value_past_the_limit() {
        let point =
            Point { values: [("x".into(), "v".repeat(100_000))].into(), ..Point::default() };
        assert!(matches!(
            point.fill(&"{{x}}".repeat(100_000)),
            Err(ValidationError::PastLimit { .. })
        ));
    }

    #[test]
    fn a_value_cannot_lead_a_path_out_of_the_directory() {
        assert_eq!(bound("../../x"), Err(ValidationError::BadPath("out/../../x".into())));
    }
}
