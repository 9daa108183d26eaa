//! Second hard links to the runner's socket and lock file, from which a deleted one is put back.
//!
//! The runner cannot make them anew, as it may have no access to the node's directory.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use smartgrid_datastore::NodeDir;

pub(crate) struct SpareLinks {
    /// Each file, and its spare link.
    pairs: [(PathBuf, PathBuf); 2],
    was_amiss: bool,
}

fn inode(path: &Path) -> Option<u64> {
    fs::symlink_metadata(path).ok().map(|file| file.ino())
}

impl SpareLinks {
    /// Puts back what is missing. Not to be called while a runner starts.
    pub(crate) fn mended(dir: &NodeDir) -> Self {
        let pair = |name| (dir.path().join(name), dir.runner_links().join(name));
        let links = Self { pairs: ["runner.sock", "runner.lock"].map(pair), was_amiss: false };
        links.mend();
        links
    }

    /// Waits for a second call, so as not to get in the way of one who deletes the whole node.
    pub(crate) fn mend_if_still_amiss(&mut self) {
        let is_amiss = self.pairs.iter().any(|(file, spare)| inode(file) != inode(spare));
        if is_amiss && self.was_amiss {
            self.mend();
        }
        self.was_amiss = is_amiss;
    }

    fn mend(&self) {
        for (file, spare) in &self.pairs {
            match (inode(file), inode(spare)) {
                (None, Some(_)) if fs::hard_link(spare, file).is_ok() => {
                    tracing::warn!("{} was deleted, and has been put back", file.display());
                }
                (Some(current), old) if old != Some(current) => {
                    _ = spare.parent().map(fs::create_dir);
                    _ = fs::remove_file(spare);
                    _ = fs::hard_link(file, spare);
                }
                _ => {}
            }
        }
    }
}
