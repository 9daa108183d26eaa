//! `<DataStaging>` becomes inputs and outputs.

use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;
use smartgrid_proto::RelPath;

use super::element::{Children, Element};
use super::mounts::Mounts;
use crate::Input;
use crate::diagnostic::Fault;
use crate::draft::Builder;

const NAMES: &[&str] =
    &["FileName", "FilesystemName", "CreationFlag", "DeleteOnTermination", "Source", "Target"];

/// Returns the file's name if it is an input whose source cannot be read.
pub(super) fn lower(
    staging: Element,
    mounts: &Mounts,
    builder: &mut Builder,
) -> Result<Option<RelPath>, Fault> {
    let (parts, strangers) = staging.sort_children(NAMES, builder);
    let system = parts.filled("FilesystemName")?.map(Element::text).transpose()?;
    let file = parts.required("FileName")?;
    let name: RelPath = mounts
        .path(file, system.as_deref(), builder)?
        .parse()
        .map_err(|error| file.fault(error))?;
    let (source, target) = (parts.one("Source")?, parts.one("Target")?);
    let unsupported_before = builder.unsupported.len();
    creation_flag(&parts, builder)?;

    let mut unstaged = None;
    if let Some(source) = source {
        match place(source, &name, builder)? {
            Some(path) => {
                builder.add_input(source.offset(), Input { source: path, target: name.clone() })?
            }
            None => unstaged = Some(name.clone()),
        }
    }
    if let Some(target) = target {
        if let Some(path) = place(target, &name, builder)?
            && Path::new(".").join(&path) != Path::new(".").join(&name)
        {
            let fault = target.fault(format!(
                "{name} comes home under that name, and is not copied to {}",
                path.display()
            ));
            builder
                .warnings
                .push(fault.hint("`smartgrid fetch JOB --to DIR` saves a job's outputs"));
        }
        builder.add_output(file.offset(), name)?;
    } else if source.is_none()
        && !parts.filled("DeleteOnTermination")?.map_or(Ok(false), Element::flag)?
    {
        // This is how ARC's users ask for a file to be kept for download.
        builder.warnings.push(
            staging.fault(format!("{name} has no <Source> or <Target>; it is read as an output")),
        );
        builder.add_output(file.offset(), name)?;
    }

    // Extensions to a transfer that is refused anyway, such as its credentials, change nothing.
    if builder.unsupported.len() == unsupported_before {
        for stranger in strangers {
            staging.refuse(stranger, NAMES, builder)?;
        }
    }
    Ok(unstaged)
}

/// Every file is made anew, in the task's directory or at home, so all flags come to the same.
fn creation_flag(parts: &Children, builder: &mut Builder) -> Result<(), Fault> {
    let Some(flag) = parts.filled("CreationFlag")? else {
        builder
            .warnings
            .push(parts.parent.fault("the schema wants a <CreationFlag> in <DataStaging>"));
        return Ok(());
    };
    let text = flag.text()?;
    if !matches!(text.as_str(), "overwrite" | "dontOverwrite") {
        builder.warnings.push(flag.fault(format!("{flag} {text:?} is read as \"overwrite\"")));
    }
    Ok(())
}

/// The local path that a `<Source>` or `<Target>` names. Any other place is noted as unsupported.
fn place(end: Element, name: &RelPath, builder: &mut Builder) -> Result<Option<PathBuf>, Fault> {
    let element = match end.elements().next() {
        Some(_) => end.children(&["URI"], builder)?.one("URI")?.unwrap_or(end),
        None => end,
    };
    let uri = element.text()?;
    if uri.is_empty() {
        builder.warnings.push(element.fault(format!("{end} has no URI; it is read as {name}")));
        return Ok(Some(name.as_str().into()));
    }
    match local_path(&uri) {
        Ok(path) => {
            let decoded = percent_decode_str(path).decode_utf8().ok();
            let path = decoded.filter(|path| !path.is_empty() && !path.contains('\0'));
            path.map(|path| Some(path.as_ref().into()))
                .ok_or_else(|| element.fault(format!("{uri:?} names no file")))
        }
        Err(remote) => {
            let direction = if end.name() == "Source" { "from" } else { "to" };
            let fault =
                element.fault(format!("staging {name} {direction} {remote} is not supported"));
            builder.unsupported.push(fault.hint("only local paths and file: URIs are staged"));
            Ok(None)
        }
    }
}

/// The path in a URI, or else words for where it leads, which leave out any password.
fn local_path(uri: &str) -> Result<&str, String> {
    let is_scheme = |word: &str| {
        word.starts_with(|c: char| c.is_ascii_alphabetic())
            && word.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
    };
    let Some((scheme, rest)) = uri.split_once(':').filter(|(scheme, _)| is_scheme(scheme)) else {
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
