//! Reading the trees in the store, and making new ones.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read};
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde::de::DeserializeOwned;
use smartgrid_proto::{
    Blob, FoundEntry, HomeTag, Object, Page, RelPath, Size, Tree, TreeCheck, TreeEntry, TreeKind,
    TreePart, codec,
};

use super::FileStore;

/// The trees that are known to be here in full. Any file that goes may have been a part of any.
#[derive(Debug, Default)]
pub(super) struct WholeTrees(Mutex<Known>);

#[derive(Debug, Default)]
struct Known {
    trees: BTreeSet<(HomeTag, Tree)>,
    /// How often they have been forgotten.
    losses: u64,
}

impl WholeTrees {
    fn known(&self) -> MutexGuard<'_, Known> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn forget(&self) {
        let mut known = self.known();
        known.trees.clear();
        known.losses += 1;
    }
}

fn malformed() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "the listing of a directory is malformed")
}

impl FileStore {
    fn decode<T: DeserializeOwned>(&self, home: HomeTag, blob: Blob) -> io::Result<T> {
        let mut bytes = Vec::new();
        self.read(home, blob, 0)?.take(codec::MAX_ENCODED as u64).read_to_end(&mut bytes)?;
        codec::decode(&bytes).map_err(|_| malformed())
    }

    /// The blobs of a tree's pages.
    pub fn pages(&self, home: HomeTag, tree: Tree) -> io::Result<Vec<Blob>> {
        self.decode(home, tree.listing)
    }

    /// One page of a tree.
    pub fn page(&self, home: HomeTag, page: Blob) -> io::Result<Page> {
        self.decode(home, page)
    }

    /// Goes through all the blobs of an object, and checks that a tree is well formed. A listing
    /// or a page is read only after its visit, which may thus bring it here.
    pub fn each_blob(
        &self,
        home: HomeTag,
        object: Object,
        mut visit: impl FnMut(Blob) -> io::Result<()>,
    ) -> io::Result<()> {
        visit(object.root())?;
        let Object::Tree(tree) = object else { return Ok(()) };
        let mut check = TreeCheck::of(tree);
        for page in self.pages(home, tree)? {
            visit(page)?;
            let page = self.page(home, page)?;
            check.admits(&page).then_some(()).ok_or_else(malformed)?;
            page.blobs().try_for_each(&mut visit)?;
        }
        check.is_whole().then_some(()).ok_or_else(malformed)
    }

    /// The blobs of a tree, as far as its listing and its pages are here and can be decoded.
    pub fn blobs_here(&self, home: HomeTag, tree: Tree) -> io::Result<Vec<Blob>> {
        fn readable<T: Default>(read: io::Result<T>) -> io::Result<T> {
            use io::ErrorKind::{InvalidData, NotFound};
            read.or_else(|it| {
                matches!(it.kind(), InvalidData | NotFound).then(T::default).ok_or(it)
            })
        }
        let mut blobs = vec![tree.listing];
        for page in BTreeSet::from_iter(readable(self.pages(home, tree))?) {
            blobs.push(page);
            blobs.extend(readable(self.page(home, page))?.blobs());
        }
        Ok(blobs)
    }

    /// Whether all of an object is known to be here. It reads no file, so a tree counts only once
    /// [`FileStore::complete`] has gone through it.
    pub fn holds(&self, home: HomeTag, object: Object) -> bool {
        match object {
            Object::Blob(blob) => self.contains(home, blob),
            Object::Tree(tree) => self.whole.known().trees.contains(&(home, tree)),
        }
    }

    /// Has each tree gone through again when it is next needed, which uses all its files.
    pub fn forget_whole_trees(&self) {
        self.whole.forget();
    }

    /// Has `fetch` add each blob of an object that is missing. That counts as a use of the others.
    pub fn complete(
        &self,
        home: HomeTag,
        object: Object,
        mut fetch: impl FnMut(Blob) -> io::Result<()>,
    ) -> io::Result<()> {
        if self.holds(home, object) {
            return Ok(());
        }
        let losses = self.whole.known().losses;
        let ensure = |blob| if self.touch(home, blob) { Ok(()) } else { fetch(blob) };
        self.each_blob(home, object, ensure)?;
        let mut known = self.whole.known();
        if let Object::Tree(tree) = object
            && known.losses == losses
        {
            known.trees.insert((home, tree));
        }
        Ok(())
    }

    /// Goes through the entries of a page, each with its content.
    pub fn each_entry(
        &self,
        home: HomeTag,
        page: &Page,
        mut visit: impl FnMut(&TreeEntry, EntryContent<'_>) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut pack = Vec::new();
        if let Some(blob) = page.pack {
            self.read(home, blob, 0)?.take(codec::MAX_ENCODED as u64).read_to_end(&mut pack)?;
        }
        let mut rest = &pack[..];
        page.entries.iter().try_for_each(|entry| {
            let content = match entry.kind {
                TreeKind::File { blob, .. } => EntryContent::Stored(blob),
                TreeKind::Packed { size, .. } => {
                    EntryContent::Bytes(rest.split_off(..size as usize).ok_or_else(malformed)?)
                }
                TreeKind::Directory | TreeKind::Link(_) => EntryContent::Bytes(&[]),
            };
            visit(entry, content)
        })
    }

    /// Adds a tree. `open` gives the content of each of its files.
    pub fn add_tree<'a, O: 'a>(
        &self,
        home: HomeTag,
        entries: impl IntoIterator<Item = (&'a RelPath, &'a FoundEntry<O>)>,
        open: impl Fn(&O) -> io::Result<File>,
    ) -> io::Result<Tree> {
        Tree::build(entries, |part| self.add_part(home, part, &open))
    }

    /// Adds one part of a tree that is being built.
    pub fn add_part<O>(
        &self,
        home: HomeTag,
        part: TreePart<O>,
        open: impl Fn(&O) -> io::Result<File>,
    ) -> io::Result<Blob> {
        match part {
            TreePart::Encoded(bytes) => self.add(home, &bytes[..]),
            TreePart::File(origin) => self.add(home, open(origin)?),
            TreePart::Pack(files, sizes) => {
                let mut pack = Vec::new();
                for (origin, Size(size)) in files.iter().zip(sizes) {
                    let start = pack.len();
                    pack.resize(start + *size as usize, 0);
                    open(origin)?.read_exact(&mut pack[start..])?;
                }
                self.add(home, &pack[..])
            }
        }
    }
}

/// Where the content of an entry is. All but files have none.
#[derive(Debug, Clone, Copy)]
pub enum EntryContent<'a> {
    /// In the store.
    Stored(Blob),
    /// At hand.
    Bytes(&'a [u8]),
}
