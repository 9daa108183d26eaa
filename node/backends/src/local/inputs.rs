//! Copying an attempt's inputs from the file store to scratch.
//!
//! They are copied, never linked, so that a task can change them. The kernel shares the blocks
//! where the file system can.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::{Arc, Weak};

use aho_corasick::{AhoCorasick, MatchKind};
use smartgrid_proto::{FileEntry, FileKind, HomeTag, Replacement, Work, limits};

use super::session::Places;
use crate::removal;
use crate::scratch::StageId;

/// How much is copied between two looks at whether it is still wanted.
const CHUNK: u64 = 32 << 20;

/// Keeps a copy going for as long as it exists.
#[derive(Default)]
pub(super) struct Wanted(Arc<()>);

pub(super) struct Interest(Weak<()>);

impl Wanted {
    pub(super) fn interest(&self) -> Interest {
        Interest(Arc::downgrade(&self.0))
    }
}

impl Interest {
    fn check(&self) -> io::Result<()> {
        self.0.upgrade().map(drop).ok_or_else(|| io::Error::other("it is no longer wanted"))
    }
}

/// Places all the inputs in a new directory, or leaves nothing.
pub(super) fn place(
    places: &Places,
    home: HomeTag,
    work: &Work,
    interest: &Interest,
) -> io::Result<StageId> {
    let stage = StageId(getrandom::u64().map_err(|error| io::Error::other(error.to_string()))?);
    let directory = stage.under(&places.scratch);
    places.account.visit(|| fs::create_dir(&directory))?;
    for FileEntry { path, kind } in &work.inputs {
        let texts: Vec<_> = work.action.replacements.iter().filter(|it| it.file == *path).collect();
        if let Err(error) = place_one(places, home, *kind, &texts, &directory.join(path), interest)
        {
            remove(places, stage);
            return Err(io::Error::new(error.kind(), format!("{path}: {error}")));
        }
    }
    Ok(stage)
}

fn place_one(
    places: &Places,
    home: HomeTag,
    kind: FileKind,
    texts: &[&Replacement],
    path: &Path,
    interest: &Interest,
) -> io::Result<()> {
    interest.check()?;
    let FileKind::File { blob, executable } = kind else {
        return places.account.visit(|| fs::create_dir_all(path));
    };
    let source = places.files.read(home, blob, 0)?;
    let mut copy = places.account.visit(|| {
        path.parent().map(fs::create_dir_all).transpose()?;
        let mode = if executable { 0o755 } else { 0o644 };
        File::options().write(true).create_new(true).mode(mode).open(path)
    })?;
    if !texts.is_empty() {
        return replace(&source, texts, copy);
    }
    while io::copy(&mut (&source).take(CHUNK), &mut copy)? == CHUNK {
        interest.check()?;
    }
    Ok(())
}

/// Copies a file with texts replaced. Where two begin at one place the longer wins, and what has
/// been put in is not looked at again.
fn replace(mut source: impl Read, texts: &[&Replacement], copy: impl Write) -> io::Result<()> {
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

pub(super) fn remove(places: &Places, stage: StageId) {
    _ = places.account.visit(|| removal::remove(&stage.under(&places.scratch)));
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
