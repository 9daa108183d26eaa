//! Bringing an attempt's logs and outputs from its slot into its outcome or the file store.

use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use smartgrid_proto::{
    Attached, AttemptId, Blob, Content, Ending, FileEntry, FileKind, FoundEntries, FoundEntry,
    FoundKind, HomeTag, Limit, Outcome, Size, Stream, codec, limits,
};

use super::given::Given;
use super::output_walk::{Walk, is_the_sites};
use super::session::Places;
use crate::protocol::{Log, Outputs, Remains, SmallOutput};
use crate::scratch::{self, SlotDir};

/// Whether the node's disk could take an attempt's files.
pub(super) enum Room {
    Enough,
    Lacking,
}

/// Touches no file unless the remains name a slot. `taken` are the outputs that lie in none.
pub(super) fn collect(
    places: &Places,
    attempt: AttemptId,
    remains: &Remains,
    taken: Vec<SmallOutput>,
) -> (Outcome, Room) {
    let home = attempt.job.home;
    let Remains { exit, slot, outputs } = remains;
    let mut outcome = Outcome { usage: exit.usage, ..Outcome::bare(exit.ending.clone()) };
    let slot = slot.as_ref().map(|slot| slot.under(&places.scratch));
    let (room, attached) = (outputs.limit.0, Attached::default());
    let mut collector = Collector {
        places,
        home,
        room,
        attached,
        overflowed: false,
        complaint: None,
        left_out: None,
    };
    let fill = || {
        outcome.stdout = collector.log(&exit.stdout, slot.as_ref(), Stream::Stdout)?;
        outcome.stderr = collector.log(&exit.stderr, slot.as_ref(), Stream::Stderr)?;
        outcome.outputs = match &slot {
            Some(slot) => collector.outputs(&slot.work(), outputs, &places.given.read(attempt)?)?,
            None => collector.taken(taken),
        };
        for (name, log) in outputs.streams.iter().zip([&outcome.stdout, &outcome.stderr]) {
            let Some(path) = name.clone() else { continue };
            let blob = match log {
                Content::Inline(bytes) => collector.store(&bytes[..], log.size())?,
                Content::Stored(blob) => *blob,
            };
            outcome.outputs.retain(|entry| entry.path != path);
            let kind = FileKind::File { blob, executable: false };
            outcome.outputs.push(FileEntry {
                path,
                kind,
                modified: Some(SystemTime::now().into()),
            });
        }
        io::Result::Ok(())
    };
    let filled = fill();
    (outcome.attached, outcome.left_out) = (collector.attached, collector.left_out.map(Into::into));
    let is_deleted = slot.is_some_and(|slot| places.account.visit(|| slot.is_deleted()));
    match (filled, &exit.ending) {
        (_, Ending::SiteFault(_) | Ending::StartFault(_) | Ending::Cancelled) => {}
        _ if is_deleted => outcome.ending = Ending::SiteFault(SlotDir::DELETED.into()),
        (Err(error), _) => {
            outcome.ending = Ending::SiteFault(format!("cannot store its output: {error}"));
            if matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded) {
                return (outcome, Room::Lacking);
            }
        }
        (Ok(()), Ending::Exited(_) | Ending::Signalled(_)) if collector.overflowed => {
            outcome.ending = Ending::OverLimit(Limit::Output(outputs.limit));
        }
        (Ok(()), Ending::Exited(0)) => {
            outcome.ending = collector.complaint.map_or(Ending::Exited(0), Ending::BadOutput);
        }
        (Ok(()), Ending::BadOutput(_)) => {}
        (Ok(()), ending) if outputs.ignores_error => {
            if let Some((complaint, code)) = collector.complaint.zip(ending.exit_code()) {
                outcome.ending =
                    Ending::BadOutput(format!("{complaint} (code {code} counts as 0 here)"));
            }
        }
        (Ok(()), _) => {}
    }
    (outcome, Room::Enough)
}

struct Collector<'a> {
    places: &'a Places,
    home: HomeTag,
    /// What is left of the limit on output, in bytes.
    room: u64,
    attached: Attached,
    /// Whether a file was left behind for want of room.
    overflowed: bool,
    /// The first thing that is wrong by the task's own doing. An `io::Error` is the site's.
    complaint: Option<String>,
    /// The first thing among optional outputs that cannot travel.
    left_out: Option<String>,
}

