//! What has arrived of large files, kept so that their transfer can go on later.
//!
//! A partial file is never synced, so after a power cut it may hold anything. The hash of the
//! whole tells.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use smartgrid_proto::{Blob, Hash, HomeTag, Size};
use tempfile::TempPath;

use super::FileStore;

/// A smaller file is as quickly sent again.
const LARGE: Size = Size(1 << 20);
/// A partial file that nobody has gone on with for this long is dropped.
const STALE_AFTER: Duration = Duration::from_secs(24 * 3600);

impl FileStore {
    /// Opens or makes the partial file of some content, if that is large enough to have one, and
    /// nobody else is writing to it.
    pub(super) fn open_partial(
        &self,
        home: HomeTag,
        sender: &str,
        blob: Blob,
    ) -> io::Result<Option<(File, TempPath)>> {
        if blob.size < LARGE {
            return Ok(None);
        }
        // Only here do partial files become more, so this bounds them.
        self.drop_stale_partials()?;
        let path = self.partial(home, sender, blob);
        let file = File::options().read(true).append(true).create(true).mode(0o600).open(&path)?;
        if !is_free(&file, &path) {
            return Ok(None);
        }
        file.set_modified(SystemTime::now())?;
        Ok(Some((file, TempPath::try_from_path(path)?)))
    }

    /// The bytes of some content that a sender need not send again.
    pub fn kept(&self, home: HomeTag, sender: &str, blob: Blob) -> u64 {
        let path = self.partial(home, sender, blob);
        let file = File::options().append(true).open(&path).ok().filter(|it| is_free(it, &path));
        file.and_then(|it| it.metadata().ok()).map_or(0, |it| it.len().min(blob.size.0))
    }

    /// The bytes that have come of all files that a sender has not finished.
    pub fn unfinished(&self, sender: &str) -> io::Result<Size> {
        Ok(Size(self.partials_of(sender)?.map(|(_, bytes)| bytes).sum()))
    }

    /// Drops those that are not being written, and says how many bytes they were. With no name,
    /// it drops every sender's.
    pub fn drop_unfinished(&self, sender: &str) -> io::Result<Size> {
        Ok(drop_free(self.partials_of(sender)?))
    }

    /// Drops what has come of some content, unless it is being written.
    pub fn drop_unfinished_among(&self, files: &BTreeSet<(HomeTag, Hash)>) -> io::Result<()> {
        let name = |path: &Path| {
            let mut words = path.file_name()?.to_str()?.split('-');
            Some((words.next()?.parse().ok()?, words.next()?.parse().ok()?))
        };
        let all = self.partials_of("")?;
        drop_free(all.filter(|(path, _)| name(path).is_some_and(|it| files.contains(&it))));
        Ok(())
    }

    fn partials_of(&self, sender: &str) -> io::Result<impl Iterator<Item = (PathBuf, u64)>> {
        let entries = fs::read_dir(self.partials())?.flatten();
        let theirs =
            entries.filter(|it| it.file_name().as_encoded_bytes().ends_with(sender.as_bytes()));
        Ok(theirs.filter_map(|entry| Some((entry.path(), entry.metadata().ok()?.len()))))
    }

    fn partial(&self, home: HomeTag, sender: &str, blob: Blob) -> PathBuf {
        self.partials().join(format!("{home}-{}-{}{sender}", blob.hash, blob.size.0))
    }

    /// Drops the partial files that nobody has gone on with for long.
    pub fn drop_stale_partials(&self) -> io::Result<()> {
        fs::create_dir_all(self.partials())?;
        for partial in fs::read_dir(self.partials())? {
            let partial = partial?;
            // Any of them may be finished or dropped meanwhile.
            let written = partial.metadata().and_then(|file| file.modified());
            if written.is_ok_and(|at| at.elapsed().is_ok_and(|age| age > STALE_AFTER)) {
                fs::remove_file(partial.path()).ok();
            }
        }
        Ok(())
    }

