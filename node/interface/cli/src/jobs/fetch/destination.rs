//! The directory that `fetch` fills. It may hold the user's own files, and those of other jobs.
//!
//! A job's files are first gathered in a directory of their own there, and then moved into place.
//! What is in their way, or could be mistaken for one of them, is moved aside and not destroyed.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, Metadata};
use std::io::{self, BufReader, BufWriter, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use smartgrid_api::{CHECKPOINT_DIRECTORY, FAILED_DIRECTORY, LOGS_DIRECTORY, RUNNING_DIRECTORY};
use smartgrid_proto::{Hash, JobId};
use smartgrid_staging::leads_to_secret;
use walkdir::WalkDir;

use super::large_files::{LargeFiles, PARTIAL_DIR};

/// Lists what `fetch` has put into a directory.
const RECORD: &str = ".smartgrid-fetched.json";
const TEMP_DIR: &str = ".smartgrid-fetching";
/// Holds a numbered directory for each time that files were moved aside.
const EARLIER: &str = "_earlier";
/// Holds what a job has made in the place of a repository or a secret.
pub(super) const WITHHELD: &str = "_withheld";

/// A file or directory that `fetch` has written.
#[derive(Serialize, Deserialize)]
struct Fetched {
    job: JobId,
    /// Whether it came with a table of tasks.
    has_table: bool,
    /// Its length and time, which tell whether the user has changed it since.
    stamp: (u64, SystemTime),
    /// That of a large file.
    #[serde(skip_serializing_if = "Option::is_none")]
    hash: Option<Hash>,
}

/// What is known of the files that have been gathered.
pub(super) struct Gathered {
    pub(super) has_table: bool,
    pub(super) has_logs: bool,
    /// Whether they are those of a script that takes the directory for its own, as others do too.
    pub(super) is_merged: bool,
    /// Whether they are all the outputs that the job has.
    pub(super) is_whole: bool,
    /// At and below these, only this job's files belong.
    pub(super) outputs: BTreeSet<PathBuf>,
    pub(super) hashes: BTreeMap<PathBuf, Hash>,
}

fn stamp(metadata: &Metadata) -> io::Result<(u64, SystemTime)> {
    Ok((metadata.len(), metadata.modified()?))
}

/// What becomes of the files that are in the way.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Manner {
    MoveAside,
    Overwrite,
    /// A lone task's outputs replace earlier jobs', and nothing else is touched, as if the task had
    /// run here. The user's own files are moved aside, and so is all that is in a sweep's way.
    AsTheCommand,
}

pub(super) struct Destination {
    root: PathBuf,
    job: JobId,
    manner: Manner,
    record: BTreeMap<PathBuf, Fetched>,
    placed: FetchSummary,
    /// Keeps another `fetch` waiting.
    _lock: File,
}

/// What a fetch has done.
#[derive(Default)]
pub(super) struct FetchSummary {
    pub(super) files: Vec<PathBuf>,
    pub(super) has_directories: bool,
    /// How many files it has moved aside, and where to.
    pub(super) moved: Option<(usize, PathBuf)>,
}

impl Destination {
    pub(super) fn open(root: &Path, job: JobId, manner: Manner) -> io::Result<Self> {
        fs::create_dir_all(root)?;
        let lock = File::open(root)?;
        // Some network file systems lock no directories.
        lock.lock().ok();
        let mut record: BTreeMap<PathBuf, Fetched> = match File::open(root.join(RECORD)) {
            Ok(file) => serde_json::from_reader(BufReader::new(file)).unwrap_or_default(),
            Err(_) => BTreeMap::new(),
        };
        record.retain(|path, _| path.components().all(|name| matches!(name, Component::Normal(_))));
        // An interrupted fetch leaves it behind.
        fs::remove_dir_all(root.join(TEMP_DIR)).ok();
        fs::create_dir(root.join(TEMP_DIR))?;
        let placed = FetchSummary::default();
        Ok(Self { root: root.into(), job, manner, record, placed, _lock: lock })
    }

    fn overwrites(&self) -> bool {
        self.manner == Manner::Overwrite
    }

    /// Where the job's files are to be gathered.
    pub(super) fn temp_dir(&self) -> PathBuf {
        self.root.join(TEMP_DIR)
    }

