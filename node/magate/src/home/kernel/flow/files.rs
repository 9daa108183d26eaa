//! The files that pass from step to step.

use std::sync::Arc;

use smartgrid_proto::{FileEntry, RelPath, limits};

/// Why a flow cannot look into a directory that is handed on as a tree.
pub(super) fn opaque(directory: &RelPath) -> String {
    format!(
        "{directory} is handed on only as a whole, as the files around it are more than {}; have \
         the earlier step leave them in fewer parts, each an output of its own",
        limits::ENTRIES
    )
}

/// A tree of files, as layers that are cheap to hand on. A later one covers an earlier one.
#[derive(Debug, Clone, Default)]
pub(super) struct Files {
    /// Each with the directory that it lies in. There are none once they are too many to be given
    /// to a task, which is an error only if one asks for them.
    layers: Vec<(String, Arc<[FileEntry]>)>,
    count: usize,
}

impl Files {
    pub(super) fn of(entries: impl Into<Arc<[FileEntry]>>) -> Self {
        let entries = entries.into();
        let count = entries.len();
        Self { layers: Vec::from_iter((count > 0).then(|| (String::new(), entries))), count }
    }

    /// The same files in few layers, which thousands of runs can then be handed at little cost.
    pub(super) fn compacted(self) -> Self {
        let flat = (self.layers.len() > 8).then(|| self.entries().ok()).flatten();
        flat.map_or(self, Self::of)
    }

    pub(super) fn is_too_many(&self) -> bool {
        self.count > limits::GATHERED
    }

    /// Lays others over these, in a directory or, with an empty name, at the top.
    pub(super) fn add(&mut self, directory: &str, others: &Self) {
        self.count = self.count.saturating_add(others.count);
        if self.is_too_many() {
            self.layers = Vec::new();
            return;
        }
        let slash = if directory.is_empty() { "" } else { "/" };
        let moved = |(under, entries): &(String, Arc<[FileEntry]>)| {
            (format!("{directory}{slash}{under}"), Arc::clone(entries))
        };
        self.layers.extend(others.layers.iter().map(moved));
    }

    /// These, with others laid over them.
    pub(super) fn under(mut self, others: &Self) -> Self {
        self.add("", others);
        self
    }

    /// The tree, in the order of its paths, or why there is none.
    pub(super) fn entries(&self) -> Result<Vec<FileEntry>, String> {
        if self.is_too_many() {
            return Err(format!(
                "it would receive more than {} files and directories; have each earlier task do \
                 more of the work, or reduce in stages with a `farm`",
                limits::GATHERED
            ));
        }
        let mut all = Vec::with_capacity(self.count);
        for (under, entries) in &self.layers {
            for entry in entries.iter() {
                let path = format!("{under}{}", entry.path).parse();
                let path = path.map_err(|error| format!("a file cannot be handed on: {error}"))?;
                all.push(entry.at(path));
            }
        }
        Ok(FileEntry::overlay(all))
    }
}