    fn partials(&self) -> PathBuf {
        self.root.join("partial")
    }
}

fn drop_free(partials: impl Iterator<Item = (PathBuf, u64)>) -> Size {
    let dropped = partials.filter(|(path, _)| {
        File::open(path).is_ok_and(|file| is_free(&file, path) && fs::remove_file(path).is_ok())
    });
    Size(dropped.map(|(_, bytes)| bytes).sum())
}

/// Locks a file, if nobody else has, and if its last writer has not just finished with it.
fn is_free(file: &File, path: &Path) -> bool {
    let inode = |file: io::Result<fs::Metadata>| file.ok().map(|it| it.ino());
    !matches!(file.try_lock(), Err(fs::TryLockError::WouldBlock))
        && inode(file.metadata()) == inode(fs::metadata(path))
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    const HOME: HomeTag = HomeTag([1; 5]);

    fn large(byte: u8) -> (Vec<u8>, Blob) {
        let bytes = vec![byte; LARGE.0 as usize];
        let blob = Blob { hash: Hash::of(&bytes), size: LARGE };
        (bytes, blob)
    }

    fn kept(store: &FileStore) -> Vec<PathBuf> {
        fs::read_dir(store.partials()).unwrap().map(|file| file.unwrap().path()).collect()
    }

    #[test]
    fn a_large_file_goes_on_after_a_restart_in_its_homes_cache_only() {
        let (directory, (bytes, blob)) = (tempfile::tempdir().unwrap(), large(1));
        let store = FileStore::open(directory.path()).unwrap();
        store.resume(HOME, "", blob).unwrap().write_all(&bytes[..1000]).unwrap();

        let store = FileStore::open(directory.path()).unwrap();
        assert_eq!(store.resume(HomeTag([2; 5]), "", blob).unwrap().blob().size, Size(0));
        assert_eq!(store.resume(HOME, "", blob).unwrap().blob().size, Size(1000));
        let mut incoming = store.resume(HOME, "", blob).unwrap();
        incoming.write_all(&bytes[1000..]).unwrap();
        assert_eq!(incoming.finish().unwrap(), blob);
        store.verify(HOME, blob).unwrap();
        assert!(kept(&store).is_empty());
    }

    #[test]
    fn nothing_is_kept_of_a_file_that_is_small_discarded_or_here_already() {
        let (directory, (bytes, blob)) = (tempfile::tempdir().unwrap(), large(1));
        let store = FileStore::open(directory.path()).unwrap();
        let written = |blob, bytes| {
            let mut incoming = store.resume(HOME, "", blob).unwrap();
            incoming.write_all(bytes).unwrap();
            incoming
        };
        drop(written(Blob { size: Size(LARGE.0 - 1), ..blob }, &bytes[..1000]));
        written(blob, &bytes[..1000]).discard().unwrap();
        assert!(kept(&store).is_empty());

        store.add(HOME, &bytes[..]).unwrap();
        written(blob, &bytes).finish().unwrap();
        assert!(kept(&store).is_empty());
    }

    #[test]
    fn a_stale_partial_file_goes_with_a_restart_or_the_next_large_file() {
        let directory = tempfile::tempdir().unwrap();
        let store = FileStore::open(directory.path()).unwrap();
        let restart = || drop(FileStore::open(directory.path()).unwrap());
        let next_file = || drop(store.resume(HOME, "", large(2).1).unwrap());
        for occasion in [&restart as &dyn Fn(), &next_file] {
            store.resume(HOME, "", large(1).1).unwrap().write_all(b"some").unwrap();
            for (age, left) in [(STALE_AFTER / 2, 1), (STALE_AFTER * 2, 0)] {
                let partial = File::open(&kept(&store)[0]).unwrap();
                partial.set_modified(SystemTime::now() - age).unwrap();
                occasion();
                assert_eq!(kept(&store).len(), left);
            }
        }
    }
}
