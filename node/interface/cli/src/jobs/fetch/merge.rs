//! Putting the files of all a sweep's tasks into one directory, as if they had shared it.
//!
//! Where two tasks have made different things under one name, no version takes that name: which
//! would have been the last to write, or what they would have appended, is not known.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use smartgrid_proto::Hash;
use walkdir::WalkDir;

use super::destination::is_same_content;
use crate::warn;

/// Holds the versions of such a file, each under its task's number.
pub(super) const VERSIONS: &str = "_by_task";

/// The paths that several tasks have written.
#[derive(Default)]
pub(super) struct Shared {
    /// Those that have versions.
    pub(super) clashes: BTreeSet<PathBuf>,
    /// The texts that are the same from each. They may be one task's share of the lines.
    alike: BTreeSet<PathBuf>,
}

impl Shared {
    pub(super) fn warn(&self, to: &Path) {
        let named = |paths: &BTreeSet<PathBuf>| {
            paths.first().map(|first| match paths.len() - 1 {
                0 => first.display().to_string(),
                more => format!("{} and {more} more", first.display()),
            })
        };
        if let Some(names) = named(&self.clashes) {
            let versions = to.join(VERSIONS);
            warn(format!(
                "tasks have written different versions of {names}; each task's is in {}",
                versions.display()
            ));
        }
        if let Some(names) = named(&self.alike) {
            warn(format!(
                "several tasks have written the same {names}; if each appends to it, you have only one task's lines"
            ));
        }
    }
}

fn ends_a_line(path: &Path) -> io::Result<bool> {
    let (file, mut last) = (fs::File::open(path)?, [0]);
    file.read_at(&mut last, file.metadata()?.len().saturating_sub(1))?;
    Ok(last == *b"\n")
}

/// Empties the numbered directories of `root` into it. The keys of `hashes` follow their files.
pub(super) fn merge(root: &Path, hashes: &mut BTreeMap<PathBuf, Hash>) -> io::Result<Shared> {
    // A task may have made a directory whose name is a number too.
    let apart = tempfile::tempdir_in(root)?;
    for entry in fs::read_dir(root)?.collect::<io::Result<Vec<_>>>()? {
        if entry.file_name().to_str().is_some_and(|name| name.parse::<u64>().is_ok()) {
            fs::rename(entry.path(), apart.path().join(entry.file_name()))?;
        }
    }
    let mut found = Vec::new();
    for entry in WalkDir::new(&apart).min_depth(2) {
        let entry = entry?;
        let numbered = entry.path().strip_prefix(&apart).map_err(io::Error::other)?.to_owned();
        found.push((PathBuf::from_iter(numbered.iter().skip(1)), numbered, entry));
    }

    let (mut first, mut clashes, mut alike) = (BTreeMap::new(), BTreeSet::new(), BTreeSet::new());
    for (path, _, entry) in &found {
        match first.entry(path) {
            Entry::Vacant(place) => _ = place.insert(entry),
            Entry::Occupied(_) if clashes.contains(path) => {}
            Entry::Occupied(other) => {
                let are_directories = [entry, other.get()].iter().all(|it| it.file_type().is_dir());
                if !are_directories && !is_same_content(entry.path(), other.get().path()) {
                    alike.remove(path);
                    clashes.insert(path.clone());
                } else if !are_directories && ends_a_line(entry.path())? {
                    alike.insert(path.clone());
                }
            }
        }
    }

    let mut old_hashes = std::mem::take(hashes);
    for (path, numbered, entry) in found {
        let has_versions = path.ancestors().any(|it| clashes.contains(it));
        let path = if has_versions { Path::new(VERSIONS).join(&numbered) } else { path };
        let target = root.join(&path);
        if entry.file_type().is_dir() {
            fs::create_dir_all(target)?;
        } else {
            fs::create_dir_all(target.parent().unwrap_or(root))?;
            fs::rename(entry.path(), target)?;
            hashes.extend(old_hashes.remove(&numbered).map(|hash| (path, hash)));
        }
    }
    hashes.append(&mut old_hashes);
    apart.close().map(|()| Shared { clashes, alike })
}
