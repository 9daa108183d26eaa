//! Making a tree of the files that a walk has found.

use std::mem::take;

use super::{FoundEntry, FoundKind, Page, Tree, TreeEntry, TreeKind};
use crate::digest::Digest;
use crate::{Blob, Hash, RelPath, Size, codec};

/// A larger file is a blob of its own.
const MAX_PACKED: u64 = 16 << 10;
/// The bytes in a page and its pack: on average, and at most before its last entry.
const USUAL_PAGE: u64 = 128 << 10;
const MAX_PAGE: u64 = 4 * USUAL_PAGE;
/// About what an entry takes in its page, beside its path.
const ENTRY_BYTES: u64 = 48;

/// Content that a tree refers to.
#[derive(Debug)]
pub enum TreePart<'a, O> {
    /// Its listing, or a page.
    Encoded(Vec<u8>),
    /// One file.
    File(&'a O),
    /// These files, one after the other. Whoever reads them may correct their sizes.
    Pack(&'a [&'a O], &'a mut [Size]),
}

impl Tree {
    /// Makes a tree of entries in the order of their paths. `store` gives the blob of each part.
    pub fn build<'a, O: 'a, E>(
        entries: impl IntoIterator<Item = (&'a RelPath, &'a FoundEntry<O>)>,
        mut store: impl FnMut(TreePart<O>) -> Result<Blob, E>,
    ) -> Result<Self, E> {
        let (mut pages, mut count, mut total) = (Vec::new(), 0, 0_u64);
        let (mut page, mut page_bytes) = (Page::default(), 0);
        let (mut packed, mut sizes, mut content) = (Vec::new(), Vec::new(), Digest::default());
        let mut entries = entries.into_iter().peekable();
        while let Some((path, found)) = entries.next() {
            let mut bytes = ENTRY_BYTES + path.as_str().len() as u64;
            let kind = match found.kind {
                FoundKind::Directory => TreeKind::Directory,
                FoundKind::Link(ref target) => TreeKind::Link(target.clone()),
                FoundKind::File { ref origin, size, executable } if size.0 <= MAX_PACKED => {
                    bytes += size.0;
                    packed.push(origin);
                    sizes.push(size);
                    TreeKind::Packed { size: 0, executable }
                }
                FoundKind::File { ref origin, executable, .. } => {
                    TreeKind::File { blob: store(TreePart::File(origin))?, executable }
                }
            };
            page.entries.push(TreeEntry { path: path.clone(), kind, modified: found.modified });
            (count, page_bytes) = (count + 1, page_bytes + bytes);
            if !ends_page(path, bytes) && page_bytes <= MAX_PAGE && entries.peek().is_some() {
                continue;
            }

            if !packed.is_empty() {
                page.pack = Some(store(TreePart::Pack(&take(&mut packed), &mut sizes))?);
            }
            let mut sizes = sizes.drain(..);
            for TreeEntry { kind, .. } in &mut page.entries {
                if let TreeKind::Packed { size, .. } = kind {
                    *size = sizes.next().unwrap_or_default().0 as u32;
                }
                total = total.saturating_add(kind.size().unwrap_or_default().0);
            }
            page.digest(&mut content);
            pages.push(store(TreePart::Encoded(codec::encode(&take(&mut page))))?);
            page_bytes = 0;
        }
        let listing = store(TreePart::Encoded(codec::encode(&pages)))?;
        Ok(Self { listing, content: content.finish(), entries: count, size: Size(total) })
    }
}

/// This depends on the entry alone, so that a change to one page leaves the later ones as they are.
fn ends_page(path: &RelPath, bytes: u64) -> bool {
    let Hash([a, b, c, d, ..]) = Hash::of(path.as_str().as_bytes());
    u64::from(u32::from_le_bytes([a, b, c, d])) % USUAL_PAGE < bytes
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::{FileTime, TreeCheck};

    type Files = BTreeMap<RelPath, FoundEntry<Vec<u8>>>;

    fn file(path: &str, content: Vec<u8>) -> (RelPath, FoundEntry<Vec<u8>>) {
        let size = Size(content.len() as u64);
        let kind = FoundKind::File { origin: content, size, executable: false };
        (path.parse().unwrap(), FoundEntry { kind, modified: Some(FileTime(1)) })
    }

    fn project() -> Files {
        let content = |number: u32| number.to_le_bytes().repeat(number as usize);
        (0..5000).map(|number| file(&format!("src/{number}"), content(number))).collect()
    }

    fn stored(files: &Files) -> (Tree, BTreeMap<Blob, Vec<u8>>) {
        let mut blobs = BTreeMap::new();
        let tree = Tree::build(files, |part| {
            let bytes = match part {
                TreePart::Encoded(bytes) => bytes,
                TreePart::File(content) => content.clone(),
                TreePart::Pack(files, _) => files.iter().copied().flatten().copied().collect(),
            };
            let blob = Blob::of(&bytes);
            blobs.insert(blob, bytes);
            Ok::<_, ()>(blob)
        });
        (tree.unwrap(), blobs)
    }

    #[test]
    fn a_new_file_changes_one_page_and_a_new_time_no_content() {
        let (mut files, (_, before)) = (project(), stored(&project()));
        let new_blobs =
            |files: &Files| stored(files).1.keys().filter(|it| !before.contains_key(it)).count();
        files.values_mut().next().unwrap().modified = Some(FileTime(2));
        assert_eq!(new_blobs(&files), 2, "a page and the listing");
        assert_eq!(stored(&files).0.content, stored(&project()).0.content);

        files = project();
        files.extend([file("src/2500b", vec![1])]);
        assert_eq!(new_blobs(&files), 3, "and a pack");
        assert_ne!(stored(&files).0.content, stored(&project()).0.content);
    }

    #[test]
    fn a_tree_that_is_not_what_its_reference_says_is_refused() {
        let (tree, blobs) = stored(&project());
        let pages: Vec<Blob> = codec::decode(&blobs[&tree.listing]).unwrap();
        let pages: Vec<Page> = pages.iter().map(|it| codec::decode(&blobs[it]).unwrap()).collect();
        let passes = |tree, pages: &[Page]| {
            let mut check = TreeCheck::of(tree);
            pages.iter().all(|page| check.admits(page)) && check.is_whole()
        };
        assert!(passes(tree, &pages));
        assert!(!passes(Tree { entries: tree.entries - 1, ..tree }, &pages));
        assert!(!passes(Tree { size: Size(tree.size.0 - 1), ..tree }, &pages));
        assert!(!passes(Tree { content: tree.listing.hash, ..tree }, &pages));
        assert!(!passes(tree, &pages[1..]));
        assert!(!passes(tree, &Vec::from_iter(pages.iter().rev().cloned())));
        let mut unpacked = pages.clone();
        unpacked[0].pack = None;
        assert!(!passes(tree, &unpacked));
    }
}
