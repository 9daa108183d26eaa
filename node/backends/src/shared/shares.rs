//! The shared files that one helper's tasks may see.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use smartgrid_proto::RelPath;

use super::{MountPoints, Source, Want};

/// The directory of some data or software.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Item(pub(super) OsString);

impl Item {
    pub(crate) fn files(&self) -> PathBuf {
        Path::new(&self.0).join("files")
    }

    pub(super) fn record(&self) -> PathBuf {
        Path::new(&self.0).join("record")
    }

    pub(super) fn jobs(&self) -> PathBuf {
        Path::new(&self.0).join("jobs")
    }
}

/// A part of a helper's policy.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Shares {
    data: Vec<Data>,
    software: Option<Item>,
    image: Option<Item>,
    /// Whether the task is the one that fills the software's prefix.
    installs: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Data {
    item: Item,
    /// Both among the item's files and in the task's directory.
    path: RelPath,
    is_file: bool,
}

/// Keeps a helper's shared files from being pruned, whether or not a daemon runs.
pub(crate) struct Holds {
    _records: Vec<File>,
    /// The device and the inode of each piece of data.
    pub data: Vec<(u64, u64)>,
}

impl Shares {
    /// The name of an image among its item's files.
    pub(crate) const IMAGE: &str = "image.sif";

    pub(crate) fn of_installer(item: Item) -> Self {
        Self { software: Some(item), installs: true, ..Self::default() }
    }

    pub(crate) fn add(&mut self, want: &Want, item: &Item) {
        let all = match &want.source {
            Source::Data(all) => all,
            Source::Software(_) => return self.software = Some(item.clone()),
            Source::Image(_) => return self.image = Some(item.clone()),
        };
        for (path, entries) in all {
            let is_file = entries.iter().any(|it| it.path == *path && it.blob().is_some());
            self.data.push(Data { item: item.clone(), path: path.clone(), is_file });
        }
    }

    /// Each piece of data: its path in the task's directory, and where it lies.
    pub(crate) fn data(&self) -> impl Iterator<Item = (&RelPath, PathBuf)> {
        self.data.iter().map(|it| (&it.path, it.item.files().join(&it.path)))
    }

    /// Where the software lies, for the host and for the task alike.
    pub(crate) fn prefix(&self) -> Option<PathBuf> {
        self.software.as_ref().map(Item::files)
    }

    pub(crate) fn image(&self) -> Option<PathBuf> {
        self.image.as_ref().map(|item| item.files().join(Self::IMAGE))
    }

    /// The software's prefix, if the task may write there.
    pub(crate) fn writable_prefix(&self) -> Option<PathBuf> {
        self.prefix().filter(|_| self.installs)
    }

    pub(crate) fn mount_points(&self) -> MountPoints {
        self.data.iter().map(|it| &it.path).collect()
    }

    /// Makes a place for each piece of data in a new working directory, or else a link to it.
    pub(crate) fn prepare(&self, work: &Path, is_mounted: bool) -> io::Result<()> {
        self.data.iter().zip(self.data()).try_for_each(|(data, (path, source))| {
            let place = work.join(path);
            fs::create_dir_all(place.parent().unwrap_or(work))?;
            match (is_mounted, data.is_file) {
                (false, _) => symlink(source, place),
                (true, false) => fs::create_dir(place),
                (true, true) => File::create_new(place).map(drop),
            }
        })
    }

    /// Whether a task has left those links as they were.
    pub(crate) fn are_linked_in(&self, work: &Path) -> bool {
        self.data()
            .all(|(path, source)| fs::read_link(work.join(path)).is_ok_and(|it| it == source))
    }

    /// Call it before confinement.
    pub(crate) fn hold(&self) -> io::Result<Holds> {
        let mut items = Vec::from_iter(
            self.data.iter().map(|it| &it.item).chain(&self.software).chain(&self.image),
        );
        items.dedup();
        let lock = |item: &Item| File::open(item.record()).inspect(|it| _ = it.try_lock_shared());
        let identity = |(_, source)| fs::metadata(source).map(|it| (it.dev(), it.ino()));
        let hold = || {
            let _records = items.into_iter().map(lock).collect::<io::Result<_>>()?;
            Ok(Holds { _records, data: self.data().map(identity).collect::<io::Result<_>>()? })
        };
        hold().map_err(|error: io::Error| {
            io::Error::new(error.kind(), format!("cannot open its data or software: {error}"))
        })
    }
}
