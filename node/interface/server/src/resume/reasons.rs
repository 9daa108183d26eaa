//! Saying how a step has changed since an earlier job.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use smartgrid_datastore::{EntryContent, FileStore};
use smartgrid_proto::{Difference, Hash, HomeTag, RelPath, Step, Tree, TreeKind};

/// The most files that one reason names.
const MAX_NAMED: usize = 5;

/// What a path in a tree stands for, but for its time.
type Content = (Hash, Option<bool>);

pub(super) struct Comparison<'a> {
    files: &'a FileStore,
    /// Those of the earlier job and of the new one.
    homes: [HomeTag; 2],
    /// Steps share their project.
    known: BTreeMap<[Tree; 2], Option<String>>,
}

impl<'a> Comparison<'a> {
    pub(super) fn new(files: &'a FileStore, homes: [HomeTag; 2]) -> Self {
        Self { files, homes, known: BTreeMap::new() }
    }

    /// It blocks.
    pub(super) fn reasons(&mut self, earlier: &Step, step: &Step) -> Vec<String> {
        let (mut reasons, mut inputs) = (Vec::new(), Vec::new());
        for difference in step.differences(earlier) {
            match difference {
                Difference::Command => reasons.push("its command has changed".into()),
                Difference::Variable(name) => {
                    reasons.push(format!("the variable {name} has changed"))
                }
                Difference::Outputs => reasons.push("it has other outputs".into()),
                Difference::Software => reasons.push("its software has changed".into()),
                Difference::Project(trees) => {
                    reasons.push(format!("its project has changed{}", self.changed_files(trees)))
                }
                Difference::Input(path, trees) => {
                    inputs.push(format!("{path}{}", self.changed_files(trees)))
                }
            }
        }
        let verb = if inputs.len() == 1 { "has" } else { "have" };
        reasons.extend((!inputs.is_empty()).then(|| format!("{} {verb} changed", listed(&inputs))));
        reasons
    }

    /// Their names in brackets, if both versions of the tree are at this node.
    fn changed_files(&mut self, trees: Option<[Tree; 2]>) -> String {
        let (files, homes) = (self.files, self.homes);
        let compare = |trees: &[Tree; 2]| {
            let [old, new] = [0, 1].map(|side| contents(files, homes[side], trees[side]).ok());
            let (old, new) = (old?, new?);
            let name = |path: &RelPath| match (old.get(path), new.get(path)) {
                (None, _) => Some(format!("{path} is new")),
                (_, None) => Some(format!("{path} is gone")),
                (old, new) => (old != new).then(|| path.to_string()),
            };
            let is_in_both = |path: &str| old.contains_key(path) && new.contains_key(path);
            let paths = old.keys().chain(new.keys()).filter(|it| it.ancestors().all(is_in_both));
            let paths = BTreeSet::from_iter(paths);
            Some(format!(" ({})", listed(&Vec::from_iter(paths.into_iter().filter_map(name)))))
        };
        trees
            .and_then(|it| self.known.entry(it).or_insert_with_key(compare).clone())
            .unwrap_or_default()
    }
}

fn contents(
    files: &FileStore,
    home: HomeTag,
    tree: Tree,
) -> io::Result<BTreeMap<RelPath, Content>> {
    let mut all = BTreeMap::new();
    for page in files.pages(home, tree)? {
        files.each_entry(home, &files.page(home, page)?, |entry, content| {
            let hash = match content {
                EntryContent::Bytes(bytes) => Hash::of(bytes),
                EntryContent::Stored(blob) => blob.hash,
            };
            let content = match &entry.kind {
                TreeKind::File { executable, .. } | TreeKind::Packed { executable, .. } => {
                    (hash, Some(*executable))
                }
                TreeKind::Link(target) => (Hash::of(target.as_bytes()), None),
                TreeKind::Directory => (hash, None),
            };
            all.insert(entry.path.clone(), content);
            Ok(())
        })?;
    }
    Ok(all)
}

fn listed(names: &[String]) -> String {
    match names.split_at_checked(MAX_NAMED) {
        Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => names.join(", "),
    }
}
