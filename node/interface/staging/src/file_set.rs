//! Some of the user's files, by their place in a task's directory.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use smartgrid_api::Problem;
use smartgrid_formats::Input;
use smartgrid_proto::{FileEntry, FileKind, FoundEntries, FoundEntry, FoundKind, RelPath, Size};

use crate::directory::{Directory, LeftOut};
use crate::{Contents, Folder, Purpose, Result, StagingBudget, bad_input};

pub(crate) struct FileSet<F: Folder> {
    /// Those that the job lists one by one.
    loose: FoundEntries<F::Origin>,
    /// What the directories hold that travel as trees.
    trees: BTreeMap<RelPath, Arc<Directory<F::Origin>>>,
    /// The paths that were asked for, rather than found in a directory.
    named: BTreeSet<RelPath>,
    pub(crate) left_out: BTreeMap<RelPath, LeftOut>,
    /// The most that can be listed one by one.
    limit: usize,
}

impl<F: Folder> FileSet<F> {
    pub(crate) fn new(limit: usize) -> Self {
        let (loose, trees, named, left_out) = Default::default();
        Self { loose, trees, named, left_out, limit }
    }

    /// Adds a file, or a directory with all that it holds.
    pub(crate) fn add(&mut self, base: &F, input: &Input, budget: &StagingBudget) -> Result<()> {
        let (top, found) = Directory::walk(base, &input.source, Purpose::Input, budget)?;
        self.add_top(input, top, &found)?;
        for (below, entry) in found.entries {
            self.insert(join(input, &below)?, entry)?;
        }
        Ok(())
    }

    /// Adds a directory that has been walked, as a tree.
    pub(crate) fn add_tree(
        &mut self,
        input: &Input,
        top: FoundEntry<F::Origin>,
        found: Arc<Directory<F::Origin>>,
    ) -> Result<()> {
        self.add_top(input, top, &found)?;
        found
            .entries
            .keys()
            .max_by_key(|it| it.as_str().len())
            .map(|it| join(input, it))
            .transpose()?;
        let is_empty = found.entries.is_empty();
        match (!is_empty).then(|| self.trees.insert(input.target.clone(), Arc::clone(&found))) {
            Some(Some(other)) if other.entries.keys().ne(found.entries.keys()) => {
                Err(clash(&input.target))
            }
            _ => Ok(()),
        }
    }

    fn add_top(
        &mut self,
        input: &Input,
        top: FoundEntry<F::Origin>,
        found: &Directory<F::Origin>,
    ) -> Result<()> {
        let left_out =
            found.left_out.iter().filter_map(|(it, why)| Some((join(input, it).ok()?, *why)));
        self.left_out.extend(left_out);
        self.add_entry(input.target.clone(), top)
    }

    /// Adds one file or empty directory, as if it had been asked for.
    pub(crate) fn add_entry(
        &mut self,
        target: RelPath,
        entry: FoundEntry<F::Origin>,
    ) -> Result<()> {
        self.named.insert(target.clone());
        self.insert(target, entry)
    }

    /// Whether it holds anything that came only with a directory.
    pub(crate) fn has_unnamed(&self) -> bool {
        self.loose.keys().any(|path| !self.named.contains(path))
    }

    /// Takes out what lies at or below a path, if it came only with a directory above that path.
    /// Says whether there was any.
    pub(crate) fn remove_unnamed(&mut self, path: &str) -> bool {
        let is_named = |found: &RelPath| {
            found.places().any(|place| place.len() >= path.len() && self.named.contains(place))
        };
        let own = self.loose.get_key_value(path).map(|it| it.0);
        let found = own.into_iter().chain(FoundEntry::below(&self.loose, path));
        let unnamed = Vec::from_iter(found.filter(|found| !is_named(found)).cloned());
        unnamed.iter().for_each(|path| drop(self.loose.remove(path)));
        !unnamed.is_empty()
    }

    pub(crate) fn add_text(&mut self, target: &RelPath, text: &str) -> Result<()> {
        let (origin, executable) = (F::text(text), text.starts_with("#!"));
        let kind = FoundKind::File { origin, size: Size(text.len() as u64), executable };
        self.add_entry(target.clone(), FoundEntry { kind, modified: None })
    }

