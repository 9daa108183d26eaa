//! Finding data or software, and making it once.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Write};
use std::os::unix::fs::{FileExt, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use serde::{Deserialize, Serialize};
use smartgrid_proto::{Size, codec};

use super::{DIRECTORY, Item, Key, Variables, Want};
use crate::account::Account;
use crate::limits::Trees;
use crate::local::Interest;
use crate::{removal, scratch};

/// For so long a failed install is not tried again.
const FAILURE_STANDS: Duration = Duration::from_secs(60);
/// The pause between two tries at a lock that another machine may hold.
const PAUSE: Duration = Duration::from_millis(100);
/// Clusters purge old files. What has lain in a spool for this long is counted before it is used.
const TRUSTED: Duration = Duration::from_secs(3600);

/// The directory of a site's data and software, all of which belongs to the tasks' user.
#[derive(Debug, Clone)]
pub(crate) struct Cache {
    pub(super) root: PathBuf,
    pub(super) account: Account,
    /// If not, it goes with its runner, and so no power cut leaves any of it.
    pub(super) is_in_spool: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Record {
    pub size: Size,
    entries: u64,
    variables: Variables,
}

/// An item that is whole, and is not pruned while this exists.
#[derive(Debug)]
pub(crate) struct Lease {
    pub item: Item,
    pub variables: Variables,
    record: File,
}

/// Why an item was not made.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error("{0}")]
    Install(String),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Drop for Lease {
    fn drop(&mut self) {
        _ = self.record.set_modified(SystemTime::now());
    }
}

/// How long ago a file was changed, by a clock that may be another machine's.
pub(super) fn age(file: &fs::Metadata) -> Duration {
    file.modified().ok().and_then(|time| time.elapsed().ok()).unwrap_or_default()
}

fn note_job(item: &Item, want: &Want) -> io::Result<()> {
    let path = item.jobs().join(want.job.to_string());
    File::create_new(&path).map(drop).or_else(|error| path.exists().then_some(()).ok_or(error))
}

impl Cache {
    /// The longest that an install may take.
    pub(crate) const INSTALL_TIME: Duration = Duration::from_secs(3600);

    pub(crate) fn in_scratch(scratch: &Path, account: Account) -> Self {
        Self { root: scratch.join(DIRECTORY), account, is_in_spool: false }
    }

    pub(crate) fn in_spool(spool: &Path, account: Account) -> Self {
        Self { is_in_spool: true, ..Self::in_scratch(spool, account) }
    }

    pub(super) fn link(&self, key: Key) -> PathBuf {
        self.root.join(key.0.to_string())
    }

    /// NFS takes an exclusive lock only on a file that is open for writing.
    pub(super) fn open(&self, path: &Path) -> io::Result<File> {
        scratch::open_plain_with(File::options().write(true), path, self.account.uid)
    }

    /// The item, if it has been made. That counts as a use of it.
    pub(crate) fn find(&self, want @ &Want { key, .. }: &Want) -> Option<Lease> {
        self.account.visit(|| {
            let name = fs::read_link(self.link(key)).ok()?;
            let item = Item(self.root.join(&name).into());
            let file = self.open(&item.record()).ok()?;
            let is_going = matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
            if is_going || fs::read_link(self.link(key)).ok()? != name {
                return None;
            }
            let record = Record::read(&file)?;
            if self.is_in_spool && age(&file.metadata().ok()?) > TRUSTED {
                (Record::measure(&item).entries == record.entries).then_some(())?;
            }
            _ = file.set_modified(SystemTime::now());
            note_job(&item, want).ok()?;
            Some(Lease { item, variables: record.variables, record: file })
        })
    }

    /// Has `fill` make the item's files, unless someone else does first.
    pub(crate) fn obtain(
        &self,
        want: &Want,
        interest: &Interest,
        fill: impl FnOnce(&Item) -> Result<Variables, Failure>,
    ) -> Result<Lease, Failure> {
        let mut claim = self.account.visit(|| self.claim(want.key, interest))?;
        if let Some(lease) = self.find(want) {
            return Ok(lease);
        }
        let mut failure = String::new();
        if claim.read_to_string(&mut failure)? > 0 && age(&claim.metadata()?) < FAILURE_STANDS {
            return Err(Failure::Install(failure));
        }
        let mut lease = self.account.visit(|| self.begin(want))?;
        let published = fill(&lease.item).and_then(|variables| {
            lease.variables = variables;
            Ok(self.account.visit(|| self.publish(want, &lease))?)
        });
        let Some(other) = published.transpose() else { return Ok(lease) };
        let item = lease.item.clone();
        drop(lease);
        self.account.visit(|| {
            if let Err(Failure::Install(why)) = &other {
                _ = claim.set_len(0).and_then(|()| claim.write_all_at(why.as_bytes(), 0));
            }
            _ = removal::remove(item.0.as_ref());
        });
        other
    }

    /// Waits for the turn to make an item.
    fn claim(&self, key: Key, interest: &Interest) -> io::Result<File> {
        match fs::create_dir(&self.root) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
            _ => {}
        }
        let (path, start) = (self.link(key).with_extension("lock"), Instant::now());
        let claim = scratch::open_plain_with(
            File::options().write(true).create(true),
            &path,
            self.account.uid,
        )?;
        // A file server may keep the lock of a machine that has died.
        while matches!(claim.try_lock(), Err(TryLockError::WouldBlock))
            && start.elapsed() < Self::INSTALL_TIME
        {
            interest.check()?;
            std::thread::sleep(PAUSE);
        }
        // This makes NFS forget that the link was not there.
        File::open(&self.root)?;
        Ok(claim)
    }

    fn begin(&self, want: &Want) -> io::Result<Lease> {
        let name = getrandom::u64().map_err(|error| io::Error::other(error.to_string()))? >> 16;
        let item = Item(self.root.join(format!("{name:012x}")).into());
        fs::create_dir(&item.0)?;
        let record = File::create_new(item.record())?;
        _ = record.try_lock_shared();
        [item.files(), item.jobs()].iter().try_for_each(fs::create_dir)?;
        note_job(&item, want)?;
        Ok(Lease { item, variables: Variables::new(), record })
    }

    /// Gives an item its key. Returns the one that has it, if another was faster.
    fn publish(&self, want @ &Want { key, .. }: &Want, lease: &Lease) -> io::Result<Option<Lease>> {
        let record = Record { variables: lease.variables.clone(), ..Record::measure(&lease.item) };
        (&lease.record).write_all(&codec::encode(&record))?;
        if self.is_in_spool {
            rustix::fs::syncfs(&lease.record)?;
        }
        let name = Path::new(&lease.item.0).file_name().unwrap_or_default();
        if symlink(name, self.link(key)).is_ok() {
            return Ok(None);
        }
        if let Some(other) = self.find(want) {
            return Ok(Some(other));
        }
        _ = fs::remove_file(self.link(key));
        symlink(name, self.link(key)).map(|()| None)
    }
}

impl Record {
    pub(super) fn read(mut file: &File) -> Option<Self> {
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).ok()?;
        codec::decode(&bytes).ok()
    }

    fn measure(item: &Item) -> Self {
        let [bytes, entries] = Trees::count(&[item.files()], &[]).total;
        Self { size: Size(bytes), entries, variables: Variables::new() }
    }
}
