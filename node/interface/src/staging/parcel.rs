//! Some of the user's files, by their place in a task's directory.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use smartgrid_formats::Input;
use smartgrid_proto::{Blob, Entry, EntryKind, RelPath};

use super::{Folder, Tally, bad_input};
use crate::api::Problem;

pub(super) struct Parcel<F: Folder> {
    sources: BTreeMap<RelPath, Source<F::Origin>>,
    limit: usize,
}

pub(crate) enum Source<O> {
    Directory,
    File { origin: O, executable: bool },
}

impl<F: Folder> Parcel<F> {
    pub(super) fn new(limit: usize) -> Self {
        Self { sources: BTreeMap::new(), limit }
    }

    /// Adds a file, or a directory with all that it holds but what is `unwanted`. Returns those of
    /// the unwanted paths that it has met.
    pub(super) fn add<'a>(
        &mut self,
        base: &F,
        input: &Input,
        unwanted: &'a BTreeSet<RelPath>,
        tally: &Tally,
    ) -> Result<BTreeSet<&'a RelPath>, Problem> {
        let mut left_out = BTreeSet::new();
        base.walk(input, &mut |below, source| {
            let target: RelPath = format!("{}/{below}", input.target).parse().map_err(|error| {
                bad_input(format!("cannot send the input {}: {error}", input.source.display()))
            })?;
            let found = target.ancestors().chain([target.as_str()]).find_map(|it| unwanted.get(it));
            if let Some(path) = found {
                left_out.insert(path);
                return Ok(());
            }
            if !self.contains(&target) {
                tally.add_entry(
                    input.source.as_os_str().len() + below.len() + target.as_str().len(),
                )?;
            }
            self.insert(target, source)
        })?;
        Ok(left_out)
    }

    pub(super) fn add_text(&mut self, target: &RelPath, text: &str) -> Result<(), Problem> {
        let (origin, executable) = (F::text(text), text.starts_with("#!"));
        self.insert(target.clone(), Source::File { origin, executable })
    }

    fn insert(&mut self, target: RelPath, source: Source<F::Origin>) -> Result<(), Problem> {
        let is_same = match (self.sources.get(&target), &source) {
            (None, _) | (Some(Source::Directory), Source::Directory) => true,
            (Some(Source::File { origin: old, .. }), Source::File { origin: new, .. }) => {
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

    pub(super) fn too_many(&self) -> Problem {
        bad_input(format!("the inputs hold more than {} files and directories", self.limit))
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
    pub(super) fn files(&self) -> impl Iterator<Item = &F::Origin> {
        self.sources.values().filter_map(|source| match source {
            Source::Directory => None,
            Source::File { origin, .. } => Some(origin),
        })
    }

    pub(super) fn entries(&self, blob_of: impl Fn(&F::Origin) -> Blob) -> Arc<[Entry]> {
        let kind = |source: &Source<F::Origin>| match source {
            Source::Directory => EntryKind::Directory,
            Source::File { origin, executable } => {
                EntryKind::File { blob: blob_of(origin), executable: *executable }
            }
        };
        self.sources.iter().map(|(path, it)| Entry { path: path.clone(), kind: kind(it) }).collect()
    }
}
