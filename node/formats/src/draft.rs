//! A job as a file describes it, and the builder through which every format makes its steps.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use smartgrid_proto::{Action, Job, RelPath, Step, ValidationError, limits};

use crate::diagnostic::within;
use crate::{Diagnostic, Input, ReadError, Result, Sent};

/// The most diagnostics in one list; a last one counts the rest.
pub(crate) const MAX_LISTED: usize = 50;

/// The language of a job file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// SmartGRID's own job file.
    Toml,
    /// The Job Submission Description Language, 1.0.
    Jsdl,
    /// The Job Description Language of gLite and DIRAC.
    Jdl,
    /// The XML Process Definition Language, 2.x.
    Xpdl,
    /// A task of GA4GH's Task Execution Service, 1.1.
    Tes,
    /// A script with directives for Slurm's `sbatch`.
    Sbatch,
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Toml => "toml",
            Self::Jsdl => "jsdl",
            Self::Jdl => "jdl",
            Self::Xpdl => "xpdl",
            Self::Tes => "tes",
            Self::Sbatch => "sbatch",
        })
    }
}

/// A job that is valid once its inputs are staged.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Draft {
    /// What the file was written in.
    pub format: Format,
    /// The job, whose steps have no inputs or stock yet.
    pub job: Job,
    /// What to stage for each of its steps.
    pub sent: Vec<Sent>,
    /// What was ignored or guessed at.
    pub warnings: Vec<Diagnostic>,
    /// Files that cannot be had, and steps that cannot run. The job can be shown, but must not be submitted.
    pub unsupported: Vec<Diagnostic>,
}

/// The steps and diagnostics that a format has read so far, which become a [`Draft`].
#[derive(Default)]
pub(crate) struct Lowered {
    pub(crate) job: Job,
    pub(crate) sent: Vec<Sent>,
    pub(crate) warnings: Vec<ReadError>,
    pub(crate) unsupported: Vec<ReadError>,
}

/// Gathers one step: its action, its files and its diagnostics.
#[derive(Default)]
pub(crate) struct Builder {
    pub(crate) action: Action,
    pub(crate) warnings: Vec<ReadError>,
    pub(crate) unsupported: Vec<ReadError>,
    /// All but its `inputs`, which are below.
    pub(crate) sent: Sent,
    /// The paths beside the job file that its sweep was read from, each with its place.
    pub(crate) swept: Vec<(usize, String)>,
    inputs: BTreeMap<String, Input>,
    outputs: BTreeSet<RelPath>,
}

impl Builder {
    pub(crate) fn inputs(&self) -> impl Iterator<Item = &Input> {
        self.inputs.values()
    }

    pub(crate) fn has_files_in(&self, directory: &RelPath) -> bool {
        let inputs = self.inputs.values().chain(&self.sent.picked).map(|it| &it.target);
        inputs.chain(&self.outputs).any(|path| path.as_ref().starts_with(directory))
    }

    pub(crate) fn add_input(&mut self, offset: usize, input: Input) -> Result<()> {
        let target = input.target.to_string();
        if let Some(earlier) = self.inputs.get(&target).filter(|earlier| !earlier.covers(&input)) {
            let (one, other) = (earlier.source.display(), input.source.display());
            let message = format!("{one} and {other} would both land at {target}");
            return Err(ReadError::new(offset, message));
        }
        self.inputs.entry(target).or_insert(input);
        within_entries(offset, "inputs", self.inputs.len())
    }

    pub(crate) fn add_text(&mut self, offset: usize, target: RelPath, text: &str) -> Result<()> {
        match self.sent.texts.insert(target.clone(), text.into()) {
            Some(_) => Err(ReadError::new(offset, ValidationError::InputClash(target.to_string()))),
            None => within_entries(offset, "inputs", self.sent.texts.len()),
        }
    }

    pub(crate) fn add_output(&mut self, offset: usize, path: RelPath) -> Result<()> {
        let outputs = &mut self.action.outputs;
        if self.outputs.insert(path.clone()) {
            outputs.push(path);
        }
        within_entries(offset, "outputs", outputs.len())
    }

    /// Whether an input lands at this path, or at a directory above it.
    pub(crate) fn stages(&self, path: &RelPath) -> bool {
        let mut places = path.ancestors().chain([path.as_str()]);
        self.sent.texts.contains_key(path) || places.any(|place| self.inputs.contains_key(place))
    }

    /// Checks the action so far, and blames what was read last, at `offset`.
    pub(crate) fn validate(&self, offset: usize) -> Result<()> {
        self.action.validate().map_err(|cause| ReadError::new(offset, cause))
    }
}

impl Lowered {
    /// Adds a step, with the files and the diagnostics that its builder has gathered.
    pub(crate) fn add(&mut self, step: Step, builder: Builder) {
        let Builder { mut warnings, mut unsupported, sent, inputs, .. } = builder;
        let outputs = BTreeSet::from_iter(
            step.action().into_iter().flat_map(Action::all_outputs).map(RelPath::as_str),
        );
        let comes_anyway = |input: &Input| {
            let mut parents = input.target.ancestors().filter_map(|path| inputs.get(path));
            // A directory leaves out the old outputs in it.
            let path = &input.target;
            let is_output =
                || path.ancestors().chain([path.as_str()]).any(|it| outputs.contains(it));
            let is_data = step.action().is_some_and(|action| action.data.contains(path));
            parents.any(|parent| parent.covers(input)) && !is_output() && !is_data
        };
        let inputs = inputs.values().filter(|input| !comes_anyway(input)).cloned().collect();
        self.job.steps.push(step);
        self.sent.push(Sent { inputs, ..sent });
        self.warnings.append(&mut warnings);
        self.unsupported.append(&mut unsupported);
    }

    pub(crate) fn name(&mut self, offset: usize, name: &str) -> Result<()> {
        within(offset, "bytes in its name", name.len() as u64, limits::NAME_BYTES as u64)?;
        self.job.name = (!name.is_empty()).then(|| name.to_owned());
        Ok(())
    }

    pub(crate) fn finish(self, format: Format, text: &str) -> Draft {
        Draft {
            format,
            job: self.job,
            sent: self.sent,
            warnings: listed(self.warnings, text),
            unsupported: listed(self.unsupported, text),
        }
    }
}

fn within_entries(offset: usize, what: &'static str, found: usize) -> Result<()> {
    within(offset, what, found as u64, limits::ENTRIES as u64)
}

fn listed(mut errors: Vec<ReadError>, text: &str) -> Vec<Diagnostic> {
    // A default is read once for each step.
    errors.sort_by_key(|error| error.offset);
    errors.dedup();
    let rest = errors.len().saturating_sub(MAX_LISTED);
    let summary = (rest > 0).then(|| Diagnostic::new(format!("and {rest} more")));
    errors.into_iter().take(MAX_LISTED).map(|error| error.locate(text)).chain(summary).collect()
}
