//! Writing a task's outputs to their URLs.

use std::io;

use smartgrid_formats::tes::{FileType, Lowering, Task};
use smartgrid_proto::{ContainerPath, FileEntry, FileKind, JobId, UserName, limits};
use smartgrid_transport::S3;

use super::fetch::UNTOUCHED;
use super::record::Written;
use super::storage::AllowedPath;
use crate::Node;

/// What has become of a task's outputs so far.
#[derive(Default)]
pub(super) struct Delivered {
    /// Each file, once it is whole.
    pub(super) written: Vec<Written>,
    /// The paths of those that its executor has not made.
    pub(super) missing: Vec<String>,
}

/// Writes those that are among an executor's results, and fills their types in. It blocks.
pub(super) fn outputs(
    node: &Node,
    id: JobId,
    user: Option<&UserName>,
    task: &mut Task,
    results: &[FileEntry],
    delivered: &mut Delivered,
) -> Result<(), String> {
    let unwritable = |url: &str, cause: &dyn std::fmt::Display| {
        format!("cannot write the output {url}: {cause}")
    };
    if let Some(tree) = results.iter().find(|it| matches!(it.kind, FileKind::Tree(_))) {
        let (path, most) = (ContainerPath::from(&tree.path), limits::ENTRIES);
        return Err(format!("{path} takes its outputs past {most} files; pack them with tar"));
    }

    // Everything is checked first, so that nothing is written if one output is refused.
    let mut planned = Vec::new();
    let Lowering { outputs: deliveries, blanks, .. } = task.lower().map_err(|it| it.to_string())?;
    for (delivery, output) in deliveries.iter().zip(&mut task.outputs) {
        let root = node.tes.storage.for_writing(user, &delivery.to);
        let root = root.map_err(|why| unwritable(&output.url, &why))?;
        let mut selected = delivery.select(results)?;
        selected.retain(|(it, _)| it.modified != Some(UNTOUCHED) || !blanks.contains(&it.path));
        if selected.is_empty() && delivery.is_plain() {
            delivered.missing.push(output.path.clone());
        }
        for (entry, below) in selected {
            let url = delivery.url(below.as_ref());
            if entry.path == delivery.path {
                output.kind = Some(FileType::of(entry));
            }
            let place = below.map_or_else(|| Ok(root.clone()), |below| root.join(below.as_ref()));
            planned.push((entry, place.map_err(|why| unwritable(&url, &why))?, url));
        }
    }

    let mut writer = Writer { node, id, results, s3: None };
    for (entry, place, url) in planned {
        writer.write(entry, &place).map_err(|cause| unwritable(&url, &cause))?;
        let path = ContainerPath::from(&entry.path).to_string();
        let size = entry.blob().map(|blob| blob.size.0.to_string());
        delivered.written.extend(size.map(|size_bytes| Written { url, path, size_bytes }));
    }
    Ok(())
}

struct Writer<'a> {
    node: &'a Node,
    id: JobId,
    results: &'a [FileEntry],
    s3: Option<S3>,
}

impl Writer<'_> {
    fn write(&mut self, entry: &FileEntry, place: &AllowedPath) -> io::Result<()> {
        let (id, files) = (self.id, self.node.files.of_job(self.id));
        let FileKind::File { blob, executable } = entry.kind else {
            let has_files =
                || self.results.iter().any(|it| it.path.below(entry.path.as_str()).is_some());
            return match place.object() {
                None => place.make_directory(),
                Some(_) if has_files() => Ok(()),
                // That is how S3's own tools keep an empty directory.
                Some(object) => self.s3()?.put(&format!("{object}/"), 0, |_| Ok(io::empty())),
            };
        };
        files.verify(id.home, blob)?;
        let open = |offset| files.read(id.home, blob, offset);
        match place.object() {
            Some(object) => self.s3()?.put(&object, blob.size.0, open),
            // The same name each time, so that a second try clears up after the first.
            None => place.write(open(0)?, executable, &format!(".smartgrid-{id}.part")),
        }
    }

    fn s3(&mut self) -> io::Result<&S3> {
        let s3 = self.s3.take().map_or_else(|| self.node.tes.storage.s3(), Ok)?;
        Ok(self.s3.insert(s3))
    }
}
