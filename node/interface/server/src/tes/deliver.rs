//! Writing a task's outputs to their URLs.

use std::io;

use smartgrid_formats::tes::{FileType, Task};
use smartgrid_proto::{ContainerPath, FileEntry, FileKind, JobId, UserName, limits};

use super::record::Written;
use super::storage::AllowedPath;
use crate::Node;

/// Writes them from its last executor's results, and lists each file once it is whole. Their types
/// are filled in. It blocks.
pub(super) fn outputs(
    node: &Node,
    id: JobId,
    user: Option<&UserName>,
    task: &mut Task,
    results: &[FileEntry],
    written: &mut Vec<Written>,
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
    let deliveries = task.lower().map_err(|it| it.to_string())?.outputs;
    for (delivery, output) in deliveries.iter().zip(&mut task.outputs) {
        let root = node.tes.storage.for_writing(user, &delivery.to);
        let root = root.map_err(|why| unwritable(&output.url, &why))?;
        for (entry, below) in delivery.select(results)? {
            let url = delivery.url(below.as_ref());
            if entry.path == delivery.path {
                output.kind = Some(FileType::of(entry));
            }
            let place = below.map_or_else(|| Ok(root.clone()), |below| root.join(below.as_ref()));
            planned.push((entry, place.map_err(|why| unwritable(&url, &why))?, url));
        }
    }
    for (entry, place, url) in planned {
        write(node, id, entry, &place).map_err(|cause| unwritable(&url, &cause))?;
        let path = ContainerPath::from(&entry.path).to_string();
        let size = entry.blob().map(|blob| blob.size.0.to_string());
        written.extend(size.map(|size_bytes| Written { url, path, size_bytes }));
    }
    Ok(())
}

fn write(node: &Node, id: JobId, entry: &FileEntry, place: &AllowedPath) -> io::Result<()> {
    let FileKind::File { blob, executable } = entry.kind else { return place.make_directory() };
    let files = node.files.of_job(id);
    files.verify(id.home, blob)?;
    // The same name each time, so that a second try clears up after the first.
    let draft = format!(".smartgrid-{id}.part");
    place.write(files.read(id.home, blob, 0)?, executable, &draft)
}
