//! The directory that a node shares with its pilots. All of it belongs to the tasks' user, and
//! tasks cannot reach it.
//!
//! ```text
//! id, cluster          names this spool; the latest survey
//! program-HASH         this program, where compute machines can run it
//! inputs/HASH          the input files of the allocations' tasks; HASH.tree/ holds a tree's blobs
//! shared/              data and software
//! berth-ID/
//!   terms              what its pilot needs to know
//!   orders, reports    mail to the pilot, and from it
//!   batch-id, log      what the batch system calls it, and what its script printed
//!   started            made by the pilot, so that there is never a second
//!   ATTEMPT/HASH       the outputs of an attempt; checkpoints/ holds the blobs of its last two
//! ```

use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Seek};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Serialize, de::DeserializeOwned};
use smartgrid_datastore::FileStore;
use smartgrid_proto::{AllocationId, AttemptId, Blob, Hash, HomeTag, Object, RunnerId, codec};

use super::BatchSettings;
use crate::account::Account;
use crate::removal;

/// It must stay, so that the allocations of an earlier release are found.
const ALLOCATION: &str = "berth-";
const PROGRAM: &str = "program-";

#[derive(Debug, Clone)]
pub(super) struct Spool(PathBuf);

/// The directory of one allocation.
#[derive(Debug, Clone)]
pub(super) struct AllocationDir(pub PathBuf);

impl Spool {
    /// Makes the spool, or checks that the one that is there is the account's.
    pub(super) fn claim(settings: &BatchSettings, account: &Account) -> io::Result<Self> {
        fs::create_dir_all(&settings.shared)?;
        let path = settings.shared.canonicalize()?.join(settings.spool_name());
        let make = || DirBuilder::new().mode(0o700).create(&path);
        // Root is nobody on most shared file systems, so the user goes first.
        match account.visit(make) {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                make()?;
                std::os::unix::fs::lchown(&path, Some(account.uid), Some(account.gid))?;
            }
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
            _ => {}
        }
        let found = account.visit(|| path.symlink_metadata())?;
        if !found.is_dir() || found.uid() != account.uid || found.mode() & 0o77 != 0 {
            let path = path.display();
            return Err(io::Error::other(format!("{path} is not the tasks' user's alone")));
        }
        Ok(Self(path))
    }

    pub(super) fn path(&self) -> &Path {
        &self.0
    }

    /// The MaGate takes an attempt that was sent to this id, and is in none of its allocations, for
    /// one that never started. So a spool that has lost an allocation gets a new id.
    pub(super) fn id(&self, is_whole: bool) -> io::Result<RunnerId> {
        let path = self.0.join("id");
        if !is_whole || !fs::exists(&path)? {
            let random =
                || getrandom::u64().map(u128::from).map_err(|it| io::Error::other(it.to_string()));
            write(&path, &RunnerId(random()? << 64 | random()?))?;
        }
        read(&path)
    }

    pub(super) fn cluster(&self) -> PathBuf {
        self.0.join("cluster")
    }

    /// Puts this program there, unless it is, and returns its path. That also mends the work of
    /// whatever purges old files.
    pub(super) fn install(&self, mut program: &File) -> io::Result<PathBuf> {
        DirBuilder::new().recursive(true).mode(0o700).create(self.0.join("inputs"))?;
        let found = program.metadata()?;
        let version = (found.ino(), found.len(), found.mtime(), found.mtime_nsec());
        let build = Hash::of(&codec::encode(&version));
        let path = self.0.join(format!("{PROGRAM}{:.16}", build.to_string()));
        if !path.exists() {
            program.rewind()?;
            place(&path, program, 0o500)?;
        }
        Ok(path)
    }

    /// Removes the programs and inputs but those that are needed.
    pub(super) fn tidy(&self, is_needed: impl Fn(&Path) -> bool) {
        let programs = entries(&self.0).filter(|(name, _)| name.starts_with(PROGRAM));
        for (_, path) in programs.chain(entries(&self.0.join("inputs"))) {
            if !is_needed(&path.with_extension("")) && !is_needed(&path) {
                // A tree goes as a whole, or its name would stand for what is left of it.
                let gone = path.with_extension("gone");
                _ = fs::remove_file(&path)
                    .or_else(|_| fs::rename(&path, &gone).and_then(|()| fs::remove_dir_all(gone)));
            }
        }
    }

    pub(super) fn inputs(&self) -> PathBuf {
        self.0.join("inputs")
    }

    pub(super) fn input(&self, hash: Hash) -> PathBuf {
        self.inputs().join(hash.to_string())
    }

    pub(super) fn allocation(&self, id: AllocationId) -> AllocationDir {
        AllocationDir(self.0.join(format!("{ALLOCATION}{:016x}", id.0)))
    }

    pub(super) fn allocations(&self) -> io::Result<Vec<AllocationId>> {
        let names = fs::read_dir(&self.0)?.map(|entry| Ok(entry?.file_name()));
        let id = |name: &std::ffi::OsString| {
            u64::from_str_radix(name.to_str()?.strip_prefix(ALLOCATION)?, 16).ok()
        };
        Ok(names.collect::<io::Result<Vec<_>>>()?.iter().filter_map(id).map(AllocationId).collect())
    }
}

