//! Some of the user's files, by their place in a task's directory.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Included};
use std::sync::Arc;

use smartgrid_api::Problem;
use smartgrid_formats::Input;
use smartgrid_proto::{Blob, FileEntry, FileKind, RelPath};

use crate::{Folder, Result, StagingBudget, bad_input};

pub(crate) struct FileSet<F: Folder> {
    sources: BTreeMap<RelPath, FoundEntry<F::Origin>>,
    /// The paths that were asked for, rather than found in a directory.
    named: BTreeSet<RelPath>,
    limit: usize,
}

pub enum FoundEntry<O> {
    Directory,
    File { origin: O, executable: bool },
}

impl<F: Folder> FileSet<F> {
    pub(crate) fn new(limit: usize) -> Self {
        Self { sources: BTreeMap::new(), named: BTreeSet::new(), limit }
    }

    /// Adds a file, or a directory with all that it holds.
    pub(crate) fn add(&mut self, base: &F, input: &Input, budget: &StagingBudget) -> Result<()> {
        base.walk(input, &mut |below, source| {
            let target: RelPath = format!("{}/{below}", input.target).parse().map_err(|error| {
                bad_input(format!("cannot send the input {}: {error}", input.source.display()))
            })?;
            if !self.contains(&target) {
                let origin = input.source.as_os_str().len() + below.len();
                budget.add_entry(origin + target.as_str().len())?;
            }
            self.insert(target, source)
        })?;
        self.named.insert(input.target.clone());
        Ok(())
    }

    /// Whether it holds anything that came only with a directory.
    pub(crate) fn has_unnamed(&self) -> bool {
        self.sources.keys().any(|path| !self.named.contains(path))
    }

    /// Takes out what lies at or below a path, if it came only with a directory above that path.
    /// Says whether there was any.
    pub(crate) fn remove_unnamed(&mut self, path: &str) -> bool {
        let is_named = |found: &RelPath| {
            let mut places = found.ancestors().chain([found.as_str()]);
            places.any(|place| place.len() >= path.len() && self.named.contains(place))
        };
        // `0` is the character after `/`.
        let (start, end) = (format!("{path}/"), format!("{path}0"));
        let below = self.sources.range::<str, _>((Included(&*start), Excluded(&*end)));
        let found = self.sources.get_key_value(path).into_iter().chain(below).map(|it| it.0);
        let unnamed = Vec::from_iter(found.filter(|found| !is_named(found)).cloned());
        unnamed.iter().for_each(|path| drop(self.sources.remove(path)));
        !unnamed.is_empty()
    }

    pub(crate) fn add_text(&mut self, target: &RelPath, text: &str) -> Result<()> {
        let (origin, executable) = (F::text(text), text.starts_with("#!"));
        self.named.insert(target.clone());
        self.insert(target.clone(), FoundEntry::File { origin, executable })
    }

    fn insert(&mut self, target: RelPath, source: FoundEntry<F::Origin>) -> Result<()> {
        let is_same = match (self.sources.get(&target), &source) {
            (None, _) | (Some(FoundEntry::Directory), FoundEntry::Directory) => true,
            (Some(FoundEntry::File { origin: old, .. }), FoundEntry::File { origin: new, .. }) => {
                F::is_same(old, new)
            }
            _ => false,
        };
        if !is_same {
            return Err(bad_input(format!("two different inputs would both arrive as {target}")));
        }
        self.sources.entry(target).or_insert(source);
        if self.sources.len() > self.limit { Err(self.too_many()) } else { Ok(()) }
    }

    pub(crate) fn too_many(&self) -> Problem {
        bad_input(format!("the inputs hold more than {} files and directories", self.limit))
            .hint("pack them into an archive, and unpack it in the task")
    }

    /// Says whether it holds this file.
    pub(crate) fn make_executable(&mut self, target: &RelPath) -> bool {
        let Some(FoundEntry::File { executable, .. }) = self.sources.get_mut(target) else {
            return false;
        };
        *executable = true;
        true
    }

    pub(crate) fn contains(&self, target: &RelPath) -> bool {
        self.sources.contains_key(target)
    }

    pub(crate) fn paths(&self) -> impl Iterator<Item = &RelPath> {
        self.sources.keys()
    }

    /// Where its files come from.
    pub(crate) fn files(&self) -> impl Iterator<Item = &F::Origin> {
        self.sources.values().filter_map(|source| match source {
            FoundEntry::Directory => None,
            FoundEntry::File { origin, .. } => Some(origin),
        })
    }

    pub(crate) fn entries(&self, blob_of: impl Fn(&F::Origin) -> Blob) -> Arc<[FileEntry]> {
        let kind = |source: &FoundEntry<F::Origin>| match source {
            FoundEntry::Directory => FileKind::Directory,
            FoundEntry::File { origin, executable } => {
                FileKind::File { blob: blob_of(origin), executable: *executable }
            }
        };
        self.sources
            .iter()
            .map(|(path, it)| FileEntry { path: path.clone(), kind: kind(it) })
            .collect()
    }
}
