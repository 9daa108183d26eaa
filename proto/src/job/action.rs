//! What a task does.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::error::within;
use super::work::validate_object;
use super::{DeclaredOutputs, Layout, Result, ValidationError, limits, template};
use crate::codec::{Extensions, Record};
use crate::{Ending, Needs, Object, RelPath, Span, Tree, codec};

const RESERVED_VARIABLES: [&str; 5] =
    ["SMARTGRID_JOB", "SMARTGRID_SCRATCH", "SMARTGRID_TASK", "SMARTGRID_SITE", "SMARTGRID_CORES"];

/// A command, with all but the inputs that it takes to run it anywhere.
///
/// In a job, its words, paths and variables' values are [templates](template).
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(remote = "Action", default, deny_unknown_fields)]
pub struct Action {
    /// The program: a path, or a name to look up in the task's `PATH`. No shell sees it.
    /// It is empty if the task needs an `app`.
    pub executable: String,
    /// Its arguments.
    pub arguments: Vec<String>,
    /// Added to the task's clean environment.
    #[schemars(extend("propertyNames" = { "pattern": "^[^=]+$" }))]
    pub env: BTreeMap<String, String>,
    /// The input file that is the task's standard input, which is otherwise empty.
    pub stdin: Option<RelPath>,
    /// Standard output is always kept as the task's log; this also makes it an output file.
    pub stdout: Option<RelPath>,
    /// Likewise for standard error. The same name as `stdout` merges it into standard output.
    pub stderr: Option<RelPath>,
    /// The files, directories and patterns that come home. A task that leaves one out has failed.
    #[schemars(length(max = limits::ENTRIES))]
    pub outputs: Vec<RelPath>,
    /// What each task asks of its site.
    pub needs: Needs,
    /// How often a task that fails by its own fault runs again.
    #[schemars(range(max = limits::RETRIES))]
    pub retries: u32,
    /// The pause before its first retry, if not the usual one. Later pauses double.
    pub retry_delay: Option<Span>,
    /// Whether a task that may have started must end as lost rather than run again.
    pub at_most_once: bool,
    /// Whether a task that outlasts its like gets a second copy at another site.
    pub speculate: bool,
    /// What the site replaces in its copies of input files, before the task starts.
    pub replacements: Vec<Replacement>,
    /// Where its container sees its files, if not in the directory that it starts in.
    pub layout: Option<Layout>,
    /// Whether the task succeeds whatever its exit code.
    pub ignore_error: bool,
    /// Whether a task without `stdin` reads from a pipe that stays open and silent.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub open_stdin: bool,
    /// What the task's directory starts as a copy of. Its inputs replace any files of the same name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project: Option<Tree>,
    /// The inputs at or below these paths are read-only, and shared by a site's tasks.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub data: Vec<RelPath>,
    /// A bundle of packages, which each site installs once with the script `install` in it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub software: Option<Tree>,
    /// The one of its `outputs` that is a JSON object, whose fields become columns of the results.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metrics: Option<RelPath>,
    /// The files, directories and patterns that are saved at home, and put back for its next attempt.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub checkpoint: Vec<RelPath>,
    /// The time between those checkpoints, if not the usual one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checkpoint_every: Option<Span>,
    /// Whether it succeeds even if outputs are missing, or hold something that cannot travel.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub optional_outputs: bool,
    /// Whether `fetch` puts the outputs of all a sweep's tasks into one directory.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub merge_outputs: bool,
    /// Whether it gets the network at the sites that would give it, and also runs at the others.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub network_if_allowed: bool,
    /// The fields of a later release.
    #[serde(skip)]
    pub unknown: Extensions,
}

/// A text that is replaced wherever it stands in an input file.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Replacement {
    /// The file.
    pub file: RelPath,
    /// The text, which is no template.
    #[schemars(length(min = 1))]
    pub token: String,
    /// What takes its place.
    pub value: String,
}

impl Action {
    /// The extensions that a node must know to run it.
    pub fn required_extensions(&self) -> BTreeSet<String> {
        self.extensions().required().chain(self.needs.extensions().required()).collect()
    }

    /// Fails if it requires an extension of a later release.
    pub fn check_extensions(&self) -> Result<()> {
        super::check_known(self.required_extensions())
    }

    /// Its project and its software.
    pub fn objects(&self) -> impl Iterator<Item = Object> + use<> {
        self.project.into_iter().chain(self.software).map(Object::Tree)
    }

    /// The program, and then its arguments.
    pub fn words(&self) -> impl Iterator<Item = &String> {
        [&self.executable].into_iter().chain(&self.arguments)
    }

    /// Whether standard error is merged into standard output.
    pub fn merges_streams(&self) -> bool {
        self.stdout.is_some() && self.stdout == self.stderr
    }

