//! The one job model, into which every file format and the command line lower.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{Blob, Entry, Needs, Ranges, RelPath, TaskIndex, codec};

/// The limits of a job. One past them is refused at submission.
pub mod limits {
    /// Tasks in a job.
    pub const TASKS: u64 = 10_000_000;
    /// Files and directories among a task's inputs, and among its outputs.
    pub const ENTRIES: usize = 10_000;
    /// Bytes in one argument or environment variable; Linux allows no more.
    pub const WORD_BYTES: usize = (128 << 10) - 1;
    /// Bytes in a command and its environment together.
    pub const COMMAND_BYTES: usize = 1 << 20;
    /// Bytes in an encoded step, and in an encoded list of outputs.
    pub const ENCODED_BYTES: usize = 4 << 20;
    /// Bytes in a task's encoded needs, which ants carry.
    pub const NEEDS_BYTES: usize = 4 << 10;
    /// Bytes in a job's name.
    pub const NAME_BYTES: usize = 200;
    /// Retries of a task.
    pub const RETRIES: u32 = 1_000;
}

const RESERVED_VARIABLES: [&str; 5] =
    ["SMARTGRID_JOB", "SMARTGRID_SCRATCH", "SMARTGRID_TASK", "SMARTGRID_SITE", "SMARTGRID_CORES"];

/// What a user submits.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Job {
    /// What its owner calls it.
    pub name: Option<String>,
    /// What it runs.
    pub step: Step,
}

/// A command, with all that it takes to run it anywhere. It expands to one task or many.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Step {
    /// The program: a path, or a name to look up in the task's `PATH`. No shell sees it.
    pub executable: String,
    /// Its arguments.
    pub arguments: Vec<String>,
    /// Added to the task's clean environment.
    pub env: BTreeMap<String, String>,
    /// The input file that is the task's standard input, which is otherwise empty.
    pub stdin: Option<RelPath>,
    /// Standard output is always kept as the task's log; this also makes it an output file.
    pub stdout: Option<RelPath>,
    /// Likewise for standard error. The same name as `stdout` merges it into standard output.
    pub stderr: Option<RelPath>,
    /// What the task finds in its directory.
    pub inputs: Vec<Entry>,
    /// The files and directories that come home. A task that leaves one out has failed.
    pub outputs: Vec<RelPath>,
    /// What each task asks of its site.
    pub needs: Needs,
    /// One task for each of these values, instead of a single one.
    pub array: Option<Ranges>,
    /// How often a task that fails by its own fault runs again.
    pub retries: u32,
    /// Whether a task that may have started must end as lost rather than run again.
    pub at_most_once: bool,
}

/// Why a job cannot be accepted.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant means")]
pub enum InvalidJob {
    #[error("the job names no program to run")]
    NoExecutable,
    #[error("the command or its environment holds a NUL character")]
    Nul,
    #[error("{0:?} cannot be the name of an environment variable")]
    VariableName(String),
    #[error("{0} is set by the site, and a job cannot change it")]
    ReservedVariable(String),
    #[error("a task needs at least one core")]
    NoCores,
    #[error("a time limit of zero would stop the task as it starts; leave it out for no limit")]
    NoTime,
    #[error("the array is empty")]
    NoTasks,
    #[error("a job that runs at most once cannot be retried")]
    RetriedOnce,
    #[error("the input {0} is given twice, or as both a file and a directory")]
    InputClash(String),
    #[error("standard input is {0}, which is not among the input files")]
    StdinNotStaged(RelPath),
    #[error("the job has {found} {what}; the limit is {limit}")]
    PastLimit { what: &'static str, found: u64, limit: u64 },
}

fn within(what: &'static str, found: usize, limit: usize) -> Result<(), InvalidJob> {
    let (found, limit) = (found as u64, limit as u64);
    if found > limit { Err(InvalidJob::PastLimit { what, found, limit }) } else { Ok(()) }
}

impl Job {
    /// Checks all that can be known without a site.
    pub fn validate(&self) -> Result<(), InvalidJob> {
        within("bytes in its name", self.name.as_ref().map_or(0, String::len), limits::NAME_BYTES)?;
        self.step.validate()
    }
}

impl Step {
    /// The indices of its tasks.
    pub fn tasks(&self) -> Ranges {
        self.array.clone().unwrap_or_else(|| TaskIndex(0).into())
    }

    /// Whether standard error is merged into standard output.
    pub fn merges_streams(&self) -> bool {
        self.stdout.is_some() && self.stdout == self.stderr
    }

    /// The outputs that the task itself must leave in its directory.
    pub fn outputs_to_collect(&self) -> impl Iterator<Item = &RelPath> {
        let is_stream = |path: &RelPath| {
            [&self.stdout, &self.stderr].into_iter().flatten().any(|name| name == path)
        };
        self.outputs.iter().filter(move |path| !is_stream(path))
    }

