//! Bringing a task's checkpoints from its slot into the file store.

use std::collections::BTreeMap;
use std::io::{self, Read, Seek, SeekFrom};
use std::time::Duration;

use serde_bytes::ByteBuf;
use smartgrid_proto::{AttemptId, Blob, Checkpoint, FoundEntry, FoundKind, Stream, Tree, TreePart};

use super::Event;
use super::session::Places;
use crate::listing::{Listing, Version};
use crate::protocol::Moment;
use crate::scratch::{self, SlotDir, SlotId};

/// A file that is younger may yet change within the same tick of its file system's clock.
const SETTLED: Duration = Duration::from_secs(1);

/// The content of the large files in an attempt's last checkpoint, which need not be read again.
pub(super) type KnownFiles = BTreeMap<Version, Blob>;

/// It blocks. Gives nothing if the files have changed since that moment.
pub(super) fn save(
    places: &Places,
    (attempt, slot): (AttemptId, SlotId),
    moment: &Moment,
    known: &mut KnownFiles,
) -> io::Result<Option<Event>> {
    let Places { files, account, .. } = places;
    let (home, slot, protection) =
        (attempt.job.home, slot.under(&places.scratch), files.protect_new_files());
    let list = || account.visit(|| Listing::take(&slot.work(), &moment.selection));
    let mut listing = list()?;
    if listing.digest() != moment.digest {
        return Ok(None);
    }
    let stamp = FoundEntry { kind: FoundKind::Directory, modified: None };
    listing.entries.insert(Checkpoint::stamp(attempt, moment.ran), stamp);
    let open = |file: &Version| account.visit(|| listing.open(file, account.uid));
    let earlier = std::mem::take(known);
    let tree = Tree::build(&listing.entries, |part| {
        let TreePart::File(file) = part else { return files.add_part(home, part, open) };
        let is_settled = !moment.in_use.contains(&file.inode)
            && file.changed.elapsed().is_ok_and(|age| age > SETTLED);
        let same = earlier.get(file).filter(|&&blob| is_settled && files.touch(home, blob));
        let blob =
            same.map_or_else(|| files.add(home, open(file)?.take(file.size.0)), |&it| Ok(it))?;
        known.extend(is_settled.then(|| (file.clone(), blob)));
        Ok(blob)
    });
    if list()?.digest() != moment.digest {
        return Ok(None);
    }
    let logs = [Stream::Stdout, Stream::Stderr]
        .map(|it| end_of_log(places, &slot, it).unwrap_or_default());
    let checkpoint = Checkpoint { files: tree?, ran: moment.ran, logs };
    Ok(Some(Event::Saved { attempt, checkpoint, protection }))
}

fn end_of_log(
    Places { account, .. }: &Places,
    slot: &SlotDir,
    stream: Stream,
) -> io::Result<ByteBuf> {
    let mut log = account.visit(|| scratch::open_plain(&slot.log(stream), account.uid))?;
    log.seek(SeekFrom::Start(log.metadata()?.len().saturating_sub(Checkpoint::LOG_BYTES)))?;
    let mut end = Vec::new();
    log.take(Checkpoint::LOG_BYTES).read_to_end(&mut end)?;
    Ok(end.into())
}
