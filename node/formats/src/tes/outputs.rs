//! Which of the files that a task leaves go to which URL.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use smartgrid_proto::{FileEntry, RelPath};

use super::wildcards::Wildcards;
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
    /// With what is taken off the start of a match, both without their first `/`.
    wildcards: Option<(Wildcards, String)>,
}

impl Delivery {
    pub(super) fn new(output: &TaskOutput) -> Result<Self, String> {
        let (mut url, path) = (output.url.as_str(), place(&output.path).map_err(in_field("path"))?);
        let to = |url: &str| url.parse().map_err(in_field("url"));
        let name = path.as_str().rsplit('/').next().unwrap_or_default();
        let is_name = output.path_prefix.is_none()
            && !path.as_str().contains(['*', '?'])
            && !url.ends_with(name);
        let Some(first) = Wildcards::first_in(path.as_str()).filter(|_| !is_name) else {
            let is_directory =
                output.kind == Some(FileType::Directory) || output.path.ends_with('/');
            return Ok(Self { to: to(url)?, path, is_directory, url: url.into(), wildcards: None });
        };
        let fixed = &path.as_str()[..first];
        let directory = fixed.rsplit_once('/').and_then(|(directory, _)| directory.parse().ok());
        let directory: RelPath =
            directory.ok_or(".path: wildcards can only match below a directory, such as /out/*")?;
        let prefix = match output.path_prefix.as_deref() {
            Some(prefix) => (prefix.strip_prefix('/').filter(|prefix| fixed.starts_with(prefix)))
                .ok_or_else(|| {
                format!(".path_prefix: it must be /{fixed}, or a start of that")
            })?,
            // Nextflow takes braces and brackets for a name, with which it ends the URL too.
            None => {
                let above = url.strip_suffix(&path.as_str()[directory.as_str().len()..]);
                url = above.ok_or(": a `path` with wildcards needs a `path_prefix`")?;
                directory.as_str()
            }
        };
        let wildcards = Wildcards::new(path.as_str()).map_err(in_field("path"))?;
        let wildcards = Some((wildcards, prefix.into()));
        Ok(Self { to: to(url)?, path: directory, is_directory: true, url: url.into(), wildcards })
    }

    /// Whether it names one file or directory.
    pub fn is_plain(&self) -> bool {
        self.wildcards.is_none()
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
                Some((wildcards, prefix)) => {
                    let mut places = entry.path.ancestors().chain([path]);
                    if !places.any(|it| wildcards.matches(it)) {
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
        Ok(selected)
    }

    /// Its URL or one below that, in the manner in which the task wrote it.
    pub fn url(&self, below: Option<&RelPath>) -> String {
        let directory = self.url.trim_end_matches('/');
        match below {
            None => self.url.clone(),
            Some(path) if self.url.starts_with('/') || matches!(self.to, Location::S3(_)) => {
                format!("{directory}/{path}")
            }
            Some(path) => format!("{directory}/{}", utf8_percent_encode(path.as_str(), IN_A_URL)),
        }
    }
}
