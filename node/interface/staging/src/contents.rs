//! Giving the files that have been found their names in a file store.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;

use smartgrid_proto::{Blob, Hash, Size, Tree, TreePart};

use crate::Directory;

/// Names the content of files and directories.
pub(crate) trait Contents<O> {
    type Error;

    fn file(&mut self, origin: &O) -> Result<Blob, Self::Error>;

    fn tree(&mut self, directory: &Arc<Directory<O>>) -> Result<Tree, Self::Error>;
}

/// Stands in for content that has not been read.
pub(crate) struct Unread;

impl<O> Contents<O> for Unread {
    type Error = Infallible;

    fn file(&mut self, _: &O) -> Result<Blob, Infallible> {
        Ok(Blob { hash: Hash([0; 32]), size: Size(0) })
    }

    fn tree(&mut self, directory: &Arc<Directory<O>>) -> Result<Tree, Infallible> {
        let entries = directory.entries.len() as u32;
        let listing = self.file(&())?;
        Ok(Tree { listing, content: listing.hash, entries, size: Size(0) })
    }
}

/// Has a function store each file and each tree, once.
pub(crate) struct Stored<O, S> {
    store: S,
    files: BTreeMap<O, Blob>,
    trees: BTreeMap<*const Directory<O>, Tree>,
}

impl<O, S> Stored<O, S> {
    pub(crate) fn by(store: S) -> Self {
        Self { store, files: BTreeMap::new(), trees: BTreeMap::new() }
    }
}

impl<O: Ord + Clone, E, S: FnMut(TreePart<O>) -> Result<Blob, E>> Contents<O> for Stored<O, S> {
    type Error = E;

    fn file(&mut self, origin: &O) -> Result<Blob, E> {
        if !self.files.contains_key(origin) {
            self.files.insert(origin.clone(), (self.store)(TreePart::File(origin))?);
        }
        Ok(self.files[origin])
    }

    fn tree(&mut self, directory: &Arc<Directory<O>>) -> Result<Tree, E> {
        let key = Arc::as_ptr(directory);
        if !self.trees.contains_key(&key) {
            self.trees.insert(key, Tree::build(&directory.entries, &mut self.store)?);
        }
        Ok(self.trees[&key])
    }
}
