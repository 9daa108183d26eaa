//! A task as clients write it, and as they read it back.
//!
//! Clients that were generated from Protocol Buffers write names in camel case, and `null` or
//! an empty text for what they leave out.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::de::{Error, IgnoredAny, Unexpected};
use serde::{Deserialize, Deserializer, Serialize};
use serde_path_to_error::{Path, Segment};
use smartgrid_proto::{ContainerPath, FileEntry, Image, SiteName};

use crate::name_error::NameError;
use crate::{Diagnostic, MAX_FILE_BYTES, ReadError, suggest};

/// The specification's `tesTask`, without what a service adds to it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a task, in braces")]
#[expect(missing_docs, reason = "the fields are the specification's")]
#[schemars(rename = "TesTask", extend("required" = ["executors"]))]
pub struct Task {
    #[serde(deserialize_with = "filled", skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    #[serde(deserialize_with = "or_empty", skip_serializing_if = "Vec::is_empty")]
    pub inputs: Vec<TaskInput>,
    #[serde(deserialize_with = "or_empty", skip_serializing_if = "Vec::is_empty")]
    pub outputs: Vec<TaskOutput>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resources: Option<Resources>,
    #[serde(deserialize_with = "or_empty")]
    #[schemars(length(min = 1, max = 100))]
    pub executors: Vec<Executor>,
    #[serde(deserialize_with = "or_empty", skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<ContainerPath>")]
    pub volumes: Vec<String>,
    #[serde(deserialize_with = "pairs", skip_serializing_if = "BTreeMap::is_empty")]
    pub tags: BTreeMap<String, String>,
    // A task that was read from a service can be sent again as it is.
    #[serde(skip_serializing)]
    #[schemars(skip)]
    id: IgnoredAny,
    #[serde(skip_serializing)]
    #[schemars(skip)]
    state: IgnoredAny,
    #[serde(skip_serializing)]
    #[schemars(skip)]
    logs: IgnoredAny,
    #[serde(skip_serializing, alias = "creationTime")]
    #[schemars(skip)]
    creation_time: IgnoredAny,
}

/// Its `tesInput`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "an input, in braces")]
#[expect(missing_docs, reason = "the fields are the specification's")]
#[schemars(rename = "TesInput")]
pub struct TaskInput {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    #[serde(default, deserialize_with = "filled", skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    #[schemars(with = "ContainerPath")]
    pub path: String,
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub kind: Option<FileType>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub streamable: Option<bool>,
}

/// Its `tesOutput`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "an output, in braces")]
#[expect(missing_docs, reason = "the fields are the specification's")]
#[schemars(rename = "TesOutput")]
pub struct TaskOutput {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    pub url: String,
    #[schemars(with = "ContainerPath")]
    pub path: String,
    #[serde(default, alias = "pathPrefix")]
    #[serde(deserialize_with = "filled", skip_serializing_if = "Option::is_none")]
    pub path_prefix: Option<String>,
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub kind: Option<FileType>,
}

/// Its `tesFileType`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[expect(missing_docs, reason = "the variants are the specification's")]
#[schemars(rename = "TesFileType")]
pub enum FileType {
    File,
    Directory,
}

impl FileType {
    /// The type of an entry.
    pub fn of(entry: &FileEntry) -> Self {
        entry.blob().map_or(Self::Directory, |_| Self::File)
    }
}

/// Its `tesResources`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "resources, in braces")]
#[expect(missing_docs, reason = "the fields are the specification's")]
#[schemars(rename = "TesResources")]
pub struct Resources {
    #[serde(alias = "cpuCores")]
    #[serde(deserialize_with = "whole", skip_serializing_if = "Option::is_none")]
    pub cpu_cores: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preemptible: Option<bool>,
    #[serde(alias = "ramGb", deserialize_with = "number", skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 900_000_000))]
    pub ram_gb: Option<f64>,
    #[serde(alias = "diskGb")]
    #[serde(deserialize_with = "number", skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 900_000_000))]
    pub disk_gb: Option<f64>,
    #[serde(deserialize_with = "or_empty", skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<SiteName>")]
    pub zones: Vec<String>,
    #[serde(alias = "backendParameters")]
    #[serde(deserialize_with = "pairs", skip_serializing_if = "BTreeMap::is_empty")]
    pub backend_parameters: BTreeMap<String, String>,
    #[serde(alias = "backendParametersStrict", skip_serializing_if = "Option::is_none")]
    pub backend_parameters_strict: Option<bool>,
}