    /// Whether a file is there that no fetch has recorded, and that may not be overwritten.
    pub(super) fn is_users_file(&self, name: &str) -> bool {
        !self.overwrites()
            && !self.record.contains_key(Path::new(name))
            && self.root.join(name).is_file()
    }

    /// Those that earlier fetches have brought, and that the user has not changed.
    pub(super) fn large_files(&self) -> LargeFiles {
        let unchanged = self.record.iter().filter_map(|(path, fetched)| {
            let (hash, path) = (fetched.hash?, self.root.join(path));
            let now = stamp(&path.symlink_metadata().ok().filter(Metadata::is_file)?).ok()?;
            (now == fetched.stamp).then_some((hash, (path, now.0)))
        });
        LargeFiles::new(&self.root, unchanged.collect())
    }

    /// Moves the gathered files into place.
    pub(super) fn place(mut self, about: Gathered) -> io::Result<FetchSummary> {
        let Gathered { has_table, has_logs, is_merged, is_whole, outputs, hashes } = about;
        self.withhold()?;
        let (temp_dir, mut gathered) = (self.temp_dir(), BTreeSet::new());
        for entry in WalkDir::new(&temp_dir).min_depth(1) {
            gathered.extend(entry?.path().strip_prefix(&temp_dir).map(Path::to_owned));
        }
        gathered
            .retain(|path| [RECORD, TEMP_DIR, PARTIAL_DIR].iter().all(|it| !path.starts_with(it)));

        let is_in_place = self.manner == Manner::AsTheCommand && !has_table;
        let directories = gathered.iter().filter_map(|path| {
            let found = temp_dir.join(path).metadata().ok().filter(Metadata::is_dir)?;
            Some((self.root.join(path), found.modified().ok()?))
        });
        let directories = Vec::from_iter(directories.filter(|(path, _)| !path.exists()));

        let is_stale = |(path, fetched): &(&PathBuf, &Fetched)| {
            let top = PathBuf::from_iter(path.iter().take(1));
            let is_among_ours = has_table && (fetched.has_table || gathered.contains(&top))
                || path.ancestors().any(|above| outputs.contains(above))
                || [FAILED_DIRECTORY, RUNNING_DIRECTORY, CHECKPOINT_DIRECTORY]
                    .map(Path::new)
                    .contains(&&*top)
                    && (!is_merged || fetched.job == self.job || gathered.contains(&top));
            is_among_ours
                && !is_in_place
                && !gathered.contains(*path)
                && (fetched.job != self.job
                    || is_whole && (has_logs || top != Path::new(LOGS_DIRECTORY)))
        };
        let stale =
            Vec::from_iter(self.record.iter().filter(is_stale).map(|(path, _)| path.clone()));
        let done = stale.iter().rev().try_for_each(|path| self.clear_stale(path));
        let follows_links = is_merged || self.manner == Manner::AsTheCommand;
        let done = done.and_then(|()| {
            gathered.into_iter().try_for_each(|it| {
                self.move_in(hashes.get(&it).copied(), it, has_table, follows_links)
            })
        });
        for (path, time) in directories {
            File::open(path).and_then(|directory| directory.set_modified(time)).ok();
        }
        fs::remove_dir_all(self.root.join(PARTIAL_DIR)).ok();
        done.and(self.save_record()).map(|()| std::mem::take(&mut self.placed))
    }

    /// Keeps the gathered files out of the user's repositories and secrets. No task has seen those,
    /// and git or a shell would run what a site put there.
    fn withhold(&self) -> io::Result<()> {
        let (temp_dir, mut withheld) = (self.temp_dir(), Vec::new());
        let mut walk = WalkDir::new(&temp_dir).min_depth(1).into_iter();
        while let Some(entry) = walk.next().transpose()? {
            let path = entry.path().strip_prefix(&temp_dir).map_err(io::Error::other)?;
            let target = self.root.join(path);
            let is_repository = entry.file_name().eq_ignore_ascii_case(".git");
            let is_withheld = (is_repository || leads_to_secret(&target))
                && !self.record.contains_key(path)
                && !path.starts_with(WITHHELD);
            withheld.extend(is_withheld.then(|| path.to_owned()));
            if entry.file_type().is_dir() && (is_withheld || !target.exists()) {
                walk.skip_current_dir();
            }
        }
        withheld.iter().try_for_each(|path| {
            let aside = temp_dir.join(WITHHELD).join(path);
            fs::create_dir_all(aside.parent().expect("it lies in a directory"))?;
            fs::rename(temp_dir.join(path), aside)
        })
    }

