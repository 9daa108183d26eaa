//! Some of the user's files, by their place in a task's directory.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use smartgrid_formats::Input;
use smartgrid_proto::{Blob, Entry, EntryKind, RelPath};
use walkdir::WalkDir;

use super::Failure;
use super::download::download;

#[derive(Debug)]
pub(super) struct Parcel {
    sources: BTreeMap<RelPath, Source>,
    limit: usize,
}

#[derive(Debug)]
enum Source {
    Directory,
    File { origin: Origin, executable: bool },
}

/// Where a file's content comes from.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Origin {
    Path(PathBuf),
    Url(String),
    Text(Arc<str>),
}

impl Origin {
    fn is(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Path(one), Self::Path(other)) => {
                one.canonicalize().ok() == other.canonicalize().ok()
            }
            _ => self == other,
        }
    }

    pub(super) async fn open(&self) -> Result<tokio::fs::File, Failure> {
        match self {
            Self::Path(path) => tokio::fs::File::open(path)
                .await
                .map_err(|error| Failure::file("read the input", path, error)),
            Self::Url(url) => download(url).await.map(Into::into),
            Self::Text(text) => in_a_file(text)
                .map(Into::into)
                .map_err(|error| Failure::file("write to", &std::env::temp_dir(), error)),
        }
    }
}

fn in_a_file(text: &str) -> io::Result<File> {
    let file = tempfile::tempfile()?;
    file.write_all_at(text.as_bytes(), 0).map(|()| file)
}

impl Parcel {
    pub(super) fn new(limit: usize) -> Self {
        Self { sources: BTreeMap::new(), limit }
    }

    /// Adds a file, or a directory with all that it holds. Symbolic links are followed.
    pub(super) fn add(&mut self, base: &Path, input: &Input) -> Result<(), Failure> {
        if let Some(url) = input.url() {
            let source = Source::File { origin: Origin::Url(url.into()), executable: false };
            return self.insert(input.target.clone(), source);
        }
        let root = base.join(&input.source);
        for found in WalkDir::new(&root).follow_links(true) {
            let found = found.map_err(|error| {
                let cause = error
                    .io_error()
                    .map_or_else(|| "its links form a loop".to_owned(), ToString::to_string);
                Failure::file("read the input", error.path().unwrap_or(&root), cause)
            })?;
            let unusable = |cause: &dyn std::fmt::Display| {
                Failure::file("send the input", found.path(), cause)
            };
            let below = found.path().strip_prefix(&root).ok().and_then(Path::to_str);
            let below = below.ok_or_else(|| unusable(&"its name is not UTF-8"))?;
            let target =
                format!("{}/{below}", input.target).parse().map_err(|error| unusable(&error))?;
            let source = if found.file_type().is_dir() {
                Source::Directory
            } else if found.file_type().is_file() {
                let metadata = File::open(found.path())
                    .and_then(|file| file.metadata())
                    .map_err(|error| unusable(&error))?;
                Source::File {
                    origin: Origin::Path(found.path().to_owned()),
                    executable: metadata.permissions().mode() & 0o111 != 0,
                }
            } else {
                return Err(unusable(&"it is neither a file nor a directory"));
            };
            self.insert(target, source)?;
        }
        Ok(())
    }

    pub(super) fn add_text(&mut self, target: &RelPath, text: &str) -> Result<(), Failure> {
        let (origin, executable) = (Origin::Text(text.into()), text.starts_with("#!"));
        self.insert(target.clone(), Source::File { origin, executable })
    }

    fn insert(&mut self, target: RelPath, source: Source) -> Result<(), Failure> {
        let is_same = match (self.sources.get(&target), &source) {
            (None, _) | (Some(Source::Directory), Source::Directory) => true,
            (Some(Source::File { origin: old, .. }), Source::File { origin: new, .. }) => {
                old.is(new)
            }
            _ => false,
        };
        if !is_same {
            return Err(Failure::bad_input(format!(
                "two different inputs would both arrive as {target}"
            )));
        }
        self.sources.entry(target).or_insert(source);
        if self.sources.len() > self.limit { Err(self.too_many()) } else { Ok(()) }
    }

    pub(super) fn too_many(&self) -> Failure {
        Failure::bad_input(format!(
            "the inputs hold more than {} files and directories",
            self.limit
        ))
        .hint("pack them into an archive, and unpack it in the task")
    }

    /// Says whether it holds this file.
    pub(super) fn make_executable(&mut self, target: &RelPath) -> bool {
        let Some(Source::File { executable, .. }) = self.sources.get_mut(target) else {
            return false;
        };
        *executable = true;
        true
    }

    pub(super) fn contains(&self, target: &RelPath) -> bool {
        self.sources.contains_key(target)
    }

    pub(super) fn paths(&self) -> impl Iterator<Item = &RelPath> {
        self.sources.keys()
    }

    /// Where its files come from.
    pub(super) fn files(&self) -> impl Iterator<Item = &Origin> {
        self.sources.values().filter_map(|source| match source {
            Source::Directory => None,
            Source::File { origin, .. } => Some(origin),
        })
    }

    pub(super) fn entries(&self, blob_of: impl Fn(&Origin) -> Blob) -> Arc<[Entry]> {
        let kind = |source: &Source| match source {
            Source::Directory => EntryKind::Directory,
            Source::File { origin, executable } => {
                EntryKind::File { blob: blob_of(origin), executable: *executable }
            }
        };
        self.sources.iter().map(|(path, it)| Entry { path: path.clone(), kind: kind(it) }).collect()
    }
}
