//! Tasks of GA4GH's Task Execution Service, 1.1. `docs/tes.md` says what each field becomes.
//!
//! A [`Task`] is the document. Its [`Lowering`] is a job, with what whoever submits that must
//! fetch before it, and deliver after it.

mod document;
mod location;
mod outputs;
mod resources;
mod steps;
mod wildcards;

use std::fmt::Display;

use smartgrid_proto::{ContainerPath, Job, Plan, RelPath, limits};

pub use self::document::{Executor, FileType, Resources, Task, TaskInput, TaskOutput};
pub use self::location::Location;
pub use self::outputs::Delivery;
pub use self::resources::BACKEND_PARAMETERS;
use self::steps::SharedFiles;
pub use self::steps::executor_of;
use crate::{Diagnostic, Draft, Format, Input, Sent};

/// A task in the terms of the job model.
#[derive(Debug, Clone)]
pub struct Lowering {
    /// It has no inputs yet. They all belong to its first step.
    pub job: Job,
    /// One for each of the task's inputs, with its place in the task's directory.
    pub inputs: Vec<(RelPath, Source)>,
    /// One for each of its outputs.
    pub outputs: Vec<Delivery>,
    /// Outputs that lie directly under the root, and so must be there as empty files from the start.
    pub blanks: Vec<RelPath>,
    /// What was ignored.
    pub warnings: Vec<Diagnostic>,
}

/// Where an input comes from.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Source {
    /// The task itself.
    Text(String),
    /// A file or a directory.
    Stored(Location),
}

impl Task {
    /// Checks all that can be known without its inputs.
    pub fn lower(&self) -> Result<Lowering, Diagnostic> {
        let (mut shared, mut warnings) = (SharedFiles::default(), Vec::new());
        let inputs = each("inputs", &self.inputs, |input| {
            let path = place(&input.path).map_err(in_field("path"))?;
            shared.add_input(&path).map_err(in_field("path"))?;
            Ok((path, source(input)?))
        })?;
        each("volumes", &self.volumes, |path| {
            place(path).map(|path| shared.add_directory(path)).map_err(|why| format!(": {why}"))
        })?;
        let outputs = each("outputs", &self.outputs, Delivery::new)?;
        let blanks = shared.make_room(&outputs, &self.executors);
        let template = resources::action(self.resources.as_ref(), &mut warnings)?;
        let steps = shared.steps(&self.executors, &template, &outputs)?;
        let name = self.name.as_deref().map(shortened);
        let job = Job { name, steps, ..Job::default() };
        match Plan::new(job.clone()) {
            Err(invalid) if !invalid.cause.awaits_inputs() => Err(Diagnostic::new(invalid)),
            _ => Ok(Lowering { job, inputs, outputs, blanks, warnings }),
        }
    }
}

fn source(input: &TaskInput) -> Result<Source, String> {
    match (input.content.as_deref(), input.url.as_deref()) {
        (None, None) => Err(": it needs a `url` or `content`".into()),
        (None | Some(""), Some(url)) => url.parse().map(Source::Stored).map_err(in_field("url")),
        (Some(_), _) if input.kind == Some(FileType::Directory) => {
            Err(".content: a DIRECTORY cannot have any".into())
        }
        (Some(text), _) => Ok(Source::Text(text.into())),
    }
}

/// Where a path of the container lies in the task's directory.
fn place(path: &str) -> Result<RelPath, String> {
    let path = path.parse::<ContainerPath>().map_err(|error| error.to_string())?;
    path.relative().ok_or_else(|| "the root belongs to the image; name something in it".into())
}

/// Reads a list. An item's error is appended to its name, so it begins like `.path: …`.
fn each<T, U>(
    list: &str,
    items: &[T],
    mut read: impl FnMut(&T) -> Result<U, String>,
) -> Result<Vec<U>, Diagnostic> {
    if items.len() > limits::ENTRIES {
        let (found, limit) = (items.len(), limits::ENTRIES);
        return Err(Diagnostic::new(format!("the task has {found} {list}; the limit is {limit}")));
    }
    let read = |(at, item)| read(item).map_err(|why| Diagnostic::new(format!("{list}[{at}]{why}")));
    items.iter().enumerate().map(read).collect()
}

fn in_field<E: Display>(field: &str) -> impl Fn(E) -> String {
    move |why| format!(".{field}: {why}")
}

/// Workflow engines make long names, so the job gets as much of the name as fits.
fn shortened(name: &str) -> String {
    let fits = |&(at, c): &(usize, char)| at + c.len_utf8() <= limits::NAME_BYTES;
    name.char_indices().take_while(fits).map(|(_, c)| c).collect()
}

pub(crate) fn recognises(text: &str) -> bool {
    let mut lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
    let first = lines.find(|line| !line.starts_with("//") && !line.starts_with('#'));
    first.is_some_and(|line| line.starts_with('{')) && text.contains("executors")
}

/// A task as a job file, whose inputs the submitting command reads and whose outputs come home.
pub(crate) fn draft(text: &str) -> Result<Draft, Diagnostic> {
    let Lowering { job, inputs, outputs, blanks, mut warnings } = Task::from_text(text)?.lower()?;
    let (mut sent, mut unsupported) = (vec![Sent::default(); job.steps.len()], Vec::new());
    let Sent { inputs: stored, texts, .. } = &mut sent[0];
    texts.extend(blanks.into_iter().map(|path| (path, String::new())));
    for (at, (target, source)) in inputs.into_iter().enumerate() {
        match source {
            Source::Text(text) => drop(texts.insert(target, text)),
            Source::Stored(Location::File(source)) => stored.push(Input { source, target }),
            Source::Stored(Location::Web(url)) => stored.push(Input { source: url.into(), target }),
            Source::Stored(Location::S3(path)) => {
                stored.push(Input { source: format!("s3://{path}").into(), target })
            }
            Source::Stored(Location::Other(url)) => unsupported.push(
                Diagnostic::new(format!("inputs[{at}].url: {url} cannot be fetched"))
                    .hint("use a path, or a file:, http:, https: or s3: URL"),
            ),
        }
    }
    stored.sort_by(|one, other| one.target.cmp(&other.target));
    warnings.extend((!outputs.is_empty()).then(|| {
        Diagnostic::new("only a node's TES service writes outputs to their URLs")
            .hint("get them with `smartgrid fetch`")
    }));
    Ok(Draft { format: Format::Tes, job, sent, warnings, unsupported })
}
