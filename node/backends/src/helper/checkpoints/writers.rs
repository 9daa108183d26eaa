//! Which of a checkpoint's files a task is in the middle of writing.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant};

use nix::unistd::Pid;
use smartgrid_proto::{RelPath, Size};

use crate::listing::{Listing, Version};
use crate::processes::{self, Member};

/// Tells a file that is being written from one that is simply kept open, as a database's is.
pub(super) struct Writers {
    device: u64,
    /// A file counts as kept open after this long, unless it has been started afresh meanwhile.
    kept_after: Duration,
    /// By inode: since when it has been open, and its size at the last look.
    open: BTreeMap<u64, (Instant, Size)>,
}

/// What one look has found.
#[derive(Default)]
pub(super) struct Writing {
    /// The files that may be half written, each with its writer.
    pub unfinished: Vec<(RelPath, Pid)>,
    /// The inodes of all that are open or mapped for writing.
    pub in_use: BTreeSet<u64>,
}

impl Writers {
    pub(super) fn new(device: u64, kept_after: Duration) -> Self {
        Self { device, kept_after, open: BTreeMap::new() }
    }

    pub(super) fn look(&mut self, listing: &Listing) -> Writing {
        let files = BTreeMap::from_iter(listing.files().map(|file| (file.inode, file)));
        let (before, mut writing) = (std::mem::take(&mut self.open), Writing::default());
        for Member { pid, .. } in processes::tree() {
            writing.in_use.extend(mapped(pid).into_iter().filter(|it| files.contains_key(it)));
            for (inode, appends) in self.open_for_writing(pid) {
                let Some(&&Version { ref path, size, .. }) = files.get(&inode) else { continue };
                let earlier = before.get(&inode).filter(|&&(_, earlier)| earlier <= size);
                let since = earlier.map_or_else(Instant::now, |&(since, _)| since);
                self.open.insert(inode, (since, size));
                writing.in_use.insert(inode);
                if !appends && since.elapsed() < self.kept_after {
                    writing.unfinished.push((path.clone(), pid));
                }
            }
        }
        writing
    }

    /// Each inode, and whether the process only appends to it.
    fn open_for_writing(&self, pid: Pid) -> Vec<(u64, bool)> {
        let descriptors = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
        let written = |descriptor: fs::DirEntry| {
            // The mode of the link is that of the descriptor.
            descriptor.metadata().ok().filter(|link| link.mode() & 0o200 != 0)?;
            let file = fs::metadata(descriptor.path()).ok().filter(|it| it.dev() == self.device)?;
            let info = format!("/proc/{pid}/fdinfo/{}", descriptor.file_name().display());
            let flags = number(&info, "flags:", 8).unwrap_or(0);
            Some((file.ino(), flags & libc::O_APPEND as u64 != 0))
        };
        descriptors.filter_map(written).collect()
    }
}

impl Writing {
    /// Whether each of those writers is told of a TERM, and so can finish its file.
    pub(super) fn can_finish(&self) -> bool {
        let caught = |pid: &Pid| number(&format!("/proc/{pid}/status"), "SigCgt:", 16).unwrap_or(0);
        self.unfinished.iter().all(|(_, pid)| caught(pid) & 1 << (libc::SIGTERM - 1) != 0)
    }
}

/// The inodes that a process can write through memory.
fn mapped(pid: Pid) -> Vec<u64> {
    let maps = fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
    let inode = |line: &str| {
        let mut fields = line.split_whitespace();
        fields.nth(1).filter(|mode| mode.contains('w') && mode.ends_with('s'))?;
        fields.nth(2)?.parse().ok()
    };
    String::from_utf8_lossy(&maps).lines().filter_map(inode).collect()
}

fn number(file: &str, name: &str, radix: u32) -> Option<u64> {
    let text = fs::read(file).ok()?;
    let text = String::from_utf8_lossy(&text);
    u64::from_str_radix(text.lines().find_map(|line| line.strip_prefix(name))?.trim(), radix).ok()
}
