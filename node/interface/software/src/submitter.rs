//! The shell that a job is submitted from.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// The shell that a job is submitted from.
#[derive(Clone)]
pub struct Submitter {
    /// What relative paths start from.
    pub directory: PathBuf,
    /// Its environment, which the tools inherit.
    pub variables: BTreeMap<OsString, OsString>,
}

impl Submitter {
    /// This process's environment, with paths that start from `directory`.
    pub fn new(directory: &Path) -> Self {
        let directory = std::path::absolute(directory.join(".")).unwrap_or(directory.into());
        Self { directory, variables: std::env::vars_os().collect() }
    }

    pub(crate) fn variable(&self, name: &str) -> Option<&str> {
        self.variables.get(OsStr::new(name))?.to_str().filter(|value| !value.is_empty())
    }

    pub(crate) fn path(&self, variable: &str) -> Option<PathBuf> {
        self.variable(variable).map(|path| self.directory.join(path))
    }

    /// The directory that a variable names, or its default under the home directory.
    pub(crate) fn path_or(&self, variable: &str, default: &str) -> Option<PathBuf> {
        self.path(variable).or_else(|| Some(self.path("HOME")?.join(default)))
    }

    pub(crate) fn search_path(&self) -> impl Iterator<Item = PathBuf> {
        std::env::split_paths(self.variable("PATH").unwrap_or_default())
            .map(|directory| self.directory.join(directory))
    }

    pub(crate) fn which(&self, program: &str) -> Option<PathBuf> {
        self.search_path().map(|directory| directory.join(program)).find(|it| is_executable(it))
    }

    /// Replaces each `${NAME}` that is set.
    pub(crate) fn expand(&self, text: &str) -> String {
        let value =
            |found: &regex_lite::Captures| self.variable(&found[1]).unwrap_or(&found[0]).to_owned();
        crate::files::regex(r"\$\{(\w+)\}").replace_all(text, value).into_owned()
    }
}

pub(crate) fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
}
