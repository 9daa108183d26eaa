//! Capturing a task's standard output and error.
//!
//! The task writes to pipes. Were they files, `echo x > /dev/stderr` would truncate them.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use rustix::fs::{Mode, OFlags};
use serde_bytes::ByteBuf;
use smartgrid_proto::{Attached, Size};

use crate::protocol::Log;

/// What a task's two streams may still write between them.
pub(super) struct Room {
    left: u64,
    pub overflowed: bool,
}

impl Room {
    pub(super) fn new(limit: Size) -> Self {
        Self { left: limit.0, overflowed: false }
    }

    /// Takes room for as many of these bytes as fit.
    fn take(&mut self, count: usize) -> usize {
        let taken = self.left.min(count as u64);
        self.left -= taken;
        self.overflowed |= taken < count as u64;
        taken as usize
    }
}

/// One stream of a helper's tasks.
pub(super) struct Capture {
    /// What it is copied to. That is opened before confinement, out of tasks' reach.
    file: File,
    length: u64,
    /// The whole log, until it is long or its task is. A short task's never reaches the file.
    held: Option<Vec<u8>>,
    pub reader: PipeReader,
    /// Stays open here too, so that a task's end wakes the helper once and not three times.
    pub writer: PipeWriter,
}

impl Capture {
    pub(super) fn new(log: &Path) -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        rustix::fs::fcntl_setfl(&reader, OFlags::NONBLOCK)?;
        Ok(Self { file: File::create_new(log)?, length: 0, held: Some(Vec::new()), reader, writer })
    }

    /// Makes it ready for another task, which is not to inherit a mode such as `O_NONBLOCK`.
    /// A log that is in the slot is the runner's to take out.
    pub(super) fn clear(&mut self, log: &Log) -> io::Result<()> {
        rustix::fs::fcntl_setfl(&self.writer, OFlags::empty())?;
        let is_in_file = self.held.replace(Vec::new()).is_none();
        let has_bytes = std::mem::take(&mut self.length) > 0 && is_in_file;
        if has_bytes && *log != Log::InSlot { self.file.set_len(0) } else { Ok(()) }
    }

    /// Copies some of what is waiting, and says whether any was kept.
    pub(super) fn pump(&mut self, buffer: &mut [u8], room: &mut Room) -> io::Result<bool> {
        let count = match self.reader.read(buffer) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => 0,
            read => room.take(read?),
        };
        self.keep(&buffer[..count]).map(|()| count > 0)
    }

    fn keep(&mut self, bytes: &[u8]) -> io::Result<()> {
        if self.length + bytes.len() as u64 > Attached::MAX_FILE.0 {
            self.spill()?;
        }
        match &mut self.held {
            Some(held) => held.extend(bytes),
            None => self.write(bytes, self.length)?,
        }
        self.length += bytes.len() as u64;
        Ok(())
    }

    /// Keeps the log in the file from now on, where it can be peeked at and outlasts the helper.
    pub(super) fn spill(&mut self) -> io::Result<()> {
        self.held.take().map_or(Ok(()), |held| self.write(&held, 0))
    }

    fn write(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.file.write_all_at(bytes, offset).map_err(|error| {
            io::Error::new(error.kind(), format!("cannot keep its output in scratch: {error}"))
        })
    }

    pub(super) fn length(&self) -> u64 {
        self.length
    }

    /// Whether someone has cleared scratch out. A task cannot: the log lies outside its directories.
    pub(super) fn is_deleted(&self) -> bool {
        self.file.metadata().is_ok_and(|it| it.nlink() == 0)
    }

    /// Copies the rest, once nothing is left to write more.
    pub(super) fn drain(&mut self, buffer: &mut [u8], room: &mut Room) -> io::Result<()> {
        while self.pump(buffer, room)? {}
        // What had no room must not become the next task's.
        while room.overflowed && self.reader.read(buffer).is_ok() {}
        Ok(())
    }

    /// Cuts out the middle of a long log. A runaway's would go on to fill the disk at its home.
    pub(super) fn abridge(&mut self) -> io::Result<()> {
        const KEPT: u64 = 512 << 10;
        let Some(cut @ 1..) = self.length.checked_sub(2 * KEPT) else { return Ok(()) };
        let mut end = vec![0; KEPT as usize];
        self.file.read_exact_at(&mut end, self.length - KEPT)?;
        self.file.set_len(KEPT)?;
        self.length = KEPT;
        self.keep(format!("\nsmartgrid: {} are left out here\n", Size(cut).rounded()).as_bytes())?;
        self.keep(&end)
    }

    /// Adds a line of the site's own, if it fits.
    pub(super) fn remark(&mut self, line: &str, room: &Room) -> io::Result<()> {
        match (line.len() as u64) < room.left {
            true => self.keep(format!("{line}\n").as_bytes()),
            false => Ok(()),
        }
    }

    /// Says where the log is.
    pub(super) fn finish(&mut self, buffer: &mut [u8]) -> io::Result<Log> {
        if let Some(held) = &mut self.held {
            return Ok(Log::Inline(std::mem::take(held).into()));
        }
        if self.length > Attached::MAX_FILE.0 {
            // Undoes a task's `chmod`. Where the proxy refuses this, it has refused that too.
            _ = rustix::fs::fchmod(&self.file, Mode::RUSR | Mode::WUSR);
            return Ok(Log::InSlot);
        }
        let bytes = &mut buffer[..self.length as usize];
        self.file.read_exact_at(bytes, 0)?;
        Ok(Log::Inline(ByteBuf::from(&*bytes)))
    }
}
