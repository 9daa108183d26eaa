//! Named file systems. A task has one directory of its own, and reads the site's system files.

use std::collections::{BTreeMap, BTreeSet};

use smartgrid_proto::{Size, template};

use super::element::{Children, Element};
use super::range;
use crate::{Builder, Result};

/// For each file system, its path at the site, or none if the task's directory stands for it.
pub(super) struct Mounts(BTreeMap<String, Option<String>>);

impl Mounts {
    pub(super) fn read(
        resources: &Children,
        stagings: &[Element],
        builder: &mut Builder,
    ) -> Result<Self> {
        let references = stagings
            .iter()
            .flat_map(|staging| staging.elements())
            .filter(|child| child.name() == "FilesystemName");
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
        Ok(Self(mounts))
    }

    /// An element's template, as a path in the file system that its attribute names, if any.
    pub(super) fn template(&self, element: Element, builder: &mut Builder) -> Result<String> {
        self.path(element, element.attribute("filesystemName"), builder)
    }

    /// An element's template, as a path in the file system `system`.
    pub(super) fn path(
        &self,
        element: Element,
        system: Option<&str>,
        builder: &mut Builder,
    ) -> Result<String> {
        let text = element.template()?;
        let Some(system) = system.filter(|name| !name.is_empty()) else { return Ok(text) };
        if !self.0.contains_key(system) {
            let message = format!(
                "the task's own directory stands for the undeclared file system {system:?}"
            );
            element.warn(builder, message);
        }
        Ok(match (self.0.get(system).and_then(Option::as_deref), text.trim_start_matches('/')) {
            (point, "") => point.unwrap_or(".").to_owned(),
            (Some(point), below) => format!("{}/{below}", point.trim_end_matches('/')),
            (None, below) => below.to_owned(),
        })
    }
}

/// Also adds the space that the file system must have to the task's needs.
fn mount_point(system: Element, builder: &mut Builder) -> Result<Option<String>> {
    /// It is copied into every value that refers to it, so it bounds how far a file expands.
    const MAX_BYTES: usize = 1024;
    let parts = system.children(
        &["FileSystemType", "Description", "MountPoint", "MountSource", "DiskSpace"],
        builder,
    )?;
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
