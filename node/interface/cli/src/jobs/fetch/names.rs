//! `fetch --by`: naming the tasks' directories after their values.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use smartgrid_api::table::TABLE;
use smartgrid_api::{
    CHECKPOINT_DIRECTORY, FAILED_DIRECTORY, LOGS_DIRECTORY, RUNNING_DIRECTORY, TaskView,
};

use crate::{Failure, Result};

/// The most bytes in a file's name.
const MAX_NAME: usize = 255;

pub(super) struct Names {
    by: Vec<String>,
    /// Each directory that ends in a task's number, with its new path.
    new: BTreeMap<PathBuf, PathBuf>,
    taken: BTreeSet<PathBuf>,
}

/// A path's start if it is set apart from the results, and the rest.
fn split(path: &Path) -> (&Path, &Path) {
    let below = |top| Some((top, path.strip_prefix(top).ok()?));
    [FAILED_DIRECTORY, LOGS_DIRECTORY, RUNNING_DIRECTORY, CHECKPOINT_DIRECTORY]
        .map(Path::new)
        .into_iter()
        .find_map(below)
        .unwrap_or(("".as_ref(), path))
}

impl Names {
    pub(super) fn by(by: Vec<String>) -> Self {
        Self { by, new: BTreeMap::new(), taken: BTreeSet::new() }
    }

    /// Gives a task of a sweep its new directory, if it has those values.
    pub(super) fn rename_task(&mut self, task: &mut TaskView) -> Result<()> {
        let values: Option<Vec<&str>> =
            self.by.iter().map(|it| Some(&**task.values.get(it)?)).collect();
        let Some(values) = values.filter(|it| !it.is_empty() && task.number.is_some()) else {
            return Ok(());
        };
        let mut name = values.join("_").replace(|c: char| c == '/' || c.is_control(), "_");
        // It must be no name that `fetch` itself uses, and must not lead upwards.
        if name.is_empty() || name.starts_with(['.', '_']) || name == TABLE {
            name.insert_str(0, &format!("{}=", self.by[0]));
        }
        name.truncate(name.floor_char_boundary(MAX_NAME));
        let old = split(task.directory.as_ref()).1;
        let new = old.with_file_name(name);
        if !self.taken.insert(new.clone()) {
            let names = Vec::from_iter(task.values.keys().map(String::as_str)).join(",");
            return Err(Failure::bad_input(format!(
                "two tasks would share the directory {}",
                new.display()
            ))
            .hint(format!("name values that tell them apart, such as --by {names}")));
        }
        self.new.insert(old.into(), new);
        task.directory = self.rename(task.directory.as_ref()).to_string_lossy().into();
        Ok(())
    }

    /// Fails if values were named, and no task has them.
    pub(super) fn check(&self) -> Result<()> {
        if self.by.is_empty() || !self.new.is_empty() {
            return Ok(());
        }
        Err(Failure::bad_input(format!(
            "no sweep of a command has the value {}",
            self.by.join(" with ")
        ))
        .hint("`smartgrid tasks` shows each task's values"))
    }

    /// Where a path of the job's archive goes.
    pub(super) fn rename(&self, path: &Path) -> PathBuf {
        let (top, rest) = split(path);
        let renamed = |old| {
            Some(top.iter().chain(self.new.get(old)?).chain(rest.strip_prefix(old).ok()?).collect())
        };
        rest.ancestors().find_map(renamed).unwrap_or_else(|| path.into())
    }
}
