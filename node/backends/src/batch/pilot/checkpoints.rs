//! Putting a task's checkpoints in the spool. A blob that several of them share is copied once.

use std::collections::BTreeSet;
use std::{fs, io};

use smartgrid_datastore::FileStore;
use smartgrid_proto::{AttemptId, Blob, Tree};

use crate::batch::spool::{self, AllocationDir};

/// The blobs of an attempt's last two checkpoints. The node may still be reading the older.
#[derive(Debug, Default)]
pub(super) struct Exported([BTreeSet<Blob>; 2]);

impl Exported {
    /// It blocks.
    pub(super) fn add(
        &mut self,
        files: &FileStore,
        (dir, attempt): (&AllocationDir, AttemptId),
        tree: Tree,
    ) -> io::Result<()> {
        let home = attempt.job.home;
        let new = BTreeSet::from_iter(files.blobs_here(home, tree)?);
        let [older, last] = std::mem::take(&mut self.0);
        for &blob in older.iter().filter(|it| !last.contains(it) && !new.contains(it)) {
            _ = fs::remove_file(dir.checkpoint_blob(attempt, blob));
        }
        let copied = new.iter().try_for_each(|&blob| {
            let path = dir.checkpoint_blob(attempt, blob);
            if !fs::exists(&path)? {
                path.parent().map(fs::create_dir_all).transpose()?;
                spool::place(&path, files.read(home, blob, 0)?, 0o400)?;
            }
            Ok(())
        });
        drop_from(files, attempt, last.difference(&new));
        self.0 = [last, new];
        copied
    }

    /// Frees the room that they take on this machine.
    pub(super) fn close(self, files: &FileStore, attempt: AttemptId) {
        drop_from(files, attempt, &self.0[1]);
    }
}

pub(super) fn drop_from<'a>(
    files: &FileStore,
    attempt: AttemptId,
    blobs: impl IntoIterator<Item = &'a Blob>,
) {
    let stored = blobs.into_iter().filter_map(|it| files.find(attempt.job.home, it.hash).ok()?);
    stored.for_each(|file| _ = files.take_out(&file));
}
