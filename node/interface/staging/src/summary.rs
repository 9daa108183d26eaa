//! What travels with a job, for its user to see.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use smartgrid_proto::{FoundEntries, FoundKind, RelPath, Size};

use crate::{Folder, LeftOut, Staging};

/// A number of files, and their bytes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Amount {
    /// How many.
    pub files: u64,
    /// Their bytes, without those that are yet to be downloaded.
    pub size: Size,
}

/// What travels with a job. What several steps share counts once.
#[derive(Debug, Default)]
pub struct Summary {
    /// By the names at the top of the tasks' directories. A directory's ends with `/`.
    pub by_name: BTreeMap<String, Amount>,
    /// The packages of its software.
    pub software: Amount,
    /// All of that.
    pub total: Amount,
    /// What the directories hold besides.
    pub left_out: BTreeMap<RelPath, LeftOut>,
}

impl Amount {
    fn add(&mut self, Size(bytes): Size) {
        *self = Self { files: self.files + 1, size: Size(self.size.0.saturating_add(bytes)) };
    }
}

impl Summary {
    fn add(&mut self, path: &str, size: Size) {
        let name = path.split_inclusive('/').next().unwrap_or_default();
        self.by_name.entry(name.into()).or_default().add(size);
        self.total.add(size);
    }

    fn add_all<O>(&mut self, directory: Option<&RelPath>, entries: &FoundEntries<O>) {
        let directory = directory.map(|path| format!("{path}/"));
        for (path, size) in entries.iter().filter_map(|(path, it)| Some((path, it.size()?))) {
            self.add(directory.as_deref().unwrap_or(path.as_str()), size);
        }
    }
}

impl<F: Folder> Staging<F> {
    /// What travels with the job.
    pub fn summary(&self) -> Summary {
        let (mut summary, mut files, mut trees) =
            (Summary::default(), BTreeSet::new(), BTreeSet::new());
        let mut is_new = |tree: &Arc<_>| trees.insert(Arc::as_ptr(tree));
        for step in &self.0 {
            if let Some(project) = step.project.as_ref().filter(|it| is_new(it)) {
                summary.add_all(None, &project.entries);
                let is_unsent = |(path, _): &(RelPath, _)| !step.inputs.contains(path);
                summary.left_out.extend(project.left_out.clone().into_iter().filter(is_unsent));
            }
            for set in [&step.inputs, &step.stock] {
                summary.left_out.extend(set.left_out.clone());
                for (path, tree) in set.trees().iter().filter(|it| is_new(it.1)) {
                    summary.add_all(Some(path), &tree.entries);
                }
                for (path, entry) in set.loose() {
                    if let FoundKind::File { origin, size, .. } = &entry.kind
                        && files.insert(origin)
                    {
                        summary.add(path.as_str(), *size);
                    }
                }
            }
            let software = step.software.iter().filter(|it| is_new(it));
            for size in software.flat_map(|it| it.entries.values()).filter_map(|it| it.size()) {
                summary.software.add(size);
                summary.total.add(size);
            }
        }
        summary
    }
}
