//! Replacing texts in a task's copy of an input.

use std::io::{self, BufWriter, Read, Write};

use aho_corasick::{AhoCorasick, MatchKind};
use smartgrid_proto::{Replacement, limits};

/// Copies a file with texts replaced. Where two begin at one place the longer wins, and what has
/// been put in is not looked at again.
pub(super) fn replace(
    mut source: impl Read,
    texts: &[&Replacement],
    copy: impl Write,
) -> io::Result<()> {
    let tokens = AhoCorasick::builder()
        .match_kind(MatchKind::LeftmostLongest)
        .build(texts.iter().map(|it| &it.token))
        .map_err(io::Error::other)?;
    let mut original = Vec::new();
    source.read_to_end(&mut original)?;
    let (mut copy, mut read, mut written) = (BufWriter::new(copy), 0, 0);
    let mut write = |bytes: &[u8]| {
        written += bytes.len();
        match written <= limits::REPLACED_BYTES {
            true => copy.write_all(bytes),
            false => Err(io::Error::other("with its texts replaced it has more than 64 MiB")),
        }
    };
    for found in tokens.find_iter(&original) {
        write(&original[read..found.start()])?;
        write(texts[found.pattern()].value.as_bytes())?;
        read = found.end();
    }
    write(&original[read..])?;
    copy.flush()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn replaced(text: &str, pairs: &[(&str, &str)]) -> io::Result<String> {
        let replacement = |&(token, value): &(&str, &str)| Replacement {
            file: "f".parse().unwrap(),
            token: token.into(),
            value: value.into(),
        };
        let texts: Vec<_> = pairs.iter().map(replacement).collect();
        let mut copy = Vec::new();
        replace(text.as_bytes(), &texts.iter().collect::<Vec<_>>(), &mut copy)?;
        Ok(String::from_utf8(copy).unwrap())
    }

    #[test]
    fn the_longer_text_wins_and_a_value_is_left_as_it_is() {
        let pairs = [("N", "NN"), ("NN", "2"), ("x", "")];
        assert_eq!(replaced("N NN NNN x.", &pairs).unwrap(), "NN 2 2NN .");
    }

    #[test]
    fn a_file_cannot_be_blown_up() {
        let error = replaced(&"a".repeat(70_000), &[("a", &"b".repeat(1000))]).unwrap_err();
        assert!(error.to_string().contains("64 MiB"));
    }
}
