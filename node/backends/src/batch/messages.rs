//! What a node and a pilot say to each other. None of it passes through the batch system.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use smartgrid_proto::{
    AttemptId, Checkpoint, Eviction, Launch, Outcome, RelPath, Shape, SiteName, Size, Span, Stream,
    codec,
};

use super::queues::Trial;
use super::spool::{self, AllocationDir};
use crate::{Error, GuestNetworks, Profiles};

/// Goes up with any change to the encoding of these messages, or to the layout of the spool.
const VERSION: u32 = 3;

/// What a pilot needs to know. Its settings are those of [`Settings`](crate::Settings).
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct PilotConfig {
    pub shape: Shape,
    /// The longest that a task can run in it.
    pub time: Option<Span>,
    pub trial: Trial,
    /// For how long after its start it takes tasks.
    pub window: Duration,
    /// Whether it runs no guests' tasks if it cannot confine them.
    pub must_confine: bool,
    pub program: PathBuf,
    pub site: SiteName,
    pub scratch: Option<PathBuf>,
    pub readable: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
    pub hidden: Vec<PathBuf>,
    pub guest_networks: GuestNetworks,
    pub kill_grace: Span,
    pub max_processes: u32,
    pub max_output: Size,
    pub max_landlock_abi: Option<u8>,
    pub profiles: Profiles,
}

impl PilotConfig {
    pub(super) fn write(&self, dir: &AllocationDir) -> io::Result<()> {
        spool::write(&dir.config(), &(VERSION, ByteBuf::from(codec::encode(self))))
    }

    /// The version comes first and never changes its form: a pilot may be older than its daemon.
    pub(super) fn read(dir: &AllocationDir) -> Result<Self, Error> {
        match spool::read::<(u32, ByteBuf)>(&dir.config())? {
            (VERSION, bytes) => Ok(codec::decode(&bytes).map_err(io::Error::other)?),
            (other, _) => Err(Error::SpoolVersion(other)),
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Order {
    /// Its inputs are in the spool.
    Launch(Launch),
    Cancel(AttemptId),
    Evict(AttemptId, Eviction),
    /// The node has the attempt's outcome, or no use for it.
    Forget(AttemptId),
    Peek {
        number: u64,
        attempt: AttemptId,
        question: Question,
    },
    /// The node is there, and may yet have a task.
    Heartbeat,
    Leave,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Question {
    /// For some of a log, from an offset on.
    Log(Stream, u64),
    /// For its encoded usage.
    Usage,
    /// For a tar archive of these files.
    Files(Vec<RelPath>),
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Report {
    Up,
    /// The pilot takes no further task.
    Spent,
    /// A checkpoint. Its files are in the spool, until the one after the next is.
    Saved(AttemptId, Checkpoint),
    /// The exit record. Its files are in the spool.
    Ended(AttemptId, Outcome),
    /// Like `Ended`, but the batch system may have killed it, which only that system can tell.
    Killed(AttemptId, Outcome),
    /// The answer to this peek is in its file, if the attempt was still there.
    Peeked(u64),
    /// The pilot's last report. It has not acted on any order after this many.
    Left {
        orders_read: u64,
    },
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use smartgrid_proto::{AllocationId, Attempt, Ending, Hash, Slot, TaskIndex};

    use super::*;

    #[test]
    fn the_encoding_changes_only_with_the_version() {
        let job = "k3f9x2ab-17".parse().unwrap();
        let attempt = AttemptId { job, attempt: Attempt { task: TaskIndex(2), number: 3 } };
        let time = Some(Span::from_secs(4));
        let config = PilotConfig {
            shape: Shape {
                machines: 5,
                processes: 6,
                cores: 7,
                memory: Size(8),
                gpus: 9,
                time,
                is_time_open: true,
                runs_once: false,
            },
            time,
            trial: Trial::default(),
            window: Duration::from_secs(10),
            must_confine: true,
            program: "/p".into(),
            site: "s".parse().unwrap(),
            scratch: Some("/s".into()),
            readable: vec!["/r".into()],
            writable: vec!["/w".into()],
            hidden: vec!["/h".into()],
            guest_networks: vec!["10.0.0.0/8".to_owned()].try_into().unwrap(),
            kill_grace: Span::from_secs(11),
            max_processes: 12,
            max_output: Size(13),
            max_landlock_abi: Some(14),
            profiles: Profiles::default(),
        };
        let slot = Slot { allocation: Some(AllocationId(15)), ..Slot::default() };
        let launch = Launch {
            attempt,
            lane: attempt,
            number: 16,
            work: Arc::default(),
            slot,
            resume: None,
            max_time: time,
            is_guest: true,
        };
        let peek = Order::Peek { number: 17, attempt, question: Question::Log(Stream::Stderr, 18) };
        let orders = [
            Order::Launch(launch),
            Order::Cancel(attempt),
            Order::Evict(attempt, Eviction::Preempted),
            Order::Forget(attempt),
            peek,
            Order::Heartbeat,
            Order::Leave,
        ];
        let outcome = || Outcome::bare(Ending::Exited(19));
        let reports = [
            Report::Up,
            Report::Spent,
            Report::Ended(attempt, outcome()),
            Report::Killed(attempt, outcome()),
            Report::Peeked(20),
            Report::Left { orders_read: 21 },
        ];

        let hash = Hash::of(&codec::encode(&(config, orders, reports))).to_string();
        assert_eq!((VERSION, &hash[..16]), (3, "515002e829b630e7"));
    }
}
