//! Finds the option that would have given a failed task what it lacked.

use std::path::{Path, PathBuf};

use crate::python::installed::{distributions, site_packages};
use crate::submitter::is_executable;
use crate::{Submitter, files};

/// What is known of a task that failed.
#[derive(Debug, Clone, Copy)]
pub enum Failure<'a> {
    /// The end of its standard error.
    Stderr(&'a str),
    /// Its program, which the site did not find.
    NoProgram(&'a str),
}

enum Missing<'a> {
    Module(&'a str),
    RPackage(&'a str),
    Program(&'a str),
}

/// The option to add, such as `--pip .venv`, if an environment of the submitter's has the Python
/// module, R package or program that the task lacked.
pub fn hint(failure: Failure, submitter: &Submitter) -> Option<String> {
    let missing = match failure {
        Failure::NoProgram(name) => Missing::Program(name),
        Failure::Stderr(text) => text.lines().rev().find_map(Missing::in_line)?,
    };
    let active = ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(|it| submitter.path(it));
    let on_path = submitter.search_path().filter_map(|it| Some(it.parent()?.to_owned()));
    let nearby =
        [".venv", "venv", "env", ".pixi/envs/default"].map(|it| submitter.directory.join(it));
    active.chain(on_path).chain(nearby).find_map(|prefix| {
        let markers = [("pyvenv.cfg", "--pip"), ("conda-meta", "--conda")];
        let (_, option) = markers.into_iter().find(|it| prefix.join(it.0).exists())?;
        missing.is_in(&prefix).then_some(())?;
        let path = prefix.strip_prefix(&submitter.directory).unwrap_or(&prefix).to_str()?;
        Some(format!(
            "{option} {}",
            shlex::try_quote(if path.is_empty() { "." } else { path }).ok()?
        ))
    })
}

impl<'a> Missing<'a> {
    fn in_line(line: &'a str) -> Option<Self> {
        if !["No module", "no package", "not found", "No such"].iter().any(|it| line.contains(it)) {
            return None;
        }
        let find = |pattern| Some(files::regex(pattern).captures(line)?.get(1)?.as_str());
        let programs = [
            r"command not found: ([\w.+-]+)",
            r"(?:^|: )([\w.+-]+): (?:command )?not found",
            r"env: \W?([\w.+-]+)\W?: No such file",
            r"No such file or directory: '([\w.+-]+)'",
        ];
        (find(r"No module named '?(\w+(?:\.\w+)*)").map(Self::Module))
            .or_else(|| find(r"there is no package called \W([\w.]+)").map(Self::RPackage))
            .or_else(|| programs.into_iter().find_map(find).map(Self::Program))
    }

    fn is_in(&self, prefix: &Path) -> bool {
        match *self {
            Self::Program(name) => {
                !name.contains('/') && is_executable(&prefix.join("bin").join(name))
            }
            // What R installed by itself does not travel.
            Self::RPackage(name) => {
                let records = format!("conda-meta/*-{}-*.json", name.to_lowercase());
                prefix.join("lib/R/library").join(name).exists()
                    && !files::matching(prefix, &records).is_empty()
            }
            Self::Module(name) => {
                let name = name.replace('.', "/");
                module_path(prefix).iter().any(|directory| {
                    directory.join(&name).is_dir()
                        || directory.join(format!("{name}.py")).exists()
                        || !files::matching(directory, &format!("{name}.*so")).is_empty()
                })
            }
        }
    }
}

/// Where the modules are that would travel with an environment.
fn module_path(prefix: &Path) -> Vec<PathBuf> {
    let editable = distributions(prefix)
        .into_iter()
        .flatten()
        .filter_map(|it| Some(it.editable()?.to_owned()));
    let editable = editable.flat_map(|root| ["src", "lib", "python", ""].map(|it| root.join(it)));
    site_packages(prefix).into_iter().chain(editable).collect()
}
