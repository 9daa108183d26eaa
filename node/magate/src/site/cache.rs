//! Which jobs of other homes have had which files here, so that those can go with a deleted job.

use std::ops::Bound;

use smartgrid_datastore::{Result, Store, table};
use smartgrid_proto::{Hash, JobId, Object, Tree};

use crate::UsedFile;

/// How many rows are read at a time.
const PAGE: usize = 2000;

table! {
    /// A row goes some time after its file.
    CachedFiles: (JobId, Hash) => Option<Tree>, in CachedFiles;
}

pub(super) fn note(store: &mut Store, job: JobId, objects: impl IntoIterator<Item = Object>) {
    for object in objects {
        let key = (job, object.root().hash);
        if !matches!(store.get::<CachedFiles>(&key), Ok(Some(_))) {
            let tree = if let Object::Tree(tree) = object { Some(tree) } else { None };
            store.put::<CachedFiles>(&key, &tree);
        }
    }
}

pub(crate) fn forget_job(store: &mut Store, job: JobId) -> Result<()> {
    let [first, last] = [0, u8::MAX].map(|byte| (job, Hash([byte; 32])));
    store.clear::<CachedFiles>(first..=last, usize::MAX).map(drop)
}

pub(crate) fn forget_file(store: &mut Store, (job, hash, _): UsedFile) {
    store.delete::<CachedFiles>(&(job, hash));
}

/// A page of the files that other homes' jobs have had here. After the last comes an empty one.
pub fn cached_files(store: &Store, after: Option<UsedFile>) -> Result<Vec<UsedFile>> {
    let from = after.map_or(Bound::Unbounded, |(job, hash, _)| Bound::Excluded((job, hash)));
    let page = store.scan::<CachedFiles>((from, Bound::Unbounded), PAGE)?;
    Ok(page.into_iter().map(|((job, hash), tree)| (job, hash, tree)).collect())
}