    /// Whether a task that ends so has succeeded.
    pub fn accepts(&self, ending: &Ending) -> bool {
        match ending {
            Ending::BadOutput(_) => false,
            _ => ending.is_success() || self.ignore_error && ending.exit_code().is_some(),
        }
    }

    /// Names its file of metrics, which is an output too.
    pub fn set_metrics(&mut self, path: RelPath) {
        if self.all_outputs().all(|output| *output != path) {
            self.outputs.push(path.clone());
        }
        self.metrics = Some(path);
    }

    /// The outputs that the task itself must leave in its directory.
    pub fn outputs_to_collect(&self) -> impl Iterator<Item = &RelPath> {
        self.outputs.iter().filter(|&path| !self.streams().any(|stream| stream == path))
    }

    /// All its outputs, the named streams among them, each once.
    pub fn all_outputs(&self) -> impl Iterator<Item = &RelPath> {
        self.outputs_to_collect().chain(self.streams())
    }

    fn streams(&self) -> impl Iterator<Item = &RelPath> {
        self.stdout.iter().chain(self.stderr.iter().filter(|_| !self.merges_streams()))
    }

    /// All the texts in it that are templates.
    pub fn templates(&self) -> impl Iterator<Item = &str> {
        let paths = self.stdin.iter().chain(self.all_outputs()).chain(&self.data);
        let paths = paths.chain(&self.checkpoint).map(RelPath::as_str);
        let replaced = self.replacements.iter().flat_map(|it| [it.file.as_str(), &it.value]);
        self.words().chain(self.env.values()).map(String::as_str).chain(paths).chain(replaced)
    }

    /// The action whose templates stand for the very texts of this one.
    pub fn escaped(&self) -> Result<Self> {
        self.rewritten(|text| Ok(template::escape(text)))
    }

    pub(super) fn rewritten(&self, rewrite: impl Fn(&str) -> Result<String>) -> Result<Self> {
        let path = |path: &RelPath| {
            let text = rewrite(path.as_str())?;
            text.parse().map_err(|_| ValidationError::BadPath(text.chars().take(200).collect()))
        };
        let variable = |(name, value): (&String, &String)| Ok((name.clone(), rewrite(value)?));
        let replacement = |Replacement { file, token, value }: &Replacement| {
            Ok(Replacement { file: path(file)?, token: token.clone(), value: rewrite(value)? })
        };
        Ok(Self {
            replacements: self.replacements.iter().map(replacement).collect::<Result<_, _>>()?,
            executable: rewrite(&self.executable)?,
            arguments: self.arguments.iter().map(|it| rewrite(it)).collect::<Result<_, _>>()?,
            env: self.env.iter().map(variable).collect::<Result<_, _>>()?,
            stdin: self.stdin.as_ref().map(path).transpose()?,
            stdout: self.stdout.as_ref().map(path).transpose()?,
            stderr: self.stderr.as_ref().map(path).transpose()?,
            outputs: self.outputs.iter().map(path).collect::<Result<_, _>>()?,
            data: self.data.iter().map(path).collect::<Result<_, _>>()?,
            checkpoint: self.checkpoint.iter().map(path).collect::<Result<_, _>>()?,
            metrics: self.metrics.as_ref().map(path).transpose()?,
            needs: self.needs.clone(),
            layout: self.layout.clone(),
            unknown: self.unknown.clone(),
            ..*self
        })
    }

    /// Checks all that can be known without a site.
    pub fn validate(&self) -> Result<()> {
        self.check_extensions()?;
        self.validate_command()?;
        if self.needs.cores == 0 {
            return Err(ValidationError::NoCores);
        }
        if self.needs.time.is_some_and(|time| time.duration().is_zero()) {
            return Err(ValidationError::NoTime);
        }
        self.validate_parallelism()?;
        self.validate_checkpoint()?;
        if self.layout.is_some() && self.needs.image.is_none() {
            return Err(ValidationError::Shape(
                "only a task with an `image` has `mounts` and a `workdir`",
            ));
        }
        self.layout.iter().try_for_each(Layout::validate)?;
        if self.software.is_some() && self.needs.image.is_some() {
            return Err(ValidationError::Shape(
                "`pip` and `conda` do not go with an `image`; install the packages in the image",
            ));
        }
        if let Some(metrics) = &self.metrics {
            let is_pattern = DeclaredOutputs::pattern(metrics.as_str()).is_some();
            if is_pattern || self.all_outputs().all(|output| output != metrics) {
                let why = "`metrics` names one file among the `outputs`, and is no pattern";
                return Err(ValidationError::Shape(why));
            }
        }
        self.objects().try_for_each(validate_object)?;
        within("paths of data", self.data.len(), limits::PARTS)?;
        if self.at_most_once && self.retries > 0 {
            return Err(ValidationError::RetriedOnce);
        }
        if self.at_most_once && self.speculate {
            return Err(ValidationError::CopiedOnce);
        }
        if self.replacements.iter().any(|it| it.token.is_empty()) {
            return Err(ValidationError::Shape("an empty text cannot be replaced"));
        }
        within("texts to replace", self.replacements.len(), limits::PARTS)?;
        within("outputs", self.outputs.len(), limits::ENTRIES)?;
        within("retries", self.retries as usize, limits::RETRIES as usize)?;
        within("bytes of requirements", codec::length(&self.needs), limits::NEEDS_BYTES)?;
        within("bytes in one command's description", codec::length(self), limits::ENCODED_BYTES)
    }

