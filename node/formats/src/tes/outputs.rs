//! Which of the files that a task leaves go to which URL.

use glob::Pattern;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use smartgrid_proto::{ContainerPath, FileEntry, Form, RelPath};

use super::{FileType, Location, TaskOutput, in_field, place};

const IN_A_URL: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// One of a task's outputs.
#[derive(Debug, Clone)]
pub struct Delivery {
    /// Where it goes.
    pub to: Location,
    /// What comes home for it: the output itself, or the directory in which its wildcards match.
    pub path: RelPath,
    /// Whether that is known to be a directory.
    pub(super) is_directory: bool,
    url: String,
    wildcards: Option<Wildcards>,
}

#[derive(Debug, Clone)]
struct Wildcards {
    pattern: Pattern,
    /// What is taken off the start of a match, both without their first `/`.
    prefix: String,
}

impl Delivery {
    pub(super) fn new(output: &TaskOutput) -> Result<Self, String> {
        let (to, url) = (output.url.parse().map_err(in_field("url"))?, output.url.clone());
        let path = place(&output.path).map_err(in_field("path"))?;
        let Some(first) = first_wildcard(path.as_str()) else {
            let is_directory =
                output.kind == Some(FileType::Directory) || output.path.ends_with('/');
            return Ok(Self { to, path, is_directory, url, wildcards: None });
        };
        let fixed = &path.as_str()[..first];
        let directory = fixed.rsplit_once('/').and_then(|(directory, _)| directory.parse().ok());
        let directory =
            directory.ok_or(".path: wildcards can only match below a directory, such as /out/*")?;
        let prefix = output.path_prefix.as_deref();
        let prefix = prefix.ok_or(": a `path` with wildcards needs a `path_prefix`")?;
        let prefix = prefix.strip_prefix('/').filter(|prefix| fixed.starts_with(prefix));
        let prefix = prefix
            .ok_or_else(|| format!(".path_prefix: it must be /{fixed}, or a start of that"))?;
        let pattern = pattern(path.as_str()).map_err(in_field("path"))?;
        let wildcards = Some(Wildcards { pattern, prefix: prefix.into() });
        Ok(Self { to, path: directory, is_directory: true, url, wildcards })
    }

    /// Those of a task's results that belong to it, each with its path below the URL. The output
    /// itself has none.
    pub fn select<'a>(
        &self,
        results: &'a [FileEntry],
    ) -> Result<Vec<(&'a FileEntry, Option<RelPath>)>, String> {
        let mut selected = Vec::new();
        for entry in results.iter().filter(|entry| entry.path.as_ref().starts_with(&self.path)) {
            let path = entry.path.as_str();
            let below = match &self.wildcards {
                // As with `cp`, a file goes into a URL that is written as a directory's.
                None if entry.path == self.path => path
                    .rsplit('/')
                    .next()
                    .filter(|_| entry.blob().is_some() && self.url.ends_with('/')),
                None => Some(&path[self.path.as_str().len()..]),
                Some(Wildcards { pattern, prefix }) => {
                    let mut places = entry.path.ancestors().chain([path]);
                    if !places.any(|it| pattern.matches_with(it, Form::MATCHING)) {
                        continue;
                    }
                    path.strip_prefix(prefix)
                }
            };
            let below = below.map(|below| below.trim_start_matches('/').parse()).transpose();
            let below =
                below.map_err(|_| format!("`path_prefix` leaves /{path} without a name"))?;
            selected.push((entry, below));
        }
        match selected.is_empty() && self.wildcards.is_none() {
            true => Err(format!("the output {} is missing", ContainerPath::from(&self.path))),
            false => Ok(selected),
        }
    }

    /// Its URL or one below that, in the manner in which the task wrote it.
    pub fn url(&self, below: Option<&RelPath>) -> String {
        let directory = self.url.trim_end_matches('/');
        match below {
            None => self.url.clone(),
            Some(path) if self.url.starts_with('/') => format!("{directory}/{path}"),
            Some(path) => format!("{directory}/{}", utf8_percent_encode(path.as_str(), IN_A_URL)),
        }
    }
}

fn first_wildcard(path: &str) -> Option<usize> {
    let is_wild =
        |&(at, c): &(usize, char)| matches!(c, '*' | '?') || c == '[' && path[at..].contains(']');
    path.char_indices().find(is_wild).map(|(at, _)| at)
}

/// From POSIX's notation, in which `\` quotes and `**` is no more than `*`.
fn pattern(path: &str) -> Result<Pattern, &'static str> {
    if path.contains("[:") {
        return Err("write a class such as [:digit:] as a range, [0-9]");
    }
    let (mut text, mut characters) = (String::new(), path.chars());
    while let Some(c) = characters.next() {
        match c {
            '\\' => text += &Pattern::escape(&String::from_iter(characters.next())),
            '*' if text.ends_with('*') => {}
            _ => text.push(c),
        }
    }
    Pattern::new(&text).map_err(|error| error.msg)
}
