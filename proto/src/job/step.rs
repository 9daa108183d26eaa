//! A step: a command, or a skeleton of other steps.

use std::str::FromStr;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::error::within;
use super::work::validate_tree;
use super::{Action, Point, Result, Sweep, ValidationError, limits};
use crate::codec::Extensions;
use crate::text::{checked_string, is_word};
use crate::{FileEntry, Object, ParseError, RelPath};

/// Names a step within its job, and the directory in which its files arrive.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct StepName(String);

impl Default for StepName {
    fn default() -> Self {
        Self("main".into())
    }
}

impl FromStr for StepName {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let valid = text.len() <= 200 && is_word(text);
        let expected = "a step's name (up to 200 letters, digits, `-` and `_`)";
        valid.then(|| Self(text.to_owned())).ok_or_else(|| ParseError::new(text, expected))
    }
}

checked_string!(StepName);

/// One step of a job. It receives files, and yields files.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(remote = "Step", default, deny_unknown_fields)]
pub struct Step {
    /// Unique in its job.
    pub name: StepName,
    /// What it runs.
    pub body: Body,
    /// The steps that must end first. What each yields arrives in a directory of its name.
    pub after: Vec<StepName>,
    /// The sweeps whose points it shares. Each task waits only for its own point's.
    pub follows: Vec<StepName>,
    /// How those steps must end for it to run.
    pub when: When,
    /// Its command, or its farm's step, runs once for each point.
    pub sweep: Option<Sweep>,
    /// The most of its points or parts that are under way at once.
    #[schemars(range(min = 1))]
    pub max_running: Option<u32>,
    /// No further point or part starts once this many have failed.
    #[schemars(range(min = 1))]
    pub max_failures: Option<u32>,
    /// The files that are sent along. What it receives replaces any of the same name.
    #[schemars(length(max = limits::ENTRIES))]
    pub inputs: Arc<[FileEntry]>,
    /// Files that are sent along, but given only to the points that pick them.
    #[schemars(length(max = limits::GATHERED))]
    pub stock: Arc<[FileEntry]>,
    /// Templates of the paths in the stock that each point is given. As in rsync, `a/./b` picks
    /// `a/b` and delivers it as `b`.
    pub picks: Vec<String>,
    /// The fields of a later release.
    #[serde(skip)]
    pub unknown: Extensions,
}

/// The nine skeletons. The steps that they name are their parts.
///
/// A condition is a command that exits with 0 for yes and with 1 for no. A splitter yields a
/// directory `parts`, each entry of which is one part; a merger receives their results there.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[expect(missing_docs, reason = "each variant says what its fields are")]
pub enum Body {
    /// A command: the skeleton `seq`.
    Run(Box<Action>),
    /// Each stage receives what the one before yields.
    Pipe(#[schemars(length(min = 1, max = limits::PARTS))] Vec<StepName>),
    /// A step, once for each point of the sweep.
    Farm(StepName),
    /// One branch or the other. Without one, the files pass through.
    If {
        condition: StepName,
        then: StepName,
        #[serde(rename = "else")]
        otherwise: Option<StepName>,
    },
    /// The body, on its own yield, as long as the condition holds; it fails past the bound.
    While {
        condition: StepName,
        body: StepName,
        #[schemars(range(min = 1))]
        max_rounds: u32,
    },
    /// The body, on its own yield, this many times.
    For {
        #[schemars(range(min = 1))]
        rounds: u32,
        body: StepName,
    },
    /// The body on each part.
    Map { split: StepName, body: StepName, merge: Option<StepName> },
    /// Each branch on its own part, or without a splitter on all that the step receives.
    Fork {
        split: Option<StepName>,
        #[schemars(length(min = 1, max = limits::PARTS))]
        branches: Vec<StepName>,
        merge: Option<StepName>,
    },
    /// If the condition holds, itself on each part, and otherwise `solve`; it fails past the bound.
    Divide {
        condition: StepName,
        split: StepName,
        solve: StepName,
        merge: StepName,
        #[schemars(range(max = limits::DEPTH))]
        max_depth: u32,
    },
}

/// How the steps that a step waits for must end.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum When {
    /// All succeeded.
    #[default]
    Success,
    /// One failed, or was skipped because of a failure.
    Failure,
    /// In any way.
    Always,
}

impl Default for Body {
    fn default() -> Self {
        Self::Run(Box::default())
    }
}

impl Body {
    /// The directory that a splitter yields and a merger receives, and the value that names an
    /// entry of it.
    pub const PARTS: &str = "parts";
    /// See [`Body::PARTS`].
    pub const PART: &str = "part";
    /// The value that counts a loop's rounds from 1.
    pub const ROUND: &str = "round";

