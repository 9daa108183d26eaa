//! Hashes of values that must not depend on how those are encoded.

use crate::Hash;

/// Takes in numbers and texts, so that no two sequences of them give the same bytes.
#[derive(Debug, Clone, Default)]
pub(crate) struct Digest(blake3::Hasher);

impl Digest {
    pub(crate) fn number(&mut self, number: impl Into<u64>) -> &mut Self {
        self.0.update(&number.into().to_le_bytes());
        self
    }

    pub(crate) fn text(&mut self, text: &str) -> &mut Self {
        self.number(text.len() as u64).0.update(text.as_bytes());
        self
    }

    pub(crate) fn texts<'a>(&mut self, texts: impl IntoIterator<Item = &'a str>) -> &mut Self {
        texts.into_iter().for_each(|text| _ = self.number(true).text(text));
        self.number(false)
    }

    pub(crate) fn hashes(&mut self, hashes: impl IntoIterator<Item = Hash>) -> &mut Self {
        hashes.into_iter().for_each(|hash| _ = self.number(true).0.update(&hash.0));
        self.number(false)
    }

    pub(crate) fn finish(&self) -> Hash {
        Hash(self.0.finalize().into())
    }
}
