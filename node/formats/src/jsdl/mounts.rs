//! Named file systems. A task has one directory of its own, and reads the site's system files.

use std::collections::{BTreeMap, BTreeSet};

use smartgrid_proto::{Size, template};

use super::element::{Children, Element};
use super::range;
use crate::{Builder, Result};

/// For each file system, its path at the site, or none if the task's directory stands for it.
pub(super) type Mounts = BTreeMap<String, Option<String>>;

pub(super) fn read(
    resources: &Children,
    stagings: &[Element],
    builder: &mut Builder,
) -> Result<Mounts> {
    let parts = stagings.iter().flat_map(|staging| staging.elements());
    let references = parts.filter(|part| part.name() == "FilesystemName");
    let staged: BTreeSet<String> = references.map(Element::text).collect::<Result<_, _>>()?;
    let mut mounts = BTreeMap::from([("ROOT".to_owned(), Some("/".to_owned()))]);
    for system in resources.all("FileSystem") {
        let name = system.attribute("name").unwrap_or_default();
        let point = match mount_point(system, builder)? {
            None if name == "ROOT" => continue,
            Some(point) if point == "/" || point.starts_with('/') && !staged.contains(name) => {
                Some(point)
            }
            Some(point) if point == "." => None,
            _ => {
                let message =
                    format!("the task's own directory stands for the file system {name:?}");
                system.warn(builder, message);
                None
            }
        };
        mounts.insert(name.to_owned(), point.as_deref().map(template::escape));
    }
    Ok(mounts)
}

/// Also adds the space that the file system must have to the task's needs.
fn mount_point(system: Element, builder: &mut Builder) -> Result<Option<String>> {
    /// It is copied into every value that refers to it, so it bounds how far a file expands.
    const MAX_BYTES: usize = 1024;
    let known = ["FileSystemType", "Description", "MountPoint", "MountSource", "DiskSpace"];
    let parts = system.children(&known, builder)?;
    if let Some(source) = parts.filled("MountSource")? {
        source.not_supported("sites mount nothing for a task", builder);
    }
    if let Some(space) = parts.filled("DiskSpace")? {
        let space = range::read(space, builder)?.least;
        let disk = &mut builder.action.needs.disk;
        *disk = Size(disk.0.saturating_add(space));
    }
    let Some(element) = parts.filled("MountPoint")? else { return Ok(None) };
    match element.text()? {
        point if point.len() > MAX_BYTES => {
            Err(element.error(format!("{element} is longer than {MAX_BYTES} bytes")))
        }
        point => Ok(Some(point)),
    }
}
