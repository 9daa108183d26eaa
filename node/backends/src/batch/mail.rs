//! Messages through a file that one side appends to and the other follows.
//!
//! The file is opened anew each time, since NFS promises fresh data only from a close on one
//! machine to an open on another. Even so a reader may see half a message, or zeros in its place,
//! so each has a checksum and is read again until that holds.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde::{Serialize, de::DeserializeOwned};
use smartgrid_proto::{Hash, codec};

use super::spool;

/// One side's view of such a file.
#[derive(Debug)]
pub(super) struct Mail {
    path: PathBuf,
    /// Where the last whole message ends that it has read or written.
    end: u64,
}

fn checksum(bytes: &[u8]) -> [u8; 8] {
    let Hash(hash) = Hash::of(bytes);
    std::array::from_fn(|index| hash[index])
}

impl Mail {
    pub(super) fn new(path: PathBuf) -> Self {
        Self { path, end: 0 }
    }

    /// Writes over whatever a failed write has left.
    pub(super) fn send(&mut self, message: &impl Serialize, is_durable: bool) -> io::Result<()> {
        let bytes = codec::encode(message);
        let frame = [&(bytes.len() as u32).to_le_bytes()[..], &checksum(&bytes), &bytes].concat();
        let file = File::options().write(true).open(&self.path)?;
        file.write_all_at(&frame, self.end)?;
        is_durable.then(|| file.sync_data()).transpose()?;
        // NFS tells of a full disk only here.
        nix::unistd::close(file)?;
        self.end += frame.len() as u64;
        Ok(())
    }

    /// The messages that have come since the last call.
    pub(super) fn receive<T: DeserializeOwned>(&mut self) -> io::Result<Vec<T>> {
        let (mut file, mut bytes) = (File::open(&self.path)?, Vec::new());
        file.seek(SeekFrom::Start(self.end))?;
        file.read_to_end(&mut bytes)?;
        let (mut rest, mut messages) = (&bytes[..], Vec::new());
        while let Some((length, tail)) = rest.split_first_chunk()
            && let Some((sum, tail)) = tail.split_first_chunk()
            && let Some((message, tail)) =
                tail.split_at_checked(u32::from_le_bytes(*length) as usize)
            && checksum(message) == *sum
        {
            messages.push(spool::decode(message)?);
            rest = tail;
        }
        self.end += (bytes.len() - rest.len()) as u64;
        Ok(messages)
    }
}

/// How long to wait before the next poll: a tenth of the time since anything happened. A short
/// task is thus noticed at once, and a long one costs the file server little.
pub(super) fn pause(last_activity: Instant, longest: Duration) -> Duration {
    (last_activity.elapsed() / 10).clamp(Duration::from_micros(250), longest)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_message_counts_only_once_all_of_it_shows() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let [mut writer, mut reader] = [(); 2].map(|()| Mail::new(file.path().into()));
        ["one", "two"].iter().for_each(|message| writer.send(message, false).unwrap());
        let whole = fs::read(&file).unwrap();

        let mut received = Vec::new();
        for shown in 0..=whole.len() {
            fs::write(&file, [&whole[..shown], &[0; 40]].concat()).unwrap();
            received.extend(reader.receive::<String>().unwrap().into_iter().map(|it| (shown, it)));
        }
        assert_eq!(received, [(whole.len() / 2, "one".into()), (whole.len(), "two".into())]);
    }
}
