//! What the daemon and the runner say to each other.
//!
//! A daemon opens with the runner's key. The runner answers with its [`VERSION`] and then a
//! [`Greeting`]; orders and reports follow. A runner may be older than its daemon, which then only
//! sees its tasks out. So nothing here changes its form but [`Setup`], and what [`Order::Sweep`] and
//! [`Order::Launch`] hold. A new kind of order or report goes last, and an older runner is never
//! sent such an order.
//!
//! Paths are `OsString`s, since serde refuses a `PathBuf` that is not UTF-8.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use smartgrid_proto::message::{LiveUsage, Visit};
use smartgrid_proto::{
    AttemptId, Ending, Eviction, FileTime, Hash, Inventory, Layout, RelPath, Size, Slot, Span,
    Stream, Usage,
};

use crate::account::Account;
use crate::confinement::Policy;
use crate::limits::Limits;
use crate::listing::Selection;
use crate::profile::Engine;
use crate::scratch::{SlotId, StageId};

/// Goes up with any change to the encoding of these messages, or to the layout of scratch.
pub(crate) const VERSION: u32 = 4;

/// The first version whose tasks this one can see out.
pub(crate) const OLDEST: u32 = 3;

/// What a new runner reads in place of a key. It answers with a `Result<(), String>`.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Setup {
    pub dir: OsString,
    pub scratch: OsString,
    pub user: String,
    /// Whether to use cgroups if the node was granted them.
    pub cgroups: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Greeting {
    pub inventory: Inventory,
    /// Free of symbolic links.
    pub scratch: OsString,
    /// The setting that it started with.
    pub user: String,
    pub account: Account,
    /// Why it has no cgroups, although the node was granted them.
    pub cgroup_fault: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Order {
    /// Remove the containers that an earlier runner has left with this engine.
    Sweep(Box<Engine>),
    Launch(Box<Task>),
    Cancel(AttemptId),
    Forget(AttemptId),
    Peek {
        attempt: AttemptId,
        stream: Stream,
        offset: u64,
    },
    Evict(AttemptId, Eviction),
    /// Answers [`Report::Paused`]: whether the files have been saved, or what to tell the task.
    Resume(AttemptId, Result<bool, String>),
    Inspect(AttemptId),
    /// A socket comes with it, on which the task's helper answers with an [`Admission`].
    Visit(AttemptId, Box<Visit>),
}

/// The files of the visit come with it: a connection, a terminal, or the three standard streams. A
/// command's exit code follows, and closing the socket kills that command.
pub(crate) type Admission = Result<(), String>;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Report {
    Ended(AttemptId, Box<Remains>),
    /// Answers the oldest unanswered peek.
    Peeked(Option<ByteBuf>),
    /// As `Ended`, with what that has no place for.
    EndedWith(AttemptId, Box<Remains>, Extras),
    /// It has waited in its lane until it was cancelled, or for too long. The runner has dropped it.
    Unstarted(AttemptId),
    /// Its processes are stopped while the daemon saves a checkpoint from this slot.
    Paused(AttemptId, SlotId, Box<Moment>),
    /// Answers the oldest unanswered [`Order::Inspect`], if the attempt runs.
    Inspected(Option<(SlotId, LiveUsage)>),
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Extras {
    /// All of the task's outputs, so that none lies in a slot; or none.
    pub taken: Vec<SmallOutput>,
    /// Its last checkpoint, which lies in its slot.
    pub checkpoint: Option<Box<Moment>>,
}

/// What a task's checkpoints hold, and how often they are made.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct CheckpointPlan {
    pub selection: Selection,
    pub every: Span,
}

/// A moment at which a task's files are fit to be a checkpoint.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Moment {
    pub selection: Selection,
    /// How they are. If they are otherwise by the time that they have been copied, the copy is void.
    pub digest: Hash,
    /// The inodes of those that may change without a trace.
    pub in_use: BTreeSet<u64>,
    /// How long the task has run.
    pub ran: Span,
}

/// An output that its helper has read.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct SmallOutput {
    pub path: RelPath,
    pub executable: bool,
    pub modified: Option<FileTime>,
    pub bytes: ByteBuf,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Task {
    pub attempt: AttemptId,
    pub lane: AttemptId,
    pub resources: Slot,
    pub policy: Policy,
    /// Where the daemon has put its inputs, if it has any.
    pub inputs: Option<StageId>,
    pub outputs: Outputs,
    /// Whether an eviction makes those worthless, as the task will run again.
    pub may_restart: bool,
    pub command: Command,
}

/// What comes home as files.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Outputs {
    /// What the task must leave in its directory.
    pub files: Vec<RelPath>,
    /// The names of standard output and error, if they have any.
    pub streams: [Option<RelPath>; 2],
    /// The most that these files and the two logs may hold together.
    pub limit: Size,
    /// Whether an absolute symbolic link starts from the task's directory, as it did in a
    /// container with a layout.
    pub is_rooted: bool,
    /// Whether they are due whatever its exit code.
    pub ignores_error: bool,
}

impl Outputs {
    /// Whether any are to be found in the task's directory.
    pub(crate) fn has_files(&self) -> bool {
        !self.files.is_empty()
    }
}

