//! The files that a caller has uploaded beside a job file.
//!
//! A path is only ever looked up in their list, so nothing that a job file says can make the node
//! read its own disk or fetch a URL.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::{Component, Path};
use std::sync::Arc;

use glob::Pattern;
use smartgrid_datastore::FileStore;
use smartgrid_formats::{Files, Input, MAX_TABLE_BYTES};
use smartgrid_proto::{Blob, FileEntry, FileKind, Form, FoundEntry, FoundKind, HomeTag, RelPath};

use crate::{Folder, OnFound, Purpose, Result, Walked, bad_input, is_within};

const MISSING: &str = "it is not among the files that were sent";
const OUTSIDE: &str = "it lies outside the files that were sent";

/// Where a file's content is.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum UploadOrigin {
    /// In the node's file store.
    Stored(Blob),
    /// In the job file, and so still to be stored.
    Text(Arc<[u8]>),
}

/// The uploaded files, as the folder that a job file's paths start from.
pub struct UploadedFolder {
    /// In the order of their paths.
    entries: Vec<FileEntry>,
    /// The job file's directory among them, by its names.
    base: Vec<String>,
    store: FileStore,
    home: HomeTag,
}

impl UploadedFolder {
    /// The `entries` include the job file. Their content lies in the `store`.
    pub fn new(
        job_file: &RelPath,
        entries: Vec<FileEntry>,
        store: FileStore,
        home: HomeTag,
    ) -> Self {
        let mut base = Vec::from_iter(job_file.as_str().split('/').map(str::to_owned));
        base.pop();
        Self { entries: FileEntry::overlay(entries), base, store, home }
    }

    /// The place among the uploads to which a path leads from the job file; empty for their top.
    fn resolve(&self, path: &Path) -> Result<String, &'static str> {
        let mut names = Vec::from_iter(self.base.iter().map(String::as_str));
        for component in path.components() {
            match component {
                Component::CurDir => {}
                Component::Normal(name) => names.push(name.to_str().ok_or(MISSING)?),
                Component::ParentDir => drop(names.pop().ok_or(OUTSIDE)?),
                Component::RootDir | Component::Prefix(_) => return Err(OUTSIDE),
            }
        }
        Ok(names.join("/"))
    }

    /// The entries at a path and below it, each with the rest of its own.
    fn at(&self, path: &Path) -> Result<Vec<(&str, &FileEntry)>, &'static str> {
        let place = self.resolve(path)?;
        let entries = match place.as_str() {
            "" => Vec::from_iter(&self.entries),
            place => FileEntry::at_or_below(&self.entries, place).collect(),
        };
        let entries = entries.into_iter();
        Ok(entries
            .map(|it| (it.path.as_str()[place.len()..].trim_start_matches('/'), it))
            .collect())
    }

    fn file(&self, path: &str) -> Result<Blob, &'static str> {
        let place = self.resolve(path.as_ref())?;
        let entry = FileEntry::at_or_below(&self.entries, &place).next().ok_or(MISSING)?;
        entry.blob().filter(|_| entry.path.as_str() == place).ok_or("it is a directory")
    }
}

impl Folder for UploadedFolder {
    type Origin = UploadOrigin;

    /// Their sender has chosen them, so none is left out.
    fn walk(&self, source: &Path, purpose: Purpose, found: OnFound<UploadOrigin>) -> Result<()> {
        let cannot =
            |cause| bad_input(format!("cannot read the input {}: {cause}", source.display()));
        if Input::url_of(source).is_some() {
            return Err(cannot("a node fetches no URL for a job file")
                .hint("download it and send it along, or use `smartgrid submit`"));
        }
        let mut entries = (self.at(source))
            .and_then(|entries| if entries.is_empty() { Err(MISSING) } else { Ok(entries) })
            .map_err(|cause| {
                cannot(cause).hint("send it along, and name it by its path from the job file")
            })?;
        if let Purpose::Project(layout) = purpose {
            entries.retain(|(below, _)| {
                !layout.without.iter().any(|it| is_within(below, it.as_str()))
            });
        }
        entries.into_iter().try_for_each(|(below, entry)| {
            let kind = match entry.kind {
                FileKind::Directory => FoundKind::Directory,
                FileKind::File { blob, executable } => FoundKind::File {
                    origin: UploadOrigin::Stored(blob),
                    size: blob.size,
                    executable,
                },
                FileKind::Tree(_) => {
                    return Err(cannot("a job file comes with files, not with trees"));
                }
            };
            found(below, Walked::Entry(FoundEntry { kind, modified: entry.modified }))
        })
    }

