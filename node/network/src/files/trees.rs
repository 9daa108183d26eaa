//! Pulling a tree: its listing, then its pages, and then its files.

use std::io;

use smartgrid_datastore::FileStore;
use smartgrid_proto::{Blob, Object, Tree};

use super::{PullError, Want, on_disk};
use crate::Network;

/// Lists the blobs that can be known from those of the stages before.
type Stage = fn(&FileStore, Want, Tree) -> io::Result<Vec<Blob>>;

impl Network {
    pub(super) async fn pull_tree(
        &self,
        files: &FileStore,
        want: Want,
        tree: Tree,
    ) -> Result<(), PullError> {
        let (home, object) = (want.job.home, Object::Tree(tree));
        let stages: [Stage; 3] = [
            |_, _, tree| Ok(vec![tree.listing]),
            |files, want, tree| files.pages(want.job.home, tree),
            |files, want, tree| {
                let mut blobs = Vec::new();
                files.each_blob(want.job.home, Object::Tree(tree), |blob| {
                    blobs.push(blob);
                    Ok(())
                })?;
                Ok(blobs)
            },
        ];
        for list in stages {
            let store = files.clone();
            let lacking = on_disk(move || {
                let mut blobs = list(&store, want, tree)?;
                blobs.sort_unstable();
                blobs.dedup();
                blobs.retain(|&blob| !want.is_from_owner() || store.verify(home, blob).is_err());
                Ok(blobs)
            });
            let wants =
                lacking.await.map_err(malformed)?.into_iter().map(|blob| Want { blob, ..want });
            self.pull_files(files, wants.collect()).await?;
        }
        let store = files.clone();
        on_disk(move || store.complete(home, object, |_| Err(io::ErrorKind::NotFound.into()))).await
    }
}

/// A tree that is not what its reference says is as good as none.
fn malformed(error: PullError) -> PullError {
    match error {
        PullError::Disk(cause) if cause.kind() == io::ErrorKind::InvalidData => {
            PullError::Unavailable
        }
        other => other,
    }
}