    fn clear_stale(&mut self, path: &Path) -> io::Result<()> {
        let target = self.root.join(path);
        match target.symlink_metadata() {
            // It stays if the user has put something into it.
            Ok(old) if old.is_dir() => drop(fs::remove_dir(target)),
            Ok(old) => {
                let is_unchanged = stamp(&old).ok() == self.record.get(path).map(|it| it.stamp);
                self.displace(path, &old, self.overwrites() && is_unchanged)?;
            }
            Err(_) => {}
        }
        self.record.remove(path);
        Ok(())
    }

    fn move_in(
        &mut self,
        hash: Option<Hash>,
        path: PathBuf,
        has_table: bool,
        follows_links: bool,
    ) -> io::Result<()> {
        let (source, target) = (self.temp_dir().join(&path), self.root.join(&path));
        let new = source.symlink_metadata()?;
        if let Ok(old) = target.symlink_metadata() {
            let is_same = match new.is_dir() {
                true if follows_links => target.is_dir(),
                true => old.is_dir(),
                false => {
                    old.is_file()
                        && old.len() == new.len()
                        && ((old.dev(), old.ino()) == (new.dev(), new.ino())
                            || is_same_content(&source, &target))
                }
            };
            let is_fetched =
                self.record.get(&path).is_some_and(|it| stamp(&old).ok() == Some(it.stamp));
            let is_redone = is_fetched && self.manner == Manner::AsTheCommand && !has_table;
            if !is_same {
                self.displace(&path, &old, self.overwrites() || is_redone)?;
            }
        }
        if new.is_dir() {
            fs::create_dir_all(&target)?;
            self.placed.has_directories = true;
        } else {
            move_file(&source, &target)?;
            self.placed.files.push(path.clone());
        }
        self.record.insert(path, Fetched { job: self.job, has_table, stamp: stamp(&new)?, hash });
        Ok(())
    }

    /// Takes something out of the way. It is deleted only if `may_delete`, or if it is what this
    /// very job gave before.
    fn displace(&mut self, path: &Path, old: &Metadata, may_delete: bool) -> io::Result<()> {
        let is_superseded = |it: &Fetched| it.job == self.job && stamp(old).ok() == Some(it.stamp);
        if !old.is_dir() && (may_delete || self.record.get(path).is_some_and(is_superseded)) {
            return fs::remove_file(self.root.join(path));
        }
        let (count, aside) = self.placed.moved.get_or_insert_with(|| {
            let mut numbered =
                (1_u64..).map(|number| self.root.join(EARLIER).join(number.to_string()));
            (0, numbered.find(|path| !path.exists()).expect("there is no last number"))
        });
        *count += 1;
        let aside = aside.join(path);
        fs::create_dir_all(aside.parent().expect("it lies in a directory"))?;
        move_file(&self.root.join(path), &aside)
    }

    fn save_record(&self) -> io::Result<()> {
        if self.record.is_empty() {
            return fs::remove_file(self.root.join(RECORD)).or(Ok(()));
        }
        let draft = self.temp_dir().join(RECORD);
        let mut file = BufWriter::new(File::create(&draft)?);
        serde_json::to_writer(&mut file, &self.record)?;
        file.flush()?;
        fs::rename(draft, self.root.join(RECORD))
    }
}

impl Drop for Destination {
    fn drop(&mut self) {
        fs::remove_dir_all(self.temp_dir()).ok();
    }
}

/// A link among the user's directories may lead to another file system.
fn move_file(from: &Path, to: &Path) -> io::Result<()> {
    match (fs::rename(from, to), to.parent()) {
        (Err(error), Some(directory)) if error.kind() == io::ErrorKind::CrossesDevices => {
            let copy = tempfile::NamedTempFile::new_in(directory)?;
            fs::copy(from, &copy)?;
            copy.as_file().set_modified(from.metadata()?.modified()?)?;
            copy.persist(to)?.sync_all()?;
            fs::remove_file(from)
        }
        (moved, _) => moved,
    }
}

pub(super) fn is_same_content(one: &Path, other: &Path) -> bool {
    let hash =
        |path| Some(blake3::Hasher::new().update_reader(File::open(path).ok()?).ok()?.finalize());
    hash(one).is_some_and(|one| hash(other) == Some(one))
}
