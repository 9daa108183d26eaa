//! The small files that ride in a result.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_bytes::{ByteBuf, Bytes};

use crate::{Blob, Size};

/// The content of an outcome's small outputs and logs. Each would otherwise cost a transfer, and
/// two syncs at either end.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Attached(BTreeMap<Blob, Vec<u8>>);

impl Attached {
    /// The largest file that is attached.
    pub const MAX_FILE: Size = Size(16 << 10);
    /// The most that is attached to one outcome. Other messages wait behind it.
    pub const MAX_TOTAL: Size = Size(32 << 10);
    /// The most files among that.
    pub const MAX_FILES: usize = 256;

    /// Whether a file of this size can be added.
    pub fn has_room_for(&self, size: Size) -> bool {
        size <= Self::MAX_FILE
            && self.0.len() < Self::MAX_FILES
            && self.total() + size.0 <= Self::MAX_TOTAL.0
    }

    /// Whether it is within the limits.
    pub(crate) fn fits(&self) -> bool {
        self.0.keys().all(|blob| blob.size <= Self::MAX_FILE)
            && self.0.len() <= Self::MAX_FILES
            && self.total() <= Self::MAX_TOTAL.0
    }

    fn total(&self) -> u64 {
        self.0.keys().map(|blob| blob.size.0).sum()
    }

    /// Adds a file.
    pub fn add(&mut self, bytes: Vec<u8>) -> Blob {
        let blob = Blob::of(&bytes);
        self.0.insert(blob, bytes);
        blob
    }

    /// The content, if it is here.
    pub fn get(&self, blob: Blob) -> Option<&[u8]> {
        self.0.get(&blob).map(Vec::as_slice)
    }

    /// Whether it holds no file.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// Only the bytes are sent, so nothing can be attached under a false hash.
impl Serialize for Attached {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.values().map(|bytes| Bytes::new(bytes)))
    }
}

impl<'de> Deserialize<'de> for Attached {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let files = Vec::<ByteBuf>::deserialize(deserializer)?.into_iter();
        Ok(Self(files.map(|bytes| (Blob::of(&bytes), bytes.into_vec())).collect()))
    }
}
