//! Looking inside a running task: what its home asks of its site, on a stream of its own.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Attempt, JobId, RelPath, Size, Span};

/// Opens the stream. The site answers with an [`Inspected`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Inspect {
    /// The job, whose home the sender must be.
    pub job: JobId,
    /// What it wants.
    pub inspection: Inspection,
}

/// What a home wants to see of its job.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Inspection {
    /// What these attempts use.
    Usage(Vec<Attempt>),
    /// An attempt's files at these paths and patterns. A tar archive follows the answer.
    Files(Attempt, Vec<RelPath>),
    /// A way into an attempt. The stream then belongs to that.
    Visit(Attempt, Visit),
}

/// The usage that was asked for, as far as it is known; or why the site refuses.
pub type Inspected = Result<Vec<(Attempt, LiveUsage)>, String>;

/// What a running attempt uses now. What its site cannot see, as under Docker, is left out.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LiveUsage {
    /// How long it has run.
    pub wall: Span,
    /// Its user and system time so far.
    pub cpu: Option<Span>,
    /// The percentage of one core that it has used in the last second.
    pub cpu_percent: Option<u32>,
    /// Its memory.
    pub memory: Option<Size>,
    /// What it has added to scratch.
    pub disk: Size,
}

/// A way into a running task, within its confinement and its limits.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Visit {
    /// Runs a command, whose streams travel as [`ExecFrame`]s.
    Exec(Exec),
    /// Connects to a TCP port of its loopback. Port 0 only asks whether that is allowed.
    Port(u16),
}

/// A command to run inside a task.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Exec {
    /// The program and its arguments.
    #[schemars(length(min = 1))]
    pub command: Vec<String>,
    /// Its terminal, if it is to have one.
    #[serde(default)]
    pub terminal: Option<Terminal>,
}

/// The terminal of such a command.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Terminal {
    /// Its kind, for `TERM`.
    pub kind: String,
    /// Its rows and columns.
    pub size: [u16; 2],
}

/// What passes between a user and such a command. Each is sent as its length, in four bytes with
/// the highest first, and then as a byte for its kind and its content.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ExecFrame<'a> {
    /// Input for the command; none ends that.
    Stdin(&'a [u8]),
    /// What it has written to standard output, or to its terminal.
    Stdout(&'a [u8]),
    /// Likewise for standard error.
    Stderr(&'a [u8]),
    /// Its exit code, which comes last.
    Exit(u8),
    /// The rows and columns that its terminal now has.
    Resize([u16; 2]),
}

impl<'a> ExecFrame<'a> {
    /// The most bytes in one.
    pub const MAX_BYTES: usize = 64 << 10;

    /// Its kind and its content.
    pub fn to_bytes(self) -> Vec<u8> {
        match self {
            Self::Stdin(bytes) => [&[0], bytes].concat(),
            Self::Stdout(bytes) => [&[1], bytes].concat(),
            Self::Stderr(bytes) => [&[2], bytes].concat(),
            Self::Exit(code) => vec![3, code],
            Self::Resize(size) => [&[4], size.map(u16::to_be_bytes).as_flattened()].concat(),
        }
    }

    /// Reads those.
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        Some(match *bytes {
            [0, ref bytes @ ..] => Self::Stdin(bytes),
            [1, ref bytes @ ..] => Self::Stdout(bytes),
            [2, ref bytes @ ..] => Self::Stderr(bytes),
            [3, code] => Self::Exit(code),
            [4, a, b, c, d] => Self::Resize([[a, b], [c, d]].map(u16::from_be_bytes)),
            _ => return None,
        })
    }
}
