//! Files on the submitter's machine, and where a task finds them.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};
use smartgrid_proto::{ParseError, RelPath};

/// A file or directory to be staged.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Input {
    /// Where it lies on the submitter's machine: absolute, or relative to the job file. Or its
    /// [`url`](Self::url).
    pub source: PathBuf,
    /// Where it lands in the task's directory.
    pub target: RelPath,
}

/// The files that are sent along with one step.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Sent {
    /// For all its tasks, in the order of the targets. None repeats what another brings.
    pub inputs: Vec<Input>,
    /// For the points that pick them.
    pub stock: Vec<Input>,
    /// Both paths of each are templates, which name a file for each point of its sweep.
    pub picked: Vec<Input>,
    /// Likewise, each with the directory that it starts from, which is not the job file's.
    pub picked_elsewhere: Vec<(PathBuf, Input)>,
    /// The files from which its sweep's values were read.
    pub sheets: Vec<Sheet>,
    /// For all its tasks: the files whose content is in the job file. One that begins with `#!`
    /// can be run.
    pub texts: BTreeMap<RelPath, String>,
    /// The directory that its tasks start in a copy of.
    pub project: Option<PathBuf>,
    /// The paths and patterns in that directory to which the copy is narrowed.
    pub uses: Option<Vec<RelPath>>,
    /// Where its Python packages are listed or installed.
    pub pip: Option<PathBuf>,
    /// Likewise for its conda packages.
    pub conda: Option<PathBuf>,
}

/// A list or a table, for messages that point at one of its rows.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Sheet {
    /// Its path, as the user wrote it.
    pub file: String,
    /// The name of its first value, in any case.
    pub first_column: String,
    /// The line on which each row begins.
    pub lines: Vec<u32>,
}

/// The files beside a job file, from which its sweeps take values. An error is its cause in words.
pub trait Files {
    /// A file's content, up to just past [`MAX_TABLE_BYTES`](crate::MAX_TABLE_BYTES).
    fn read(&self, path: &str) -> Result<Vec<u8>, String>;
    /// The paths that match a pattern, in order, and absolute only if it is.
    fn glob(&self, pattern: &str) -> Result<Vec<String>, String>;
}

impl Input {
    /// The `http:`, `https:` or `s3:` URL from which the submitting command fetches it, if it is not local.
    pub fn url(&self) -> Option<&str> {
        Self::url_of(&self.source)
    }

    /// A source as such a URL, if it is one.
    pub fn url_of(source: &Path) -> Option<&str> {
        source.to_str().filter(|source| remote_location(source).is_some())
    }

    /// Its source and its target, where both are templates.
    pub(crate) fn templates(&self) -> [&str; 2] {
        [self.source.to_str().unwrap_or_default(), self.target.as_str()]
    }

    /// A path below the base keeps its place. An absolute one, one through `..`, or a URL lands
    /// under its last name.
    pub fn from_path(path: &str) -> Result<Self, ParseError> {
        if let Some(location) = remote_location(path) {
            let location = location.split(['?', '#']).next().unwrap_or_default();
            let name = location.split_once('/').and_then(|(_, path)| path.rsplit('/').next());
            return Ok(Self { source: path.into(), target: name.unwrap_or_default().parse()? });
        }
        let source = Path::new(path);
        let leaves =
            source.has_root() || source.components().any(|part| part == Component::ParentDir);
        let last_name = source.file_name().and_then(|name| name.to_str()).filter(|_| leaves);
        Ok(Self { source: source.into(), target: last_name.unwrap_or(path).parse()? })
    }

    /// Likewise for one of the paths that a pattern or a template stands for. From outside, it
    /// keeps the names from the first that varies, so that no two land in one place.
    pub fn from_pattern(path: &str, pattern: &str) -> Result<Self, ParseError> {
        let input = Self::from_path(path)?;
        let varying =
            input.source.strip_prefix(Self::fixed_part(pattern)).ok().and_then(Path::to_str);
        let is_below = path.parse::<RelPath>().is_ok() || input.url().is_some();
        match varying.filter(|rest| !is_below && !rest.is_empty()) {
            Some(rest) => Ok(Self { target: rest.parse()?, ..input }),
            None => Ok(input),
        }
    }

    /// The names of a pattern or a template, up to the first that varies.
    pub fn fixed_part(pattern: &str) -> PathBuf {
        let varies = |name: &str| name.contains(['*', '?', '[']) || name.contains("{{");
        let names = Path::new(pattern).components().filter(|name| *name != Component::CurDir);
        names.take_while(|name| !varies(&name.as_os_str().to_string_lossy())).collect()
    }

    /// Whether staging this also brings `other` to its target, being it or its directory.
    pub(crate) fn covers(&self, other: &Self) -> bool {
        let below = other.target.as_ref().strip_prefix(&self.target);
        below.is_ok_and(|below| {
            Path::new(".").join(&self.source).join(below) == Path::new(".").join(&other.source)
        })
    }
}

/// What stands before and after a URI's first colon, if the former could be a scheme.
pub(crate) fn split_scheme(uri: &str) -> Option<(&str, &str)> {
    let is_in_scheme = |c: char| c.is_ascii_alphanumeric() || "+-.".contains(c);
    uri.split_once(':').filter(|(scheme, _)| scheme.chars().all(is_in_scheme))
}

/// What follows `http://`, `https://` or `s3://`.
fn remote_location(text: &str) -> Option<&str> {
    let is_remote =
        |scheme: &str| ["http", "https", "s3"].iter().any(|web| scheme.eq_ignore_ascii_case(web));
    text.split_once("://").filter(|(scheme, _)| is_remote(scheme)).map(|(_, location)| location)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_from_outside_lands_under_its_last_name() {
        let target = |path| Input::from_path(path).map(|input| input.target.to_string()).ok();
        assert_eq!(target("./data/a.csv").unwrap(), "data/a.csv");
        assert_eq!(target("/srv/data/").unwrap(), "data");
        assert_eq!(target("../data/a.csv").unwrap(), "a.csv");
        assert_eq!(target("data/../../a.csv").unwrap(), "a.csv");
        let kept = |path, pattern| Input::from_pattern(path, pattern).unwrap().target.to_string();
        assert_eq!(kept("../runs/a/in.txt", "../runs/*/in.txt"), "a/in.txt");
        assert_eq!(kept("/srv/{{x}}/in.txt", "/srv/{{x}}/in.txt"), "{{x}}/in.txt");
        assert_eq!(kept("runs/a", "runs/*"), "runs/a");
        assert_eq!(target("HTTPS://lab.example/a/b.csv?v=1/2").unwrap(), "b.csv");
        for nameless in ["http://lab.example", "", ".", "..", "/", "a/.."] {
            assert_eq!(target(nameless), None, "{nameless}");
        }
    }
}
