//! Requirements for uv, and the little that must be known of them beforehand: which files they
//! use, and which indexes.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::pip_config;
use crate::error::Result;
use crate::{Submitter, files};

pub(crate) enum List {
    File(PathBuf),
    Text(String),
}

pub(crate) struct Requirements {
    pub list: List,
    /// What the paths of local packages start from.
    pub directory: PathBuf,
    /// The lines that say where packages come from, for a local package's build to use too.
    pub index_options: Vec<String>,
    /// pip's settings, as variables for uv.
    pub variables: Vec<(&'static str, String)>,
    /// Whether every dependency is listed, so that nothing is to be resolved.
    pub is_complete: bool,
}

struct Scan<'a> {
    submitter: &'a Submitter,
    included: BTreeSet<PathBuf>,
    links: Vec<PathBuf>,
    /// What may be a local package or a wheel.
    paths: Vec<PathBuf>,
    index_options: Vec<String>,
}

impl Requirements {
    pub(crate) fn of_file(
        path: &Path,
        submitter: &Submitter,
        read: &mut Vec<PathBuf>,
    ) -> Result<Self> {
        let mut scan = Scan::new(submitter);
        scan.file(path)?;
        // For pip, paths start from the current directory. That would fail if they are not there.
        let has_all =
            |directory: &Path| scan.paths.iter().all(|it| is_package(&directory.join(it)));
        let beside = files::parent(path);
        let is_relative = scan.paths.iter().any(|it| it.is_relative());
        let is_from_here = is_relative && (has_all(&submitter.directory) || !has_all(beside));
        let directory = if is_from_here { &submitter.directory } else { beside };
        Ok(scan.finish(List::File(path.into()), directory, read))
    }

    /// Of lines that would be a file in `directory`.
    pub(crate) fn of_lines(
        lines: &[String],
        directory: &Path,
        submitter: &Submitter,
        read: &mut Vec<PathBuf>,
    ) -> Result<Self> {
        let mut scan = Scan::new(submitter);
        let lines = lines.iter().map(|line| scan.line(line.trim(), directory));
        let text = lines.collect::<Result<Vec<_>>>()?.join("\n");
        Ok(scan.finish(List::Text(text), directory, read))
    }

    /// The dependencies of a project that is no package itself.
    pub(crate) fn of_project(file: &Path, submitter: &Submitter) -> Self {
        Scan::new(submitter).finish(List::File(file.into()), files::parent(file), &mut Vec::new())
    }
}

fn is_package(path: &Path) -> bool {
    path.is_file() || path.join("pyproject.toml").exists() || path.join("setup.py").exists()
}

impl<'a> Scan<'a> {
    fn new(submitter: &'a Submitter) -> Self {
        let (included, links, paths, index_options) = Default::default();
        Self { submitter, included, links, paths, index_options }
    }

    fn file(&mut self, path: &Path) -> Result<()> {
        if self.included.insert(path.canonicalize().unwrap_or(path.into())) {
            let text = files::read_text(path)?.replace("\\\n", " ");
            for line in text.lines() {
                self.line(line.trim(), files::parent(path))?;
            }
        }
        Ok(())
    }

    /// Returns a line that means the same in a file elsewhere.
    fn line(&mut self, written: &str, directory: &Path) -> Result<String> {
        let line = written.split(" #").next().unwrap_or_default();
        let line = line.split("\t#").next().unwrap_or_default().trim();
        let line = if line.contains("${") { self.submitter.expand(line) } else { line.into() };
        let (option, value) = if line.starts_with("--") {
            line.split_once([' ', '\t', '=']).unwrap_or((&line, ""))
        } else if line.starts_with('-') {
            line.split_at_checked(2).unwrap_or_default()
        } else {
            ("", &*line)
        };
        let value = value.trim_start_matches([' ', '\t', '=']).trim_matches(['"', '\'']);
        let local = |value: &str| {
            files::url_path(value).or_else(|| (!value.contains("://")).then(|| value.into()))
        };
        match (option, local(value)) {
            ("-r" | "--requirement" | "-c" | "--constraint", Some(path)) => {
                let path = directory.join(path);
                self.file(&path)?;
                return Ok(format!("{option} {}", files::file_url(&path)));
            }
            ("-f" | "--find-links", Some(path)) => {
                let beside = directory.join(&path);
                let path =
                    if beside.exists() { beside } else { self.submitter.directory.join(path) };
                let line = format!("{option} {}", files::file_url(&path));
                self.links.push(path);
                self.index_options.push(line.clone());
                return Ok(line);
            }
            (
                "-f" | "--find-links" | "-i" | "--index-url" | "--extra-index-url" | "--no-index",
                _,
            ) => {
                self.index_options.push(line.clone());
            }
            ("" | "-e" | "--editable", _) if !value.starts_with('#') => {
                let value = value.split_once(" @ ").map_or(value, |it| it.1);
                let value = value.split(['[', ';']).next().unwrap_or_default().trim();
                let is_path = value.starts_with('.') || value.contains('/') || !option.is_empty();
                self.paths.extend(local(value).filter(|_| is_path));
            }
            _ => {}
        }
        Ok(written.into())
    }

    fn finish(self, list: List, directory: &Path, read: &mut Vec<PathBuf>) -> Requirements {
        read.extend(self.included.into_iter().chain(self.links));
        let variables = pip_config::indexes(self.submitter);
        let mut index_options = self.index_options;
        // As comments, these are part of the cache's key and mean nothing to uv.
        index_options.extend(variables.iter().map(|(name, value)| format!("# {name}={value}")));
        // uv lets a variable override the file, and pip does the reverse.
        let names_index =
            index_options.iter().any(|it| it.starts_with("-i") || it.starts_with("--index-url"));
        let variables = variables.into_iter().filter(|it| !(names_index && it.0 == "UV_INDEX_URL"));
        let variables = variables.collect();
        Requirements {
            list,
            directory: directory.into(),
            index_options,
            variables,
            is_complete: false,
        }
    }
}
