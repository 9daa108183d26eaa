//! Trees: directories of any size, each of which is one reference in a job or a result.
//!
//! A tree's listing names its pages, and each page lists some of its entries, in the order of their
//! paths. The small files of one page lie together in that page's pack. So a million small files
//! are a few thousand blobs, and an edit changes one page.

mod build;
mod found;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::build::TreePart;
pub use self::found::{FoundEntries, FoundEntry, FoundKind};
use crate::digest::Digest;
use crate::{Blob, FileTime, Hash, RelPath, Size};

/// A directory, with all that it holds.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub struct Tree {
    /// The encoded list of the blobs of its pages.
    pub listing: Blob,
    /// Stands for all that it holds, but for the times.
    pub content: Hash,
    /// How many files, directories and links it holds.
    pub entries: u32,
    /// The bytes in its files.
    pub size: Size,
}

/// A part of a tree's list of entries.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Page {
    /// In the order of their paths.
    pub entries: Vec<TreeEntry>,
    /// The content of its packed files, one after the other, if it has any.
    pub pack: Option<Blob>,
}

/// A file, directory or link in a tree.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TreeEntry {
    /// Where it lies in the tree.
    pub path: RelPath,
    /// What it is.
    pub kind: TreeKind,
    /// When it was last changed.
    pub modified: Option<FileTime>,
}

/// What a [`TreeEntry`] is.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the fields are those of `FileKind`")]
pub enum TreeKind {
    Directory,
    /// A file that is a blob of its own.
    File {
        blob: Blob,
        executable: bool,
    },
    /// A file whose content is the next bytes of its page's pack.
    Packed {
        size: u32,
        executable: bool,
    },
    /// A symbolic link, and its target.
    Link(String),
}

impl TreeKind {
    /// Its length, if it is a file.
    pub fn size(&self) -> Option<Size> {
        match self {
            Self::File { blob, .. } => Some(blob.size),
            Self::Packed { size, .. } => Some(Size(u64::from(*size))),
            Self::Directory | Self::Link(_) => None,
        }
    }
}

impl Page {
    /// The blobs that hold its files' content.
    pub fn blobs(&self) -> impl Iterator<Item = Blob> + '_ {
        let own = |entry: &TreeEntry| match entry.kind {
            TreeKind::File { blob, .. } => Some(blob),
            _ => None,
        };
        self.pack.into_iter().chain(self.entries.iter().filter_map(own))
    }

    /// Adds it to the `content` of its tree.
    fn digest(&self, content: &mut Digest) {
        content.number(self.entries.len() as u64).hashes(self.blobs().map(|blob| blob.hash));
        for TreeEntry { path, kind, modified: _ } in &self.entries {
            content.text(path.as_str());
            match *kind {
                TreeKind::Directory => content.text("directory"),
                TreeKind::File { executable, .. } => content.text("file").number(executable),
                TreeKind::Packed { size, executable } => {
                    content.text("packed").number(size).number(executable)
                }
                TreeKind::Link(ref target) => content.text("link").text(target),
            };
        }
    }
}

/// Checks, page by page, that a tree from another party is what its reference says.
#[derive(Debug)]
pub struct TreeCheck {
    /// What the pages to come must hold.
    entries: u64,
    bytes: u64,
    last: Option<RelPath>,
    content: (Digest, Hash),
}

impl TreeCheck {
    /// Begins with the first page.
    pub fn of(tree: Tree) -> Self {
        let content = (Digest::default(), tree.content);
        Self { entries: tree.entries.into(), bytes: tree.size.0, last: None, content }
    }

    /// Whether this can be the next page.
    pub fn admits(&mut self, page: &Page) -> bool {
        let (mut packed, mut last) = (0, self.last.as_ref());
        for TreeEntry { path, kind, .. } in &page.entries {
            let bytes = self.bytes.checked_sub(kind.size().unwrap_or_default().0);
            let Some(left) = self.entries.checked_sub(1).zip(bytes).filter(|_| last < Some(path))
            else {
                return false;
            };
            ((self.entries, self.bytes), last) = (left, Some(path));
            if let TreeKind::Packed { size, .. } = kind {
                packed += u64::from(*size);
            }
        }
        self.last = last.cloned();
        page.digest(&mut self.content.0);
        !page.entries.is_empty() && packed == page.pack.map_or(0, |pack| pack.size.0)
    }

    /// Whether the pages so far are all of the tree.
    pub fn is_whole(&self) -> bool {
        (self.entries, self.bytes, self.content.0.finish()) == (0, 0, self.content.1)
    }
}

/// What a job or a result refers to, and what is pulled and kept as a whole.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Object {
    /// The content of a file or a log.
    Blob(Blob),
    /// A tree's listing, its pages and its files' content.
    Tree(Tree),
}

impl Object {
    /// The blob that names it.
    pub fn root(self) -> Blob {
        match self {
            Self::Blob(blob) => blob,
            Self::Tree(tree) => tree.listing,
        }
    }

    /// The bytes in its files.
    pub fn size(self) -> Size {
        match self {
            Self::Blob(blob) => blob.size,
            Self::Tree(tree) => tree.size,
        }
    }

    /// The bytes in all of these.
    pub fn total(objects: impl IntoIterator<Item = Self>) -> Size {
        Size(objects.into_iter().map(|object| object.size().0).fold(0, u64::saturating_add))
    }
}

impl From<Blob> for Object {
    fn from(blob: Blob) -> Self {
        Self::Blob(blob)
    }
}
