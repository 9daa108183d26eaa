//! `<DataStaging>` becomes inputs and outputs.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;
use smartgrid_proto::RelPath;
use smartgrid_proto::template::{self, literal};

use super::element::{Children, Element};
use super::mounts::Mounts;
use crate::input::split_scheme;
use crate::{Builder, Input, Result};

const NAMES: &[&str] =
    &["FileName", "FilesystemName", "CreationFlag", "DeleteOnTermination", "Source", "Target"];

/// A step's builder, with what its paths are resolved against.
pub(super) struct Task {
    pub(super) builder: Builder,
    pub(super) mounts: Mounts,
    /// Where the inputs land that each task picks, or that cannot be fetched. These are templates.
    pub(super) targets: BTreeSet<String>,
}

impl Task {
    /// An element's template, as a path in the file system that its attribute names, if any.
    pub(super) fn template(&mut self, element: Element) -> Result<String> {
        self.path(element, element.attribute("filesystemName"))
    }

    /// An element's template, as a path in the file system `system`.
    pub(super) fn path(&mut self, element: Element, system: Option<&str>) -> Result<String> {
        let text = element.template()?;
        let Some(system) = system.filter(|name| !name.is_empty()) else { return Ok(text) };
        let point = self.mounts.get(system);
        if point.is_none() {
            let message = format!(
                "the task's own directory stands for the undeclared file system {system:?}"
            );
            element.warn(&mut self.builder, message);
        }
        Ok(match (point.and_then(Option::as_deref), text.trim_start_matches('/')) {
            (point, "") => point.unwrap_or(".").to_owned(),
            (Some(point), below) => format!("{}/{below}", point.trim_end_matches('/')),
            (None, below) => below.to_owned(),
        })
    }

    /// Whether any input lands at the path of this template, or at a directory above it.
    pub(super) fn brings(&self, path: &str) -> bool {
        let Ok(path) = path.parse::<RelPath>() else { return false };
        let fixed = literal(path.as_str()).and_then(|text| text.parse().ok());
        fixed.is_some_and(|path| self.builder.stages(&path))
            || path.ancestors().chain([path.as_str()]).any(|target| self.targets.contains(target))
    }

    /// Where the task finds a file that `element` counts on. Unless it is staged already, it is
    /// taken from the submitter.
    pub(super) fn require(&mut self, element: Element, path: &str) -> Result<RelPath> {
        let input = Input::from_path(path).map_err(|error| element.error(error))?;
        let target = input.target.clone();
        if !self.brings(path) {
            let message =
                format!("no <DataStaging> brings {path}, so it is staged from the submitter");
            element.warn(&mut self.builder, message);
            self.send(element, input)?;
        }
        Ok(target)
    }

    /// Sends a file to all of the step's tasks or, if its paths have placeholders, to each its own.
    fn send(&mut self, element: Element, input: Input) -> Result<()> {
        let (source, target) =
            (literal(&input.source.to_string_lossy()), literal(input.target.as_str()));
        let Some((source, target)) = source.zip(target) else {
            self.targets.insert(input.target.to_string());
            self.builder.sent.picked.push(input);
            return Ok(());
        };
        let target = target.parse().map_err(|error| element.error(error))?;
        self.builder.add_input(element.offset(), Input { source: source.into(), target })
    }
}

