//! Bringing an attempt's logs and outputs from its slot into the file store.
//!
//! None of the task's processes is left by now, so nothing changes under the walk.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use smartgrid_proto::{
    Content, Ending, FileEntry, FileKind, HomeTag, Limit, Outcome, RelPath, Stream, codec, limits,
};

use super::session::Places;
use crate::protocol::{Log, Outputs, Remains};
use crate::scratch::{self, SlotDir};

/// Whether the node's disk could take an attempt's files.
pub(super) enum Room {
    Enough,
    Lacking,
}

/// Touches no file unless the remains name a slot or a stream.
pub(super) fn collect(places: &Places, home: HomeTag, remains: &Remains) -> (Outcome, Room) {
    let Remains { exit, slot, outputs } = remains;
    let mut outcome = Outcome { usage: exit.usage, ..Outcome::bare(exit.ending.clone()) };
    let slot = slot.as_ref().map(|slot| slot.under(&places.scratch));
    let mut collector =
        Collector { places, home, room: outputs.limit.0, overflowed: false, complaint: None };
    let mut fill = || {
        outcome.stdout = collector.log(&exit.stdout, slot.as_ref(), Stream::Stdout)?;
        outcome.stderr = collector.log(&exit.stderr, slot.as_ref(), Stream::Stderr)?;
        if let Some(slot) = &slot {
            outcome.outputs = collector.outputs(&slot.work(), outputs)?;
        }
        for (name, log) in outputs.streams.iter().zip([&outcome.stdout, &outcome.stderr]) {
            let Some(path) = name.clone() else { continue };
            let blob = match log {
                Content::Inline(bytes) => places.files.add(home, &bytes[..])?,
                Content::Stored(blob) => *blob,
            };
            outcome.outputs.retain(|entry| entry.path != path);
            outcome
                .outputs
                .push(FileEntry { path, kind: FileKind::File { blob, executable: false } });
        }
        io::Result::Ok(())
    };
    let filled = fill();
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
    /// Whether a file was left behind for want of room.
    overflowed: bool,
    /// The first thing that is wrong by the task's own doing. An `io::Error` is the site's.
    complaint: Option<String>,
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

    /// The helper has cut the logs to the limit already.
    fn log(&mut self, log: &Log, slot: Option<&SlotDir>, stream: Stream) -> io::Result<Content> {
        if let Log::Inline(bytes) = log {
            self.admit(bytes.len() as u64);
            return Ok(Content::Inline(bytes.to_vec()));
        }
        let file = self.open(&slot.ok_or(io::ErrorKind::NotFound)?.log(stream))?;
        self.admit(file.metadata()?.len());
        let mut head = Vec::new();
        if (&file).take(Content::MAX_INLINE as u64 + 1).read_to_end(&mut head)?
            <= Content::MAX_INLINE
        {
            return Ok(Content::Inline(head));
        }
        self.places.files.add(self.home, head.chain(file)).map(Content::Stored)
    }

    fn outputs(&mut self, work: &Path, declared: &Outputs) -> io::Result<Vec<FileEntry>> {
        let Outputs { files, is_rooted, .. } = declared;
        let mut walk =
            Walk { work, is_rooted: *is_rooted, found: BTreeMap::new(), complaint: None };
        self.places.account.visit(|| files.iter().try_for_each(|output| walk.add(output)))?;
        self.complaint = walk.complaint;

        let (mut entries, mut encoded) = (Vec::new(), 0);
        for (path, source) in walk.found {
            let kind = match source.map(|source| self.open(&source)) {
                None => FileKind::Directory,
                Some(Ok(file)) => {
                    let found = file.metadata()?;
                    // By length and not by blocks: a sparse file travels in full.
                    if !self.admit(found.len()) {
                        continue;
                    }
                    FileKind::File {
                        executable: found.permissions().mode() & 0o100 != 0,
                        blob: self.places.files.add(self.home, file)?,
                    }
                }
                Some(Err(error)) if is_the_sites(&error) => return Err(error),
                Some(Err(error)) => {
                    self.complaint
                        .get_or_insert(format!("its output {path} cannot be read: {error}"));
                    continue;
                }
            };
            let entry = FileEntry { path, kind };
            encoded += codec::encode(&entry).len();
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
}

/// Lists outputs. A symbolic link travels as what it leads to, if that is in the directory.
struct Walk<'a> {
    work: &'a Path,
    is_rooted: bool,
    /// Where each file really lies; `None` for a directory.
    found: BTreeMap<RelPath, Option<PathBuf>>,
    complaint: Option<String>,
}

impl Walk<'_> {
    fn add(&mut self, output: &RelPath) -> io::Result<()> {
        let mut pending = vec![output.clone()];
        while let Some(path) = pending.pop() {
            if self.found.contains_key(&path) {
                continue;
            }
            let fault = match self.visit(&path, &mut pending) {
                Ok(fault) => fault,
                Err(error) if is_the_sites(&error) => return Err(error),
                Err(error)
                    if matches!(
                        error.kind(),
                        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
                    ) =>
                {
                    Some("is missing".into())
                }
                Err(error) => Some(format!("cannot be read: {error}")),
            };
            if let Some(fault) = fault {
                self.complaint.get_or_insert(format!("its output {path} {fault}"));
            }
            if self.found.len() + pending.len() > limits::ENTRIES {
                self.found.retain(|path, _| !AsRef::<Path>::as_ref(path).starts_with(output));
                self.complaint.get_or_insert(format!(
                    "its output {output} takes it past the limit of {} files and directories; \
                     pack them with tar",
                    limits::ENTRIES
                ));
                break;
            }
        }
        Ok(())
    }

    /// Returns what is wrong with the output, if anything.
    fn visit(&mut self, path: &RelPath, pending: &mut Vec<RelPath>) -> io::Result<Option<String>> {
        let place = self.work.join(path);
        let real = scratch::resolve(self.work, path.as_ref(), self.is_rooted)?;
        if !real.starts_with(self.work) {
            return Ok(Some("leads through a symbolic link out of the task's directory".into()));
        }
        let kind = fs::metadata(&real)?.file_type();
        if kind.is_file() {
            self.found.insert(path.clone(), Some(real));
            return Ok(None);
        }
        if !kind.is_dir() {
            return Ok(Some("is neither a file nor a directory".into()));
        }
        if place.is_symlink() && place.parent().is_some_and(|it| it.starts_with(&real)) {
            return Ok(Some("is a symbolic link to a directory that holds it".into()));
        }
        self.found.insert(path.clone(), None);
        let mut fault = None;
        for entry in fs::read_dir(&real)?.take(limits::ENTRIES) {
            let name = entry?.file_name();
            match name.to_str().and_then(|name| format!("{path}/{name}").parse().ok()) {
                Some(child) => pending.push(child),
                None => {
                    fault = Some(format!("holds {name:?}, whose path is too long or not UTF-8"))
                }
            }
        }
        Ok(fault)
    }
}

/// Whether an error says that the machine is short of something or broken, whatever the file.
fn is_the_sites(error: &io::Error) -> bool {
    matches!(
        error.raw_os_error(),
        Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM | libc::EIO | libc::ESTALE)
    )
}