/// The part of a task that its helper needs.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Command {
    pub executable: String,
    pub arguments: Vec<String>,
    /// All of its environment but `HOME` and `TMPDIR`, which depend on the slot.
    pub env: BTreeMap<String, String>,
    pub stdin: Option<RelPath>,
    /// Whether, without that, it reads from a pipe that stays open and silent.
    pub open_stdin: bool,
    pub merges_streams: bool,
    /// When it is stopped, and how it has then ended.
    pub time_limit: Option<(Span, Ending)>,
    pub checkpoint: Option<Box<CheckpointPlan>>,
    pub kill_grace: Span,
    pub limits: Limits,
    pub layout: Option<Box<Layout>>,
}

impl Command {
    /// The variable that holds its script, if it is one.
    pub(crate) const SCRIPT: &str = "SMARTGRID_SCRIPT";

    /// Where a bare name is looked up.
    pub(crate) fn path(&self) -> &str {
        self.env.get("PATH").map_or("", String::as_str)
    }
}

/// How a command ended.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Exit {
    pub ending: Ending,
    pub usage: Usage,
    pub stdout: Log,
    pub stderr: Log,
}

impl Exit {
    pub(crate) fn bare(ending: Ending) -> Self {
        let empty = || Log::Inline(ByteBuf::new());
        Self { ending, usage: Usage::default(), stdout: empty(), stderr: empty() }
    }

    pub(crate) fn log(&self, stream: Stream) -> &Log {
        match stream {
            Stream::Stdout => &self.stdout,
            Stream::Stderr => &self.stderr,
        }
    }

    pub(crate) fn has_log_files(&self) -> bool {
        self.stdout == Log::InSlot || self.stderr == Log::InSlot
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Log {
    Inline(ByteBuf),
    InSlot,
}

/// What the runner holds of an attempt that has ended.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Remains {
    pub exit: Exit,
    /// The slot that holds its files, if any must be fetched.
    pub slot: Option<SlotId>,
    pub outputs: Outputs,
}

#[cfg(test)]
mod tests {
    use smartgrid_proto::{Attempt, Hash, JobId, RunnerId, TaskIndex, codec};

    use super::*;

    #[test]
    fn the_encoding_changes_only_with_the_version() {
        let job: JobId = "k3f9x2ab-17".parse().unwrap();
        let attempt = AttemptId { job, attempt: Attempt { task: TaskIndex(2), number: 3 } };
        let resources = Slot { cores: 4, gpus: vec![5], ..Slot::default() };
        let outputs = Outputs {
            files: vec!["out".parse().unwrap()],
            streams: ["log".parse().ok(), None],
            limit: Size(17),
            is_rooted: true,
            ignores_error: false,
        };
        let policy = Policy {
            confinement: codec::decode(&[6, 1, 1, 0, 1, 0]).unwrap(),
            aliases: vec![("/a".into(), "/r".into())],
            is_guest: true,
            yields: false,
            memory: Size(18),
            account: codec::decode(&[11, 12, 1, 13]).unwrap(),
            user_name: "nobody".into(),
            readable: vec!["/r".into()],
            writable: vec!["/w".into()],
            hidden: vec!["/h".into()],
            devices: vec!["/d".into()],
            shares: Default::default(),
            network: crate::confinement::Network::Public(Default::default()),
            shielded: vec![-7],
            profile: crate::profile::Profile::Plain,
        };
        let command = Command {
            executable: "echo".into(),
            arguments: vec!["a".into()],
            env: [("K".into(), "v".into())].into(),
            stdin: "in".parse().ok(),
            open_stdin: false,
            merges_streams: true,
            time_limit: Some((Span::from_secs(8), Ending::Cancelled)),
            checkpoint: Some(
                CheckpointPlan { selection: Selection::default(), every: Span::from_secs(19) }
                    .into(),
            ),
            kill_grace: Span::from_secs(9),
            limits: Limits::sample(),
            layout: Some(Layout { mounts: ["/m".parse().unwrap()].into(), workdir: None }.into()),
        };
        let greeting = Greeting {
            inventory: Inventory {
                runner: RunnerId(10),
                attempts: vec![(attempt, resources.clone())],
                allocations: Vec::new(),
            },
            scratch: "/s".into(),
            user: "nobody".into(),
            account: codec::decode(&[11, 12, 1, 13]).unwrap(),
            cgroup_fault: Some("why".into()),
        };
        let exit = Exit { stderr: Log::InSlot, ..Exit::bare(Ending::SiteFault("why".into())) };
        let remains = Remains { exit, slot: Some(SlotId(14)), outputs: outputs.clone() };
        let inputs = Some(StageId(15));
        let task = Task {
            attempt,
            lane: attempt,
            resources,
            policy,
            inputs,
            outputs,
            may_restart: true,
            command,
        };
        let orders = [
            Order::Cancel(attempt),
            Order::Forget(attempt),
            Order::Peek { attempt, stream: Stream::Stderr, offset: 16 },
        ];
        let reports = [Report::Ended(attempt, remains.into()), Report::Peeked(None)];

        let hash = |bytes: Vec<u8>| Hash::of(&bytes).to_string()[..16].to_owned();
        let lasting = hash(codec::encode(&(greeting, orders, reports)));
        assert_eq!((OLDEST, &*lasting), (3, "8a49ab2a9648f462"));
        assert_eq!(
            (VERSION, &*hash(codec::encode(&Order::Launch(task.into())))),
            (4, "7d4e1a157ed4955b")
        );
    }
}
