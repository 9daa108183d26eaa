//! Lists of many short texts.

use std::fmt;

use serde::de::{SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// How many texts share a block. One is found by reading its block from the start.
const BLOCK: usize = 64;
/// A text is compared with so many before it, one of which is in its column of a narrow table.
const RECENT: usize = 8;

/// A list of texts in little room. Each is held as what sets it apart from an earlier one, as the
/// paths and names in a long list mostly begin and end alike.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Texts {
    /// For each text: how far back its model is, the bytes that it shares with that at its start
    /// and at its end, and the number of those between; and then those.
    encoded: Vec<u8>,
    block_starts: Vec<usize>,
    count: usize,
    latest: Recent,
}

/// The latest texts of a block, each at its position modulo their number.
type Recent = Box<[Vec<u8>; RECENT]>;

fn write_number(to: &mut Vec<u8>, mut number: usize) {
    while number >= 0x80 {
        to.push(number as u8 | 0x80);
        number >>= 7;
    }
    to.push(number as u8);
}

fn read_number(from: &mut &[u8]) -> usize {
    let length =
        from.iter().position(|&byte| byte < 0x80).expect("each number has a last byte") + 1;
    let bytes = from.split_off(..length).unwrap_or_default();
    bytes.iter().rev().fold(0, |number, byte| number << 7 | usize::from(byte & 0x7f))
}

/// The bytes that a text shares with a model at its start, and of the rest at its end.
fn shared(text: &[u8], model: &[u8]) -> (usize, usize) {
    let start = text.iter().zip(model).take_while(|(a, b)| a == b).count();
    let ends = text[start..].iter().rev().zip(model[start..].iter().rev());
    (start, ends.take_while(|(a, b)| a == b).count())
}

impl Texts {
    /// How many there are.
    pub fn count(&self) -> usize {
        self.count
    }

    /// The one at this position, which must be below the count.
    pub fn at(&self, position: usize) -> String {
        self.starting_at_block(position / BLOCK)
            .nth(position % BLOCK)
            .expect("it is below the count")
    }

    /// All of them.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = String> {
        self.starting_at_block(0)
    }

    fn starting_at_block(&self, block: usize) -> impl ExactSizeIterator<Item = String> {
        let mut rest = &self.encoded[self.block_starts.get(block).copied().unwrap_or(0)..];
        let mut recent = Recent::default();
        (block * BLOCK..self.count).map(move |position| {
            let [head, end, length] = [(); 3].map(|()| read_number(&mut rest));
            let (model, start) = (&recent[head % RECENT], head / RECENT);
            let middle = rest.split_off(..length).unwrap_or_default();
            let text = [&model[..start], middle, &model[model.len() - end..]].concat();
            recent[position % RECENT].clone_from(&text);
            String::from_utf8(text).expect("it was a text when it was added")
        })
    }

    /// Adds one at the end.
    pub fn push(&mut self, text: &str) {
        if self.count.is_multiple_of(BLOCK) {
            self.block_starts.push(self.encoded.len());
            self.latest.iter_mut().for_each(Vec::clear);
        }
        let text = text.as_bytes();
        let models = self.latest.iter().map(|model| shared(text, model)).enumerate();
        let (model, (start, end)) =
            models.max_by_key(|(_, (start, end))| start + end).unwrap_or_default();
        let middle = &text[start..text.len() - end];
        for number in [start * RECENT + model, end, middle.len()] {
            write_number(&mut self.encoded, number);
        }
        self.encoded.extend(middle);
        text.clone_into(&mut self.latest[self.count % RECENT]);
        self.count += 1;
    }
}

impl<S: AsRef<str>> FromIterator<S> for Texts {
    fn from_iter<I: IntoIterator<Item = S>>(all: I) -> Self {
        let mut texts = Self::default();
        all.into_iter().for_each(|text| texts.push(text.as_ref()));
        texts
    }
}

impl Serialize for Texts {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(self.iter())
    }
}

impl<'de> Deserialize<'de> for Texts {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_seq(Self::default())
    }
}

impl<'de> Visitor<'de> for Texts {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of texts")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Self, A::Error> {
        while let Some(text) = list.next_element::<String>()? {
            self.push(&text);
        }
        self.encoded.shrink_to_fit();
        self.block_starts.shrink_to_fit();
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_texts_come_back_as_they_were() {
        let mut random = fastrand::Rng::with_seed(1);
        let parts = ["", "a", "aa", "é", "è", "/data/run-", &"x".repeat(200)];
        let mut text = |_| String::from_iter((0..4).map(|_| parts[random.usize(..parts.len())]));
        let all = Vec::from_iter((0..1000).map(&mut text));
        let texts = Texts::from_iter(&all);
        assert_eq!(Vec::from_iter(texts.iter()), all);
        assert_eq!(Vec::from_iter((0..1000).map(|position| texts.at(position))), all);
    }

    #[test]
    fn a_table_of_like_paths_takes_a_fraction_of_their_length() {
        let row = |it| [format!("sample-{it}"), format!("/data/run-7/sample-{it}_R1.fastq.gz")];
        let texts = Texts::from_iter((0..10_000).flat_map(row));
        assert!(texts.encoded.len() < 7 * texts.count(), "{}", texts.encoded.len());
    }
}
