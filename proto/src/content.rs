//! Files as they travel: paths inside a task's directory, and content named by its hash.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text::{checked_string, debug_as_display, serde_as_text_or};
use crate::{Object, ParseError, Size, Tree};

/// The BLAKE3 hash of some content, written in hexadecimal.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Hash(pub [u8; 32]);

impl Hash {
    /// The hash of these bytes.
    pub fn of(bytes: &[u8]) -> Self {
        Self(blake3::hash(bytes).into())
    }
}

impl fmt::Display for Hash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        blake3::Hash::from_bytes(self.0).fmt(f)
    }
}

impl FromStr for Hash {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        blake3::Hash::from_hex(text)
            .map(|hash| Self(hash.into()))
            .map_err(|_| ParseError::new(text, "a BLAKE3 hash in hexadecimal"))
    }
}

debug_as_display!(Hash);
serde_as_text_or!(Hash, [u8; 32], |hash| hash.0, |bytes| Ok(Hash(bytes)));

/// Content that lies in a file store.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub struct Blob {
    /// Names the content.
    pub hash: Hash,
    /// Its length.
    pub size: Size,
}

impl Blob {
    /// That of these bytes.
    pub fn of(bytes: &[u8]) -> Self {
        Self { hash: Hash::of(bytes), size: Size(bytes.len() as u64) }
    }
}

/// What a task wrote to its standard output or error.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Content {
    /// At most [`Content::MAX_INLINE`] bytes, which stay in the result.
    Inline(#[serde(with = "serde_bytes")] Vec<u8>),
    /// Anything longer.
    Stored(Blob),
}

impl Content {
    /// The most bytes of a log that stay in its result.
    pub const MAX_INLINE: usize = 1024;

    /// Its length.
    pub fn size(&self) -> Size {
        match self {
            Self::Inline(bytes) => Size(bytes.len() as u64),
            Self::Stored(blob) => blob.size,
        }
    }

    /// The part of it that lies in a file store.
    pub fn blob(&self) -> Option<Blob> {
        match self {
            Self::Inline(_) => None,
            Self::Stored(blob) => Some(*blob),
        }
    }
}

impl Default for Content {
    fn default() -> Self {
        Self::Inline(Vec::new())
    }
}

/// A path that stays inside the directory it is joined to: not empty, not absolute, no `..`.
///
/// Parsing drops `.` components and doubled or trailing slashes.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct RelPath(String);

impl RelPath {
    /// The most bytes in a path.
    pub(crate) const MAX_LEN: usize = 1024;

    /// The directories that lead to it, outermost first.
    pub fn ancestors(&self) -> impl Iterator<Item = &str> {
        self.0.match_indices('/').map(|(end, _)| &self.0[..end])
    }

    /// Those, and then the path itself.
    pub fn places(&self) -> impl Iterator<Item = &str> {
        self.ancestors().chain([self.as_str()])
    }

    /// The rest of the path, if it lies below this directory.
    pub fn below(&self, directory: &str) -> Option<Self> {
        Some(Self(self.0.strip_prefix(directory)?.strip_prefix('/')?.into()))
    }
}

impl FromStr for RelPath {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let parts: Vec<&str> = text.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
        if text.starts_with('/') || parts.is_empty() || parts.contains(&"..") || text.contains('\0')
        {
            return Err(ParseError::new(text, "a path inside the task's directory"));
        }
        if text.len() > Self::MAX_LEN || parts.iter().any(|part| part.len() > 255) {
            let expected = "a path of up to 1,024 bytes, with names of up to 255";
            return Err(ParseError::new(text, expected));
        }
        Ok(Self(parts.join("/")))
    }
}

