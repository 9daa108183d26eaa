//! Copying an attempt's inputs from the file store to scratch.
//!
//! They are copied, never linked, so that a task can change them. The kernel shares the blocks
//! where the file system can.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::{Arc, Weak};

use smartgrid_proto::{Entry, EntryKind, HomeTag};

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
    shelf: HomeTag,
    inputs: &[Entry],
    interest: &Interest,
) -> io::Result<StageId> {
    let stage = StageId(getrandom::u64().map_err(|error| io::Error::other(error.to_string()))?);
    let directory = stage.under(&places.scratch);
    places.account.visit(|| fs::create_dir(&directory))?;
    for Entry { path, kind } in inputs {
        if let Err(error) = place_one(places, shelf, *kind, &directory.join(path), interest) {
            remove(places, stage);
            return Err(io::Error::new(error.kind(), format!("{path}: {error}")));
        }
    }
    Ok(stage)
}

fn place_one(
    places: &Places,
    shelf: HomeTag,
    kind: EntryKind,
    path: &Path,
    interest: &Interest,
) -> io::Result<()> {
    interest.check()?;
    let EntryKind::File { blob, executable } = kind else {
        return places.account.visit(|| fs::create_dir_all(path));
    };
    let source = places.files.read(shelf, blob, 0)?;
    let mut copy = places.account.visit(|| {
        path.parent().map(fs::create_dir_all).transpose()?;
        let mode = if executable { 0o755 } else { 0o644 };
        File::options().write(true).create_new(true).mode(mode).open(path)
    })?;
    while io::copy(&mut (&source).take(CHUNK), &mut copy)? == CHUNK {
        interest.check()?;
    }
    Ok(())
}

pub(super) fn remove(places: &Places, stage: StageId) {
    _ = places.account.visit(|| removal::remove(&stage.under(&places.scratch)));
}
