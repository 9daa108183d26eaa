//! The options of `rerun`, which go over those that a job was submitted with.

use serde_json::{Map, Value};

use super::JobOptions;
use crate::{Failure, Result};

/// These add to the earlier ones. Any other replaces them.
const ADDING: [&str; 8] =
    ["env", "require", "feature", "input", "data", "output", "uses", "checkpoint"];

impl JobOptions {
    /// Those that were given, by name.
    pub(crate) fn given(&self) -> serde_json::Result<Map<String, Value>> {
        let mut all: Map<_, _> = serde_json::from_value(serde_json::to_value(self)?)?;
        all.retain(|_, it| {
            !it.is_null() && *it != false && it.as_array().is_none_or(|it| !it.is_empty())
        });
        Ok(all)
    }

    /// Whether any is a path on this machine.
    pub(crate) fn name_paths(&self) -> bool {
        let paths = [&self.project, &self.pip, &self.conda, &self.each_line, &self.commands];
        paths.into_iter().flatten().count() + self.input.len() + self.data.len() > 0
    }

    pub(crate) fn over(self, mut earlier: Map<String, Value>) -> Result<Self> {
        let mut lists = Self::from_given(earlier.clone())?.for_each;
        for (name, values) in &self.for_each {
            match lists.iter_mut().find(|(known, _)| known == name) {
                Some((_, known)) => known.clone_from(values),
                None => lists.push((name.clone(), values.clone())),
            }
        }
        if self.array.is_some() || self.each_line.is_some() || !self.for_each.is_empty() {
            earlier.remove("array");
        }
        if self.array.is_some() {
            lists.clear();
            earlier.remove("each_line");
        }
        if self.replicate || !self.keeper.is_empty() {
            earlier.remove("no_replicate");
        }
        for (name, value) in self.given().map_err(Failure::bad_input)? {
            match (earlier.get_mut(&name), value) {
                (Some(Value::Array(items)), Value::Array(more)) if ADDING.contains(&&*name) => {
                    items.retain(|item| !more.contains(item));
                    items.extend(more);
                }
                (_, value) => drop(earlier.insert(name, value)),
            }
        }
        Ok(Self { for_each: lists, after: self.after, ..Self::from_given(earlier)? })
    }

    pub(crate) fn from_given(given: Map<String, Value>) -> Result<Self> {
        let unreadable = |cause| Failure::bad_input(format!("its options cannot be read: {cause}"));
        serde_json::from_value(given.into()).map_err(unreadable)
    }
}
