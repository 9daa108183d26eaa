//! Some files of a running task, as they are now.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::sync::{Arc, Weak};

use smartgrid_proto::{FoundEntry, FoundKind, RelPath};
use tar::{Builder, EntryType, Header};

use super::session::Places;
use crate::listing::{Listing, Selection};
use crate::scratch::SlotId;

/// A file of up to this size is read in one go, and so is whole even if it is rewritten often.
const SMALL: u64 = 1 << 20;

/// A pipe that gives a tar archive of them. It stops short if they cannot be read, or once
/// `running` is gone: the slot may then be another task's.
pub(super) fn open(
    places: Arc<Places>,
    (slot, running): (SlotId, Weak<()>),
    paths: Vec<RelPath>,
) -> io::Result<File> {
    let (reader, writer) = io::pipe()?;
    std::thread::Builder::new().name("sg-snapshot".into()).spawn(move || {
        let selection = Selection { paths, skipped: Vec::new() };
        let mut archive = Builder::new(writer);
        let work = slot.under(&places.scratch).work();
        let written = places.account.visit(|| {
            append(&mut archive, &Listing::take(&work, &selection)?, places.account.uid, &running)
        });
        if let Err(error) = written {
            tracing::debug!(%error, "a running task's files cannot be read");
            // The end that the archive is about to get must not pass for a good one.
            _ = archive.get_mut().write_all(&[u8::MAX]);
        }
    })?;
    Ok(OwnedFd::from(reader).into())
}

fn append(
    archive: &mut Builder<impl Write>,
    listing: &Listing,
    owner: u32,
    running: &Weak<()>,
) -> io::Result<()> {
    for (path, FoundEntry { kind, modified }) in &listing.entries {
        let mut header = Header::new_gnu();
        header.set_mtime(modified.map_or(0, |time| time.0 / 1_000_000_000));
        header.set_mode(if let FoundKind::File { executable: false, .. } = kind {
            0o644
        } else {
            0o755
        });
        header.set_size(0);
        match kind {
            FoundKind::Directory => {
                header.set_entry_type(EntryType::Directory);
                archive.append_data(&mut header, path, io::empty())?;
            }
            FoundKind::Link(target) => {
                header.set_entry_type(EntryType::Symlink);
                archive.append_link(&mut header, path, target)?;
            }
            FoundKind::File { origin, .. } => {
                let file = match listing.open(origin, owner) {
                    Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                    file => file?,
                };
                running.upgrade().ok_or_else(|| io::Error::other("it has ended"))?;
                let mut start = Vec::new();
                (&file).take(SMALL).read_to_end(&mut start)?;
                let is_small = (start.len() as u64) < SMALL;
                let mut rest = (&file).take(if is_small {
                    0
                } else {
                    file.metadata()?.len().saturating_sub(SMALL)
                });
                header.set_size(start.len() as u64 + rest.limit());
                archive.append_data(&mut header, path, start.chain(&mut rest))?;
                if rest.limit() > 0 {
                    return Err(io::Error::other(format!("{path} has shrunk")));
                }
            }
        }
    }
    Ok(())
}
