//! Reading the files in a job's trees. All of this blocks.

use std::io;

use smartgrid_datastore::{EntryContent, FileStore};
use smartgrid_proto::{Blob, Content, HomeTag, Page, RelPath, Size, Tree};

/// A place in a tree: a page, and a position on it.
pub(super) type TreePlace = (usize, usize);

/// One tree, each part of which is checked against its hash before it is read.
pub(super) struct TreeReader {
    files: FileStore,
    home: HomeTag,
    pub(super) pages: Vec<Blob>,
}

impl TreeReader {
    pub(super) fn open(files: FileStore, home: HomeTag, tree: Tree) -> io::Result<Self> {
        files.verify(home, tree.listing)?;
        Ok(Self { pages: files.pages(home, tree)?, files, home })
    }

    pub(super) fn page(&self, page: Blob) -> io::Result<Page> {
        self.files.verify(self.home, page)?;
        self.files.page(self.home, page)
    }

    /// A page whose pack is whole too.
    pub(super) fn page_with_pack(&self, page: Blob) -> io::Result<Page> {
        let page = self.page(page)?;
        page.pack.map(|pack| self.files.verify(self.home, pack)).transpose()?;
        Ok(page)
    }

    /// Up to `limit` files, from a place on.
    pub(super) fn list(
        &self,
        from: TreePlace,
        limit: usize,
    ) -> io::Result<Vec<(TreePlace, RelPath, Size)>> {
        let mut files = Vec::new();
        for (number, &page) in self.pages.iter().enumerate().skip(from.0) {
            let entries = self.page(page)?.entries.into_iter().enumerate();
            let listed =
                entries.filter_map(|(at, it)| Some(((number, at), it.path, it.kind.size()?)));
            files.extend(listed.filter(|it| it.0 >= from).take(limit - files.len()));
            if files.len() == limit {
                break;
            }
        }
        Ok(files)
    }

    /// The content of the file at a path.
    pub(super) fn find(&self, path: &RelPath) -> io::Result<Option<Content>> {
        let mut fault = Ok(());
        let is_before = |&page: &Blob| match self.page(page) {
            Ok(page) => page.entries.last().is_none_or(|last| last.path < *path),
            Err(error) => std::mem::replace(&mut fault, Err(error)).is_ok(),
        };
        let page = self.pages.get(self.pages.partition_point(is_before));
        let (Some(&page), mut found) = (fault.map(|()| page)?, None) else { return Ok(None) };
        self.files.each_entry(self.home, &self.page_with_pack(page)?, |entry, content| {
            if entry.path == *path && entry.kind.size().is_some() {
                found = Some(match content {
                    EntryContent::Stored(blob) => Content::Stored(blob),
                    EntryContent::Bytes(bytes) => Content::Inline(bytes.into()),
                });
            }
            Ok(())
        })?;
        Ok(found)
    }
}
