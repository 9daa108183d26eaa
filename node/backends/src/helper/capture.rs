//! Capturing a task's standard output and error.
//!
//! The task writes to pipes. Were they files, `echo x > /dev/stderr` would truncate them.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;

use rustix::fs::{Mode, OFlags};
use serde_bytes::ByteBuf;
use smartgrid_proto::{Content, Size};

use crate::protocol::Log;

/// The file that one stream is copied to. It is opened before confinement, out of tasks' reach.
pub(super) struct LogFile {
    file: File,
    length: u64,
}

impl LogFile {
    pub(super) fn create(path: &Path) -> io::Result<Self> {
        Ok(Self { file: File::create_new(path)?, length: 0 })
    }

    pub(super) fn clear(&mut self) -> io::Result<()> {
        if std::mem::take(&mut self.length) > 0 { self.file.set_len(0) } else { Ok(()) }
    }
}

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

/// One stream of one task.
pub(super) struct Capture<'a> {
    log: &'a mut LogFile,
    pub reader: PipeReader,
    /// Stays open here too, so that a task's end wakes the helper once and not three times.
    pub writer: PipeWriter,
}

impl<'a> Capture<'a> {
    pub(super) fn new(log: &'a mut LogFile) -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        rustix::fs::fcntl_setfl(&reader, OFlags::NONBLOCK)?;
        Ok(Self { log, reader, writer })
    }

    /// Copies some of what is waiting, and says whether any was kept.
    pub(super) fn pump(&mut self, buffer: &mut [u8], room: &mut Room) -> io::Result<bool> {
        let count = match self.reader.read(buffer) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => 0,
            read => room.take(read?),
        };
        self.log.file.write_all_at(&buffer[..count], self.log.length).map_err(|error| {
            io::Error::new(error.kind(), format!("cannot keep its output in scratch: {error}"))
        })?;
        self.log.length += count as u64;
        Ok(count > 0)
    }

    /// Copies the rest, once nothing is left to write more.
    pub(super) fn finish(mut self, buffer: &mut [u8], room: &mut Room) -> io::Result<Log> {
        while self.pump(buffer, room)? {}
        if self.log.length > Content::MAX_INLINE as u64 {
            // Landlock has no rule against `chmod`.
            rustix::fs::fchmod(&self.log.file, Mode::RUSR)?;
            return Ok(Log::InSlot);
        }
        let bytes = &mut buffer[..self.log.length as usize];
        self.log.file.read_exact_at(bytes, 0)?;
        Ok(Log::Inline(ByteBuf::from(&*bytes)))
    }
}