impl Collector<'_> {
    fn open(&self, path: &Path) -> io::Result<fs::File> {
        let account = &self.places.account;
        account.visit(|| scratch::open_plain(path, account.uid))
    }

    /// Takes room for `bytes`, if there is that much.
    fn admit(&mut self, bytes: u64) -> bool {
        let left = self.room.checked_sub(bytes);
        self.room = left.unwrap_or(self.room);
        self.overflowed |= left.is_none();
        left.is_some()
    }

    /// Attaches some content of this size if it can, and else adds it to the file store.
    fn store(&mut self, content: impl Read, size: Size) -> io::Result<Blob> {
        if !self.attached.has_room_for(size) {
            return self.places.files.add(self.home, content);
        }
        let mut bytes = Vec::with_capacity(size.0 as usize);
        content.take(size.0).read_to_end(&mut bytes)?;
        Ok(self.attached.add(bytes))
    }

    /// The helper has cut the logs to the limit already.
    fn log(&mut self, log: &Log, slot: Option<&SlotDir>, stream: Stream) -> io::Result<Content> {
        let (content, size): (Box<dyn Read>, u64) = match log {
            Log::Inline(bytes) => (Box::new(&bytes[..]), bytes.len() as u64),
            Log::InSlot => {
                let file = self.open(&slot.ok_or(io::ErrorKind::NotFound)?.log(stream))?;
                let size = file.metadata()?.len();
                (Box::new(file), size)
            }
        };
        self.admit(size);
        if size > Content::MAX_INLINE as u64 {
            return self.store(content, Size(size)).map(Content::Stored);
        }
        let mut bytes = Vec::new();
        content.take(size).read_to_end(&mut bytes)?;
        Ok(Content::Inline(bytes))
    }

    /// The helper has seen to it that there is room to attach them.
    fn taken(&mut self, mut taken: Vec<SmallOutput>) -> Vec<FileEntry> {
        taken.sort_by(|one, other| one.path.cmp(&other.path));
        taken.dedup_by(|one, other| one.path == other.path);
        taken.retain(|output| self.admit(output.bytes.len() as u64));
        let entry = |SmallOutput { path, executable, modified, bytes }| {
            let kind = FileKind::File { blob: self.attached.add(bytes.into_vec()), executable };
            FileEntry { path, kind, modified }
        };
        taken.into_iter().map(entry).collect()
    }

    fn outputs(
        &mut self,
        work: &Path,
        declared: &Outputs,
        given: &Given,
    ) -> io::Result<Vec<FileEntry>> {
        let mut walk = Walk::new(work, declared.is_rooted, given);
        self.places.account.visit(|| declared.files.iter().try_for_each(|it| walk.add(it)))?;
        let Walk { mut found, directories, complaint, left_out, .. } = walk;
        (self.complaint, self.left_out) = (complaint, left_out);
        self.keep_readable(&mut found)?;

        let mut trees = FoundEntry::take_largest(&mut found, &directories, limits::ENTRIES);
        for (path, _) in &trees {
            let directory = FoundEntry { kind: FoundKind::Directory, modified: None };
            found.entry(path.clone()).or_insert(directory);
        }
        if found.len() > limits::ENTRIES {
            self.complaint.get_or_insert(format!(
                "it has more than {} outputs; name the directory that holds them instead",
                limits::ENTRIES
            ));
            return Ok(Vec::new());
        }
        let (files, mut entries, mut encoded) = (&self.places.files, Vec::new(), 0);
        for (path, FoundEntry { kind, modified }) in found {
            let tree = trees.iter().position(|it| it.0 == path).map(|at| trees.swap_remove(at).1);
            let kind = match (kind, tree) {
                (FoundKind::File { origin, executable, size }, _) => {
                    FileKind::File { blob: self.store(self.open(&origin)?, size)?, executable }
                }
                (_, Some(tree)) => {
                    FileKind::Tree(files.add_tree(self.home, &tree, |it| self.open(it))?)
                }
                (_, None) => FileKind::Directory,
            };
            let entry = FileEntry { path, kind, modified };
            encoded += codec::length(&entry);
            if encoded + size_of::<u64>() > limits::ENCODED_BYTES {
                let (path, limit) = (entry.path, limits::ENCODED_BYTES);
                self.complaint.get_or_insert(format!(
                    "its output {path} takes the list of outputs past {limit} bytes; pack them \
                     with tar"
                ));
                break;
            }
            entries.push(entry);
        }
        Ok(entries)
    }

    /// Leaves out the files that cannot be read, and those for which there is no room.
    fn keep_readable(&mut self, found: &mut FoundEntries<PathBuf>) -> io::Result<()> {
        let mut fault = Ok(());
        found.retain(|path, entry| {
            let FoundKind::File { origin, size, .. } = &entry.kind else { return true };
            match self.open(origin) {
                Ok(_) => return self.admit(size.0),
                Err(error) if is_the_sites(&error) => fault = Err(error),
                Err(error) => {
                    self.complaint
                        .get_or_insert(format!("its output {path} cannot be read: {error}"));
                }
            }
            false
        });
        fault
    }
}