    fn insert(&mut self, target: RelPath, entry: FoundEntry<F::Origin>) -> Result<()> {
        let is_same = match (self.loose.get(&target).map(|it| &it.kind), &entry.kind) {
            (None, _) | (Some(FoundKind::Directory), FoundKind::Directory) => true,
            (Some(FoundKind::File { origin: old, .. }), FoundKind::File { origin: new, .. }) => {
                F::is_same(old, new)
            }
            _ => false,
        };
        if !is_same {
            return Err(clash(&target));
        }
        self.loose.entry(target).or_insert(entry);
        Ok(())
    }

    /// Makes trees of the largest directories, until the rest are few enough to be listed. The
    /// files in `listed` stay so.
    pub(crate) fn finish(&mut self, listed: &[RelPath], budget: &StagingBudget) -> Result<()> {
        let kept = Vec::from_iter(
            listed.iter().filter_map(|it| Some((it.clone(), self.get(it)?.clone()))),
        );
        let limit = self.limit.saturating_sub(kept.len());
        let whole =
            self.named.iter().filter(|it| it.places().all(|it| !self.trees.contains_key(it)));
        for (path, entries) in
            FoundEntry::take_largest(&mut self.loose, Vec::from_iter(whole), limit)
        {
            self.trees.insert(path, Arc::new(Directory { entries, left_out: BTreeMap::new() }));
        }
        self.loose.extend(kept);
        for path in self.trees.keys() {
            self.loose
                .entry(path.clone())
                .or_insert(FoundEntry { kind: FoundKind::Directory, modified: None });
        }
        if self.loose.len() > self.limit {
            return Err(self.too_many());
        }
        self.left_out.retain(|path, _| !self.named.contains(path));
        // Its origin takes about as much as its path.
        self.loose.keys().try_for_each(|path| budget.add_entry(2 * path.as_str().len()))
    }

    pub(crate) fn too_many(&self) -> Problem {
        bad_input(format!("the inputs name more than {} files and directories", self.limit))
            .hint("name the directory that holds them instead")
    }

    /// Says whether it holds this file.
    pub(crate) fn make_executable(&mut self, target: &RelPath) -> bool {
        let Some(mut entry) = self.get(target).cloned() else { return false };
        let FoundKind::File { executable, .. } = &mut entry.kind else { return false };
        if !std::mem::replace(executable, true) {
            self.loose.insert(target.clone(), entry);
        }
        true
    }

    fn get(&self, target: &RelPath) -> Option<&FoundEntry<F::Origin>> {
        let in_tree = |root: &str| self.trees.get(root)?.entries.get(&target.below(root)?);
        self.loose.get(target).or_else(|| target.ancestors().find_map(in_tree))
    }

    pub(crate) fn contains(&self, target: &RelPath) -> bool {
        self.get(target).is_some()
    }

    /// The paths that the job lists.
    pub(crate) fn paths(&self) -> impl Iterator<Item = &RelPath> {
        self.loose.keys()
    }

    pub(crate) fn loose(&self) -> &FoundEntries<F::Origin> {
        &self.loose
    }

    pub(crate) fn trees(&self) -> &BTreeMap<RelPath, Arc<Directory<F::Origin>>> {
        &self.trees
    }

    pub(crate) fn entries<C: Contents<F::Origin>>(
        &self,
        contents: &mut C,
    ) -> Result<Arc<[FileEntry]>, C::Error> {
        let entry = |(path, found): (&RelPath, &FoundEntry<F::Origin>)| {
            let kind = match (&found.kind, self.trees.get(path)) {
                (FoundKind::File { origin, executable, .. }, _) => {
                    FileKind::File { blob: contents.file(origin)?, executable: *executable }
                }
                (_, Some(tree)) => FileKind::Tree(contents.tree(tree)?),
                (_, None) => FileKind::Directory,
            };
            Ok(FileEntry { path: path.clone(), kind, modified: found.modified })
        };
        self.loose.iter().map(entry).collect()
    }
}

fn join(input: &Input, below: &RelPath) -> Result<RelPath> {
    format!("{}/{below}", input.target).parse().map_err(|error| {
        bad_input(format!("cannot send the input {}: {error}", input.source.display()))
    })
}

fn clash(target: &RelPath) -> Problem {
    bad_input(format!("two different inputs would both arrive as {target}"))
}
