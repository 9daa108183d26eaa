//! Some of the user's files, by their place in a task's directory.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use smartgrid_formats::Input;
use smartgrid_proto::{Blob, Entry, EntryKind, RelPath};
use walkdir::WalkDir;

use super::Failure;

#[derive(Debug)]
pub(super) struct Parcel {
    sources: BTreeMap<RelPath, Source>,
    limit: usize,
}

#[derive(Debug)]
enum Source {
    Directory,
    File { path: PathBuf, executable: bool },
}

impl Parcel {
    pub(super) fn new(limit: usize) -> Self {
        Self { sources: BTreeMap::new(), limit }
    }

    /// Adds a file, or a directory with all that it holds. Symbolic links are followed.
    pub(super) fn add(&mut self, base: &Path, input: &Input) -> Result<(), Failure> {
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
                    path: found.path().to_owned(),
                    executable: metadata.permissions().mode() & 0o111 != 0,
                }
            } else {
                return Err(unusable(&"it is neither a file nor a directory"));
            };
            self.insert(target, source)?;
        }
        Ok(())
    }

    fn insert(&mut self, target: RelPath, source: Source) -> Result<(), Failure> {
        let is_same = match (self.sources.get(&target), &source) {
            (None, _) | (Some(Source::Directory), Source::Directory) => true,
            (Some(Source::File { path: old, .. }), Source::File { path: new, .. }) => {
                old.canonicalize().ok() == new.canonicalize().ok()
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

    /// Where its files lie on this machine.
    pub(super) fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.sources.values().filter_map(|source| match source {
            Source::Directory => None,
            Source::File { path, .. } => Some(path),
        })
    }

    pub(super) fn entries(&self, blob_of: impl Fn(&Path) -> Blob) -> Arc<[Entry]> {
        let kind = |source: &Source| match source {
            Source::Directory => EntryKind::Directory,
            Source::File { path, executable } => {
                EntryKind::File { blob: blob_of(path), executable: *executable }
            }
        };
        self.sources.iter().map(|(path, it)| Entry { path: path.clone(), kind: kind(it) }).collect()
    }
}
