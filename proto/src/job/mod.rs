//! The one job model, into which every file format and the command line lower.
//!
//! A job is a flat list of steps. Those that no other step names as a part form a graph by
//! their dependencies; a part runs when, and as often as, its skeleton says.

mod action;
mod array;
mod changes;
mod error;
mod layout;
mod outputs;
mod plan;
mod reuse;
mod scope;
mod selection;
mod spellings;
mod step;
mod sweep;
pub mod template;
mod texts;
pub mod variables;
mod work;

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::action::{Action, Replacement};
pub use self::array::Array;
pub use self::changes::Changes;
pub use self::error::{InvalidJob, ValidationError};
pub use self::layout::{ContainerPath, Layout};
pub use self::outputs::DeclaredOutputs;
pub use self::plan::{Plan, StepId};
pub use self::reuse::Difference;
pub use self::selection::{Selection, Strategy, Weights};
pub use self::spellings::Spellings;
pub use self::step::{Body, Step, StepName, When};
pub use self::sweep::{Axis, Form, Sweep, Table, Values};
pub use self::texts::Texts;
pub use self::work::{Point, Work};
use crate::codec::{Extensions, Record};
use crate::{JobId, Needs, Object};

type Result<T, E = ValidationError> = std::result::Result<T, E>;

/// The limits of a job. One that is past them from the start is refused at submission.
pub mod limits {
    /// Tasks in a job.
    pub const TASKS: u64 = 10_000_000;
    /// Steps in a job.
    pub const STEPS: usize = 10_000;
    /// Stages of a pipe, and branches of a fork.
    pub const PARTS: usize = 1_000;
    /// Named values of one task, with those of the farms around it.
    pub const VALUES: usize = 2_000;
    /// Skeletons inside one another.
    pub const NESTING: usize = 32;
    /// The highest bound on a recursion.
    pub(crate) const DEPTH: u32 = 200;
    /// Jobs that a job waits for.
    pub(crate) const AWAITED: usize = 1_000;
    /// Sites that a job names as its keepers.
    pub(crate) const KEEPERS: usize = 100;
    /// Files and directories in one tree.
    pub const TREE_ENTRIES: usize = 1_000_000;
    /// Files, directories and trees that all of a step's tasks are sent, and among a task's outputs.
    pub const ENTRIES: usize = 10_000;
    /// Files and directories that a task is given in all, and that a sweep picks from.
    pub const GATHERED: usize = 100_000;
    /// Bytes in one argument or environment variable; Linux allows no more.
    pub const WORD_BYTES: usize = (128 << 10) - 1;
    /// Bytes in a command and its environment together.
    pub const COMMAND_BYTES: usize = 1 << 20;
    /// Bytes in an encoded action, and in an encoded list of outputs.
    pub const ENCODED_BYTES: usize = 4 << 20;
    /// Bytes in an encoded task with its list of inputs, which must fit into one frame.
    pub const TASK_BYTES: usize = 7 << 20;
    /// Bytes in an encoded job, with the values of its sweeps.
    pub const JOB_BYTES: usize = 64 << 20;
    /// Bytes in a task's encoded needs, which ants carry.
    pub const NEEDS_BYTES: usize = 4 << 10;
    /// Bytes in a job's name.
    pub const NAME_BYTES: usize = 200;
    /// Bytes in an input file in which texts are replaced, before and after.
    pub const REPLACED_BYTES: usize = 64 << 20;
    /// Paths that a container has from its task's directory.
    pub(crate) const MOUNTS: usize = 1_000;
    /// Retries of a task.
    pub const RETRIES: u32 = 1_000;
}

/// What a user submits. [`Plan::new`] checks it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(remote = "Job", default, deny_unknown_fields)]
pub struct Job {
    /// What its owner calls it.
    #[schemars(length(max = limits::NAME_BYTES))]
    pub name: Option<String>,
    /// What it runs.
    #[schemars(length(min = 1, max = limits::STEPS))]
    pub steps: Vec<Step>,
    /// The jobs that must succeed before it starts.
    #[schemars(length(max = limits::AWAITED))]
    pub after: Vec<JobId>,
    /// The step that must succeed at a site, once, before any other goes there.
    pub site_check: Option<StepName>,
    /// Of one user's jobs, those with a higher priority start first.
    pub priority: i32,
    /// How its sites are chosen.
    pub selection: Selection,
    /// Whether two other nodes keep it, and take over from its home. By default, as its home says.
    pub replicate: Option<bool>,
    /// The sites that may keep it, by name or id. By default, those that its steps allow.
    #[schemars(length(max = limits::KEEPERS))]
    pub keepers: BTreeSet<String>,
    /// How the command line was asked to submit it, for `rerun`. A node only keeps this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub invocation: Option<String>,
    /// The fields of a later release.
    #[serde(skip)]
    pub unknown: Extensions,
}

impl Job {
    /// The required extensions that this release knows.
    pub fn known_extensions() -> impl Iterator<Item = &'static str> {
        [Self::REQUIRED, Step::REQUIRED, Action::REQUIRED, Needs::REQUIRED].concat().into_iter()
    }

    /// The extensions that a node must know to be its home.
    pub fn required_extensions(&self) -> BTreeSet<String> {
        let own = self.steps.iter().map(Step::extensions).chain([self.extensions()]);
        let actions = self.steps.iter().filter_map(Step::action);
        own.flat_map(Extensions::required)
            .chain(actions.flat_map(Action::required_extensions))
            .collect()
    }

    /// All that is sent along with it.
    pub fn objects(&self) -> impl Iterator<Item = Object> + '_ {
        self.steps.iter().flat_map(Step::objects)
    }

    /// Fails if it requires an extension of a later release.
    pub fn check_extensions(&self) -> Result<()> {
        check_known(self.required_extensions())
    }
}

fn check_known(required: BTreeSet<String>) -> Result<()> {
    let unknown = required.into_iter().find(|name| Job::known_extensions().all(|it| it != name));
    unknown.map_or(Ok(()), |name| Err(ValidationError::UnknownExtension(name)))
}

impl<S: Into<Step>> From<S> for Job {
    fn from(step: S) -> Self {
        Self { steps: vec![step.into()], ..Self::default() }
    }
}
