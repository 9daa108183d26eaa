//! The files that a walk has found, before their content is stored.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included};

use crate::{FileTime, RelPath, Size};

/// A file, directory or link that a walk has found. `O` says where a file's content comes from.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FoundEntry<O> {
    /// What it is.
    pub kind: FoundKind<O>,
    /// When it was last changed.
    pub modified: Option<FileTime>,
}

/// What a [`FoundEntry`] is.
#[derive(Debug, Clone, PartialEq, Eq)]
#[expect(missing_docs, reason = "these are those of `TreeKind`")]
pub enum FoundKind<O> {
    Directory,
    File { origin: O, size: Size, executable: bool },
    Link(String),
}

/// Such entries, by their paths.
pub type FoundEntries<O> = BTreeMap<RelPath, FoundEntry<O>>;

impl<O> FoundEntry<O> {
    /// Its length, if it is a file.
    pub fn size(&self) -> Option<Size> {
        if let FoundKind::File { size, .. } = self.kind { Some(size) } else { None }
    }

    /// The paths of the entries below a directory.
    pub fn below<'a>(
        entries: &'a FoundEntries<O>,
        directory: &str,
    ) -> impl Iterator<Item = &'a RelPath> + use<'a, O> {
        // `0` is the character after `/`.
        let (start, end) = (format!("{directory}/"), format!("{directory}0"));
        entries.range::<str, _>((Included(&*start), Excluded(&*end))).map(|(path, _)| path)
    }

    /// Takes out what lies below a directory, with the paths that it has there.
    pub fn take_below(entries: &mut FoundEntries<O>, directory: &RelPath) -> FoundEntries<O> {
        let paths = Vec::from_iter(Self::below(entries, directory.as_str()).cloned());
        let take = |path: RelPath| Some((path.below(directory.as_str())?, entries.remove(&path)?));
        paths.into_iter().filter_map(take).collect()
    }

    /// Takes out what the largest of these directories hold, until few enough entries are left.
    pub fn take_largest<'a>(
        entries: &mut FoundEntries<O>,
        directories: impl IntoIterator<Item = &'a RelPath>,
        limit: usize,
    ) -> Vec<(RelPath, FoundEntries<O>)> {
        let mut directories =
            Vec::from_iter(directories.into_iter().filter(|_| entries.len() > limit));
        directories.sort_by_cached_key(|it| Self::below(entries, it.as_str()).count());
        let mut taken = Vec::new();
        while let Some(directory) = directories.pop().filter(|_| entries.len() > limit) {
            let held = Self::take_below(entries, directory);
            taken.extend((!held.is_empty()).then(|| (directory.clone(), held)));
        }
        taken
    }
}
