//! How an attempt ended, and what it left behind.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::codec::Extensions;
use crate::{
    Action, Attached, Blob, Checkpoint, Content, DeclaredOutputs, Eviction, FileEntry, FileKind,
    Object, Size, Span, Timestamp, limits,
};

/// The result of one attempt.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Outcome {
    /// How it ended.
    pub ending: Ending,
    /// What it used.
    pub usage: Usage,
    /// Its standard output, byte for byte.
    pub stdout: Content,
    /// Its standard error, byte for byte.
    pub stderr: Content,
    /// Those of its declared outputs that exist, with all that the directories among them hold,
    /// and the streams that it named.
    pub outputs: Vec<FileEntry>,
    /// The content of the small ones among those logs and outputs, until the home has stored it.
    pub attached: Attached,
    /// Its last checkpoint, if its home may not have that, until the home has stored it.
    pub checkpoint: Option<Box<Checkpoint>>,
    /// The first thing among its optional outputs that could not travel, and why.
    pub left_out: Option<Box<str>>,
    /// The fields of a later release.
    pub unknown: Extensions,
}

impl Outcome {
    /// The outcome of an attempt that left nothing behind.
    pub fn bare(ending: Ending) -> Self {
        Self {
            ending,
            usage: Usage::default(),
            stdout: Content::default(),
            stderr: Content::default(),
            outputs: Vec::new(),
            attached: Attached::default(),
            checkpoint: None,
            left_out: None,
            unknown: Extensions::default(),
        }
    }

    /// One of its two logs.
    pub fn log(&self, stream: Stream) -> &Content {
        match stream {
            Stream::Stdout => &self.stdout,
            Stream::Stderr => &self.stderr,
        }
    }

    /// Whether it is within the limits, and holds only outputs that the action declares. A site
    /// must not be able to plant other files in the directory that a user fetches to.
    pub fn fits(&self, action: &Action) -> bool {
        let declared = DeclaredOutputs::from_iter(action.all_outputs());
        let is_declared = |entry: &FileEntry| match entry.kind {
            FileKind::Tree(tree) if tree.entries as usize > limits::TREE_ENTRIES => false,
            _ => declared.cover(&entry.path),
        };
        let is_short =
            |log: &Content| log.blob().is_some() || log.size().0 <= Content::MAX_INLINE as u64;
        // The two streams come on top of the limit.
        self.outputs.len() <= limits::ENTRIES + 2
            && self.outputs.iter().all(is_declared)
            && is_short(&self.stdout)
            && is_short(&self.stderr)
            && self.attached.fits()
            && self.checkpoint.iter().all(|it| it.fits())
    }

    /// All that must be in the home's file store before the result counts.
    pub fn objects(&self) -> impl Iterator<Item = Object> + '_ {
        let is_attached =
            |it: &Object| matches!(*it, Object::Blob(it) if self.attached.get(it).is_some());
        let checkpoint = self.checkpoint.iter().map(|it| Object::Tree(it.files));
        self.named().filter(move |it| !is_attached(it)).chain(checkpoint)
    }

    /// The size of its logs and outputs together.
    pub fn size(&self) -> Size {
        let outputs = Object::total(self.outputs.iter().filter_map(FileEntry::object));
        Size(
            [outputs, self.stdout.size(), self.stderr.size()]
                .iter()
                .fold(0, |sum, it| it.0.saturating_add(sum)),
        )
    }

    /// The logs and outputs whose content is attached.
    pub fn attached_files(&self) -> impl Iterator<Item = (Blob, &[u8])> {
        self.named().filter_map(|object| match object {
            Object::Blob(blob) => Some((blob, self.attached.get(blob)?)),
            Object::Tree(_) => None,
        })
    }

    fn named(&self) -> impl Iterator<Item = Object> + '_ {
        let logs = [&self.stdout, &self.stderr].into_iter().filter_map(Content::blob);
        logs.map(Object::Blob).chain(self.outputs.iter().filter_map(FileEntry::object))
    }
}