    /// The content of its input files.
    pub fn blobs(&self) -> impl Iterator<Item = Blob> + '_ {
        self.inputs.iter().filter_map(Entry::blob)
    }

    /// Checks all that can be known without a site.
    pub fn validate(&self) -> Result<(), InvalidJob> {
        self.validate_command()?;
        self.validate_files()?;
        if self.needs.cores == 0 {
            return Err(InvalidJob::NoCores);
        }
        if self.needs.time.is_some_and(|time| time.duration().is_zero()) {
            return Err(InvalidJob::NoTime);
        }
        if self.at_most_once && self.retries > 0 {
            return Err(InvalidJob::RetriedOnce);
        }
        match self.tasks().len() {
            0 => return Err(InvalidJob::NoTasks),
            found if found > limits::TASKS => {
                return Err(InvalidJob::PastLimit { what: "tasks", found, limit: limits::TASKS });
            }
            _ => {}
        }
        within("retries", self.retries as usize, limits::RETRIES as usize)?;
        within("bytes of requirements", codec::encode(&self.needs).len(), limits::NEEDS_BYTES)?;
        within("bytes of description", codec::encode(self).len(), limits::ENCODED_BYTES)
    }

    fn validate_command(&self) -> Result<(), InvalidJob> {
        if self.executable.is_empty() {
            return Err(InvalidJob::NoExecutable);
        }
        if let Some(name) = self.env.keys().find(|name| name.is_empty() || name.contains('=')) {
            return Err(InvalidJob::VariableName(name.clone()));
        }
        if let Some(name) = self.env.keys().find(|name| RESERVED_VARIABLES.contains(&name.as_str()))
        {
            return Err(InvalidJob::ReservedVariable(name.clone()));
        }
        let variables: Vec<String> =
            self.env.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let words = || [&self.executable].into_iter().chain(&self.arguments).chain(&variables);
        if words().any(|word| word.contains('\0')) {
            return Err(InvalidJob::Nul);
        }
        let longest = words().map(String::len).max().unwrap_or(0);
        within("bytes in one argument or variable", longest, limits::WORD_BYTES)?;
        // The kernel also counts each word's terminator and pointer.
        let total = words().map(|word| word.len() + 9).sum();
        within("bytes of command and environment", total, limits::COMMAND_BYTES)
    }

    fn validate_files(&self) -> Result<(), InvalidJob> {
        within("input files and directories", self.inputs.len(), limits::ENTRIES)?;
        within("outputs", self.outputs.len(), limits::ENTRIES)?;
        let files: BTreeSet<&str> = self
            .inputs
            .iter()
            .filter(|entry| entry.blob().is_some())
            .map(|entry| entry.path.as_str())
            .collect();
        let mut seen = BTreeSet::new();
        for Entry { path, .. } in &self.inputs {
            let twice = (!seen.insert(path)).then_some(path.as_str());
            if let Some(clash) =
                twice.or_else(|| path.ancestors().find(|parent| files.contains(parent)))
            {
                return Err(InvalidJob::InputClash(clash.to_owned()));
            }
        }
        match &self.stdin {
            Some(path) if !files.contains(path.as_str()) => {
                Err(InvalidJob::StdinNotStaged(path.clone()))
            }
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{EntryKind, Hash, Size};

    fn validate(change: impl FnOnce(&mut Step)) -> Result<(), InvalidJob> {
        let mut step = Step { executable: "true".into(), ..Step::default() };
        change(&mut step);
        step.validate()
    }

    fn file(path: &str) -> Entry {
        let blob = Blob { hash: Hash::of(b""), size: Size(0) };
        Entry { path: path.parse().unwrap(), kind: EntryKind::File { blob, executable: false } }
    }

    #[test]
    fn a_command_that_the_kernel_would_refuse_is_refused_first() {
        assert_eq!(validate(|_| {}), Ok(()));
        assert_eq!(validate(|step| step.executable.clear()), Err(InvalidJob::NoExecutable));
        assert_eq!(validate(|step| step.arguments.push("a\0".into())), Err(InvalidJob::Nul));
        assert!(validate(|step| step.arguments.push("a".repeat(200_000))).is_err());
        assert!(validate(|step| step.env = [("A=B".into(), String::new())].into()).is_err());
    }

    #[test]
    fn inputs_must_form_a_tree() {
        assert_eq!(validate(|step| step.inputs = vec![file("a/b"), file("a/c")]), Ok(()));
        for inputs in [[file("a"), file("a")], [file("a/b"), file("a")]] {
            assert_eq!(
                validate(|step| step.inputs = inputs.into()),
                Err(InvalidJob::InputClash("a".into()))
            );
        }
    }

    #[test]
    fn a_sweep_has_a_limit() {
        assert_eq!(validate(|step| step.array = "1-10000000".parse().ok()), Ok(()));
        let error = validate(|step| step.array = "0-10000000".parse().ok()).unwrap_err();
        assert_eq!(error.to_string(), "the job has 10000001 tasks; the limit is 10000000");
    }
}
