//! Whether a task's outputs are still being written.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use nix::unistd::Pid;
use smartgrid_proto::{RelPath, limits};

use super::identity;

/// The files and directories among a task's outputs at one moment, by their identity.
pub(super) struct Snapshot(BTreeMap<(u64, u64), File>);

#[derive(PartialEq)]
struct File {
    path: PathBuf,
    length: u64,
    modified: Option<SystemTime>,
}

impl Snapshot {
    /// Links are followed, as they are when outputs are collected.
    pub(super) fn take(work: &Path, outputs: &[RelPath]) -> Self {
        let mut files = BTreeMap::new();
        let mut pending = Vec::from_iter(outputs.iter().map(|it| PathBuf::from(it.as_str())));
        // With more entries than this, the task fails anyway.
        for _ in 0..2 * limits::ENTRIES {
            let Some(path) = pending.pop() else { break };
            let Ok(found) = fs::metadata(work.join(&path)) else { continue };
            if files.contains_key(&identity(&found)) {
                continue;
            }
            if found.is_dir() {
                let entries = fs::read_dir(work.join(&path)).into_iter().flatten().flatten();
                pending.extend(entries.take(limits::ENTRIES).map(|it| path.join(it.file_name())));
            }
            let file = File { path, length: found.len(), modified: found.modified().ok() };
            files.insert(identity(&found), file);
        }
        Self(files)
    }

    /// One that is new or has changed.
    pub(super) fn changed_since(&self, before: &Self) -> Option<PathBuf> {
        let changed = self.0.iter().filter(|(id, file)| before.0.get(id) != Some(file));
        // A file says more than its directory, whose path sorts before it.
        changed.map(|(_, file)| &file.path).max().cloned()
    }

    /// One that this process has open for writing.
    pub(super) fn open_for_writing(&self, process: Pid) -> Option<PathBuf> {
        let mut descriptors = fs::read_dir(format!("/proc/{process}/fd")).ok()?.flatten();
        descriptors.find_map(|descriptor| {
            // The mode of the link is that of the descriptor.
            descriptor.metadata().ok().filter(|link| link.mode() & 0o200 != 0)?;
            Some(self.0.get(&identity(&fs::metadata(descriptor.path()).ok()?))?.path.clone())
        })
    }
}