/// How an attempt ended. A cancellation, an eviction and the two faults are not the task's own doing.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    /// The program exited with this code.
    Exited(i32),
    /// This signal ended the program.
    Signalled(i32),
    /// It ran past this wall time and was stopped.
    TimedOut(Span),
    /// The program does not exist; the text says where it was sought, and what helps.
    NotFound(String),
    /// The program exists but cannot be run; the text says why, and what helps.
    NotRunnable(String),
    /// It exited with 0, but a declared output is missing or cannot travel; the text says which.
    BadOutput(String),
    /// Its home had it stopped.
    Cancelled,
    /// The site failed it; the text says how. The program may or may not have started.
    SiteFault(String),
    /// The site could not start it; the text says why.
    StartFault(String),
    /// It ran into this limit, whatever its exit code.
    OverLimit(Limit),
    /// It had to leave its site, whatever its exit code.
    Evicted(Eviction),
}

/// A limit on what one task may use.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant means")]
pub enum Limit {
    #[error("its memory limit of {}", .0.rounded())]
    Memory(Size),
    #[error("its site's limit of {0} processes and threads")]
    Processes(u32),
    #[error("its site's limit of {} of output", .0.rounded())]
    Output(Size),
    #[error("the memory that its site's batch system gives by default")]
    BatchMemory,
    #[error("the {} of memory that its site has for all tasks together", .0.rounded())]
    SharedMemory(Size),
    #[error("its limit of {} of scratch space", .0.rounded())]
    Disk(Size),
    #[error("the end of the scratch space that its site can spare, with {} written", .0.rounded())]
    FreeSpace(Size),
}

impl Ending {
    /// Whether the task succeeded.
    pub fn is_success(&self) -> bool {
        *self == Self::Exited(0)
    }

    /// What went wrong at the site, if the ending is the site's doing.
    pub fn fault(&self) -> Option<&str> {
        match self {
            Self::SiteFault(cause) | Self::StartFault(cause) => Some(cause),
            _ => None,
        }
    }

    /// Whether it says anything about the task, rather than about its site or its home.
    pub fn is_own_doing(&self) -> bool {
        self.fault().is_none() && !matches!(self, Self::Cancelled | Self::Evicted(_))
    }

    /// What it says, without any text that the task may have chosen.
    pub fn kind(&self) -> String {
        match self {
            Self::NotFound(_) | Self::NotRunnable(_) => "could not start".into(),
            Self::BadOutput(_) => "exited without its outputs".into(),
            other => other.to_string(),
        }
    }

    /// The status that a shell would report, where the program has one.
    pub fn exit_code(&self) -> Option<i32> {
        match self {
            Self::Exited(code) => Some(*code),
            Self::Signalled(signal) => Some(signal.saturating_add(128)),
            Self::NotRunnable(_) => Some(126),
            Self::NotFound(_) => Some(127),
            Self::BadOutput(_) => Some(0),
            Self::TimedOut(_)
            | Self::OverLimit(_)
            | Self::Cancelled
            | Self::Evicted(_)
            | Self::SiteFault(_)
            | Self::StartFault(_) => None,
        }
    }

    /// The name of a program that was not on its task's `PATH`.
    pub fn missing_program(&self) -> Option<&str> {
        let Self::NotFound(text) = self else { return None };
        text.split_once(Self::NOT_ON_PATH).map(|(name, _)| name)
    }

    /// What follows the name of such a program in the text of its ending.
    pub const NOT_ON_PATH: &str = " is neither in the task's PATH";
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exited(code) => write!(f, "exited with code {code}"),
            Self::Signalled(signal) => write!(f, "was ended by signal {signal}"),
            Self::TimedOut(limit) => write!(f, "ran past its time limit of {limit}"),
            Self::NotFound(cause) | Self::NotRunnable(cause) => {
                write!(f, "could not start: {cause}")
            }
            Self::BadOutput(cause) => write!(f, "exited with code 0, but {cause}"),
            Self::OverLimit(limit) => write!(f, "ran into {limit}"),
            Self::Evicted(why) => why.fmt(f),
            Self::Cancelled => f.write_str("was cancelled"),
            Self::SiteFault(cause) => write!(f, "was failed by its site: {cause}"),
            Self::StartFault(cause) => write!(f, "could not be started by its site: {cause}"),
        }
    }
}

/// What an attempt used, its children included.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    /// When it started, by its site's clock.
    pub started: Option<Timestamp>,
    /// How long it ran.
    pub wall: Span,
    /// User and system time.
    pub cpu: Span,
    /// The peak resident memory of its largest process.
    pub peak_memory: Size,
}

/// One of a task's two logs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stream {
    /// Standard output.
    Stdout,
    /// Standard error.
    Stderr,
}