    fn text(text: &str) -> UploadOrigin {
        UploadOrigin::Text(text.as_bytes().into())
    }

    fn is_file(&self, path: &str) -> bool {
        self.file(path).is_ok()
    }

    fn exists(&self, path: &str) -> bool {
        let place = self.resolve(path.as_ref());
        place.is_ok_and(|place| FileEntry::at_or_below(&self.entries, &place).next().is_some())
    }

    fn is_subdirectory(&self, path: &str) -> bool {
        self.exists(path) && !self.is_file(path)
    }
}

impl Files for UploadedFolder {
    fn read(&self, path: &str) -> Result<Vec<u8>, String> {
        let mut bytes = Vec::new();
        (self.store.read(self.home, self.file(path)?, 0))
            .and_then(|file| file.take(MAX_TABLE_BYTES as u64 + 1).read_to_end(&mut bytes))
            .map_err(|error| error.to_string())?;
        Ok(bytes)
    }

    fn glob(&self, pattern: &str) -> Result<Vec<String>, String> {
        let (fixed, varying) = crate::split_pattern(pattern);
        let varying = Pattern::new(&varying.to_string_lossy()).map_err(|error| error.msg)?;
        let entries = self.at(&fixed)?;
        let paths = entries.iter().flat_map(|(below, _)| Path::new(below).ancestors());
        let is_match = |path: &&Path| {
            path.as_os_str().is_empty() == varying.as_str().is_empty()
                && varying.matches_path_with(path, Form::MATCHING)
        };
        let whole =
            |path: &Path| fixed.join(path).components().as_path().to_string_lossy().into_owned();
        let matches = BTreeSet::from_iter(paths.filter(is_match));
        Ok(matches.into_iter().map(whole).filter(|path| !path.is_empty()).collect())
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::LocalFolder;

    const HOME: HomeTag = HomeTag([1; 5]);
    const FILES: [&str; 6] =
        ["job/a.txt", "job/.b.txt", "job/d/c.txt", "job/d/e/f.txt", "job/d.txt", "x/1/in"];

    /// The same files on a disk and as uploads, with the job file in `job`.
    fn both(root: &Path) -> (LocalFolder, UploadedFolder) {
        let store = FileStore::open(&root.join("store")).unwrap();
        let entry = |path: &str| {
            fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
            fs::write(root.join(path), path).unwrap();
            let blob = store.add(HOME, path.as_bytes()).unwrap();
            FileEntry::new(path.parse().unwrap(), FileKind::File { blob, executable: false })
        };
        let (entries, job_file) = (FILES.map(entry).into(), "job/job.toml".parse().unwrap());
        (LocalFolder(root.join("job")), UploadedFolder::new(&job_file, entries, store, HOME))
    }

    #[test]
    fn paths_and_patterns_mean_what_they_do_on_a_disk() {
        let root = tempfile::tempdir().unwrap();
        let (disk, uploads) = both(root.path());
        for pattern in ["./*.txt", "*", "*/*", "**/*.txt", "../x/*/in", "d/c.txt", "d", "no/*"] {
            assert_eq!(uploads.glob(pattern), disk.glob(pattern), "{pattern}");
        }
        for path in ["a.txt", "./d/../d/c.txt", "../x/1/in", "d", "", "none"] {
            assert_eq!(uploads.read(path).ok(), disk.read(path).ok(), "{path}");
        }
    }

    #[test]
    fn no_path_leads_out_of_them() {
        let root = tempfile::tempdir().unwrap();
        let (_, uploads) = both(root.path());
        let absolute = root.path().join("job/a.txt");
        for path in [absolute.to_str().unwrap(), "../../a.txt", "d/../../../job/a.txt"] {
            assert_eq!(uploads.read(path), Err(OUTSIDE.into()));
            assert_eq!(uploads.glob(&path.replace("a.txt", "*")), Err(OUTSIDE.into()));
            assert!(uploads.walk(path.as_ref(), Purpose::Input, &mut |_, _| Ok(())).is_err());
        }
    }
}
