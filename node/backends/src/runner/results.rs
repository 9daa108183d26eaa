//! Moving what a task has left out of the way of its helper's next task.

use std::fs::{self, File};
use std::io;

use smartgrid_proto::Stream;

use super::root::{Root, make_private};
use crate::protocol::{Exit, Log};
use crate::scratch::{self, SlotDir, SlotId};
use crate::shared::MountPoints;

/// Past these, a new helper costs less, and does not hold the runner up.
const MOST_ENTRIES: usize = 256;
const LONGEST_LOG: u64 = 1 << 20;

const STREAMS: [Stream; 2] = [Stream::Stdout, Stream::Stderr];

impl Root {
    /// Moves the logs and the working directory's entries to a slot that has no helper. If it
    /// returns none, they are where they were.
    pub(super) fn set_aside(
        &mut self,
        from: SlotId,
        exit: &Exit,
        data: &MountPoints,
    ) -> Option<SlotId> {
        let (from, owner) = (self.slot(from), self.account.uid);
        let mut logs = Vec::new();
        for stream in STREAMS.into_iter().filter(|it| *exit.log(*it) == Log::InSlot) {
            let log =
                scratch::open_plain_with(File::options().write(true), &from.log(stream), owner);
            logs.push((stream, log.ok().filter(is_short)?));
        }
        let directories = data.directories(from.work()).into_iter();
        if directories
            .flat_map(|(path, _)| fs::read_dir(path))
            .flatten()
            .nth(MOST_ENTRIES)
            .is_some()
        {
            return None;
        }
        let id = self.next_slot();
        let to = self.slot(id);
        if fill(&from, &to, &logs, data).is_err() {
            _ = data.move_around(&to.work(), &from.work());
            self.discard(to.path());
            return None;
        }
        Some(id)
    }
}

fn is_short(log: &File) -> bool {
    log.metadata().is_ok_and(|it| it.len() <= LONGEST_LOG)
}

/// The helper keeps its logs open and cannot open others, so they are copied.
fn fill(
    from: &SlotDir,
    to: &SlotDir,
    logs: &[(Stream, File)],
    data: &MountPoints,
) -> io::Result<()> {
    make_private(to.path())?;
    make_private(&to.work())?;
    // Without this one, a slot counts as deleted.
    File::create(to.log(Stream::Stdout))?;
    for (stream, log) in logs {
        io::copy(&mut &*log, &mut File::create(to.log(*stream))?)?;
    }
    data.move_around(&from.work(), &to.work())?;
    logs.iter().try_for_each(|(_, log)| log.set_len(0))
}