/// Its `tesExecutor`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "an executor, in braces")]
#[expect(missing_docs, reason = "the fields are the specification's")]
#[schemars(rename = "TesExecutor")]
pub struct Executor {
    #[schemars(with = "Image")]
    pub image: String,
    #[schemars(length(min = 1))]
    pub command: Vec<String>,
    #[serde(default, deserialize_with = "filled", skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = "^(/|$)"))]
    pub workdir: Option<String>,
    #[serde(default, deserialize_with = "filled", skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = "^(/|$)"))]
    pub stdin: Option<String>,
    #[serde(default, deserialize_with = "filled", skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = "^(/|$)"))]
    pub stdout: Option<String>,
    #[serde(default, deserialize_with = "filled", skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = "^(/|$)"))]
    pub stderr: Option<String>,
    #[serde(default, deserialize_with = "pairs", skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
    #[serde(alias = "ignoreError", skip_serializing_if = "Option::is_none")]
    pub ignore_error: Option<bool>,
}

fn or_empty<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    from: D,
) -> Result<T, D::Error> {
    Option::deserialize(from).map(Option::unwrap_or_default)
}

/// A key whose value is `null` is left out.
fn pairs<'de, D: Deserializer<'de>>(from: D) -> Result<BTreeMap<String, String>, D::Error> {
    let all: BTreeMap<String, Option<String>> = or_empty(from)?;
    Ok(all.into_iter().filter_map(|(key, value)| Some((key, value?))).collect())
}

fn filled<'de, D: Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
    Ok(Option::<String>::deserialize(from)?.filter(|text| !text.is_empty()))
}

/// Unlike `f64` itself, this names what it expects in a user's words.
fn number<'de, D: Deserializer<'de>>(from: D) -> Result<Option<f64>, D::Error> {
    Ok(Option::<serde_json::Number>::deserialize(from)?.and_then(|number| number.as_f64()))
}

/// JSON has one kind of number, so `4.0` is 4.
fn whole<'de, D: Deserializer<'de>>(from: D) -> Result<Option<u32>, D::Error> {
    let whole = |number: f64| match f64::from(number as u32) == number {
        true => Ok(number as u32),
        false => {
            Err(D::Error::invalid_value(Unexpected::Float(number), &"a whole number of cores"))
        }
    };
    number(from)?.map(whole).transpose()
}

impl Task {
    /// The most bytes in one.
    pub const MAX_BYTES: usize = MAX_FILE_BYTES;

    /// Reads JSON in any common encoding.
    pub fn read(bytes: &[u8]) -> Result<Self, Diagnostic> {
        Self::from_text(&crate::decode(bytes)?)
    }

    pub(super) fn from_text(text: &str) -> Result<Self, Diagnostic> {
        let mut task: Self =
            serde_json::from_str(text).map_err(|error| explain(&error, text).locate(text))?;
        // Engines list a file once for each parameter that names it.
        let (mut inputs, mut outputs) = (BTreeSet::new(), BTreeSet::new());
        task.inputs
            .retain(|it| inputs.insert((it.path.clone(), it.url.clone(), it.content.clone())));
        task.outputs
            .retain(|it| outputs.insert((it.path.clone(), it.url.clone(), it.path_prefix.clone())));
        Ok(task)
    }
}

fn explain(error: &serde_json::Error, text: &str) -> ReadError {
    let lines = text.split_inclusive('\n').take(error.line().saturating_sub(1));
    let offset = lines.map(str::len).sum::<usize>() + error.column().saturating_sub(1);
    let path = path_of_error(text);
    if let Some(NameError::UnknownField(field, known)) = path.as_ref().and_then(name_error) {
        let known =
            Vec::from_iter(known.iter().copied().filter(|it| !it.contains(char::is_uppercase)));
        suggest::unknown(offset.saturating_sub(field.len() + 1), "field", &field, &known)
    } else if error.is_syntax() && matches!(text.as_bytes().get(offset), Some(b'/' | b'#')) {
        ReadError::new(offset, "JSON has no comments").hint("remove it, or use `description`")
    } else {
        let place = format!(" at line {} column {}", error.line(), error.column());
        let field = path.filter(|path| error.is_data() && path.iter().next().is_some());
        let field = field.map(|path| format!("{path}: ")).unwrap_or_default();
        ReadError::new(offset, field + error.to_string().trim_end_matches(&place))
    }
}

fn path_of_error(text: &str) -> Option<Path> {
    let mut json = serde_json::Deserializer::from_str(text);
    Some(serde_path_to_error::deserialize::<_, Task>(&mut json).err()?.path().clone())
}

/// Tries just the keys that lead to the error, since the rest of the text may be broken.
fn name_error(path: &Path) -> Option<NameError> {
    let wrap = |inner: toml::Value, segment: &Segment| match segment {
        Segment::Map { key } => toml::Table::from_iter([(key.clone(), inner)]).into(),
        _ => vec![inner].into(),
    };
    NameError::find::<Task>(path.iter().rfold(false.into(), wrap))
}