    /// Its parts, each with its role.
    pub fn parts(&self) -> Vec<(&'static str, &StepName)> {
        fn all<'a>(
            role: &'static str,
            steps: impl IntoIterator<Item = &'a StepName>,
        ) -> Vec<(&'static str, &'a StepName)> {
            steps.into_iter().map(|step| (role, step)).collect()
        }
        match self {
            Self::Run(_) => Vec::new(),
            Self::Pipe(stages) => all("pipe", stages),
            Self::Farm(body) => vec![("farm", body)],
            Self::If { condition, then, otherwise } => {
                [vec![("if", condition), ("then", then)], all("else", otherwise)].concat()
            }
            Self::While { condition, body, .. } => vec![("while", condition), ("do", body)],
            Self::For { body, .. } => vec![("do", body)],
            Self::Map { split, body, merge } => {
                [vec![("split", split), ("map", body)], all("merge", merge)].concat()
            }
            Self::Fork { split, branches, merge } => {
                [all("split", split), all("fork", branches), all("merge", merge)].concat()
            }
            Self::Divide { condition, split, solve, merge, .. } => {
                vec![("divide_if", condition), ("split", split), ("solve", solve), ("merge", merge)]
            }
        }
    }

    /// Its condition, if it has one.
    pub(crate) fn condition(&self) -> Option<&StepName> {
        match self {
            Self::If { condition, .. }
            | Self::While { condition, .. }
            | Self::Divide { condition, .. } => Some(condition),
            _ => None,
        }
    }

    fn validate(&self) -> Result<()> {
        match self {
            Self::Run(action) => action.validate(),
            Self::Pipe(steps) | Self::Fork { branches: steps, .. } if steps.is_empty() => {
                Err(ValidationError::Shape("a `pipe` or `fork` needs at least one step"))
            }
            Self::Pipe(steps) | Self::Fork { branches: steps, .. } => {
                within("steps in one `pipe` or `fork`", steps.len(), limits::PARTS)
            }
            Self::While { max_rounds: 0, .. } => Err(ValidationError::Zero("max_rounds")),
            Self::For { rounds: 0, .. } => Err(ValidationError::Zero("for")),
            Self::Divide { max_depth, .. } => {
                within("levels as `max_depth`", *max_depth as usize, limits::DEPTH as usize)
            }
            _ => Ok(()),
        }
    }
}

impl From<Action> for Step {
    fn from(action: Action) -> Self {
        Self { body: Body::Run(action.into()), ..Self::default() }
    }
}

impl Step {
    /// In a pick, it ends the directories that only the stock has.
    pub const PICK_ROOT: &str = "/./";

    /// The files of its stock that a point picks, at their paths in that point's directory.
    pub fn picked(&self, point: &Point) -> Result<Vec<FileEntry>> {
        let mut picked = Vec::new();
        for pick in &self.picks {
            let root = pick.split_once(Self::PICK_ROOT).map(|(root, _)| point.fill(root));
            let root = root.transpose()?.and_then(|root| root.parse::<RelPath>().ok());
            let hidden = root.map_or(0, |root| root.as_str().len() + 1);
            for entry in FileEntry::at_or_below(&self.stock, &point.fill(pick)?) {
                let below = entry.path.as_str().get(hidden..).and_then(|below| below.parse().ok());
                picked.extend(below.map(|path| entry.at(path)));
            }
            within("inputs for one task", picked.len(), limits::GATHERED)?;
        }
        Ok(picked)
    }

    /// All that is sent along with it.
    pub fn objects(&self) -> impl Iterator<Item = Object> + '_ {
        let files = self.inputs.iter().chain(&*self.stock).filter_map(FileEntry::object);
        files.chain(self.action().into_iter().flat_map(Action::objects))
    }

    /// Its command, unless it is a skeleton of others.
    pub fn action(&self) -> Option<&Action> {
        if let Body::Run(action) = &self.body { Some(action) } else { None }
    }

    /// Likewise.
    pub fn action_mut(&mut self) -> Option<&mut Action> {
        if let Body::Run(action) = &mut self.body { Some(action) } else { None }
    }

    /// The steps that it waits for.
    pub fn dependencies(&self) -> impl Iterator<Item = &StepName> {
        self.after.iter().chain(&self.follows)
    }

    /// Checks all that can be known without the other steps.
    pub(crate) fn validate(&self) -> Result<()> {
        self.body.validate()?;
        self.sweep.iter().try_for_each(Sweep::validate)?;
        within("input files and directories", self.inputs.len(), limits::ENTRIES)?;
        within("files for a sweep to pick from", self.stock.len(), limits::GATHERED)?;
        within("paths for each point to pick", self.picks.len(), limits::ENTRIES)?;
        within("steps to wait for", self.dependencies().count(), limits::STEPS)?;
        validate_tree(&self.inputs)?;
        validate_tree(&self.stock)?;
        match (self.max_running, self.max_failures) {
            (Some(0), _) => Err(ValidationError::Zero("max_running")),
            (_, Some(0)) => Err(ValidationError::Zero("max_failures")),
            _ => Ok(()),
        }
    }

    /// Checks that its settings go together.
    pub(super) fn validate_shape(&self) -> Result<()> {
        let (is_command, is_farm) = (self.action().is_some(), matches!(self.body, Body::Farm(_)));
        let is_serial = matches!(
            self.body,
            Body::Pipe(_) | Body::If { .. } | Body::While { .. } | Body::For { .. }
        );
        Err(ValidationError::Shape(if is_farm && self.sweep.is_none() {
            "a `farm` needs a `for_each` or an `array`"
        } else if self.sweep.is_some() && !is_command && !is_farm {
            "only a command or a `farm` can be swept; make this the step of a `farm`"
        } else if !self.follows.is_empty() && !is_command {
            "only a command can follow a sweep task by task; use a `farm` of a `pipe`"
        } else if !self.follows.is_empty() && self.sweep.is_some() {
            "a step that `follows` a sweep has that sweep's points, and none of its own"
        } else if (self.max_running.is_some() || self.max_failures.is_some()) && is_serial {
            "`max_running` and `max_failures` are for steps that run things side by side"
        } else if self.when != When::Success && self.dependencies().next().is_none() {
            "`when` needs `after` or `follows`, to name the steps that it is about"
        } else {
            return Ok(());
        }))
    }
}