    fn validate_checkpoint(&self) -> Result<()> {
        let holds = |paths: &[RelPath], others: &[RelPath]| {
            let paths = DeclaredOutputs::from_iter(paths);
            others.iter().any(|other| paths.cover(other))
        };
        within("paths of a checkpoint", self.checkpoint.len(), limits::PARTS)?;
        Err(ValidationError::Shape(match self.checkpoint_every {
            None if self.checkpoint.is_empty() => return Ok(()),
            _ if self.checkpoint.is_empty() => {
                "`checkpoint_every` needs a `checkpoint`, which names the files to save"
            }
            Some(every) if every < Span::from_secs(1) => "`checkpoint_every` is at least 1s",
            _ if self.at_most_once => {
                "a job that runs at most once has no next attempt to use a `checkpoint`"
            }
            _ if holds(&self.checkpoint, &self.data) || holds(&self.data, &self.checkpoint) => {
                "`data` is read-only, so it can neither hold a `checkpoint` nor lie in one"
            }
            _ => return Ok(()),
        }))
    }

    fn validate_parallelism(&self) -> Result<()> {
        let Needs { cores, processes, machines, ref image, .. } = self.needs;
        Err(match (processes, machines.unwrap_or(1)) {
            (Some(0), _) => ValidationError::Zero("processes"),
            (_, 0) => ValidationError::Zero("machines"),
            (None, 1) => return Ok(()),
            (None, _) => ValidationError::Shape("only a task with `processes` can span `machines`"),
            (Some(_), _) if image.is_some() => ValidationError::Shape(
                "`processes` does not go with an `image`; start the launcher inside the container",
            ),
            (Some(processes), _) if !cores.is_multiple_of(processes) => ValidationError::Shape(
                "`cores` counts those of all `processes` together, so it must be a multiple of them",
            ),
            (Some(processes), machines) if !processes.is_multiple_of(machines) => {
                ValidationError::Shape("`processes` must be a multiple of `machines`")
            }
            _ => return Ok(()),
        })
    }

    pub(super) fn validate_command(&self) -> Result<()> {
        match (self.executable.is_empty(), &self.needs.app) {
            (true, None) => return Err(ValidationError::NoExecutable),
            (false, Some(_)) => {
                return Err(ValidationError::Shape("a task runs a command or an `app`, not both"));
            }
            _ => {}
        }
        if let Some(name) = self.env.keys().find(|name| name.is_empty() || name.contains('=')) {
            return Err(ValidationError::VariableName(name.clone()));
        }
        if let Some(name) = self.env.keys().find(|name| RESERVED_VARIABLES.contains(&name.as_str()))
        {
            return Err(ValidationError::ReservedVariable(name.clone()));
        }
        let variables: Vec<String> =
            self.env.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let words = || self.words().chain(&variables);
        if words().any(|word| word.contains('\0')) {
            return Err(ValidationError::Nul);
        }
        let longest = words().map(String::len).max().unwrap_or(0);
        within("bytes in one argument or variable", longest, limits::WORD_BYTES)?;
        // The kernel also counts each word's terminator and pointer.
        let total = words().map(|word| word.len() + 9).sum();
        within("bytes of command and environment", total, limits::COMMAND_BYTES)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn validate(change: impl FnOnce(&mut Action)) -> Result<()> {
        let mut action = Action { executable: "true".into(), ..Action::default() };
        change(&mut action);
        action.validate()
    }

    #[test]
    fn a_command_that_the_kernel_would_refuse_is_refused_first() {
        assert_eq!(validate(|_| {}), Ok(()));
        assert_eq!(
            validate(|action| action.executable.clear()),
            Err(ValidationError::NoExecutable)
        );
        assert_eq!(
            validate(|action| action.arguments.push("a\0".into())),
            Err(ValidationError::Nul)
        );
        assert!(validate(|action| action.arguments.push("a".repeat(200_000))).is_err());
        assert!(validate(|action| action.env = [("A=B".into(), String::new())].into()).is_err());
    }
}