pub(super) fn lower(staging: Element, task: &mut Task) -> Result<()> {
    let (parts, unknown) = staging.sort_children(NAMES, &mut task.builder);
    let system = parts.filled("FilesystemName")?.map(Element::text).transpose()?;
    let file = parts.required("FileName")?;
    let path = task.path(file, system.as_deref())?;
    let name: RelPath = path.parse().map_err(|error| file.error(error))?;
    let (source, target) = (parts.one("Source")?, parts.one("Target")?);
    let unsupported_before = task.builder.unsupported.len();
    creation_flag(&parts, &mut task.builder)?;
    if let Some(source) = source {
        match place(source, &name, &mut task.builder)? {
            Some(path) => task.send(source, Input { source: path, target: name.clone() })?,
            None => drop(task.targets.insert(name.to_string())),
        }
    }
    let builder = &mut task.builder;
    if let Some(target) = target {
        if let Some(path) = place(target, &name, builder)?
            && Path::new(".").join(&path) != Path::new(".").join(&name)
        {
            let path = path.display();
            let message = format!("{name} comes home under that name, and is not copied to {path}");
            let hint = "`smartgrid fetch JOB --to DIR` saves a job's outputs";
            builder.warnings.push(target.error(message).hint(hint));
        }
        builder.add_output(file.offset(), name)?;
    } else if source.is_none()
        && !parts.filled("DeleteOnTermination")?.map_or(Ok(false), Element::flag)?
    {
        // This is how ARC's users ask for a file to be kept for download.
        staging
            .warn(builder, format!("{name} has no <Source> or <Target>; it is read as an output"));
        builder.add_output(file.offset(), name)?;
    }

    // Extensions to a transfer that is refused anyway, such as its credentials, change nothing.
    if builder.unsupported.len() == unsupported_before {
        for child in unknown {
            staging.refuse(child, NAMES, builder)?;
        }
    }
    Ok(())
}

/// Every file is made anew, in the task's directory or at home, so all flags come to the same.
fn creation_flag(parts: &Children, builder: &mut Builder) -> Result<()> {
    let Some(flag) = parts.filled("CreationFlag")? else {
        parts.parent.warn(builder, "the schema wants a <CreationFlag> in <DataStaging>");
        return Ok(());
    };
    let text = flag.text()?;
    if !matches!(text.as_str(), "overwrite" | "dontOverwrite") {
        flag.warn(builder, format!("{flag} {text:?} is read as \"overwrite\""));
    }
    Ok(())
}

/// The template of the local path that a `<Source>` or `<Target>` names, or of the URL to fetch.
/// Any other place is noted as unsupported.
fn place(end: Element, name: &RelPath, builder: &mut Builder) -> Result<Option<PathBuf>> {
    let element = match end.elements().next() {
        Some(_) => end.children(&["URI"], builder)?.one("URI")?.unwrap_or(end),
        None => end,
    };
    let uri = element.template()?;
    if uri.is_empty() {
        element.warn(builder, format!("{end} has no URI; it is read as {name}"));
        return Ok(Some(name.as_str().into()));
    }
    let is_source = end.name() == "Source";
    if is_source && (Input { source: (&uri).into(), target: name.clone() }).url().is_some() {
        return Ok(Some(uri.into()));
    }
    match local_path(&uri) {
        Ok(path) => {
            let decoded = match literal(path) {
                Some(text) => decode(&text).as_deref().map(template::escape),
                None => decode(path),
            };
            let path = decoded.ok_or_else(|| element.error(format!("{uri:?} names no file")))?;
            Ok(Some(path.into()))
        }
        Err(remote) => {
            let (direction, hint) = match is_source {
                true => ("from", "a source is a local path, or a file:, http: or https: URI"),
                false => ("to", "leave the URI empty; `smartgrid fetch` saves a job's outputs"),
            };
            let error =
                element.error(format!("staging {name} {direction} {remote} is not supported"));
            builder.unsupported.push(error.hint(hint));
            Ok(None)
        }
    }
}

fn decode(path: &str) -> Option<String> {
    let decoded = percent_decode_str(path).decode_utf8().ok()?;
    (!decoded.is_empty() && !decoded.contains('\0')).then(|| decoded.into())
}

/// The path in a URI, or else words for where it leads, which leave out any password.
fn local_path(uri: &str) -> Result<&str, String> {
    let has_scheme = uri.starts_with(|c: char| c.is_ascii_alphabetic());
    let Some((scheme, rest)) = split_scheme(uri).filter(|_| has_scheme) else {
        return Ok(uri);
    };
    if !scheme.eq_ignore_ascii_case("file") {
        return Err(format!("a URI of the scheme `{scheme}`"));
    }
    let Some(rest) = rest.strip_prefix("//") else { return Ok(rest) };
    match rest.split_at(rest.find('/').unwrap_or(rest.len())) {
        ("" | "localhost", path) => Ok(path),
        ("." | "..", _) => Ok(rest),
        _ => Err("a file: URI on another host".into()),
    }
}