impl std::borrow::Borrow<str> for RelPath {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl AsRef<std::path::Path> for RelPath {
    fn as_ref(&self) -> &std::path::Path {
        self.0.as_ref()
    }
}

checked_string!(RelPath);

/// When a file was last changed, in nanoseconds since 1970.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(transparent)]
pub struct FileTime(pub u64);

impl From<SystemTime> for FileTime {
    fn from(time: SystemTime) -> Self {
        let since = time.duration_since(UNIX_EPOCH).unwrap_or_default();
        Self(since.as_nanos().try_into().unwrap_or(u64::MAX))
    }
}

impl From<FileTime> for SystemTime {
    fn from(time: FileTime) -> Self {
        UNIX_EPOCH + Duration::from_nanos(time.0)
    }
}

/// A file or directory among a task's inputs or outputs. Its parents need no entries.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct FileEntry {
    /// Where it lies in the task's directory.
    pub path: RelPath,
    /// What it is.
    pub kind: FileKind,
    /// When it was last changed. Without a time, it is as new as its copy.
    #[serde(default)]
    pub modified: Option<FileTime>,
}

/// What a [`FileEntry`] is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FileKind {
    /// A directory, which may be empty.
    Directory,
    /// A regular file.
    File {
        /// Its content.
        blob: Blob,
        /// Whether it can be run.
        executable: bool,
    },
    /// A directory with all that it holds. Entries below it replace files of the same name.
    Tree(Tree),
}

impl FileEntry {
    /// One without a time.
    pub fn new(path: RelPath, kind: FileKind) -> Self {
        Self { path, kind, modified: None }
    }

    /// The same at another path.
    #[must_use]
    pub fn at(&self, path: RelPath) -> Self {
        Self { path, ..*self }
    }

    /// The content, if it is a file.
    pub fn blob(&self) -> Option<Blob> {
        if let FileKind::File { blob, .. } = self.kind { Some(blob) } else { None }
    }

    /// What it refers to in a file store.
    pub fn object(&self) -> Option<Object> {
        match self.kind {
            FileKind::Directory => None,
            FileKind::File { blob, .. } => Some(Object::Blob(blob)),
            FileKind::Tree(tree) => Some(Object::Tree(tree)),
        }
    }

    /// The entries in the order of their paths, once each has replaced what was in its way.
    pub fn overlay(entries: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let mut all: BTreeMap<RelPath, (FileKind, Option<FileTime>)> = BTreeMap::new();
        for Self { path, kind, modified } in entries {
            for parent in path.ancestors() {
                if let Some((FileKind::File { .. }, _)) = all.get(parent) {
                    all.remove(parent);
                }
            }
            if kind != FileKind::Directory {
                // `0` is the character after `/`.
                let below = all.range(RelPath(format!("{path}/"))..RelPath(format!("{path}0")));
                for covered in Vec::from_iter(below.map(|(path, _)| path.clone())) {
                    all.remove(&covered);
                }
            } else if let Some((FileKind::Tree(_), _)) = all.get(&path) {
                continue;
            }
            all.insert(path, (kind, modified));
        }
        all.into_iter().map(|(path, (kind, modified))| Self { path, kind, modified }).collect()
    }

    /// Of entries in the order of their paths, the one at a path and those below it.
    pub fn at_or_below<'a>(
        sorted: &'a [Self],
        path: &str,
    ) -> impl Iterator<Item = &'a Self> + use<'a> {
        let path = path.parse().map_or_else(|_| String::new(), |RelPath(path)| path);
        let from = |text: String| sorted.partition_point(|entry| *entry.path.as_str() < *text);
        let between = |start: &str, end: &str| {
            &sorted[from(format!("{path}{start}"))..from(format!("{path}{end}"))]
        };
        between("", "\0").iter().chain(between("/", "0"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_normalised() {
        let path: RelPath = "./a//b/./c/".parse().unwrap();
        assert_eq!(path.as_str(), "a/b/c");
        assert_eq!(path.ancestors().collect::<Vec<_>>(), ["a", "a/b"]);
    }

    #[test]
    fn a_path_cannot_lead_out_even_when_decoded() {
        for text in ["", ".", "/etc", "..", "a/../b", "a\0b"] {
            assert!(text.parse::<RelPath>().is_err(), "{text}");
            assert!(
                crate::codec::decode::<RelPath>(&crate::codec::encode(text)).is_err(),
                "{text}"
            );
        }
    }
}