impl AllocationDir {
    pub(super) fn spool(&self) -> Spool {
        Spool(self.0.parent().unwrap_or(&self.0).into())
    }

    pub(super) fn config(&self) -> PathBuf {
        self.0.join("terms")
    }

    pub(super) fn orders(&self) -> PathBuf {
        self.0.join("orders")
    }

    pub(super) fn reports(&self) -> PathBuf {
        self.0.join("reports")
    }

    pub(super) fn batch_id(&self) -> PathBuf {
        self.0.join("batch-id")
    }

    pub(super) fn started(&self) -> PathBuf {
        self.0.join("started")
    }

    pub(super) fn outputs(&self, AttemptId { job, attempt }: AttemptId) -> PathBuf {
        self.0.join(format!("{job}.{}.{}", attempt.task, attempt.number))
    }

    pub(super) fn checkpoint_blob(&self, attempt: AttemptId, blob: Blob) -> PathBuf {
        self.outputs(attempt).join(format!("checkpoints/{}", blob.hash))
    }

    pub(super) fn peek(&self, number: u64) -> PathBuf {
        self.0.join(format!("peek-{number}"))
    }

    /// The last line that its script printed.
    pub(super) fn last_log_line(&self) -> Option<String> {
        let mut log = Vec::new();
        File::open(self.0.join("log")).ok()?.take(1 << 20).read_to_end(&mut log).ok()?;
        let last =
            String::from_utf8_lossy(&log).trim().lines().last()?.replace(char::is_control, " ");
        Some(last.chars().take(300).collect())
    }

    /// Its config goes first: without that, what a crash leaves is no allocation.
    pub(super) fn remove(&self) {
        _ = fs::remove_file(self.config());
        _ = removal::remove(&self.0);
    }
}

fn entries(directory: &Path) -> impl Iterator<Item = (String, PathBuf)> + use<> {
    let all = fs::read_dir(directory).into_iter().flatten().flatten();
    all.map(|entry| (entry.file_name().to_string_lossy().into_owned(), entry.path()))
}

/// Makes a file that is whole or not there.
pub(super) fn place(path: &Path, mut content: impl Read, mode: u32) -> io::Result<()> {
    let partial = path.with_extension("partial");
    _ = fs::remove_file(&partial);
    let mut file = File::options().write(true).create_new(true).mode(mode).open(&partial)?;
    let placed =
        io::copy(&mut content, &mut file).and_then(|_| file.sync_data()).map(|()| drop(file));
    placed.and_then(|()| fs::rename(&partial, path)).inspect_err(|_| _ = fs::remove_file(&partial))
}

/// Where one of an object's blobs lies in a directory of inputs or outputs.
pub(super) fn blob_path(directory: &Path, object: Object, blob: Blob) -> PathBuf {
    match object {
        Object::Blob(_) => directory.join(blob.hash.to_string()),
        Object::Tree(tree) => directory.join(format!("{}.tree/{}", tree.listing.hash, blob.hash)),
    }
}

/// Copies an object from a file store to such a directory, unless it is there. `write` runs each
/// step as the spool's owner.
pub(super) fn export(
    files: &FileStore,
    home: HomeTag,
    object: Object,
    directory: &Path,
    write: impl Fn(&mut dyn FnMut() -> io::Result<bool>) -> io::Result<bool>,
) -> io::Result<()> {
    let root = object.root();
    let is_there = |blob| write(&mut || fs::exists(blob_path(directory, object, blob)));
    let copy = |blob: Blob| {
        let (path, content) = (blob_path(directory, object, blob), files.read(home, blob, 0)?);
        let mut copy = || {
            path.parent().map(fs::create_dir_all).transpose()?;
            place(&path, &content, 0o400).map(|()| true)
        };
        write(&mut copy).map(drop)
    };
    if is_there(root)? {
        return Ok(());
    }
    // A tree's listing comes last, and so says that all the rest is there.
    files.each_blob(
        home,
        object,
        |it| if it == root || is_there(it)? { Ok(()) } else { copy(it) },
    )?;
    copy(root)
}

pub(super) fn is_full(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
}

/// Tries again while a disk is full, for about an hour.
pub(super) fn retry_while_full<T>(mut write: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    for pause in (0..70).map(|tries| 2_u64.saturating_pow(tries).min(60)) {
        match write() {
            Err(error) if is_full(&error) => std::thread::sleep(Duration::from_secs(pause)),
            done => return done,
        }
    }
    write()
}

pub(super) fn write(path: &Path, value: &impl Serialize) -> io::Result<()> {
    place(path, &codec::encode(value)[..], 0o600)
}

pub(super) fn read<T: DeserializeOwned>(path: &Path) -> io::Result<T> {
    decode(&fs::read(path)?)
}

pub(super) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> io::Result<T> {
    codec::decode(bytes).map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))
}
